//! ToolPolicies on outgoing calls.

use procura_client::{Caller, Client};
use procura_manifests::Snapshot;
use procura_policy::{Policies, Unmatched};
use procura_verify::testing::TestMint;
use serde_json::{Value, json};

use crate::mock::*;
use crate::{TOOL, assert_fails, builder};

fn governed(agent: &Server, mint: &Mint, spec: Value, unmatched: Unmatched) -> Client {
    let policy = json!({
        "apiVersion": "omnia.altairalabs.ai/v1alpha1", "kind": "ToolPolicy",
        "metadata": {"name": "outgoing", "namespace": "prod"}, "spec": spec,
    });
    let manifests = Snapshot::from_yaml(&policy.to_string()).unwrap();
    let support = "prod/support".parse().unwrap();
    builder()
        .targets([agent.target().delegate_to("prod/billing".parse().unwrap())])
        .policies(Policies::new(&manifests, support, unmatched))
        .mint(mint.client.clone())
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_denied_call_is_not_sent() {
    let (agent, mint) = (Server::agent(echo).await, Mint::start().await);
    let spec = json!({
        "selector": {"registry": "a2a", "tools": [TOOL]},
        "rules": [{"name": "small", "deny": {"cel": "body.query.contains('all')", "message": "one at a time"}}],
    });
    let client = governed(&agent, &mint, spec, Unmatched::Allow);
    assert_fails(
        client
            .call(Caller::asserted("bob"), TOOL, "all orders")
            .await,
        &["small", "one at a time"],
    );
    assert!(agent.posts().is_empty() && mint.server.posts().is_empty());
    client
        .call(Caller::asserted("bob"), TOOL, "order 42")
        .await
        .unwrap();
}

#[tokio::test]
async fn a_required_permit_must_be_on_the_registry_a2a() {
    let (agent, mint) = (Server::agent(echo).await, Mint::start().await);
    let call = async |registry: &str| {
        let spec = json!({"selector": {"registry": registry}, "policy": "permit (principal, action, resource);"});
        governed(&agent, &mint, spec, Unmatched::Deny)
            .call(Caller::asserted("bob"), TOOL, "hello")
            .await
    };
    assert_fails(call("a2a-inbound").await, &["no-matching-permit"]);
    call("a2a").await.unwrap();
}

#[tokio::test]
async fn injected_headers_are_on_each_request_and_policy_sees_the_user() {
    let agent = Server::agent(|request| match request.json()["method"] == "tasks/get" {
        true => result(task("completed", "done", &[])),
        false => result(task("working", "", &[])),
    })
    .await;
    let spec = json!({
        "selector": {"registry": "a2a"},
        "headerInjection": [
            {"header": "X-Who", "cel": "identity.origin + ' ' + identity.endUser"},
            {"header": "X-Owner", "cel": "identity.owner"},
        ],
    });
    let mint = Mint::start().await;
    let client = governed(&agent, &mint, spec, Unmatched::Allow);
    let inbound = TestMint::new()
        .token("prod/front", "prod/support")
        .user("alice")
        .identity();
    for caller in [
        Caller::from(&inbound),
        Caller::with_token("alices-jwt"),
        Caller::asserted("bob"),
    ] {
        client.call(caller, TOOL, "hello").await.unwrap();
    }
    let posts = agent.posts();
    let who: Vec<_> = posts
        .iter()
        .map(|post| post.header("x-who").unwrap())
        .collect();
    assert_eq!(
        who,
        [
            ["oidc alice"; 2],
            ["oidc alice"; 2],
            ["a2a-asserted bob"; 2]
        ]
        .concat()
    );
    assert_eq!(posts[2].header("x-owner"), Some(inbound.owner().as_str()));
}
