//! Who may continue whose conversation: one test for each cell of the table.

use http::header::AUTHORIZATION;
use procura_guard::Guard;
use procura_verify::{ClientKey, Credentials, KeyHash};
use serde_json::json;

use crate::support::{Who, World, message, verifier};

const USER: Who = Who::Direct("alice");
const A_VERIFIED: Who = Who::Verified("alice", "prod/a");
const A_ASSERTED: Who = Who::Asserted("alice", "prod/a");
const B_VERIFIED: Who = Who::Verified("alice", "prod/b");
const B_ASSERTED: Who = Who::Asserted("alice", "prod/b");
const OTHER_USER: Who = Who::Direct("bob");
const OTHER_USER_BY_A: Who = Who::Verified("bob", "prod/a");

async fn cell(opener: Who, caller: Who, allowed: bool) {
    let world = World::new();
    let (context, task) = world.start(opener).await;
    let continued = world.send(caller, json!({"contextId": context})).await;
    let read = world.get_task(caller, &task).await;
    if allowed {
        assert_eq!(continued.task()["history"].as_array().unwrap().len(), 2);
        assert_eq!(read.ids(), (context, task));
    } else {
        assert!(continued.is_context_expired(), "{continued:?}");
        assert!(read.is_task_not_found(), "{read:?}");
        assert_eq!(world.agent.requests(), 1);
    }
}

macro_rules! table {
    ($($row:ident: $opener:expr => $user:expr, $verified:expr, $asserted:expr;)*) => {$(
        mod $row {
            use super::*;

            #[tokio::test]
            async fn and_continued_by_the_user() {
                cell($opener, USER, $user).await;
            }

            #[tokio::test]
            async fn and_continued_by_a_verified() {
                cell($opener, A_VERIFIED, $verified).await;
            }

            #[tokio::test]
            async fn and_continued_by_a_asserted() {
                cell($opener, A_ASSERTED, $asserted).await;
            }
        }
    )*};
}

table! {
    opened_by_the_user:           USER            => true,  true,  false;
    opened_by_a_verified:         A_VERIFIED      => true,  true,  false;
    opened_by_a_asserted:         A_ASSERTED      => false, false, true;
    opened_by_b_verified:         B_VERIFIED      => true,  false, false;
    opened_by_b_asserted:         B_ASSERTED      => false, false, false;
    opened_by_another_user:       OTHER_USER      => false, false, false;
    opened_by_a_for_another_user: OTHER_USER_BY_A => false, false, false;
}

#[tokio::test]
async fn continuing_a_conversation_changes_nothing_about_who_may() {
    let world = World::new();
    let (unbound, _) = world.start(USER).await;
    let (_, task) = world
        .send(A_VERIFIED, json!({"contextId": unbound}))
        .await
        .ids();
    assert!(
        world
            .send(B_VERIFIED, json!({"contextId": unbound}))
            .await
            .is_success()
    );
    assert!(world.get_task(B_VERIFIED, &task).await.is_success());

    let (bound, _) = world.start(A_VERIFIED).await;
    let (_, task) = world.send(USER, json!({"contextId": bound})).await.ids();
    assert!(world.get_task(A_VERIFIED, &task).await.is_success());
    assert!(world.get_task(B_VERIFIED, &task).await.is_task_not_found());
    assert!(
        world
            .send(B_VERIFIED, json!({"contextId": bound}))
            .await
            .is_context_expired()
    );
}

#[tokio::test]
async fn a_rotated_key_keeps_the_conversations_of_the_agent_that_it_is_bound_to() {
    let key = |name, agent: &str| {
        ClientKey::new(name, KeyHash::of(name)).bound_to(&agent.parse().unwrap())
    };
    let keys = Credentials::new()
        .client_key(key("old", "prod/a"))
        .client_key(key("new", "prod/a"))
        .client_key(key("other", "prod/b"));
    let world =
        World::with(Guard::builder(verifier().credentials(keys).build().unwrap()).in_memory());
    let send = async |key: &str, members| {
        let mut request = Who::Nobody.rpc("SendMessage", message(members));
        request
            .headers_mut()
            .insert(AUTHORIZATION, format!("Bearer {key}").parse().unwrap());
        world.ask(request).await
    };
    let (context, _) = send("old", json!({})).await.ids();
    assert_eq!(
        send("new", json!({"contextId": context})).await.ids().0,
        context
    );
    assert!(
        send("other", json!({"contextId": context}))
            .await
            .is_context_expired()
    );
}
