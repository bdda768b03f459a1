//! Tokens from real issuers, and our tokens in other people's JOSE libraries.

use std::time::Duration;

use josekit::jwk::alg::ec::EcCurve;
use josekit::jwk::alg::ed::EdCurve;
use josekit::jwk::{Jwk, JwkSet};
use josekit::jws::{self, JwsHeader, JwsSigner, JwsVerifier};
use josekit::jwt::{self, JwtPayload, JwtPayloadValidator};
use procura_interop::{Cluster, OidcProvider, TokenShape, installed, source};
use procura_jwks::Timestamp;
use procura_tests::{
    Exchange, LocalSetup, Output, Server, claims_of, eventually, http_client, run, run_with_input,
};
use serde_json::{Value, json};
use tokio::process::Command;

const BILLING: &str = "agent-facade:demo/billing";
const OUR_ALGORITHMS: [&str; 3] = ["ES256", "EdDSA", "RS256"];
const THEIR_ALGORITHMS: [&str; 6] = ["ES256", "ES384", "EdDSA", "RS256", "RS512", "PS256"];
const USER: &str = "auth0|Zoë \"山田\"";

const ACCOUNTS: &str = "---
{apiVersion: v1, kind: Namespace, metadata: {name: demo}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: support-facade, namespace: demo}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: demo}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: public-issuer}
subjects: [{kind: Group, name: 'system:unauthenticated'}]
roleRef: {kind: ClusterRole, name: 'system:service-account-issuer-discovery'}
";

fn to_billing(actor_token: &str, subject_token: &str) -> Exchange {
    Exchange {
        actor_token: actor_token.to_owned(),
        subject_token: subject_token.to_owned(),
        audience: BILLING.to_owned(),
    }
}

async fn refusal(mint: &Server, actor_token: &str, subject_token: &str) -> Value {
    let outcome = to_billing(actor_token, subject_token).send(mint).await;
    outcome.expect_err("a refusal")["reason"].take()
}

#[tokio::test]
async fn a_real_user_and_a_real_service_account_reach_the_target() {
    let (cluster, provider) = tokio::join!(Cluster::start(), OidcProvider::start());
    cluster.apply(ACCOUNTS).await;
    let setup = LocalSetup::new();
    setup.admit_users_of(provider.issuer());
    let mut command = setup.mint_trusting(&cluster.url(), provider.issuer());
    let mint = Server::start(command.args(["--ca-file", &cluster.ca_file()])).await;

    let support = TokenShape::for_audience("support");
    let user = provider.sign_in(USER, support).await.access_token;
    let actor = cluster
        .token("demo", "support-facade", "procura-mint")
        .await;
    // The API server takes a moment to apply the binding that opens its keys.
    let delegation = eventually("the mint to have the cluster's keys", async || {
        let outcome = to_billing(&actor, &user).send(&mint).await;
        outcome.inspect_err(|refusal| eprintln!("{refusal}")).ok()
    })
    .await;

    let trust = ["--mint", &mint.url("")];
    let identity = setup.verify_at_billing(&delegation, &trust).await.json();
    assert_eq!(identity["origin"], "oidc");
    assert_eq!(identity["endUser"], USER);
    assert_eq!(identity["issuer"], provider.issuer());
    assert_eq!(
        identity["claims"],
        json!({
            "a2a_delegation_actor": "agent:demo/support",
            "a2a_delegation_origin": "oidc",
            "a2a_delegation_depth": "0",
            "a2a_delegation_caller_origin": "client-key",
            "a2a_delegation_caller.a2a_caller": "demo/support",
            "a2a_delegation_caller.role": "editor",
        })
    );

    let pod_default = cluster
        .token("demo", "support-facade", &cluster.url())
        .await;
    assert_eq!(refusal(&mint, &pod_default, &user).await, "invalid_actor");
    let shared = cluster.token("demo", "default", "procura-mint").await;
    assert_eq!(
        refusal(&mint, &shared, &user).await,
        "shared_service_account"
    );
    assert_eq!(refusal(&mint, &user, &user).await, "invalid_actor");
    assert_eq!(refusal(&mint, &actor, &actor).await, "invalid_subject");
}

#[tokio::test]
async fn the_cluster_keeps_its_objects_and_accounts_over_a_restart() {
    let mut cluster = Cluster::start().await;
    cluster.apply(ACCOUNTS).await;
    let kubeconfig = cluster.kubeconfig_of("demo", "support-facade").await;
    cluster.start_api_server().await;

    let mut whoami = cluster.kubectl(&["auth", "whoami", "--kubeconfig", &kubeconfig]);
    let name = run(&mut whoami).await.success();
    assert!(name.contains("system:serviceaccount:demo:support-facade"));
}

#[tokio::test]
async fn a_providers_tokens_are_exchanged_only_for_the_callers_audience() {
    let provider = OidcProvider::start().await;
    let setup = LocalSetup::new();
    setup.admit_users_of(provider.issuer());
    let mut command = setup.mint_trusting(&setup.workloads.flag(), provider.issuer());
    let mint = Server::start(&mut command).await;
    let actor = setup.service_account_token("support");

    for algorithm in ["RS256", "PS256", "ES256", "EdDSA", "Ed25519"] {
        let shape = TokenShape {
            audience: "support",
            lifetime: Duration::from_mins(5),
            algorithm,
        };
        let user = provider.sign_in("alice", shape).await.access_token;
        let delegation = to_billing(&actor, &user).send(&mint).await;
        let claims = claims_of(&delegation.expect(algorithm));
        assert_eq!(claims["sub"], "alice");
        assert_eq!(claims["exp"], claims_of(&user)["exp"]);
    }

    let elsewhere = TokenShape::for_audience("billing");
    let tokens = provider.sign_in("alice", elsewhere).await;
    for token in [tokens.access_token, tokens.id_token] {
        assert_eq!(refusal(&mint, &actor, &token).await, "invalid_subject");
    }

    let support = TokenShape::for_audience("support");
    let machine = provider.client_token(support).await;
    let delegation = to_billing(&actor, &machine).send(&mint).await.unwrap();
    assert_eq!(claims_of(&delegation)["sub"], OidcProvider::CLIENT_ID);
}

/// A running mint, one of its tokens, and that token with another's signature.
async fn our_tokens(setup: &LocalSetup, algorithm: &str) -> (Server, String, String) {
    let mint = Server::start(setup.mint().args(["--algorithm", algorithm])).await;
    let token = setup.delegation(&mint, USER, "support", "billing").await;
    let other = setup.delegation(&mint, "bob", "support", "billing").await;
    let forged = with_signature_of(&token, &other);
    (mint, token, forged)
}

fn with_signature_of(token: &str, other: &str) -> String {
    let (message, _) = token.rsplit_once('.').unwrap();
    let (_, signature) = other.rsplit_once('.').unwrap();
    format!("{message}.{signature}")
}

/// The six claims that any mint's token must have.
fn their_claims(user: &str) -> Value {
    json!({
        "sub": user,
        "act": {"sub": "agent:demo/support"},
        "aud": BILLING,
        "origin": "oidc",
        "del": 1,
        "exp": Timestamp::now().unix() + 600,
    })
}

async fn assert_we_verify(token: &str, forged: &str, jwks: &Value) {
    let setup = LocalSetup::new();
    let trust = ["--jwks", &setup.folder.write("jwks", jwks.to_string())];
    let accepted = setup.verify_at_billing(token, &trust).await;
    assert_eq!(accepted.json()["endUser"], USER, "{jwks} {accepted:?}");
    let refused = setup.verify_at_billing(forged, &trust).await;
    assert_eq!(refused.json()["error"], "invalid delegation token");
}

async fn pyjwt(arguments: &[&str], input: &str) -> Output {
    let mut python = Command::new(installed("pyjwt/bin/python"));
    python.arg(source("pyjwt/peer.py")).args(arguments);
    run_with_input(python.env("no_proxy", "*"), input).await
}

#[tokio::test]
async fn pyjwt_verifies_our_tokens() {
    for algorithm in OUR_ALGORITHMS {
        let setup = LocalSetup::new();
        let (mint, token, forged) = our_tokens(&setup, algorithm).await;
        let jwks_url = mint.url("/.well-known/jwks.json");
        let verify = ["verify", &jwks_url, &mint.url(""), BILLING];

        let claims = pyjwt(&verify, &token).await.json();
        assert_eq!(claims["sub"], USER);
        assert_eq!(claims["act"], json!({"sub": "agent:demo/support"}));
        let refused = pyjwt(&verify, &forged).await;
        assert_eq!(refused.stderr, "InvalidSignatureError\n");
    }
}

#[tokio::test]
async fn we_verify_pyjwts_tokens() {
    for algorithm in THEIR_ALGORITHMS {
        let sign = async |user| {
            let claims = their_claims(user).to_string();
            pyjwt(&["sign", algorithm], &claims).await.json()
        };
        let (signed, other) = tokio::join!(sign(USER), sign("bob"));
        let token = signed["token"].as_str().unwrap();
        let forged = with_signature_of(token, other["token"].as_str().unwrap());
        assert_we_verify(token, &forged, &signed["jwks"]).await;
    }
}

#[tokio::test]
async fn josekit_verifies_our_tokens() {
    for algorithm in OUR_ALGORITHMS {
        let setup = LocalSetup::new();
        let (mint, token, forged) = our_tokens(&setup, algorithm).await;
        let jwks = http_client().get(mint.url("/.well-known/jwks.json"));
        let jwks = JwkSet::from_bytes(jwks.send().await.unwrap().bytes().await.unwrap()).unwrap();
        let header = jwt::decode_header(&token).unwrap();
        let jwk = jwks.get(header.claim("kid").unwrap().as_str().unwrap())[0];
        let verifier: Box<dyn JwsVerifier> = match algorithm {
            "ES256" => Box::new(jws::ES256.verifier_from_jwk(jwk).unwrap()),
            "EdDSA" => Box::new(jws::EdDSA.verifier_from_jwk(jwk).unwrap()),
            _ => Box::new(jws::RS256.verifier_from_jwk(jwk).unwrap()),
        };

        let (claims, header) = jwt::decode_with_verifier(&token, &*verifier).unwrap();
        let mut validator = JwtPayloadValidator::new();
        validator.set_issuer(mint.url(""));
        validator.set_audience(BILLING);
        validator.set_subject(USER);
        validator.validate(&claims).unwrap();
        assert_eq!(header.token_type(), Some("delegation+jwt"));
        assert!(jwt::decode_with_verifier(&forged, &*verifier).is_err());
    }
}

#[tokio::test]
async fn we_verify_josekits_tokens() {
    let p256 = Jwk::generate_ec_key(EcCurve::P256).unwrap();
    let p384 = Jwk::generate_ec_key(EcCurve::P384).unwrap();
    let ed = Jwk::generate_ed_key(EdCurve::Ed25519).unwrap();
    let rsa = Jwk::generate_rsa_key(2048).unwrap();
    let signers: [&dyn JwsSigner; THEIR_ALGORITHMS.len()] = [
        &jws::ES256.signer_from_jwk(&p256).unwrap(),
        &jws::ES384.signer_from_jwk(&p384).unwrap(),
        &jws::EdDSA.signer_from_jwk(&ed).unwrap(),
        &jws::RS256.signer_from_jwk(&rsa).unwrap(),
        &jws::RS512.signer_from_jwk(&rsa).unwrap(),
        &jws::PS256.signer_from_jwk(&rsa).unwrap(),
    ];
    let public = [&p256, &p384, &ed, &rsa].map(|key| key.to_public_key().unwrap());
    let jwks = json!({"keys": public});

    for signer in signers {
        let [token, other] = [USER, "bob"].map(|user| {
            let claims = their_claims(user).as_object().unwrap().clone();
            let claims = JwtPayload::from_map(claims).unwrap();
            jwt::encode_with_signer(&claims, &JwsHeader::new(), signer).unwrap()
        });
        assert_we_verify(&token, &with_signature_of(&token, &other), &jwks).await;
    }
}
