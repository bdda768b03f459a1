//! An agent behind the guard, in one process. Alice opens a conversation, and Bob is refused it.
//!
//! ```sh
//! cargo run -p procura-guard --example guarded_agent
//! ```

use axum::{Json, Router, body::Body, http::Request, routing::post};
use procura_guard::Guard;
use procura_verify::{Identity, testing::TestMint};
use serde_json::{Value, json};
use tower::{BoxError, ServiceExt};

/// Like the A2A SDKs, this agent accepts any `contextId` from anyone.
async fn agent(caller: Identity, Json(call): Json<Value>) -> Json<Value> {
    let given = call["params"]["message"]["contextId"].as_str();
    let message = json!({
        "role": "ROLE_AGENT",
        "messageId": uuid::Uuid::new_v4().to_string(),
        "contextId": given.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned),
        "parts": [{"text": format!("Hello, {}", caller.end_user())}],
    });
    Json(json!({"jsonrpc": "2.0", "id": call["id"], "result": {"message": message}}))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // A real agent has `Verifier::builder(name).mint(url)`, and `.state_dir(folder)` for the guard.
    let mint = TestMint::new();
    let verifier = mint.verifier("prod/billing").build()?;
    let guard = Guard::builder(verifier).in_memory().build()?;
    let app = guard.protect(Router::new().route("/", post(agent)));

    let send = async |user: &str, context: &Value| -> Result<Value, BoxError> {
        let message =
            json!({"role": "ROLE_USER", "messageId": "1", "contextId": context, "parts": []});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}});
        let mut request = Request::post("/").body(Body::from(call.to_string()))?;
        *request.headers_mut() = mint
            .token("prod/support", "prod/billing")
            .user(user)
            .headers();
        let reply = app.clone().oneshot(request).await?.into_body();
        let reply = serde_json::from_slice(&axum::body::to_bytes(reply, usize::MAX).await?)?;
        println!("{user}: {reply}");
        Ok(reply)
    };

    let opened = send("alice", &Value::Null).await?;
    let context = &opened["result"]["message"]["contextId"];
    send("alice", context).await?;
    send("bob", context).await?;
    Ok(())
}
