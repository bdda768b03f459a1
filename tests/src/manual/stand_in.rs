//! The reader's own servers.

use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use http::header::HOST;
use procura_verify::header::IDENTITY;
use serde_json::{Value, json};

/// Serves `billing`, which answers as the example agents do, and a registry that lists it.
pub(super) async fn serve() -> String {
    let routes = Router::new()
        .route("/", post(answer))
        .route("/.well-known/agent-card.json", get(card))
        .route("/api/v2/agentCards/", get(registry));
    crate::serve(routes).await
}

async fn card(headers: HeaderMap) -> Json<Value> {
    let url = format!("http://{}/", headers[HOST].to_str().expect("a host"));
    Json(json!({"name": "billing", "url": url, "skills": [{"id": "whoami"}]}))
}

async fn registry(headers: HeaderMap) -> Json<Value> {
    let entry = json!({"externalId": "billing-agent", "agentCard": card(headers).await.0});
    Json(json!({"data": [entry]}))
}

async fn answer(headers: HeaderMap) -> Json<Value> {
    let user: Value = headers.get(IDENTITY).map_or(Value::Null, |header| {
        serde_json::from_slice(&BASE64_STANDARD.decode(header).expect("base64")).expect("JSON")
    });
    let [name, origin] = ["endUser", "origin"].map(|it| user[it].as_str().unwrap_or("unknown"));
    let part = json!({"kind": "text", "text": format!("billing serves {name} ({origin})")});
    Json(json!({"jsonrpc": "2.0", "id": 1, "result": {"kind": "message", "parts": [part]}}))
}
