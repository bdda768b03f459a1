//! The SQL that lists tasks. It reads a page from an index, and its total from stored counts.

use procura_verify::Timestamp;
use rusqlite::{Connection, Params, Result, params};

use super::queries;
use crate::{
    ownership::Party,
    store::{ListedPage, TaskQuery, order},
};

// The tests of `actor` are `Party::may_continue`.

const IN_CONVERSATION: &str = "
    SELECT number, id FROM tasks WHERE conversation = ?1 AND number < ?2
    ORDER BY number DESC";

const CONVERSATION_TOTAL: &str = "
    SELECT task_count FROM conversations WHERE number = ?1";

const HOLDERS: &str = "
    SELECT number, task_count FROM holders
    WHERE owner = ?1 AND (?2 IS NULL OR actor IN ('', ?2))";

const OF_HOLDER: &str = "
    SELECT tasks.number, tasks.id
    FROM tasks INDEXED BY tasks_by_holder
    CROSS JOIN conversations ON conversations.number = conversation
    WHERE holder = ?1 AND tasks.number < ?2 AND expires_at > ?3
    ORDER BY tasks.number DESC";

const EXPIRED_TOTAL: &str = "
    SELECT coalesce(sum(task_count), 0) FROM conversations
    WHERE owner = ?1 AND expires_at <= ?3 AND (?2 IS NULL OR actor IS NULL OR actor = ?2)";

const ANY_EXPIRED: &str = "
    SELECT 1 FROM conversations WHERE owner = ?1 AND expires_at <= ?2";

/// A [`TaskQuery`] that can move to the database's thread.
pub(super) struct Listing {
    owner: String,
    actor: Option<String>,
    conversation: Option<String>,
    before: i64,
    limit: usize,
}

impl From<TaskQuery<'_>> for Listing {
    fn from(query: TaskQuery<'_>) -> Self {
        Self {
            owner: query.caller.owner.to_owned(),
            actor: query.caller.actor.map(str::to_owned),
            conversation: query.conversation.map(str::to_owned),
            before: order::position_before(query.before),
            limit: query.limit,
        }
    }
}

impl Listing {
    pub(super) fn run(&self, db: &Connection, now: Timestamp) -> Result<ListedPage> {
        match &self.conversation {
            Some(id) => self.of_conversation(db, id, now),
            None => self.of_owner(db, now),
        }
    }

    fn of_conversation(&self, db: &Connection, id: &str, now: Timestamp) -> Result<ListedPage> {
        let caller = Party {
            owner: &self.owner,
            actor: self.actor.as_deref(),
            origin: "",
        };
        let row = queries::find(db, queries::BY_ID, id, now)?;
        let Some(row) = row.filter(|row| caller.may_continue(&row.conversation)) else {
            return Ok(ListedPage::default());
        };
        let tasks = self.read(db, IN_CONVERSATION, [row.number, self.before])?;
        let total = count(db, CONVERSATION_TOTAL, [row.number])?;
        Ok(order::newest(tasks, self.limit, total))
    }

    /// Merges the newest tasks of each actor.
    fn of_owner(&self, db: &Connection, now: Timestamp) -> Result<ListedPage> {
        let (owner, now) = (&self.owner, now.unix());
        let (mut tasks, mut total) = (Vec::new(), 0);
        let mut holders = db.prepare_cached(HOLDERS)?;
        for row in holders.query_map(params![owner, self.actor], |row| row.try_into())? {
            let (holder, task_count): (i64, u32) = row?;
            total += task_count as usize;
            tasks.extend(self.read(db, OF_HOLDER, [holder, self.before, now])?);
        }
        let expired = count(db, EXPIRED_TOTAL, params![owner, self.actor, now])?;
        let total = total.saturating_sub(expired);
        Ok(order::newest(tasks, self.limit, total))
    }

    /// One more task than the page holds, which tells whether another page follows.
    fn read(&self, db: &Connection, sql: &str, params: impl Params) -> Result<Vec<(i64, String)>> {
        db.prepare_cached(sql)?
            .query_map(params, |row| row.try_into())?
            .take(self.limit.saturating_add(1))
            .collect()
    }
}

pub(super) fn has_expired(db: &Connection, owner: &str, now: Timestamp) -> Result<bool> {
    db.prepare_cached(ANY_EXPIRED)?
        .exists(params![owner, now.unix()])
}

fn count(db: &Connection, sql: &str, params: impl Params) -> Result<usize> {
    let mut query = db.prepare_cached(sql)?;
    query.query_row(params, |row| row.get(0).map(|count: u32| count as usize))
}

#[cfg(test)]
mod tests {
    use rusqlite::StatementStatus::VmStep;

    use super::*;
    use crate::store::{TaskUpdate, sqlite::schema};

    /// How many steps SQLite takes for pages of two tasks, of an owner who has `history` tasks.
    fn steps(history: usize) -> i32 {
        let mut db = Connection::open_in_memory().unwrap();
        schema::prepare(&mut db).unwrap();
        let now = Timestamp::from_unix(0);
        let party = |actor| Party {
            owner: "alice",
            actor,
            origin: "oidc",
        };
        for n in 0..history {
            // The oldest tasks are the only ones that the agent `prod/a` may list.
            let (id, actor) = match n {
                0..6 => ("long".to_owned(), "prod/a"),
                _ if n % 2 == 0 => ("longer".to_owned(), "prod/b"),
                _ => (n.to_string(), "prod/b"),
            };
            let conversation = party(Some(actor)).open(&id, None, Timestamp::from_unix(1));
            let task = TaskUpdate::new(&n.to_string(), None).into();
            queries::claim(&db, None, conversation, Some(&task), now).unwrap();
        }
        for (actor, conversation) in [(None, None), (Some("prod/a"), None), (None, Some("longer"))]
        {
            let query = TaskQuery {
                conversation,
                ..TaskQuery::new(party(actor), 2)
            };
            assert!(!has_expired(&db, "alice", now).unwrap());
            assert_eq!(Listing::from(query).run(&db, now).unwrap().tasks.len(), 2);
        }
        [
            IN_CONVERSATION,
            CONVERSATION_TOTAL,
            HOLDERS,
            OF_HOLDER,
            EXPIRED_TOTAL,
            ANY_EXPIRED,
        ]
        .map(|sql| db.prepare_cached(sql).unwrap().get_status(VmStep))
        .into_iter()
        .inspect(|steps| assert!(*steps > 0))
        .sum()
    }

    #[test]
    fn a_page_takes_as_many_steps_however_long_the_history_is() {
        assert_eq!(steps(20), steps(1000));
    }
}
