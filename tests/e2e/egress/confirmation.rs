//! The online check, `--confirm-users`.

use std::time::Duration;

use procura_tests::{LocalSetup, Server, eventually};
use reqwest::RequestBuilder;
use serde_json::json;

use super::{identity, mirror, send, task};

/// Billing with `--confirm-users`, and its mint.
async fn confirming(setup: &LocalSetup) -> (Server, Server) {
    let mint = Server::start(&mut setup.mint()).await;
    let mut billing = setup.guard("billing", &mirror().await);
    billing
        .args(["--mint", &mint.url(""), "--confirm-users"])
        .args([
            "--service-account-token",
            &setup.service_account_token_file("billing"),
        ]);
    (Server::start(&mut billing).await, mint)
}

fn delegated(setup: &LocalSetup, token: &str, request: RequestBuilder) -> RequestBuilder {
    let key = setup.client_key("support", "billing");
    request.bearer_auth(key).header("x-omnia-delegation", token)
}

#[tokio::test]
async fn removing_a_client_stops_its_live_tokens() {
    let setup = LocalSetup::new();
    let (billing, mint) = confirming(&setup).await;
    let token = setup.delegation(&mint, "alice", "support", "billing").await;
    let call = async || task(delegated(&setup, &token, send(&billing.url("/"), None))).await;
    assert_eq!(identity(&call().await.unwrap()), ["alice", "oidc"]);

    setup.edit_agent("support", |it| it["spec"]["a2aClients"] = json!([]));
    let exchange = setup.exchange("alice", "support", "billing");
    eventually("the mint to reload", async || {
        exchange.send(&mint).await.err()
    })
    .await;
    tokio::time::sleep(Duration::from_secs(28)).await;
    assert_eq!(call().await, Err((401, "invalid delegation token".into())));
}

#[tokio::test]
async fn with_the_mint_down_a_user_keeps_the_conversation_as_asserted() {
    let setup = LocalSetup::new();
    let (billing, mut mint) = confirming(&setup).await;
    let token = async |user| setup.delegation(&mint, user, "support", "billing").await;
    let (first, second, bobs) = (
        token("alice").await,
        token("alice").await,
        token("bob").await,
    );
    let say = |token, context| task(delegated(&setup, token, send(&billing.url("/"), context)));
    let opened = say(&first, None).await.unwrap();
    assert_eq!(identity(&opened), ["alice", "oidc"]);

    mint.kill();
    let continued = say(&second, Some(&opened["contextId"])).await.unwrap();
    assert_eq!(identity(&continued), ["alice", "a2a-asserted"]);
    assert_eq!(continued["contextId"], opened["contextId"]);
    let [before, after] = [&opened, &continued].map(|it| &it["metadata"]["identity"]);
    assert_eq!(
        (&after["owner"], &after["userMemory"]),
        (&before["owner"], &json!(false))
    );
    let (_, refusal) = say(&bobs, Some(&opened["contextId"])).await.unwrap_err();
    assert!(refusal.contains("context expired"), "{refusal}");
}
