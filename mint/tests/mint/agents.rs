//! Who is asking, and whom they may call.

use procura_jwks::{KeySet, Timestamp};
use procura_mint::Reason::{
    InvalidActor, SharedServiceAccount, TargetNotAllowed, UnknownServiceAccount,
};
use procura_mint::{WorkloadAuthenticator, WorkloadIssuer};
use serde_json::{Value, json};

use crate::world::*;

async fn ask_as(world: &World, actor_token: String) -> Outcome {
    world
        .send(&world.first_hop().set("actor_token", actor_token))
        .await
}

fn under_account(mut agent: Value, account: &str) -> Value {
    agent["spec"]["podOverrides"] = json!({"serviceAccountName": account});
    agent
}

#[tokio::test]
async fn the_actor_token_must_be_the_clusters_for_the_mint_and_in_date() {
    let world = World::new();
    let good = json!({"sub": "system:serviceaccount:shop:a-facade", "aud": "procura-mint"});
    ask_as(&world, world.cluster.sign(good.clone()))
        .await
        .unwrap();

    for (changes, cause) in [
        (json!({"aud": [CLUSTER]}), r#"not for "procura-mint""#),
        (json!({"aud": null}), "`aud`"),
        (json!({"exp": START}), "expired"),
        (json!({"iss": LOGIN}), "not trusted"),
        (json!({"sub": "shop:a-facade"}), "system:serviceaccount:"),
        (
            json!({"sub": "system:serviceaccount:shop:a-facade:x"}),
            "system:serviceaccount:",
        ),
        (
            json!({"sub": "system:serviceaccount::a-facade"}),
            "system:serviceaccount:",
        ),
    ] {
        let token = world.cluster.sign(merged(good.clone(), changes));
        assert_refused(ask_as(&world, token).await, InvalidActor, cause);
    }
    let by_stranger = Issuer::new(CLUSTER).sign(good.clone());
    assert_refused(ask_as(&world, by_stranger).await, InvalidActor, "no key");
    assert_refused(
        ask_as(&world, world.login.sign(good)).await,
        InvalidActor,
        "not trusted",
    );
    assert_refused(
        ask_as(&world, "opaque".into()).await,
        InvalidActor,
        "not a JWT",
    );

    let delegation = world.send(&world.first_hop()).await.unwrap();
    assert_refused(
        ask_as(&world, delegation).await,
        InvalidActor,
        "actor_token",
    );
}

#[tokio::test]
async fn a_chosen_workload_audience_replaces_the_default() {
    let cluster = Issuer::new(CLUSTER);
    let workloads = WorkloadIssuer::new(cluster.trusted()).audience("operator");
    for (audience, is_accepted) in [("operator", true), ("procura-mint", false)] {
        let token = cluster.sign(json!({"sub": "system:serviceaccount:shop:a", "aud": audience}));
        let outcome = workloads.authenticate(&token, Timestamp::from_unix(START));
        assert_eq!(outcome.await.is_ok(), is_accepted, "{audience}");
    }
}

#[tokio::test]
async fn an_actor_token_seen_before_still_expires_and_dies_with_its_key() {
    let world = World::new();
    let lasting = world.account_token("a-facade");
    let brief = world.cluster.sign(json!({
        "sub": "system:serviceaccount:shop:a-facade", "aud": "procura-mint", "exp": START + 5,
    }));
    ask_as(&world, lasting.clone()).await.unwrap();
    ask_as(&world, brief.clone()).await.unwrap();

    world.wait(5);
    assert_refused(ask_as(&world, brief).await, InvalidActor, "expired");
    world.cluster.published.replace(KeySet::default());
    assert_refused(ask_as(&world, lasting).await, InvalidActor, "no key");
}

#[tokio::test]
async fn a_pod_override_replaces_the_agents_account() {
    let world = World::new();
    world.deploy([under_account(agent("a", &["b"]), "robot"), agent("b", &[])]);
    ask_as(&world, world.account_token("robot")).await.unwrap();
    let outcome = ask_as(&world, world.account_token("a-facade")).await;
    assert_refused(outcome, UnknownServiceAccount, "shop/a-facade");

    let elsewhere = json!({"sub": "system:serviceaccount:lab:robot", "aud": "procura-mint"});
    let outcome = ask_as(&world, world.cluster.sign(elsewhere)).await;
    assert_refused(outcome, UnknownServiceAccount, "lab/robot");
}

#[tokio::test]
async fn a_shared_account_identifies_nobody() {
    let world = World::new();
    let workspace = json!({
        "apiVersion": "omnia.altairalabs.ai/v1alpha1", "kind": "Workspace",
        "metadata": {"name": "shop"},
        "spec": {"namespace": {"name": "shop"}, "runtime": {"serviceAccountName": "robot"}},
    });
    for (account, other) in [
        ("robot", workspace),
        ("robot", under_account(agent("c", &[]), "robot")),
        ("c-facade", agent("c", &[])),
        ("default", agent("c", &[])),
    ] {
        world.deploy([
            under_account(agent("a", &["b"]), account),
            agent("b", &[]),
            other,
        ]);
        let outcome = ask_as(&world, world.account_token(account)).await;
        assert_refused(outcome, SharedServiceAccount, "serviceAccountName");
    }
}

#[tokio::test]
async fn the_target_must_be_listed_present_local_and_serve_a2a() {
    let world = World::new();
    let mut caller = agent("a", &["b", "gone", "chat"]);
    caller["spec"]["a2aClients"]
        .as_array_mut()
        .unwrap()
        .extend([
            json!({"name": "c", "url": "http://c.shop.svc.cluster.local:8080"}),
            json!({"name": "far", "agentRuntimeRef": {"name": "b", "namespace": "lab"}}),
        ]);
    let (mut chat, mut far) = (agent("chat", &[]), agent("b", &[]));
    chat["spec"]["facades"] = json!([{"type": "websocket"}]);
    far["metadata"]["namespace"] = json!("lab");
    world.deploy([caller, agent("b", &[]), agent("c", &[]), chat, far]);

    world.send(&world.first_hop()).await.unwrap();
    for (audience, cause) in [
        ("agent-facade:shop/a", "spec.a2aClients"),
        ("agent-facade:shop/c", "spec.a2aClients"),
        ("agent-facade:shop/gone", "missing"),
        ("agent-facade:shop/chat", "has no a2a facade"),
        ("agent-facade:lab/b", "cross-namespace"),
        ("shop/b", "agent-facade:<namespace>/<name>"),
    ] {
        let outcome = world
            .send(&world.first_hop().set("audience", audience))
            .await;
        assert_refused(outcome, TargetNotAllowed, cause);
    }
}

#[tokio::test]
async fn a_change_to_the_manifests_applies_to_the_next_exchange() {
    let world = World::new();
    let form = world.first_hop();
    world.send(&form).await.unwrap();
    world.deploy([agent("a", &[]), agent("b", &[])]);
    assert_refused(
        world.send(&form).await,
        TargetNotAllowed,
        "shop/a may not call shop/b",
    );
    world.deploy([agent("b", &[])]);
    assert_refused(world.send(&form).await, UnknownServiceAccount, "no agent");
}
