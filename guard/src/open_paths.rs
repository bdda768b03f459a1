//! The paths that pass without being read as A2A.

use procura_a2a::lenient_segments;

/// What a path asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Public,
    Authenticated,
}

#[derive(Default)]
pub(crate) struct OpenPaths {
    prefixes: Vec<(String, Access)>,
}

impl OpenPaths {
    pub(crate) fn add(&mut self, prefix: &str, access: Access) {
        let prefix = prefix.trim_end_matches('/').to_owned();
        self.prefixes.push((prefix, access));
    }

    /// The longest prefix decides. A path is open only as it is written, but needs a credential
    /// wherever a lenient server might take it to lie under a prefix that does.
    pub(crate) fn access(&self, path: &str) -> Option<Access> {
        let mut prefixes = self.prefixes.iter();
        if !prefixes.any(|(prefix, _)| covers(prefix, path)) {
            return None;
        }
        let lenient = lenient_segments(path);
        let matching = self
            .prefixes
            .iter()
            .filter(|(prefix, access)| match access {
                Access::Public => covers(prefix, path),
                Access::Authenticated => lenient.starts_with(&lenient_segments(prefix)),
            });
        let longest = matching.max_by_key(|(prefix, access)| (prefix.len(), *access));
        longest.map(|(_, access)| *access)
    }
}

/// Whether `path` is `prefix` or lies under it.
pub(crate) fn covers(prefix: &str, path: &str) -> bool {
    path.strip_prefix(prefix.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether any server might resolve a `.` or `..` in this path.
pub(crate) fn has_dot_segment(path: &str) -> bool {
    let segments = lenient_segments(path);
    segments.iter().any(|s| s == "." || s == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_decides_on_whole_segments() {
        let mut paths = OpenPaths::default();
        paths.add("/docs/", Access::Public);
        paths.add("/docs/admin", Access::Authenticated);
        paths.add("/docs/admin/logo", Access::Public);
        for (path, access) in [
            ("/docs", Some(Access::Public)),
            ("/docs/administer", Some(Access::Public)),
            ("/docs/admin/logo", Some(Access::Public)),
            ("/docs/admin/x", Some(Access::Authenticated)),
            ("/docs//%41dmin;x", Some(Access::Authenticated)),
            ("/docsx", None),
            ("/DOCS", None),
        ] {
            assert_eq!(paths.access(path), access, "{path}");
        }
    }

    #[test]
    fn dot_segments_are_found_in_any_spelling() {
        for path in [
            "/a/..",
            "/a/./b",
            "/a/%2e%2E/b",
            "/a/..%2fb",
            "/a/..;/b",
            "/a\\..",
            "/%252e",
        ] {
            assert!(has_dot_segment(path), "{path}");
        }
        for path in ["/a/.well-known", "/a/b..c", "/a/..."] {
            assert!(!has_dot_segment(path), "{path}");
        }
    }
}
