//! Serving the agent's card with the guard's address and authentication in it.

use axum::body::Body;
use bytes::Bytes;
use http::{
    Extensions, HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri,
    header::{
        ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_LENGTH, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH,
        LAST_MODIFIED, RANGE,
    },
    request::Parts,
};
use procura_a2a::{CARD_PATHS, Card, Routes, SecurityScheme};
use procura_verify::header::reserved::authority;
use url::Url;

use super::{Agent, Gate, Outcome};
use crate::rejection::Rejection;

#[derive(Default)]
pub(crate) struct CardSettings {
    pub(crate) path: Option<String>,
    pub(crate) is_private: bool,
    pub(crate) public_url: Option<Url>,
    pub(crate) is_tls: bool,
}

impl CardSettings {
    /// The card is at both well-known paths, at its own, and at both beside its own.
    pub(super) fn is_asked_for(&self, head: &Parts) -> bool {
        let path = head.uri.path();
        let own = self.path.as_deref();
        matches!(head.method, Method::GET | Method::HEAD)
            && (own == Some(path)
                || mount_of(path)
                    .is_some_and(|m| m.is_empty() || Some(m) == own.and_then(mount_of)))
    }

    /// Where the caller should send its calls.
    pub(super) fn public_url(&self, head: &Parts) -> Result<Url, Rejection> {
        if let Some(url) = &self.public_url {
            return Ok(url.clone());
        }
        let behind_tls = head
            .headers
            .get("x-forwarded-proto")
            .is_some_and(|p| p == "https");
        let scheme = if self.is_tls || behind_tls {
            "https"
        } else {
            "http"
        };
        authority(head)
            .and_then(|authority| format!("{scheme}://{authority}").parse().ok())
            .ok_or(Rejection::Malformed("the request has no valid Host"))
    }
}

/// Whether an answer to a request for the card says that there is none.
pub(super) fn says_no_card(status: StatusCode) -> bool {
    matches!(status.as_u16(), 404 | 405 | 410)
}

/// What comes before the well-known part of a card's path.
fn mount_of(path: &str) -> Option<&str> {
    CARD_PATHS.iter().find_map(|known| path.strip_suffix(known))
}

impl Gate {
    pub(super) async fn serve_card(&self, agent: &dyn Agent, mut head: Parts) -> Outcome {
        let identity = match self.card.is_private {
            true => Some(self.authenticate(&head).await?),
            false => None,
        };
        let public_url = self.card.public_url(&head)?;
        self.scrub(&mut head);
        match &identity {
            Some(identity) => self.introduce(identity, &mut head),
            None => drop(head.extensions.remove::<procura_verify::Identity>()),
        }
        self.metrics.admitted("card");

        let learned = self.fresh_routes(agent).await?;
        let (mut reply, card) = self
            .fetch_card(agent, head.headers, head.extensions)
            .await?
            .into_parts();
        if !reply.status.is_success() {
            return Ok(Response::from_parts(reply, card.into()));
        }
        let card = Card::parse(&card).map_err(Rejection::withheld)?;
        for stale in [CONTENT_LENGTH, ETAG, LAST_MODIFIED] {
            reply.headers.remove(stale);
        }
        if self.card.is_private {
            let private = HeaderValue::from_static("private, no-cache");
            reply.headers.insert(CACHE_CONTROL, private);
        }
        let card = self.rewrite_card(&card, &learned.routes, &public_url);
        Ok(Response::from_parts(reply, card.into()))
    }

    /// Asks the agent for its whole card, at each path where it may be.
    pub(super) async fn fetch_card(
        &self,
        agent: &dyn Agent,
        mut headers: HeaderMap,
        extensions: Extensions,
    ) -> Result<Response<Bytes>, Rejection> {
        for partial in [CONTENT_LENGTH, IF_MODIFIED_SINCE, IF_NONE_MATCH, RANGE] {
            headers.remove(partial);
        }
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let get = async |path: &str| {
            let mut request = Request::new(Body::empty());
            *request.uri_mut() = Uri::try_from(path).map_err(|_| Rejection::UnknownRoute)?;
            *request.headers_mut() = headers.clone();
            *request.extensions_mut() = extensions.clone();
            let (card, _room) = self.buffer(agent.send(request).await?).await?;
            Ok::<_, Rejection>(card)
        };
        let [current, older] = CARD_PATHS;
        match &self.card.path {
            Some(path) => get(path).await,
            None => match get(current).await? {
                reply if reply.status().is_client_error() => match get(older).await? {
                    // Of two failures, report the one that says more than "not here".
                    second if says_no_card(second.status()) => Ok(reply),
                    second => Ok(second),
                },
                reply => Ok(reply),
            },
        }
    }

    pub(super) fn rewrite_card(&self, card: &Card, routes: &Routes, public_url: &Url) -> Bytes {
        let credentials = self.verifier.credentials();
        let mut schemes = Vec::new();
        if credentials.client_keys.is_some()
            || credentials.shared_token.is_some()
            || credentials.oidc.is_some()
        {
            schemes.push(SecurityScheme::Bearer);
        }
        if let Some(oidc) = &credentials.oidc {
            let issuer = oidc.issuer.trim_end_matches('/');
            let discovery = format!("{issuer}/.well-known/openid-configuration");
            schemes.push(SecurityScheme::OpenIdConnect(discovery));
        }
        card.rewrite(
            |interface| {
                routes
                    .serves(interface)
                    .then(|| interface.moved_to(public_url))
            },
            &schemes,
        )
    }
}
