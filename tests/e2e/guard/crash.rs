//! `kill -9` under load.

use std::sync::Mutex;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use procura_tests::{LocalSetup, eventually};
use serde_json::{Value, json};

use super::{call, reply, send, start};

const USERS: usize = 12;
const IDS_BEFORE_EACH_KILL: usize = 100;

/// The task in the reply, or in its first event. `None` once the guard is gone.
async fn open(url: &str, token: &str, method: &str) -> Option<Value> {
    let mut reply = call(url, token, method, json!({"message": {}}))
        .send()
        .await
        .ok()?;
    let mut text = Vec::new();
    loop {
        text.extend(reply.chunk().await.ok()??);
        if let Ok(reply) =
            serde_json::from_slice::<Value>(text.strip_prefix(b"data: ").unwrap_or(&text))
        {
            return Some(reply["result"].clone());
        }
    }
}

#[tokio::test]
async fn every_id_that_a_caller_was_given_survives_and_stays_theirs() {
    let setup = LocalSetup::new();
    let tokens: Vec<_> = (0..USERS)
        .map(|n| setup.user_token(&format!("user-{n}"), "billing"))
        .collect();
    let given = Mutex::new(Vec::new());

    for kills in 1..=3 {
        let mut guard = start(&setup, &[]).await;
        let url = guard.url("/");
        let load = join_all((0..USERS).map(async |user| {
            let method = ["message/send", "message/stream"][user % 2];
            while let Some(task) = open(&url, &tokens[user], method).await {
                given.lock().unwrap().push((user, task));
            }
        }));
        let kill = async {
            let is_busy = || given.lock().unwrap().len() >= kills * IDS_BEFORE_EACH_KILL;
            eventually("load", async || is_busy().then_some(())).await;
            guard.kill();
        };
        tokio::join!(load, kill);
    }

    let guard = start(&setup, &[]).await;
    let check = async |(user, task): (usize, Value)| {
        let (own, other) = (&tokens[user], &tokens[(user + 1) % USERS]);
        let get = |token| {
            reply(call(
                &guard.url("/"),
                token,
                "tasks/get",
                json!({"id": task["id"]}),
            ))
        };
        let resume = |token| reply(send(&guard, token, json!({"contextId": task["contextId"]})));
        assert_eq!(get(other).await["error"]["code"], -32001, "{task}");
        assert_eq!(
            resume(other).await["error"]["message"],
            "context expired",
            "{task}"
        );
        assert_eq!(get(own).await["result"]["id"], task["id"]);
        assert_eq!(resume(own).await["result"]["contextId"], task["contextId"]);
    };
    stream::iter(given.into_inner().unwrap())
        .for_each_concurrent(8, check)
        .await;
}
