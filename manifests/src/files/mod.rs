//! Manifests in a file or a folder.

mod document;
mod folder;
mod json_lines;
mod node;
mod text;
mod watch;

use std::io;
use std::path::PathBuf;

pub(crate) use document::parse;
pub(crate) use folder::Folder;
pub(crate) use text::Format;
pub use text::read_yaml;
pub(crate) use watch::follow;

/// Why a manifest file could not be read. It never quotes the file, which may hold Secrets.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The file or folder is missing, forbidden or too large.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The file is not YAML or JSON.
    #[error("{}:{line}: {message}", path.display())]
    Syntax {
        /// The file.
        path: PathBuf,
        /// Counted from 1.
        line: u64,
        /// What the parser expected.
        message: String,
    },
}
