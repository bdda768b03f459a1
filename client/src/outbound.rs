//! What every request to an agent passes through: policy, the credential and the delegation token.
//!
//! Nothing here knows what the request says, so a proxy can send its own requests the same way.

use std::mem::take;
use std::pin::pin;

use futures_util::future::{self, select};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use http_body_util::Either;
use parking_lot::Mutex;
use procura_net::until::{CutOff, Until};
use procura_verify::revocation::{Revoked, Watch};
use procura_verify::{LimitExceeded, Refusal, TokenKind};
use procura_wire::a2a::{Card, Request};

use crate::caller::User;
use crate::credential::{Credential, Need, Purpose};
use crate::intent::{Delegation, Exchanged, Intent};
use crate::transport::{Response, Transport, read_body};
use crate::{Caller, DelegationToken, Failure, MintClient, MintError, Target};

#[derive(Clone)]
pub(crate) struct Outbound {
    pub(crate) transport: Transport,
    pub(crate) mint: Option<MintClient>,
    #[cfg(feature = "policy")]
    pub(crate) policies: Option<procura_policy::Policies>,
}

/// An allowed call. It is the only way to send to an agent, and serves all of the call's requests.
pub struct Permit {
    transport: Transport,
    caller: Caller,
    credential: Credential,
    card: Option<Card>,
    injected: HeaderMap,
    delegation: Option<Delegation>,
    /// On the sign-in of a user who came through a verifier.
    watch: Option<Watch>,
    /// The token for its first request, if that has been asked for ahead.
    ready: Mutex<Option<Exchanged>>,
    /// What a policy in audit mode has against the call.
    #[cfg(feature = "policy")]
    pub would_deny: Option<Box<procura_policy::Denial>>,
}

impl Outbound {
    pub(crate) async fn permit(
        &self,
        target: &Target,
        card: Option<&Card>,
        intent: &Intent<'_>,
    ) -> Result<Permit, Failure> {
        let caller = intent.caller;
        if self.mint.is_none() && target.keyless.is_some() && !target.has_key() {
            return Err(Failure::Credential(
                "a call with no key needs a mint to get its token from".into(),
            ));
        }
        let watch = match (&self.mint, &caller.user) {
            (Some(mint), User::Inbound(user)) => {
                user.sign_in().map(|&it| mint.revocations().watch(it))
            }
            _ => None,
        };
        watch
            .iter()
            .try_for_each(Watch::check)
            .map_err(MintError::from)?;
        let delegation = self.delegation(target, caller);
        check_limits(intent, delegation.as_ref())?;
        let injected = HeaderMap::new();
        #[cfg(feature = "policy")]
        let (injected, would_deny) = match &self.policies {
            Some(policies) => {
                crate::policies::decide(policies, intent, delegation.as_ref()).await?
            }
            None => (injected, None),
        };
        Ok(Permit {
            transport: (self.transport.to(target)).carrying_tokens(delegation.is_some()),
            caller: caller.clone(),
            credential: target.credential.clone(),
            card: card.cloned(),
            injected,
            delegation,
            watch,
            ready: Mutex::default(),
            #[cfg(feature = "policy")]
            would_deny,
        })
    }

    /// For the private card of a target that needs no key. The agent asks as itself, so that all its
    /// users can share the card.
    pub(crate) fn card_permit(&self, target: &Target) -> Option<Permit> {
        let delegation = Delegation {
            mint: self.mint.clone()?,
            caller: Caller::itself(),
            audience: target.audience.clone()?,
            keyless: Some(target.keyless?),
            has_key: false,
            uses_grant: false,
        };
        Some(Permit {
            transport: self.transport.to(target).carrying_tokens(true),
            caller: Caller::itself(),
            credential: Credential::None,
            card: None,
            injected: HeaderMap::new(),
            delegation: Some(delegation),
            watch: None,
            ready: Mutex::default(),
            #[cfg(feature = "policy")]
            would_deny: None,
        })
    }

    pub(crate) fn delegation(&self, target: &Target, caller: &Caller) -> Option<Delegation> {
        (self.mint.as_ref().zip(target.audience.as_ref())).map(|(mint, audience)| Delegation {
            mint: mint.clone(),
            caller: caller.clone(),
            audience: audience.clone(),
            keyless: target.keyless,
            has_key: target.has_key(),
            uses_grant: target.max_task_duration.is_some(),
        })
    }
}

/// Limits that could not travel with the call would end here, so such a call is not made.
fn check_limits(intent: &Intent<'_>, delegation: Option<&Delegation>) -> Result<(), LimitExceeded> {
    let target = delegation.map(|it| &it.audience);
    for limits in intent.caller.limits_at(target) {
        let target = target.ok_or_else(LimitExceeded::with_no_token)?;
        limits.check_target(target)?;
        for operation in intent.operations.iter().filter(|it| it.needs_permit) {
            limits.check(target, &operation.tool, || operation.arguments())?;
            (intent.caller.limits.iter())
                .try_for_each(|own| own.check_aim(target, &operation.tool))?;
        }
    }
    Ok(())
}

impl Permit {
    /// Whether the mint has a say in the call, and the target learns whom it is for.
    pub fn carries_user(&self) -> bool {
        self.delegation.is_some()
    }

    /// Whether the target has a guard to keep users apart. One that takes bearers may have none.
    pub fn reaches_guard(&self) -> bool {
        (self.delegation.as_ref()).is_some_and(|it| it.keyless != Some(TokenKind::Bearer))
    }

    /// Gets the token that its next request will carry, if it carries one.
    pub async fn token(&self) -> Result<Option<DelegationToken>, Failure> {
        let Some(delegation) = &self.delegation else {
            return Ok(None);
        };
        let exchanged = delegation.exchange().await?;
        Ok(Some(self.ready.lock().insert(exchanged).token.clone()))
    }

    /// Sends `request`, whose URL the configuration must vouch for. Any status is a response.
    pub async fn send(&self, request: &Request) -> Result<Response, Failure> {
        let Some(delegation) = &self.delegation else {
            let added = self.with_key(request).await?;
            return self
                .send_until_revoked(request, &added, self.watch.as_ref())
                .await;
        };
        let ready = self.ready.lock().take();
        let mut exchanged = match ready {
            Some(exchanged) => exchanged,
            None => delegation.exchange().await?,
        };
        let (mut may_try_key, mut may_retry) = (delegation.has_key, true);
        loop {
            let Exchanged { token, .. } = &exchanged;
            let mut added = match token.kind() {
                Some(_) => self.injected.clone(),
                None => self.with_key(request).await?,
            };
            added.extend(token.headers(&request.method, request.url.as_str())?);
            let mut response = self
                .send_until_revoked(request, &added, token.watch())
                .await?;
            if response.status() != StatusCode::UNAUTHORIZED {
                return Ok(response);
            }
            let body = read_body(&mut response).await?;
            // These refusals come before the agent sees the message, so sending again is safe. A body
            // that only quotes one may come from an agent whose own onward call failed halfway.
            let is = |refusal: &str| body.trim_ascii() == refusal.as_bytes();
            let is_token_refused = is(Refusal::INVALID_DELEGATION);
            // The target may not know this caller yet, or may be too old for a call with no key.
            let needs_key =
                token.kind().is_some() && (is_token_refused || is(Refusal::UNAUTHORIZED));
            // Or it has dropped the key, while this token dates from before the change.
            let is_key_gone =
                token.kind().is_none() && delegation.keyless.is_some() && is(Refusal::UNAUTHORIZED);
            if is_token_refused || is_key_gone || token.kind() == Some(TokenKind::Bearer) {
                delegation.forget(&exchanged);
            }
            exchanged = if needs_key && take(&mut may_try_key) {
                Box::pin(delegation.exchange_as(None)).await?
            } else if is_key_gone && take(&mut may_retry) {
                Box::pin(delegation.exchange()).await?
            } else if is_token_refused && take(&mut may_retry) {
                let keyless = token.kind().and(delegation.keyless);
                Box::pin(delegation.exchange_as(keyless)).await?
            } else {
                return Ok(response.map(|_| Until::new(Either::Right(body.into()), None)));
            };
        }
    }

    /// Breaks off the request or its reply when the user's sign-in is revoked.
    async fn send_until_revoked(
        &self,
        request: &Request,
        added: &HeaderMap,
        watch: Option<&Watch>,
    ) -> Result<Response, Failure> {
        let sending = pin!(self.transport.send(request, added));
        let Some(watch) = watch else {
            return sending.await;
        };
        let revoked: CutOff = Box::pin(watch.clone().revoked());
        match select(revoked, sending).await {
            future::Either::Left(_) => Err(MintError::from(Revoked).into()),
            future::Either::Right((response, revoked)) => {
                Ok(response?.map(|body| body.with_cut_off(revoked)))
            }
        }
    }

    /// The headers from policy, and the target's own credential.
    async fn with_key(&self, request: &Request) -> Result<HeaderMap, Failure> {
        let need = Need {
            url: &request.url,
            purpose: Purpose::Call(self.card.as_ref()),
            caller_token: self.caller.access_token(),
        };
        let mut added = self.injected.clone();
        added.extend(
            self.credential
                .authorization(need)
                .await?
                .map(|value| (AUTHORIZATION, value)),
        );
        Ok(added)
    }
}
