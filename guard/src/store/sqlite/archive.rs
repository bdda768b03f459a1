//! Listing, erasing and importing, on connections beside a running guard's.

use std::{
    fs, io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use procura_verify::{AgentName, Timestamp};
use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::{
    cannot_open, connect, own_file,
    queries::{self, BY_ID, BY_TASK, Row},
    schema::{self, OPEN_TIMEOUT},
    target_file, targets_folder,
};
use crate::ownership::{ADOPTED, NOBODY};
use crate::store::{
    StoreError,
    archive::{ArchiveError, Entry, Import, Imported, Page, Result, Shelf, Task},
    order,
};

const PAGE: usize = 128;

const ALL: &str = "SELECT number, id FROM conversations WHERE number > ?1 ORDER BY number";

/// In the order of the index. An expiry only grows, so no conversation moves behind the cursor.
const OF_OWNER: &str = "
    SELECT expires_at, number, id FROM conversations
    WHERE owner = ?1 AND (expires_at, number) > (?2, ?3) ORDER BY expires_at, number";

/// The databases of one agent.
pub(in crate::store) struct Files {
    own: PathBuf,
}

pub(in crate::store) struct File {
    db: Connection,
    target: Option<String>,
}

impl Files {
    pub(in crate::store) fn of(state_dir: &Path, agent: &AgentName) -> Self {
        let own = own_file(state_dir, agent);
        Self { own }
    }

    pub(in crate::store) fn shelves(&self) -> Result<Vec<File>> {
        self.targets()?
            .into_iter()
            .map(|it| self.open(it))
            .collect()
    }

    /// Reading must not migrate a file, which the guard of an earlier release may still need.
    pub(in crate::store) fn shelves_to_read(&self) -> Result<Vec<File>> {
        let open = |target: Option<String>| match schema::migrated_copy(&self.path(&target)) {
            Ok(Some(db)) => Ok(File { db, target }),
            Ok(None) => self.open(target),
            Err(cause) => Err(cannot_open(&self.path(&target), cause).into()),
        };
        self.targets()?.into_iter().map(open).collect()
    }

    /// The digest of each target that has a file, after `None` for the guard's own.
    fn targets(&self) -> Result<Vec<Option<String>>> {
        // A slip in the folder or the agent must not look like a user with no records.
        if let Err(cause) = fs::metadata(&self.own) {
            return Err(cannot_open(&self.own, cause.into()).into());
        }
        let mut targets = vec![None];
        match fs::read_dir(targets_folder(&self.own)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            files => {
                for file in files? {
                    let name = file?.file_name();
                    let target = name.to_str().and_then(|it| it.strip_suffix(".sqlite"));
                    targets.extend(target.map(|it| Some(it.to_owned())));
                }
            }
        }
        targets.sort();
        Ok(targets)
    }

    /// Each file has one transaction, and none is committed until all have been written.
    pub(in crate::store) fn import(&self, import: &Import, now: Timestamp) -> Result<Imported> {
        let (mut files, mut added) = (Vec::<File>::new(), Imported::default());
        let written = import.each_batch(async |batch| {
            if files.last().is_none_or(|it| it.target != batch.target) {
                if let Some(File { db, .. }) = files.last() {
                    db.cache_flush()?;
                    db.execute_batch("PRAGMA cache_size = -256; PRAGMA shrink_memory")?;
                }
                let file = self.open(batch.target)?;
                (file.db).execute_batch("PRAGMA cache_size = -65536; BEGIN IMMEDIATE")?;
                files.push(file);
            }
            let db = &files.last().expect("it was just added").db;
            for (line, entry) in batch.entries {
                if let Some(id) = put(db, entry, now, &mut added)? {
                    return Err(ArchiveError::taken(line, &id));
                }
            }
            Ok(())
        });
        written.now_or_never().expect("it waits for nothing")?;
        for (index, file) in files.iter().enumerate() {
            (file.db.execute_batch("COMMIT")).map_err(|error| match index {
                0 => error.into(),
                _ => ArchiveError::Partial(Box::new(error.into())),
            })?;
        }
        // So that `list` finds the agent even if the import had nothing for it.
        self.open(None)?;
        Ok(added)
    }

    fn path(&self, target: &Option<String>) -> PathBuf {
        (target.as_ref()).map_or_else(|| self.own.clone(), |digest| target_file(&self.own, digest))
    }

    fn open(&self, target: Option<String>) -> Result<File> {
        let db = connect(&self.path(&target))?;
        db.busy_timeout(OPEN_TIMEOUT)?;
        db.pragma_update(None, "synchronous", "FULL")?;
        Ok(File { db, target })
    }
}

impl Shelf for File {
    async fn page(&self, owner: Option<&str>, cursor: Option<&str>) -> Result<Page> {
        let db = self.db.unchecked_transaction()?;
        let after = cursor.and_then(|it| serde_json::from_str(it).ok());
        let (expiry, number): (i64, i64) = after.unwrap_or((i64::MIN, i64::MIN));
        let found: rusqlite::Result<Vec<(i64, i64, String)>> = match owner {
            Some(owner) => (db.prepare_cached(OF_OWNER)?)
                .query_map((owner, expiry, number), |row| row.try_into())?
                .take(PAGE)
                .collect(),
            None => (db.prepare_cached(ALL)?)
                .query_map([number], |row| Ok((0, row.get(0)?, row.get(1)?)))?
                .take(PAGE)
                .collect(),
        };
        let (found, mut entries) = (found?, Vec::new());
        for (_, _, id) in &found {
            if let Some(row) = queries::find_any(&db, BY_ID, id)? {
                entries.push(read(&db, row, self.target.clone())?);
            }
        }
        let last = found.get(PAGE - 1);
        let cursor = last.map(|(expiry, number, _)| format!("[{expiry},{number}]"));
        Ok((entries, cursor))
    }

    async fn remove(&self, owner: &str, ids: &[&str]) -> Result<Vec<Entry>> {
        let db = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let mut removed = Vec::new();
        for id in ids {
            let row = queries::find_any(&db, BY_ID, id)?;
            if let Some(row) = row.filter(|it| it.conversation.owner == owner) {
                let number = row.number;
                removed.push(read(&db, row, self.target.clone())?);
                queries::delete(&db, number)?;
            }
        }
        queries::note_erasure(&db)?;
        db.commit()?;
        Ok(removed)
    }

    /// `secure_delete` would miss the copies that SQLite leaves in a page when it moves rows to
    /// another, so the whole file is written anew. Then the log, which has older pages, is emptied.
    async fn scrub(&self, _: &str) -> Result<()> {
        let unscrubbed = |cause: &dyn std::fmt::Display| {
            let path = self.db.path().unwrap_or_default();
            StoreError::new(format!(
                "the records are deleted, but traces of them may be left in {path}: {cause}. \
                 Erase them again"
            ))
        };
        let vacuum = self.db.execute_batch("PRAGMA temp_store = FILE; VACUUM");
        vacuum.map_err(|cause| unscrubbed(&cause))?;
        // Guards cannot write while a checkpoint waits for a reader, so each try is short.
        self.db.busy_timeout(Duration::from_millis(200))?;
        let deadline = Instant::now() + OPEN_TIMEOUT;
        while Instant::now() < deadline {
            let sql = "PRAGMA wal_checkpoint(TRUNCATE)";
            let is_busy = self.db.query_row(sql, [], |row| row.get::<_, bool>(0));
            if !is_busy.map_err(|cause| unscrubbed(&cause))? {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(200));
        }
        Err(unscrubbed(&"another program keeps reading it").into())
    }
}

pub(super) fn disown(db: &Connection, id: &str, now: Timestamp) -> rusqlite::Result<()> {
    let Some(row) = queries::find(db, BY_ID, id, now)? else {
        return Ok(());
    };
    let number = row.number;
    let mut entry = read(db, row, None)?;
    queries::delete(db, number)?;
    (entry.conversation.owner, entry.conversation.actor) = (NOBODY.to_owned(), None);
    put(db, entry, now, &mut Imported::default())?;
    queries::note_erasure(db)
}

fn read(db: &Connection, row: Row, target: Option<String>) -> rusqlite::Result<Entry> {
    let payer: Option<i64> = db
        .prepare_cached("SELECT payer FROM conversations WHERE number = ?1")?
        .query_row([row.number], |row| row.get(0))?;
    let task = |row: &rusqlite::Row<'_>| {
        let (id, position, status) = row.try_into()?;
        Ok(Task {
            id,
            position,
            status,
        })
    };
    let sql = "SELECT id, number, status FROM tasks WHERE conversation = ?1 ORDER BY number";
    let mut tasks = db.prepare_cached(sql)?;
    Ok(Entry {
        target,
        payer: payer.map(|it| hex::encode(it.to_be_bytes())),
        tasks: (tasks.query_map([row.number], task)?).collect::<rusqlite::Result<_>>()?,
        conversation: row.conversation,
    })
}

/// Records what is absent. If an id is another owner's, it stops there and returns that id.
fn put(
    db: &Connection,
    entry: Entry,
    now: Timestamp,
    added: &mut Imported,
) -> rusqlite::Result<Option<String>> {
    let payer = entry.payer.and_then(|it| u64::from_str_radix(&it, 16).ok());
    let (payer, proposed) = (payer.map(u64::cast_signed), entry.conversation);
    let row = match queries::find_or_clear(db, BY_ID, &proposed.id, now)? {
        Some(row) if row.conversation.owner != proposed.owner => return Ok(Some(proposed.id)),
        Some(row) if row.conversation.origin == ADOPTED && proposed.origin != ADOPTED => {
            // The agent's own word outranks a later use by somebody else.
            let sql = "UPDATE conversations SET origin = ?2 WHERE number = ?1";
            db.execute(sql, (row.number, &proposed.origin))?;
            queries::note_erasure(db)?;
            row
        }
        Some(row) => row,
        None => {
            added.conversations += 1;
            queries::insert(db, payer, proposed)?
        }
    };
    for task in entry.tasks {
        match queries::find_or_clear(db, BY_TASK, &task.id, now)? {
            Some(it) if it.conversation.owner != row.conversation.owner => {
                return Ok(Some(task.id));
            }
            Some(_) => continue,
            None => added.tasks += 1,
        }
        let mut taken = db.prepare_cached("SELECT 1 FROM tasks WHERE number = ?1")?;
        let position = match task.position {
            Some(it) if it < order::present_position() && !taken.exists([it])? => it,
            _ => queries::next_position(db)?,
        };
        queries::insert_task(db, payer, &row, (&task.id, task.status), position)?;
    }
    Ok(None)
}
