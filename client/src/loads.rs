//! A bounded cache in which concurrent misses share one load.

use std::convert::Infallible;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::sync::OnceCell;
use tokio::time::Instant;

/// Keys are fingerprints, so this bounds memory too.
const CAPACITY: usize = 10_000;
const BETWEEN_SWEEPS: Duration = Duration::from_mins(1);

/// Clones share their values.
#[derive(Clone)]
pub(crate) struct Loads<K, V, E> {
    slots: Arc<Cache<K, Arc<Slot<V, E>>>>,
    last_sweep: Arc<Mutex<Instant>>,
}

/// It is empty while its load runs, and after one that was given up.
type Slot<V, E> = OnceCell<Loaded<V, E>>;

struct Loaded<V, E> {
    outcome: Result<V, E>,
    good_until: Instant,
}

impl<K: Clone + Hash + Eq, V: Clone, E: Clone> Loads<K, V, E> {
    pub(crate) fn new() -> Self {
        Self {
            slots: Arc::new(Cache::new(CAPACITY)),
            last_sweep: Arc::new(Mutex::new(Instant::now())),
        }
    }

    /// The cached value, or else that of `load`, which also says how long it is good for.
    /// A failure reaches those who waited for it, and nobody later.
    pub(crate) async fn get<F>(&self, key: K, load: impl FnOnce() -> F) -> Result<V, E>
    where
        F: Future<Output = Result<(V, Duration), E>>,
    {
        let slot = self.slot(&key);
        if let Some(loaded) = slot.get() {
            return loaded.outcome.clone();
        }
        let load = async || {
            let loaded = load().await;
            let life = loaded.as_ref().map_or(Duration::ZERO, |(_, life)| *life);
            Loaded {
                outcome: loaded.map(|(value, _)| value),
                good_until: Instant::now() + life,
            }
        };
        // Boxed, or every caller's future would have room for a whole HTTP request.
        let outcome = Box::pin(slot.get_or_init(load)).await.outcome.clone();
        self.slots.remove_if(&key, |slot| has_expired(slot));
        outcome
    }

    /// A load that is still running stays, so that callers who come together share it.
    pub(crate) fn remove(&self, key: &K) {
        self.slots.remove_if(key, |slot| slot.initialized());
    }

    /// Drops `stale`, but not a newer value that another caller has loaded since.
    pub(crate) fn forget(&self, key: &K, stale: &V)
    where
        V: PartialEq,
    {
        let is_stale = |loaded: &Loaded<V, E>| loaded.outcome.as_ref().ok() == Some(stale);
        (self.slots).remove_if(key, |slot| slot.get().is_some_and(is_stale));
    }

    /// The key's slot, or a new one if that has expired.
    fn slot(&self, key: &K) -> Arc<Slot<V, E>> {
        if let Some(slot) = self.slots.get(key).filter(|slot| !has_expired(slot)) {
            return slot;
        }
        self.slots.remove_if(key, |slot| has_expired(slot));
        if let Some(mut last) =
            (self.last_sweep.try_lock()).filter(|it| it.elapsed() > BETWEEN_SWEEPS)
        {
            *last = Instant::now();
            let is_wanted =
                |slot: &Arc<Slot<V, E>>| slot.initialized() || Arc::strong_count(slot) > 1;
            (self.slots).retain(|_, slot| is_wanted(slot) && !has_expired(slot));
        }
        let Ok(slot) = (self.slots).get_or_insert_with(key, || Ok::<_, Infallible>(Arc::default()));
        slot
    }
}

fn has_expired<V, E>(slot: &Slot<V, E>) -> bool {
    slot.get().is_some_and(|it| it.good_until <= Instant::now())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::{FutureExt, future::join_all};
    use tokio::time::{advance, sleep};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Each load takes a second, and gives its own number. The first fails.
    async fn get(loads: &Loads<u8, u8, u8>, key: u8, count: &Cell<u8>) -> Result<u8, u8> {
        let load = async || {
            let number = count.replace(count.get() + 1);
            sleep(SECOND).await;
            (number > 0).then_some((number, 10 * SECOND)).ok_or(number)
        };
        loads.get(key, load).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_shared_only_by_those_who_waited_and_a_value_lasts_its_life() {
        let (loads, count) = (Loads::new(), Cell::new(0));
        let three = || join_all([(); 3].map(|()| get(&loads, 0, &count)));
        assert_eq!(three().await, [Err(0); 3]);
        assert_eq!(three().await, [Ok(1); 3]);
        advance(9 * SECOND).await;
        assert_eq!(three().await, [Ok(1); 3]);
        advance(SECOND).await;
        assert_eq!(three().await, [Ok(2); 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_load_that_is_given_up_is_made_again() {
        let (loads, count) = (Loads::new(), Cell::new(1));
        assert!(get(&loads, 0, &count).now_or_never().is_none());
        assert_eq!(get(&loads, 0, &count).await, Ok(2));
    }

    #[tokio::test(start_paused = true)]
    async fn callers_who_each_want_a_new_value_share_one_load() {
        let (loads, count) = (Loads::new(), Cell::new(1));
        let renew = async |()| {
            loads.remove(&0);
            get(&loads, 0, &count).await
        };
        for number in [1, 2] {
            assert_eq!(join_all([(); 3].map(renew)).await, [Ok(number); 3]);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_live_values_keep_their_memory() {
        let (loads, count) = (Loads::new(), Cell::new(0));
        get(&loads, 0, &count).await.unwrap_err();
        assert!(loads.slots.is_empty());
        assert!(get(&loads, 0, &count).now_or_never().is_none());
        get(&loads, 1, &count).await.unwrap();
        advance(BETWEEN_SWEEPS - 5 * SECOND).await;
        get(&loads, 2, &count).await.unwrap();
        advance(5 * SECOND).await;
        get(&loads, 3, &count).await.unwrap();
        assert_eq!(
            [0, 1, 2, 3].map(|it| loads.slots.contains_key(&it)),
            [false, false, true, true]
        );
    }
}
