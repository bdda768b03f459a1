//! A toy A2A agent, which says who it was called for or passes the question on.
//!
//! It checks nothing itself: the guard around it does, and the client calls onward.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use procura_client::{CallError, Client, Failure, MintError};
use procura_verify::Identity;
use serde_json::{Value, json};
use uuid::Uuid;

use super::outcome::Outcome;

const UNSUPPORTED_OPERATION: i32 = -32004;

pub(super) fn router(name: &str, url: &str, client: Client) -> Router {
    let card = Json(json!({
        "name": name,
        "description": format!("The demo's {name} agent"),
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": false},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{
            "id": "whoami",
            "name": "Who am I",
            "description": "Says who the call is for. `ask AGENT: TEXT` asks that agent instead.",
            "tags": ["demo"],
        }],
    }));
    Router::new()
        .route("/.well-known/agent-card.json", get(async || card))
        .route("/", post(handle))
        .with_state(Arc::new(client))
}

async fn handle(
    State(client): State<Arc<Client>>,
    identity: Identity,
    Json(request): Json<Value>,
) -> Json<Value> {
    let mut reply = json!({"jsonrpc": "2.0", "id": request["id"]});
    if request["method"] != "SendMessage" {
        let message = "this agent answers only SendMessage";
        reply["error"] = json!({"code": UNSUPPORTED_OPERATION, "message": message});
        return Json(reply);
    }

    let message = &request["params"]["message"];
    let text = message["parts"][0]["text"].as_str().unwrap_or_default();
    let new_id = || Uuid::new_v4().to_string();
    reply["result"] = json!({"message": {
        "messageId": new_id(),
        "contextId": message["contextId"].as_str().map_or_else(new_id, str::to_owned),
        "role": "ROLE_AGENT",
        "parts": [{"text": answer(&client, &identity, text).await}],
    }});
    Json(reply)
}

/// An [`Outcome`] as JSON: this agent's own, or that of the agent that it asked.
async fn answer(client: &Client, identity: &Identity, text: &str) -> String {
    let onward = text
        .strip_prefix("ask ")
        .and_then(|rest| rest.split_once(": "));
    let outcome = match onward {
        None => Outcome::Accepted(identity.into()),
        Some((agent, question)) => {
            let tool = format!("a2a__{agent}__whoami");
            match client.call(identity, &tool, question).await {
                Ok(reply) => return reply.text().to_owned(),
                Err(CallError::Failed {
                    cause: Failure::Mint(error @ MintError::Refused { .. }),
                    ..
                }) => error.into(),
                Err(error) => Outcome::Failed(error.to_string()),
            }
        }
    };
    json!(outcome).to_string()
}
