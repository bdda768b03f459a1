//! The callers that `X-Procura-Call` handles stand for.

use std::time::{Duration, Instant};

use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use procura_jwks::Timestamp;
use procura_verify::Identity;
use secrecy::ExposeSecret;

use crate::Caller;

/// Past this, the handles used longest ago are dropped.
const MAX_BYTES: u64 = 64 << 20;
/// About what an entry takes besides its text.
const ENTRY_BYTES: usize = 1024;
/// A token that nobody has checked may claim any expiry.
const LONGEST_LIFE: Duration = Duration::from_hours(30 * 24);

pub(super) struct Handles {
    key: hmac::Key,
    entries: Cache<String, Entry>,
}

/// What to keep a caller under, and what that costs.
pub(super) struct Handle {
    pub(super) text: String,
    bytes: usize,
}

#[derive(Clone)]
struct Entry {
    caller: Caller,
    ends_at: Timestamp,
    bytes: usize,
}

impl Handles {
    pub(super) fn new() -> Self {
        Self::holding(MAX_BYTES)
    }

    fn holding(max_bytes: u64) -> Self {
        let entries = Cache::builder()
            .max_capacity(max_bytes)
            .weigher(|_, entry: &Entry| entry.bytes.try_into().unwrap_or(u32::MAX))
            .eviction_policy(EvictionPolicy::lru())
            .expire_after(WhenItEnds);
        Self {
            key: hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new())
                .expect("the system's random source works"),
            entries: entries.build(),
        }
    }

    /// The same for each request of one identity and token, so a busy caller crowds nobody out.
    pub(super) fn of_identity(&self, identity: &Identity) -> Handle {
        let token = identity.subject_token().map(ExposeSecret::expose_secret);
        let fields = [
            identity.origin().as_str(),
            identity.subject(),
            identity.end_user(),
            identity.owner().as_str(),
            token.unwrap_or_default(),
        ];
        let claims = identity.claims().iter();
        let claims = claims.flat_map(|(name, value)| [name.as_str(), value]);
        self.derive(fields.into_iter().chain(claims))
    }

    /// Never given out: it finds the grant of a token that the agent sends again.
    pub(super) fn of_token(&self, token: &str) -> Handle {
        self.derive([token])
    }

    pub(super) async fn get(&self, handle: &str, now: Timestamp) -> Option<Caller> {
        let entry = self.entries.get(handle).await?;
        (now < entry.ends_at).then_some(entry.caller)
    }

    pub(super) async fn insert(&self, handle: &Handle, caller: Caller, ends_at: Timestamp) {
        let entry = Entry {
            caller,
            ends_at,
            // The text is held as sent, decoded, in a header and in a grant.
            bytes: ENTRY_BYTES + 4 * handle.bytes,
        };
        self.entries.insert(handle.text.clone(), entry).await;
    }

    fn derive<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Handle {
        let mut tag = hmac::Context::with_key(&self.key);
        let mut bytes = 0;
        for part in parts {
            let length = part.len().to_le_bytes();
            tag.update(&length);
            tag.update(part.as_bytes());
            bytes += length.len() + part.len();
        }
        let text = URL_SAFE_NO_PAD.encode(tag.sign());
        Handle { text, bytes }
    }
}

/// Frees ended handles first, so that they never push out a long task's.
struct WhenItEnds;

impl moka::Expiry<String, Entry> for WhenItEnds {
    fn expire_after_create(&self, _: &String, entry: &Entry, _: Instant) -> Option<Duration> {
        let seconds = entry.ends_at.unix().saturating_sub(Timestamp::now().unix());
        Some(Duration::from_secs(seconds.try_into().unwrap_or(0)).min(LONGEST_LIFE))
    }

    fn expire_after_update(
        &self,
        handle: &String,
        entry: &Entry,
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(handle, entry, now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[tokio::test]
    async fn a_handle_ends_at_its_time() {
        let (handles, end) = (Handles::new(), Timestamp::now() + HOUR);
        let handle = handles.of_token("token");
        handles.insert(&handle, Caller::nobody(), end).await;
        let before = end - Duration::from_secs(1);
        assert!(handles.get(&handle.text, before).await.is_some());
        assert!(handles.get(&handle.text, end).await.is_none());
    }

    #[test]
    fn another_process_gives_other_handles() {
        let [one, other] = [Handles::new(), Handles::new()];
        assert_eq!(one.of_token("a").text, one.of_token("a").text);
        assert_ne!(one.of_token("a").text, other.of_token("a").text);
        assert_ne!(one.derive(["a", "b"]).text, one.derive(["ab", ""]).text);
    }

    #[tokio::test]
    async fn memory_is_bounded_by_size_and_handles_in_use_stay() {
        const LIMIT: u64 = 1 << 20;
        let (handles, now) = (Handles::holding(LIMIT), Timestamp::now());
        let (busy, idle) = (handles.of_token("busy"), handles.of_token("idle"));
        for handle in [&busy, &idle] {
            handles.insert(handle, Caller::nobody(), now + HOUR).await;
        }
        for n in 0..500 {
            let large = handles.of_token(&format!("{n:20000}"));
            handles.insert(&large, Caller::nobody(), now + HOUR).await;
            assert!(handles.get(&busy.text, now).await.is_some());
            handles.entries.run_pending_tasks().await;
        }
        assert!(handles.entries.entry_count() <= LIMIT / 20_000);
        assert!(handles.get(&idle.text, now).await.is_none());
    }
}
