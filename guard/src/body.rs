//! Reading a whole body within a limit.

use std::time::Duration;

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use http_body::Body as _;
use http_body_util::BodyExt;

const LINGER: Duration = Duration::from_secs(2);

pub(crate) enum BodyError {
    TooLarge,
    Broken(axum::Error),
}

/// A declared length past the limit fails before anything is read, and a body that arrives in one
/// piece is not copied.
pub(crate) async fn read(body: &mut Body, limit: usize) -> Result<Bytes, BodyError> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        return Err(BodyError::TooLarge);
    }
    let mut whole = BytesMut::new();
    while let Some(frame) = body.frame().await {
        let Ok(piece) = frame.map_err(BodyError::Broken)?.into_data() else {
            continue;
        };
        if whole.len() + piece.len() > limit {
            return Err(BodyError::TooLarge);
        }
        if whole.is_empty() {
            if body.is_end_stream() {
                return Ok(piece);
            }
            whole.reserve(declared);
        }
        whole.extend_from_slice(&piece);
    }
    Ok(whole.freeze())
}

/// Throws away the rest of a refused body for a moment. Closing at once would reset the
/// connection under a caller that is still sending, and it would never read the refusal.
pub(crate) fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(tokio::time::timeout(LINGER, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
}
