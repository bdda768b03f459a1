//! The least of an A2A agent, and of a call to one.

use axum::routing::{get, post};
use axum::{Json, Router};
use http::HeaderMap;
use procura_tests::{Server, claims_of, http_client, serve};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

/// Starts an agent and gives its URL. It answers with the `act` and `sub` of a delegation token
/// that reaches it.
pub(super) async fn agent() -> String {
    let card = async |headers: HeaderMap| {
        let url = format!("http://{}/", headers["host"].to_str().unwrap());
        let interface = json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
        let skill = json!({"id": "who", "name": "Who", "description": "Names its caller"});
        Json(json!({"name": "Agent", "supportedInterfaces": [interface], "skills": [skill]}))
    };
    let answer = async |headers: HeaderMap, Json(call): Json<Value>| {
        let token = headers.get("x-omnia-delegation");
        let claims = token.map_or(Value::Null, |token| claims_of(token.to_str().unwrap()));
        let [actor, user] =
            [&claims["act"]["sub"], &claims["sub"]].map(|c| c.as_str().unwrap_or("nobody"));
        let parts = json!([{"text": format!("{actor} for {user}")}]);
        let message = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": parts});
        Json(json!({"jsonrpc": "2.0", "id": call["id"], "result": {"message": message}}))
    };
    let routes = Router::new().route("/.well-known/agent-card.json", get(card));
    serve(routes.route("/", post(answer))).await
}

/// A message to the agent at `url`.
pub(super) fn message(url: &str) -> RequestBuilder {
    let message = json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hello"}]});
    let params = json!({"message": message});
    http_client()
        .post(url)
        .header("a2a-version", "1.0")
        .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}))
}

/// The status of a delegated call through a guard.
pub(super) async fn call(guard: &Server, key: &str, delegation: &str) -> u16 {
    let request = message(&guard.url("/"))
        .bearer_auth(key)
        .header("x-omnia-delegation", delegation);
    request.send().await.unwrap().status().as_u16()
}
