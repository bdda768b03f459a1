//! A target's reply on its way to the agent, which must learn no key or token from it.

use std::time::Duration;

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use futures_util::{TryStreamExt, stream};
use http::{HeaderMap, HeaderName};
use procura_buffer::{Budget, ReadError, Room};
use reqwest::Response;
use tokio::time::Instant;

use super::error::Refusal;
use super::headers::relayed;
use crate::Failure;
use crate::transport::{is_credential, redact, sent_secrets};

const DISTINCT_KEY_BYTES: usize = 16;

/// The client's `timeout`, which covers a whole call.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub(super) started: Instant,
    pub(super) timeout: Duration,
}

impl Limit {
    pub(super) async fn bound<T>(
        self,
        work: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let left = self.timeout.saturating_sub(self.started.elapsed());
        let outcome = tokio::time::timeout(left, work).await;
        outcome.unwrap_or(Err(Failure::Timeout(self.timeout).into()))
    }
}

pub(super) fn headers(reply: &Response) -> HeaderMap {
    (relayed(reply.headers(), &[]).iter())
        .filter(|(_, value)| echoed(reply, value.as_bytes()).is_empty())
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

pub(super) async fn whole(
    reply: Response,
    budget: &Budget,
    max_body: usize,
) -> Result<(Bytes, Room), Refusal> {
    let mut reply = http::Response::from(reply);
    match budget.read(reply.body_mut(), max_body).await {
        Ok((body, room)) => Ok((without_secrets(&reply.into(), body), room)),
        Err(ReadError::TooLarge) => Err(Failure::TooLarge(max_body).into()),
        Err(ReadError::NoRoom(error)) => Err(error.into()),
        Err(ReadError::Broken(error)) => Err(Failure::connection(error).into()),
    }
}

/// Each line as it arrives. An agent that leaves drops the reply, which closes its connection.
pub(super) fn stream(reply: Response, budget: Budget, max_body: usize, limit: Limit) -> Body {
    let lines = Lines {
        reply,
        budget,
        max_body,
        unfinished: BytesMut::new(),
    };
    let pieces = stream::try_unfold(lines, move |mut lines| async move {
        let piece = limit.bound(lines.next()).await;
        let piece = piece.inspect_err(|error| tracing::warn!(%error, "an onward stream broke"))?;
        Ok::<_, Refusal>(piece.map(|piece| (piece.into_data_stream(), lines)))
    });
    Body::from_stream(pieces.map_err(axum::Error::new).try_flatten())
}

/// A stream in pieces that end where lines do, so that no secret is split between two.
struct Lines {
    reply: Response,
    budget: Budget,
    max_body: usize,
    unfinished: BytesMut,
}

impl Lines {
    async fn next(&mut self) -> Result<Option<Body>, Refusal> {
        let mut room = Room::default();
        let length = loop {
            let held = self.unfinished.len();
            if held > self.max_body {
                return Err(Failure::TooLarge(self.max_body).into());
            }
            self.budget.cover(&mut room, held, self.max_body).await?;
            let Some(chunk) = self.reply.chunk().await.map_err(Failure::connection)? else {
                break held;
            };
            self.unfinished.extend_from_slice(&chunk);
            if let Some(end) = chunk.iter().rposition(|byte| b"\r\n".contains(byte)) {
                break held + end + 1;
            }
        };
        let lines = self.unfinished.split_to(length).freeze();
        if !room.is_empty() {
            // Otherwise a quiet stream would keep the buffer that its longest line needed.
            self.unfinished = BytesMut::from(&*self.unfinished);
        }
        Ok((length > 0).then(|| room.into_body(without_secrets(&self.reply, lines))))
    }
}

fn without_secrets(reply: &Response, text: Bytes) -> Bytes {
    match echoed(reply, &text) {
        secrets if secrets.is_empty() => text,
        secrets => redact(&text, secrets).into(),
    }
}

/// JSON-RPC sends its errors with a 200, so any reply may quote what the target refused.
fn echoed<'a>(reply: &'a Response, text: &[u8]) -> Vec<&'a str> {
    let text = String::from_utf8_lossy(text);
    sent_secrets(reply)
        .filter(|(header, secret)| !reply.status().is_success() || is_distinct(header, secret))
        .filter_map(|(_, secret)| text.contains(secret).then_some(secret))
        .collect()
}

/// A short key may be an ordinary word, and a header from policy the user's name. A successful
/// reply must keep both.
fn is_distinct(header: &HeaderName, secret: &str) -> bool {
    is_credential(header) && secret.len() >= DISTINCT_KEY_BYTES
}
