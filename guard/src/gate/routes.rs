//! Learning the agent's A2A routes from its card.
//!
//! The card is read when a request needs it, so the guard runs no task of its own and starts while
//! the agent is down. Nothing of a caller's request goes into that read.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use http::{HeaderMap, HeaderValue, request::Parts};
use procura_a2a::{Card, Route, Routes};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{Agent, Gate};
use crate::rejection::Rejection;

const CARD_TIMEOUT: Duration = Duration::from_secs(5);

/// How old the routes may be when a stale answer would let a request through or turn it away.
pub(super) const FRESH: Duration = Duration::from_secs(1);

pub(crate) struct RouteTable {
    configured: Routes,
    current: ArcSwap<Learned>,
    reading: Mutex<()>,
}

pub(super) struct Learned {
    pub(super) routes: Routes,
    /// When the last read ended, and why it failed if it did.
    read: Option<(Instant, Option<String>)>,
}

impl RouteTable {
    pub(crate) fn new(configured: Routes) -> Self {
        Self {
            current: ArcSwap::from_pointee(Learned {
                routes: configured.clone(),
                read: None,
            }),
            configured,
            reading: Mutex::default(),
        }
    }
}

impl Gate {
    /// The route of an A2A call, and the routes to inspect it by.
    pub(super) async fn resolve(
        &self,
        agent: &dyn Agent,
        head: &Parts,
    ) -> Result<(Arc<Learned>, Route), Rejection> {
        let find = |learned: Arc<Learned>| {
            let route = learned.routes.resolve(&head.method, head.uri.path())?;
            Some((learned, route))
        };
        let known = self.routes.current.load_full();
        if known.read.is_some()
            && let Some(found) = find(known)
        {
            return Ok(found);
        }
        let refreshed = Box::pin(self.fresh_routes(agent)).await;
        find(self.routes.current.load_full())
            .ok_or_else(|| refreshed.err().unwrap_or(Rejection::UnknownRoute))
    }

    /// Until the agent has said where its A2A routes are, no path can be told apart from them.
    pub(super) async fn is_outside_a2a(
        &self,
        agent: &dyn Agent,
        path: &str,
    ) -> Result<bool, Rejection> {
        Ok(!self.fresh_routes(agent).await?.routes.reserves(path))
    }

    /// Reads the card again unless it was just read. Concurrent callers share one read.
    pub(super) async fn fresh_routes(&self, agent: &dyn Agent) -> Result<Arc<Learned>, Rejection> {
        let asked = Instant::now();
        let _turn = self.routes.reading.lock().await;
        let mut learned = self.routes.current.load_full();
        let is_usable = match &learned.read {
            Some((at, None)) => *at + FRESH > asked,
            Some((at, Some(_))) => *at > asked,
            None => false,
        };
        if !is_usable {
            learned = Arc::new(self.learn(agent, &learned).await);
            self.routes.current.store(Arc::clone(&learned));
        }
        match &learned.read {
            Some((_, Some(failure))) => Err(Rejection::AgentDown(failure.clone())),
            _ => Ok(learned),
        }
    }

    async fn learn(&self, agent: &dyn Agent, previous: &Learned) -> Learned {
        let card = timeout(CARD_TIMEOUT, self.read_card(agent)).await;
        let card = card.unwrap_or_else(|_| Err("it did not send its card in time".into()));
        let routes = match &card {
            Ok(Some(card)) => {
                let mut routes = self.routes.configured.clone();
                routes.learn(card);
                routes
            }
            _ => previous.routes.clone(),
        };
        Learned {
            routes,
            read: Some((Instant::now(), card.err())),
        }
    }

    /// `None` if the agent answers, but has no card.
    async fn read_card(&self, agent: &dyn Agent) -> Result<Option<Card>, String> {
        let mut headers = HeaderMap::new();
        headers.insert("a2a-version", HeaderValue::from_static("1.0"));
        match self.fetch_card(agent, headers).await {
            Ok(reply) if reply.status().is_server_error() => Err(format!(
                "asked for its card, it answered {}",
                reply.status()
            )),
            Ok(reply) if reply.status().is_success() => Ok(Card::parse(reply.body()).ok()),
            Ok(_) => Ok(None),
            Err(Rejection::AgentDown(cause)) => Err(cause),
            Err(other) => Err(other.to_string()),
        }
    }
}
