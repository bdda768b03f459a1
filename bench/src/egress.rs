//! What the egress adds to a call: one call at a time, beside the same call made directly.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::HeaderMap;
use procura_tests::{LocalSetup, Server, http_client, serve};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::load::start_pinned;
use crate::measure::Meter;
use crate::report;

const CALLS: u64 = 20_000;

pub(crate) async fn time() -> Result<()> {
    let (setup, agent) = (LocalSetup::new(), serve(agent()).await);
    setup.locate("billing", &agent);
    let mint = Server::start(&mut setup.mint()).await;
    let sidecar = setup.guard_with_egress("support", &agent, &mint);
    let mut sidecar = start_pinned(&sidecar).await;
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
    let first = latency(through_egress()).await?;

    // In turns, so that a busy machine disturbs both alike.
    let (mut direct, mut relayed) = (Vec::new(), Vec::new());
    let meter = Meter::process(sidecar.pid())?;
    for _ in 0..CALLS {
        direct.push(latency(directly()).await?);
        relayed.push(latency(through_egress()).await?);
    }

    report::heading("One call at a time, through the egress");
    report::figure("The sidecar's CPU time", meter.stop(CALLS)?);
    for (label, latency) in [
        ("Median latency, directly", median(direct)),
        ("Median latency, through the egress", median(relayed)),
        ("The first call, which fetches the card and a token", first),
    ] {
        report::figure(label, report::time(latency.as_secs_f64()));
    }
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

async fn latency(request: RequestBuilder) -> Result<Duration> {
    let started = Instant::now();
    request.send().await?.error_for_status()?.bytes().await?;
    Ok(started.elapsed())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
