//! The one event that each decision logs.

use std::sync::Arc;

use procura_verify::AgentName;

use crate::subject::Subject;
use crate::{Issued, Refusal};

/// The `tracing` target of audit events.
pub const AUDIT_TARGET: &str = "procura_mint::audit";

/// What a request had established by the time that it ended.
#[derive(Default)]
pub(crate) struct Trail {
    pub(crate) target: Option<AgentName>,
    pub(crate) caller: Option<AgentName>,
    pub(crate) subject: Option<Arc<Subject>>,
}

impl Trail {
    pub(crate) fn log_exchange(&self, outcome: Result<&Issued, &Refusal>) {
        match outcome {
            Ok(issued) => self.log("issued", issued.kind.as_str().into(), Some(issued), None),
            Err(refusal) => self.log("refused", None, None, Some(refusal)),
        }
    }

    pub(crate) fn log_introspection(&self, result: &str, fault: Option<&Refusal>) {
        self.log(result, Some("introspection"), None, fault);
    }

    fn log(
        &self,
        message: &str,
        kind: Option<&str>,
        issued: Option<&Issued>,
        fault: Option<&Refusal>,
    ) {
        let subject = self.subject.as_deref();
        let user = subject.map(|subject| &subject.user);
        let jti = issued.map(|issued| issued.id.as_str());
        tracing::info!(
            target: AUDIT_TARGET,
            message,
            kind,
            user = user.map(|user| user.name.as_str()),
            user_issuer = user.and_then(|user| user.issuer.as_deref()),
            origin = user.map(|user| user.origin.as_str()),
            actors = self.actors(),
            audience = self.target.as_ref().map(AgentName::audience),
            del = issued.map(|issued| issued.hops),
            jti,
            txn = subject.and_then(|subject| subject.transaction.as_deref()).or(jti),
            reason = fault.map(|fault| fault.reason().as_str()),
            detail = fault.map(Refusal::description),
        );
    }

    /// The chain of agents, from the first to the caller.
    fn actors(&self) -> Option<String> {
        let earlier = self
            .subject
            .iter()
            .flat_map(|subject| subject.actors.iter().rev());
        let chain: Vec<_> = earlier.chain(&self.caller).map(AgentName::actor).collect();
        (!chain.is_empty()).then(|| chain.join(","))
    }
}
