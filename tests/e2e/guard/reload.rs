//! Changes to the manifests apply with no restart.

use std::fs;

use procura_tests::{LocalSetup, Server, eventually, http_client};
use serde_json::json;

use super::{reply, send, start, status};

async fn until_status(guard: &Server, bearer: &str, expected: u16) {
    let has_it = async || (status(send(guard, bearer, json!({}))).await == expected).then_some(());
    eventually(&format!("a {expected}"), has_it).await;
}

fn policy(registry: &str, deny: &str) -> String {
    json!({
        "apiVersion": "omnia.altairalabs.ai/v1alpha1",
        "kind": "ToolPolicy",
        "metadata": {"name": "rules", "namespace": "demo"},
        "spec": {
            "selector": {"registry": registry},
            "rules": [{"name": "not-bob", "deny": {"cel": deny, "message": "not for Bob"}}],
        },
    })
    .to_string()
}

#[tokio::test]
async fn a_key_or_an_agent_that_is_removed_admits_nobody_until_it_is_back() {
    let setup = LocalSetup::new();
    let guard = start(&setup, &["--allow-unauthenticated"]).await;
    let key = setup.client_key("support", "billing");
    until_status(&guard, &key, 200).await;
    for file in ["manifests/billing-keys.yaml", "manifests/agents.yaml"] {
        let text = setup.folder.read(file);
        fs::remove_file(setup.folder.path(file)).unwrap();
        until_status(&guard, &key, 401).await;
        assert_eq!(status(http_client().post(guard.url("/"))).await, 401);
        setup.folder.write(file, text);
        until_status(&guard, &key, 200).await;
    }
}

#[tokio::test]
async fn a_policy_applies_when_written_denies_when_broken_and_ends_when_deleted() {
    let setup = LocalSetup::new();
    let guard = start(&setup, &[]).await;
    let [alice, bob] = ["alice", "bob"].map(|user| setup.user_token(user, "billing"));
    let write = |deny| {
        setup
            .folder
            .write("manifests/policy.json", policy("a2a-inbound", deny))
    };
    until_status(&guard, &bob, 200).await;

    write("identity.endUser == 'bob'");
    until_status(&guard, &bob, 403).await;
    assert_eq!(
        reply(send(&guard, &bob, json!({}))).await["error"]["message"],
        "not for Bob"
    );
    assert_eq!(status(send(&guard, &alice, json!({}))).await, 200);

    let file = write("identity.endUser ==");
    until_status(&guard, &alice, 403).await;
    fs::remove_file(file).unwrap();
    until_status(&guard, &bob, 200).await;
}

#[tokio::test]
async fn the_decision_api_follows_the_same_policies() {
    let setup = LocalSetup::new();
    let mut guard = start(&setup, &["--decision-listen", "0"]).await;
    let url = guard.listener("decision").await + "/v1/decision";
    let decide = |user| {
        let headers = json!({"X-Omnia-Tool-Name": "refund", "X-Omnia-Tool-Registry": "shop"});
        reply(
            http_client()
                .post(&url)
                .json(&json!({"headers": headers, "identity": {"endUser": user}})),
        )
    };
    assert_eq!(decide("bob").await["allow"], true);
    setup.folder.write(
        "manifests/policy.json",
        policy("shop", "identity.endUser == 'bob'"),
    );
    eventually("a denial", async || {
        (decide("bob").await["deniedBy"] == "not-bob").then_some(())
    })
    .await;
    assert_eq!(decide("alice").await["allow"], true);
}
