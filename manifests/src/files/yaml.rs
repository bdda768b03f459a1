//! From a YAML parser's events to nodes, with aliases and merge keys expanded.
//!
//! Going through serde would take twice as long, and would read `007` as a number on the way.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_saphyr::granit_parser::{Event, Parser, StrInput, Tag, options};

use super::node::{Content, Node, sort_members};

const MAX_DEPTH: usize = 64;
const KEY_RULE: &str = "a key must be text; if this is a template with `{{`, render it first";

/// A line, and what is wrong on it. It quotes no value.
pub(super) type Fault = (u64, String);

/// The documents of a text, without the empty ones.
pub(super) struct Documents<'a> {
    events: Parser<'a, StrInput<'a>>,
    /// Of the last event.
    line: u64,
    anchors: HashMap<usize, Node>,
    /// How much more anchors and aliases may copy. It grows with the file, so that a large file
    /// loads and an alias bomb does not.
    left_to_copy: usize,
}

impl Iterator for Documents<'_> {
    type Item = Result<Node, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        self.document().map_err(|it| (self.line, it)).transpose()
    }
}

impl<'a> Documents<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        Self {
            events: Parser::new_from_str_with_options(text, options! { emit_comments: false }),
            line: 1,
            anchors: HashMap::new(),
            left_to_copy: 2 * text.len().max(1 << 18),
        }
    }

    fn document(&mut self) -> Result<Option<Node>, String> {
        loop {
            match self.event()? {
                Event::StreamEnd { .. } => return Ok(None),
                event if event.is_node() => {
                    self.anchors = HashMap::new();
                    let node = self.node(event, 0)?;
                    if !matches!(node.content, Content::Null) {
                        return Ok(Some(node));
                    }
                }
                _ => {}
            }
        }
    }

    fn event(&mut self) -> Result<Event<'a>, String> {
        let (event, span) = (self.events.next().ok_or("it ends too soon")?).map_err(|error| {
            self.line = error.marker().line() as u64;
            format!("{}, at column {}", error.info(), error.marker().col() + 1)
        })?;
        self.line = span.start.line() as u64;
        Ok(event)
    }

    /// The node that begins with `start`, inside `depth` lists and maps.
    fn node(&mut self, start: Event<'a>, depth: usize) -> Result<Node, String> {
        let (line, anchor) = (self.line, start.anchor_id());
        let content = match start {
            Event::Alias { anchor_id, .. } => {
                let target = self.anchors.get(&anchor_id);
                let target = target.ok_or("an alias refers to a value that contains it")?;
                return copy(target, depth, &mut self.left_to_copy);
            }
            Event::Scalar {
                value, style, tag, ..
            } => scalar(value.into_owned(), style.is_plain(), tag.as_deref())?,
            Event::SequenceStart { .. } => Content::List(self.items(deeper(depth)?)?),
            Event::MappingStart { .. } => Content::Map(self.members(deeper(depth)?)?),
            _ => return Err("expected a value".to_owned()),
        };
        let node = Node { line, content };
        if let Some(anchor) = anchor {
            let kept = copy(&node, depth, &mut self.left_to_copy)?;
            self.anchors.insert(anchor, kept);
        }
        Ok(node)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>, String> {
        let mut items = Vec::new();
        loop {
            match self.event()? {
                Event::SequenceEnd { .. } => return Ok(items),
                start => items.push(self.node(start, depth)?),
            }
        }
    }

    fn members(&mut self, depth: usize) -> Result<Vec<(String, Node)>, String> {
        let (mut members, mut merged) = (Vec::new(), Vec::new());
        loop {
            let start = match self.event()? {
                Event::MappingEnd { .. } => break,
                start => start,
            };
            let may_merge = start.scalar().is_none_or(|(_, style)| {
                let is_tagged = |tag: &Tag| standard_name(tag).as_deref() == Some("merge");
                start.tag().map_or(style.is_plain(), is_tagged)
            });
            let line = self.line;
            let Content::Text(key) = self.node(start, depth)?.content else {
                return Err(self.on((line, KEY_RULE.to_owned())));
            };
            let start = self.event()?;
            let value = self.node(start, depth)?;
            match may_merge && key == "<<" {
                true => gather(value, &mut merged).map_err(|it| self.on(it))?,
                false => members.push((key, Node { line, ..value })),
            }
        }
        sort_members(&mut members).map_err(|it| self.on(it))?;
        if !merged.is_empty() {
            // A map's own keys override merged ones, and an earlier merge overrides a later one.
            let mut names: HashSet<_> = members.iter().map(|it| it.0.clone()).collect();
            members.extend(merged.into_iter().filter(|it| names.insert(it.0.clone())));
        }
        Ok(members)
    }

    /// For a fault that is found only after its line.
    fn on(&mut self, (line, message): Fault) -> String {
        self.line = line;
        message
    }
}

fn scalar(text: String, is_plain: bool, tag: Option<&Tag>) -> Result<Content, String> {
    let spells_null = matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
    Ok(match tag.and_then(standard_name).as_deref() {
        Some("null") if spells_null => Content::Null,
        Some("null") => return Err("a value that is tagged !!null must be null".to_owned()),
        Some("binary") => {
            let bytes = STANDARD.decode(String::from_iter(text.split_ascii_whitespace()));
            let text = bytes.ok().and_then(|it| String::from_utf8(it).ok());
            Content::Text(text.ok_or("a value that is tagged !!binary must be text in base64")?)
        }
        None | Some("merge")
            if is_plain && spells_null && tag.is_none_or(|it| it.suffix() != "!") =>
        {
            Content::Null
        }
        _ => Content::Text(text),
    })
}

/// The name of a tag such as `!!str`.
fn standard_name(tag: &Tag) -> Option<Cow<'_, str>> {
    tag.suffix_in_namespace("tag:yaml.org,2002:")
}

/// Adds the members that the value of a `<<` stands for.
fn gather(value: Node, merged: &mut Vec<(String, Node)>) -> Result<(), Fault> {
    match value.content {
        Content::Null => {}
        Content::Map(members) => merged.extend(members),
        Content::List(maps) => maps.into_iter().try_for_each(|it| gather(it, merged))?,
        Content::Text(_) => {
            return Err((value.line, "`<<` takes a map, or a list of maps".to_owned()));
        }
    }
    Ok(())
}

/// Takes one from `left` for each node, and one for every 16 bytes of text.
fn copy(node: &Node, depth: usize, left: &mut usize) -> Result<Node, String> {
    let text_bytes = match &node.content {
        Content::Text(text) => text.len(),
        Content::Map(members) => members.iter().map(|it| it.0.len()).sum(),
        Content::Null | Content::List(_) => 0,
    };
    let rest = left.checked_sub(1 + text_bytes / 16);
    *left = rest.ok_or("its anchors and aliases copy far more than the file holds")?;
    let mut inner = |node| copy(node, deeper(depth)?, left);
    let content = match &node.content {
        Content::Null => Content::Null,
        Content::Text(text) => Content::Text(text.clone()),
        Content::List(items) => Content::List(items.iter().map(inner).collect::<Result<_, _>>()?),
        Content::Map(members) => {
            let members = members
                .iter()
                .map(|(key, it)| Ok((key.clone(), inner(it)?)));
            Content::Map(members.collect::<Result<_, String>>()?)
        }
    };
    Ok(Node { content, ..*node })
}

fn deeper(depth: usize) -> Result<usize, String> {
    match depth < MAX_DEPTH {
        true => Ok(depth + 1),
        false => Err(format!("it is nested more than {MAX_DEPTH} levels deep")),
    }
}
