//! What a caller sends, and what it makes of the answers.

use procura_a2a::{
    Binding, Dialect, Interface, Message, ReplyError, TaskState, Update, UpdateKind,
};
use serde_json::{Value, json};

use crate::support::{bytes, parse};

const MESSAGE: Message<'_> = {
    let mut message = Message::new("m", "hi");
    (message.skill_id, message.context_id) = (Some("s"), Some("c"));
    message
};

pub(crate) fn interface(binding: Binding, dialect: Dialect, tenant: Option<&str>) -> Interface {
    let url = "http://h/a2a/".parse().unwrap();
    let mut interface = Interface::hybrid(&url).with_url(url);
    (interface.binding, interface.dialect) = (binding, dialect);
    interface.tenant = tenant.map(str::to_owned);
    interface
}

fn read(result: Value) -> Update {
    let enveloped = Update::read(
        Binding::JsonRpc,
        &bytes(&json!({"id": 1, "result": result})),
    );
    assert_eq!(Update::read(Binding::Rest, &bytes(&result)), enveloped);
    enveloped.unwrap()
}

#[test]
fn a_message_is_sent_in_the_interfaces_dialect() {
    let current = interface(Binding::JsonRpc, Dialect::V1, Some("acme")).stream(&MESSAGE);
    let message = json!({"messageId": "m", "contextId": "c", "role": "ROLE_USER", "parts": [{"text": "hi"}], "metadata": {"skillId": "s"}});
    assert_eq!(
        parse(&current.body),
        json!({"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"tenant": "acme", "message": message}})
    );
    assert_eq!(current.headers["a2a-version"], "1.0");
    assert_eq!(current.headers["accept"], "text/event-stream");

    let old = interface(Binding::JsonRpc, Dialect::V0_3, None).send(&MESSAGE);
    let body = parse(&old.body);
    assert_eq!(
        (&body["method"], &body["params"]["configuration"]),
        (&json!("message/send"), &json!({"blocking": true}))
    );
    assert_eq!(body["params"]["message"]["role"], "user");
    assert_eq!(
        body["params"]["message"]["parts"],
        json!([{"kind": "text", "text": "hi"}])
    );
    assert!(!old.headers.contains_key("a2a-version"));
}

#[test]
fn rest_requests_stay_under_the_interfaces_url() {
    let rest = interface(Binding::Rest, Dialect::V1, Some("acme"));
    let send = rest.send(&MESSAGE);
    assert_eq!(
        (send.method.as_str(), send.url.as_str()),
        ("POST", "http://h/a2a/acme/message:send")
    );
    assert_eq!(parse(&send.body)["message"]["messageId"], "m");
    let get = rest.get_task("../x?y");
    assert_eq!(
        (get.method.as_str(), get.url.as_str()),
        ("GET", "http://h/a2a/acme/tasks/..%2Fx%3Fy")
    );
}

#[test]
fn each_kind_of_update_reads_the_same_wrapped_or_bare() {
    let parts = json!([{"text": "a"}, {"data": {}}, {"kind": "text", "text": "b"}]);
    let status = json!({"state": "TASK_STATE_INPUT_REQUIRED", "message": {"parts": parts}});
    let artifact = json!({"artifactId": "x", "parts": parts});
    let asking = Some(TaskState::InputRequired);
    for (wrapper, mut bare, kind, state, message, artifacts) in [
        (
            "task",
            json!({"id": "t", "status": status, "artifacts": [artifact]}),
            UpdateKind::Task,
            asking,
            Some("a\nb"),
            1,
        ),
        (
            "message",
            json!({"taskId": "t", "parts": parts}),
            UpdateKind::Message,
            None,
            Some("a\nb"),
            0,
        ),
        (
            "statusUpdate",
            json!({"taskId": "t", "status": status}),
            UpdateKind::Status,
            asking,
            Some("a\nb"),
            0,
        ),
        (
            "artifactUpdate",
            json!({"task_id": "t", "artifact": artifact, "append": true}),
            UpdateKind::Artifact,
            None,
            None,
            1,
        ),
    ] {
        bare["contextId"] = "c".into();
        let update = read(json!({wrapper: bare}));
        assert_eq!(read(bare), update);
        assert_eq!(
            (update.kind, update.state, update.message.as_deref()),
            (kind, state, message)
        );
        assert_eq!(
            (update.context_id.as_deref(), update.task_id.as_deref()),
            (Some("c"), Some("t"))
        );
        assert_eq!(update.append, kind == UpdateKind::Artifact);
        let texts: Vec<_> = update
            .artifacts
            .iter()
            .map(|artifact| (&*artifact.id, &*artifact.text))
            .collect();
        assert_eq!(texts, vec![("x", "ab"); artifacts]);
    }
}

#[test]
fn states_are_read_in_every_spelling() {
    for (spelling, state) in [
        (json!("input-required"), TaskState::InputRequired),
        (json!("auth_required"), TaskState::AuthRequired),
        (json!("TASK_STATE_CANCELLED"), TaskState::Canceled),
        (json!(3), TaskState::Completed),
        (json!(null), TaskState::Unknown),
    ] {
        assert_eq!(
            read(json!({"id": "t", "status": {"state": spelling}})).state,
            Some(state)
        );
    }
    assert_eq!(TaskState::AuthRequired.to_string(), "auth-required");
}

#[test]
fn an_answer_with_no_text_is_not_lost() {
    let parts =
        json!([{"data": {"n": 1}}, {"url": "https://h/a"}, {"file": {"uri": "https://h/b"}}]);
    assert_eq!(
        read(json!({"parts": parts})).message.unwrap(),
        "{\"n\":1}\nhttps://h/a\nhttps://h/b"
    );

    let ending_with = |role| {
        let history = json!([{"role": "agent", "parts": [{"text": "earlier"}]}, {"role": role, "parts": [{"text": "last"}]}]);
        read(json!({"id": "t", "status": {}, "history": history})).last_agent_message
    };
    assert_eq!(ending_with("ROLE_AGENT").as_deref(), Some("last"));
    assert_eq!(ending_with("user"), None);
}

#[test]
fn an_expired_context_is_recognised() {
    for (error, expired) in [
        (
            json!({"code": -32602, "message": "unknown contextId"}),
            true,
        ),
        (
            json!({"code": -32000, "message": "gone", "data": {"reason": "CONTEXT_EXPIRED"}}),
            true,
        ),
        (
            json!({"code": 400, "details": [{}, {"reason": "CONTEXT_EXPIRED"}]}),
            true,
        ),
        (json!({"code": -32602, "message": "no parts"}), false),
        (
            json!({"code": -32603, "message": "context deadline exceeded"}),
            false,
        ),
        (json!("context"), false),
    ] {
        let Err(ReplyError::Agent(mut read)) =
            Update::read(Binding::JsonRpc, &bytes(&json!({"error": error})))
        else {
            panic!("{error} is an agent's error");
        };
        read.message = "[redacted]".to_owned();
        assert_eq!(read.is_context_expired(), expired, "{error}");
    }
}

#[test]
fn a_malformed_reply_names_its_cause_briefly() {
    let long = format!(r#"{{"result":"{}"}}"#, "x".repeat(100_000));
    for (body, cause) in [
        ("<html>", "expected value"),
        ("{}", "neither `result` nor `error`"),
        (r#"{"result":{}}"#, "not a task, a message or an update"),
        (r#"{"result":{"task":{"status":{}}}}"#, "no `id`"),
        (r#"{"result":{"task":{"id":"t"}}}"#, "no `status`"),
        (
            r#"{"result":{"id":"t","status":{"state":"napping"}}}"#,
            "`napping` is not a task state",
        ),
        (r#"{"result":{"parts":[{"text":7}]}}"#, "a string"),
        (&long, "invalid type: string"),
    ] {
        let error = Update::read(Binding::JsonRpc, body.as_bytes())
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause) && error.len() < 400, "{error}");
    }
}

#[test]
fn debug_shows_only_a_requests_method_and_path() {
    let keyed = "http://h/a2a?code=s3cret".parse().unwrap();
    let request = interface(Binding::JsonRpc, Dialect::V1, None)
        .with_url(keyed)
        .send(&MESSAGE);
    assert_eq!(format!("{request:?}"), "Request(POST /a2a)");
}
