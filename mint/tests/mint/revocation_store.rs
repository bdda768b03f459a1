//! Revocations in a file.

use std::fs;
use std::path::Path;

use procura_jwks::signing_ring::MemoryKeyStore;
use procura_mint::revocation::{Action, FileRevocations, RevocationList};

use crate::world::{LOGIN, World};

/// Version 1 of the format, and of the key of this user. Later releases must read it.
const STORED: &str = r#"{"version":1,"generation":7}
{"kind":"issuer","issuer":"https://staff.example","key":"00000000000000000000000000000001","until":0}
{"kind":"user","issuer":"https://staff.example","user":"alice","key":"d08cb43befe3ca1f2b39c74814b4a46b","until":1800000030,"blocked":true,"order":5}
"#;
const STAFF: &str = "https://staff.example";

fn folder_with(content: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("revocations.jsonl"), content).unwrap();
    folder
}

async fn revoke(folder: &Path, user: &str, action: Action) -> Result<(), String> {
    let list = RevocationList::open(FileRevocations::new(folder)).await;
    let list = list.map_err(|it| it.to_string())?;
    list.revoke(STAFF, user, action)
        .await
        .map(drop)
        .map_err(|it| it.to_string())
}

async fn users(folder: &Path) -> Vec<(String, bool)> {
    let records = RevocationList::records(FileRevocations::new(folder))
        .await
        .unwrap();
    Vec::from_iter(
        records
            .into_iter()
            .map(|it| (it.user.unwrap(), it.revocation.blocked)),
    )
}

#[tokio::test]
async fn version_1_opens_whole_as_saved_by_any_editor_or_cut_short_by_a_crash() {
    for content in [
        STORED.to_owned(),
        STORED.replace('\n', "\r\n"),
        STORED.trim_end().to_owned(),
        format!("{STORED}\n\n"),
        format!("{STORED}{{\"kind\":\"us"),
    ] {
        let folder = folder_with(&content);
        assert_eq!(users(folder.path()).await, [("alice".to_owned(), true)]);
        revoke(folder.path(), "bob", Action::Block).await.unwrap();
        revoke(folder.path(), "alice", Action::Lift).await.unwrap();
        assert_eq!(
            users(folder.path()).await,
            [("alice".to_owned(), false), ("bob".to_owned(), true)]
        );
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_read_whole_is_refused_and_left_as_it_is() {
    for (content, cause) in [
        (
            STORED.replace(r#""version":1"#, r#""version":2"#),
            "version 2",
        ),
        (STORED.replace(r#""until":0"#, "oops"), "is not a record"),
        (String::new(), "header"),
    ] {
        let folder = folder_with(&content);
        let error = revoke(folder.path(), "bob", Action::Revoke)
            .await
            .unwrap_err();
        assert!(
            error.contains(cause) && error.contains("revocations.jsonl"),
            "{error}"
        );
        assert_eq!(
            fs::read_to_string(folder.path().join("revocations.jsonl")).unwrap(),
            content
        );
    }
}

#[tokio::test]
async fn writers_at_one_time_lose_nothing() {
    let folder = folder_with(STORED.trim_end());
    let names = Vec::from_iter((0..20).map(|number| format!("user-{number}")));
    let writes = names
        .iter()
        .map(|user| revoke(folder.path(), user, Action::Revoke));
    futures_util::future::try_join_all(writes).await.unwrap();
    assert_eq!(users(folder.path()).await.len(), 21);
}

#[tokio::test]
async fn another_process_can_revoke_an_issuers_users_once_a_mint_that_trusts_it_has_started() {
    let folder = folder_with(STORED);
    let open = async || {
        let list = RevocationList::open(FileRevocations::new(folder.path()));
        list.await.unwrap()
    };
    let revoke = async || open().await.revoke(LOGIN, "bob", Action::Revoke).await;
    let error = revoke().await.unwrap_err().to_string();
    assert!(
        error.ends_with(&format!("trusted ones are {STAFF}")),
        "{error}"
    );
    let mint = World::new().builder().revocations(open().await);
    let _started = mint.open(MemoryKeyStore::default()).await.unwrap();
    revoke().await.unwrap();
}
