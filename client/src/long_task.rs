//! Grants, with which a task goes on calling after its user's token has expired.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use procura_jwks::{Timestamp, UnverifiedToken};
use procura_verify::{AgentName, TokenKind};
use secrecy::ExposeSecret;

use crate::caller::{GrantState, User};
use crate::{Caller, DelegationToken, MintClient, MintError, Subject};

/// A mint that hangs must not hold up a request whose user has a token that still works.
const PATIENCE: Duration = Duration::from_secs(5);

impl Caller {
    /// Gets a grant from the mint, and not from the cache. A cached one may have been signed by a
    /// key that is revoked, and could not be replaced once the user's token has expired.
    pub(crate) async fn renew_grant(&self, mint: &MintClient) {
        if let Ok(subject @ Subject::Token(_)) = self.subject() {
            mint.forget_grant(&subject);
        }
        self.fetch_grant(mint).await;
    }

    /// A token for `audience` by way of this caller's grant, and the subject that was exchanged.
    pub(crate) async fn exchange_by_grant(
        &self,
        mint: &MintClient,
        audience: &AgentName,
        keyless: Option<TokenKind>,
    ) -> Result<(Subject, DelegationToken), MintError> {
        let mut may_replace_grant = true;
        loop {
            if matches!(*self.grant_slot.lock(), GrantState::Unanswered) {
                self.fetch_grant(mint).await;
            }
            let subject = match &*self.grant_slot.lock() {
                GrantState::Held(grant) => Subject::Grant(grant.clone()),
                _ => self.subject()?,
            };
            let is_grant = matches!(subject, Subject::Grant(_));
            let subject = self.limit(subject);
            match mint.token(&subject, audience, keyless).await {
                // Such as a grant whose signing key has been revoked.
                Err(error)
                    if may_replace_grant
                        && is_grant
                        && matches!(
                            error.reason(),
                            Some("invalid_subject" | "grant_not_allowed")
                        )
                        && self.token_expiry() > Some(Timestamp::now()) =>
                {
                    mint.forget_grant(&self.subject()?);
                    *self.grant_slot.lock() = GrantState::Unanswered;
                    may_replace_grant = false;
                }
                outcome => return Ok((subject, outcome?)),
            }
        }
    }

    /// When its grant ends, if it has one.
    #[doc(hidden)]
    pub fn grant_expiry(&self) -> Option<Timestamp> {
        match &*self.grant_slot.lock() {
            GrantState::Held(grant) => Some(grant.expires_at),
            _ => None,
        }
    }

    /// Read unverified: it only decides how long to try, and the mint checks the token itself.
    #[doc(hidden)]
    pub fn token_expiry(&self) -> Option<Timestamp> {
        if let User::Inbound(identity) = &self.user
            && let Some(expiry) = identity.expires_at()
        {
            return Some(expiry);
        }
        let Ok(Subject::Token(token)) = self.subject() else {
            return None;
        };
        let token = UnverifiedToken::parse(token.expose_secret()).ok()?;
        Some(token.unverified_claims().validity().ok()?.expires_at)
    }

    /// Waits for the mint's answer, unless it gave none the last time.
    async fn fetch_grant(&self, mint: &MintClient) {
        // An assertion never expires, so it needs none.
        let Ok(subject @ Subject::Token(_)) = self.subject() else {
            return;
        };
        if self.hops() == Some(0) {
            return;
        }
        let asking = Box::pin(self.clone().ask_for_grant(mint.clone(), subject));
        if mint.is_silent().load(Relaxed) {
            tokio::spawn(asking);
        } else {
            asking.await;
        }
    }

    async fn ask_for_grant(self, mint: MintClient, subject: Subject) {
        let answer = tokio::time::timeout(PATIENCE, mint.grant(&subject)).await;
        let silence = |_| Err(MintError::Unavailable(format!("no answer in {PATIENCE:?}")));
        let answer = answer.unwrap_or_else(silence);
        let is_silent = matches!(answer, Err(MintError::Unavailable(_)));
        mint.is_silent().store(is_silent, Relaxed);
        if let Err(error) = &answer {
            tracing::warn!(%error, "no grant: calls for this user end with their token");
        }
        let mut state = self.grant_slot.lock();
        match answer {
            Ok(grant) if Some(grant.expires_at) > self.token_expiry() => {
                *state = GrantState::Held(grant);
            }
            Err(error) if error.reason().is_none() => {}
            // A running task keeps its grant when a later request comes with an expired token.
            _ if matches!(*state, GrantState::Held(_)) => {}
            _ => *state = GrantState::Refused,
        }
    }

    /// The `del` of the delegation that it came with.
    pub(crate) fn hops(&self) -> Option<u64> {
        match &self.user {
            User::Inbound(identity) => Some(identity.delegation()?.claims().del),
            _ => None,
        }
    }
}
