//! The calling agent's identity at Okta, and its `private_key_jwt` assertions.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use procura_jwks::{SigningKey, Timestamp, sign_token};
use serde_json::{Value, json};
use url::Url;

use crate::ConfigError;

const ASSERTION_LIFE_SECONDS: i64 = 60;

#[derive(Clone, Debug)]
pub(in crate::datarobot) struct Principal {
    id: String,
    key: Arc<SigningKey>,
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
        let key = SigningKey::from_rsa_jwk(&jwk)
            .map_err(|cause| invalid(&format!("is not usable: {cause}")))?;
        Ok(Self {
            id,
            key: Arc::new(key),
        })
    }

    /// A proof of this principal, for one request to `url`.
    pub(super) fn assertion(&self, url: &Url) -> Result<String, &'static str> {
        let now = Timestamp::now().unix();
        let claims = json!({
            "iss": self.id,
            "sub": self.id,
            "aud": url.as_str(),
            "iat": now,
            "exp": now + ASSERTION_LIFE_SECONDS,
            "jti": uuid::Uuid::new_v4().to_string(),
        });
        sign_token(&*self.key, "JWT", claims.to_string().as_bytes())
            .map_err(|_| "the client assertion could not be signed")
    }
}
