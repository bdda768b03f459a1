//! A token that Procura accepts, `jsonwebtoken` accepts too, with the same claims, but for the
//! differences that `docs/tokens.md` lists.

#![no_main]

use std::sync::LazyLock;

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use procura_fuzz::{MINT_KEY, call, sign, verifier};
use procura_jwks::{Signer, UnverifiedToken};
use procura_verify::Verifier;
use serde_json::{Value, json};

static VERIFIER: LazyLock<Verifier> = LazyLock::new(verifier);

static PEER: LazyLock<(DecodingKey, Validation)> = LazyLock::new(|| {
    let jwk = serde_json::from_value(json!(MINT_KEY.public_key())).unwrap();
    let mut validation = Validation::new(Algorithm::EdDSA);
    validation.set_required_spec_claims(&["exp", "aud", "sub"]);
    validation.set_audience(&["agent-facade:prod/billing"]);
    // It reads the system clock, which the fuzzer cannot hold still.
    validation.validate_exp = false;
    (DecodingKey::from_jwk(&jwk).unwrap(), validation)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let token = sign(input);
    if VERIFIER.check(&call(&token), None).is_err() {
        return;
    }
    let parsed = UnverifiedToken::parse(&token).unwrap();
    let ours = json!(parsed.unverified_claims());
    let header = input.split(|&byte| byte == b'\n').next().unwrap();
    match jsonwebtoken::decode::<Value>(&token, &PEER.0, &PEER.1) {
        Ok(theirs) => assert_eq!(theirs.claims, ours),
        Err(error) => {
            let header = serde_json::from_slice(header).unwrap();
            assert!(is_a_listed_difference(&header, &ours), "{error}");
        }
    }
});

fn is_a_listed_difference(header: &Value, claims: &Value) -> bool {
    let mut members = header.as_object().unwrap().keys();
    let has_ignored_member = members.any(|name| !["alg", "kid", "typ"].contains(&name.as_str()));
    let is_outside_u64 = |name| {
        let seconds = claims.get(name).and_then(Value::as_f64);
        seconds.is_some_and(|seconds| !(0.0..u64::MAX as f64).contains(&seconds))
    };
    header["alg"] == "Ed25519"
        || has_ignored_member
        || is_outside_u64("exp")
        || is_outside_u64("nbf")
}
