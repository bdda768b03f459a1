//! Settings that a mint refuses to start with.

use std::sync::Arc;
use std::time::Duration;

use procura_jwks::signing_ring::{KeyStore, MemoryKeyStore};
use procura_manifests::Manifests;
use procura_mint::{Mint, MintBuilder, UserIssuer, WorkloadIssuer};

use crate::world::*;

fn named(issuer: &str) -> MintBuilder {
    Mint::builder(
        issuer,
        Manifests::default(),
        Arc::new(WorkloadIssuer::new(Issuer::new(CLUSTER).trusted())),
    )
}

fn users(issuer: &'static str) -> UserIssuer {
    UserIssuer::new(Issuer::new(issuer).trusted())
}

#[tokio::test]
async fn bad_settings_are_named_before_any_key_is_made() {
    let store = MemoryKeyStore::default();
    for (builder, cause) in [
        (named("mint.example"), "URL"),
        (named("https://mint.example/?tenant=1"), "no query"),
        (named("https://mint.example "), "URL"),
        (named("https://me:pw@mint.example/?a"), "no user name"),
        (named("me:pw@mint.example"), "no user name"),
        (named("https://me:p/w@mint.example"), "no user name"),
        (named(CLUSTER), "must all differ"),
        (named(MINT).trusted_issuer(users(MINT)), "must all differ"),
        (
            named(MINT).trusted_issuer(users(CLUSTER)),
            "must all differ",
        ),
        (
            named(MINT)
                .trusted_issuer(users(LOGIN))
                .trusted_issuer(users(LOGIN)),
            "given twice",
        ),
        (named(MINT).max_depth(17), "limit of 16"),
        (
            named(MINT).token_ttl(Duration::from_millis(999)),
            "one second",
        ),
    ] {
        let error = builder.open(store.clone()).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(store.load().await.unwrap().is_none());

    let at_the_limits = named(MINT)
        .trusted_issuer(users(LOGIN))
        .max_depth(16)
        .token_ttl(Duration::from_secs(1));
    let (mint, _rotation) = at_the_limits.open(store).await.unwrap();
    assert_eq!(mint.issuer(), MINT);
}
