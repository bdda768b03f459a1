//! What may name a user.

use procura_jwks::{Claims, TokenError};

/// What [`is_user_name`] asks, in words that complete "must be …".
pub const USER_NAME_RULE: &str = "a string of 1 to 512 bytes with no control characters";

/// Whether `name` may be a token's `sub` or an identity's end user.
pub fn is_user_name(name: &str) -> bool {
    (1..=512).contains(&name.len()) && !name.chars().any(char::is_control)
}

/// A claim that names a user.
pub(crate) fn claim<'a>(claims: &'a Claims, name: &str) -> Result<&'a str, TokenError> {
    let user = claims.required(name)?.as_str();
    user.filter(|user| is_user_name(user))
        .ok_or_else(|| TokenError::invalid_claim(name, USER_NAME_RULE))
}

/// A claim that names a user if it is there.
pub(crate) fn optional_claim<'a>(
    claims: &'a Claims,
    name: &str,
) -> Result<Option<&'a str>, TokenError> {
    claims.get(name).map(|_| claim(claims, name)).transpose()
}
