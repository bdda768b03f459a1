//! A bounded cache in which concurrent misses share one load.

use std::hash::Hash;
use std::time::Duration;

use tokio::time::Instant;

use crate::Failure;

pub(crate) struct Loads<K, V>(moka::future::Cache<K, Loaded<V>>);

#[derive(Clone)]
struct Loaded<V> {
    outcome: Result<V, Failure>,
    good_until: Instant,
}

impl<K, V> Loads<K, V>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// `longest_life` is when a value's memory is freed, whatever its load said.
    pub(crate) fn new(capacity: u64, longest_life: Duration) -> Self {
        let cache = moka::future::Cache::builder()
            .max_capacity(capacity)
            .time_to_live(longest_life);
        Self(cache.build())
    }

    /// The cached value, or else that of `load`, which also says how long it is good for.
    /// A failure reaches those who waited for it, and nobody later.
    pub(crate) async fn get<F>(&self, key: K, load: impl FnOnce() -> F) -> Result<V, Failure>
    where
        F: Future<Output = Result<(V, Duration), Failure>>,
    {
        let asked_at = Instant::now();
        let load = async {
            // Boxed, so that a hit does not carry a load's state around.
            let (outcome, life) = match Box::pin(load()).await {
                Ok((value, life)) => (Ok(value), life),
                Err(failure) => (Err(failure), Duration::ZERO),
            };
            let good_until = Instant::now() + life;
            Loaded {
                outcome,
                good_until,
            }
        };
        let expired = |loaded: &Loaded<V>| loaded.good_until <= asked_at;
        let entry = self.0.entry(key).or_insert_with_if(load, expired).await;
        entry.into_value().outcome
    }
}
