//! The client against a real mint on loopback.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::response::Redirect;
use axum::routing::post;
use futures_util::future::join_all;
use http::StatusCode;
use procura_jwks::signing_ring::MemoryKeyStore;
use procura_jwks::{KeySource, Timestamp};
use procura_manifests::{Manifests, Snapshot};
use procura_mint::{Mint, MintBuilder, UserIssuer, WorkloadIssuer};
use procura_net::client::HttpClient;
use procura_test_support::serve;
use procura_verify::testing::{TestMint, identity};
use procura_verify::{
    AgentName, Credential, Credentials, Origin, SharedToken, TrustedIssuer, Verifier, header,
};
use serde_json::json;
use tempfile::NamedTempFile;
use url::Url;

use super::client::token_reuse;
use super::*;

const LOGIN: &str = "https://login.example";
const CLUSTER: &str = "https://cluster.example";
const AGENTS: &str = "
apiVersion: omnia.altairalabs.ai/v1alpha1
kind: AgentRuntime
metadata: {name: a, annotations: {procura/max-task-duration: 2h}}
spec:
  facades: [{type: a2a}]
  a2aClients: [{name: a, agentRuntimeRef: {name: a}}, {name: b, agentRuntimeRef: {name: b}}]
---
apiVersion: omnia.altairalabs.ai/v1alpha1
kind: AgentRuntime
metadata: {name: b}
spec:
  facades: [{type: a2a}]
";

struct Setup {
    /// Stands in for both the cluster and the identity provider.
    provider: TestMint,
    token_file: NamedTempFile,
    /// Agent `a`'s.
    client: MintClient,
    requests: Arc<AtomicUsize>,
    mint: Mint,
}

impl Setup {
    async fn new(configure: impl FnOnce(MintBuilder) -> MintBuilder) -> Self {
        let provider = TestMint::new();
        let trust = |issuer| TrustedIssuer::new(issuer, KeySource::fixed(provider.key_set()));
        let agents = Manifests::default();
        (agents.feed()).replace(Snapshot::from_yaml(AGENTS).unwrap().resources().to_vec());
        let builder = Mint::builder(
            "https://mint.example",
            agents,
            WorkloadIssuer::new(trust(CLUSTER)),
        )
        .trusted_issuer(UserIssuer::new(trust(LOGIN)).audience("shop"));
        let (mint, _) = configure(builder)
            .open(MemoryKeyStore::default())
            .await
            .unwrap();

        let requests = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&requests);
        let count = tower::util::MapRequestLayer::new(move |request: axum::extract::Request| {
            counter.fetch_add(1, Ordering::SeqCst);
            request
        });
        let url = serve(Router::new().nest("/mint", mint.router()).layer(count)).await;
        let url: Url = url.parse().unwrap();
        let token_file = NamedTempFile::new().unwrap();
        let setup = Self {
            client: client(&url.join("mint/").unwrap(), &token_file),
            provider,
            token_file,
            requests,
            mint,
        };
        setup.run_as("a");
        setup
    }

    fn sign(&self, issuer: &str, subject: &str, audience: &str) -> String {
        let exp = Timestamp::now() + Duration::from_hours(1);
        let claims = json!({"iss": issuer, "sub": subject, "aud": audience, "exp": exp});
        self.provider.sign("JWT", &claims)
    }

    fn run_as(&self, agent: &str) {
        let account = format!("system:serviceaccount:default:{agent}-facade");
        let token = self.sign(CLUSTER, &account, "procura-mint");
        fs::write(&self.token_file, format!("{token}\n")).unwrap();
    }

    fn user(&self, name: &str) -> Subject {
        Subject::Token(self.sign(LOGIN, name, "shop").into())
    }

    async fn call_b(&self, subject: &Subject) -> Result<DelegationToken, MintError> {
        self.client.exchange(subject, &agent("b")).await
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

fn client(mint: &Url, token_file: &NamedTempFile) -> MintClient {
    MintClient::new(mint, token_file.path(), HttpClient::default()).unwrap()
}

fn agent(name: &str) -> AgentName {
    AgentName::new("default", name).unwrap()
}

#[tokio::test]
async fn concurrent_and_later_calls_share_one_exchange() {
    let setup = Setup::new(|mint| mint).await;
    let alice = setup.user("alice");
    let tokens = join_all((0..20).map(|_| setup.call_b(&alice))).await;
    let token = setup.call_b(&alice).await.unwrap();

    assert!(tokens.iter().all(|other| other.as_ref() == Ok(&token)));
    assert_eq!(setup.requests(), 1);
    assert_eq!(
        (&*token.claims().sub, &token.claims().origin),
        ("alice", &Origin::Oidc)
    );
    assert_eq!(token.claims().sub_iss.as_deref(), Some(LOGIN));
    assert!(!format!("{token:?} {alice:?} {:?}", setup.client).contains("eyJ"));
}

#[tokio::test]
async fn every_part_of_the_request_is_in_the_cache_key() {
    let setup = Setup::new(|mint| mint.max_depth(2)).await;
    let named = |origin, scope| Subject::Asserted {
        name: "alice".into(),
        origin,
        scope,
    };
    let subjects = [
        setup.user("alice"),
        setup.user("bob"),
        Subject::asserted("alice"),
        named(Origin::ClientKey, None),
        named(Origin::A2aAsserted, Some("key-2".into())),
    ];
    for subject in &subjects {
        for target in ["a", "b"] {
            setup
                .client
                .exchange(subject, &agent(target))
                .await
                .unwrap();
        }
    }
    assert_eq!(setup.requests(), 10);

    setup.run_as("b");
    let refusal = setup.call_b(&subjects[0]).await.unwrap_err();
    assert_eq!(refusal.reason(), Some("target_not_allowed"));
}

#[test]
fn reuse_ends_at_half_of_the_life_or_five_minutes() {
    for (life, reuse) in [(0, 0), (60, 30), (600, 300), (3600, 300)] {
        assert_eq!(token_reuse(Duration::from_secs(life)).as_secs(), reuse);
    }
}

#[tokio::test]
async fn each_token_in_turn_is_replaced_after_half_of_its_life() {
    let setup = Setup::new(|mint| mint.token_ttl(Duration::from_secs(1))).await;
    let alice = Subject::asserted("alice");
    for exchanges in 1..=3 {
        setup.call_b(&alice).await.unwrap();
        assert_eq!(setup.requests(), exchanges);
        tokio::time::sleep(Duration::from_millis(510)).await;
    }
}

#[tokio::test]
async fn forgetting_a_token_spares_its_replacement() {
    let setup = Setup::new(|mint| mint).await;
    let alice = setup.user("alice");
    let refused = setup.call_b(&alice).await.unwrap();
    for _ in 0..2 {
        setup.client.forget(&alice, (&agent("b"), None), &refused);
        assert_ne!(setup.call_b(&alice).await.unwrap(), refused);
    }
    assert_eq!(setup.requests(), 2);
}

#[tokio::test]
async fn a_refusal_carries_its_reason_and_is_not_kept() {
    let setup = Setup::new(|mint| mint.max_depth(0)).await;
    for _ in 0..2 {
        let error = setup.call_b(&Subject::asserted("alice")).await.unwrap_err();
        assert_eq!(error.reason(), Some("depth_exceeded"));
        assert!(
            error.to_string().contains("`max_depth` allows 0"),
            "{error}"
        );
    }
    assert_eq!(setup.requests(), 2);
}

#[tokio::test]
async fn the_token_file_is_read_as_people_save_it() {
    let setup = Setup::new(|mint| mint).await;
    let (alice, token) = (
        setup.user("alice"),
        fs::read_to_string(&setup.token_file).unwrap(),
    );
    for text in [
        token.trim().to_owned(),
        format!("bearer {token}"),
        format!("\u{feff} {}\r\n\r\n", token.trim()),
    ] {
        fs::write(&setup.token_file, text).unwrap();
        setup.call_b(&alice).await.unwrap();
    }
    for (text, cause) in [
        ("\n".to_owned(), "empty"),
        (token.repeat(2), "one token"),
        ("x".repeat(100_000), "64 KiB"),
    ] {
        fs::write(&setup.token_file, text).unwrap();
        let error = setup.call_b(&alice).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("eyJ"), "{error}");
    }
    assert_eq!(setup.requests(), 1);
}

#[tokio::test]
async fn a_reply_that_is_no_mints_is_unavailable_and_no_redirect_is_followed() {
    let busy = r#"{"error":"temporarily_unavailable","error_description":"no keys"}"#;
    let url = serve(
        Router::new()
            .route(
                "/moved/token",
                post(async || Redirect::temporary("/html/token")),
            )
            .route("/html/token", post(async || "<html>"))
            .route("/opaque/token", post(async || r#"{"access_token":"x"}"#))
            .route(
                "/busy/token",
                post(async move || (StatusCode::SERVICE_UNAVAILABLE, busy)),
            ),
    )
    .await;
    let url: Url = url.parse().unwrap();
    let token_file = NamedTempFile::new().unwrap();
    fs::write(&token_file, "token").unwrap();
    for (path, cause) in [
        ("moved", "redirects are not followed"),
        ("html", "did not answer as a mint"),
        ("opaque", "not a JWT"),
        ("busy", "no keys"),
        ("typo", "404"),
    ] {
        let client = client(&url.join(path).unwrap(), &token_file);
        let error = client
            .exchange(&Subject::asserted("alice"), &agent("b"))
            .await
            .unwrap_err();
        assert!(
            matches!(&error, MintError::Unavailable(text) if text.contains(cause)),
            "{error}"
        );
    }
}

#[test]
fn tokens_never_travel_in_the_clear_off_the_cluster() {
    let new = |url: &str| MintClient::new(&url.parse().unwrap(), "token", HttpClient::default());
    new("https://mint.example").unwrap();
    new("http://mint.omnia.svc:8080").unwrap();
    assert!(matches!(
        new("http://mint.example"),
        Err(error) if error.to_string().contains("the mint's URL is refused")
    ));
}

#[test]
fn only_an_identity_with_no_proof_is_asserted() {
    let token = || TestMint::new().token("default/z", "default/a");
    for delegated in [token().identity(), token().asserted().identity()] {
        assert!(matches!(
            Subject::for_identity(&delegated),
            Ok(Subject::Token(_))
        ));
    }

    let by_key = identity(Credential::new(Origin::ClientKey, "key-1").end_user("alice"));
    let Ok(Subject::Asserted {
        name,
        origin,
        scope,
    }) = Subject::for_identity(&by_key)
    else {
        panic!("a client key's end user is asserted");
    };
    assert_eq!((name.as_str(), origin), ("alice", Origin::ClientKey));
    assert_eq!(scope.as_deref(), Some(by_key.owner().as_str()));

    for (credential, error) in [
        (
            Credential::verified_user(LOGIN, "alice"),
            MintError::NoSubjectToken,
        ),
        (
            Credential::new(Origin::Unauthenticated, "anonymous"),
            MintError::NoUser,
        ),
    ] {
        assert_eq!(
            Subject::for_identity(&identity(credential)).unwrap_err(),
            error
        );
    }
}

#[tokio::test]
async fn a_grant_stands_in_for_the_users_token_where_the_mint_allows_it() {
    let setup = Setup::new(|mint| mint.max_task_duration(Duration::from_hours(8))).await;
    let alice = setup.user("alice");
    let grant = setup.client.grant(&alice).await.unwrap();
    setup.client.grant(&alice).await.unwrap();
    assert_eq!(setup.requests(), 1);
    assert!(grant.expires_at > Timestamp::now() + Duration::from_mins(100));
    assert!(!format!("{grant:?}").contains("eyJ"));

    let token = setup.call_b(&Subject::Grant(grant)).await.unwrap();
    assert_eq!(
        (&*token.claims().sub, &token.claims().origin),
        ("alice", &Origin::Oidc)
    );

    setup.run_as("b");
    let refusal = setup.client.grant(&alice).await.unwrap_err();
    assert_eq!(refusal.reason(), Some("grant_not_allowed"));
}

#[tokio::test]
async fn a_verifier_confirms_users_through_the_client() {
    let setup = Setup::new(|mint| mint).await;
    let verifier = Verifier::builder(agent("b"))
        .mint_keys(setup.mint.issuer(), KeySource::fixed(setup.mint.key_set()))
        .credentials(Credentials::new().shared_token(SharedToken::new("secret")))
        .confirm_users(setup.client.clone())
        .build()
        .unwrap();
    let call_for = async |user| {
        let token = setup.call_b(&setup.user(user)).await.unwrap();
        http::HeaderMap::from_iter([
            (
                http::header::AUTHORIZATION,
                "Bearer secret".parse().unwrap(),
            ),
            (header::DELEGATION, token.header_value().clone()),
        ])
    };
    let (alice, bob, carol) = (
        call_for("alice").await,
        call_for("bob").await,
        call_for("carol").await,
    );

    // The client still runs as `a`, to which the token is not addressed.
    assert!(verifier.verify(&alice, None).await.is_err());

    setup.run_as("b");
    let before = setup.requests();
    for _ in 0..3 {
        assert_eq!(
            verifier.verify(&bob, None).await.unwrap().origin(),
            &Origin::Oidc
        );
    }
    assert_eq!(setup.requests(), before + 1);

    setup.run_as("unknown");
    let unconfirmed = verifier.verify(&carol, None).await.unwrap();
    assert_eq!(unconfirmed.origin(), &Origin::A2aAsserted);
}
