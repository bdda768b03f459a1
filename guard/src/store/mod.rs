//! Where the records of conversations and tasks live.

#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::{error::Error, sync::Arc};

use futures_util::future::BoxFuture;
use procura_verify::Timestamp;

#[cfg(feature = "redis")]
pub use self::redis::RedisStore;
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;
use crate::ownership::{ConversationRecord, Party};

/// The answer of a [`ConversationStore`].
pub type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// The records of one agent.
///
/// A conversation whose expiry is not after `now` counts as absent, and so do its tasks, even if
/// its id is recorded again later. The store reclaims their space by itself.
///
/// A write resolves only once it would survive the death of this process.
pub trait ConversationStore: Send + Sync + 'static {
    /// The conversation with this id.
    fn conversation<'a>(
        &'a self,
        id: &'a str,
        now: Timestamp,
    ) -> StoreFuture<'a, Option<ConversationRecord>>;

    /// The conversation that this task belongs to.
    fn conversation_of_task<'a>(
        &'a self,
        task: &'a str,
        now: Timestamp,
    ) -> StoreFuture<'a, Option<ConversationRecord>>;

    /// Records what is absent, atomically, and returns the record that stands:
    ///
    /// 1. If `task` is recorded, nothing changes and the answer is its conversation.
    /// 2. Otherwise `conversation` is recorded unless its id is taken, and the answer is the
    ///    conversation with that id. `task` joins it if both name the same owner and actor.
    fn claim<'a>(
        &'a self,
        conversation: ConversationRecord,
        task: Option<&'a str>,
        now: Timestamp,
    ) -> StoreFuture<'a, ConversationRecord>;

    /// Moves a conversation's expiry forward to `until`; never back, and never once it has passed.
    fn extend<'a>(&'a self, id: &'a str, until: Timestamp, now: Timestamp) -> StoreFuture<'a, ()>;

    /// A page of the tasks in the conversations that a caller may continue, newest first.
    fn tasks<'a>(&'a self, query: TaskQuery<'a>, now: Timestamp) -> StoreFuture<'a, TaskRecords>;
}

/// Which tasks to list.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TaskQuery<'a> {
    /// Whose.
    pub caller: Party<'a>,
    /// Only those of this conversation.
    pub conversation: Option<&'a str>,
    /// Only those recorded before this one. If it is not the caller's, the page is empty.
    pub before: Option<&'a str>,
    /// How many at most.
    pub limit: usize,
}

impl<'a> TaskQuery<'a> {
    /// The newest `limit` of all that `caller` may continue.
    pub fn new(caller: Party<'a>, limit: usize) -> Self {
        Self {
            caller,
            conversation: None,
            before: None,
            limit,
        }
    }
}

/// A page of task ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskRecords {
    /// The page.
    pub ids: Vec<String>,
    /// How many the query would return with no limit.
    pub total: usize,
}

/// The store could not answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(Arc<dyn Error + Send + Sync>);

impl StoreError {
    /// Wraps the cause, which must not quote a password.
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(cause.into().into())
    }
}
