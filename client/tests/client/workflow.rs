//! Reading `workflow.yaml`.

use std::fs;

use axum::Json;
use axum::response::IntoResponse;
use procura_client::datarobot::{Variables, Workflow};
use procura_client::{Caller, Client};

use crate::mock::*;
use crate::tools::listed;
use crate::{TOOL, assert_fails, builder, skip};

const DIRECT: &str = r#"
llms:
  chat: {_type: some_llm, api_key: "${NEVER_SET}", temperature: .inf}
function_groups:
  helper:
    _type: authenticated_a2a_client
    url: "${AGENT}/deployments/7/a2a/"
    auth_provider: account
  unlisted:
    _type: authenticated_a2a_client
    url: ${NEVER_SET}
  files:
    _type: mcp_client
    registry: [not, ours]
workflow:
  _type: langgraph_agent
  tool_names:
    - helper   # ← offered to the model
    - files
authentication:
  account:
    _type: datarobot_api_key
"#;

fn connect(yaml: &str, agent: &Server) -> Client {
    let variables = [
        ("AGENT", &*agent.origin),
        ("DATAROBOT_API_TOKEN", OWNER_KEY),
        ("EMPTY", ""),
    ];
    builder()
        .workflow(load(yaml, &variables).unwrap())
        .build()
        .unwrap()
}

fn with_fields(fields: &str) -> String {
    DIRECT.replace(
        "    auth_provider",
        &format!("    {fields}\n    auth_provider"),
    )
}

#[tokio::test]
async fn a_group_is_a_tool_and_its_provider_serves_the_card_and_the_call() {
    let agent = Server::agent(echo).await;
    let client = connect(DIRECT, &agent);
    let tools = client.tools(Caller::nobody()).await.available;
    assert_eq!(
        (&*tools[0].name, &*tools[1].name, tools.len()),
        ("helper", TOOL, 2)
    );
    assert_eq!(tools[0].description, "Handles invoices\n- Refunds an order");
    client
        .call(Caller::nobody(), "helper", "hello")
        .await
        .unwrap();

    let [card, call] = &agent.requests()[..] else {
        panic!("two requests")
    };
    assert_eq!(
        card.uri.path(),
        "/deployments/7/a2a/.well-known/agent-card.json"
    );
    assert_eq!(call.uri.path(), "/deployments/7/a2a/");
    assert_eq!([card.bearer(), call.bearer()], [Some(OWNER_KEY); 2]);
    assert_eq!(call.json()["method"], "message/stream");
    assert!(call.message().get("metadata").is_none());
}

#[tokio::test]
async fn a_file_reads_alike_however_it_was_saved() {
    let agent = Server::agent(echo).await;
    let anchored = DIRECT.replace("    _type: authenticated_a2a_client", "    <<: *a2a");
    for yaml in [
        format!("\u{feff}{}", DIRECT.replace('\n', "\r\n")),
        format!("---\n# nothing\n---{DIRECT}---\n"),
        format!("shared: &a2a {{_type: authenticated_a2a_client}}{anchored}"),
        DIRECT.replace("- helper ", "- helper__call "),
    ] {
        assert_eq!(
            listed(&connect(&yaml, &agent)).await,
            (vec!["helper".into(), TOOL.into()], String::new())
        );
    }
}

#[tokio::test]
async fn a_groups_options_apply() {
    let agent = Server::start(|request| match (request.uri.path(), &*request.text()) {
        ("/deployments/7/a2a/card", _) => Json(card("Billing")).into_response(),
        (_, "slow") => hang(),
        _ => echo(request),
    })
    .await;
    for (round, timeout) in ["90", "90s", "1m30s", "PT1M30S", "00:01:30"]
        .into_iter()
        .enumerate()
    {
        let fields = format!(
            "agent_card_path: /card\n    streaming: no\n    include_skills_in_description: False\n    task_timeout: {timeout}"
        );
        let client = connect(&with_fields(&fields), &agent);
        assert_eq!(
            client.tools(Caller::nobody()).await.available[0].description,
            "Handles invoices"
        );
        let (outcome, ()) = tokio::join!(client.call(Caller::nobody(), "helper", "slow"), async {
            agent.until_posts(round + 1).await;
            skip(90).await;
        });
        assert_fails(outcome, &["timed out after 90s"]);
    }
    assert_eq!(agent.posts()[0].json()["method"], "message/send");
}

#[tokio::test]
async fn a_provider_that_cannot_be_used_fails_the_call_before_anything_is_sent() {
    let agent = Server::agent(echo).await;
    for (yaml, cause) in [
        (
            DIRECT.replace("provider: account", "provider: typo"),
            "authentication.typo",
        ),
        (
            DIRECT.replace("datarobot_api_key", "http_basic"),
            "\"http_basic\"",
        ),
        (
            format!("{DIRECT}    raw_key: ${{NEVER_SET}}"),
            "NEVER_SET is not set",
        ),
        (
            format!("{DIRECT}    raw_key: ${{EMPTY:-}}"),
            "DataRobot API token is required",
        ),
        (format!("{DIRECT}    auth_scheme: X-API-Key"), "only Bearer"),
    ] {
        assert_fails(
            connect(&yaml, &agent)
                .call(Caller::nobody(), "helper", "hello")
                .await,
            &["a2a client auth", cause],
        );
    }
    assert!(agent.requests().is_empty());

    for yaml in [
        format!("{DIRECT}    raw_key: 00$12"),
        DIRECT.replace("auth_provider: account", ""),
    ] {
        connect(&yaml, &agent)
            .call(Caller::nobody(), "helper", "hello")
            .await
            .unwrap();
    }
    assert_eq!(
        agent.posts().iter().map(Seen::bearer).collect::<Vec<_>>(),
        [Some("00$12"), None]
    );
}

#[tokio::test]
async fn a_group_whose_provider_is_not_defined_loads_and_only_its_calls_fail() {
    let agent = Server::agent(echo).await;
    for (key, field) in [
        ("deployment_id", "deploymentId"),
        ("external_id", "externalId"),
        ("workload_id", "workloadId"),
    ] {
        let registry = Server::registry(vec![entry(field, "07", "Billing", &agent.origin)]).await;
        let yaml = format!(
            "function_groups: {{helper: {{_type: authenticated_a2a_client, \
             registry: {{{key}: 07}}, auth_provider: elsewhere}}}}"
        );
        let client = builder().workflow(registry.workflow(&yaml, &[]));
        let client = client.build().unwrap();
        assert_eq!(listed(&client).await.0, ["helper", TOOL]);
        assert_fails(
            client.call(Caller::nobody(), "helper", "hello").await,
            &["a2a client auth", "authentication.elsewhere"],
        );
    }
    assert!(agent.requests().is_empty());
}

#[test]
fn a_mistake_is_named_with_its_field() {
    for (fields, cause) in [
        (
            "url: 'http://127.0.0.1:1', registry: {external_id: x}",
            "or 'registry' to look it up, not both",
        ),
        (
            "auth_provider: x",
            "function_groups.helper: Either 'url' or 'registry'",
        ),
        (
            "registry: {deployment_id: a, workload_id: b}",
            "Specify exactly one of 'deployment_id', 'external_id' or 'workload_id'",
        ),
        ("registry: {}", "exactly one of"),
        (
            "registry: {external_id: 'a,b'}",
            "registry.external_id: the registry would read its comma",
        ),
        (
            "registry: {external_id: x}",
            "DataRobot API token is required",
        ),
        ("url: nowhere", "function_groups.helper.url: not a URL"),
        ("url: [a]", "url: must be text"),
        ("url: '${AGENT}'", "the variable AGENT is not set"),
        (
            "url: 'http://127.0.0.1:1', task_timeout: soon",
            "task_timeout: must be a duration",
        ),
        (
            "url: 'http://127.0.0.1:1', streaming: maybe",
            "streaming: must be true or false",
        ),
    ] {
        let yaml =
            format!("function_groups: {{helper: {{_type: authenticated_a2a_client, {fields}}}}}");
        assert_fails(load(&yaml, &[]), &[cause]);
    }
    for yaml in ["", "- a list", "a: 1\n---\nb: 2"] {
        assert_fails(load(yaml, &[]), &["one YAML document"]);
    }
    let error = assert_fails(load("a: 1\nraw_key: top-secret: [", &[]), &[":2"]);
    assert!(!error.contains("top-secret"), "{error}");
}

#[tokio::test]
async fn a_file_inherits_from_its_base() {
    let (agent, folder) = (Server::agent(echo).await, tempfile::tempdir().unwrap());
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let variables = Variables::from_iter([("AGENT", &*agent.origin), ("SHARED", "common")]);
    let load = |name: &str| Workflow::load(folder.path().join(name), &variables);
    fs::create_dir(folder.path().join("common")).unwrap();
    write(
        "common/root.yaml",
        &with_fields("registry: {external_id: x}"),
    );
    write(
        "common/keys.yaml",
        "base: root.yaml\nauthentication: {account: {raw_key: inherited}}",
    );
    write(
        "workflow.yaml",
        "base: ${SHARED}/keys.yaml\nfunction_groups: {helper: {registry: null}}",
    );

    let client = builder()
        .workflow(load("workflow.yaml").unwrap())
        .build()
        .unwrap();
    client
        .call(Caller::nobody(), "helper", "hello")
        .await
        .unwrap();
    assert_eq!(agent.posts()[0].bearer(), Some("inherited"));

    write("common/root.yaml", "base: ../workflow.yaml");
    assert_fails(load("workflow.yaml"), &["inherits from itself"]);
    write("common/root.yaml", "base: absent.yaml");
    assert_fails(load("workflow.yaml"), &["absent.yaml"]);
}
