//! Context ids that a caller makes up.

use serde_json::json;
use uuid::Uuid;

use crate::support::{ALICE, BOB, Who, World, message};

fn seen_context(world: &World) -> String {
    let (_, body) = world.agent.last();
    body["params"]["message"]["contextId"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn two_users_who_send_the_same_id_never_meet() {
    let world = World::new();
    let mut seen = Vec::new();
    for (who, history) in [(ALICE, 1), (BOB, 1), (ALICE, 2)] {
        let answer = world.send(who, json!({"contextId": "default"})).await;
        assert_eq!(answer.task()["history"].as_array().unwrap().len(), history);
        seen.push(Uuid::parse_str(&seen_context(&world)).unwrap());
    }
    assert!(seen[0] == seen[2] && seen[0] != seen[1]);
}

#[tokio::test]
async fn the_caller_sees_its_own_id_in_every_reply() {
    let world = World::new();
    let own = "my \"chat\" é";
    let params = message(json!({"contextId": own}));
    let sent = world.rpc(ALICE, "SendMessage", params.clone()).await;
    let (private, (_, task)) = (seen_context(&world), sent.ids());
    let answers = [
        sent,
        world
            .rpc(ALICE, "SendStreamingMessage", params.clone())
            .await,
        world
            .ask(ALICE.request("POST /message:send", params.to_string()))
            .await,
        world.send(ALICE, json!({"taskId": task})).await,
        world
            .send(ALICE, json!({"taskId": task, "contextId": own}))
            .await,
        world.get_task(ALICE, &task).await,
    ];
    for answer in answers {
        assert_eq!(answer.task()["contextId"], own);
        assert_eq!(answer.task()["history"][0]["contextId"], own);
        assert!(!answer.text.contains(&private));
    }
    for params in [json!({}), json!({"contextId": own})] {
        let listed = world.rpc(ALICE, "ListTasks", params).await;
        assert_eq!(listed.result()["totalSize"], 3);
        assert!(!listed.text.contains(&private));
    }
}

#[tokio::test]
async fn nobody_can_claim_a_conversation_that_predates_the_guard() {
    let world = World::new();
    let old = json!({"id": "old-task", "contextId": "old", "history": [{"parts": ["secret"]}]});
    world.agent.state().tasks.push(old);
    let answer = world.send(BOB, json!({"contextId": "old"})).await;
    assert_eq!(answer.ids().0, "old");
    assert!(!answer.text.contains("secret"));
    assert!(world.get_task(BOB, "old-task").await.is_task_not_found());
}

#[tokio::test]
async fn the_agents_id_for_it_serves_its_owner_and_nobody_else() {
    let world = World::new();
    let (_, task) = world
        .send(ALICE, json!({"contextId": "default"}))
        .await
        .ids();
    let private = seen_context(&world);
    // To Bob it is an id like any other, so he cannot tell whether Alice has used `default`.
    let bobs = world.send(BOB, json!({"contextId": private})).await;
    assert_eq!(bobs.task()["history"].as_array().unwrap().len(), 1);
    assert_ne!(seen_context(&world), private);
    let other_agent = Who::Verified("alice", "prod/b");
    let refused = world.send(other_agent, json!({"contextId": private})).await;
    assert!(refused.is_context_expired());

    let direct = Who::Direct("alice");
    assert_eq!(world.get_task(direct, &task).await.ids().0, private);
    for who in [direct, ALICE] {
        assert_eq!(
            world.send(who, json!({"contextId": private})).await.ids().0,
            private
        );
        assert_eq!(seen_context(&world), private);
    }
}

#[tokio::test]
async fn its_inventor_keeps_an_id_that_the_agent_later_issues_to_another() {
    let world = World::new();
    world.send(ALICE, json!({"contextId": "context-2"})).await;
    let private = seen_context(&world);
    assert_eq!(world.start(BOB).await.0, "context-2");
    assert!(
        world
            .send(ALICE, json!({"contextId": "context-2"}))
            .await
            .is_success()
    );
    assert_eq!(seen_context(&world), private);
}

#[tokio::test]
async fn a_reply_in_another_of_the_callers_conversations_shows_that_ones_id() {
    let world = World::new();
    world.send(ALICE, json!({"contextId": "first"})).await;
    let private = seen_context(&world);
    world
        .agent
        .will_give(json!({"message": {"contextId": private}}));
    let answer = world.send(ALICE, json!({"contextId": "second"})).await;
    assert_eq!(answer.result()["message"]["contextId"], "first");
}
