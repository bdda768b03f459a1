//! From a file's bytes to its documents and resources.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;

use super::LoadError;
use super::node::{Content, JsonLines, Node};
use super::yaml::Documents;
use crate::resource::{Resource, drop_null_members};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Reads any YAML file the way that manifests are read, and gives its non-empty documents.
///
/// Every scalar but `null` is the string that its author typed, so `007` stays `"007"`.
pub fn read_yaml(path: &Path) -> Result<Vec<Value>, LoadError> {
    let bytes = read_bytes(path)?;
    let text = Text::decode(path, &bytes)?;
    let documents = text.documents(Format::Yaml);
    documents
        .map(|document| Ok(document?.into_json()))
        .collect()
}

pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>, LoadError> {
    let read = || {
        let file = File::open(path)?;
        // A pipe has no length, so the read has a limit of its own.
        let length = file.metadata()?.len();
        if length <= MAX_FILE_BYTES {
            let mut bytes = Vec::with_capacity(length as usize);
            if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_FILE_BYTES {
                return Ok(bytes);
            }
        }
        let message = format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
        Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
    };
    read().map_err(|cause| LoadError::io(path, cause))
}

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

pub(super) struct Text<'a> {
    pub(super) path: &'a Path,
    pub(super) content: Cow<'a, str>,
}

impl<'a> Text<'a> {
    /// `bytes` are UTF-8, unless a byte-order mark says otherwise.
    pub(super) fn decode(path: &'a Path, bytes: &'a [u8]) -> Result<Self, LoadError> {
        let (content, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let text = Self { path, content };
        if malformed || text.content.contains('\0') {
            let good = text
                .content
                .split([char::REPLACEMENT_CHARACTER, '\0'])
                .next();
            let line = good.unwrap_or_default().split('\n').count() as u64;
            return Err(text.error(line, "this is not UTF-8 text; save the file as UTF-8"));
        }
        Ok(text)
    }

    /// Stop at the first error: what follows it may be a fragment.
    pub(super) fn documents(
        &self,
        format: Format,
    ) -> Box<dyn Iterator<Item = Result<Node, LoadError>> + '_> {
        match format {
            Format::Yaml => Box::new(
                Documents::of(&self.content)
                    .map(|document| document.map_err(|(line, message)| self.error(line, message))),
            ),
            Format::Json => {
                let mut documents = serde_json::Deserializer::from_str(&self.content).into_iter();
                let mut lines = JsonLines {
                    rest: &self.content,
                    line: 1,
                };
                Box::new(std::iter::from_fn(move || {
                    let start = documents.byte_offset();
                    let mut document = documents.next()?;
                    if let Ok(node) = &mut document {
                        lines.mark(node, self.content[start..documents.byte_offset()].trim());
                    }
                    Some(document.map_err(|error| self.error(error.line() as u64, &error)))
                }))
            }
        }
    }

    pub(super) fn error(&self, line: u64, message: impl ToString) -> LoadError {
        LoadError::Syntax {
            path: self.path.to_owned(),
            line: line.max(1),
            message: message.to_string(),
        }
    }
}

pub(crate) fn parse(path: &Path, bytes: &[u8], format: Format) -> Result<Vec<Resource>, LoadError> {
    let text = Text::decode(path, bytes)?;
    let mut resources = Vec::new();
    for document in text.documents(format) {
        collect(&text, document?, None, &mut resources)?;
    }
    Ok(resources)
}

/// Items of a typed list, such as the API server's `SecretList`, take their kind from it.
fn collect(
    text: &Text<'_>,
    mut node: Node,
    list_of: Option<&str>,
    resources: &mut Vec<Resource>,
) -> Result<(), LoadError> {
    let line = node.line;
    match node.content {
        Content::Null => return Ok(()),
        Content::List(items) => {
            return items
                .into_iter()
                .try_for_each(|item| collect(text, item, list_of, resources));
        }
        Content::Text(_) => {
            let message = "expected a resource but found text; a key needs `:` and a plain space";
            return Err(text.error(line, message));
        }
        Content::Map(_) => {}
    }
    let items = node.take("items");
    let mut object = node.into_json();
    drop_null_members(&mut object);
    if let (Some(kind), None) = (list_of, object.get("kind")) {
        object["kind"] = kind.into();
    }
    let kind = object["kind"].as_str();
    if let (Some(items), Some(kind)) = (items, kind.and_then(|kind| kind.strip_suffix("List"))) {
        let list_of = Some(kind).filter(|kind| !kind.is_empty());
        return collect(text, items, list_of, resources);
    }
    let source = format!("{}:{line}", text.path.display());
    resources.extend(Resource::from_json(&object, source));
    Ok(())
}
