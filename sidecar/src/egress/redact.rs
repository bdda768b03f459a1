//! Taking secrets out of a body as it passes, even where one is split between two pieces.

use std::borrow::Cow;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use procura_net::client::{holds_secret, redact};

/// A body with `[redacted]` in place of each secret.
pub(super) struct Redacted<B> {
    /// `None` once it has ended.
    source: Option<B>,
    secrets: Vec<String>,
    /// The end of the last piece, which may be the start of a secret.
    held: Bytes,
}

impl<B> Redacted<B> {
    pub(super) fn new(source: B, mut secrets: Vec<String>) -> Self {
        secrets.retain(|secret| !secret.is_empty());
        Self {
            source: Some(source),
            secrets,
            held: Bytes::new(),
        }
    }

    pub(super) fn finds_secret_in(&self, text: &[u8]) -> bool {
        (self.secrets.iter()).any(|secret| holds_secret(text, secret.as_bytes()))
    }

    fn pass(&mut self, piece: Bytes) -> Bytes {
        let mut text = match mem::take(&mut self.held) {
            held if held.is_empty() => piece,
            held => [held, piece].concat().into(),
        };
        if let Cow::Owned(clean) = redact(&text, &self.secrets) {
            text = clean.into();
        }
        if self.source.is_some() {
            let unfinished = (self.secrets.iter()).map(|it| started_at_end(&text, it.as_bytes()));
            self.held = text.split_off(text.len() - unfinished.max().unwrap_or(0));
        }
        text
    }
}

/// How much of the start of `secret` the text ends with.
fn started_at_end(text: &[u8], secret: &[u8]) -> usize {
    let end = &text[text.len().saturating_sub(secret.len() - 1)..];
    let mut starts = memchr::memchr_iter(secret[0], end).map(|start| &end[start..]);
    starts
        .find(|it| secret.starts_with(it))
        .map_or(0, <[u8]>::len)
}

impl<B: Body<Data = Bytes> + Unpin> Body for Redacted<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        while let Some(source) = &mut self.source {
            let frame = ready!(Pin::new(&mut *source).poll_frame(context)).transpose()?;
            if frame.is_none() || source.is_end_stream() {
                self.source = None;
            }
            let piece = frame.and_then(|frame| frame.into_data().ok());
            let text = self.pass(piece.unwrap_or_default());
            if !text.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(text))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_none()
    }

    /// The source's, for a reader that sets memory aside. It must not become a `Content-Length`.
    fn size_hint(&self) -> SizeHint {
        self.source.as_ref().map(B::size_hint).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::stream;
    use http_body_util::{BodyExt, StreamBody};

    use super::*;

    #[tokio::test]
    async fn a_secret_is_found_however_the_text_is_split() {
        let text = "é sesame sesesame-key, sesame-ke sesame-keyopen ses";
        let clean = "é sesame se[redacted], sesame-ke [redacted][redacted] ses";
        for size in 1..=text.len() {
            let pieces = text.as_bytes().chunks(size).map(Bytes::from_static);
            let frames = pieces.map(|it| Ok::<_, Infallible>(Frame::data(it)));
            let secrets = ["sesame-key", "open", ""].map(str::to_owned).into();
            let body = Redacted::new(StreamBody::new(stream::iter(frames)), secrets);
            assert_eq!(body.collect().await.unwrap().to_bytes(), clean, "{size}");
        }
    }
}
