//! A token's payload, read claim by claim.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Timestamp, TokenError, Validity};

/// The claims of a token. A getter's error names the claim and the shape that it must have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Claims(pub(crate) Map<String, Value>);

impl Claims {
    /// A claim of any shape.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// Every claim.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// A claim of any shape that must be there.
    pub fn required(&self, name: &str) -> Result<&Value, TokenError> {
        self.get(name)
            .ok_or_else(|| TokenError::MissingClaim(name.to_owned()))
    }

    /// A claim that must be a non-empty string.
    pub fn string(&self, name: &str) -> Result<&str, TokenError> {
        self.required(name)?
            .as_str()
            .filter(|text| !text.is_empty())
            .ok_or_else(|| TokenError::invalid_claim(name, "a non-empty string"))
    }

    /// A claim that must be a non-empty string if it is there.
    pub fn optional_string(&self, name: &str) -> Result<Option<&str>, TokenError> {
        self.get(name).map(|_| self.string(name)).transpose()
    }

    /// A claim that must be a time if it is there. A fraction of a second is dropped.
    pub fn optional_time(&self, name: &str) -> Result<Option<Timestamp>, TokenError> {
        self.get(name)
            .map(|value| time(name, value, f64::floor))
            .transpose()
    }

    /// `aud`, which must be a string or an array of strings.
    pub fn audiences(&self) -> Result<Vec<&str>, TokenError> {
        let audiences = match self.required("aud")? {
            Value::Array(several) => several.as_slice(),
            one => std::slice::from_ref(one),
        };
        audiences
            .iter()
            .map(Value::as_str)
            .collect::<Option<_>>()
            .ok_or_else(|| TokenError::invalid_claim("aud", "a string or an array of strings"))
    }

    /// `exp`, which must be there, and `nbf`. Fractions round towards the shorter life.
    pub fn validity(&self) -> Result<Validity, TokenError> {
        Ok(Validity {
            expires_at: time("exp", self.required("exp")?, f64::floor)?,
            not_before: self
                .get("nbf")
                .map(|value| time("nbf", value, f64::ceil))
                .transpose()?,
        })
    }
}

fn time(name: &str, value: &Value, round: fn(f64) -> f64) -> Result<Timestamp, TokenError> {
    value
        .as_f64()
        .map(|seconds| Timestamp::from_unix(round(seconds) as i64))
        .ok_or_else(|| TokenError::invalid_claim(name, "a number of seconds"))
}
