//! The store, behind a bounded cache and with expiry counted from last use.
//!
//! A record's owner never changes and its expiry only grows, so a cached record that is in date is
//! right even when other guards share the store. Absence is never cached.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::quality::RandomState;
use procura_verify::{Clock, Timestamp};
use quick_cache::{
    Weighter,
    sync::{Cache, DefaultLifecycle},
};

use crate::{
    ownership::{ConversationRecord, Party},
    store::{ConversationStore, StoreError, TaskQuery, TaskRecords},
};

/// Roughly how many bytes each of the two caches holds.
const CACHE_BYTES: usize = 4 << 20;
const BYTES_BESIDE_IDS: usize = 512;

/// A record is written to last this fraction longer than its TTL, so that it needs another write
/// only after that much time rather than on each use.
const TTL_SLACK: u32 = 64;

pub(super) struct Record {
    pub(super) conversation: ConversationRecord,
    expires_at: AtomicI64,
}

impl Record {
    fn new(conversation: ConversationRecord) -> Arc<Self> {
        Arc::new(Self {
            expires_at: AtomicI64::new(conversation.expires_at.unix()),
            conversation,
        })
    }

    fn expires_at(&self) -> Timestamp {
        Timestamp::from_unix(self.expires_at.load(Relaxed))
    }
}

type RecordCache = Cache<String, Arc<Record>, BySize, RandomState>;

/// What a record is looked up by.
#[derive(Clone, Copy)]
pub(super) enum Key<'a> {
    Conversation(&'a str),
    Task(&'a str),
}

pub(super) struct Records {
    store: Box<dyn ConversationStore>,
    conversations: RecordCache,
    tasks: RecordCache,
    ttl: Duration,
    clock: Clock,
}

impl Records {
    pub(super) fn new(store: Box<dyn ConversationStore>, ttl: Duration, clock: Clock) -> Self {
        Self {
            store,
            conversations: new_cache(),
            tasks: new_cache(),
            ttl,
            clock,
        }
    }

    pub(super) fn cached(&self, key: Key<'_>) -> Option<Arc<Record>> {
        let (cache, id) = self.cache_for(key);
        cache
            .get(id)
            .filter(|record| self.clock.now() < record.expires_at())
    }

    pub(super) async fn find(&self, key: Key<'_>) -> Result<Option<Arc<Record>>, StoreError> {
        if let Some(record) = self.cached(key) {
            return Ok(Some(record));
        }
        let now = self.clock.now();
        let found = match key {
            Key::Conversation(id) => self.store.conversation(id, now).await?,
            Key::Task(id) => self.store.conversation_of_task(id, now).await?,
        };
        Ok(found.map(|conversation| self.remember(key, Record::new(conversation))))
    }

    /// [`ConversationStore::claim`] for a conversation as `opener` would open it now.
    pub(super) async fn claim(
        &self,
        opener: Party<'_>,
        id: &str,
        alias: Option<&str>,
        task: Option<&str>,
    ) -> Result<Arc<Record>, StoreError> {
        let now = self.clock.now();
        let proposed = opener.open(id, alias, self.expiry_from(now));
        let standing = self.store.claim(proposed, task, now).await?;
        let record = match self.cached(Key::Conversation(&standing.id)) {
            // They differ only if the store has lost data, and then the store is right.
            Some(record) if standing.opener().opened(&record.conversation) => record,
            _ => self.remember(
                Key::Conversation(&standing.id.clone()),
                Record::new(standing),
            ),
        };
        if let Some(task) = task.filter(|_| opener.opened(&record.conversation)) {
            self.remember(Key::Task(task), Arc::clone(&record));
        }
        Ok(record)
    }

    /// Notes a use of the record, which writes only if it would now expire too soon.
    pub(super) async fn touch(&self, record: &Record) -> Result<(), StoreError> {
        let now = self.clock.now();
        if record.expires_at() <= now + self.ttl && now < record.expires_at() {
            let until = self.expiry_from(now);
            let id = &record.conversation.id;
            self.store.extend(id, until, now).await?;
            record.expires_at.fetch_max(until.unix(), Relaxed);
        }
        Ok(())
    }

    pub(super) async fn tasks(&self, query: TaskQuery<'_>) -> Result<TaskRecords, StoreError> {
        self.store.tasks(query, self.clock.now()).await
    }

    /// The clock drops fractions of a second, which the extra second makes up for.
    fn expiry_from(&self, now: Timestamp) -> Timestamp {
        now + self.ttl + (self.ttl / TTL_SLACK + Duration::from_secs(1))
    }

    fn remember(&self, key: Key<'_>, record: Arc<Record>) -> Arc<Record> {
        let (cache, id) = self.cache_for(key);
        cache.insert(id.into(), Arc::clone(&record));
        record
    }

    fn cache_for<'k>(&self, key: Key<'k>) -> (&RecordCache, &'k str) {
        match key {
            Key::Conversation(id) => (&self.conversations, id),
            Key::Task(id) => (&self.tasks, id),
        }
    }
}

fn new_cache() -> RecordCache {
    Cache::with(
        CACHE_BYTES / BYTES_BESIDE_IDS,
        CACHE_BYTES as u64,
        BySize,
        RandomState::default(),
        DefaultLifecycle::default(),
    )
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Arc<Record>> for BySize {
    fn weight(&self, key: &String, record: &Arc<Record>) -> u64 {
        let ConversationRecord { id, alias, .. } = &record.conversation;
        (key.len() + id.len() + alias.as_ref().map_or(0, String::len) + BYTES_BESIDE_IDS) as u64
    }
}
