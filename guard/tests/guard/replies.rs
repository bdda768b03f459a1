//! Which replies create records, and which are withheld.

use http::StatusCode;
use serde_json::json;

use crate::support::{ALICE, BOB, Who, World, builder, envelope};

#[tokio::test]
async fn a_reply_that_names_anothers_id_is_withheld() {
    let world = World::new();
    let (context, task) = world.start(ALICE).await;
    let (_, bobs_task) = world.start(BOB).await;
    for result in [
        json!({"task": {"id": "new", "contextId": context}}),
        json!({"task": {"id": task, "contextId": "new"}}),
        json!({"task": {"id": task}}),
        json!({"message": {"contextId": context}}),
        json!({"kind": "message", "taskId": task}),
        json!({"id": "new-2", "contextId": "new-2", "history": [{"contextId": context}]}),
    ] {
        for _ in 0..2 {
            world.agent.will_give(result.clone());
        }
        for answer in [
            world.send(BOB, json!({})).await,
            world.get_task(BOB, &bobs_task).await,
        ] {
            answer.assert_failed(502, "withheld");
            assert!(!answer.text.contains(&context) && !answer.text.contains(&task));
        }
    }
    assert!(
        world
            .metrics()
            .contains(r#"refusals_total{reason="reply_withheld"} 12"#)
    );
    world
        .agent
        .will_give(json!({"message": {"contextId": context, "taskId": task}}));
    assert!(world.send(ALICE, json!({})).await.is_success());
}

#[tokio::test]
async fn a_task_id_that_the_agent_reuses_shows_its_first_owner_nothing_of_the_second() {
    let world = World::new();
    let (_, task) = world.start(ALICE).await;
    assert!(world.get_task(ALICE, &task).await.is_success());

    // The agent restarts, and counts its tasks from one again.
    let bobs = json!({"id": task, "contextId": "bobs", "history": [{"parts": ["secret"]}]});
    world.agent.state().tasks = vec![bobs.clone()];
    world.agent.will_give(bobs);
    world
        .send(BOB, json!({}))
        .await
        .assert_failed(502, "withheld");
    for answer in [
        world.get_task(ALICE, &task).await,
        world.send(ALICE, json!({"taskId": task})).await,
    ] {
        answer.assert_failed(502, "withheld");
    }
    let listed = world.rpc(ALICE, "ListTasks", json!({})).await;
    assert!(!listed.text.contains("secret"));
}

#[tokio::test]
async fn only_a_sends_own_ids_create_records() {
    let world = World::new();
    let history = json!([{"taskId": "in-history", "contextId": "c"}]);
    world
        .agent
        .will_give(json!({"task": {"id": "own", "contextId": "c", "history": history}}));
    world.start(ALICE).await;
    world
        .agent
        .will_give(json!({"id": "from-a-get", "contextId": "c"}));
    assert!(world.get_task(ALICE, "own").await.is_success());
    for task in ["in-history", "from-a-get"] {
        assert!(world.get_task(ALICE, task).await.is_task_not_found());
    }
}

#[tokio::test]
async fn a_task_with_no_conversation_is_still_its_callers_alone() {
    let world = World::new();
    for _ in 0..2 {
        world
            .agent
            .will_give(json!({"id": "lone", "status": {"state": "working"}}));
    }
    assert!(world.send(ALICE, json!({})).await.is_success());
    assert!(world.get_task(BOB, "lone").await.is_task_not_found());
    assert!(world.get_task(ALICE, "lone").await.is_success());
}

#[tokio::test]
async fn a_reply_that_cannot_be_checked_is_withheld() {
    let world = World::with(builder().max_body(1000));
    let large = envelope(json!({"message": {"parts": [{"text": "x".repeat(1000)}]}}));
    world.agent.will_reply("{\"result\": ");
    world
        .agent
        .will_reply(([("content-encoding", "gzip")], "{}"));
    world.agent.will_reply(large.to_string());
    for cause in ["not an A2A reply", "compressed", "limit of 1000 bytes"] {
        world.send(ALICE, json!({})).await.assert_failed(502, cause);
    }
    assert!(world.send(ALICE, json!({})).await.is_success());
}

#[tokio::test]
async fn the_agents_own_errors_reach_the_caller() {
    let world = World::new();
    let error = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32005, "message": "no"}});
    world.agent.will_reply(error.to_string());
    world.agent.will_reply((
        StatusCode::TOO_MANY_REQUESTS,
        [("retry-after", "3")],
        "slow down",
    ));
    assert_eq!(world.send(ALICE, json!({})).await.json, error);
    let throttled = world.send(ALICE, json!({})).await;
    throttled.assert_failed(429, "slow down");
    assert_eq!(throttled.headers["retry-after"], "3");
}

#[tokio::test]
async fn a_follow_up_task_that_names_no_conversation_joins_the_first_ones() {
    let world = World::new();
    let (context, task) = world.start(ALICE).await;
    let (other_context, _) = world.start(ALICE).await;
    world.agent.will_give(json!({"task": {"id": "follow-up"}}));
    assert!(
        world
            .send(ALICE, json!({"taskId": task}))
            .await
            .is_success()
    );

    let within = |context| world.send(ALICE, json!({"contextId": context, "taskId": "follow-up"}));
    assert!(within(&other_context).await.is_task_not_found());
    world.agent.will_give(json!({"task": {"id": "follow-up"}}));
    assert!(within(&context).await.is_success());
}

#[tokio::test]
async fn a_reply_that_regroups_ids_from_before_a_restart_records_the_new_ones() {
    let state = tempfile::tempdir().unwrap();
    let restart = || World::with(builder().state_dir(state.path()));
    let (context, task) = restart().start(Who::Direct("alice")).await;

    let world = restart();
    world
        .agent
        .will_give(json!({"task": {"id": task, "contextId": "new"}}));
    assert!(world.send(ALICE, json!({})).await.is_success());
    assert!(
        world
            .send(BOB, json!({"contextId": "new"}))
            .await
            .is_context_expired()
    );
    drop(world);

    let world = restart();
    for _ in 0..2 {
        world
            .agent
            .will_give(json!({"task": {"id": "new", "contextId": context}}));
    }
    assert!(world.send(ALICE, json!({})).await.is_success());
    assert!(world.get_task(BOB, "new").await.is_task_not_found());
    assert!(world.get_task(ALICE, "new").await.is_success());
}
