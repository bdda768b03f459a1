//! The CPU time of one call, beside the clients of the Rust and Python A2A SDKs.
//!
//! Procura reads its key from a file, adds a cached delegation token and continues a conversation.
//! The others add a fixed header. The agent is canned, and its CPU time is not counted.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use a2a::{Message, Part, Role, SendMessageRequest, SendMessageResponse};
use a2a_client::A2AClientFactory;
use a2a_client::agent_card::AgentCardResolver;
use a2a_client::jsonrpc::JsonRpcTransportFactory;
use anyhow::{Result, ensure};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue};
use procura_client::{Client, MintClient, Target};
use procura_interop::{installed, source};
use procura_tests::{Folder, run};
use procura_verify::HttpClient;
use procura_verify::testing::TestMint;
use serde_json::json;
use tokio::process::Command;

use crate::measure::{Cost, LOOP_TIME, Meter, Plan};
use crate::peers::serve_apart;
use crate::report::{Place, Report};

pub(crate) const TOOL: &str = "a2a__billing__refund";

pub(crate) async fn compare(plan: Plan, report: &mut Report) -> Result<()> {
    let text = "x".repeat(100);
    let url = serve_apart(canned(&text)).await?;
    let round = async || {
        let (ours, rust) = (procura(&url, &text).await?, rust_sdk(&url, &text).await?);
        Ok([ours, rust, python_sdk(&url, &text).await?])
    };
    let [ours, rust, python] = plan.medians(round).await?;
    let peers = [
        ("a2a-client-lf", rust, Place::TableAndChart),
        ("Python a2a-sdk", python, Place::TableAndChart),
    ];
    report.compare("Client, one call", ours, &peers);
    Ok(())
}

/// An agent that completes every task with `text`, and a mint.
pub(crate) fn canned(text: &str) -> Router {
    let card = async |headers: HeaderMap| {
        let url = format!("http://{}/", headers[HOST].to_str().unwrap_or_default());
        Json(json!({
            "name": "Billing", "description": "Canned", "version": "1", "capabilities": {},
            "defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"],
            "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
            "skills": [{"id": "refund", "name": "Refund", "description": "Refunds", "tags": ["a"]}],
        }))
    };
    let task = json!({
        "id": "task", "contextId": "context", "status": {"state": "TASK_STATE_COMPLETED"},
        "artifacts": [{"artifactId": "answer", "parts": [{"text": text}]}],
    });
    let reply = axum::body::Bytes::from(
        json!({"jsonrpc": "2.0", "id": 1, "result": {"task": task}}).to_string(),
    );
    let token = TestMint::new().token("prod/support", "prod/billing").sign();
    let issued = Json(json!({"access_token": token, "expires_in": 600}));
    Router::new()
        .route("/.well-known/agent-card.json", get(card))
        .route("/token", post(async || issued))
        .route(
            "/",
            post(async |_: axum::body::Bytes| ([(CONTENT_TYPE, "application/json")], reply)),
        )
        .layer(axum::extract::DefaultBodyLimit::disable())
}

async fn procura(url: &str, text: &str) -> Result<Cost> {
    let folder = Folder::new();
    let target = Target::new("billing", url.parse()?)
        .token_file(backdate(&folder.write("key", "key"))?)
        .delegate_to("prod/billing".parse()?);
    let mint = MintClient::new(
        &url.parse()?,
        backdate(&folder.write("account", "token"))?,
        HttpClient::default(),
    )?;
    let client = Client::builder()
        .targets([target])
        .mint(mint)
        .no_proxy()
        .build()?;
    let user = TestMint::new()
        .token("prod/front", "prod/support")
        .identity();
    measure(async || {
        let reply = client.conversation(&user, "chat").call(TOOL, text).await?;
        ensure!(reply.text() == text);
        Ok(())
    })
    .await
}

/// A mounted secret is seldom new, and the client reads a new one again on every call.
pub(crate) fn backdate(path: &str) -> Result<&str> {
    File::open(path)?.set_modified(SystemTime::now() - Duration::from_mins(1))?;
    Ok(path)
}

async fn rust_sdk(url: &str, text: &str) -> Result<Cost> {
    let headers = HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static("Bearer key"))]);
    let http = reqwest::Client::builder()
        .no_proxy()
        .default_headers(headers)
        .build()?;
    let card = AgentCardResolver::new(Some(http.clone()))
        .resolve(url)
        .await?;
    let transport = Arc::new(JsonRpcTransportFactory::new(Some(http)));
    let factory = A2AClientFactory::builder()
        .no_defaults()
        .register(transport)
        .build();
    let client = factory.create_from_card(&card).await?;
    measure(async || {
        let mut message = Message::new(Role::User, vec![Part::text(text)]);
        message.context_id = Some("context".into());
        let request = SendMessageRequest {
            message,
            configuration: None,
            metadata: None,
            tenant: None,
        };
        ensure!(matches!(
            client.send_message(&request).await?,
            SendMessageResponse::Task(_)
        ));
        Ok(())
    })
    .await
}

async fn python_sdk(url: &str, text: &str) -> Result<Cost> {
    let mut python = Command::new(installed("a2a-sdk_1_4/bin/python"));
    python
        .current_dir(source("python"))
        .args(["-m", "sdk_1_4.bench", url])
        .args([text.len().to_string(), LOOP_TIME.as_secs_f64().to_string()]);
    let micros = run(&mut python).await.success().trim().parse()?;
    Ok(Cost::from_micros(micros))
}

/// The first call fills the caches, and is not counted.
async fn measure(call: impl AsyncFn() -> Result<()>) -> Result<Cost> {
    call().await?;
    Meter::thread()?.calls(call).await
}
