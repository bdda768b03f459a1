//! An identity provider that signs whatever a test asks for.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use procura_jwks::{Algorithm, KeySet, Signer, SigningKey, Timestamp, sign_token};
use serde_json::{Value, json};

use crate::Folder;

/// A signing key, with its public key set in a file.
pub struct Issuer {
    name: String,
    key: SigningKey,
    jwks_file: String,
}

impl Issuer {
    /// An ES256 issuer whose `iss` is `name`.
    pub fn new(folder: &Folder, name: &str) -> Self {
        Self::with_algorithm(folder, name, Algorithm::Es256)
    }

    /// An issuer whose `iss` is `name`.
    pub fn with_algorithm(folder: &Folder, name: &str, algorithm: Algorithm) -> Self {
        let key = SigningKey::generate(algorithm).expect("a key");
        let public = key.public_key();
        let jwks_file = folder.write(
            &format!("issuers/{}.jwks", public.key_id()),
            KeySet::new([public.clone()]).to_json(),
        );
        Self {
            name: name.to_owned(),
            key,
            jwks_file,
        }
    }

    /// Its `iss`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path of its key set.
    pub fn jwks_file(&self) -> &str {
        &self.jwks_file
    }

    /// `ISS=JWKS`, for `--trusted-issuer` or `--workload-issuer`.
    pub fn flag(&self) -> String {
        format!("{}={}", self.name, self.jwks_file)
    }

    /// A JWT with these claims, over a default `iss`, `iat` and `exp` (an hour from now).
    /// A null claim is left out.
    pub fn sign(&self, claims: Value) -> String {
        let now = Timestamp::now().unix();
        let Value::Object(mut claims) = claims else {
            panic!("claims are an object");
        };
        let defaults = [
            ("iss", json!(self.name)),
            ("iat", json!(now)),
            ("exp", json!(now + 3600)),
        ];
        for (name, value) in defaults {
            claims.entry(name).or_insert(value);
        }
        claims.retain(|_, value| !value.is_null());
        let payload = Value::Object(claims).to_string();
        sign_token(&self.key, "JWT", payload.as_bytes()).expect("a signature")
    }
}

/// A JWT's claims, unverified.
pub fn claims_of(token: &str) -> Value {
    let payload = token.split('.').nth(1).expect("a JWT");
    let payload = URL_SAFE_NO_PAD.decode(payload).expect("base64url");
    serde_json::from_slice(&payload).expect("JSON")
}
