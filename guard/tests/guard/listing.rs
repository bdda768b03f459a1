//! Listing tasks.

use procura_verify::{ForwardedIdentity, header::IDENTITY};
use serde_json::{Value, json};

use crate::support::{ALICE, BOB, Who, World};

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
    interleaved(&world, 3).await;
    let first = world.rpc(ALICE, "ListTasks", json!({"pageSize": 1})).await;
    let next = json!({"pageToken": first.result()["nextPageToken"]});
    assert_eq!(
        ids(world.rpc(BOB, "ListTasks", next.clone()).await.result()).len(),
        0
    );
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
