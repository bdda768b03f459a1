//! One call's variables, shared by every expression that decides it.

use std::collections::HashMap;
use std::ops::BitOr;
use std::sync::Arc;
use std::time::Duration;

use cel::{Context, Deadline, ExecutionError, Value};
use http::HeaderMap;
use serde_json::Value as Json;

use super::{Environment, Expression};
use crate::Call;

/// For all of a call's expressions together.
const TIME_LIMIT: Duration = Duration::from_millis(500);

/// The variables that are worth building only if an expression reads them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Inputs {
    pub(crate) identity: bool,
    pub(crate) headers: bool,
    pub(crate) body: bool,
}

impl BitOr for Inputs {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            identity: self.identity | other.identity,
            headers: self.headers | other.headers,
            body: self.body | other.body,
        }
    }
}

pub(crate) struct Scope<'a>(Context<'a, 'a>);

impl Environment {
    pub(crate) fn with_scope<T>(
        &self,
        inputs: Inputs,
        call: &Call<'_>,
        identity: Option<Value>,
        body: impl FnOnce() -> Json,
        evaluate: impl FnOnce(&Scope<'_>) -> T,
    ) -> T {
        let headers = inputs.headers.then(|| from_headers(call.headers));
        let body = inputs.body.then(|| match body() {
            Json::Null => HashMap::<String, Value>::new().into(),
            body => from_json(body),
        });
        let tool = Some(HashMap::from([("name", call.tool)]).into());

        let deadline = Deadline::after(TIME_LIMIT);
        let mut context = Context::with_env(Arc::clone(&self.0));
        context.set_interrupt(&deadline);
        for (name, value) in super::VARIABLES
            .into_iter()
            .zip([identity, tool, headers, body])
        {
            if let Some(value) = value {
                context.add_variable_from_value(name, value);
            }
        }
        evaluate(&Scope(context))
    }
}

impl Scope<'_> {
    /// The error goes to the caller and the log, so it holds none of the call's values.
    pub(crate) fn evaluate(&self, expression: &Expression) -> Result<Value, String> {
        expression
            .program
            .execute(&self.0)
            .map_err(|error| match error {
                ExecutionError::NoSuchKey(key) if expression.source.contains(key.as_str()) => {
                    format!("no such key: {key}")
                }
                ExecutionError::NoSuchKey(_) => "no such key".to_owned(),
                ExecutionError::NoSuchOverload(_)
                | ExecutionError::IterationBudgetExceeded { .. } => error.to_string(),
                ExecutionError::Interrupted => format!("it ran for more than {TIME_LIMIT:?}"),
                ExecutionError::FunctionError { function, .. } => format!("`{function}` failed"),
                _ => "a value has the wrong type or is out of range".to_owned(),
            })
    }
}

/// Whole numbers become `int`s, so that they mix with literals in arithmetic.
fn from_json(json: Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(flag),
        Json::Number(number) => (number.as_i64().map(Value::Int))
            .or_else(|| number.as_f64().map(Value::Float))
            .unwrap_or(Value::Null),
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(from_json).collect::<Vec<_>>().into(),
        Json::Object(members) => {
            let members = members
                .into_iter()
                .map(|(key, value)| (key, from_json(value)));
            members.collect::<HashMap<_, _>>().into()
        }
    }
}

fn from_headers(headers: &HeaderMap) -> Value {
    let joined = headers.keys().map(|name| {
        let values = headers
            .get_all(name)
            .iter()
            .map(|v| String::from_utf8_lossy(v.as_bytes()));
        (
            crate::injection::capitalized(name),
            values.collect::<Vec<_>>().join(", "),
        )
    });
    joined.collect::<HashMap<_, _>>().into()
}
