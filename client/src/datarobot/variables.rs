//! Settings from the environment and `.env`.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use secrecy::{ExposeSecret, SecretString};

use crate::ConfigError;

/// The variables that settings and `${NAME}` references are read from.
#[derive(Clone, Debug, Default)]
pub struct Variables(HashMap<String, Value>);

#[derive(Clone, Debug)]
enum Value {
    Text(SecretString),
    /// An error only if it is asked for, since other programs share the file.
    Unreadable,
}

impl Variables {
    /// The process's environment, over the `.env` file in the working directory if there is one.
    pub fn from_env() -> Result<Self, ConfigError> {
        let mut variables = Self::from_file(Path::new(".env"))?;
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        variables.0.extend(Self::from_iter(environment).0);
        Ok(variables)
    }

    fn from_file(path: &Path) -> Result<Self, ConfigError> {
        match fs::read_to_string(path) {
            Ok(text) => Ok(Self::parse(&text)),
            // A Python project often keeps its virtual environment in a folder of this name.
            Err(error) if error.kind() == io::ErrorKind::NotFound || path.is_dir() => {
                Ok(Self::default())
            }
            Err(error) => Err(ConfigError(format!(
                "cannot read {}: {error}",
                path.display()
            ))),
        }
    }

    fn parse(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let assigned = |line: &str| {
            let (name, _) = line.trim().trim_start_matches("export ").split_once('=')?;
            Some((name.trim().to_owned(), Value::Unreadable))
        };
        // The parser's errors quote values, so they are dropped: what it does not yield is unreadable.
        let mut variables: HashMap<_, _> = text.lines().filter_map(assigned).collect();
        variables.extend(Self::from_iter(dotenvy::from_read_iter(text.as_bytes()).flatten()).0);
        Self(variables)
    }

    fn raw(&self, name: &str) -> Result<Option<&str>, ConfigError> {
        match self.0.get(name) {
            None => Ok(None),
            Some(Value::Text(text)) => Ok(Some(text.expose_secret().trim())),
            Some(Value::Unreadable) => Err(ConfigError(format!(
                "cannot read {name} in .env: put a value with spaces in single quotes, \
                 and close every quote on the lines before it"
            ))),
        }
    }

    /// A variable's value. An empty one counts as not set.
    pub(super) fn get(&self, name: &str) -> Result<Option<&str>, ConfigError> {
        Ok(self.raw(name)?.filter(|value| !value.is_empty()))
    }

    /// Replaces `${NAME}`, `${NAME:-default}` and `${NAME-default}`. A bare `$` is text.
    pub(super) fn expand(&self, mut text: &str) -> Result<String, ConfigError> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            let (reference, after) = rest
                .split_once('}')
                .ok_or_else(|| ConfigError("a `${` has no closing `}`".into()))?;
            let value = match reference.split_once('-') {
                Some((name, default)) => match name.strip_suffix(':') {
                    Some(name) => self.get(name)?,
                    None => self.raw(name)?,
                }
                .unwrap_or(default.trim_matches(['"', '\''])),
                None => self
                    .get(reference)?
                    .ok_or_else(|| ConfigError(format!("the variable {reference} is not set")))?,
            };
            expanded.extend([before, value]);
            text = after;
        }
        Ok(expanded + text)
    }
}

impl<N: Into<String>, V: Into<SecretString>> FromIterator<(N, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let entry = |(name, value): (N, V)| (name.into(), Value::Text(value.into()));
        Self(pairs.into_iter().map(entry).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_alike_however_it_was_saved() {
        for text in [
            "A=1\nB=two\n",
            "\u{feff}A=1\r\nB=two",
            "# note\n\nexport A = 1 # one\nB=\"two\"\n",
            "A=0\nA='1'\nOTHER=not quoted\nB=two  \n",
        ] {
            let variables = Variables::parse(text);
            assert_eq!(variables.expand("${A} ${B}").unwrap(), "1 two", "{text:?}");
        }
    }

    #[test]
    fn an_unreadable_value_is_named_and_not_quoted() {
        for text in ["KEY=top secret\n", "OTHER=it's\nKEY=secret\n"] {
            let error = Variables::parse(text).get("KEY").unwrap_err().to_string();
            assert!(
                error.contains("KEY in .env") && !error.contains("secret"),
                "{error}"
            );
        }
    }

    #[test]
    fn references_expand_once_and_take_defaults() {
        let variables = Variables::from_iter([("A", "${B}"), ("EMPTY", "")]);
        for (text, expected) in [
            ("$A/${A}", "$A/${B}"),
            ("${B:-http://a-b}/x", "http://a-b/x"),
            ("${B:-\"q\"}", "q"),
            ("${EMPTY:-d}|${EMPTY-d}|${B-d}", "d||d"),
        ] {
            assert_eq!(variables.expand(text).unwrap(), expected);
        }
        assert_eq!(
            variables.expand("${B}").unwrap_err().0,
            "the variable B is not set"
        );
        assert!(variables.expand("${A").is_err());
    }
}
