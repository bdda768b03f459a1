//! From a file's text to its resources.

use std::path::Path;

use serde_json::Value;
use serde_saphyr::budget::EnforcingPolicy;
use serde_saphyr::{NonFiniteFloatPolicy, Options, UserMessageFormatter};

use super::LoadError;
use super::node::{Content, Node};
use crate::Resource;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Yaml,
    Json,
}

impl Format {
    /// The format that a file's extension names.
    pub(super) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

/// The resources in `bytes`, which are UTF-8 unless a byte-order mark says otherwise.
pub(crate) fn parse(path: &Path, bytes: &[u8], format: Format) -> Result<Vec<Resource>, LoadError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let mut file = File {
        path,
        text: &text,
        resources: Vec::new(),
    };
    if malformed || text.contains('\0') {
        let good = text.split([char::REPLACEMENT_CHARACTER, '\0']).next();
        let line = good.unwrap_or_default().split('\n').count() as u64;
        return Err(file.error(line, "this is not UTF-8 text; save the file as UTF-8"));
    }
    match format {
        Format::Yaml => file.read_yaml()?,
        Format::Json => file.read_json()?,
    }
    Ok(file.resources)
}

struct File<'a> {
    path: &'a Path,
    text: &'a str,
    resources: Vec<Resource>,
}

impl File<'_> {
    fn read_yaml(&mut self) -> Result<(), LoadError> {
        for document in serde_saphyr::iter_from_str_with_options(self.text, self.yaml_options()) {
            let document = document.map_err(|error| {
                let line = error.location().map_or(1, |location| location.line());
                self.error(line, error.render_with_formatter(&UserMessageFormatter))
            })?;
            self.collect(document, None)?;
        }
        Ok(())
    }

    /// Limits grow with the file, so that a large `kind: List` loads and an alias bomb does not.
    fn yaml_options(&self) -> Options {
        let limit = self.text.len().max(1 << 20);
        let mut options = serde_saphyr::options! {
            with_snippet: false,
            budget_scope: EnforcingPolicy::PerDocument,
            non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
            budget: serde_saphyr::budget! {
                max_events: 2 * limit,
                max_nodes: limit,
                max_total_scalar_bytes: 16 * limit,
                max_aliases: limit,
                max_merge_keys: limit,
                enforce_alias_anchor_ratio: false,
            },
        };
        options.alias_limits.max_total_replayed_events = limit;
        options
    }

    fn read_json(&mut self) -> Result<(), LoadError> {
        for document in serde_json::Deserializer::from_str(self.text).into_iter() {
            let document = document.map_err(|error| self.error(error.line() as u64, &error))?;
            self.collect(document, None)?;
        }
        Ok(())
    }

    /// Items of a typed list, such as the API server's `SecretList`, take their kind from it.
    fn collect(&mut self, mut node: Node, list_of: Option<&str>) -> Result<(), LoadError> {
        let line = node.line;
        match node.content {
            Content::Null => return Ok(()),
            Content::List(items) => {
                return items
                    .into_iter()
                    .try_for_each(|item| self.collect(item, list_of));
            }
            Content::Text(_) | Content::Literal(_) => {
                return Err(self.error(line, "expected a resource, a map with a `kind`"));
            }
            Content::Map(_) => {}
        }
        let items = node.take("items");
        let mut object = node.into_json(self.text);
        if let (Some(kind), None) = (list_of, object.get("kind")) {
            object["kind"] = kind.into();
        }
        let kind = object.get("kind").and_then(Value::as_str);
        if let (Some(items), Some(kind)) = (items, kind.and_then(|k| k.strip_suffix("List"))) {
            return self.collect(items, Some(kind).filter(|kind| !kind.is_empty()));
        }
        let source = match line {
            0 => self.path.display().to_string(),
            line => format!("{}:{line}", self.path.display()),
        };
        self.resources.extend(Resource::from_json(&object, source));
        Ok(())
    }

    fn error(&self, line: u64, message: impl ToString) -> LoadError {
        LoadError::Syntax {
            path: self.path.to_owned(),
            line: line.max(1),
            message: message.to_string(),
        }
    }
}
