//! The embedded store.

mod batch;
mod queries;
mod schema;

use std::{
    fmt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use procura_verify::{AgentName, Timestamp};
use rusqlite::Connection;
use tower::BoxError;

use self::batch::{Access, Batcher};
use super::{ConversationStore, StoreError, StoreFuture, TaskQuery, TaskRecords};
use crate::ownership::ConversationRecord;

const SECONDS_BETWEEN_SWEEPS: i64 = 60;

/// Records in SQLite, with no set-up. Writes that arrive together share one commit.
#[derive(Clone)]
pub struct SqliteStore {
    batcher: Arc<Batcher>,
    next_sweep: Arc<AtomicI64>,
}

impl SqliteStore {
    /// Opens or creates `conversations/<namespace>.<name>.sqlite` under `state_dir`.
    pub fn open(state_dir: impl AsRef<Path>, agent: &AgentName) -> Result<Self, StoreError> {
        let folder = state_dir.as_ref().join("conversations");
        let path = folder.join(format!("{}.{}.sqlite", agent.namespace(), agent.name()));
        create_private(&folder)
            .map_err(BoxError::from)
            .and_then(|()| Self::prepare(Connection::open(&path)))
            .map_err(|cause| StoreError::new(format!("cannot open {}: {cause}", path.display())))
    }

    /// A store that ends with the process, for tests and for agents that forget as much.
    pub fn in_memory() -> Result<Self, StoreError> {
        Self::prepare(Connection::open_in_memory()).map_err(StoreError::new)
    }

    fn prepare(opened: rusqlite::Result<Connection>) -> Result<Self, BoxError> {
        let mut connection = opened?;
        schema::prepare(&mut connection)?;
        Ok(Self {
            batcher: Batcher::new(connection),
            next_sweep: Arc::default(),
        })
    }
}

impl ConversationStore for SqliteStore {
    fn conversation(
        &self,
        id: &str,
        now: Timestamp,
    ) -> StoreFuture<'_, Option<ConversationRecord>> {
        let id = id.to_owned();
        self.batcher.run(Access::Read, move |db| {
            Ok(queries::conversation(db, &id, now)?.map(|row| row.conversation))
        })
    }

    fn conversation_of_task(
        &self,
        task: &str,
        now: Timestamp,
    ) -> StoreFuture<'_, Option<ConversationRecord>> {
        let task = task.to_owned();
        self.batcher.run(Access::Read, move |db| {
            queries::conversation_of_task(db, &task, now)
        })
    }

    fn claim(
        &self,
        conversation: ConversationRecord,
        task: Option<&str>,
        now: Timestamp,
    ) -> StoreFuture<'_, ConversationRecord> {
        let task = task.map(str::to_owned);
        let next_sweep = Arc::clone(&self.next_sweep);
        self.batcher.run(Access::Write, move |db| {
            // Only claims add rows, so sweeping a little with them keeps up without a timer.
            if now.unix() >= next_sweep.load(Relaxed) && queries::sweep(db, now)?.is_finished() {
                next_sweep.store(now.unix() + SECONDS_BETWEEN_SWEEPS, Relaxed);
            }
            queries::claim(db, conversation, task.as_deref(), now)
        })
    }

    fn extend(&self, id: &str, until: Timestamp, now: Timestamp) -> StoreFuture<'_, ()> {
        let id = id.to_owned();
        self.batcher.run(Access::Write, move |db| {
            queries::extend(db, &id, until, now)
        })
    }

    fn tasks(&self, query: TaskQuery<'_>, now: Timestamp) -> StoreFuture<'_, TaskRecords> {
        let listing = queries::Listing::from(query);
        self.batcher
            .run(Access::Read, move |db| listing.run(db, now))
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").finish_non_exhaustive()
    }
}

fn create_private(folder: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
