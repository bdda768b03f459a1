//! Remembering proofs, so that each works once.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use procura_jwks::Timestamp;

use super::{Proof, ProofError, WINDOW};
use crate::AgentName;

/// Each takes 10 to 20 bytes.
const CAPACITY: usize = 1_000_000;
/// An agent may hold this many times the room that is still free. The more one holds, the sooner it
/// is refused, and there is always room left for an agent that holds little.
const SHARE_OF_FREE: usize = 4;
/// A request may wait for the mint's keys between its arrival and this check.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Replays {
    capacity: usize,
    /// Keyed, so that no caller can make its proof collide with another's.
    hasher: RandomState,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// By `iat`. It is signed, so a replay has the same one.
    seconds: BTreeMap<Timestamp, HashMap<AgentName, HashSet<u64>>>,
    by_agent: HashMap<AgentName, usize>,
    total: usize,
}

impl Default for Replays {
    fn default() -> Self {
        Self {
            capacity: CAPACITY,
            hasher: RandomState::new(),
            seen: Mutex::default(),
        }
    }
}

impl Replays {
    pub(crate) fn use_up(
        &self,
        proof: &Proof,
        agent: &AgentName,
        now: Timestamp,
    ) -> Result<(), ProofError> {
        let id = self.hasher.hash_one((proof.thumbprint(), &proof.id));
        self.remember(id, proof.issued_at, agent, now)
    }

    fn remember(
        &self,
        id: u64,
        issued_at: Timestamp,
        agent: &AgentName,
        now: Timestamp,
    ) -> Result<(), ProofError> {
        let oldest = now - WINDOW - LONGEST_WAIT;
        if issued_at < oldest {
            return Err(ProofError::OutOfTime(now.since(issued_at).as_secs()));
        }
        let seen = &mut *self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        // One more second, for a thread that read the clock just before another.
        seen.forget_before(oldest - Duration::from_secs(1));
        let held = seen.by_agent.get(agent).copied().unwrap_or_default();
        if held >= SHARE_OF_FREE * (self.capacity - seen.total) {
            return Err(ProofError::TooMany);
        }
        let second = seen.seconds.entry(issued_at).or_default();
        if !second.entry(agent.clone()).or_default().insert(id) {
            return Err(ProofError::Replayed);
        }
        seen.by_agent.insert(agent.clone(), held + 1);
        seen.total += 1;
        Ok(())
    }
}

impl Seen {
    fn forget_before(&mut self, moment: Timestamp) {
        while let Some(second) = self.seconds.first_entry().filter(|it| *it.key() < moment) {
            for (agent, ids) in second.remove() {
                self.total -= ids.len();
                let held = self.by_agent.remove(&agent).unwrap_or_default() - ids.len();
                self.by_agent.extend((held > 0).then_some((agent, held)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::from_unix(1000);

    #[test]
    fn a_flood_is_refused_before_others_are_and_nothing_is_forgotten() {
        let replays = Replays {
            capacity: 100,
            ..Replays::default()
        };
        let [busy, quiet] = ["a/busy", "a/quiet"].map(|it| it.parse().unwrap());
        let remember = |id, agent| replays.remember(id, START, agent, START);
        assert_eq!(remember(0, &quiet), Ok(()));
        let accepted = (0..1000).filter(|&id| remember(id, &busy).is_ok());
        assert_eq!(accepted.count(), 80);
        assert_eq!(remember(1000, &busy), Err(ProofError::TooMany));
        assert_eq!(remember(0, &quiet), Err(ProofError::Replayed));
        assert_eq!(remember(1, &quiet), Ok(()));

        let later = START + Duration::from_secs(42);
        assert_eq!(replays.remember(1000, later, &busy, later), Ok(()));
        assert_eq!(replays.seen.lock().unwrap().total, 1);
        let forgotten = replays.remember(0, START, &quiet, later);
        assert_eq!(forgotten, Err(ProofError::OutOfTime(42)));
    }

    fn after(seconds: u64) -> Timestamp {
        START + Duration::from_secs(seconds)
    }

    #[test]
    fn a_proof_that_has_waited_for_keys_works_once_though_another_thread_is_a_second_ahead() {
        let (replays, agent) = (Replays::default(), "a/busy".parse().unwrap());
        let remember = |id, issued_at, now| replays.remember(id, issued_at, &agent, now);
        assert_eq!(remember(0, START, after(40)), Ok(()));
        assert_eq!(
            remember(1, START, after(41)),
            Err(ProofError::OutOfTime(41))
        );
        assert_eq!(remember(2, after(41), after(41)), Ok(()));
        assert_eq!(remember(0, START, after(40)), Err(ProofError::Replayed));
    }

    #[test]
    fn an_agent_gets_back_the_share_of_just_the_proofs_that_are_forgotten() {
        let replays = Replays {
            capacity: 100,
            ..Replays::default()
        };
        let [busy, gone] = ["a/busy", "a/gone"].map(|it| it.parse().unwrap());
        let accepted = |count, agent, now| {
            let ids = (0..count).filter(|&id| replays.remember(id, now, agent, now).is_ok());
            ids.count()
        };
        assert_eq!(accepted(1, &gone, START), 1);
        assert_eq!(accepted(30, &busy, START), 30);
        assert_eq!(accepted(20, &busy, after(10)), 20);
        assert_eq!(accepted(1000, &busy, after(42)), 80 - 20);
        assert!(!replays.seen.lock().unwrap().by_agent.contains_key(&gone));
    }
}
