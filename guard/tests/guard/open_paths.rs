//! Pass paths and public paths.

use std::time::Duration;

use axum::{Router, routing::get};
use http::StatusCode;
use procura_guard::BuildError;
use serde_json::json;

use crate::support::{ALICE, BOB, Who, World, builder, card, rpc_body};

#[tokio::test]
async fn a_pass_path_needs_a_credential_and_a_public_one_does_not() {
    let world = World::with(builder().pass_path("/ui").public_path("/healthz"));
    assert_eq!(world.get(Who::Nobody, "/ui/page").await.status, 401);
    assert_eq!(world.get(ALICE, "/ui/page?a=%20&a").await.text, "not A2A");
    assert_eq!(world.agent.last().0.uri, "/ui/page?a=%20&a");
    assert_eq!(world.get(Who::Nobody, "/healthz").await.text, "not A2A");
    assert_eq!(world.get(ALICE, "/uix").await.status, 404);
}

#[tokio::test]
async fn no_spelling_leads_from_an_open_path_to_an_a2a_route() {
    let world = World::with(builder().public_path("/docs"));
    let (_, task) = world.start(ALICE).await;
    for path in [
        "/docs/../tasks/{}",
        "/docs/%2e%2e/tasks/{}",
        "/docs/..%2Ftasks/{}",
        "/docs/x/../y",
        "/docs/tasks/{}",
        "/docs/%74asks/{}",
        "/docs//TASKS",
        "/docs/v1/tasks/{}",
    ] {
        for who in [Who::Nobody, BOB] {
            let answer = world.get(who, &path.replace("{}", &task)).await;
            assert!(answer.status.is_client_error(), "{path}: {answer:?}");
        }
    }
    assert_eq!(world.agent.requests(), 1);
    assert!(world.get(Who::Nobody, "/docs/guide").await.is_success());
}

#[test]
fn an_open_path_that_covers_a_known_route_is_refused_at_the_start() {
    let guard = || builder().rpc_path("/api/rpc").rest_prefix("/rest");
    for prefix in ["/", "/a2a", "/A2A/", "/api", "/rest", "/rest/tasks"] {
        for refused in [
            guard().pass_path(prefix).build(),
            guard().public_path(prefix).build(),
        ] {
            assert!(
                matches!(refused, Err(BuildError::CoversRoute(_))),
                "{prefix}"
            );
        }
    }
    guard().pass_path("/api/ws").build().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_route_from_the_card_is_guarded_even_under_an_open_path() {
    let world = World::with(builder().public_path("/api"));
    let get_task = |who: Who, path| {
        who.request(
            &format!("POST {path}"),
            rpc_body("GetTask", json!({"id": "t"})),
        )
    };
    for path in ["/api/rpc", "/api/moved"] {
        world.agent.state().card = card(&[("JSONRPC", path)]);
        tokio::time::advance(Duration::from_secs(2)).await;
        assert_eq!(world.ask(get_task(Who::Nobody, path)).await.status, 401);
        assert!(world.ask(get_task(BOB, path)).await.is_task_not_found());
    }
    assert_eq!(world.agent.requests(), 0);
    assert!(world.get(Who::Nobody, "/api/status").await.is_success());
}

#[tokio::test]
async fn nothing_passes_while_the_agent_cannot_say_where_its_routes_are() {
    const BROKEN: &str = r#"{"name": "a", "skills": [{}]}"#;
    // What the agent answers for its card, and the open path's status without and with a given route.
    for (status, body, expected) in [
        (503, "", [502, 502]),
        (401, "", [502, 200]),
        (429, "", [502, 200]),
        (301, "", [502, 200]),
        (200, BROKEN, [502, 200]),
        (200, r#"{"name": "a"}"#, [200, 200]),
        (200, "<html>", [200, 200]),
        (404, "", [200, 200]),
    ] {
        for (guard, expected) in [builder(), builder().rpc_path("/rpc")]
            .into_iter()
            .zip(expected)
        {
            let mut world = World::with(guard.public_path("/api"));
            let card = (StatusCode::from_u16(status).unwrap(), body);
            let agent = Router::new()
                .route("/api", get("open"))
                .route("/.well-known/agent-card.json", get(card));
            world.app = world.guard.protect(agent);
            assert_eq!(
                world.get(Who::Nobody, "/api").await.status,
                expected,
                "{card:?}"
            );
        }
    }
}
