//! A database that the 0.1.0 command wrote. In this order, it recorded:
//!
//! | User | Conversation | Task |
//! |---|---|---|
//! | alice | `first` | `first/1` |
//! | bob | `second` | `second/1` |
//! | alice | `default`, which she made up | `made-up` |
//! | alice | `first` | `first/2` |
//! | alice | `deleted` | `deleted/1` |

use std::fs;

use procura_guard::archive::{Archive, Entry};
use procura_guard::{ConversationRecord, ConversationStore, SqliteStore, TaskUpdate};
use procura_verify::Timestamp;
use rusqlite::{Connection, named_params};
use tempfile::{TempDir, tempdir};

use super::contract::{all_of, record};
use super::sqlite::{FILE, database, open, refusal};

const ALICE: &str = "20d8ce3e7a080417aa855132dfbbbe54296c0535";
const BOB: &str = "41bc93777faa9de99ea6fed24467bafa79f5d6f2";
const EXPIRY: i64 = 1_801_543_952;

fn now() -> Timestamp {
    Timestamp::from_unix(EXPIRY - 1)
}

fn old_folder() -> TempDir {
    let folder = tempdir().unwrap();
    let path = folder.path().join(FILE);
    fs::create_dir(path.parent().unwrap()).unwrap();
    fs::write(path, include_bytes!("written-by-0.1.0.sqlite")).unwrap();
    folder
}

fn stored(id: &str, owner: &str) -> ConversationRecord {
    ConversationRecord {
        expires_at: Timestamp::from_unix(EXPIRY),
        ..record(id, owner, None)
    }
}

async fn tasks_of(store: &SqliteStore, owner: &str) -> String {
    let page = store.page(all_of(owner, None), now()).await.unwrap();
    assert_eq!(page.total, page.tasks.len());
    let ids: Vec<_> = page.tasks.into_iter().map(|task| task.id).collect();
    ids.join(" ")
}

fn number(db: &Connection, sql: &str) -> i64 {
    db.query_row(sql, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn it_opens_whole_and_in_its_order() {
    let folder = old_folder();
    let store = open(&folder, "prod/billing");
    assert_eq!(
        tasks_of(&store, ALICE).await,
        "deleted/1 first/2 made-up first/1"
    );
    assert_eq!(tasks_of(&store, BOB).await, "second/1");
    let made_up = ConversationRecord {
        alias: Some("default".into()),
        ..stored("371d6408-d310-8d31-9943-851a6e57cbdf", ALICE)
    };
    let found = store.conversation_of_task("made-up", now()).await;
    assert_eq!(found.unwrap(), Some(made_up));
    let mut within = all_of(ALICE, None);
    within.conversation = Some("first");
    assert_eq!(store.page(within, now()).await.unwrap().total, 2);

    for (task, status) in [("made-up", 1), ("first/1", 1), ("first/1", 2)] {
        let update = TaskUpdate::new(task, Some(status));
        store.update(update, now()).await.unwrap();
    }
    let reopened = open(&folder, "prod/billing");
    assert_eq!(
        tasks_of(&reopened, ALICE).await,
        "first/1 deleted/1 first/2 made-up"
    );
}

#[tokio::test]
async fn its_tasks_with_no_conversation_go_to_nobody() {
    let folder = old_folder();
    let deletion = "DELETE FROM conversations WHERE id = 'deleted'";
    database(&folder).execute_batch(deletion).unwrap();
    let store = open(&folder, "prod/billing");
    store.claim(stored("next", BOB), None, now()).await.unwrap();
    assert_eq!(
        store
            .conversation_of_task("deleted/1", now())
            .await
            .unwrap(),
        None
    );
    assert_eq!(tasks_of(&store, ALICE).await, "first/2 made-up first/1");
    assert_eq!(tasks_of(&store, BOB).await, "second/1");
}

#[tokio::test]
async fn listing_it_changes_nothing_and_erasing_migrates_it() {
    let folder = old_folder();
    let archive = Archive::in_folder(&folder, &"prod/billing".parse().unwrap());
    let count = async || {
        let mut count = 0;
        let add = |entries: &[Entry]| {
            count += entries.len();
            Ok(())
        };
        archive.list(None, now(), add).await.unwrap();
        (count, number(&database(&folder), "PRAGMA user_version"))
    };
    assert_eq!(count().await, (4, 1));
    archive.erase(BOB, |_| Ok(())).await.unwrap();
    assert_eq!(count().await, (3, 2));
}

#[test]
fn a_migration_that_fails_changes_nothing() {
    let folder = old_folder();
    let db = database(&folder);
    db.execute_batch("CREATE TABLE probe (obstacle)").unwrap();
    assert!(refusal(&folder).contains("probe"));
    assert_eq!(number(&db, "PRAGMA user_version"), 1);
    assert_eq!(
        number(&db, "SELECT count(*) FROM pragma_table_info('tasks')"),
        3
    );

    db.execute_batch("DROP TABLE probe").unwrap();
    open(&folder, "prod/billing");
    assert_eq!(number(&db, "PRAGMA user_version"), 2);
}

/// The statements are those of 0.1.0.
#[tokio::test]
async fn the_old_guard_can_go_on_using_it() {
    let folder = old_folder();
    let old = database(&folder);
    let mut listing = old
        .prepare(
            "WITH own AS MATERIALIZED (
                 SELECT tasks.number, tasks.id
                 FROM conversations INDEXED BY conversations_by_owner
                 CROSS JOIN tasks ON tasks.conversation = conversations.number
                 WHERE owner = :owner AND expires_at > :now
                   AND (:actor IS NULL OR actor IS NULL OR actor = :actor))
             SELECT id FROM own ORDER BY number DESC",
        )
        .unwrap();
    let store = open(&folder, "prod/billing");
    store
        .claim(stored("second", BOB), Some("by-new"), now())
        .await
        .unwrap();
    old.execute_batch(&format!(
        "INSERT INTO conversations (id, owner, actor, origin, alias, expires_at)
         VALUES ('third', '{BOB}', 'prod/a', 'oidc', NULL, {EXPIRY});
         INSERT INTO tasks (id, conversation) VALUES ('by-old', last_insert_rowid());
         DELETE FROM tasks WHERE conversation = 1;
         DELETE FROM conversations WHERE number = 1;"
    ))
    .unwrap();

    assert_eq!(tasks_of(&store, BOB).await, "by-old by-new second/1");
    assert_eq!(tasks_of(&store, ALICE).await, "deleted/1 made-up");
    let bob = named_params! {":owner": BOB, ":now": EXPIRY - 1, ":actor": "prod/a"};
    let ids = listing.query_map(bob, |row| row.get(0)).unwrap();
    let ids: Vec<String> = ids.map(Result::unwrap).collect();
    assert_eq!(ids, ["by-old", "by-new", "second/1"]);
}

#[tokio::test]
async fn only_what_is_added_to_it_is_charged() {
    let folder = old_folder();
    let store = open(&folder, "prod/billing");
    assert!(store.has_room(ALICE, 1, now()).await.unwrap());
    let update = Some(TaskUpdate::new("first/3", None));
    let claimed = store.claim_for(ALICE, stored("first", ALICE), update, now());
    claimed.await.unwrap();
    assert!(!store.has_room(ALICE, 1, now()).await.unwrap());
    let expiry = Timestamp::from_unix(EXPIRY);
    assert!(store.has_room(ALICE, 1, expiry).await.unwrap());
}
