//! The lines on which a JSON file's resources start, which its parser does not report.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::node::{Content, Node};

/// Counts a file's lines in one pass, so it must meet the documents in their order.
pub(super) struct JsonLines<'a> {
    rest: &'a str,
    line: u64,
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: &'a RawValue,
}

impl<'a> JsonLines<'a> {
    pub(super) fn new(file: &'a str) -> Self {
        Self {
            rest: file,
            line: 1,
        }
    }

    /// Sets the lines of `node` and of the items that it lists. `json` is its slice of the file.
    pub(super) fn mark(&mut self, node: &mut Node, json: &'a str) {
        let (passed, rest) = (self.rest).split_at(json.as_ptr().addr() - self.rest.as_ptr().addr());
        self.rest = rest;
        self.line += passed.matches('\n').count() as u64;
        node.line = self.line;
        match &mut node.content {
            Content::List(items) => {
                let texts: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
                for (item, text) in items.iter_mut().zip(texts) {
                    self.mark(item, text.get());
                }
            }
            Content::Map(members) => {
                if let Some((_, items)) = members.iter_mut().find(|(name, _)| name == "items")
                    && let Ok(list) = serde_json::from_str::<List<'_>>(json)
                {
                    self.mark(items, list.items.get());
                }
            }
            Content::Null | Content::Text(_) | Content::Literal(_) => {}
        }
    }
}
