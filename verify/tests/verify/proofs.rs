//! Each check of a DPoP proof, and the memory of those that have been used.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{HeaderMap, Method, Uri};
use procura_jwks::{Algorithm, Signer, SigningKey, UnverifiedToken, sign_token, sign_with_own_key};
use procura_test_support::TestClock;
use procura_verify::proof::{Binding, ProofChecker, ProofError, ProofKey};
use procura_verify::{Callers, Credentials, RequestHead, Verifier};
use serde_json::{Value, json};

use crate::support::*;

const URL: &str = "http://billing.test/rpc";

struct Holder {
    key: SigningKey,
    token: String,
    time: TestClock,
    verifier: Verifier,
}

impl Holder {
    fn new() -> Self {
        Self::with(Algorithm::Es256)
    }

    fn with(algorithm: Algorithm) -> Self {
        let (world, time) = (World::new(), TestClock::default());
        let key = SigningKey::generate(algorithm).unwrap();
        let token = world
            .token()
            .claim("cnf", json!({"jkt": key.public_key().thumbprint()}));
        let mut callers = Callers::new([CALLER.parse().unwrap()]);
        callers.url = Some("https://gateway.test/agents/billing/".into());
        let builder = world.builder(Credentials::new().callers(callers));
        Self {
            token: token
                .expires_at(time.now() + Duration::from_hours(1))
                .sign_standalone(),
            verifier: builder.clock(time.clock()).build().unwrap(),
            key,
            time,
        }
    }

    /// A new proof's claims, with these changed, or removed where they are null.
    fn claims(&self, changes: Value) -> Vec<u8> {
        let key = ProofKey::generate().unwrap();
        let model = key
            .prove(&Method::POST, URL, Some(&self.token), self.time.now())
            .unwrap();
        let model = UnverifiedToken::parse(model.to_str().unwrap()).unwrap();
        changed(json!(model.unverified_claims()), changes)
            .to_string()
            .into()
    }

    fn proof(&self, changes: Value) -> String {
        sign_with_own_key(&self.key, "dpop+jwt", &self.claims(changes)).unwrap()
    }

    fn headers(&self, proof: &str) -> HeaderMap {
        let credential = format!("dpop {}", self.token);
        headers(&[
            ("host", "billing.test"),
            ("authorization", &credential),
            ("dpop", proof),
        ])
    }

    fn judge(&self, headers: &HeaderMap) -> String {
        self.judge_at("/rpc?page=2", headers)
    }

    fn judge_at(&self, path: &'static str, headers: &HeaderMap) -> String {
        let uri = Uri::from_static(path);
        let mut request = RequestHead::new(&Method::POST, &uri, headers, None);
        request.public_url = Some("https://public.test");
        let verdict = self.verifier.check_request(request);
        verdict.map_or_else(|refusal| refusal.to_string(), |_| "accepted".into())
    }

    #[track_caller]
    fn assert(&self, proof: &str, expected: &str) {
        let verdict = self.judge(&self.headers(proof));
        assert!(verdict.contains(expected), "{expected:?}: {verdict}");
    }
}

#[test]
fn a_proof_by_any_kind_of_key_is_accepted() {
    for &algorithm in Algorithm::SIGNING {
        let holder = Holder::with(algorithm);
        holder.assert(&holder.proof(json!({})), "accepted");
    }
}

#[test]
fn each_claim_is_checked() {
    let (holder, now) = (Holder::new(), TestClock::START.unix());
    for (changes, expected) in [
        (json!({"nonce": "other claims do no harm"}), "accepted"),
        (json!({"htm": "GET"}), "for the method"),
        (json!({"htm": "post"}), "for the method"),
        (
            json!({"ath": "fUHyO2r2Z3DZ53EsNrWBb0xWXoaNy59IiKCAqksmQEo"}),
            "`ath` is not the hash",
        ),
        (json!({"iat": now - 30}), "accepted"),
        (json!({"iat": now + 30}), "accepted"),
        (json!({"iat": now - 31}), "31 s from"),
        (json!({"iat": now + 31}), "31 s from"),
        (json!({"iat": "now"}), "iat"),
        (json!({"jti": 1}), "jti"),
        (
            json!({"jti": "x".repeat(8192)}),
            "the DPoP proof is refused",
        ),
    ] {
        holder.assert(&holder.proof(changes), expected);
    }
    for claim in ["htm", "htu", "ath", "iat", "jti"] {
        holder.assert(&holder.proof(json!({claim: null})), claim);
    }
}

#[test]
fn the_address_is_built_on_the_host_the_agents_url_or_the_public_url() {
    let holder = Holder::new();
    for htu in [
        "https://billing.test/rpc",
        "HTTP://Billing.Test:80/rpc?other=1#part",
        "https://gateway.test:443/agents/billing/rpc",
        "https://public.test/rpc",
    ] {
        holder.assert(&holder.proof(json!({"htu": htu})), "accepted");
    }
    for htu in [
        "http://billing.test/",
        "http://billing.test/rpc/",
        "http://billing.test:81/rpc",
        "http://billing.test.example/rpc",
        "http://billing.test@other.test/rpc",
        "ftp://billing.test/rpc",
        "/rpc",
        "http://gateway.test/agents/billing/rpc",
        "https://gateway.test/rpc",
        "https://gateway.test/agents/ledger/rpc",
        "https://gateway.test/agents/billings/rpc",
    ] {
        holder.assert(
            &holder.proof(json!({"htu": htu})),
            "not the request's address",
        );
    }
}

#[test]
fn the_agents_url_itself_stands_only_for_the_root() {
    let holder = Holder::new();
    for (rest, path, expected) in [
        ("", "/", "accepted"),
        ("/", "/", "accepted"),
        ("/rpc", "/agents/billing/rpc", "accepted"),
        ("", "/rpc", "not the request's address"),
        ("/rpc", "/", "not the request's address"),
    ] {
        let htu = format!("https://gateway.test/agents/billing{rest}");
        let headers = holder.headers(&holder.proof(json!({"htu": htu})));
        let verdict = holder.judge_at(path, &headers);
        assert!(verdict.contains(expected), "{htu} at {path}: {verdict}");
    }
}

#[test]
fn a_proof_names_its_key_and_is_for_one_token_by_the_standard_hash() {
    // The example in RFC 9449.
    const TOKEN: &str = "Kz~8mXK1EalYznwH-LC-1fBAo.4Ljp~zsPE_NeO.gxU";
    const HASH: &str = "fUHyO2r2Z3DZ53EsNrWBb0xWXoaNy59IiKCAqksmQEo";
    let (holder, uri) = (Holder::new(), Uri::from_static(URL));
    let headers = holder.headers(&holder.proof(json!({"ath": HASH})));
    let thumbprint = &holder.key.public_key().thumbprint();
    let check = |token| {
        let request = RequestHead::new(&Method::POST, &uri, &headers, None);
        let binding = Binding { token, thumbprint };
        ProofChecker::default().check(request, &[URL], Some(binding), holder.time.now())
    };
    assert_eq!(check(TOKEN).unwrap().thumbprint(), thumbprint);
    assert_eq!(check(&holder.token).unwrap_err(), ProofError::OtherToken);
}

#[test]
fn the_header_and_the_signature_are_checked() {
    let holder = Holder::new();
    let (good, claims) = (holder.proof(json!({})), holder.claims(json!({})));
    let header = BASE64_URL_SAFE_NO_PAD
        .decode(good.split('.').next().unwrap())
        .unwrap();
    let header: Value = serde_json::from_slice(&header).unwrap();
    let signed = |changes, key: &SigningKey| {
        let parts = [
            changed(header.clone(), changes).to_string().into(),
            claims.clone(),
        ];
        let text = parts.map(|it| BASE64_URL_SAFE_NO_PAD.encode(it)).join(".");
        format!(
            "{text}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(key.sign(text.as_bytes()).unwrap())
        )
    };
    let (own, thief) = (&holder.key, SigningKey::generate(Algorithm::Es256).unwrap());
    let private = changed(header["jwk"].clone(), json!({"d": "AA"}));
    for (proof, expected) in [
        (signed(json!({}), &thief), "not signed by the key"),
        (
            sign_with_own_key(&thief, "dpop+jwt", &claims).unwrap(),
            "by another key",
        ),
        (sign_token(own, "dpop+jwt", &claims).unwrap(), "the `jwk`"),
        (signed(json!({"jwk": private}), own), "a private key"),
        (signed(json!({"typ": "JWT"}), own), "dpop+jwt"),
        (signed(json!({"typ": null}), own), "dpop+jwt"),
        (
            signed(json!({"alg": "none"}), own),
            "the DPoP proof is refused",
        ),
        (
            signed(json!({"alg": "HS256"}), own),
            "the DPoP proof is refused",
        ),
        (
            signed(json!({"alg": "ES384"}), own),
            "not signed by the key",
        ),
        (String::new(), "exactly one"),
        // None of the refusals has used up its `jti`.
        (signed(json!({}), own), "accepted"),
    ] {
        holder.assert(&proof, expected);
    }
    let twice = and(holder.headers(&good), "dpop", &holder.proof(json!({})));
    assert!(holder.judge(&twice).contains("exactly one"));
    let unknown_request = check(&holder.verifier, holder.headers(&good)).unwrap_err();
    assert!(unknown_request.to_string().contains("method and URI"));
    holder.assert(&good, "accepted");
}

#[test]
fn a_proof_works_once_for_as_long_as_it_is_in_date_and_through_a_reload() {
    let holder = Holder::new();
    let early = json!({"jti": "1", "iat": TestClock::START.unix() + 30});
    holder.assert(&holder.proof(early.clone()), "accepted");
    let reloaded = Credentials::clone(&holder.verifier.credentials()).oidc(oidc());
    holder.verifier.set_credentials(reloaded);
    for _second in 0..=60 {
        // ECDSA signs anew each time, so the text of a replay may differ.
        holder.assert(&holder.proof(early.clone()), "used before");
        holder.assert(&holder.proof(json!({})), "accepted");
        holder.time.pass(Duration::from_secs(1));
    }
    holder.assert(&holder.proof(early), "31 s from");
}
