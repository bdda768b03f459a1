//! Verifying a user's or a workload's JWT.

use procura_jwks::{TokenError, UnverifiedToken};
use procura_verify::{ProviderToken, TrustedIssuer};

/// Verifies `token`, parsed from `text`, and waits for fresher keys if it names an unknown one.
pub(crate) async fn verify_provider_token<'a>(
    issuer: &TrustedIssuer,
    token: UnverifiedToken<'a>,
    text: &'a str,
) -> Result<ProviderToken<'a>, TokenError> {
    match issuer.verify(token) {
        Err(error) if error.needs_keys() => {}
        verdict => return verdict,
    }
    // Boxed to keep the usual path's future small.
    Box::pin(issuer.keys().refresh_for(text)).await;
    issuer.verify(UnverifiedToken::parse(text)?)
}
