//! Files that last as long as a test.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

/// A temporary folder. Its paths are strings, to go straight into a list of arguments.
pub struct Folder(TempDir);

impl Folder {
    /// An empty folder, removed on drop.
    pub fn new() -> Self {
        Self(TempDir::with_prefix("procura-").expect("a temporary folder"))
    }

    /// The folder itself.
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// The full path of `name`, which need not exist.
    pub fn path(&self, name: &str) -> String {
        self.root().join(name).display().to_string()
    }

    /// Creates or replaces a file in one step, with any folders above it, and gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        let draft = format!("{path}.draft");
        fs::create_dir_all(Path::new(&path).parent().expect("a parent"))
            .and_then(|()| fs::write(&draft, contents))
            .and_then(|()| fs::rename(&draft, &path))
            .unwrap_or_else(|error| panic!("cannot write {path}: {error}"));
        path
    }

    /// A file's text.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name))
            .unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }
}

impl Default for Folder {
    fn default() -> Self {
        Self::new()
    }
}
