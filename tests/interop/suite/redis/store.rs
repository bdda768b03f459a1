//! The store's contract, and what only Redis can do to it.

use futures_util::future::try_join_all;
use procura_guard::{ConversationRecord, ConversationStore, Redis, RedisStore};
use procura_interop::RedisServer;

use super::contract::{self, all_of, hour, record};

const PREFIX: &str = "procura:{prod/billing}";

fn open(url: &str, agent: &str) -> RedisStore {
    RedisStore::new(
        Redis::new(url, &Default::default()).unwrap(),
        &agent.parse().unwrap(),
    )
}

async fn fresh() -> (RedisStore, RedisServer) {
    let server = RedisServer::running().await;
    (open(&server.url(), "prod/billing"), server)
}

/// Alice's claim of a conversation and a task with this id, or the text of its error.
async fn claim(store: &RedisStore, id: &str) -> Result<ConversationRecord, String> {
    let claimed = store.claim(record(id, "alice", None), Some(id), hour(0));
    claimed.await.map_err(|error| error.to_string())
}

contract::keeps_the_contract!(fresh().await);

#[tokio::test]
async fn agents_that_share_a_server_share_no_records() {
    let (store, server) = fresh().await;
    let alice = claim(&store, "c").await.unwrap();
    for (agent, expected) in [("prod/billing", Some(alice)), ("prod/ledger", None)] {
        let other = open(&server.url(), agent);
        assert_eq!(other.conversation("c", hour(0)).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn every_key_of_a_record_expires_with_it() {
    let (store, server) = fresh().await;
    let hours_left = || {
        let mut keys: Vec<String> = server.ask("KEYS *");
        keys.sort();
        let left = |key: String| {
            let seconds: i64 = server.ask(&format!("TTL {key}"));
            format!("{} {}", &key[PREFIX.len() + 1..], (seconds + 1800) / 3600)
        };
        keys.into_iter().map(left).collect::<Vec<_>>().join(", ")
    };
    claim(&store, "c").await.unwrap();
    let expected = "conversation:c 10, format 0, owner:alice 10, task:c 10";
    assert_eq!(hours_left(), expected);
    store.extend("c", hour(20), hour(0)).await.unwrap();
    assert_eq!(hours_left(), expected.replace("10", "20"));

    let later = ConversationRecord {
        expires_at: hour(40),
        ..record("later", "alice", None)
    };
    store.claim(later, None, hour(30)).await.unwrap();
    let indexed: Vec<String> = server.ask(&format!("ZRANGE {PREFIX}:owner:alice 0 -1"));
    assert_eq!(indexed, ["later"]);
}

#[tokio::test]
async fn a_listing_reads_all_of_the_callers_records_and_no_others() {
    let (store, server) = fresh().await;
    for batch in 0..6 {
        let ids: Vec<_> = (0..100).map(|n| format!("{batch}-{n}")).collect();
        let claims = ids.iter().map(|id| claim(&store, id));
        try_join_all(claims).await.unwrap();
    }
    let bob = record("of-bob", "bob", None);
    store.claim(bob, Some("t"), hour(0)).await.unwrap();
    let list = async |owner| store.tasks(all_of(owner, None), hour(0)).await.unwrap();
    assert_eq!(list("alice").await.total, 600);

    server.ask::<()>("CONFIG RESETSTAT");
    assert_eq!(list("bob").await.ids, ["t"]);
    let statistics: redis::InfoDict = server.ask("INFO stats");
    let commands: u32 = statistics.get("total_commands_processed").unwrap();
    assert!(commands < 20, "{commands}");
}

#[tokio::test]
async fn what_outlives_an_evicted_conversation_grants_nothing() {
    let (store, server) = fresh().await;
    claim(&store, "c").await.unwrap();
    server.ask::<()>(&format!("DEL {PREFIX}:conversation:c"));
    let bob = record("c", "bob", None);
    store.claim(bob, Some("of-bob"), hour(0)).await.unwrap();
    assert_eq!(
        store.conversation_of_task("c", hour(0)).await.unwrap(),
        None
    );
    for (owner, ids) in [("alice", &[][..]), ("bob", &["of-bob"])] {
        let listed = store.tasks(all_of(owner, None), hour(0)).await;
        assert_eq!(listed.unwrap().ids, ids);
    }
}

#[tokio::test]
async fn a_server_that_takes_no_writes_fails_claims_and_keeps_its_records() {
    let (store, mut server) = fresh().await;
    let mut primary = RedisServer::running().await;
    // It must hold its port, but never send its empty data set.
    primary.signal("STOP").await;
    let demote = format!("REPLICAOF {}", primary.address().replace(':', " "));
    let kept = claim(&store, "kept").await.unwrap();
    for (cause, fault, repair) in [
        ("OOM", "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("read only", &demote, "REPLICAOF NO ONE"),
    ] {
        server.ask::<()>(fault);
        let error = claim(&store, cause).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert_eq!(store.conversation(cause, hour(0)).await.unwrap(), None);
        server.ask::<()>(repair);
        claim(&store, cause).await.unwrap();
    }
    server.stop();
    server.start().await;
    let found = store.conversation("kept", hour(0)).await;
    assert_eq!(found.unwrap(), Some(kept));
}

#[tokio::test]
async fn a_refused_password_is_tried_again() {
    let server = RedisServer::running().await;
    let url = format!("redis://guard:hunter2@{}", server.address());
    let store = open(&url, "prod/billing");
    let error = claim(&store, "c").await.unwrap_err();
    assert!(error.contains("WRONGPASS"), "{error}");
    assert!(!format!("{error} {store:?}").contains("hunter2"));
    let rights = "~procura:* +@read +@write +@scripting +ping +select";
    server.ask::<()>(&format!("ACL SETUSER guard on >hunter2 {rights}"));
    claim(&store, "c").await.unwrap();
}

#[tokio::test]
async fn a_password_that_the_server_repeats_is_left_out_of_the_error() {
    let mut server = RedisServer::stopped().with(["--rename-command", "AUTH", ""]);
    server.start().await;
    let url = format!("redis://:hunter2@{}", server.address());
    let error = claim(&open(&url, "prod/billing"), "c").await.unwrap_err();
    assert!(error.contains("unknown command"), "{error}");
    assert!(!error.contains("hunter2"), "{error}");
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (store, server) = fresh().await;
    claim(&store, "c").await.unwrap();
    server.ask::<()>(&format!("HSET {PREFIX}:format version 2"));
    let error = claim(&store, "c").await.unwrap_err();
    assert!(error.contains("version 2"), "{error}");
}
