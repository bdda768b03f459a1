//! Tokens and key sets written out by hand, so that tests can write wrong ones.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use procura_jwks::{Algorithm, KeySet, KeySource, Signer, SigningKey, TokenError, UnverifiedToken};
use serde_json::{Value, json};

pub(crate) fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn decode(text: &Value) -> Vec<u8> {
    URL_SAFE_NO_PAD.decode(text.as_str().unwrap()).unwrap()
}

pub(crate) fn new_key() -> SigningKey {
    SigningKey::generate(Algorithm::Es256).unwrap()
}

pub(crate) fn jwk(key: &SigningKey) -> Value {
    serde_json::to_value(key.public_key()).unwrap()
}

/// `object` with these members set, or removed where they are null.
pub(crate) fn with(mut object: Value, changes: Value) -> Value {
    let members = object.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    object
}

pub(crate) fn source(keys: &[Value]) -> KeySource {
    let document = json!({ "keys": keys }).to_string();
    KeySource::fixed(KeySet::from_json(document.as_bytes()).unwrap())
}

pub(crate) fn assemble(header: &str, payload: &str, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let signed = format!("{}.{}", encode(header), encode(payload));
    format!("{signed}.{}", encode(sign(signed.as_bytes())))
}

pub(crate) fn sign_raw(key: &SigningKey, header: &str, payload: &str) -> String {
    assemble(header, payload, |message| key.sign(message).unwrap())
}

pub(crate) fn token(key: &SigningKey) -> String {
    procura_jwks::sign_token(key, "JWT", br#"{"sub":"alice"}"#).unwrap()
}

pub(crate) fn verify(token: &str, keys: &KeySource) -> Result<(), TokenError> {
    UnverifiedToken::parse(token)?.verify(keys).map(drop)
}

/// `accepted`, or the refusal's reason.
pub(crate) fn verdict(token: &str, keys: &KeySource) -> &'static str {
    verify(token, keys).map_or_else(|error| error.reason(), |()| "accepted")
}
