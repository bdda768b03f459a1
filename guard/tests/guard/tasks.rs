//! Every way to name a task or a conversation is checked.

use serde_json::{Value, json};

use crate::support::{ALICE, BOB, Who, World, message};

fn calls_naming(task: &str) -> Vec<(&'static str, Value)> {
    let by_id = [
        "GetTask",
        "CancelTask",
        "SubscribeToTask",
        "tasks/get",
        "tasks/cancel",
        "tasks/resubscribe",
        "tasks/subscribe",
        "tasks/pushNotificationConfig/get",
        "tasks/pushNotificationConfig/list",
        "tasks/pushNotificationConfig/delete",
    ];
    let by_task_id = [
        "CreateTaskPushNotificationConfig",
        "GetTaskPushNotificationConfig",
        "ListTaskPushNotificationConfigs",
        "DeleteTaskPushNotificationConfig",
        "tasks/pushNotificationConfig/set",
    ];
    let mut calls = Vec::from(by_id.map(|method| (method, json!({"id": task}))));
    calls.extend(by_task_id.map(|method| (method, json!({"taskId": task}))));
    for method in [
        "SendMessage",
        "SendStreamingMessage",
        "message/send",
        "message/stream",
    ] {
        let push = json!({"taskPushNotificationConfig": {"taskId": task}});
        calls.extend([
            (method, message(json!({"taskId": task}))),
            (method, message(json!({"task_id": task}))),
            (method, message(json!({"referenceTaskIds": [task]}))),
            (method, json!({"message": {}, "configuration": push})),
        ]);
    }
    calls
}

#[tokio::test]
async fn anothers_task_and_an_unknown_one_get_the_same_answer_on_json_rpc() {
    let world = World::new();
    let (_, task) = world.start(ALICE).await;
    for ((method, params), (_, unknown)) in
        calls_naming(&task).into_iter().zip(calls_naming("unknown"))
    {
        let before = world.agent.requests();
        let refused = world.rpc(BOB, method, params.clone()).await;
        assert!(
            refused.is_task_not_found(),
            "{method} {params}: {refused:?}"
        );
        assert_eq!(refused.text, world.rpc(BOB, method, unknown).await.text);
        assert_eq!(world.agent.requests(), before);
        assert!(
            world.rpc(ALICE, method, params).await.is_success(),
            "{method}"
        );
    }
}

#[tokio::test]
async fn anothers_task_is_not_found_on_any_rest_route() {
    let world = World::new();
    let (_, task) = world.start(ALICE).await;
    for route in [
        "GET /tasks/{}",
        "POST /tasks/{}:cancel",
        "GET /tasks/{}:subscribe",
        "POST /tasks/{}:subscribe",
        "POST /tasks/{}/pushNotificationConfigs",
        "GET /tasks/{}/pushNotificationConfigs",
        "GET /tasks/{}/pushNotificationConfigs/hook",
        "DELETE /tasks/{}/pushNotificationConfigs/hook",
    ] {
        for spelling in [task.clone(), task.replace('-', "%2D")] {
            let line = route.replace("{}", &spelling);
            let body = if line.starts_with("POST") { "{}" } else { "" };
            let refused = world.ask(BOB.request(&line, body)).await;
            assert!(refused.is_task_not_found(), "{line}: {refused:?}");
            assert_eq!(world.ask(ALICE.request(&line, body)).await.ids().1, task);
        }
    }
}

#[tokio::test]
async fn anothers_conversation_is_refused_in_each_bindings_own_way() {
    let world = World::new();
    let (context, _) = world.start(ALICE).await;
    let params = message(json!({"context_id": context}));
    let requests = |who: Who| {
        [
            (who.rpc("message/send", params.clone()), "application/json"),
            (
                who.rpc("message/stream", params.clone()),
                "text/event-stream",
            ),
            (
                who.rpc("ListTasks", json!({"contextId": context})),
                "application/json",
            ),
            (
                who.request("POST /message:send", params.to_string()),
                "application/json",
            ),
            (
                who.request("POST /message:stream", params.to_string()),
                "application/json",
            ),
            (
                who.request(&format!("GET /tasks?context_id={context}"), ""),
                "application/json",
            ),
        ]
    };
    for ((theirs, content_type), (own, _)) in requests(BOB).into_iter().zip(requests(ALICE)) {
        let refused = world.ask(theirs).await;
        assert!(refused.is_context_expired(), "{refused:?}");
        assert_eq!(refused.headers["content-type"], content_type);
        assert!(world.ask(own).await.is_success());
    }
}

#[tokio::test]
async fn a_task_continues_only_in_its_own_conversation_but_may_be_referred_to_from_another() {
    let world = World::new();
    let (context, task) = world.start(ALICE).await;
    let (other, _) = world.start(ALICE).await;
    let within = async |context: &str| {
        world
            .send(ALICE, json!({"contextId": context, "taskId": task}))
            .await
    };
    assert!(within(&context).await.is_success());
    assert!(within(&other).await.is_task_not_found());
    assert!(within("invented").await.is_task_not_found());

    let referring = json!({"contextId": other, "referenceTaskIds": [task]});
    assert!(world.send(ALICE, referring).await.is_success());
}
