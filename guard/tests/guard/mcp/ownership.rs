//! A second user gets nothing of the first: no session, stream, task or `requestState`.

use http::StatusCode;
use procura_guard::Mode;
use procura_test_support::TestClock;

use super::*;
use crate::support::{World, days, event_stream};

fn sharing() -> Tools {
    Tools::behind(guard_of(Protocol::Mcp, |it| it.shared_sessions = true))
}

fn get(who: &TestToken, headers: &[(&str, &str)]) -> Request<Body> {
    with_headers(request(who, "GET /mcp", ""), headers)
}

#[tokio::test]
async fn a_session_is_its_openers() {
    let (tools, alice) = (sharing(), user("alice"));
    let session = tools.open_session(&alice).await;
    let uses = |who: &TestToken, id: &str| {
        [
            call(who, "a", json!({})),
            get(who, &[]),
            request(who, "DELETE /mcp", ""),
        ]
        .map(|it| on(id, it))
    };
    for (who, id) in [
        (user("bob"), &*session),
        (user("alice").asserted(), &session),
        (through_another_agent("alice"), &session),
        (user("alice"), "unknown"),
    ] {
        for request in uses(&who, id) {
            tools.refuses(request, 404, "session not found").await;
        }
    }
    tools
        .refuses(on(&session, get(&itself(), &[])), 404, "session not found")
        .await;
    for request in uses(&alice, &session) {
        assert!(tools.ask(request).await.is_success());
        assert_eq!(tools.server.last().headers["mcp-session-id"], session);
    }

    let bob = user("bob");
    for request in [
        modern(on(&session, call(&bob, "a", json!({})))),
        with_headers(call(&bob, "a", json!({})), &[("mcp_session_id", &session)]),
    ] {
        tools.ask(request).await.result();
        assert!(
            !tools
                .server
                .last()
                .headers
                .values()
                .any(|it| *it == session)
        );
    }
    let reused = tools
        .ask(rpc(&bob, "initialize", json!({"session": session})))
        .await;
    reused.assert_failed(502, "withheld");
}

#[tokio::test]
async fn a_stream_is_resumed_only_by_its_caller_on_its_session() {
    let (tools, alice, bob) = (Tools::behind(guard()), user("alice"), user("bob"));
    let (hers, his) = (
        tools.open_session(&alice).await,
        tools.open_session(&bob).await,
    );
    let stream = tools
        .ask(on(&hers, call(&alice, "a", json!({"events": []}))))
        .await;
    let event = stream
        .text
        .lines()
        .find_map(|it| it.strip_prefix("id: "))
        .unwrap();
    let her_result =
        json!([{"jsonrpc": "2.0", "id": tools.server.last().json["id"], "result": {}}]).to_string();

    let resumed = on(
        &hers,
        get(&alice, &[("last-event-id", event), ("events", &her_result)]),
    );
    assert_eq!(tools.ask(resumed).await.json["id"], 1);
    assert_eq!(tools.server.last().headers["last-event-id"], "event-3-0");
    for id in [event, "event-3-0"] {
        tools
            .refuses(
                on(&his, get(&bob, &[("last-event-id", id)])),
                400,
                "Last-Event-ID",
            )
            .await;
    }
    let mixed_up = tools
        .ask(on(&his, get(&bob, &[("events", &her_result)])))
        .await;
    assert!(
        mixed_up.is_success() && mixed_up.messages().is_empty(),
        "{mixed_up:?}"
    );
}

#[tokio::test]
async fn users_call_on_an_agents_session_only_if_it_is_shared_and_it_stays_the_agents() {
    let (plain, alice) = (Tools::behind(guard()), user("alice"));
    let session = plain.open_session(&itself()).await;
    plain
        .refuses(
            on(&session, call(&alice, "a", json!({}))),
            200,
            "sharedSessions",
        )
        .await;

    let tools = sharing();
    let session = tools.open_session(&itself()).await;
    let stream = tools
        .ask(on(&session, call(&alice, "a", json!({"events": []}))))
        .await;
    assert!(
        stream.is_success() && !stream.text.contains("id: "),
        "{stream:?}"
    );
    assert!(
        tools
            .ask(on(&session, get(&itself(), &[])))
            .await
            .is_success()
    );
    for (request, status, cause) in [
        (
            call(&through_another_agent("alice"), "a", json!({})),
            404,
            "session not found",
        ),
        (get(&alice, &[]), 403, "only the agent"),
        (request(&alice, "DELETE /mcp", ""), 403, "only the agent"),
        (
            get(&itself(), &[("last-event-id", "event-2-0")]),
            403,
            "cannot be resumed",
        ),
    ] {
        tools.refuses(on(&session, request), status, cause).await;
    }
}

#[tokio::test]
async fn no_two_users_share_an_id_and_only_the_one_who_was_asked_answers() {
    let tools = sharing();
    let session = tools.open_session(&itself()).await;
    let send = |who: &str, message: Value| {
        on(
            &session,
            request(&user(who), "POST /mcp", message.to_string()),
        )
    };
    let events = json!([
        {"method": "notifications/progress", "params": {"progressToken": "$progressToken"}},
        {"id": 7, "method": "elicitation/create"},
    ]);
    let mut at_server = Vec::new();
    for (name, other) in [("alice", "bob"), ("bob", "alice")] {
        let params = json!({"events": events, "_meta": {"progressToken": "p"}});
        let seen = tools
            .ask(on(&session, call(&user(name), "a", params)))
            .await
            .messages();
        assert_eq!(
            (&seen[0]["params"]["progressToken"], &seen[2]["id"]),
            (&json!("p"), &json!(1))
        );
        let heard = tools.server.last().json;
        tools
            .ask(send(
                name,
                json!({"method": "notifications/cancelled", "params": {"requestId": 1}}),
            ))
            .await;
        assert_eq!(tools.server.last().json["params"]["requestId"], heard["id"]);

        for id in [&seen[1]["id"], &json!(7)] {
            tools
                .refuses(
                    send(other, json!({"id": id, "result": {}})),
                    403,
                    "has not asked",
                )
                .await;
        }
        tools
            .ask(send(name, json!({"id": seen[1]["id"], "result": {}})))
            .await;
        assert_eq!(tools.server.last().json["id"], 7);
        at_server.push(heard);
    }
    for field in ["/id", "/params/_meta/progressToken"] {
        assert_ne!(at_server[0].pointer(field), at_server[1].pointer(field));
    }
}

#[tokio::test]
async fn a_task_is_of_the_owner_who_was_given_it() {
    let (tools, alice, bob) = (Tools::behind(guard()), user("alice"), user("bob"));
    for (id, result) in [
        ("old", json!({"task": {"taskId": "old"}})),
        ("new", json!({"resultType": "task", "taskId": "new"})),
    ] {
        let uses = |who| {
            let related =
                json!({"_meta": {"io.modelcontextprotocol/related-task": {"taskId": id}}});
            let listen = rpc(
                who,
                "subscriptions/listen",
                json!({"notifications": {"taskIds": [id]}}),
            );
            ["get", "result", "update", "cancel"]
                .map(|verb| rpc(who, &format!("tasks/{verb}"), json!({"taskId": id})))
                .into_iter()
                .chain([listen, call(who, "a", related)])
        };
        tools
            .refuses(uses(&alice).next().unwrap(), 200, "task not found")
            .await;
        tools
            .ask(call(&alice, "a", json!({"result": result})))
            .await
            .result();
        for (hers, his) in uses(&alice).zip(uses(&bob)) {
            tools.ask(hers).await.result();
            tools.refuses(his, 200, "task not found").await;
        }
        let status =
            json!({"events": [{"method": "notifications/tasks/status", "params": {"taskId": id}}]});
        for (who, count) in [(&alice, 2), (&bob, 1)] {
            assert_eq!(
                tools
                    .ask(call(who, "a", status.clone()))
                    .await
                    .messages()
                    .len(),
                count
            );
        }
        tools
            .ask(call(&bob, "a", json!({"result": result})))
            .await
            .assert_failed(502, "withheld");
    }
    tools
        .refuses(rpc(&alice, "tasks/list", json!({})), 200, "not served")
        .await;
}

#[tokio::test]
async fn a_request_state_works_at_any_replica_for_its_owner_method_and_name() {
    let (folder, alice) = (tempfile::tempdir().unwrap(), user("alice"));
    let first = Tools::behind(guard().state_dir(folder.path()));
    let asking = json!({"result": {"resultType": "input_required", "requestState": "step \"1\""}});
    let answer = first.ask(modern(call(&alice, "a", asking))).await;
    let state = json!({"name": "a", "requestState": answer.result()["requestState"]});
    drop(first);

    let second = Tools::behind(guard().state_dir(folder.path()));
    second
        .ask(modern(call(&alice, "a", state.clone())))
        .await
        .result();
    assert_eq!(
        second.server.last().json["params"]["requestState"],
        "step \"1\""
    );
    for request in [
        call(&user("bob"), "a", state.clone()),
        call(&alice, "b", state.clone()),
        rpc(&alice, "prompts/get", state.clone()),
        call(&alice, "a", json!({"requestState": "step \"1\""})),
    ] {
        second.refuses(modern(request), 200, "requestState").await;
    }
    Tools::behind(guard())
        .refuses(modern(call(&alice, "a", state)), 200, "requestState")
        .await;
}

#[tokio::test]
async fn a_reply_that_cannot_be_checked_passes_only_if_no_client_would_read_it() {
    let (world, alice) = (World::with(guard()), user("alice"));
    let ping = || rpc(&alice, "ping", json!({}));
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let notification = request(&alice, "POST /mcp", notification.to_string());
    let batch = r#"[{"jsonrpc":"2.0","id":1,"result":{}}]"#;
    for (request, status, body) in [
        (ping(), StatusCode::INTERNAL_SERVER_ERROR, batch),
        (ping(), StatusCode::OK, ""),
        (notification, StatusCode::OK, batch),
    ] {
        world.agent.will_reply((status, body));
        let answer = world.ask(request).await;
        assert_eq!((answer.status, &*answer.text), (status, body));
    }
    world.agent.will_reply(batch);
    world.ask(ping()).await.assert_failed(502, "withheld");
    let stream = event_stream(format!("data: {batch}\n\n"));
    world.agent.will_reply(stream);
    world.ask(ping()).await.assert_failed(200, "withheld");
}

#[tokio::test]
async fn a_response_is_withheld_if_its_id_is_another_callers_and_not_if_it_is_the_servers() {
    let world = World::with(guard());
    let ping = async |name| world.ask(rpc(&user(name), "ping", json!({}))).await;
    let error = |id| axum::Json(json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32600}}));
    world.agent.will_reply(error(json!("server-error")));
    assert_eq!(ping("alice").await.json["id"], "server-error");

    let hers = world.agent.last().1["id"].take();
    world.agent.will_reply(error(hers.clone()));
    assert_eq!(ping("alice").await.json["id"], 1);
    world.agent.will_reply(error(hers));
    ping("bob").await.assert_failed(502, "for another caller");
}

#[tokio::test]
async fn a_session_lasts_while_it_is_used_by_those_who_may() {
    for (is_shared, opener, visitor, may_use) in [
        (false, user("alice"), user("alice"), true),
        (true, itself(), user("alice"), true),
        (true, user("alice"), user("bob"), false),
        (false, itself(), user("alice"), false),
    ] {
        let time = TestClock::default();
        let guard = guard_of(Protocol::Mcp, |it| it.shared_sessions = is_shared);
        let tools = Tools::behind(guard.clock(time.clock()));
        let session = tools.open_session(&opener).await;
        for who in [visitor, opener] {
            time.pass(days(20));
            let answer = tools.ask(on(&session, rpc(&who, "ping", json!({})))).await;
            assert_eq!(answer.is_success(), may_use, "{answer:?}");
        }
    }
}

#[tokio::test]
async fn only_a_session_that_users_can_share_gives_no_event_ids() {
    for (tools, opener, has_ids) in [
        (sharing(), user("alice"), true),
        (Tools::behind(guard()), itself(), true),
        (sharing(), itself(), false),
    ] {
        let session = tools.open_session(&opener).await;
        let list = rpc(&opener, "tools/list", json!({"events": []}));
        let stream = tools.ask(on(&session, list)).await;
        stream.result();
        assert_eq!(stream.text.contains("id: "), has_ids, "{stream:?}");
    }
}

#[tokio::test]
async fn news_of_a_task_with_no_record_is_kept_only_from_the_stream_of_a_shared_session() {
    let (tools, alice) = (sharing(), user("alice"));
    let (hers, shared) = (
        tools.open_session(&alice).await,
        tools.open_session(&itself()).await,
    );
    let events = json!([{"method": "notifications/tasks/status", "params": {"taskId": "early"}}]);
    let listen = |who: &TestToken| get(who, &[("events", &events.to_string())]);
    for (session, request, is_heard) in [
        (&hers, listen(&alice), true),
        (&shared, call(&alice, "a", json!({"events": events})), true),
        (&shared, listen(&itself()), false),
    ] {
        let stream = tools.ask(on(session, request)).await;
        assert!(stream.is_success(), "{stream:?}");
        assert_eq!(stream.text.contains("early"), is_heard, "{stream:?}");
    }
}

#[tokio::test]
async fn in_observe_mode_a_caller_who_resumes_by_the_servers_own_id_is_introduced() {
    let (tools, alice) = (Tools::behind(guard().mode(Mode::Observe)), user("alice"));
    let session = tools.open_session(&alice).await;
    for (who, is_introduced) in [(alice, true), (user("bob"), false)] {
        let resume = get(&who, &[("last-event-id", "event-1-0")]);
        tools.ask(on(&session, resume)).await;
        let heard = tools.server.last().headers;
        assert_eq!(heard["last-event-id"], "event-1-0");
        assert_eq!(heard.contains_key("x-procura-identity"), is_introduced);
    }
}
