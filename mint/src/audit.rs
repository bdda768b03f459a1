//! The one event that each exchange logs.

use std::sync::Arc;

use procura_verify::AgentName;

use crate::subject::Subject;
use crate::{Issued, Refusal};

/// The `tracing` target of audit events.
pub const AUDIT_TARGET: &str = "procura_mint::audit";

/// What an exchange had established by the time that it ended.
#[derive(Default)]
pub(crate) struct Trail {
    pub(crate) target: Option<AgentName>,
    pub(crate) caller: Option<AgentName>,
    pub(crate) subject: Option<Arc<Subject>>,
}

impl Trail {
    pub(crate) fn log(&self, outcome: Result<&Issued, &Refusal>) {
        let (issued, refusal) = (outcome.ok(), outcome.err());
        let subject = self.subject.as_deref();
        let user = subject.map(|subject| &subject.user);
        let jti = issued.map(|issued| issued.id.as_str());
        tracing::info!(
            target: AUDIT_TARGET,
            message = if issued.is_some() { "issued" } else { "refused" },
            user = user.map(|user| user.name.as_str()),
            user_issuer = user.and_then(|user| user.issuer.as_deref()),
            origin = user.map(|user| user.origin.as_str()),
            actors = self.actors(),
            target = self.target.as_ref().map(AgentName::as_str),
            del = issued.map(|issued| issued.hops),
            jti,
            txn = subject.and_then(|subject| subject.transaction.as_deref()).or(jti),
            reason = refusal.map(|refusal| refusal.reason().as_str()),
            detail = refusal.map(Refusal::description),
        );
    }

    /// The chain of agents, from the first to the caller.
    fn actors(&self) -> Option<String> {
        let earlier = self
            .subject
            .iter()
            .flat_map(|subject| subject.actors.iter().rev());
        let chain = earlier.chain([self.caller.as_ref()?]).map(AgentName::actor);
        Some(chain.collect::<Vec<_>>().join(","))
    }
}
