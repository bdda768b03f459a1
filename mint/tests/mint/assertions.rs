//! Users whom the caller vouches for itself.

use procura_mint::Reason::{AssertionNotAllowed, DepthExceeded, InvalidSubject};
use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn an_asserted_user_has_a_scope_and_no_issuer() {
    let world = World::new();
    let claims = world.claims(
        &world
            .assert("a", json!({"sub": "alice"}), "b")
            .await
            .unwrap(),
    );
    assert_eq!(claims["origin"], "a2a-asserted");
    assert_eq!(claims["exp"], START + 600);
    assert_eq!(claims.get("sub_iss"), None);
    // Targets store conversations under it, so it must stay the same between releases.
    assert_eq!(
        claims["sub_scope"],
        "pByHFDmFJfPhpUaEBFTm07RY2sGtR_eFdenjtcBQtLg"
    );
}

#[tokio::test]
async fn the_scope_differs_by_agent_and_by_what_the_agent_gave() {
    let world = World::new();
    let scope = async |caller, given: &str, target| {
        let token = world
            .assert(caller, json!({"sub": "alice", "sub_scope": given}), target)
            .await;
        world.claims(&token.unwrap())["sub_scope"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let first = scope("a", "key-1", "b").await;
    assert_eq!(first, scope("a", "key-1", "b").await);
    assert_ne!(first, scope("a", "key-2", "b").await);
    assert_ne!(first, scope("b", "key-1", "c").await);
    assert_ne!(first, scope("b", &first, "c").await);
}

#[tokio::test]
async fn only_the_four_unverified_origins_can_be_asserted() {
    let world = World::new();
    let assert = async |origin| {
        world
            .assert("a", json!({"sub": "x", "origin": origin}), "b")
            .await
    };
    for origin in ["client-key", "shared-token", "edge-trust", "a2a-asserted"] {
        assert_eq!(
            world.claims(&assert(origin).await.unwrap())["origin"],
            origin
        );
    }
    for origin in [
        "oidc",
        "OIDC",
        "oidc ",
        "management-plane",
        "Client-Key",
        "",
    ] {
        assert_refused(assert(origin).await, InvalidSubject, "`origin`");
    }
}

#[tokio::test]
async fn a_given_del_can_only_lower_the_limit() {
    let world = World::with(|mint| mint.max_depth(3));
    let assert = async |del: u64| {
        world
            .assert("a", json!({"sub": "x", "del": del}), "b")
            .await
    };
    for (given, granted) in [(1, 1), (3, 3), (4, 3), (u64::MAX, 3)] {
        assert_eq!(world.claims(&assert(given).await.unwrap())["del"], granted);
    }
    assert_refused(assert(0).await, DepthExceeded, "`del`");
}

#[tokio::test]
async fn a_malformed_assertion_is_refused() {
    let world = World::new();
    for (text, cause) in [
        ("alice", "JSON object"),
        (r#"["alice"]"#, "JSON object"),
        ("{}", "`sub`"),
        (r#"{"sub":""}"#, "`sub`"),
        (r#"{"sub":"a\u0000"}"#, "control"),
        (r#"{"sub":"a","sub":"b"}"#, "duplicate"),
        (r#"{"sub":"a","del":-1}"#, "-1"),
        (r#"{"sub":"a","del":"1"}"#, "invalid type"),
        (
            r#"{"sub":"a","sub_iss":"https://login.example"}"#,
            "`sub_iss`",
        ),
    ] {
        let form = world.form("a", text, "b").subject_type("unsigned_json");
        assert_refused(world.send(&form).await, InvalidSubject, cause);
    }
    let as_jwt = world.exchange("a", r#"{"sub":"alice"}"#, "b").await;
    assert_refused(as_jwt, InvalidSubject, "not a JWT");
}

#[tokio::test]
async fn an_annotation_forbids_asserting_but_not_verified_users() {
    let world = World::new();
    let mut agents = line_of_agents();
    agents[0]["metadata"]["annotations"] = json!({"procura/assert-users": "false"});
    world.deploy(agents);

    let alice = json!({"sub": "alice"});
    assert_refused(
        world.assert("a", alice.clone(), "b").await,
        AssertionNotAllowed,
        "shop/a",
    );
    world.send(&world.first_hop()).await.unwrap();
    world.assert("b", alice, "c").await.unwrap();
}
