//! Which requests are the agent's own, and which headers pass in either direction.

use std::net::{IpAddr, SocketAddr};

use axum::extract::ConnectInfo;
use http::header::{CONNECTION, HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, HeaderName};

use super::error::Refusal;

/// They concern one connection, or would tie one user's session to the next.
const NOT_RELAYED: [&str; 12] = [
    "alt-svc",
    "connection",
    "content-length",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "set-cookie",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// What a target could take for a credential or a user. Some frameworks copy every inbound header.
const NOT_RELAYED_PREFIXES: [&str; 6] = [
    "authorization",
    "proxy-",
    "x-end-user-",
    "x-omnia-",
    "x-procura-",
    "x-user-",
];

/// The address that the agent used, unless the request may be another's.
///
/// A web page can reach a loopback port: directly, which the browser announces, or under a name of
/// its own that it has pointed there, which shows in `Host`.
pub(super) fn local_authority(head: &Parts) -> Result<Authority, Refusal> {
    let peer = head.extensions.get::<ConnectInfo<SocketAddr>>();
    let is_remote = peer.is_some_and(|peer| !peer.ip().to_canonical().is_loopback());
    let is_browser =
        head.headers.contains_key(ORIGIN) || head.headers.contains_key("sec-fetch-site");
    let host = || Authority::try_from(head.headers.get(HOST)?.as_bytes()).ok();
    (head.uri.authority().cloned().or_else(host))
        .filter(|authority| is_loopback(authority.host()) && !is_remote && !is_browser)
        .ok_or(Refusal::NotLocal)
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// The headers that go on to the other side.
pub(super) fn relayed(headers: &HeaderMap) -> HeaderMap {
    let is_connection_option = |name: &HeaderName| {
        let lists = headers.get_all(CONNECTION).into_iter();
        let mut options = lists.flat_map(|list| list.to_str().unwrap_or_default().split(','));
        options.any(|option| name == option.trim())
    };
    (headers.iter())
        .filter(|(name, _)| is_relayed(name.as_str()) && !is_connection_option(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

fn is_relayed(name: &str) -> bool {
    // CGI-style servers read `x_user_id` as `x-user-id`.
    let has_one_reading = (name.bytes()).all(|byte| byte == b'-' || byte.is_ascii_alphanumeric());
    has_one_reading
        && !NOT_RELAYED.contains(&name)
        && !(NOT_RELAYED_PREFIXES.iter()).any(|prefix| name.starts_with(prefix))
}
