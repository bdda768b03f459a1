//! Putting an A2A call to the ToolPolicies.

use http::HeaderMap;
use procura_a2a::Call;
use procura_policy::INBOUND_REGISTRY;
use procura_verify::Identity;

use super::Gate;
use crate::{headers, rejection::Rejection};

impl Gate {
    /// Refuses a denied call, and gives an allowed one its injected headers.
    pub(super) fn apply_policy(
        &self,
        call: &Call,
        identity: &Identity,
        headers: &mut HeaderMap,
    ) -> Result<(), Rejection> {
        let Some(policies) = &self.policies else {
            return Ok(());
        };
        let question =
            procura_policy::Call::new(INBOUND_REGISTRY, call.method().name(), identity, headers);
        let decision = policies.decide(&question, || call.summary());
        headers::replace(headers, decision.into_result().map_err(Rejection::Denied)?);
        Ok(())
    }
}
