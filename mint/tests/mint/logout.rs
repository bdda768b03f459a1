//! A provider reports that a user has signed out.

use std::sync::atomic::Ordering::SeqCst;

use axum::http::header::CONTENT_TYPE;
use axum::http::{Request, StatusCode};
use axum::{Router, routing::get};
use procura_jwks::{HttpClient, KeyLocation, KeySource};
use procura_mint::{BuildError, FixedKey, Reason, UserIssuer};
use procura_test_support::serve;
use procura_verify::TrustedIssuer;
use serde_json::{Value, json};

use crate::http::{FORM, send};
use crate::revocations::Revoking;
use crate::world::*;

/// The claims of Alice's logout, with `changes`.
pub(crate) fn logout(changes: Value) -> Value {
    let events = json!({"http://schemas.openid.net/event/backchannel-logout": {}});
    merged(
        json!({"sub": "alice", "aud": "portal", "iat": START, "events": events}),
        changes,
    )
}

#[tokio::test]
async fn it_ends_its_session_or_else_every_sign_in_until_then() {
    let tokens = [
        json!({"iat": START, "sid": "laptop"}),
        json!({"iat": START + 5, "sid": "laptop"}),
        json!({"iat": START, "sid": "phone"}),
        json!({"iat": START}),
        json!({"iat": START + 1}),
        json!({"iat": START, "sub": "bob"}),
    ];
    for (changes, expected) in [
        (json!({}), [false, true, false, false, true, true]),
        (
            json!({"sid": "laptop"}),
            [false, false, true, false, true, true],
        ),
        (
            json!({"sid": "laptop", "sub": null}),
            [false, false, true, true, true, true],
        ),
    ] {
        let it = Revoking::new().await;
        let token = it.world.login.sign(logout(changes.clone()));
        it.world.mint.logout(&token).await.unwrap();
        for (claims, expected) in tokens.iter().zip(expected) {
            assert_eq!(
                it.accepts(claims.clone()).await,
                expected,
                "{claims} after {changes}"
            );
        }
        let stored = it.store.records.lock().clone();
        it.world.mint.logout(&token).await.unwrap();
        assert_eq!(*it.store.records.lock(), stored);
        let expires = stored.last().unwrap().revocation.expires.unwrap();
        assert_eq!(expires.unix(), START + (8 + 24) * 3600);
    }
}

#[tokio::test]
async fn a_bad_token_changes_nothing_and_the_refusal_names_the_cause() {
    let it = Revoking::new().await;
    let login = &it.world.login;
    let changed = |changes| login.sign(logout(changes));
    let typed = |name| login.sign_text(name, &logout(json!({"iss": LOGIN})).to_string());
    for (token, cause) in [
        (changed(json!({"aud": "a"})), "logout audience"),
        (changed(json!({"events": null})), "events"),
        (changed(json!({"events": {"other": {}}})), "events"),
        (changed(json!({"nonce": "n"})), "nonce"),
        (changed(json!({"iat": null})), "iat"),
        (changed(json!({"iat": START - 601})), "iat"),
        (changed(json!({"iat": START + 31})), "iat"),
        (changed(json!({"exp": START - 31})), "expired"),
        (changed(json!({"sub": null})), "sub"),
        (changed(json!({"sid": 7})), "sid"),
        (
            Issuer::new("https://other.example").sign(logout(json!({}))),
            "other.example",
        ),
        (Issuer::new(LOGIN).sign(logout(json!({}))), "key"),
        (typed("at+jwt"), "logout+jwt"),
        ("nonsense".to_owned(), "logout_token is refused"),
    ] {
        assert_refused(
            it.world.mint.logout(&token).await,
            Reason::InvalidLogout,
            cause,
        );
    }
    assert!(it.accepts(json!({})).await);
    it.world.mint.logout(&typed("logout+jwt")).await.unwrap();
    assert!(!it.accepts(json!({})).await);
}

#[tokio::test]
async fn a_provider_ends_only_its_own_users_and_by_its_own_sub() {
    let other = Issuer::new("https://other.example");
    let trusted = UserIssuer::new(other.trusted()).logout_audience("portal");
    let by_oid = |world: &World| UserIssuer::new(world.login.trusted().user_claim("oid"));
    let it = Revoking::with(by_oid, |mint| mint.trusted_issuer(trusted)).await;
    let own = it.world.alice(json!({"oid": "a-1", "sid": "laptop"}));
    let token = it.world.exchange("a", &own, "b").await.unwrap();
    for (provider, changes, ends_it) in [
        (&other, json!({}), false),
        (&other, json!({"sid": "laptop"}), false),
        (&it.world.login, json!({"sub": "a-1"}), false),
        (&it.world.login, json!({}), true),
    ] {
        it.world
            .mint
            .logout(&provider.sign(logout(changes)))
            .await
            .unwrap();
        assert_eq!(it.world.exchange("b", &token, "c").await.is_err(), ends_it);
    }
}

#[tokio::test]
async fn it_waits_for_keys_that_have_yet_to_be_fetched() {
    const OTHER: &str = "https://other.example";
    let other = Issuer::new(OTHER);
    let published = other.trusted().keys().keys().unwrap().to_json();
    let url = serve(Router::new().route("/keys", get(async || published))).await;
    let location = KeyLocation::url_or_file(&format!("{url}/keys"));
    let keys = KeySource::remote(location, HttpClient::default()).unwrap();
    let trusted = UserIssuer::new(TrustedIssuer::new(OTHER, keys.clone()));
    let it = Revoking::with(
        |world| UserIssuer::new(world.login.trusted()),
        |mint| mint.trusted_issuer(trusted.logout_audience("portal")),
    )
    .await;
    assert!(!keys.is_ready());
    let token = other.sign(logout(json!({})));
    it.world.mint.logout(&token).await.unwrap();
    assert_eq!(it.list.known().len(), 1);
}

#[tokio::test]
async fn the_route_answers_200_only_once_it_is_stored() {
    let it = Revoking::new().await;
    let form = format!("logout_token={}", it.world.login.sign(logout(json!({}))));
    for (is_broken, body, status) in [
        (false, "", StatusCode::BAD_REQUEST),
        (false, "logout_token=x", StatusCode::BAD_REQUEST),
        (true, &form, StatusCode::SERVICE_UNAVAILABLE),
        (false, &form, StatusCode::OK),
    ] {
        it.store.is_broken.store(is_broken, SeqCst);
        let request = Request::post("/mint/logout").header(CONTENT_TYPE, FORM);
        assert_eq!(
            send(
                &it.world.mint,
                request.body(body.to_owned().into()).unwrap()
            )
            .await
            .status(),
            status
        );
        assert_eq!(it.accepts(json!({})).await, status != StatusCode::OK);
    }
}

#[test]
fn a_logout_audience_needs_a_store() {
    let users = UserIssuer::new(Issuer::new("https://other.example").trusted());
    let mint = World::new()
        .builder()
        .trusted_issuer(users.logout_audience("portal"));
    assert!(matches!(
        mint.build_with_keys(FixedKey::new(new_key())),
        Err(BuildError::NoRevocations)
    ));
}
