//! Revocations by key, with what it takes to tell another copy only what it lacks.

use std::collections::VecDeque;

use foldhash::HashMap;
use procura_jwks::Timestamp;

use super::{BUCKETS, Key, Revocation, Sums};
use crate::digest_of_parts;

/// A reader that falls further behind than this gets everything again.
const LOG_LENGTH: usize = 4096;
const HOUR: i64 = 3600;

pub(super) struct Table {
    buckets: Vec<HashMap<Key, Revocation>>,
    pub(super) sums: Sums,
    /// The keys of the latest changes, the last of which has the number `changes`.
    log: VecDeque<Key>,
    pub(super) changes: u64,
    /// What expired before this has been dropped. It is a whole hour, so that all copies agree.
    horizon: Timestamp,
}

impl Table {
    pub(super) fn new() -> Self {
        Self {
            buckets: vec![HashMap::default(); BUCKETS],
            sums: Sums::default(),
            log: VecDeque::new(),
            changes: 0,
            horizon: Timestamp::from_unix(0),
        }
    }

    pub(super) fn get(&self, key: Key) -> Option<&Revocation> {
        self.buckets[key.bucket()].get(&key)
    }

    pub(super) fn bucket(&self, index: usize) -> impl Iterator<Item = Revocation> {
        self.buckets[index].values().copied()
    }

    pub(super) fn len(&self) -> usize {
        self.buckets.iter().map(HashMap::len).sum()
    }

    pub(super) fn merge(&mut self, heard: Revocation) {
        let known = self.get(heard.key).copied();
        let merged = known.map_or(heard, |known| known.merge(heard));
        if known == Some(merged) || merged.has_expired(self.horizon) {
            return;
        }
        let bucket = heard.key.bucket();
        self.sums.0[bucket] ^= known.map_or(0, sum) ^ sum(merged);
        self.buckets[bucket].insert(heard.key, merged);
        self.changes += 1;
        self.log.push_back(heard.key);
        if self.log.len() > LOG_LENGTH {
            self.log.pop_front();
        }
    }

    pub(super) fn drop_expired(&mut self, now: Timestamp) {
        let horizon = Timestamp::from_unix(now.unix() - now.unix().rem_euclid(HOUR));
        if horizon > self.horizon {
            self.horizon = horizon;
            for (bucket, total) in self.buckets.iter_mut().zip(&mut self.sums.0) {
                (bucket.extract_if(|_, it| it.has_expired(horizon)))
                    .for_each(|(_, it)| *total ^= sum(it));
            }
        }
    }

    /// What has changed after the change of this number, unless that is too long ago.
    pub(super) fn since(&self, seen: u64) -> Option<Vec<Revocation>> {
        let missed = usize::try_from(self.changes.checked_sub(seen)?).ok()?;
        let keys = self.log.range(self.log.len().checked_sub(missed)?..);
        Some(keys.filter_map(|&key| self.get(key).copied()).collect())
    }
}

fn sum(revocation: Revocation) -> u64 {
    let json = serde_json::to_string(&revocation).expect("every key is a string");
    let digest = digest_of_parts([json.as_str()]);
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}
