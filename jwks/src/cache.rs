//! What was learned from tokens whose signatures have been checked.

use std::fmt;
use std::sync::Arc;

use moka::policy::EvictionPolicy;

use crate::VerifiedToken;
use crate::source::Generation;

/// About 7,000 delegation tokens.
const CAPACITY_BYTES: u64 = 16 * 1024 * 1024;

/// A bounded cache from a token's full text to what was read from it.
///
/// An entry dies when the key set that verified it changes. It knows nothing of time, so the
/// caller checks expiry on each hit. Use one cache for each kind of token.
pub struct TokenCache<T>(moka::sync::Cache<Box<str>, Arc<Entry<T>>, foldhash::fast::RandomState>);

struct Entry<T> {
    value: T,
    verified_by: Arc<Generation>,
}

impl<T: Clone + Send + Sync + 'static> TokenCache<T> {
    /// An empty cache.
    pub fn new() -> Self {
        let cache = moka::sync::Cache::<Box<str>, _>::builder()
            .max_capacity(CAPACITY_BYTES)
            // An entry holds the text, and about twice as much that is derived from it.
            .weigher(|text, _| u32::try_from(text.len() * 3 + 512).unwrap_or(u32::MAX))
            // By frequency, popular tokens that have expired would keep new ones out.
            .eviction_policy(EvictionPolicy::lru())
            .build_with_hasher(foldhash::fast::RandomState::default());
        Self(cache)
    }

    /// What was stored for exactly this text, if the keys that verified it still stand.
    pub fn get(&self, text: &str) -> Option<T> {
        let entry = self.0.get(text)?;
        entry.verified_by.is_current().then(|| entry.value.clone())
    }

    /// Stores what was read from `token`.
    pub fn insert(&self, token: &VerifiedToken<'_>, value: T) {
        let verified_by = Arc::clone(&token.generation);
        let entry = Arc::new(Entry { value, verified_by });
        self.0.insert(token.expose_text().into(), entry);
    }
}

impl<T: Clone + Send + Sync + 'static> Default for TokenCache<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for TokenCache<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenCache").finish_non_exhaustive()
    }
}
