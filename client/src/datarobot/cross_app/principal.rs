//! The calling agent's identity at Okta, and its `private_key_jwt` assertions.

use std::sync::Arc;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeyPairComponents, PublicKeyComponents};
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_PAD_INDIFFERENT;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_NO_PAD};
use procura_verify::Timestamp;
use serde_json::{Value, json};
use url::Url;

use crate::ConfigError;

const ASSERTION_LIFE_SECONDS: i64 = 60;

#[derive(Clone, Debug)]
pub(in crate::datarobot) struct Principal {
    id: String,
    key_id: Option<String>,
    key: Arc<KeyPair>,
}

impl Principal {
    /// `private_jwk` is an RSA key as JSON, or that JSON in base64.
    pub(in crate::datarobot) fn new(id: String, private_jwk: &str) -> Result<Self, ConfigError> {
        let invalid =
            |cause: &str| ConfigError(format!("private_jwk (IDP_AGENT_PRIVATE_KEY_JWK) {cause}"));
        let unwrapped: String = private_jwk.split_whitespace().collect();
        let decoded = STANDARD_PAD_INDIFFERENT.decode(unwrapped);
        let jwk: Value = serde_json::from_slice(decoded.as_deref().unwrap_or(private_jwk.as_ref()))
            .map_err(|_| invalid("is not JSON or base64 of JSON"))?;
        let number = |name: &str| {
            let bytes = jwk[name]
                .as_str()
                .and_then(|n| URL_SAFE_PAD_INDIFFERENT.decode(n).ok());
            bytes.ok_or_else(|| invalid(&format!("is not an RSA private key: it has no `{name}`")))
        };
        let components = KeyPairComponents {
            public_key: PublicKeyComponents {
                n: number("n")?,
                e: number("e")?,
            },
            d: number("d")?,
            p: number("p")?,
            q: number("q")?,
            dP: number("dp")?,
            dQ: number("dq")?,
            qInv: number("qi")?,
        };
        let key = KeyPair::from_components(&components)
            .map_err(|cause| invalid(&format!("is not a usable RSA key: {cause}")))?;
        let key_id = jwk["kid"].as_str().map(str::to_owned);
        Ok(Self {
            id,
            key_id,
            key: Arc::new(key),
        })
    }

    /// A proof of this principal, for one request to `url`.
    pub(super) fn assertion(&self, url: &Url) -> Result<String, &'static str> {
        let mut header = json!({"alg": "RS256", "typ": "JWT"});
        if let Some(key_id) = &self.key_id {
            header["kid"] = json!(key_id);
        }
        let now = Timestamp::now().unix();
        let claims = json!({
            "iss": self.id,
            "sub": self.id,
            "aud": url.as_str(),
            "iat": now,
            "exp": now + ASSERTION_LIFE_SECONDS,
            "jti": uuid::Uuid::new_v4().to_string(),
        });
        let signed = [header, claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &SystemRandom::new(),
                signed.as_bytes(),
                &mut signature,
            )
            .map_err(|_| "the client assertion could not be signed")?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}
