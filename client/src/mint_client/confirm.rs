//! The online check of a verified user, by introspection at the mint.

use std::pin::Pin;
use std::time::Duration;

use procura_verify::{Confirmation, Delegation, UserConfirmer};
use secrecy::ExposeSecret;

use super::MintClient;
use crate::fingerprint::Fingerprint;

/// With the 2 s that the mint may take to see a change, that change applies within 30 s.
const ANSWER_REUSE: Duration = Duration::from_secs(28);
/// Spares a mint that is struggling, and the log, a question on every call.
const SILENCE_REUSE: Duration = Duration::from_secs(2);

impl UserConfirmer for MintClient {
    fn confirm<'a>(
        &'a self,
        delegation: &'a Delegation,
    ) -> Pin<Box<dyn Future<Output = Confirmation> + Send + 'a>> {
        let token = delegation.token();
        let ask = move || async move {
            Ok(match self.introspect(token).await {
                Ok(true) => (Confirmation::Active, ANSWER_REUSE),
                Ok(false) => (Confirmation::Inactive, ANSWER_REUSE),
                Err(error) => {
                    tracing::warn!(%error, "cannot confirm a user, who counts as asserted");
                    (Confirmation::Unanswered, SILENCE_REUSE)
                }
            })
        };
        let key = Fingerprint::of(&[token.expose_secret()]);
        Box::pin(async move {
            let answer = self.confirmations().get(key, ask).await;
            answer.unwrap_or(Confirmation::Unanswered)
        })
    }
}
