use futures_util::future::try_join_all;
use procura_guard::{ConversationRecord, ConversationStore, SqliteStore};
use rusqlite::Connection;
use tempfile::{TempDir, tempdir};

use super::contract::{self, hour, record};

const FILE: &str = "conversations/prod.billing.sqlite";

fn open(folder: &TempDir, agent: &str) -> SqliteStore {
    SqliteStore::open(folder, &agent.parse().unwrap()).unwrap()
}

fn fresh() -> (SqliteStore, TempDir) {
    let folder = tempdir().unwrap();
    (open(&folder, "prod/billing"), folder)
}

fn database(folder: &TempDir) -> Connection {
    Connection::open(folder.path().join(FILE)).unwrap()
}

fn refusal(folder: &TempDir) -> String {
    let opened = SqliteStore::open(folder, &"prod/billing".parse().unwrap());
    opened.unwrap_err().to_string()
}

contract::keeps_the_contract!(fresh());

#[tokio::test]
async fn a_claim_is_in_the_agents_own_file_when_it_resolves() {
    let (store, folder) = fresh();
    let alice = record("c", "alice", None);
    store.claim(alice.clone(), None, hour(0)).await.unwrap();
    for (agent, expected) in [("prod/billing", Some(alice)), ("prod/ledger", None)] {
        let other = open(&folder, agent);
        assert_eq!(other.conversation("c", hour(0)).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn claims_sweep_away_expired_rows() {
    let (store, folder) = fresh();
    let ids: Vec<_> = (0..300).map(|n| n.to_string()).collect();
    let claims = ids
        .iter()
        .map(|id| store.claim(record(id, "alice", None), Some(id), hour(0)));
    try_join_all(claims).await.unwrap();
    for id in ["x", "y", "z"] {
        let later = ConversationRecord {
            expires_at: hour(20),
            ..record(id, "bob", None)
        };
        store.claim(later, Some(id), hour(10)).await.unwrap();
    }
    for table in ["conversations", "tasks"] {
        let count = format!("SELECT count(*) FROM {table}");
        let rows = database(&folder).query_row(&count, [], |row| row.get::<_, i64>(0));
        assert_eq!(rows.unwrap(), 3, "{table}");
    }
}

#[tokio::test]
async fn a_write_that_cannot_commit_fails_and_the_store_recovers() {
    let (store, folder) = fresh();
    let other_process = database(&folder);
    other_process.execute_batch("BEGIN IMMEDIATE").unwrap();
    let claim = || store.claim(record("c", "alice", None), None, hour(0));
    assert!(claim().await.unwrap_err().to_string().contains("locked"));
    assert_eq!(store.conversation("c", hour(0)).await.unwrap(), None);
    drop(other_process);
    claim().await.unwrap();
}

#[test]
fn a_newer_format_is_refused() {
    let (_store, folder) = fresh();
    let newer = database(&folder).pragma_update(None, "user_version", 2);
    newer.unwrap();
    let message = refusal(&folder);
    assert!(
        message.contains(FILE) && message.contains("version 2"),
        "{message}"
    );
}

#[test]
fn a_file_that_is_not_a_database_is_refused_and_left_alone() {
    let (store, folder) = fresh();
    drop(store);
    let (path, text) = (folder.path().join(FILE), "notes\n".repeat(500));
    std::fs::write(&path, &text).unwrap();
    assert!(refusal(&folder).contains("not a database"));
    assert_eq!(std::fs::read_to_string(path).unwrap(), text);
}
