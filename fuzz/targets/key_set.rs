//! A key set survives being written and read again, and no other key in it keeps a good one from
//! working or lets a stranger's token in.

#![no_main]

use std::sync::LazyLock;

use procura_fuzz::MINT_KEY;
use procura_jwks::{KeySet, KeySource, Signer, UnverifiedToken, sign_token};
use serde_json::{Value, json};

static TOKEN: LazyLock<String> = LazyLock::new(|| sign_token(&*MINT_KEY, "JWT", b"{}").unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(keys) = KeySet::from_json(input) else {
        return;
    };
    assert_eq!(
        KeySet::from_json(keys.to_json().as_bytes()).as_ref(),
        Ok(&keys)
    );
    assert!(!accepts(keys));

    if let Ok(mut document) = serde_json::from_slice::<Value>(input)
        && let Some(others) = document.get_mut("keys").and_then(Value::as_array_mut)
    {
        others.push(json!(MINT_KEY.public_key()));
        assert!(accepts(
            KeySet::from_json(document.to_string().as_bytes()).unwrap()
        ));
    }
});

fn accepts(keys: KeySet) -> bool {
    let token = UnverifiedToken::parse(&TOKEN).unwrap();
    token.verify(&KeySource::fixed(keys)).is_ok()
}
