//! The SQL behind each operation. Every function runs inside a transaction.

use procura_verify::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Result, named_params, params};

use crate::{
    ownership::ConversationRecord,
    store::{TaskQuery, TaskRecords},
};

/// How many conversations one sweep removes at most, so that no request waits long for it.
const SWEEP_SIZE: usize = 128;

const BY_ID: &str = "
    SELECT number, id, owner, actor, origin, alias, expires_at FROM conversations WHERE id = ?1";

const BY_TASK: &str = "
    SELECT number, id, owner, actor, origin, alias, expires_at FROM conversations
    WHERE number = (SELECT conversation FROM tasks WHERE id = ?1)";

pub(super) struct Row {
    number: i64,
    pub(super) conversation: ConversationRecord,
}

impl Row {
    fn find(db: &Connection, sql: &str, key: &str) -> Result<Option<Self>> {
        db.prepare_cached(sql)?
            .query_row([key], |row| {
                Ok(Self {
                    number: row.get(0)?,
                    conversation: ConversationRecord {
                        id: row.get(1)?,
                        owner: row.get(2)?,
                        actor: row.get(3)?,
                        origin: row.get(4)?,
                        alias: row.get(5)?,
                        expires_at: Timestamp::from_unix(row.get(6)?),
                    },
                })
            })
            .optional()
    }

    /// Like `find`, but deletes an expired record so that its ids can be recorded again.
    fn find_or_clear(
        db: &Connection,
        sql: &str,
        key: &str,
        now: Timestamp,
    ) -> Result<Option<Self>> {
        match Self::find(db, sql, key)? {
            Some(row) if !row.is_live(now) => delete(db, row.number).map(|()| None),
            found => Ok(found),
        }
    }

    fn is_live(&self, now: Timestamp) -> bool {
        now < self.conversation.expires_at
    }
}

pub(super) fn conversation(db: &Connection, id: &str, now: Timestamp) -> Result<Option<Row>> {
    Ok(Row::find(db, BY_ID, id)?.filter(|row| row.is_live(now)))
}

pub(super) fn conversation_of_task(
    db: &Connection,
    task: &str,
    now: Timestamp,
) -> Result<Option<ConversationRecord>> {
    let row = Row::find(db, BY_TASK, task)?.filter(|row| row.is_live(now));
    Ok(row.map(|row| row.conversation))
}

pub(super) fn claim(
    db: &Connection,
    proposed: ConversationRecord,
    task: Option<&str>,
    now: Timestamp,
) -> Result<ConversationRecord> {
    if let Some(task) = task
        && let Some(row) = Row::find_or_clear(db, BY_TASK, task, now)?
    {
        return Ok(row.conversation);
    }
    let row = match Row::find_or_clear(db, BY_ID, &proposed.id, now)? {
        Some(row) if !proposed.opener().opened(&row.conversation) => return Ok(row.conversation),
        Some(row) => row,
        None => insert(db, proposed)?,
    };
    if let Some(task) = task {
        let sql = "INSERT INTO tasks (id, conversation) VALUES (?1, ?2)";
        execute(db, sql, params![task, row.number])?;
    }
    Ok(row.conversation)
}

fn insert(db: &Connection, conversation: ConversationRecord) -> Result<Row> {
    let ConversationRecord {
        id,
        owner,
        actor,
        origin,
        alias,
        expires_at,
    } = &conversation;
    execute(
        db,
        "INSERT INTO conversations (id, owner, actor, origin, alias, expires_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        params![id, owner, actor, origin, alias, expires_at.unix()],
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

pub(super) struct Swept(usize);

impl Swept {
    pub(super) fn is_finished(&self) -> bool {
        self.0 < SWEEP_SIZE
    }
}

pub(super) fn sweep(db: &Connection, now: Timestamp) -> Result<Swept> {
    let expired = db
        .prepare_cached("SELECT number FROM conversations WHERE expires_at <= ?1")?
        .query_map([now.unix()], |row| row.get(0))?
        .take(SWEEP_SIZE)
        .collect::<Result<Vec<i64>>>()?;
    for &number in &expired {
        delete(db, number)?;
    }
    Ok(Swept(expired.len()))
}

fn delete(db: &Connection, number: i64) -> Result<()> {
    execute(db, "DELETE FROM tasks WHERE conversation = ?1", [number])?;
    execute(db, "DELETE FROM conversations WHERE number = ?1", [number])
}

fn execute(db: &Connection, sql: &str, params: impl Params) -> Result<()> {
    db.prepare_cached(sql)?.execute(params).map(drop)
}

/// A [`TaskQuery`] that can move to the database's thread.
pub(super) struct Listing {
    owner: String,
    actor: Option<String>,
    conversation: Option<String>,
    before: Option<String>,
    limit: i64,
}

impl From<TaskQuery<'_>> for Listing {
    fn from(query: TaskQuery<'_>) -> Self {
        Self {
            owner: query.caller.owner.to_owned(),
            actor: query.caller.actor.map(str::to_owned),
            conversation: query.conversation.map(str::to_owned),
            before: query.before.map(str::to_owned),
            limit: query.limit.try_into().unwrap_or(i64::MAX),
        }
    }
}

impl Listing {
    pub(super) fn run(&self, db: &Connection, now: Timestamp) -> Result<TaskRecords> {
        // The test of `actor` is `Party::may_continue`.
        let mut statement = db.prepare_cached(
            "WITH own AS MATERIALIZED (
                 SELECT tasks.number, tasks.id
                 FROM conversations INDEXED BY conversations_by_owner
                 CROSS JOIN tasks ON tasks.conversation = conversations.number
                 WHERE owner = :owner AND expires_at > :now
                   AND (:actor IS NULL OR actor IS NULL OR actor = :actor)
                   AND (:conversation IS NULL OR conversations.id = :conversation))
             SELECT id, count(*) OVER () FROM own
             WHERE :before IS NULL OR number < (SELECT number FROM own WHERE id = :before)
             ORDER BY number DESC LIMIT :limit",
        )?;
        let mut rows = statement.query(named_params! {
            ":owner": self.owner,
            ":actor": self.actor,
            ":conversation": self.conversation,
            ":before": self.before,
            ":limit": self.limit,
            ":now": now.unix(),
        })?;
        let mut page = TaskRecords::default();
        while let Some(row) = rows.next()? {
            page.ids.push(row.get(0)?);
            page.total = row.get::<_, u32>(1)? as usize;
        }
        Ok(page)
    }
}
