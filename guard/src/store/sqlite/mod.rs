//! The embedded store.

mod archive;
mod batch;
mod charges;
mod checkpoint;
mod listing;
mod queries;
mod schema;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use futures_util::TryFutureExt;
use procura_verify::{AgentName, Timestamp};
use rusqlite::Connection;
use tower::BoxError;

pub(super) use self::archive::Files;
use self::{
    batch::{Access, Batcher},
    listing::Listing,
    queries::Update,
};
use super::{
    ConversationStore, ListedPage, StoreError, StoreFuture, TaskQuery, TaskRecords, TaskUpdate,
    order, short_digest,
};
use crate::ownership::ConversationRecord;

const SECONDS_BETWEEN_SWEEPS: u64 = 60;

/// Records in SQLite, with no set-up. Writes that arrive together share one commit.
#[derive(Clone)]
pub struct SqliteStore {
    batcher: Arc<Batcher>,
    last_sweep: Arc<AtomicI64>,
    /// `None` in memory.
    path: Option<PathBuf>,
}

impl SqliteStore {
    /// Opens or creates `conversations/<namespace>.<name>.sqlite` under `state_dir`.
    pub fn open(state_dir: impl AsRef<Path>, agent: &AgentName) -> Result<Self, StoreError> {
        Self::open_file(own_file(state_dir.as_ref(), agent))
    }

    fn open_file(path: PathBuf) -> Result<Self, StoreError> {
        Ok(Self::new(connect(&path)?, Some(path)))
    }

    /// A store that ends with the process, for tests and for agents that forget as much.
    pub fn in_memory() -> Result<Self, StoreError> {
        let mut db = Connection::open_in_memory().map_err(StoreError::new)?;
        schema::prepare(&mut db).map_err(StoreError::new)?;
        Ok(Self::new(db, None))
    }

    fn new(db: Connection, path: Option<PathBuf>) -> Self {
        Self {
            batcher: Batcher::new(db),
            last_sweep: Arc::default(),
            path,
        }
    }

    fn find(
        &self,
        sql: &'static str,
        key: &str,
        now: Timestamp,
    ) -> StoreFuture<'_, Option<ConversationRecord>> {
        let key = key.to_owned();
        self.batcher.run(Access::Read, move |db| {
            Ok(queries::find(db, sql, &key, now)?.map(|row| row.conversation))
        })
    }

    fn record(
        &self,
        payer: Option<&str>,
        conversation: ConversationRecord,
        update: Option<TaskUpdate<'_>>,
        now: Timestamp,
    ) -> StoreFuture<'_, (ConversationRecord, u64)> {
        let record = self.recording(payer, conversation, update, now);
        self.batcher.run(Access::Write, record)
    }

    fn recording(
        &self,
        payer: Option<&str>,
        conversation: ConversationRecord,
        update: Option<TaskUpdate<'_>>,
        now: Timestamp,
    ) -> impl FnOnce(&Connection) -> rusqlite::Result<(ConversationRecord, u64)> + use<> {
        let (payer, update) = (payer.map(charges::payer_number), update.map(Update::from));
        let last_sweep = Arc::clone(&self.last_sweep);
        move |db| {
            // Only claims add rows, so sweeping a little with them keeps up without a timer.
            let is_due = now.unix().abs_diff(last_sweep.load(Relaxed)) >= SECONDS_BETWEEN_SWEEPS;
            if is_due && !queries::sweep(db, now)? {
                last_sweep.store(now.unix(), Relaxed);
            }
            let standing = queries::claim(db, payer, conversation, update.as_ref(), now)?;
            Ok((standing, charges::stored(db, payer)?))
        }
    }

    /// Deletes an owner's expired records, which each of their listings would have to step over.
    async fn sweep_owner(&self, owner: &str, now: Timestamp) -> Result<(), StoreError> {
        loop {
            let owner = owner.to_owned();
            let sweep = move |db: &Connection| queries::sweep_owner(db, &owner, now);
            if !self.batcher.run(Access::UnsyncedWrite, sweep).await? {
                return Ok(());
            }
        }
    }
}

impl ConversationStore for SqliteStore {
    fn for_target(&self, target: &str) -> Result<Box<dyn ConversationStore>, StoreError> {
        Ok(Box::new(match &self.path {
            Some(own) => Self::open_file(target_file(own, &hex::encode(short_digest(target))))?,
            None => Self::in_memory()?,
        }))
    }

    fn conversation(
        &self,
        id: &str,
        now: Timestamp,
    ) -> StoreFuture<'_, Option<ConversationRecord>> {
        self.find(queries::BY_ID, id, now)
    }

    fn conversation_of_task(
        &self,
        task: &str,
        now: Timestamp,
    ) -> StoreFuture<'_, Option<ConversationRecord>> {
        self.find(queries::BY_TASK, task, now)
    }

    fn claim(
        &self,
        conversation: ConversationRecord,
        task: Option<&str>,
        now: Timestamp,
    ) -> StoreFuture<'_, ConversationRecord> {
        let update = task.map(|task| TaskUpdate::new(task, None));
        Box::pin(
            self.record(None, conversation, update, now)
                .map_ok(|it| it.0),
        )
    }

    fn extend(&self, id: &str, until: Timestamp, now: Timestamp) -> StoreFuture<'_, ()> {
        let id = id.to_owned();
        self.batcher.run(Access::Write, move |db| {
            queries::extend(db, &id, until, now)
        })
    }

    fn tasks<'a>(&'a self, query: TaskQuery<'a>, now: Timestamp) -> StoreFuture<'a, TaskRecords> {
        Box::pin(order::tasks_from_pages(self, query, now))
    }

    fn claim_for(
        &self,
        payer: &str,
        conversation: ConversationRecord,
        update: Option<TaskUpdate<'_>>,
        now: Timestamp,
    ) -> StoreFuture<'_, (ConversationRecord, u64)> {
        self.record(Some(payer), conversation, update, now)
    }

    fn join(
        &self,
        payer: &str,
        conversation: ConversationRecord,
        update: TaskUpdate<'_>,
        now: Timestamp,
    ) -> StoreFuture<'_, Option<(ConversationRecord, u64)>> {
        let (id, record) = (
            conversation.id.clone(),
            self.recording(Some(payer), conversation, Some(update), now),
        );
        self.batcher.run(Access::Write, move |db| {
            let standing = queries::find(db, queries::BY_ID, &id, now)?;
            standing.map(|_| record(db)).transpose()
        })
    }

    fn has_room(&self, payer: &str, limit: u64, now: Timestamp) -> StoreFuture<'_, bool> {
        let payer = Some(charges::payer_number(payer));
        let read = move |db: &Connection| {
            Ok((charges::stored(db, payer)?, queries::has_expired(db, now)?))
        };
        Box::pin(async move {
            loop {
                let (stored, has_expired) = self.batcher.run(Access::Read, read).await?;
                if stored < limit || !has_expired {
                    return Ok(stored < limit);
                }
                // A payer with no room makes no claims, which are what sweeps otherwise.
                let sweep = move |db: &Connection| queries::sweep(db, now);
                self.batcher.run(Access::UnsyncedWrite, sweep).await?;
            }
        })
    }

    fn update(&self, update: TaskUpdate<'_>, _: Timestamp) -> StoreFuture<'_, ()> {
        let update = Update::from(update);
        self.batcher.run(Access::UnsyncedWrite, move |db| {
            queries::update(db, &update)
        })
    }

    fn page<'a>(&'a self, query: TaskQuery<'a>, now: Timestamp) -> StoreFuture<'a, ListedPage> {
        Box::pin(async move {
            let owner = query.caller.owner.to_owned();
            let has_expired = move |db: &Connection| listing::has_expired(db, &owner, now);
            if self.batcher.run(Access::Read, has_expired).await?
                && let Err(error) = self.sweep_owner(query.caller.owner, now).await
            {
                // The page is right either way.
                tracing::debug!(%error, "expired records were not deleted");
            }
            let listing = Listing::from(query);
            self.batcher
                .run(Access::Read, move |db| listing.run(db, now))
                .await
        })
    }

    fn disown(&self, id: &str, now: Timestamp) -> StoreFuture<'_, ()> {
        let id = id.to_owned();
        (self.batcher).run(Access::Write, move |db| archive::disown(db, &id, now))
    }

    fn note(&self, name: &str) -> StoreFuture<'_, Option<String>> {
        let name = name.to_owned();
        self.batcher
            .run(Access::Read, move |db| queries::note(db, &name))
    }

    fn set_note(&self, name: &str, text: &str) -> StoreFuture<'_, ()> {
        let (name, text) = (name.to_owned(), text.to_owned());
        self.batcher
            .run(Access::Write, move |db| queries::set_note(db, &name, &text))
    }

    fn claim_note(&self, name: &str, text: &str) -> StoreFuture<'_, String> {
        let (name, text) = (name.to_owned(), text.to_owned());
        self.batcher.run(Access::Write, move |db| {
            queries::claim_note(db, &name, &text)
        })
    }

    fn probe_write(&self, _: Timestamp) -> StoreFuture<'_, ()> {
        self.batcher.run(Access::Write, queries::probe_write)
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").finish_non_exhaustive()
    }
}

fn own_file(state_dir: &Path, agent: &AgentName) -> PathBuf {
    let name = format!("{}.{}.sqlite", agent.namespace(), agent.name());
    state_dir.join("conversations").join(name)
}

fn targets_folder(own: &Path) -> PathBuf {
    own.with_extension("targets")
}

fn target_file(own: &Path, digest: &str) -> PathBuf {
    targets_folder(own).join(format!("{digest}.sqlite"))
}

/// Opens or creates a database.
fn connect(path: &Path) -> Result<Connection, StoreError> {
    let open = || -> Result<_, BoxError> {
        path.parent().map_or(Ok(()), create_private)?;
        let mut db = Connection::open(path)?;
        schema::prepare(&mut db)?;
        Ok(db)
    };
    open().map_err(|cause| cannot_open(path, cause))
}

fn cannot_open(path: &Path, cause: BoxError) -> StoreError {
    StoreError::new(format!("cannot open {}: {cause}", path.display()))
}

fn create_private(folder: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
