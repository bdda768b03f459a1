//! RFC 7662: a target asks whether a token that it was given still stands.

use crate::audit::Trail;
use crate::mint::Parts;
use crate::{Caller, Mint, Refusal};

impl Mint {
    /// Whether `token` is a valid delegation token for the agent that `service_account_token`
    /// identifies, and the directory still allows its every hop. This is `POST /introspect`
    /// without the HTTP. Only the audit log says why a token is inactive.
    ///
    /// # Errors
    ///
    /// If the asking agent cannot be identified.
    pub async fn introspect(
        &self,
        service_account_token: &str,
        token: &str,
    ) -> Result<bool, Refusal> {
        let mut trail = Trail::default();
        let (answer, fault) = match self.0.identify(service_account_token).await {
            Ok(target) => {
                let fault = self.0.confirm(&target, token, &mut trail).await.err();
                (Ok(fault.is_none()), fault)
            }
            Err(refusal) => (Err(refusal.clone()), Some(refusal)),
        };
        let result = match answer {
            Ok(true) => "active",
            Ok(false) => "inactive",
            Err(_) => "refused",
        };
        trail.log_introspection(result, fault.as_ref());
        self.0.metrics.count_introspection(result);
        answer
    }
}

impl Parts {
    async fn confirm(
        &self,
        target: &Caller,
        token: &str,
        trail: &mut Trail,
    ) -> Result<(), Refusal> {
        trail.target = Some(target.name.clone());
        let subject = self
            .subjects
            .verify(token)
            .await
            .map_err(Refusal::of_subject)?;
        self.rules
            .confirm(target, trail.subject.insert(subject), self.clock.now())
    }
}
