//! When to ask the registry, with which credential, and what to serve when it fails.

mod refresh;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use parking_lot::RwLock;
use procura_wire::a2a::Card;
use tokio::time::Instant;

use super::lookup::{Answer, RegistryError, Source};
use super::settings::Ttl;
use super::store::best_effort;
use super::{CardId, CardStore, StoredCard};
use crate::fingerprint::Fingerprint;
use crate::loads::Loads;

const COOLDOWN_MILLIS: std::ops::RangeInclusive<u64> = 30_000..=60_000;
/// While calls to an agent keep failing, its card is looked up again this often.
const DOUBT_INTERVAL: Duration = Duration::from_secs(60);
const MAX_CALLER_CARDS: usize = 1_000;

pub(super) struct Cache<S> {
    source: S,
    ttl: Ttl,
    /// Every id in the configuration, once.
    registered: Vec<CardId>,
    /// What the registry told the owner, which serves everyone.
    cards: RwLock<HashMap<CardId, Entry>>,
    /// What it told callers, by id and token. A caller picks its token, and with it the tenant whose
    /// cards the registry lists. Served to other users, such a card would send their calls and
    /// tokens wherever that caller likes.
    caller_cards: quick_cache::sync::Cache<Fingerprint, Entry>,
    /// Lets a caller's concurrent lookups share one request.
    caller_lookups: Loads<Fingerprint, Card, ()>,
    /// When a failed call last cast doubt on an id's cards. Those fetched before are not fresh.
    doubts: RwLock<HashMap<CardId, Instant>>,
    shared: Option<Arc<dyn CardStore>>,
    /// Held while asking, so that concurrent misses find the first one's answer.
    history: tokio::sync::Mutex<History>,
    /// Counts the owner's finished requests, to tell which of them a lookup has waited for.
    round: AtomicU64,
}

#[derive(Clone)]
struct Entry {
    card: Card,
    stored_at: Instant,
    /// Not zero for a card from another replica.
    age_when_stored: Duration,
}

impl Entry {
    fn new(card: Card, age_when_stored: Duration) -> Self {
        Self {
            card,
            stored_at: Instant::now(),
            age_when_stored,
        }
    }

    fn if_younger_than(&self, limit: Duration) -> Option<Card> {
        let age = self
            .age_when_stored
            .saturating_add(self.stored_at.elapsed());
        (age < limit).then(|| self.card.clone())
    }
}

/// What came of asking as the owner.
#[derive(Default)]
struct History {
    answers: HashMap<CardId, (u64, Answer)>,
    cooldown: Option<(Instant, RegistryError)>,
}

impl History {
    fn check_cooldown(&self) -> Result<(), RegistryError> {
        match &self.cooldown {
            Some((until, cause)) if *until > Instant::now() => Err(RegistryError::Cooldown {
                remaining: *until - Instant::now(),
                cause: Box::new(cause.clone()),
            }),
            _ => Ok(()),
        }
    }
}

impl<S: Source> Cache<S> {
    pub(super) fn new(
        source: S,
        ttl: Ttl,
        ids: impl IntoIterator<Item = CardId>,
        shared: Option<Arc<dyn CardStore>>,
    ) -> Self {
        let mut seen = HashSet::new();
        Self {
            source,
            ttl,
            registered: ids
                .into_iter()
                .filter(|id| seen.insert(id.clone()))
                .collect(),
            cards: RwLock::default(),
            caller_cards: quick_cache::sync::Cache::new(MAX_CALLER_CARDS),
            caller_lookups: Loads::new(),
            doubts: RwLock::default(),
            shared: shared.filter(|_| !ttl.hard.is_zero()),
            history: tokio::sync::Mutex::default(),
            round: AtomicU64::new(0),
        }
    }

    /// The card of `id`: cached, else asked for as the caller, else as the owner, else stale.
    pub(super) async fn get(&self, id: &CardId, caller_token: Option<&str>) -> Answer {
        let key = caller_token.map(|token| Fingerprint::of(&[id.kind.name(), &id.value, token]));
        let cached = |limit| {
            self.cached(id, limit)
                .or_else(|| self.caller_cards.get(&key?)?.if_younger_than(limit))
        };
        if let Some(card) = cached(self.fresh_for(id)) {
            return Ok(card);
        }
        let arrived_in = self.round.load(Ordering::Relaxed);
        if let Some((token, key)) = caller_token.zip(key)
            && let Some(card) = Box::pin(self.look_up_as_caller(id, token, key)).await
        {
            return Ok(card);
        }
        match Box::pin(self.look_up_as_owner(id, arrived_in)).await {
            Err(error @ (RegistryError::NotFound(_) | RegistryError::Invalid { .. })) => {
                // Or the next outage would bring a withdrawn agent back.
                self.evict(id).await;
                if let Some(key) = key {
                    self.caller_cards.remove(&key);
                }
                Err(error)
            }
            Err(error) => {
                let card = cached(self.ttl.hard).ok_or_else(|| error.clone())?;
                tracing::warn!("serving the last known card for {id}: {error}");
                Ok(card)
            }
            found => found,
        }
    }

    async fn look_up_as_caller(&self, id: &CardId, token: &str, key: Fingerprint) -> Option<Card> {
        let ask = async {
            self.adopt_shared(id).await;
            let cooldown = self.history.lock().await.check_cooldown();
            if let Some(card) = self.fresh(id) {
                return Some(card);
            }
            cooldown.ok()?;
            let answers = self.source.fetch(&[id], Some(token)).await;
            let card = answers
                .and_then(only)
                .inspect_err(|cause| tracing::info!("asking for {id} as the owner, since: {cause}"))
                .ok()?;
            self.caller_cards
                .insert(key, Entry::new(card.clone(), Duration::ZERO));
            Some(card)
        };
        let load = || async { ask.await.map(|card| (card, Duration::ZERO)).ok_or(()) };
        self.caller_lookups.get(key, load).await.ok()
    }

    /// A request that ended after round `arrived_in` is not made again.
    async fn look_up_as_owner(&self, id: &CardId, arrived_in: u64) -> Answer {
        let mut history = self.history.lock().await;
        if let Some((round, answer)) = history.answers.get(id)
            && *round > arrived_in
        {
            return answer.clone();
        }
        self.adopt_shared(id).await;
        if let Some(card) = self.fresh(id) {
            return Ok(card);
        }
        // The first request of a kind also brings the cards that will be wanted next.
        let unasked = self.registered.iter().filter(|other| {
            other.kind == id.kind
                && *other != id
                && !history.answers.contains_key(other)
                && self.fresh(other).is_none()
        });
        let batch: Vec<_> = std::iter::once(id).chain(unasked).collect();
        let answers = self.fetch_as_owner(&mut history, &batch).await;
        answers.and_then(only)
    }

    async fn fetch_as_owner(
        &self,
        history: &mut History,
        ids: &[&CardId],
    ) -> Result<Vec<Answer>, RegistryError> {
        history.check_cooldown()?;
        let outcome = self.source.fetch(ids, None).await;
        let answers = outcome.clone().unwrap_or_else(|error| {
            let length = Duration::from_millis(fastrand::u64(COOLDOWN_MILLIS));
            history.cooldown = Some((Instant::now() + length, error.clone()));
            vec![Err(error); ids.len()]
        });
        let found = ids.iter().zip(&answers);
        let kept = found.filter_map(|(id, answer)| Some(self.keep(id, answer.as_ref().ok()?)));
        join_all(kept.collect::<Vec<_>>()).await;

        let round = self.round.fetch_add(1, Ordering::Relaxed) + 1;
        for (id, answer) in ids.iter().zip(answers) {
            history.answers.insert((*id).clone(), (round, answer));
        }
        outcome
    }

    /// Has the next lookup of `id` ask the registry. The cached card still serves if that fails.
    pub(super) fn doubt(&self, id: &CardId) {
        let mut doubts = self.doubts.write();
        if (doubts.get(id)).is_none_or(|at| at.elapsed() >= DOUBT_INTERVAL) {
            doubts.insert(id.clone(), Instant::now());
        }
    }

    /// The age below which a card of `id` is served without asking.
    fn fresh_for(&self, id: &CardId) -> Duration {
        let since_doubt = self.doubts.read().get(id).map(Instant::elapsed);
        self.ttl.soft.min(since_doubt.unwrap_or(Duration::MAX))
    }

    fn fresh(&self, id: &CardId) -> Option<Card> {
        self.cached(id, self.fresh_for(id))
    }

    fn cached(&self, id: &CardId, younger_than: Duration) -> Option<Card> {
        self.cards.read().get(id)?.if_younger_than(younger_than)
    }

    fn insert(&self, id: &CardId, card: Card, age_when_stored: Duration) {
        let entry = Entry::new(card, age_when_stored);
        self.cards.write().insert(id.clone(), entry);
    }

    async fn keep(&self, id: &CardId, card: &Card) {
        self.insert(id, card.clone(), Duration::ZERO);
        if let Some(shared) = &self.shared {
            let (card, fetched_at) = (card.clone(), SystemTime::now());
            let stored = StoredCard { card, fetched_at };
            best_effort(shared.put(id, stored, self.ttl.hard)).await;
        }
    }

    /// Unless our card is fresh, takes another replica's if that is younger.
    async fn adopt_shared(&self, id: &CardId) {
        if let Some(shared) = &self.shared
            && self.fresh(id).is_none()
            && let Some(Some(stored)) = best_effort(shared.get(id)).await
        {
            let age = stored.fetched_at.elapsed().unwrap_or_default();
            if self.cached(id, age).is_none() {
                self.insert(id, stored.card, age);
            }
        }
    }

    async fn evict(&self, id: &CardId) {
        let had_card = self.cards.write().remove(id).is_some();
        if had_card && let Some(shared) = &self.shared {
            best_effort(shared.remove(id)).await;
        }
    }
}

/// The answer for the id that a request was made for, which is its first.
fn only(answers: Vec<Answer>) -> Answer {
    let missing = || Err(RegistryError::Request("no answer".into()));
    answers.into_iter().next().unwrap_or_else(missing)
}
