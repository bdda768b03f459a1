//! What the egress adds to a call: one call at a time, beside the same call made directly.
//!
//! ```sh
//! cargo build --release -p procura-cli
//! PROCURA_BIN=target/release/procura cargo run --release -p procura-bench --bin egress
//! ```

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::routing::{get, post};
use axum::{Json, Router};
use clap::Parser;
use http::HeaderMap;
use procura_bench::load::{SERVER_CORE, cpu_seconds, pinned};
use procura_tests::{LocalSetup, Server, http_client, serve};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

#[derive(Parser)]
struct Options {
    /// How many calls to make each way
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..))]
    calls: u32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Options { calls } = Options::parse();
    let (setup, agent) = (LocalSetup::new(), serve(agent()).await);
    setup.locate("billing", &agent);
    let mint = Server::start(&mut setup.mint()).await;
    let sidecar = setup.guard_with_egress("support", &agent, &mint);
    let mut sidecar = Server::start(&mut pinned(SERVER_CORE, &sidecar)).await;
    let egress = sidecar.listener("egress").await + "/billing/";

    let http = http_client();
    let message = json!({"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Why?"}]});
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}});
    let send = |url: &str| http.post(url).json(&call);
    let inbound = send(&sidecar.url("/")).bearer_auth(setup.user_token("alice", "support"));
    let reply: Value = inbound.send().await?.json().await?;
    let handle = reply["result"]["message"]["parts"][0]["text"].as_str();
    let handle = handle.context("the agent got no handle")?;
    let key = setup.client_key("support", "billing");
    let token = setup.delegation(&mint, "alice", "support", "billing").await;

    let directly = || {
        send(&agent)
            .bearer_auth(&key)
            .header("x-omnia-delegation", &token)
    };
    let through_egress = || send(&egress).header("x-procura-call", handle);
    let first = time(through_egress()).await?;

    // In turns, so that a busy machine disturbs both alike.
    let (mut direct, mut relayed) = (Vec::new(), Vec::new());
    let cpu_before = cpu_seconds(sidecar.pid())?;
    for _ in 0..calls {
        direct.push(time(directly()).await?);
        relayed.push(time(through_egress()).await?);
    }
    let cpu = Duration::from_secs_f64(cpu_seconds(sidecar.pid())? - cpu_before) / calls;

    let (direct, relayed) = (median(direct), median(relayed));
    println!("direct, median          {direct:>10.1?}");
    println!("through egress, median  {relayed:>10.1?}");
    println!(
        "added                   {:>10.1?}",
        relayed.saturating_sub(direct)
    );
    println!("sidecar's CPU a call    {cpu:>10.1?}");
    println!("first call              {first:>10.1?} (fetches the card and a token)");
    Ok(())
}

/// Answers with the handle that it was given, if any.
fn agent() -> Router {
    let answer = async |headers: HeaderMap, Json(call): Json<Value>| {
        let handle = headers
            .get("x-procura-call")
            .and_then(|it| it.to_str().ok());
        let parts = json!([{"text": handle.unwrap_or("It has a late fee.")}]);
        let message = json!({"messageId": "1", "role": "ROLE_AGENT", "parts": parts});
        Json(json!({"jsonrpc": "2.0", "id": call["id"], "result": {"message": message}}))
    };
    let card = json!({"name": "Billing", "url": "/"});
    Router::new()
        .route("/", post(answer))
        .route("/.well-known/agent-card.json", get(Json(card)))
}

async fn time(request: RequestBuilder) -> Result<Duration> {
    let started = Instant::now();
    request.send().await?.error_for_status()?.bytes().await?;
    Ok(started.elapsed())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
