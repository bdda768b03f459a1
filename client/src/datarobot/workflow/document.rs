//! A `workflow.yaml` with what it inherits.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

use super::field::Field;
use crate::ConfigError;
use crate::datarobot::Variables;

/// Reads a file, merged over the file that its `base` names, and so on. Every scalar is a string.
pub(super) fn load(path: &Path, variables: &Variables) -> Result<Value, ConfigError> {
    let mut merged = Value::Object(Map::new());
    let mut seen = HashSet::new();
    let mut next = Some(path.to_owned());
    while let Some(path) = next {
        let failed = |cause: &str| ConfigError(format!("{}: {cause}", path.display()));
        let documents =
            procura_manifests::read_yaml(&path).map_err(|cause| ConfigError(cause.to_string()))?;
        let Ok([document @ Value::Object(_)]) = <[Value; 1]>::try_from(documents) else {
            return Err(failed(
                "a workflow is one YAML document, and that is a mapping",
            ));
        };
        // A pipe has no such path.
        let real_path = fs::canonicalize(&path).unwrap_or_else(|_| path.clone());
        let base = Field::root(&document, variables).get("base").text();
        let base = base.map_err(|cause| failed(&cause.0))?;
        next = base.map(|base| real_path.with_file_name(base));
        if !seen.insert(real_path) {
            return Err(failed("it inherits from itself through `base`"));
        }
        merged = merge(merged, document);
    }
    Ok(merged)
}

/// Mappings merge; anything else replaces what the base has.
fn merge(own: Value, base: Value) -> Value {
    match (own, base) {
        (Value::Object(own), Value::Object(mut merged)) => {
            for (key, value) in own {
                let slot = merged.entry(key).or_insert(Value::Null);
                *slot = merge(value, slot.take());
            }
            merged.into()
        }
        (own, _) => own,
    }
}
