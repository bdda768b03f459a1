//! A target and what its card says: the skills, the dialect, and where calls go.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderMap, HeaderValue};
use procura_wire::a2a::{CARD_PATHS, Card, CardAnswer, Dialect, Interface, find_card};
use procura_wire::path::{confine, under};
use url::Url;

use crate::config::{check_base_url, shown};
use crate::credential::{Need, Purpose};
use crate::fingerprint::Fingerprint;
use crate::loads::Loads;
use crate::outbound::{Outbound, Permit};
use crate::target::Location;
use crate::transport::{Transport, get_request, successful_body, within};
use crate::{CallError, Caller, ConfigError, Failure, Target};

const CARD_LIFE: Duration = Duration::from_secs(60);
const CARD_TIMEOUT: Duration = Duration::from_secs(30);

/// A target of one client, with the cards that the client has fetched from it.
pub(crate) struct RemoteAgent {
    pub(crate) target: Target,
    /// The same for two targets only if a conversation with one can continue with the other.
    pub(crate) fingerprint: Fingerprint,
    transport: Transport,
    card_permit: Option<Permit>,
    /// One card, or one for each caller whose own token fetches it.
    cards: Loads<Option<Fingerprint>, Card, Failure>,
}

impl RemoteAgent {
    pub(crate) fn new(target: Target, outbound: &Outbound) -> Result<Self, ConfigError> {
        let url = target.location.direct().map(|(url, _)| url);
        url.map_or(Ok(()), check_base_url)
            .map_err(|cause| ConfigError(format!("the URL of {:?} {cause}", target.name)))?;
        Ok(Self {
            fingerprint: Fingerprint::of(&[&target.name, url.map_or("", Url::as_str)]),
            transport: outbound.transport.to(&target),
            card_permit: outbound.card_permit(&target),
            target,
            cards: Loads::new(),
        })
    }

    /// Reuses the cards of `earlier`, which has the same name, unless the target has moved.
    pub(crate) fn inherit_cards(&mut self, earlier: &Self) {
        if self.target.location.direct() == earlier.target.location.direct() {
            self.cards = earlier.cards.clone();
        }
    }

    /// The error of a call. If the agent may have been redeployed, the next call looks it up again.
    pub(crate) fn failed(&self, cause: Failure) -> CallError {
        if let Location::Source(source) = &self.target.location {
            source.note_failure(&cause);
        }
        let agent = self.target.name.clone();
        CallError::Failed { agent, cause }
    }

    pub(crate) async fn card(&self, caller: &Caller) -> Result<Card, Failure> {
        let own_token = caller
            .access_token()
            .filter(|_| self.target.credential.uses_caller_token());
        match &self.target.location {
            Location::Direct { url, card_path } => {
                let key = own_token.map(|token| Fingerprint::of(&[token]));
                let fetch = || async {
                    let card = self.find_card(own_token, url, card_path.as_deref()).await?;
                    Ok((card, CARD_LIFE))
                };
                self.cards.get(key, fetch).await
            }
            Location::Source(source) => within(self.target.timeout, source.card(own_token)).await,
        }
    }

    /// The interface to call. A card cannot move calls away from a configured URL.
    pub(crate) fn interface(&self, card: &Card) -> Result<Interface, Failure> {
        match (&self.target.location, card.preferred_interface()) {
            (Location::Direct { url, .. }, Some(interface)) => {
                Ok(interface.with_url(confine(&interface.url, url)))
            }
            (Location::Direct { url, .. }, None) if card.interfaces().is_empty() => {
                Ok(Interface::hybrid(url))
            }
            (Location::Source(_), Some(interface)) => Ok(interface.clone()),
            (_, None) => Err(Failure::NoInterface),
        }
    }

    async fn find_card(
        &self,
        caller_token: Option<&str>,
        base: &Url,
        card_path: Option<&str>,
    ) -> Result<Card, Failure> {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        // A server that speaks both versions shows its 0.3 card to those who do not ask.
        Dialect::V1.announce(&mut headers);
        let need = Need {
            url: base,
            purpose: Purpose::Card,
            caller_token,
        };
        match self.target.credential.authorization(need).await {
            // The key may be gone already, since calls no longer need it.
            Err(_) if self.target.keyless.is_some() => {}
            key => headers.extend(key?.map(|value| (AUTHORIZATION, value))),
        }

        let headers = &headers;
        let search = find_card(card_path, |path| async move {
            let body = self.get_card(under(base, path), headers).await;
            let malformed = |cause| Failure::Malformed(format!("{cause}"));
            let card = body.and_then(|body| Card::parse(&body).map_err(malformed));
            (answer_of(&card), (path, card))
        });
        let limit = self.target.timeout.min(CARD_TIMEOUT);
        let timed_out = (
            card_path.unwrap_or(CARD_PATHS[0]),
            Err(Failure::Timeout(limit)),
        );
        let (path, card) = tokio::time::timeout(limit, search)
            .await
            .unwrap_or(timed_out);
        card.map_err(|cause| Failure::Card {
            url: shown(&under(base, path)),
            cause: Box::new(cause),
        })
    }

    async fn get_card(&self, url: Url, headers: &HeaderMap) -> Result<Bytes, Failure> {
        let outcome = self.transport.get(url.clone(), headers).await;
        let (Err(Failure::Unauthorized(_)), Some(permit)) = (&outcome, &self.card_permit) else {
            return outcome;
        };
        let request = get_request(url, headers.clone());
        successful_body(Box::pin(permit.send(&request)).await?).await
    }
}

fn answer_of(outcome: &Result<Card, Failure>) -> CardAnswer {
    match outcome {
        Ok(_) => CardAnswer::Found,
        Err(Failure::Status { status, .. }) => CardAnswer::of_status(*status),
        Err(Failure::Unauthorized(_) | Failure::Malformed(_)) => CardAnswer::Failed,
        Err(_) => CardAnswer::Unreached,
    }
}
