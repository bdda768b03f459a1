//! The SQL that finds and changes records. Every function runs inside a transaction.

use procura_verify::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Result, params};

use super::charges;
use crate::{
    ownership::ConversationRecord,
    store::{ERASURE_NOTE, TaskUpdate, order},
};

/// How many conversations one sweep removes at most, so that no request waits long for it.
const SWEEP_SIZE: usize = 128;

pub(super) const BY_ID: &str = "
    SELECT number, id, owner, actor, origin, alias, expires_at FROM conversations WHERE id = ?1";

pub(super) const BY_TASK: &str = "
    SELECT number, id, owner, actor, origin, alias, expires_at FROM conversations
    WHERE number = (SELECT conversation FROM tasks WHERE id = ?1)";

const EXPIRED: &str = "SELECT number FROM conversations WHERE expires_at <= ?1";

/// More than a claim with the longest ids writes, so that a disk which takes it takes a claim.
const PROBE_BYTES: u32 = 64 << 10;

/// A [`TaskUpdate`] that can move to the database's thread.
pub(super) struct Update {
    task: String,
    status: Option<i64>,
    is_change: bool,
}

impl From<TaskUpdate<'_>> for Update {
    fn from(update: TaskUpdate<'_>) -> Self {
        Self {
            task: update.task.to_owned(),
            status: update.status,
            is_change: update.is_change,
        }
    }
}

pub(super) struct Row {
    pub(super) number: i64,
    pub(super) conversation: ConversationRecord,
}

/// The conversation that `sql` finds by `key`, even if it has expired.
pub(super) fn find_any(db: &Connection, sql: &str, key: &str) -> Result<Option<Row>> {
    let read = |row: &rusqlite::Row<'_>| {
        let (number, id, owner, actor, origin, alias, expires_at) = row.try_into()?;
        let expires_at = Timestamp::from_unix(expires_at);
        let conversation = ConversationRecord {
            id,
            owner,
            actor,
            origin,
            alias,
            expires_at,
        };
        Ok(Row {
            number,
            conversation,
        })
    };
    db.prepare_cached(sql)?.query_row([key], read).optional()
}

/// Finds a conversation [`BY_ID`] or [`BY_TASK`].
pub(super) fn find(db: &Connection, sql: &str, key: &str, now: Timestamp) -> Result<Option<Row>> {
    Ok(find_any(db, sql, key)?.filter(|row| now < row.conversation.expires_at))
}

/// Like [`find`], but deletes an expired record so that its ids can be recorded again.
pub(super) fn find_or_clear(
    db: &Connection,
    sql: &str,
    key: &str,
    now: Timestamp,
) -> Result<Option<Row>> {
    match find_any(db, sql, key)? {
        Some(row) if row.conversation.expires_at <= now => delete(db, row.number).map(|()| None),
        found => Ok(found),
    }
}

pub(super) fn claim(
    db: &Connection,
    payer: Option<i64>,
    proposed: ConversationRecord,
    task: Option<&Update>,
    now: Timestamp,
) -> Result<ConversationRecord> {
    if let Some(task) = task
        && let Some(row) = find_or_clear(db, BY_TASK, &task.task, now)?
    {
        if proposed.opener().opened(&row.conversation) {
            update(db, task)?;
        }
        return Ok(row.conversation);
    }
    let row = match find_or_clear(db, BY_ID, &proposed.id, now)? {
        Some(row) if !proposed.opener().opened(&row.conversation) => return Ok(row.conversation),
        Some(row) => row,
        None => insert(db, payer, proposed)?,
    };
    if let Some(Update { task, status, .. }) = task {
        insert_task(db, payer, &row, (task, *status), next_position(db)?)?;
    }
    Ok(row.conversation)
}

pub(super) fn insert_task(
    db: &Connection,
    payer: Option<i64>,
    row: &Row,
    (task, status): (&str, Option<i64>),
    position: i64,
) -> Result<()> {
    let ConversationRecord { owner, actor, .. } = &row.conversation;
    // A row with this id has no conversation, and is left only if a deletion skipped triggers.
    execute(db, "DELETE FROM tasks WHERE id = ?1", [task])?;
    let bytes = charges::of_task(task);
    execute(
        db,
        "INSERT INTO tasks (number, id, conversation, status, payer, bytes, holder)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6,
             (SELECT number FROM holders WHERE owner = ?7 AND actor = coalesce(?8, '')))",
        (
            position, task, row.number, status, payer, bytes, owner, actor,
        ),
    )
}

/// An expired task may be updated too, since no listing shows it.
pub(super) fn update(db: &Connection, update: &Update) -> Result<()> {
    let found = db
        .prepare_cached(
            "SELECT number, status, NOT EXISTS (
                 SELECT 1 FROM holders AS own CROSS JOIN holders CROSS JOIN tasks AS newer
                 WHERE own.number = tasks.holder AND holders.owner = own.owner
                   AND newer.holder = holders.number AND newer.number > tasks.number)
             FROM tasks WHERE id = ?1",
        )?
        .query_row([&update.task], |row| row.try_into());
    let Some::<(i64, Option<i64>, bool)>((position, stored, is_newest)) = found.optional()? else {
        return Ok(());
    };
    let differs = update.status.is_some() && update.status != stored;
    if (update.is_change || differs && stored.is_some()) && !is_newest {
        let sql = "UPDATE tasks SET status = ?2, number = ?3 WHERE number = ?1";
        let next = next_position(db)?;
        execute(db, sql, (position, update.status, next))
    } else if differs || update.is_change && update.status != stored {
        let sql = "UPDATE tasks SET status = ?2 WHERE number = ?1";
        execute(db, sql, params![position, update.status])
    } else {
        Ok(())
    }
}

pub(super) fn next_position(db: &Connection) -> Result<i64> {
    db.prepare_cached("SELECT max(coalesce(max(number), 0) + 1, ?1) FROM tasks")?
        .query_row([order::present_position()], |row| row.get(0))
}

pub(super) fn probe_write(db: &Connection) -> Result<()> {
    let sql = "INSERT OR REPLACE INTO probe (number, filler) VALUES (1, randomblob(?1))";
    execute(db, sql, [PROBE_BYTES])
}

pub(super) fn note(db: &Connection, name: &str) -> Result<Option<String>> {
    let sql = "SELECT text FROM notes WHERE name = ?1";
    db.query_row(sql, [name], |row| row.get(0)).optional()
}

pub(super) fn set_note(db: &Connection, name: &str, text: &str) -> Result<()> {
    execute(
        db,
        "INSERT OR REPLACE INTO notes VALUES (?1, ?2)",
        [name, text],
    )
}

/// Tells running guards that what they have cached may be gone.
pub(super) fn note_erasure(db: &Connection) -> Result<()> {
    set_note(db, ERASURE_NOTE, &order::present_position().to_string())
}

pub(super) fn claim_note(db: &Connection, name: &str, text: &str) -> Result<String> {
    let sql =
        "INSERT INTO notes VALUES (?1, ?2) ON CONFLICT DO UPDATE SET text = text RETURNING text";
    db.query_row(sql, [name, text], |row| row.get(0))
}

pub(super) fn insert(
    db: &Connection,
    payer: Option<i64>,
    conversation: ConversationRecord,
) -> Result<Row> {
    let (it, expires_at) = (&conversation, conversation.expires_at.unix());
    let bytes = charges::of_conversation(it);
    execute(
        db,
        "INSERT INTO conversations (id, owner, actor, origin, alias, expires_at, payer, bytes)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
        params![
            it.id, it.owner, it.actor, it.origin, it.alias, expires_at, payer, bytes
        ],
    )?;
    Ok(Row {
        number: db.last_insert_rowid(),
        conversation,
    })
}

pub(super) fn extend(db: &Connection, id: &str, until: Timestamp, now: Timestamp) -> Result<()> {
    execute(
        db,
        "UPDATE conversations SET expires_at = ?2
         WHERE id = ?1 AND expires_at < ?2 AND expires_at > ?3",
        params![id, until.unix(), now.unix()],
    )
}

pub(super) fn has_expired(db: &Connection, now: Timestamp) -> Result<bool> {
    db.prepare_cached(EXPIRED)?.exists([now.unix()])
}

/// Deletes some expired conversations. Returns whether more may be left.
pub(super) fn sweep(db: &Connection, now: Timestamp) -> Result<bool> {
    delete_some(db, EXPIRED, [now.unix()])
}

/// [`sweep`], for one owner.
pub(super) fn sweep_owner(db: &Connection, owner: &str, now: Timestamp) -> Result<bool> {
    let sql = "SELECT number FROM conversations WHERE owner = ?1 AND expires_at <= ?2";
    delete_some(db, sql, params![owner, now.unix()])
}

fn delete_some(db: &Connection, selection: &str, params: impl Params) -> Result<bool> {
    let expired = db
        .prepare_cached(selection)?
        .query_map(params, |row| row.get(0))?
        .take(SWEEP_SIZE)
        .collect::<Result<Vec<i64>>>()?;
    for &number in &expired {
        delete(db, number)?;
    }
    Ok(expired.len() == SWEEP_SIZE)
}

/// A trigger deletes its tasks.
pub(super) fn delete(db: &Connection, number: i64) -> Result<()> {
    execute(db, "DELETE FROM conversations WHERE number = ?1", [number])
}

fn execute(db: &Connection, sql: &str, params: impl Params) -> Result<()> {
    db.prepare_cached(sql)?.execute(params).map(drop)
}
