//! Grants, with which a task goes on calling after its user's token has expired.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use procura_jwks::{Timestamp, UnverifiedToken};
use secrecy::ExposeSecret;

use crate::caller::User;
use crate::{Caller, Client, Grant, MintClient, MintError, Subject, Target};

/// A mint that hangs must not hold up a request whose user has a token that still works.
const PATIENCE: Duration = Duration::from_secs(5);

/// Set once the mint has answered: to `None` if there is no grant that outlasts the token.
pub(crate) type GrantSlot = Arc<OnceLock<Option<Grant>>>;

impl Client {
    /// The caller to use for the whole of a task that may outlast its user's token. Call this when
    /// the request arrives, since only a token that is still valid gets a grant.
    ///
    /// It asks the mint only if the agent is annotated `procura/max-task-duration`. If the mint
    /// gives no grant, that is logged, and calls work for as long as the token does.
    ///
    /// ```no_run
    /// # use procura_client::{CallError, Client};
    /// # async fn audit_the_accounts() {}
    /// # async fn task(client: &Client, identity: &procura_verify::Identity) -> Result<(), CallError> {
    /// let user = client.long_task(identity).await;
    /// audit_the_accounts().await;
    /// client.call(&user, "a2a__billing__refund", "Refund order 42").await?;
    /// # Ok(()) }
    /// ```
    pub async fn long_task(&self, caller: impl Into<Caller>) -> Caller {
        let caller = caller.into();
        if let (Some(mint), Some(_)) = (&self.0.outbound.mint, self.max_task_duration()) {
            caller.fetch_grant(mint).await;
        }
        caller
    }

    /// The agent's annotation, if it has a target to delegate to.
    pub(crate) fn max_task_duration(&self) -> Option<Duration> {
        let targets = self.0.toolbox.agents.iter().map(|agent| &agent.target);
        let delegated = targets.filter(|target| target.audience.is_some());
        delegated
            .filter_map(|target| target.max_task_duration)
            .max()
    }
}

impl Caller {
    /// What to exchange for each request of a call to `target`, however long its task runs.
    pub(crate) async fn subject_for(
        &self,
        target: &Target,
        mint: &MintClient,
    ) -> Result<Subject, MintError> {
        if target.max_task_duration.is_some() {
            self.fetch_grant(mint).await;
            if let Some(grant) = self.grant() {
                return Ok(Subject::Grant(grant.clone()));
            }
        }
        self.subject()
    }

    pub(crate) fn grant(&self) -> Option<&Grant> {
        self.grant_slot.get()?.as_ref()
    }

    /// Read unverified: it only decides how long to try, and the mint checks the token itself.
    pub(crate) fn token_expiry(&self) -> Option<Timestamp> {
        if let User::Inbound(identity) = self.user()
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

    async fn fetch_grant(&self, mint: &MintClient) {
        if self.grant_slot.get().is_some() || self.is_at_last_hop() {
            return;
        }
        // An assertion never expires, so it needs none.
        let Ok(subject @ Subject::Token(_)) = self.subject() else {
            return;
        };
        let answer = tokio::time::timeout(PATIENCE, Box::pin(mint.grant(&subject))).await;
        let silence = |_| Err(MintError::Unavailable(format!("no answer in {PATIENCE:?}")));
        let grant = match answer.unwrap_or_else(silence) {
            Ok(grant) => Some(grant).filter(|grant| Some(grant.expires_at()) > self.token_expiry()),
            Err(error) => {
                tracing::warn!(%error, "no grant: calls for this user end with their token");
                if error.reason().is_none() {
                    return;
                }
                None
            }
        };
        self.grant_slot.get_or_init(|| grant);
    }

    fn is_at_last_hop(&self) -> bool {
        matches!(self.user(), User::Inbound(identity)
            if identity.delegation().is_some_and(|delegation| delegation.hops() == 1))
    }
}
