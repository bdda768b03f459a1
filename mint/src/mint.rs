use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use procura_jwks::{Clock, KeySet, Timestamp};
use procura_verify::{AgentName, DELEGATION_TOKEN_TYPE, MAX_DELEGATION_BYTES};
use prometheus_client::registry::Registry;

use crate::audit::Trail;
use crate::claims::{Actors, Payload, unique_id};
use crate::metrics::Metrics;
use crate::request::{TokenRequest, TokenType, Wanted};
use crate::rules::{Permit, Rules};
use crate::subject::Subject;
use crate::verification::SubjectVerifier;
use crate::{Caller, Issued, Reason, Refusal, SigningKeys, WorkloadAuthenticator, assertion};

/// Issues delegation tokens. It keeps no state but its keys, and clones share them.
#[derive(Clone)]
pub struct Mint(Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) issuer: String,
    pub(crate) rules: Rules,
    pub(crate) workloads: Box<dyn WorkloadAuthenticator>,
    pub(crate) subjects: SubjectVerifier,
    pub(crate) keys: Box<dyn SigningKeys>,
    pub(crate) clock: Clock,
    pub(crate) metrics: Metrics,
}

impl Mint {
    pub(crate) fn new(parts: Parts) -> Self {
        Self(Arc::new(parts))
    }

    /// The `iss` of its tokens.
    pub fn issuer(&self) -> &str {
        &self.0.issuer
    }

    /// The public keys that verify its tokens.
    pub fn key_set(&self) -> KeySet {
        self.0.keys.published().keys().unwrap_or_default()
    }

    /// Whether its directory is complete.
    pub fn is_ready(&self) -> bool {
        self.0.rules.directory.is_ready()
    }

    /// Adds its metrics to a registry of your own.
    pub fn register_metrics(&self, registry: &mut Registry) {
        self.0.metrics.register(registry);
    }

    /// Answers an RFC 8693 token exchange, given as the body of its form, and logs one audit
    /// event. This is `POST /token` without the HTTP.
    pub async fn exchange(&self, form: &[u8]) -> Result<Issued, Refusal> {
        let (started, mut trail) = (Instant::now(), Trail::default());
        let outcome = self.0.exchange(form, &mut trail).await;
        self.0.record(&trail, outcome.as_ref());
        self.0.metrics.time_exchange(started.elapsed());
        outcome
    }

    /// Accounts for an exchange that was refused before its form could be read.
    pub(crate) fn record_unread(&self, refusal: Refusal) -> Refusal {
        self.0.record(&Trail::default(), Err(&refusal));
        refusal
    }
}

impl Parts {
    async fn exchange(&self, form: &[u8], trail: &mut Trail) -> Result<Issued, Refusal> {
        let request = TokenRequest::parse(form)?;
        let Wanted::Token(target) = &request.wanted;
        trail.target = Some(target.clone());

        // The caller comes first, so that strangers learn nothing of users or agents.
        let caller = self.identify(&request.actor_token).await?;
        trail.caller = Some(caller.name.clone());

        let subject = trail.subject.insert(match request.subject_type {
            TokenType::Jwt => self
                .subjects
                .verify(&request.subject_token)
                .await
                .map_err(Refusal::of_subject)?,
            TokenType::UnsignedJson => {
                assertion::read(&request.subject_token, &caller.name)?.into()
            }
        });

        let now = self.clock.now();
        let permit = self.rules.permit_token(&caller, subject, target, now)?;
        self.sign(&caller.name, subject, target, &permit, now)
    }

    async fn identify(&self, actor_token: &str) -> Result<Caller, Refusal> {
        let account = self.workloads.authenticate(actor_token, self.clock.now());
        self.rules
            .identify(&account.await.map_err(Refusal::of_actor)?)
    }

    fn sign(
        &self,
        caller: &AgentName,
        subject: &Subject,
        target: &AgentName,
        permit: &Permit,
        now: Timestamp,
    ) -> Result<Issued, Refusal> {
        let cannot_sign = |error| Reason::Unavailable.because(error);
        let id = unique_id().map_err(cannot_sign)?;
        let payload = Payload {
            iss: &self.issuer,
            sub: &subject.user.name,
            aud: &target.audience(),
            act: Some(Actors {
                latest: caller,
                earlier: &subject.actors,
            }),
            origin: &subject.user.origin,
            del: permit.hops(),
            iat: now,
            exp: permit.expires_at(),
            jti: &id,
            txn: subject.transaction.as_deref().unwrap_or(&id),
            sub_iss: subject.user.issuer.as_deref(),
            sub_scope: subject.user.scope.as_deref(),
        };
        let token = payload
            .sign(&*self.keys.signer(), DELEGATION_TOKEN_TYPE)
            .map_err(cannot_sign)?;
        if token.len() > MAX_DELEGATION_BYTES {
            return Err(Reason::InvalidSubject.because(format_args!(
                "with this user and chain of agents the token would pass the limit of {} KiB",
                MAX_DELEGATION_BYTES / 1024
            )));
        }
        Ok(Issued {
            token,
            id,
            hops: permit.hops(),
            expires_in: permit.expires_at().since(now),
        })
    }

    fn record(&self, trail: &Trail, outcome: Result<&Issued, &Refusal>) {
        trail.log(outcome);
        match outcome {
            Ok(_) => self.metrics.count_issued("token"),
            Err(refusal) => self.metrics.count_refused(refusal.reason().as_str()),
        }
    }
}

impl fmt::Debug for Mint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mint")
            .field("issuer", &self.issuer())
            .finish_non_exhaustive()
    }
}
