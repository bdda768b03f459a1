//! The mint's answers, by the whole request that got them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{Context, SHA256};
use moka::Expiry;
use moka::ops::compute::Op;
use moka::policy::EvictionPolicy;

use super::MintError;

const CAPACITY: u64 = 10_000;

/// A digest, so that the cache's size does not depend on the length of users' tokens.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RequestKey([u8; 32]);

impl RequestKey {
    pub(super) fn new(form: &[(&str, &str)]) -> Self {
        let mut digest = Context::new(&SHA256);
        for part in form.iter().flat_map(|&(name, value)| [name, value]) {
            digest.update(&part.len().to_le_bytes());
            digest.update(part.as_bytes());
        }
        let mut key = [0; 32];
        key.copy_from_slice(digest.finish().as_ref());
        Self(key)
    }
}

#[derive(Clone)]
pub(super) struct Reusable<T> {
    pub(super) answer: T,
    pub(super) reuse_for: Duration,
}

struct AfterReuse;

impl<T> Expiry<RequestKey, Reusable<T>> for AfterReuse {
    fn expire_after_create(
        &self,
        _: &RequestKey,
        entry: &Reusable<T>,
        _: Instant,
    ) -> Option<Duration> {
        Some(entry.reuse_for)
    }

    // moka counts a new answer as an update while the expired one awaits eviction.
    fn expire_after_update(
        &self,
        _: &RequestKey,
        entry: &Reusable<T>,
        _: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(entry.reuse_for)
    }
}

pub(super) struct AnswerCache<T>(moka::future::Cache<RequestKey, Reusable<T>>);

impl<T: Clone + Send + Sync + 'static> AnswerCache<T> {
    pub(super) fn new() -> Self {
        let cache = moka::future::Cache::builder()
            .max_capacity(CAPACITY)
            .eviction_policy(EvictionPolicy::lru())
            .expire_after(AfterReuse);
        Self(cache.build())
    }

    /// Concurrent misses share one `ask`. An error is shared among them, and not kept.
    pub(super) async fn get_or_ask<F>(
        &self,
        key: RequestKey,
        ask: impl FnOnce() -> F,
    ) -> Result<T, MintError>
    where
        F: Future<Output = Result<Reusable<T>, MintError>>,
    {
        // Boxed, or every caller's future would have room for a whole HTTP request.
        let entry = self
            .0
            .try_get_with(key, async { Box::pin(ask()).await })
            .await;
        entry
            .map(|entry| entry.answer)
            .map_err(Arc::unwrap_or_clone)
    }

    /// Drops `stale`, but not a newer answer that another caller has fetched since.
    pub(super) async fn forget(&self, key: RequestKey, stale: &T)
    where
        T: PartialEq,
    {
        let _ = (self.0.entry(key))
            .and_compute_with(async |entry| match entry {
                Some(entry) if entry.value().answer == *stale => Op::Remove,
                _ => Op::Nop,
            })
            .await;
    }
}
