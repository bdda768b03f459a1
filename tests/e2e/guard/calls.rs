use std::time::Duration;

use procura_tests::{LocalSetup, PATIENCE, Server, eventually, free_port, http_client};
use procura_verify::ForwardedIdentity;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{call, reply, send, start, status};

#[tokio::test]
async fn a_user_continues_directly_what_an_agent_opened_for_them_and_nobody_else_does() {
    let setup = LocalSetup::new();
    let mint = Server::start(&mut setup.mint()).await;
    let guard = start(
        &setup,
        &[
            "--mint",
            &mint.url(""),
            "--identity-header",
            "x-user-id=endUser",
        ],
    )
    .await;
    let key = setup.client_key("support", "billing");
    let delegated = async |user, message| {
        let token = setup.delegation(&mint, user, "support", "billing").await;
        reply(send(&guard, &key, message).header("x-omnia-delegation", token)).await
    };

    let opened = &delegated("alice", json!({})).await["result"];
    let headers = &opened["metadata"]["headers"];
    let identity = ForwardedIdentity::decode(headers["x-procura-identity"].as_str().unwrap());
    assert_eq!(
        identity.unwrap().claims["a2a_delegation_actor"],
        "agent:demo/support"
    );
    assert_eq!(headers["x-user-id"], "alice");
    assert!(!headers.to_string().contains(&key));

    let again = json!({"contextId": opened["contextId"]});
    let direct = reply(send(
        &guard,
        &setup.user_token("alice", "billing"),
        again.clone(),
    ))
    .await;
    assert_eq!(direct["result"]["contextId"], opened["contextId"]);
    assert_eq!(
        delegated("bob", again).await["error"]["message"],
        "context expired"
    );
}

#[tokio::test]
async fn a_user_token_of_20_kib_leaves_room_in_the_agents_headers() {
    let setup = LocalSetup::new();
    let guard = start(&setup, &[]).await;
    let groups: Vec<_> = (0..400).map(|n| format!("{n:036}")).collect();
    let token = setup
        .users
        .sign(json!({"sub": "alice", "aud": "billing", "groups": groups}));
    assert!(token.len() > 20 << 10);
    let headers = &reply(send(&guard, &token, json!({}))).await["result"]["metadata"]["headers"];
    assert!(headers.is_object() && headers.to_string().len() < 9 << 10);
}

#[tokio::test]
async fn the_first_event_arrives_while_the_agent_works_and_leaving_ends_the_stream() {
    let setup = LocalSetup::new();
    let mut guard = start(&setup, &["--admin-listen", "0", "--read-timeout", "1s"]).await;
    let metrics = guard.listener("admin").await + "/metrics";
    let has_streams = async |count| {
        let text = http_client()
            .get(&metrics)
            .send()
            .await
            .unwrap()
            .text()
            .await;
        text.unwrap()
            .contains(&format!("procura_guard_open_streams {count}"))
    };
    let token = setup.user_token("alice", "billing");
    let request = call(
        &guard.url("/"),
        &token,
        "message/stream",
        json!({"message": {}}),
    );
    let mut stream = request.send().await.unwrap();
    assert!(
        stream
            .chunk()
            .await
            .unwrap()
            .unwrap()
            .starts_with(b"data: ")
    );

    let idle = tokio::time::timeout(Duration::from_millis(1500), stream.chunk()).await;
    assert!(
        idle.is_err() && has_streams(1).await,
        "an idle stream was cut off"
    );
    drop(stream);
    eventually("the stream to close", async || {
        has_streams(0).await.then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_10_mib_message_passes_and_one_past_the_limit_is_refused_unread() {
    let setup = LocalSetup::new();
    let guard = start(&setup, &[]).await;
    let token = setup.user_token("alice", "billing");
    let parts = json!([{"text": "x".repeat(10 << 20)}]);
    let echoed = reply(send(
        &guard,
        &token,
        json!({"contextId": "mine", "parts": parts}),
    ))
    .await;
    assert!(echoed["result"]["metadata"]["parts"] == parts);

    let length = (16 << 20) + 1;
    for (bearer, refusal) in [(&*token, 413), ("unknown", 401)] {
        let sent_whole = send(&guard, bearer, json!({})).body(vec![b' '; length]);
        assert_eq!(status(sent_whole).await, refusal);
    }

    let head = format!(
        "POST / HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n"
    );
    let mut socket = BufReader::new(TcpStream::connect(guard.address()).await.unwrap());
    socket.write_all(head.as_bytes()).await.unwrap();
    let status_line = tokio::time::timeout(PATIENCE, socket.lines().next_line()).await;
    assert!(status_line.unwrap().unwrap().unwrap().contains("413"));
}

#[tokio::test]
async fn the_guard_starts_without_its_agent_and_says_that_it_is_down() {
    let setup = LocalSetup::new();
    let mut command = setup.guard("billing", &format!("http://127.0.0.1:{}", free_port()));
    let mut guard = Server::start(command.args(["--admin-listen", "0"])).await;
    let token = setup.user_token("alice", "billing");
    let refused = send(&guard, &token, json!({})).send().await.unwrap();
    assert_eq!(refused.status(), 502);
    assert!(
        refused
            .text()
            .await
            .unwrap()
            .contains("the agent is unreachable")
    );
    guard.wait_for_log("agent_unreachable").await;
    assert!(!guard.log().contains(&token));

    let admin = guard.listener("admin").await;
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(
            status(http_client().get(format!("{admin}{probe}"))).await,
            200
        );
    }
    assert!(guard.terminate().await.success());
}
