//! The stored format and its version.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use tower::BoxError;

/// What makes each version from the one before it. A new database goes through all of them.
const MIGRATIONS: [&str; 2] = [include_str!("version_1.sql"), include_str!("version_2.sql")];
const VERSION: u32 = MIGRATIONS.len() as u32;

/// How long a call waits for another process, such as the guard that this one replaces.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long opening waits for one, which may be migrating a large file.
pub(super) const OPEN_TIMEOUT: Duration = Duration::from_mins(2);
const OPEN_RETRY: Duration = Duration::from_millis(10);

// Random ids dirty one page of each index for each record, which makes small pages cheaper to
// commit.
const SETTINGS: &str = "
    PRAGMA page_size = 1024;
    PRAGMA journal_mode = WAL;
    PRAGMA wal_autocheckpoint = 32768;
    PRAGMA journal_size_limit = 33554432;
    PRAGMA cache_size = -4096;
    PRAGMA temp_store = MEMORY;
";

/// Brings a database to this release's version, and refuses one that a later release wrote.
pub(super) fn prepare(connection: &mut Connection) -> Result<(), BoxError> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(32);
    let deadline = Instant::now() + OPEN_TIMEOUT;
    let version = loop {
        match migrate(connection) {
            // When two processes switch a new file to WAL, SQLite fails one without waiting.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && Instant::now() < deadline =>
            {
                thread::sleep(OPEN_RETRY);
            }
            outcome => break outcome?,
        }
    };
    if version != i64::from(VERSION) {
        return Err(BoxError::from(format!(
            "its format is version {version}, and this release reads versions up to {VERSION}"
        )));
    }
    Ok(())
}

/// If an earlier release wrote the database, a temporary copy of it in this release's version.
pub(super) fn migrated_copy(path: &Path) -> Result<Option<Connection>, BoxError> {
    let original = Connection::open(path)?;
    original.busy_timeout(OPEN_TIMEOUT)?;
    if !(1..VERSION.into()).contains(&version_of(&original)?) {
        return Ok(None);
    }
    let mut copy = Connection::open("")?;
    // In one step, since a copy in several starts again whenever a guard writes.
    if Backup::new(&original, &mut copy)?.step(-1)? != StepResult::Done {
        return Err("another program keeps it locked".into());
    }
    prepare(&mut copy)?;
    Ok(Some(copy))
}

fn version_of(db: &Connection) -> rusqlite::Result<i64> {
    db.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Returns the version that the database has afterwards.
fn migrate(connection: &mut Connection) -> rusqlite::Result<i64> {
    connection.execute_batch(SETTINGS)?;
    let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version = version_of(&setup)?;
    if !(0..VERSION.into()).contains(&version) {
        return Ok(version);
    }
    if let Some(path) = setup.path().filter(|it| version > 0 && !it.is_empty()) {
        tracing::warn!(
            path,
            "migrating the records to version {VERSION}, which earlier releases cannot open"
        );
    }
    for migration in &MIGRATIONS[version as usize..] {
        setup.execute_batch(migration)?;
    }
    setup.pragma_update(None, "user_version", VERSION)?;
    setup.commit()?;
    Ok(VERSION.into())
}
