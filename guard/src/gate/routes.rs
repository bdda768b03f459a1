//! Learning the agent's A2A routes from its card.
//!
//! The card is read when a request needs it, so the guard runs no task of its own and starts while
//! the agent is down. Nothing of a caller's request goes into that read.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use http::{Extensions, HeaderMap, request::Parts};
use procura_a2a::{Card, Dialect, Route, Routes};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{Agent, Gate, card::says_no_card};
use crate::rejection::Rejection;

const CARD_TIMEOUT: Duration = Duration::from_secs(5);

/// How old the routes may be when a stale answer would let a request through or turn it away.
const FRESH: Duration = Duration::from_secs(1);

pub(crate) struct RouteTable {
    configured: Routes,
    /// Whether the operator has said where the agent's routes are.
    has_given_paths: bool,
    current: ArcSwap<Learned>,
    reading: Mutex<()>,
}

pub(super) struct Learned {
    pub(super) routes: Routes,
    /// When the last read ended, and why it failed if it did.
    read: Option<(Instant, Option<String>)>,
    /// Why the agent's card, which may name more routes, was of no use.
    unreadable: Option<String>,
}

/// What an agent that is up answers when asked for its card.
enum Answer {
    Card(Card),
    NoCard,
    Unreadable(String),
}

impl RouteTable {
    pub(crate) fn new(configured: Routes, has_given_paths: bool) -> Self {
        Self {
            current: ArcSwap::from_pointee(Learned {
                routes: configured.clone(),
                read: None,
                unreadable: None,
            }),
            configured,
            has_given_paths,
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
        let learned = self.fresh_routes(agent).await?;
        match &learned.unreadable {
            _ if learned.routes.reserves(path) => Ok(false),
            Some(cause) if !self.routes.has_given_paths => Err(Rejection::UnreadableCard(format!(
                "its card cannot be read ({cause}), so no path is open until it can, or until \
                 --rpc-path or --rest-prefix says where its A2A routes are"
            ))),
            _ => Ok(true),
        }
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
            Ok(Answer::Card(card)) => {
                let mut routes = self.routes.configured.clone();
                routes.learn(card);
                routes
            }
            _ => previous.routes.clone(),
        };
        let (failure, unreadable) = match card {
            Err(cause) => (Some(cause), None),
            Ok(Answer::Unreadable(cause)) => (None, Some(cause)),
            Ok(_) => (None, None),
        };
        Learned {
            routes,
            read: Some((Instant::now(), failure)),
            unreadable,
        }
    }

    async fn read_card(&self, agent: &dyn Agent) -> Result<Answer, String> {
        let mut headers = HeaderMap::new();
        Dialect::V1.announce(&mut headers);
        let reply = self.fetch_card(agent, headers, Extensions::new()).await;
        let reply = reply.map_err(|rejection| match rejection {
            Rejection::AgentDown(cause) => cause,
            other => other.to_string(),
        })?;
        let (status, body) = (reply.status(), reply.body());
        let refusal = || format!("asked for its card, it answered {status}");
        // A catch-all route gives a page for any path.
        let is_json_object = || body.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'{');
        Ok(match Card::parse(body) {
            _ if status.is_server_error() => return Err(refusal()),
            _ if says_no_card(status) => Answer::NoCard,
            _ if !status.is_success() => Answer::Unreadable(refusal()),
            Ok(card) => Answer::Card(card),
            Err(invalid) if is_json_object() => Answer::Unreadable(invalid.to_string()),
            Err(_) => Answer::NoCard,
        })
    }
}
