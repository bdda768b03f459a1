//! Reading replies: only so much of each, and without the secrets that a server may echo.

use std::borrow::Cow;

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;
use memchr::memmem;

/// Reads the rest of a body. Gives `None` as soon as it passes `limit` bytes.
// `Limited::collect` would keep each piece apart, and tiny pieces cost many times their size.
pub async fn read_limited<B>(body: &mut B, limit: usize) -> Result<Option<Bytes>, B::Error>
where
    B: Body<Data = Bytes> + Unpin,
{
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let piece = frame?.into_data().unwrap_or_default();
        if whole.len() + piece.len() > limit {
            return Ok(None);
        }
        whole.extend_from_slice(&piece);
    }
    Ok(Some(whole.into()))
}

/// Whether `secret` is in `text`. An empty one never is.
pub fn holds_secret(text: &[u8], secret: &[u8]) -> bool {
    // Preparing to search for a whole token takes longer than searching most replies.
    let end = &secret[secret.len().saturating_sub(16)..];
    (1..=text.len()).contains(&secret.len())
        && memmem::find(text, end).is_some()
        && memmem::find(text, secret).is_some()
}

/// `text` with `[redacted]` in place of each secret. It is copied only if it holds one.
pub fn redact(text: &[u8], secrets: impl IntoIterator<Item: AsRef<[u8]>>) -> Cow<'_, [u8]> {
    let mut text = Cow::Borrowed(text);
    for secret in secrets {
        if !holds_secret(&text, secret.as_ref()) {
            continue;
        }
        let (mut clean, mut copied) = (Vec::new(), 0);
        for start in memmem::find_iter(&text, &secret) {
            clean.extend_from_slice(&text[copied..start]);
            clean.extend_from_slice(b"[redacted]");
            copied = start + secret.as_ref().len();
        }
        clean.extend_from_slice(&text[copied..]);
        text = clean.into();
    }
    text
}
