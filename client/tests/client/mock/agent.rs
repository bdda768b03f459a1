//! An A2A agent whose answers each test writes.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use procura_client::Target;
use serde_json::{Value, json};

use super::{Seen, Server};

/// A 0.3 card that advertises an address at which nobody listens.
pub(crate) fn card(name: &str) -> Value {
    json!({
        "name": name,
        "description": "Handles invoices",
        "url": "http://127.0.0.1:1/rpc",
        "capabilities": {"streaming": true},
        "skills": [{"id": "refund", "name": "Refund", "description": "Refunds an order"}],
    })
}

impl Server {
    /// Serves `card` at the well-known path under any prefix, and `answer` everywhere else.
    pub(crate) async fn with_card<R: IntoResponse>(
        card: Value,
        answer: impl Fn(&Seen) -> R + Send + Sync + 'static,
    ) -> Self {
        Self::start(
            move |request| match request.uri.path().ends_with("/agent-card.json") {
                true => Json(card.clone()).into_response(),
                false => answer(request).into_response(),
            },
        )
        .await
    }

    pub(crate) async fn agent<R: IntoResponse>(
        answer: impl Fn(&Seen) -> R + Send + Sync + 'static,
    ) -> Self {
        Self::with_card(card("Billing"), answer).await
    }

    pub(crate) fn target(&self) -> Target {
        Target::new("billing", self.url())
    }
}

/// Repeats the query, in the message's conversation or else in a new one.
pub(crate) fn echo(request: &Seen) -> Response {
    let message = request.message();
    let context = message.get("contextId").unwrap_or(&message["messageId"]);
    result(json!({"role": "agent", "contextId": context, "parts": [{"text": request.text()}]}))
}

fn envelope(result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "result": result})
}

pub(crate) fn result(result: Value) -> Response {
    Json(envelope(result)).into_response()
}

pub(crate) fn error(code: i64, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": message}})
}

pub(crate) fn task(state: &str, message: &str, artifacts: &[(&str, &str)]) -> Value {
    let artifact = |(id, text): &(&str, &str)| json!({"artifactId": id, "parts": [{"text": text}]});
    json!({
        "id": "task-1",
        "contextId": "context-1",
        "status": status(state, message)["status"],
        "artifacts": artifacts.iter().map(artifact).collect::<Value>(),
    })
}

pub(crate) fn status(state: &str, message: &str) -> Value {
    let message = (!message.is_empty()).then(|| json!({"parts": [{"text": message}]}));
    json!({"taskId": "task-1", "contextId": "context-1", "status": {"state": state, "message": message}})
}

pub(crate) fn artifact(id: &str, text: &str, append: bool) -> Value {
    json!({"taskId": "task-1", "append": append, "artifact": {"artifactId": id, "parts": [{"text": text}]}})
}

pub(crate) fn event(result: Value) -> String {
    format!("data: {}\n\n", envelope(result))
}

pub(crate) fn events(results: &[Value]) -> Response {
    sse(stream::iter(
        results.iter().cloned().map(event).collect::<Vec<_>>(),
    ))
}

pub(crate) fn sse(chunks: impl Stream<Item: Into<axum::body::Bytes>> + Send + 'static) -> Response {
    let body = Body::from_stream(chunks.map(|chunk| Ok::<_, Infallible>(chunk.into())));
    ([("content-type", "text/event-stream")], body).into_response()
}

/// Answers with a head, and never with a body.
pub(crate) fn hang() -> Response {
    sse(stream::pending::<String>())
}
