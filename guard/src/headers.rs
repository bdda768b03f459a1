//! Which of a caller's headers the agent must not see.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CONNECTION, UPGRADE},
};
use procura_verify::EdgeTrust;

const RESERVED_PREFIXES: [&str; 2] = ["x-omnia-", "x-procura-"];

const RESERVED: [&str; 6] = [
    "authorization",
    "proxy-authorization",
    "x-end-user-id",
    // An agent may believe the default edge headers whether or not the guard does.
    "x-user-email",
    "x-user-id",
    "x-user-roles",
];

/// Some servers route by these, which would lead from an open path to an A2A route. Gunicorn takes
/// the first two from any peer on loopback.
const REROUTING: [&str; 4] = [
    "path_info",
    "script_name",
    "x-original-url",
    "x-rewrite-url",
];

const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Removes credentials, and whatever the agent could mistake for the guard's own word or for
/// the request's path.
pub(crate) fn remove_reserved<'a>(
    headers: &mut HeaderMap,
    edge: Option<&EdgeTrust>,
    identity_headers: impl Iterator<Item = &'a HeaderName> + Clone,
) {
    remove_where(headers, |name| {
        let is = |reserved: &str| alike(name.as_bytes(), reserved);
        let starts_with = |prefix: &&str| {
            let start = name.as_bytes().get(..prefix.len());
            start.is_some_and(|start| alike(start, prefix))
        };
        RESERVED.into_iter().chain(REROUTING).any(is)
            || RESERVED_PREFIXES.iter().any(starts_with)
            || identity_headers.clone().map(HeaderName::as_str).any(is)
            || edge.is_some_and(|edge| edge.headers().map(HeaderName::as_str).any(is))
    });
}

/// Sets each of `replacements`, in place of the caller's own in any spelling.
#[cfg(feature = "policy")]
pub(crate) fn replace(headers: &mut HeaderMap, replacements: HeaderMap) {
    for replaced in replacements.keys() {
        remove_where(headers, |name| alike(name.as_bytes(), replaced.as_str()));
    }
    headers.extend(replacements);
}

/// Removes the headers that concern one connection, and those that `Connection` names.
pub(crate) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let options: Vec<_> = headers.get_all(CONNECTION).iter().cloned().collect();
    remove_where(headers, |name| {
        HOP_BY_HOP.contains(&name) || options.iter().any(|value| lists(value, name))
    });
}

/// Whether the guard or HTTP itself gives this header a meaning that must not be replaced.
pub(crate) fn is_structural(name: &HeaderName) -> bool {
    let name = name.as_str();
    HOP_BY_HOP.contains(&name)
        || name.starts_with("content-")
        || [
            "a2a-version",
            "accept-encoding",
            "host",
            "x-procura-identity",
        ]
        .contains(&name)
}

/// No other upgrade passes: one to `h2c` would open a tunnel to every route of the agent.
pub(crate) fn asks_for_websocket(headers: &HeaderMap) -> bool {
    let upgrade = headers.get(UPGRADE);
    upgrade.is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
        && (headers.get_all(CONNECTION).iter()).any(|value| lists(value, "upgrade"))
}

pub(crate) fn ask_for_websocket(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

fn remove_where(headers: &mut HeaderMap, unwanted: impl Fn(&str) -> bool) {
    let names = headers.keys().filter(|name| unwanted(name.as_str()));
    for name in names.cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

/// CGI-style servers turn all punctuation in a name into `_`, so there `x_user.id` is `x-user-id`.
fn alike(name: &[u8], other: &str) -> bool {
    name.len() == other.len()
        && (name.iter().zip(other.as_bytes()))
            .all(|(a, b)| a == b || (a.is_ascii_punctuation() && b.is_ascii_punctuation()))
}

fn lists(value: &HeaderValue, token: &str) -> bool {
    let mut items = value.as_bytes().split(|&byte| byte == b',');
    items.any(|item| item.trim_ascii().eq_ignore_ascii_case(token.as_bytes()))
}
