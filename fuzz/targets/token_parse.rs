//! A token that parses reads as plain base64 and JSON would read it, and has one spelling.

#![no_main]

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use procura_jwks::UnverifiedToken;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(text) = str::from_utf8(input) {
        check(text);
    }
    // Mutations rarely survive base64, so each line is also taken as a part to encode.
    let parts: Vec<_> = (input.splitn(3, |&byte| byte == b'\n'))
        .map(|part| URL_SAFE_NO_PAD.encode(part))
        .collect();
    check(&parts.join("."));
});

fn check(text: &str) {
    let token = match UnverifiedToken::parse(text) {
        Ok(token) => token,
        Err(error) => {
            let message = error.to_string();
            assert!(message.len() < 2048 && !message.contains(['\r', '\n']));
            return;
        }
    };
    let parts: Vec<_> = (text.split('.'))
        .map(|part| URL_SAFE_NO_PAD.decode(part).unwrap())
        .collect();
    let respelled: Vec<_> = parts
        .iter()
        .map(|part| URL_SAFE_NO_PAD.encode(part))
        .collect();
    assert_eq!((parts.len(), respelled.join(".").as_str()), (3, text));

    let payload: Value = serde_json::from_slice(&parts[1]).unwrap();
    assert_eq!(json!(token.unverified_claims()), payload);
    if let Ok(header) = serde_json::from_slice::<Value>(&parts[0]) {
        assert!(header.get("crit").is_none());
        assert_eq!(header["kid"].as_str(), token.key_id());
        assert!(header["alg"] == token.algorithm().name() || header["alg"] == "Ed25519");
    }
}
