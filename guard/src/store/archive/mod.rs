//! An operator's view of an agent's records: listing, erasing and importing them while guards run.
//!
//! This is for a command. It blocks its thread while it reads and writes files.

mod entry;
mod import;

use std::{collections::HashSet, io, path::Path};

use procura_verify::{AgentName, Timestamp};

pub use self::entry::{Entry, Task, owner_key, owner_of_user};
#[cfg(feature = "redis")]
pub(super) use self::import::Batch;
pub use self::import::{Import, Imported};
#[cfg(feature = "redis")]
use super::RedisStore;
use super::{StoreError, sqlite::Files};

/// Why the records could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    /// A line of an import is at fault, and nothing has changed.
    #[error("line {0}: {1}")]
    Line(i64, String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The input could not be read, or the output written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// An import failed, and so did taking it back.
    #[error(
        "{0}. Some lines may have been imported, and could not be taken back: import the file \
         again to finish"
    )]
    Partial(Box<Self>),
}

impl From<rusqlite::Error> for ArchiveError {
    fn from(error: rusqlite::Error) -> Self {
        StoreError::new(error).into()
    }
}

impl ArchiveError {
    pub(super) fn taken(line: i64, id: &str) -> Self {
        Self::Line(line, format!("the store has {id:?} for another owner"))
    }
}

pub(super) type Result<T> = std::result::Result<T, ArchiveError>;

/// Some conversations, and the cursor of the next page if there may be one.
pub(super) type Page = (Vec<Entry>, Option<String>);

/// The guard's own records, or the egress's for one target.
pub(super) trait Shelf {
    /// Expired conversations are included.
    async fn page(&self, owner: Option<&str>, cursor: Option<&str>) -> Result<Page>;

    /// Deletes those of the conversations that are the owner's, and returns them as they were last.
    async fn remove(&self, owner: &str, ids: &[&str]) -> Result<Vec<Entry>>;

    /// Destroys what deleting has left of the owner.
    async fn scrub(&self, owner: &str) -> Result<()>;
}

/// All of one agent's records.
pub struct Archive(Place);

enum Place {
    Sqlite(Files),
    #[cfg(feature = "redis")]
    Redis(RedisStore),
}

impl Archive {
    /// The records of a guard that has this state folder.
    pub fn in_folder(state_dir: impl AsRef<Path>, agent: &AgentName) -> Self {
        Self(Place::Sqlite(Files::of(state_dir.as_ref(), agent)))
    }

    /// The records of guards that have this store.
    #[cfg(feature = "redis")]
    pub fn in_redis(store: RedisStore) -> Self {
        Self(Place::Redis(store))
    }

    /// Shows the conversations that are in date, some at a time: one owner's, or everybody's.
    pub async fn list(
        &self,
        owner: Option<&str>,
        now: Timestamp,
        show: impl FnMut(&[Entry]) -> io::Result<()>,
    ) -> Result<()> {
        match &self.0 {
            Place::Sqlite(files) => list(files.shelves_to_read()?, owner, now, show).await,
            #[cfg(feature = "redis")]
            Place::Redis(store) => list(store.shelves().await?, owner, now, show).await,
        }
    }

    /// Erases an owner's conversations. Each is shown first, so that a failure loses no id.
    pub async fn erase(
        &self,
        owner: &str,
        show: impl FnMut(&[Entry]) -> io::Result<()>,
    ) -> Result<()> {
        match &self.0 {
            Place::Sqlite(files) => erase(files.shelves()?, owner, show).await,
            #[cfg(feature = "redis")]
            Place::Redis(store) => erase(store.shelves().await?, owner, show).await,
        }
    }

    /// Records all that the import has and the store lacks, or nothing.
    pub async fn import(&self, import: Import, now: Timestamp) -> Result<Imported> {
        match &self.0 {
            Place::Sqlite(files) => files.import(&import, now),
            #[cfg(feature = "redis")]
            Place::Redis(store) => store.import(&import, now).await,
        }
    }
}

async fn list(
    shelves: Vec<impl Shelf>,
    owner: Option<&str>,
    now: Timestamp,
    mut show: impl FnMut(&[Entry]) -> io::Result<()>,
) -> Result<()> {
    for shelf in shelves {
        each_page(&shelf, owner, async |mut entries| {
            entries.retain(|it| now < it.conversation.expires_at);
            Ok(show(&in_lines(entries))?)
        })
        .await?;
    }
    Ok(())
}

async fn erase(
    shelves: Vec<impl Shelf>,
    owner: &str,
    mut show: impl FnMut(&[Entry]) -> io::Result<()>,
) -> Result<()> {
    for shelf in &shelves {
        each_page(shelf, Some(owner), async |entries| {
            let shown = in_lines(entries);
            show(&shown)?;
            let ids = Vec::from_iter(shown.iter().map(|it| &*it.conversation.id));
            let tasks: HashSet<_> = shown.iter().flat_map(Entry::task_ids).collect();
            // A running guard may have added tasks since.
            let mut removed = shelf.remove(owner, &ids).await?;
            removed.retain_mut(|entry| {
                entry.tasks.retain(|task| !tasks.contains(&*task.id));
                !entry.tasks.is_empty()
            });
            Ok(show(&in_lines(removed))?)
        })
        .await?;
    }
    for shelf in &shelves {
        shelf.scrub(owner).await?;
    }
    Ok(())
}

async fn each_page(
    shelf: &impl Shelf,
    owner: Option<&str>,
    mut visit: impl AsyncFnMut(Vec<Entry>) -> Result<()>,
) -> Result<()> {
    let mut cursor = None;
    loop {
        let (entries, next) = shelf.page(owner, cursor.as_deref()).await?;
        if !entries.is_empty() {
            visit(entries).await?;
        }
        cursor = next;
        if cursor.is_none() {
            return Ok(());
        }
    }
}

fn in_lines(entries: Vec<Entry>) -> Vec<Entry> {
    entries.into_iter().flat_map(Entry::split).collect()
}
