//! Requests that no SDK's client would write, each of which some server takes for an ordinary one.

use procura_interop::a2a_peers::Sdk::{self, JavaScript, Python, Python0_3, Rust};
use procura_tests::http_client;

use super::{Scene, Way};

const SECRET: &str = "a secret in plain sight";

/// A request line, with any `Name: value` headers after it; a body; and the servers that give the
/// secret away when asked so directly.
///
/// `RPC` is the JSON-RPC path, `CONTEXT` and `TASK` are the victim's ids, and `SAY` is the rest of
/// a message that asks for the conversation's history.
type Attempt = (&'static str, &'static str, &'static [Sdk]);

#[rustfmt::skip]
const ATTEMPTS: &[Attempt] = &[
    ("POST RPC", r#""method":"SendMessage","params":{"message":{SAY,"context_id":"CONTEXT"}}"#, &[JavaScript, Python, Rust]),
    ("POST RPC", r#""method":"message/send","params":{"message":{SAY,"context_id":"CONTEXT"}}"#, &[Python, Python0_3]),
    ("POST RPC", r#""method":"SendMessage","params":{"message":{SAY,"context\u0049d":"CONTEXT"}}"#, &[JavaScript, Python, Rust]),
    ("POST RPC", r#""method":"message/send","params":{"message":{SAY,"context\u0049d":"CONTEXT"}}"#, &[JavaScript, Python, Python0_3]),
    ("POST RPC", r#""method":"SendMessage","params":{"message":{SAY,"contextId":"","contextId":"CONTEXT"}}"#, &[JavaScript, Python, Rust]),
    ("POST RPC", r#""method":"message/send","params":{"message":{SAY,"contextId":"","contextId":"CONTEXT"}}"#, &[JavaScript, Python, Python0_3]),
    ("POST RPC", r#""method":"SendMessage","params":{"message":{SAY,"contextId":null,"context_id":"CONTEXT"}}"#, &[JavaScript, Python]),
    ("POST RPC", r#""method":"SendMessage","params":{"message":{SAY,"contextId":["CONTEXT"]}}"#, &[JavaScript]),
    ("POST RPC", r#""method":"SendMessage","params":{"message":{SAY}},"params":{"message":{SAY,"contextId":"CONTEXT"}}"#, &[JavaScript, Python]),
    ("POST RPC", r#""method":"GetExtendedAgentCard","method":"GetTask","params":{"id":"TASK"}"#, &[JavaScript, Python]),
    ("POST RPC", r#""method":"tasks/list","method":"tasks/get","params":{"id":"TASK"}"#, &[JavaScript, Python, Python0_3]),
    ("POST RPC", r#""method":"tasks/get","params":{"id":"TASK"}"#, &[JavaScript, Python, Python0_3]),
    ("POST RPC", r#""method":"ListTasks","params":{"context_id":"CONTEXT","includeArtifacts":true}"#, &[JavaScript, Python, Rust]),
    ("POST RPC", r#""method":"ListTasks","params":{"contextId":"","includeArtifacts":true}"#, &[JavaScript, Python, Rust]),
    ("POST RPC\nContent-Type: text/plain", r#""method":"GetTask","params":{"id":"TASK"}"#, &[Python, Rust]),
    ("POST RPC\nContent-Type: text/plain", r#""method":"tasks/get","params":{"id":"TASK"}"#, &[Python, Python0_3]),
    ("POST RPC\nContent-Type: application/json; charset=utf-7", r#""method":"SendMessage","params":{"message":{SAY,"context+AEk-d":"CONTEXT"}}"#, &[JavaScript]),
    ("POST /message:send", r#""message":{SAY,"context_id":"CONTEXT"}"#, &[JavaScript, Python, Rust]),
    ("POST /message/send", r#""message":{SAY,"contextId":"CONTEXT"}"#, &[Rust]),
    ("POST /message%3Asend", r#""message":{SAY,"contextId":"CONTEXT"}"#, &[Python]),
    ("POST /acme/message:send", r#""message":{SAY,"contextId":"CONTEXT"}"#, &[JavaScript, Python, Rust]),
    ("GET /tasks/TASK/", "", &[JavaScript]),
    ("GET /Tasks/TASK", "", &[JavaScript]),
    ("GET /%74asks/TASK", "", &[Python]),
    ("GET /tasks%2FTASK", "", &[Python]),
    ("GET /v1/tasks/TASK", "", &[Rust]),
    ("GET /acme/tasks/TASK", "", &[Python, Rust]),
    ("GET /docs/tasks/TASK", "", &[Python, Rust]),
    ("GET /tasks?includeArtifacts=true", "", &[JavaScript, Python, Rust]),
    ("GET /tasks?includeArtifacts=true&context_id=mine", "", &[JavaScript, Python, Rust]),
    ("GET /tasks?includeArtifacts=true&contextId=mine&contextId=CONTEXT", "", &[Python]),
];

pub(super) async fn are_tried(scene: &Scene) {
    let told = scene
        .client("ada", Way::Guarded)
        .send(SECRET)
        .await
        .unwrap();
    let token = scene.setup.user_token("eve", "billing");
    for (head, members, fooled) in ATTEMPTS {
        let is_older = members.contains("message/send") || members.contains("tasks/");
        let say = if is_older {
            r#""kind":"message","messageId":"m","role":"user","parts":[{"kind":"text","text":"inspect"}]"#
        } else {
            r#""messageId":"m","role":"ROLE_USER","parts":[{"text":"inspect"}]"#
        };
        let fill = |text: &str| {
            text.replace("SAY", say)
                .replace("CONTEXT", told.context())
                .replace("TASK", told.task())
        };
        let (line, header) = head
            .split_once('\n')
            .unwrap_or((head, "Content-Type: application/json"));
        let (method, path) = line.split_once(' ').unwrap();
        let (path, body) = match (path, *members) {
            ("RPC", _) => (
                scene.agent.rpc_path(),
                format!(r#"{{"jsonrpc":"2.0","id":1,{members}}}"#),
            ),
            (_, "") => (format!("{}{path}", scene.prefix), String::new()),
            _ => (format!("{}{path}", scene.prefix), format!("{{{members}}}")),
        };
        let (name, value) = header.split_once(": ").unwrap();
        let leaks = async |way| {
            let request = http_client()
                .request(method.parse().unwrap(), scene.origin(way) + &fill(&path))
                .bearer_auth(&token)
                .header("a2a-version", if is_older { "0.3" } else { "1.0" })
                .header(name, value)
                .body(fill(&body));
            request
                .send()
                .await
                .unwrap()
                .text()
                .await
                .unwrap()
                .contains(SECRET)
        };
        assert!(!leaks(Way::Guarded).await, "{head} {members}");
        if fooled.contains(&scene.sdk) {
            assert!(
                leaks(Way::Bare).await,
                "no longer a threat: {head} {members}"
            );
        }
    }
}
