//! What open event streams cost the guard, and what they do to the calls beside them.

use std::convert::Infallible;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Body;
use axum::routing::post;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use procura_tests::{http_client, serve};

use crate::guard::{Rig, completed, message};
use crate::measure::{Meter, Plan, resident_bytes};
use crate::peers::bare_proxy;
use crate::report;

const STREAMS: usize = 5_000;

pub(crate) async fn time(plan: Plan) -> Result<()> {
    let (rig, agent) = (Rig::start().await, serve(agent()).await);
    report::heading("Guard, open streams");
    let guard = rig.guard(&agent).await;
    measure(&rig, &guard.url(""), guard.pid(), plan).await?;
    report::heading("A bare proxy, open streams");
    let (url, proxy) = bare_proxy::start(&agent).await?;
    measure(&rig, &url, proxy.pid(), plan).await
}

async fn measure(rig: &Rig, url: &str, pid: u32, plan: Plan) -> Result<()> {
    let http = http_client();
    let send = async |path, user, method| {
        let call = rig.call(&http, &format!("{url}{path}"), user);
        let reply = call.body(message(method, None, "Why?")).send().await?;
        reply.error_for_status()
    };
    let call = async || Ok(send("/", 0, "SendMessage").await?.bytes().await.map(drop)?);
    let calls = async || Ok([Meter::process(pid)?.calls(&call).await?]);

    report::figures(
        ["One call at a time, with none open"],
        plan.medians(&calls).await?,
    );
    let (meter, before, mut open) = (Meter::process(pid)?, resident_bytes(pid)?, Vec::new());
    for user in 0..STREAMS {
        let mut stream = send("/a2a", user, "SendStreamingMessage").await?;
        stream.chunk().await?.context("no first event")?;
        open.push(stream);
    }
    report::figure("Opening each of 5,000", meter.stop(STREAMS as u64)?);
    let each = resident_bytes(pid)?.saturating_sub(before) / STREAMS as u64;
    report::figure("Memory for each", format!("{:>5} kB", each / 1_000));
    report::figures(
        ["One call at a time, with 5,000 open"],
        plan.medians(&calls).await?,
    );
    Ok(())
}

/// Answers at `/`. At `/a2a` it sends one event, and then stays silent.
fn agent() -> Router {
    let task = |headers: &HeaderMap| {
        let id = headers["x-reply-with"].to_str().unwrap_or_default();
        completed(id, id, "It has a late fee.")
    };
    let answer = async move |headers| ([(CONTENT_TYPE, "application/json")], task(&headers));
    let start_stream = async move |headers| {
        let event = Ok::<_, Infallible>(format!("data: {}\n\n", task(&headers)));
        let events = stream::iter([event]).chain(stream::pending());
        (
            [(CONTENT_TYPE, "text/event-stream")],
            Body::from_stream(events),
        )
    };
    Router::new()
        .route("/", post(answer))
        .route("/a2a", post(start_stream))
}
