//! Where the peers are.

use std::path::{Path, PathBuf};

/// A file under `tests/interop/`.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A file that an install script put in the cache. Panics if it is not there.
pub fn installed(path: &str) -> PathBuf {
    let cache = std::env::var_os("PROCURA_INTEROP_CACHE")
        .map_or_else(|| source("../../target/interop"), PathBuf::from);
    let path = cache.join(path);
    assert!(
        path.exists(),
        "{} is missing: run tests/interop/run --install",
        path.display()
    );
    path
}
