//! The stored format and its version.

use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};
use tower::BoxError;

const VERSION: i64 = 1;

/// How long to wait for another process, such as the guard that this one replaces.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

// In WAL mode a commit has reached the operating system when it returns, so `NORMAL` survives
// `kill -9` without a sync for each one. Random ids dirty one page of each index for each record,
// which makes small pages cheaper to commit.
const SETTINGS: &str = "
    PRAGMA page_size = 1024;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 16384;
    PRAGMA cache_size = -4096;
    PRAGMA temp_store = MEMORY;
";

const TABLES: &str = "
    CREATE TABLE conversations (
        number     INTEGER PRIMARY KEY,
        id         TEXT NOT NULL UNIQUE,
        owner      TEXT NOT NULL,
        actor      TEXT,
        origin     TEXT NOT NULL,
        alias      TEXT,
        expires_at INTEGER NOT NULL
    ) STRICT;
    CREATE INDEX conversations_by_owner ON conversations (owner);
    CREATE INDEX conversations_by_expiry ON conversations (expires_at);

    CREATE TABLE tasks (
        number       INTEGER PRIMARY KEY,
        id           TEXT NOT NULL UNIQUE,
        conversation INTEGER NOT NULL
    ) STRICT;
    CREATE INDEX tasks_by_conversation ON tasks (conversation);
";

/// Sets up a new database, and refuses one that another version of the format wrote.
pub(super) fn prepare(connection: &mut Connection) -> Result<(), BoxError> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(SETTINGS)?;
    let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    match setup.pragma_query_value(None, "user_version", |row| row.get(0))? {
        VERSION => {}
        0 => {
            setup.execute_batch(TABLES)?;
            setup.pragma_update(None, "user_version", VERSION)?;
        }
        other => {
            return Err(BoxError::from(format!(
                "its format is version {other}, and this release reads version {VERSION}"
            )));
        }
    }
    Ok(setup.commit()?)
}
