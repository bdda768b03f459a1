//! A parsed document in which every scalar keeps the text that its author typed.
//!
//! YAML would make numbers of a name like `007` or a hash of digits only, and lose some of them.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) struct Node {
    /// Counted from 1, and for a member, that of its key. In JSON it is known only for documents and
    /// the items that they list.
    pub(super) line: u64,
    pub(super) content: Content,
}

pub(super) enum Content {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    /// Removes a member from a map.
    pub(super) fn take(&mut self, key: &str) -> Option<Node> {
        let Content::Map(members) = &mut self.content else {
            return None;
        };
        let index = members.iter().position(|(name, _)| name == key)?;
        Some(members.swap_remove(index).1)
    }

    /// JSON whose scalars, but for `null`, are all strings.
    pub(super) fn into_json(self) -> Value {
        match self.content {
            Content::Null => Value::Null,
            Content::Text(text) => text.into(),
            Content::List(items) => items.into_iter().map(Self::into_json).collect(),
            Content::Map(members) => (members.into_iter())
                .map(|(key, member)| (key, member.into_json()))
                .collect(),
        }
    }
}

/// Fails, with a line and a message, if two members have the same key. Keeping only one of them
/// could drop a policy's rules.
pub(super) fn sort_members(members: &mut [(String, Node)]) -> Result<(), (u64, String)> {
    members.sort_by(|a, b| a.0.cmp(&b.0));
    match members.array_windows().find(|[a, b]| a.0 == b.0) {
        Some([_, (key, later)]) => Err((later.line, format!("duplicate key `{key}`"))),
        None => Ok(()),
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let content = json.deserialize_any(ContentVisitor)?;
        Ok(Self { line: 0, content })
    }
}

struct ContentVisitor;

macro_rules! visit_literals {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Content, E> {
            Ok(Content::Text(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map, a list or a scalar")
    }

    visit_literals!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Content, E> {
        Ok(Content::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Content, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Content::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut members: Vec<(String, Node)> = Vec::new();
        while let Some(member) = map.next_entry()? {
            members.push(member);
        }
        sort_members(&mut members).map_err(|(_, message)| A::Error::custom(message))?;
        Ok(Content::Map(members))
    }
}

/// Finds the lines on which a JSON file's resources start, which its parser does not report. It
/// counts them in one pass, so it must meet the documents in their order.
pub(super) struct JsonLines<'a> {
    pub(super) rest: &'a str,
    pub(super) line: u64,
}

#[derive(serde::Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: &'a RawValue,
}

impl<'a> JsonLines<'a> {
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
            Content::Null | Content::Text(_) => {}
        }
    }
}
