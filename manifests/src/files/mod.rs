//! Manifests in a file or a folder.

mod folder;
mod node;
mod text;
mod yaml;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use folder::{Folder, Listing};
pub use text::read_yaml;
pub(crate) use text::{Format, parse};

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

impl LoadError {
    pub(crate) fn io(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        Self::Io { path, cause }
    }
}
