//! Durations, which flags spell as manifests do.

use humantime::Duration;

pub(crate) fn any(text: &str) -> Result<Duration, String> {
    procura_manifests::parse_duration(text).map(Duration::from)
}

/// The life of something whose end is kept in whole seconds.
pub(crate) fn lifetime(text: &str) -> Result<Duration, String> {
    Some(any(text)?)
        .filter(|duration| duration.as_secs() > 0)
        .ok_or_else(|| "expected a second or more".to_owned())
}
