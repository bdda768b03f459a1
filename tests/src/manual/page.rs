//! Reading the manual's Markdown.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::{CONTINUES, NOT_RUN};

/// The root of the repository.
pub fn repository() -> &'static Path {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    tests.parent().expect("the workspace")
}

/// The README, or a page under `docs/`.
#[derive(Default)]
pub struct Page {
    /// Its path in the repository.
    pub name: String,
    /// Its headings.
    pub headings: Vec<String>,
    /// Its inline code.
    pub spans: Vec<String>,
    /// Where its links lead.
    pub links: Vec<String>,
    /// Its code blocks.
    pub blocks: Vec<Block>,
}

/// A code block.
#[derive(Clone, Debug)]
pub struct Block {
    /// The name of its page.
    pub page: String,
    /// The last heading above it.
    pub heading: String,
    /// What follows its opening fence.
    pub language: String,
    /// Its lines.
    pub text: String,
}

impl Page {
    /// Every page.
    pub fn all() -> Vec<Self> {
        let files = fs::read_dir(repository().join("docs")).expect("the manual");
        let names = files.map(|file| Path::new("docs").join(file.expect("a file").file_name()));
        (names.chain([PathBuf::from("README.md")]))
            .filter(|name| name.extension().is_some_and(|it| it == "md"))
            .map(|name| Self::read(&name.to_string_lossy()))
            .collect()
    }

    /// The page at this path in the repository.
    pub fn read(name: &str) -> Self {
        let markdown = fs::read_to_string(repository().join(name)).expect(name);
        let mut page = Self {
            name: name.to_owned(),
            ..Self::default()
        };
        let (mut text, mut language) = (String::new(), String::new());
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(language) => language.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Text(piece) => text += &piece,
                Event::Code(span) => {
                    text += &span;
                    page.spans.push(span.into_string());
                }
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block {
                    page: name.to_owned(),
                    heading: page.headings.last().cloned().unwrap_or_default(),
                    language: language.clone(),
                    text: text.clone(),
                }),
                _ => {}
            }
        }
        page
    }

    /// Its blocks, after those of the pages that it continues.
    pub fn walk(&self) -> Vec<Block> {
        let earlier = CONTINUES.iter().filter(|(page, _)| *page == self.name);
        let earlier = earlier.flat_map(|(_, earlier)| Self::read(earlier).walk());
        earlier.chain(self.blocks.clone()).collect()
    }
}

impl Block {
    /// The path in its first line, if it is a file to save.
    pub fn file(&self) -> Option<&str> {
        let (mark, path) = self.text.lines().next()?.split_once(' ')?;
        let is_path = path.contains('.') && !path.contains(' ');
        (matches!(mark, "#" | "//") && is_path).then_some(path)
    }

    /// Whether it shows what the `previous` block prints.
    pub fn is_output_of(&self, previous: &Self) -> bool {
        matches!(self.language.as_str(), "text" | "json")
            && previous.language == "sh"
            && (&self.page, &self.heading) == (&previous.page, &previous.heading)
    }

    /// Whether [`NOT_RUN`] lists `text`, which is this block's or one of its lines.
    pub fn is_excused(&self, text: &str) -> bool {
        (NOT_RUN.iter()).any(|(page, start, _)| *page == self.page && text.starts_with(start))
    }
}
