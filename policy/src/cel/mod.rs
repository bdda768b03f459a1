//! CEL, compiled once and run within a budget.

mod patterns;
mod scope;

use std::sync::Arc;

use cel::{Env, Program, RuntimeOptions};

pub(crate) use scope::{Inputs, Scope};

const MAX_ITERATIONS: u64 = 100_000;
const VARIABLES: [&str; 4] = ["identity", "tool", "headers", "body"];
/// Types and function namespaces, which parse as variables.
const BUILT_IN_NAMES: [&str; 14] = [
    "bool",
    "bytes",
    "double",
    "google",
    "int",
    "list",
    "map",
    "null_type",
    "optional",
    "optional_type",
    "string",
    "strings",
    "type",
    "uint",
];

/// The functions and limits that the expressions of one set of policies share.
pub(crate) struct Environment(Arc<Env>);

pub(crate) struct Expression {
    program: Program,
    source: String,
    pub(crate) inputs: Inputs,
}

impl Environment {
    pub(crate) fn new() -> Self {
        let mut env = Env::stdlib();
        env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
        env.add_extension(cel::extensions::strings)
            .and_then(|()| env.add_extension(patterns::extension))
            .expect("the extensions declare nothing that the standard library has");
        Self(Arc::new(env))
    }

    /// The parser checks no names, so a misspelled one is caught here and not on the first call.
    pub(crate) fn compile(&self, source: &str) -> Result<Expression, String> {
        let program = self
            .0
            .compile(source)
            .map_err(|errors| match errors.errors.first() {
                Some(error) => format!(
                    "line {}, column {}: {}",
                    error.pos.0, error.pos.1, error.msg
                ),
                None => errors.to_string(),
            })?;
        let references = program.references();
        let is_known = |name: &&str| VARIABLES.contains(name) || BUILT_IN_NAMES.contains(name);
        if let Some(name) = references
            .variables()
            .into_iter()
            .filter(|v| !is_known(v))
            .min()
        {
            return Err(format!(
                "unknown variable `{name}`; there are {}",
                VARIABLES.join(", ")
            ));
        }
        if let Some(name) = references
            .functions()
            .into_iter()
            .filter(|f| !self.declares(f))
            .min()
        {
            return Err(format!("unknown function `{name}`"));
        }
        let inputs = Inputs {
            identity: references.has_variable("identity"),
            headers: references.has_variable("headers"),
            body: references.has_variable("body"),
        };
        Ok(Expression {
            program,
            source: source.to_owned(),
            inputs,
        })
    }

    fn declares(&self, function: &str) -> bool {
        let is_operator = !function.starts_with(|first: char| first.is_ascii_alphabetic());
        is_operator
            || ["", "strings.", "optional."]
                .iter()
                .any(|namespace| self.0.function(&format!("{namespace}{function}")).is_some())
    }
}
