//! Listing tasks.

use axum::body::Body;
use futures_util::{TryFutureExt, stream};
use procura_guard::SqliteStore;
use procura_verify::{ForwardedIdentity, header::IDENTITY};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::support::{ALICE, BOB, Who, World, builder, envelope, event_stream};

/// Alice and Bob each get `count` tasks, in turn. Gives Alice's, newest first.
async fn interleaved(world: &World, count: usize) -> Vec<String> {
    let mut tasks = Vec::new();
    for _ in 0..count {
        tasks.insert(0, world.start(ALICE).await.1);
        world.start(BOB).await;
    }
    tasks
}

fn ids(page: &Value) -> Vec<String> {
    let tasks = page["tasks"].as_array().unwrap().iter();
    tasks
        .map(|task| task["id"].as_str().unwrap().to_owned())
        .collect()
}

/// Follows the page tokens, and checks each page's total.
async fn pages(
    world: &World,
    who: Who,
    method: &str,
    mut params: Value,
    total: usize,
) -> Vec<Vec<String>> {
    let mut pages = Vec::new();
    while params["pageToken"] != "" {
        let page = world.rpc(who, method, params.clone()).await;
        assert_eq!(page.result()["totalSize"], total);
        pages.push(ids(page.result()));
        params["pageToken"] = page.result()["nextPageToken"].clone();
    }
    pages
}

#[tokio::test]
async fn pages_hold_only_the_callers_tasks_in_each_dialect() {
    let world = World::new();
    let own = interleaved(&world, 6).await;
    for (method, size) in [("ListTasks", 2), ("ListTasks", 100), ("tasks/list", 4)] {
        let listed = pages(&world, ALICE, method, json!({"pageSize": size}), 6).await;
        assert_eq!(listed, own.chunks(size).collect::<Vec<_>>());
    }
    assert_eq!(ids(world.get(ALICE, "/tasks").await.result()), own);
    let stranger = pages(&world, Who::Direct("carol"), "ListTasks", json!({}), 0).await;
    assert_eq!(stranger, [[""; 0]]);
}

#[tokio::test]
async fn a_list_keeps_to_one_conversation_if_asked() {
    let world = World::new();
    let own = interleaved(&world, 2).await;
    let listed = pages(
        &world,
        ALICE,
        "ListTasks",
        json!({"contextId": "context-1"}),
        1,
    )
    .await;
    assert_eq!(listed, [&own[1..]]);
    pages(
        &world,
        ALICE,
        "ListTasks",
        json!({"contextId": "invented"}),
        0,
    )
    .await;
}

#[tokio::test]
async fn filters_and_forgotten_tasks_leave_totals_and_pages_right() {
    let world = World::new();
    let own = interleaved(&world, 7).await;
    world.agent.state().tasks.retain_mut(|task| {
        if [1, 2, 4, 5].iter().any(|&n| task["id"] == own[n]) {
            task["status"]["state"] = "TASK_STATE_WORKING".into();
        }
        task["id"] != own[0]
    });
    let working = json!({"status": "TASK_STATE_WORKING", "pageSize": 2});
    assert_eq!(
        pages(&world, ALICE, "ListTasks", working, 4).await,
        [&own[1..3], &own[4..6]]
    );
    assert_eq!(
        pages(&world, ALICE, "ListTasks", json!({}), 6).await,
        [&own[1..]]
    );
}

#[tokio::test]
async fn a_page_token_is_of_no_use_to_another_caller() {
    let world = World::new();
    let own = interleaved(&world, 3).await;
    let first = world.rpc(ALICE, "ListTasks", json!({"pageSize": 1})).await;
    let next = json!({"pageToken": first.result()["nextPageToken"]});
    let of_bob = ids(world.rpc(BOB, "ListTasks", next.clone()).await.result());
    assert!(of_bob.iter().all(|task| !own.contains(task)));
    assert_eq!(
        ids(world.rpc(ALICE, "ListTasks", next).await.result()).len(),
        2
    );
    world
        .get(ALICE, "/tasks?pageToken=nonsense")
        .await
        .assert_failed(400, "pageToken");
    world
        .get(ALICE, "/tasks?pageSize=101")
        .await
        .assert_failed(400, "pageSize");
}

#[tokio::test]
async fn the_agent_is_asked_for_each_task_as_the_caller_and_must_answer() {
    let world = World::new();
    let own = interleaved(&world, 1).await;
    world.get(ALICE, "/tasks?historyLength=2").await;
    let (head, _) = world.agent.last();
    assert_eq!(head.uri, *format!("/tasks/{}?historyLength=2", own[0]));
    assert_eq!(
        ForwardedIdentity::decode(&head.headers[IDENTITY])
            .unwrap()
            .subject,
        "alice"
    );
    assert!(!head.headers.contains_key("authorization"));

    world
        .agent
        .will_give(json!({"id": "task-2", "contextId": "context-2"}));
    world
        .rpc(ALICE, "ListTasks", json!({}))
        .await
        .assert_failed(502, "withheld");
}

async fn order(world: &World) -> Vec<String> {
    ids(world.rpc(ALICE, "ListTasks", json!({})).await.result())
}

fn set_status(world: &World, id: &str, status: Value) {
    let mut agent = world.agent.state();
    agent
        .tasks
        .iter_mut()
        .find(|task| task["id"] == id)
        .unwrap()["status"] = status;
}

#[tokio::test]
async fn a_send_or_a_cancel_moves_its_task_unless_it_fails() {
    let world = World::new();
    let [c, b, a] = interleaved(&world, 3).await.try_into().unwrap();
    let (a, b, c) = (&*a, &*b, &*c);
    world.send(ALICE, json!({"taskId": a})).await;
    assert_eq!(order(&world).await, [a, c, b]);
    world.rpc(ALICE, "CancelTask", json!({"id": b})).await;
    assert_eq!(order(&world).await, [b, a, c]);

    let error = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32002, "message": "ended"}});
    world.agent.will_reply(axum::Json(error));
    world.rpc(ALICE, "CancelTask", json!({"id": c})).await;
    world.rpc(BOB, "CancelTask", json!({"id": c})).await;
    assert_eq!(order(&world).await, [b, a, c]);

    world
        .agent
        .will_give(json!({"message": {"contextId": "context-5"}}));
    world.send(ALICE, json!({"taskId": c})).await;
    assert_eq!(order(&world).await, [c, b, a]);
}

#[tokio::test]
async fn reading_moves_a_task_only_if_its_status_has_changed() {
    let store = SqliteStore::in_memory().unwrap();
    let guard = || builder().store(store.clone());
    let mut world = World::with(guard());
    let [b, a] = interleaved(&world, 2).await.try_into().unwrap();
    let (a, b) = (&*a, &*b);
    let at = |state, time| json!({"state": state, "timestamp": format!("2026-01-01T00:00:{time}")});
    for (task, status, expected) in [
        (a, json!({"state": "completed"}), [b, a]),
        (a, at("working", "01Z"), [a, b]),
        (b, at("working", "02Z"), [b, a]),
        (a, at("TASK_STATE_WORKING", "01.0004+00:00"), [b, a]),
        (a, at("working", "03Z"), [a, b]),
    ] {
        let before = order(&world).await;
        set_status(&world, task, status);
        for _ in 0..2 {
            assert_eq!(order(&world).await, before);
        }
        world.get_task(ALICE, task).await;
        assert_eq!(order(&world).await, expected);

        // A guard that has just started compares with the stored status.
        world = World::around(world.agent, guard());
        world.get_task(ALICE, expected[1]).await;
        assert_eq!(order(&world).await, expected);
    }
}

#[tokio::test]
async fn a_subscription_moves_its_task_only_if_the_status_changes() {
    let world = World::new();
    let [b, a] = interleaved(&world, 2).await.try_into().unwrap();
    for (state, expected) in [("completed", [&*b, &*a]), ("failed", [&*a, &*b])] {
        let event = envelope(json!({"statusUpdate": {"taskId": a, "status": {"state": state}}}));
        world
            .agent
            .will_reply(event_stream(format!("data: {event}\n\n")));
        world.rpc(ALICE, "SubscribeToTask", json!({"id": a})).await;
        assert_eq!(order(&world).await, expected);
    }
}

#[tokio::test]
async fn an_update_between_pages_repeats_and_loses_no_other_task() {
    for updated in 0..6 {
        let world = World::new();
        let mut own = interleaved(&world, 6).await;
        // The first page fetches this one too, to learn that a second page follows.
        set_status(&world, &own[2], json!({"state": "failed"}));
        let first = world.rpc(ALICE, "ListTasks", json!({"pageSize": 2})).await;
        world.send(ALICE, json!({"taskId": own[updated]})).await;

        let next = json!({"pageSize": 2, "pageToken": first.result()["nextPageToken"]});
        let rest = pages(&world, ALICE, "ListTasks", next, 6).await.concat();
        if updated >= 2 {
            own.remove(updated);
        }
        assert_eq!([ids(first.result()), rest].concat(), own);
    }
}

#[tokio::test]
async fn a_task_that_is_updated_while_its_page_is_fetched_stays_on_it() {
    let world = World::new();
    let own = interleaved(&world, 100).await;
    let (release, released) = oneshot::channel();
    let newest = envelope(json!({"id": own[0], "status": {"state": "completed"}}));
    let late = stream::once(released.map_ok(move |()| newest.to_string()));
    world.agent.will_reply(Body::from_stream(late));
    let before = world.agent.requests();
    let update_oldest = async {
        while world.agent.requests() == before {
            tokio::task::yield_now().await;
        }
        world.send(ALICE, json!({"taskId": own[99]})).await;
        release.send(()).unwrap();
    };
    let listing = world.rpc(ALICE, "ListTasks", json!({"pageSize": 100}));
    let (page, ()) = tokio::join!(listing, update_oldest);
    assert_eq!(ids(page.result()), own);
    assert_eq!(order(&world).await[0], own[99]);
}

#[tokio::test]
async fn a_page_reads_on_past_forgotten_tasks_and_no_further() {
    let world = World::new();
    let own = interleaved(&world, 20).await;
    let forgotten = |task: &Value| own[1..9].iter().any(|id| task["id"] == *id);
    world.agent.state().tasks.retain(|task| !forgotten(task));
    let before = world.agent.requests();
    let page = world.rpc(ALICE, "ListTasks", json!({"pageSize": 2})).await;
    assert_eq!(ids(page.result()), [&*own[0], &*own[9]]);
    assert_eq!(page.result()["totalSize"], 12);
    assert!(world.agent.requests() - before < 15);
}

#[tokio::test]
async fn the_agents_own_refusal_of_a_task_passes_with_its_status() {
    let world = World::new();
    world.start(ALICE).await;
    let busy = http::StatusCode::TOO_MANY_REQUESTS;
    world
        .agent
        .will_reply((busy, [("retry-after", "7")], "slow down"));
    let refused = world.rpc(ALICE, "ListTasks", json!({})).await;
    refused.assert_failed(429, "slow down");
    assert_eq!(refused.headers["retry-after"], "7");
    assert!(world.rpc(ALICE, "ListTasks", json!({})).await.is_success());
}

#[tokio::test]
async fn a_task_that_is_too_large_to_fetch_is_left_out_and_paging_goes_on() {
    let world = World::with(builder().max_body(4096));
    let mut own = interleaved(&world, 3).await;
    let large = own.remove(1);
    for task in &mut world.agent.state().tasks {
        if task["id"] == large {
            task["artifacts"] = json!([{"parts": [{"text": "a".repeat(5000)}]}]);
        }
    }
    let listed = pages(&world, ALICE, "ListTasks", json!({"pageSize": 1}), 2).await;
    assert_eq!(listed.concat(), own);
}

#[tokio::test]
async fn pages_are_shorter_while_memory_is_scarce_and_no_task_is_lost() {
    for (memory, is_one_page) in [(256 << 20, true), (4 << 20, false), (1300 << 10, false)] {
        let mut capacity = procura_guard::Capacity::default();
        capacity.memory = memory;
        let world = World::with(builder().max_body(memory / 3).capacity(capacity));
        let own = interleaved(&world, 6).await;
        for task in &mut world.agent.state().tasks {
            task["artifacts"] = json!([{"parts": [{"text": "a".repeat(400 << 10)}]}]);
        }
        let params = json!({"includeArtifacts": true});
        let listed = pages(&world, ALICE, "ListTasks", params, 6).await;
        assert_eq!(listed.len() == 1, is_one_page, "{listed:?}");
        assert_eq!(listed.concat(), own);
    }
}
