use std::{sync::Barrier, thread, time::Duration};

use futures_util::future::try_join_all;
use procura_guard::{ConversationRecord, ConversationStore, SqliteStore};
use rusqlite::{Connection, config::DbConfig};
use tempfile::{TempDir, tempdir};

use super::contract::{self, all_of, charge, claim, fill, has_stored, hour, listed, record};

pub(super) const FILE: &str = "conversations/prod.billing.sqlite";

pub(super) fn open(folder: &TempDir, agent: &str) -> SqliteStore {
    SqliteStore::open(folder, &agent.parse().unwrap()).unwrap()
}

fn fresh() -> (SqliteStore, TempDir) {
    let folder = tempdir().unwrap();
    (open(&folder, "prod/billing"), folder)
}

pub(super) fn database(folder: &TempDir) -> Connection {
    Connection::open(folder.path().join(FILE)).unwrap()
}

pub(super) fn refusal(folder: &TempDir) -> String {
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
    let (written, read) = tokio::join!(claim(), store.conversation("c", hour(0)));
    assert!(written.unwrap_err().to_string().contains("locked"));
    assert_eq!(read.unwrap(), None);
    drop(other_process);
    claim().await.unwrap();
}

#[test]
fn a_newer_format_is_refused() {
    let (_store, folder) = fresh();
    let newer = database(&folder).pragma_update(None, "user_version", 3);
    newer.unwrap();
    let message = refusal(&folder);
    assert!(
        message.contains(FILE) && message.contains("version 3"),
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

#[tokio::test]
async fn a_task_never_passes_to_another_conversation_whatever_is_deleted() {
    for (deletion, keeps_task) in [
        ("DELETE FROM conversations", false),
        ("DELETE FROM conversations WHERE owner = 'alice'", false),
        ("DELETE FROM tasks", false),
        ("DELETE FROM holders", true),
        ("DELETE FROM conversations WHERE owner = 'carol'", true),
    ] {
        for has_triggers in [true, false] {
            let (store, folder) = fresh();
            claim(&store, &record("of-carol", "carol", None), "of-carol").await;
            let alice = claim(&store, &record("c", "alice", None), "t").await;
            let shell = database(&folder);
            shell.pragma_update(None, "foreign_keys", false).unwrap();
            shell
                .set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, has_triggers)
                .unwrap();
            shell.execute_batch(deletion).unwrap();

            for id in ["d", "e"] {
                claim(&store, &record(id, "bob", None), id).await;
            }
            let found = store.conversation_of_task("t", hour(0)).await.unwrap();
            assert_eq!(found, keeps_task.then_some(alice), "{deletion}");
            assert_eq!(listed(&store, all_of("bob", None), 0).await, ["e", "d"]);
            if has_triggers && !keeps_task {
                assert!(listed(&store, all_of("alice", None), 0).await.is_empty());
            }
        }
    }
}

#[tokio::test]
async fn the_id_of_a_task_that_lost_its_conversation_can_be_recorded_again() {
    let (store, folder) = fresh();
    claim(&store, &record("c", "alice", None), "t").await;
    let later = claim(&store, &record("d", "alice", None), "u").await;
    let shell = database(&folder);
    shell
        .set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)
        .unwrap();
    shell
        .execute_batch("DELETE FROM conversations WHERE id = 'c'")
        .unwrap();
    assert_eq!(claim(&store, &later, "t").await, later);
    assert_eq!(listed(&store, all_of("alice", None), 0).await, ["t", "u"]);
}

#[tokio::test]
async fn a_listing_deletes_its_owners_expired_rows_and_is_right_if_it_cannot() {
    let (store, folder) = fresh();
    for id in ["kept", "expired"] {
        claim(&store, &record(id, "alice", None), id).await;
    }
    store.extend("kept", hour(20), hour(0)).await.unwrap();
    let shell = database(&folder);
    for (change, rows) in [
        (
            "CREATE TRIGGER fault BEFORE DELETE ON tasks BEGIN SELECT RAISE(ABORT, 'full'); END",
            2,
        ),
        ("DROP TRIGGER fault", 1),
    ] {
        shell.execute_batch(change).unwrap();
        assert_eq!(listed(&store, all_of("alice", None), 10).await, ["kept"]);
        let count = shell.query_row("SELECT count(*) FROM tasks", [], |row| row.get(0));
        assert_eq!(count, Ok(rows));
    }
}

#[test]
fn guards_that_start_at_once_on_a_new_folder_all_start() {
    for _ in 0..20 {
        let (folder, start) = (tempdir().unwrap(), Barrier::new(4));
        thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| {
                    start.wait();
                    open(&folder, "prod/billing")
                });
            }
        });
    }
}

#[tokio::test]
async fn a_charge_is_near_what_the_file_grows_by() {
    for length in [36, 240, 1024] {
        for is_spread in [true, false] {
            let (store, folder) = fresh();
            let size = || {
                let checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)";
                database(&folder).execute_batch(checkpoint).unwrap();
                folder.path().join(FILE).metadata().unwrap().len()
            };
            let empty = size();
            let (charged, grown) = (fill(&store, length, is_spread).await, size() - empty);
            let is_near = (grown / 2..grown * 2).contains(&charged);
            assert!(is_near, "ids of {length}: {charged} for {grown}");
        }
    }
}

#[tokio::test]
async fn the_log_is_copied_into_the_file_before_sqlite_would_make_a_writer_do_it() {
    let (store, folder) = fresh();
    let size = || folder.path().join(FILE).metadata().unwrap().len();
    let text = "x".repeat(1 << 20);
    for note in 0..20 {
        assert!(note >= 15 || size() < 1 << 20, "copied after {note} MiB");
        store.set_note(&note.to_string(), &text).await.unwrap();
    }
    let copied = async {
        while size() < 15 << 20 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), copied)
        .await
        .unwrap();
    assert_eq!(store.note("19").await.unwrap(), Some(text));
}

#[tokio::test]
async fn a_charge_outlasts_the_guard_and_ends_when_its_row_is_deleted() {
    let (store, folder) = fresh();
    let alice = record("c", "alice", None);
    let first = charge(&store, "key", &alice, "t").await;
    let both = charge(&store, "key", &alice, "u").await;
    drop(store);
    let store = open(&folder, "prod/billing");
    assert!(has_stored(&store, "key", both, 0).await);
    for (rows, left) in [("tasks WHERE id = 'u'", first), ("conversations", 0)] {
        let deletion = format!("DELETE FROM {rows}");
        database(&folder).execute_batch(&deletion).unwrap();
        assert!(has_stored(&store, "key", left, 0).await, "{rows}");
    }
    let payers = database(&folder).query_row("SELECT count(*) FROM payers", [], |row| row.get(0));
    assert_eq!(payers, Ok(0));
}
