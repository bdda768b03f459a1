//! The store that replicas share. `records.lua` holds its layout and its operations.

use std::sync::LazyLock;

use procura_redis::Redis;
use procura_verify::{AgentName, Timestamp};
use redis::{FromRedisValue, ParsingError, Script, ToRedisArgs, Value};

use super::{ConversationStore, StoreError, StoreFuture, TaskQuery, TaskRecords};
use crate::ownership::ConversationRecord;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("records.lua")));

/// A listing reads this many conversations at a time, since Redis serves nobody else meanwhile.
const LISTING_STEP: usize = 256;

/// A task's place in the order of recording, and its id.
type NumberedTask = (u64, String);

/// Records in Redis or Valkey, for an agent with several replicas. Agents may share a server.
#[derive(Clone, Debug)]
pub struct RedisStore {
    redis: Redis,
    format_key: String,
}

impl RedisStore {
    /// The records of `agent`. The server need not be up.
    pub fn new(redis: Redis, agent: &AgentName) -> Self {
        Self {
            redis,
            format_key: format!("procura:{{{agent}}}:format"),
        }
    }

    async fn run<T: FromRedisValue>(
        &self,
        operation: &str,
        now: Timestamp,
        arguments: impl ToRedisArgs,
    ) -> Result<T, StoreError> {
        let mut call = SCRIPT.key(&self.format_key);
        let call = &*call.arg(operation).arg(now.unix()).arg(arguments);
        let answer = procura_redis::run(&self.redis, |mut connection| async move {
            call.invoke_async(&mut connection).await
        });
        answer.await.map_err(StoreError::new)
    }

    async fn find(
        &self,
        operation: &str,
        id: &str,
        now: Timestamp,
    ) -> Result<Option<ConversationRecord>, StoreError> {
        let found: Option<Stored> = self.run(operation, now, id).await?;
        Ok(found.map(|Stored(conversation)| conversation))
    }

    async fn list(&self, query: TaskQuery<'_>, now: Timestamp) -> Result<TaskRecords, StoreError> {
        let owner = query.caller.owner;
        let conversations: Vec<String> = match query.conversation {
            Some(id) => vec![id.to_owned()],
            None => self.run("conversations_of", now, owner).await?,
        };
        let mut own = Vec::new();
        for ids in conversations.chunks(LISTING_STEP) {
            let found: Vec<Value> = self.run("with_tasks", now, ids).await?;
            for entry in found {
                let (Stored(conversation), tasks): (_, Vec<NumberedTask>) =
                    redis::from_redis_value(entry).map_err(StoreError::new)?;
                if query.caller.may_continue(&conversation) {
                    own.extend(tasks);
                }
            }
        }
        Ok(page(own, query))
    }
}

impl ConversationStore for RedisStore {
    fn conversation<'a>(
        &'a self,
        id: &'a str,
        now: Timestamp,
    ) -> StoreFuture<'a, Option<ConversationRecord>> {
        Box::pin(self.find("conversation", id, now))
    }

    fn conversation_of_task<'a>(
        &'a self,
        task: &'a str,
        now: Timestamp,
    ) -> StoreFuture<'a, Option<ConversationRecord>> {
        Box::pin(self.find("conversation_of", task, now))
    }

    fn claim<'a>(
        &'a self,
        conversation: ConversationRecord,
        task: Option<&'a str>,
        now: Timestamp,
    ) -> StoreFuture<'a, ConversationRecord> {
        Box::pin(async move {
            let expires = conversation.expires_at.unix().to_string();
            let fields = [
                ("id", Some(&*conversation.id)),
                ("owner", Some(&*conversation.owner)),
                ("actor", conversation.actor.as_deref()),
                ("origin", Some(&*conversation.origin)),
                ("alias", conversation.alias.as_deref()),
                ("expires", Some(&*expires)),
                ("task", task),
            ];
            let present: Vec<_> = fields
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)))
                .collect();
            let Stored(standing) = self.run("claim", now, present).await?;
            Ok(standing)
        })
    }

    fn extend<'a>(&'a self, id: &'a str, until: Timestamp, now: Timestamp) -> StoreFuture<'a, ()> {
        Box::pin(self.run("extend", now, (id, until.unix())))
    }

    fn tasks<'a>(&'a self, query: TaskQuery<'a>, now: Timestamp) -> StoreFuture<'a, TaskRecords> {
        Box::pin(self.list(query, now))
    }
}

/// A conversation as the script returns it.
struct Stored(ConversationRecord);

impl FromRedisValue for Stored {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let (id, owner, actor, origin, alias, expires) = redis::from_redis_value(value)?;
        Ok(Self(ConversationRecord {
            id,
            owner,
            actor,
            origin,
            alias,
            expires_at: Timestamp::from_unix(expires),
        }))
    }
}

fn page(mut tasks: Vec<NumberedTask>, query: TaskQuery<'_>) -> TaskRecords {
    tasks.sort_unstable();
    if let Some(before) = query.before {
        let older = tasks.iter().position(|(_, id)| id == before);
        tasks.truncate(older.unwrap_or(0));
    }
    let total = tasks.len();
    let newest = tasks.into_iter().rev().take(query.limit);
    TaskRecords {
        ids: newest.map(|(_, id)| id).collect(),
        total,
    }
}
