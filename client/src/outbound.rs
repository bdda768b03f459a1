//! What every request to an agent passes through: policy, the credential and the delegation token.
//!
//! Nothing here knows what the request says, so a proxy can send its own requests the same way.

use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use procura_a2a::{Card, Request};
use procura_verify::{AgentName, Refusal, header};
use reqwest::Response;
use serde_json::Value;

use crate::transport::{Redirects, Transport, read_body, with_body};
use crate::{Caller, DelegationToken, Failure, MintClient, Subject, Target};

#[derive(Clone)]
pub(crate) struct Outbound {
    pub(crate) transport: Transport,
    pub(crate) mint: Option<MintClient>,
    #[cfg(feature = "policy")]
    pub(crate) policies: Option<procura_policy::Policies>,
}

/// A call that is yet to be allowed.
pub(crate) struct Intent<'a> {
    pub(crate) caller: &'a Caller,
    pub(crate) target: &'a Target,
    pub(crate) card: &'a Card,
    /// What policy sees as `tool.name`, `headers` and `body`.
    #[cfg_attr(not(feature = "policy"), expect(dead_code))]
    pub(crate) tool: &'a str,
    #[cfg_attr(not(feature = "policy"), expect(dead_code))]
    pub(crate) headers: &'a HeaderMap,
    #[cfg_attr(not(feature = "policy"), expect(dead_code))]
    pub(crate) arguments: &'a (dyn Fn() -> Value + Sync),
}

/// An allowed call. It is the only way to send to an agent, and serves all of the call's requests.
pub(crate) struct Permit<'a> {
    transport: &'a Transport,
    caller: &'a Caller,
    target: &'a Target,
    card: &'a Card,
    injected: HeaderMap,
    delegation: Option<Delegation<'a>>,
}

/// How one call gets its delegation tokens.
pub(crate) struct Delegation<'a> {
    mint: &'a MintClient,
    subject: Subject,
    audience: &'a AgentName,
}

impl Delegation<'_> {
    pub(crate) async fn token(&self) -> Result<DelegationToken, Failure> {
        Ok(self.mint.exchange(&self.subject, self.audience).await?)
    }
}

impl Outbound {
    pub(crate) async fn permit<'a>(&'a self, intent: &Intent<'a>) -> Result<Permit<'a>, Failure> {
        let &Intent {
            caller,
            target,
            card,
            ..
        } = intent;
        let delegation = match (&self.mint, &target.audience) {
            (Some(mint), Some(audience)) => Some(Delegation {
                mint,
                subject: caller.subject_for(target, mint).await?,
                audience,
            }),
            _ => None,
        };
        let injected = HeaderMap::new();
        #[cfg(feature = "policy")]
        let injected = match &self.policies {
            Some(policies) => {
                crate::policies::decide(policies, intent, delegation.as_ref()).await?
            }
            None => injected,
        };
        Ok(Permit {
            transport: &self.transport,
            caller,
            target,
            card,
            injected,
            delegation,
        })
    }
}

impl Permit<'_> {
    /// Sends `request`, whose URL the configuration must vouch for. Any status is a response.
    pub(crate) async fn send(&self, request: &Request) -> Result<Response, Failure> {
        let mut added = self.injected.clone();
        let credential = &self.target.credential;
        if let Some(value) = credential
            .authorization(self.caller, Some(self.card), &request.url)
            .await?
        {
            added.insert(AUTHORIZATION, value);
        }
        let Some(delegation) = &self.delegation else {
            return self
                .transport
                .send(request, &added, Redirects::SameOrigin)
                .await;
        };

        let mut is_retry = false;
        loop {
            let token = delegation.token().await?;
            added.insert(header::DELEGATION, token.header_value().clone());
            let mut response = self
                .transport
                .send(request, &added, Redirects::Never)
                .await?;
            if response.status() != StatusCode::UNAUTHORIZED {
                return Ok(response);
            }
            let body = read_body(&mut response).await?;
            // This refusal comes before the agent sees the message, so sending again is safe. A body
            // that only quotes it may come from an agent whose own onward call failed halfway.
            let token_refused = body.trim_ascii() == Refusal::INVALID_DELEGATION.as_bytes();
            if token_refused {
                delegation
                    .mint
                    .forget(&delegation.subject, delegation.audience, &token)
                    .await;
            }
            if is_retry || !token_refused {
                return Ok(with_body(response, body));
            }
            is_retry = true;
        }
    }
}
