//! Many large bodies at once, from peers that are quick, slow or stalled.

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use procura_tests::http_client;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::rig::{Door, PADDING, Rig, SEND, STREAM, call, status};
use super::{KIB, MIB};

/// Too much for the kernel to buffer on a peer's behalf.
const LARGE: usize = 8 * MIB;
const ROOM_FOR_ONE: [&str; 4] = ["--max-body", "9MiB", "--max-buffered", "9MiB"];

/// Returns once the server has taken most of a body, whose end never comes.
async fn stall_sending(door: &Door, size: usize) -> TcpStream {
    let mut peer = door.begin(Some(size + 1)).await;
    for _ in 0..size / PADDING.len() {
        // The server may give up first.
        let _ = peer.write_all(&PADDING).await;
    }
    peer
}

/// Returns once the reply's body has begun, of which no more is read.
async fn stall_reading(door: &Door, method: &str, size: usize) -> reqwest::Response {
    // A connection of its own: on one that has been read from, the kernel may buffer it all.
    let request = door.request(call(method, 0, size)).build().unwrap();
    let mut reply = http_client().execute(request).await.unwrap();
    reply.chunk().await.unwrap();
    reply
}

/// Starts all the `peers`, and checks on the servers once `enough` of them have had a turn.
async fn crowd<F: Future>(rig: &Rig, peers: impl Iterator<Item = F>, enough: usize) {
    let mut waiting: FuturesUnordered<_> = peers.collect();
    let _stalled: Vec<_> = waiting.by_ref().take(enough).collect().await;
    rig.assert_serves().await;
}

#[tokio::test]
async fn large_calls_take_turns_and_all_are_served() {
    let rig = Rig::start(&[], &["--max-body", "2MiB", "--max-buffered", "4MiB"]).await;
    let calls = (0..48).map(async |n| {
        let (status, body) = rig.guard.post(call([SEND, STREAM][n % 2], MIB, MIB)).await;
        assert!(status == 200 && body.len() > MIB, "{status} {body}");
    });
    tokio::join!(join_all(calls), rig.assert_serves());
    rig.assert_grew_less_than(64 * MIB);
}

#[tokio::test]
async fn stalled_senders_do_not_fill_the_guard() {
    let rig = Rig::start(&[], &ROOM_FOR_ONE).await;
    crowd(&rig, (0..32).map(|_| stall_sending(&rig.guard, LARGE)), 2).await;
    rig.assert_grew_less_than(64 * MIB);
}

#[tokio::test]
async fn stalled_senders_do_not_fill_the_egress() {
    let rig = Rig::start(&[], &[]).await;
    crowd(
        &rig,
        (0..48).map(|_| stall_sending(&rig.egress, 15 * MIB)),
        9,
    )
    .await;
    rig.assert_grew_less_than(320 * MIB);
}

#[tokio::test]
async fn stalled_readers_do_not_fill_the_guard() {
    let rig = Rig::start(&[], &ROOM_FOR_ONE).await;
    let readers = (0..32).map(|n| stall_reading(&rig.guard, [SEND, STREAM][n % 2], LARGE));
    crowd(&rig, readers, 3).await;
    rig.assert_grew_less_than(96 * MIB);
}

#[tokio::test]
async fn stalled_readers_do_not_fill_the_egress() {
    let rig = Rig::start(&[], &[]).await;
    crowd(
        &rig,
        (0..48).map(|n| stall_reading(&rig.egress, [SEND, STREAM][n % 2], 15 * MIB)),
        9,
    )
    .await;
    rig.assert_grew_less_than(320 * MIB);
}

#[tokio::test]
async fn a_stalled_sender_makes_way_for_a_large_call() {
    let rig = Rig::start(&[], &ROOM_FOR_ONE).await;
    let stalled = stall_sending(&rig.guard, LARGE).await;
    assert_eq!(rig.guard.post(call(SEND, 2 * MIB, 0)).await.0, 200);
    assert_eq!(status(stalled).await, Some(503));
}

#[tokio::test]
async fn a_stalled_reader_makes_way_and_never_takes_a_part_for_the_whole() {
    let rig = Rig::start(&[], &ROOM_FOR_ONE).await;
    for method in [SEND, STREAM] {
        let stalled = stall_reading(&rig.guard, method, LARGE).await;
        let (status, body) = rig.guard.post(call(method, 0, 512 * KIB)).await;
        assert!(status == 200 && body.len() > 512 * KIB, "{status} {body}");
        let rest = stalled.bytes().await.map(|rest| rest.len());
        assert!(rest.is_err(), "{method}: {rest:?} more bytes of {LARGE}");
    }
}
