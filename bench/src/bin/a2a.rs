//! What reading A2A costs a proxy, for small and large messages, beside building a `Value`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::body::Bytes;
use procura_a2a::{Routes, SseDecoder, SseEvent};
use serde_json::{Value, json};

const CONTEXT: &str = "0f30d543-1580-4b82-b1f4-28df60b21842";
const ROUNDS: usize = 20;
const BYTES_PER_ROUND: usize = 1 << 18;
const CHUNK_SIZE: usize = 16 << 10;

fn main() -> Result<()> {
    let routes = Routes::default();
    let (head, ()) = http::Request::post("/a2a").body(())?.into_parts();
    for (name, text_size) in [("1 KiB", 1 << 10), ("10 MiB", 10 << 20)] {
        let parts = json!([{"text": "sixteen letters ".repeat(text_size / 16)}]);
        let message =
            json!({"messageId": "m", "contextId": CONTEXT, "role": "ROLE_USER", "parts": parts});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}});
        let task = json!({"id": "t", "contextId": CONTEXT, "status": {"state": "TASK_STATE_COMPLETED"}, "history": [message]});
        let reply = json!({"jsonrpc": "2.0", "id": 1, "result": {"task": task}});
        let [request, reply] = [request, reply].map(|json| Bytes::from(json.to_string()));
        let stream = SseEvent::new(reply.clone()).encode();

        let inspect = || {
            let route = routes
                .resolve(&head.method, head.uri.path())
                .context("no route")?;
            anyhow::Ok(routes.inspect(route, &head, request.clone())?)
        };
        let call = inspect()?;
        let mut forwarded = head.clone();

        println!("{name} of text");
        time("parse the request into a Value", text_size, || {
            Ok(serde_json::from_slice::<Value>(&request)?)
        })?;
        time("inspect and forward it", text_size, || {
            Ok(inspect()?.forward(&mut forwarded, None))
        })?;
        time("the same, with another context id", text_size, || {
            Ok(inspect()?.forward(&mut forwarded, Some("other")))
        })?;
        time("read the reply", text_size, || {
            Ok(call.read_reply(reply.clone())?)
        })?;
        time("the same, with another context id", text_size, || {
            Ok(call
                .read_reply(reply.clone())?
                .replace_context_id(CONTEXT, "other"))
        })?;
        time("decode and encode it as an event", text_size, || {
            let mut decoder = SseDecoder::new(stream.len());
            let mut frame = None;
            for chunk in stream.chunks(CHUNK_SIZE) {
                decoder.push(chunk);
                frame = decoder.next_frame()?;
            }
            Ok(frame.context("no event")?.encode())
        })?;
    }
    Ok(())
}

/// Prints the best round, which other work on the machine has disturbed the least.
fn time<T>(name: &str, size: usize, mut work: impl FnMut() -> Result<T>) -> Result<()> {
    let repeats = u32::try_from(BYTES_PER_ROUND.div_ceil(size))?;
    let mut best = Duration::MAX;
    for _ in 0..ROUNDS {
        let start = Instant::now();
        for _ in 0..repeats {
            black_box(work()?);
        }
        best = best.min(start.elapsed() / repeats);
    }
    println!("  {name:<36}{best:>10.2?}");
    Ok(())
}
