use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

use super::store::{read, transact};
use super::{KeyRing, KeyStore, Revision, RingError, RotationPolicy};
use crate::{Clock, KeySource, Signer, SigningKey, Timestamp};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The keys that a running server signs with and publishes. Clones share them.
#[derive(Clone, Debug)]
pub struct SigningRing {
    current: Arc<ArcSwap<KeyRing>>,
    published: KeySource,
}

impl SigningRing {
    /// Reads the keys in `store`, or makes them if it is empty. Damaged keys are an error, and
    /// are left as they are. The caller must run the [`Rotation`] for as long as it signs.
    pub async fn open(
        store: impl KeyStore,
        policy: RotationPolicy,
        clock: Clock,
    ) -> Result<(Self, Rotation), RingError> {
        let now = clock.now();
        let keys = transact(&store, move |stored| {
            let mut keys = stored.map_or_else(|| KeyRing::generate(&policy, now), Ok)?;
            keys.switch_algorithm(&policy, now)?;
            keys.maintain(&policy, now)?;
            Ok(keys)
        })
        .await?;

        let ring = Self {
            published: KeySource::fixed(keys.key_set()),
            current: Arc::new(ArcSwap::from_pointee(keys)),
        };
        let rotation = Rotation {
            ring: ring.clone(),
            store: Box::new(store),
            policy,
            clock,
            seen: None,
        };
        Ok((ring, rotation))
    }

    /// The key to sign with now. Ask again for each token.
    pub fn signer(&self) -> Arc<SigningKey> {
        Arc::clone(&self.current.load().active.0)
    }

    /// The public keys that verifiers should accept, kept up to date.
    pub fn published(&self) -> &KeySource {
        &self.published
    }

    fn adopt(&self, keys: KeyRing) {
        let current = self.current.load();
        if **current == keys {
            return;
        }
        if current.active != keys.active {
            let kid = keys.active.public().key_id();
            tracing::info!(kid, "signing with a new key");
        }
        // Publish first, so that no token names a key that its verifier cannot fetch.
        self.published.replace(keys.key_set());
        self.current.store(Arc::new(keys));
    }
}

/// Rotates a [`SigningRing`] on schedule, and follows what other processes do to its store.
#[must_use = "keys neither rotate nor follow a revocation unless this runs"]
pub struct Rotation {
    ring: SigningRing,
    store: Box<dyn KeyStore>,
    policy: RotationPolicy,
    clock: Clock,
    seen: Option<Revision>,
}

impl Rotation {
    /// Calls [`sync`](Self::sync) every second. A store that is out of reach is logged and tried
    /// again, while the last keys go on signing.
    ///
    /// # Errors
    ///
    /// Ends only if the stored keys are damaged or in an unknown format. Stop serving then: a
    /// revocation could no longer be seen.
    pub async fn run(mut self) -> Result<Infallible, RingError> {
        let mut failing = false;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let outcome = self.sync().await;
            let was_failing = std::mem::replace(&mut failing, outcome.is_err());
            match outcome {
                Err(error @ (RingError::Damaged { .. } | RingError::UnknownVersion { .. })) => {
                    return Err(error);
                }
                Err(error) if !was_failing => {
                    tracing::error!(%error, "signing with the last keys until the store is back");
                }
                Ok(()) if was_failing => tracing::info!("the key store is back"),
                _ => {}
            }
        }
    }

    /// Takes up the store's keys, rotating them and dropping old ones if that is due.
    pub async fn sync(&mut self) -> Result<(), RingError> {
        let revision = read(&*self.store).await?.map(|stored| stored.revision);
        if revision.is_none() {
            let location = self.store.location();
            tracing::warn!(location, "the signing keys were removed: making new ones");
        } else if revision == self.seen && self.clock.now() < self.maintenance_due() {
            return Ok(());
        }

        let (policy, clock, in_use) = (self.policy, self.clock.clone(), self.ring.signer());
        let keys = transact(&*self.store, move |stored| {
            let now = clock.now();
            let mut keys = stored.map_or_else(|| KeyRing::generate(&policy, now), Ok)?;
            keys.record_use(in_use.public_key().key_id(), &policy, now);
            keys.maintain(&policy, now)?;
            Ok(keys)
        })
        .await?;
        self.ring.adopt(keys);
        self.seen = revision;
        Ok(())
    }

    fn maintenance_due(&self) -> Timestamp {
        self.ring.current.load().maintenance_due(&self.policy)
    }
}

impl fmt::Debug for Rotation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rotation")
            .field("store", &self.store.location())
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
