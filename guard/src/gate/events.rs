//! Relaying an event stream, one checked event at a time.
//!
//! The agent's stream is read only when the caller is ready for more, and is dropped with the
//! caller's.

use std::{mem, sync::Arc};

use axum::body::Body;
use bytes::Bytes;
use futures_util::stream;
use http::Response;
use http_body_util::BodyExt;
use procura_a2a::{Call, SseDecoder, SseFrame};
use procura_buffer::Room;

use super::{Gate, agent::agent_down, call::Admitted};
use crate::{metrics::OpenStream, rejection::Rejection};

struct Relay {
    gate: Arc<Gate>,
    call: Call,
    admitted: Admitted,
    source: Body,
    decoder: SseDecoder,
    /// For the event being read, once it is large.
    room: Room,
    /// What is left of a large event.
    sending: Option<Body>,
    _counted: OpenStream,
}

pub(super) fn relay(
    gate: Arc<Gate>,
    call: Call,
    admitted: Admitted,
    reply: Response<Body>,
) -> Response<Body> {
    reply.map(|source| {
        let relay = Box::new(Relay {
            decoder: SseDecoder::new(gate.max_body),
            _counted: gate.metrics.open_stream(),
            room: Room::default(),
            sending: None,
            gate,
            call,
            admitted,
            source,
        });
        Body::from_stream(stream::unfold(Some(relay), step))
    })
}

/// The status has been sent already, so a failure becomes a last event.
async fn step(
    relay: Option<Box<Relay>>,
) -> Option<(Result<Bytes, axum::Error>, Option<Box<Relay>>)> {
    let mut relay = relay?;
    loop {
        if let Some(event) = &mut relay.sending
            && let Some(piece) = event.frame().await
        {
            let piece = piece.map(|piece| piece.into_data().unwrap_or_default());
            let rest = piece.is_ok().then_some(relay);
            return Some((piece, rest));
        }
        relay.sending = None;
        let frame = match relay.next_frame().await {
            Ok(frame) => frame?.encode(),
            Err(rejection) => {
                let event = relay.gate.note(rejection).into_event_of(&relay.call);
                return Some((Ok(event.encode()), None));
            }
        };
        if relay.room.is_empty() {
            return Some((Ok(frame), Some(relay)));
        }
        relay.sending = Some(mem::take(&mut relay.room).into_body(frame));
    }
}

impl Relay {
    async fn next_frame(&mut self) -> Result<Option<SseFrame>, Rejection> {
        let mut frame = self.read_frame().await?;
        if let Some(SseFrame::Event(event)) = &mut frame
            && !event.data.is_empty()
        {
            let reply = self.call.read_reply(event.data.clone());
            let reply = reply.map_err(Rejection::withheld)?;
            event.data = self
                .gate
                .release(&self.call, &mut self.admitted, reply)
                .await?;
        }
        Ok(frame)
    }

    async fn read_frame(&mut self) -> Result<Option<SseFrame>, Rejection> {
        loop {
            if let Some(frame) = self.decoder.next_frame().map_err(Rejection::withheld)? {
                return Ok(Some(frame));
            }
            let (gate, length) = (&self.gate, self.decoder.buffered());
            gate.replies
                .cover(&mut self.room, length, gate.max_body)
                .await?;
            match self.source.frame().await {
                Some(Ok(piece)) => self.decoder.push(&piece.into_data().unwrap_or_default()),
                Some(Err(error)) => return Err(agent_down(&error)),
                None if self.decoder.is_mid_event() => {
                    return Err(Rejection::withheld("the stream ended inside an event"));
                }
                None => return Ok(None),
            }
        }
    }
}
