//! The CPU time of one call, beside the clients of the Rust and Python A2A SDKs.
//!
//! Procura reads its key from a file, adds a cached delegation token and continues a conversation.
//! The others add a fixed header. The agent is canned, and its CPU time is not counted.
//!
//! ```sh
//! tests/interop/run --install
//! cargo run --release -p procura-bench --bin client
//! ```

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use a2a::{Message, Part, Role, SendMessageRequest, SendMessageResponse};
use a2a_client::A2AClientFactory;
use a2a_client::agent_card::AgentCardResolver;
use a2a_client::jsonrpc::JsonRpcTransportFactory;
use anyhow::{Result, ensure};
use axum::routing::{get, post};
use axum::{Json, Router};
use clap::Parser;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue};
use procura_client::{Client, MintClient, Target};
use procura_interop::{installed, source};
use procura_tests::{Folder, run, serve};
use procura_verify::HttpClient;
use procura_verify::testing::TestMint;
use serde_json::json;
use tokio::process::Command;
use tokio::runtime::{Builder, Runtime};

const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_millis(700);

#[derive(Parser)]
struct Args {
    /// The length of the query and of the reply
    #[arg(long, default_value_t = 100)]
    bytes: usize,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let text = "x".repeat(args.bytes);
    let servers = runtime()?;
    let url = servers.block_on(serve(canned(&text)));
    thread::spawn(move || servers.block_on(std::future::pending::<()>()));

    runtime()?.block_on(async {
        let mut rounds = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            rounds[0].push(procura(&url, &text).await?);
            rounds[1].push(rust_sdk(&url, &text).await?);
            rounds[2].push(python_sdk(&url, &args).await?);
        }
        let medians = rounds.map(|mut round| {
            round.sort_by(f64::total_cmp);
            round[ROUNDS / 2]
        });
        for (name, micros) in ["procura-client", "a2a-client-lf", "Python a2a-sdk"]
            .iter()
            .zip(medians)
        {
            println!(
                "{name:<15} {micros:>9.1} µs of CPU a call  {:>6.2}×",
                micros / medians[0]
            );
        }
        Ok(())
    })
}

/// One thread, whose CPU time is then the whole of the work.
fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// An agent that completes every task with `text`, and a mint.
fn canned(text: &str) -> Router {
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

async fn procura(url: &str, text: &str) -> Result<f64> {
    let folder = Folder::new();
    let target = Target::new("billing", url.parse()?)
        .token_file(folder.write("key", "key"))
        .delegate_to("prod/billing".parse()?);
    let mint = MintClient::new(
        &url.parse()?,
        folder.write("account", "token"),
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
        let reply = client
            .conversation(&user, "chat")
            .call("a2a__billing__refund", text)
            .await?;
        ensure!(reply.text() == text);
        Ok(())
    })
    .await
}

async fn rust_sdk(url: &str, text: &str) -> Result<f64> {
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

async fn python_sdk(url: &str, args: &Args) -> Result<f64> {
    let mut python = Command::new(installed("a2a-sdk_1_4/bin/python"));
    python
        .current_dir(source("python"))
        .args(["-m", "sdk_1_4.bench", url]);
    python.args([args.bytes.to_string(), ROUND.as_secs_f64().to_string()]);
    Ok(run(&mut python).await.success().trim().parse()?)
}

/// Microseconds of this thread's CPU time for each call, after one that fills the caches.
async fn measure(call: impl AsyncFn() -> Result<()>) -> Result<f64> {
    call().await?;
    let (started, before) = (Instant::now(), cpu_nanos()?);
    let mut calls = 0.0;
    while started.elapsed() < ROUND {
        call().await?;
        calls += 1.0;
    }
    Ok((cpu_nanos()? - before) / 1e3 / calls)
}

fn cpu_nanos() -> Result<f64> {
    let figures = fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(figures.split(' ').next().unwrap_or_default().parse()?)
}
