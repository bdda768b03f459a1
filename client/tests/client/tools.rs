//! Cards, and the tools that they give.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use procura_client::{Caller, Client, Target};
use serde_json::json;

use crate::mock::*;
use crate::{TOOL, assert_fails, client, skip};

/// The names of the tools, and the problems as text.
pub(crate) async fn listed(client: &Client) -> (Vec<String>, String) {
    let tools = client.tools(Caller::nobody()).await;
    let problems = tools
        .problems
        .iter()
        .map(|problem| format!("{problem}\n"))
        .collect();
    (
        tools.available.into_iter().map(|tool| tool.name).collect(),
        problems,
    )
}

#[tokio::test]
async fn a_skill_is_a_tool_ready_for_a_model() {
    let agent = Server::agent(echo).await;
    let tools = client([agent.target()]).tools(Caller::nobody()).await;
    let tool = &json!(tools.available)[0];
    assert_eq!(
        (&tool["name"], &tool["description"]),
        (&json!(TOOL), &json!("Refunds an order"))
    );
    assert_eq!(tool["inputSchema"]["required"], json!(["query"]));
    assert_eq!(tool["inputSchema"]["properties"]["query"]["type"], "string");
}

#[tokio::test]
async fn colliding_and_empty_names_are_reported_and_never_called() {
    let mut twin = card("BILLING!");
    twin["skills"] =
        json!([{"id": "Refund"}, {"id": "??"}, {"id": "a-b"}, {"id": "a_b"}, {"id": "fine"}]);
    let (agent, twin) = (
        Server::agent(echo).await,
        Server::with_card(twin, echo).await,
    );
    let client = client([agent.target(), Target::new("twin", twin.url())]);
    let (names, problems) = listed(&client).await;
    assert_eq!(names, ["a2a__billing__fine"]);
    for part in [
        r#"skill "??" of agent "twin""#,
        "tool a2a__billing__a_b",
        r#""billing" and skill "Refund""#,
    ] {
        assert!(problems.contains(part), "{problems}");
    }
    assert_fails(
        client.call(Caller::nobody(), TOOL, "hello").await,
        &["collides"],
    );
    client
        .call(Caller::nobody(), &names[0], "hello")
        .await
        .unwrap();
    assert!(agent.posts().is_empty());
}

#[tokio::test]
async fn a_bad_card_costs_only_its_own_tools() {
    let good = Server::agent(echo).await;
    for (status, body, cause) in [
        (
            200,
            r#"{"name": "Idle", "skills": []}"#,
            "a2a agent exposes no tools",
        ),
        (200, "<html>", "a2a agent tools not registered"),
        (200, "<html>", "not JSON"),
        (200, r#"{"skills": []}"#, "`name` is missing"),
        (200, r#"{"name": "Odd", "skills": [{}]}"#, "`skills[0].id`"),
        (
            401,
            "who are you",
            "/.well-known/agent-card.json: authentication failed",
        ),
        (404, "", "Failed to fetch agent card from http://127.0.0.1:"),
    ] {
        let bad = Server::start(move |_| (StatusCode::from_u16(status).unwrap(), body)).await;
        let (names, problems) =
            listed(&client([Target::new("bad", bad.url()), good.target()])).await;
        assert_eq!(names, [TOOL]);
        assert!(
            problems.contains(cause) && problems.contains(r#"agent "bad""#),
            "{problems}"
        );
    }
}

#[tokio::test]
async fn an_agent_that_hangs_does_not_hold_up_calls_to_another() {
    let (good, hanging) = (Server::agent(echo).await, Server::start(|_| hang()).await);
    let client = client([Target::new("hanging", hanging.url()), good.target()]);
    for _ in 0..2 {
        client.call(Caller::nobody(), TOOL, "hello").await.unwrap();
    }
    assert_eq!(hanging.requests().len(), 1);
}

#[tokio::test]
async fn the_older_card_path_is_tried_second() {
    let agent = Server::start(|request| match request.uri.path() {
        "/team/.well-known/agent.json" => Json(card("Billing")).into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    })
    .await;
    let target = Target::new("billing", agent.url().join("team").unwrap()).token("key");
    assert_eq!(listed(&client([target])).await.0, [TOOL]);
    let requests = agent.requests();
    assert_eq!(requests[0].uri.path(), "/team/.well-known/agent-card.json");
    assert_eq!(requests[1].bearer(), Some("key"));
}

#[tokio::test]
async fn a_changed_card_is_seen_within_a_minute() {
    let renamed = Arc::new(AtomicBool::new(false));
    let flag = renamed.clone();
    let agent = Server::start(move |request| match request.method.as_str() {
        "GET" => Json(card(if flag.load(Ordering::Relaxed) {
            "Payments"
        } else {
            "Billing"
        }))
        .into_response(),
        _ => echo(request),
    })
    .await;
    let client = client([agent.target()]);
    client.call(Caller::nobody(), TOOL, "hello").await.unwrap();
    renamed.store(true, Ordering::Relaxed);
    assert_eq!(listed(&client).await.0, [TOOL]);
    skip(60).await;
    assert_fails(
        client.call(Caller::nobody(), TOOL, "hello").await,
        &["no tool named"],
    );
    client
        .call(Caller::nobody(), "a2a__payments__refund", "hello")
        .await
        .unwrap();
}

#[tokio::test]
async fn new_targets_keep_the_cards_that_have_not_moved_and_need_names_of_their_own() {
    let agent = Server::agent(echo).await;
    let first = client([agent.target()]);
    let moved = Target::new("billing", agent.url().join("moved").unwrap());
    listed(&first).await;
    for (target, fetches) in [(agent.target(), 1), (moved.clone(), 2)] {
        assert_eq!(
            listed(&first.with_targets([target]).unwrap()).await.0,
            [TOOL]
        );
        assert_eq!(agent.requests().len(), fetches);
    }
    let twice = crate::builder().targets([agent.target(), moved]).build();
    crate::assert_fails(twice, &["two targets are named \"billing\""]);
}
