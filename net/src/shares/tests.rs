use std::collections::HashMap;
use std::time::Duration;

use axum::body::Body;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, stream};
use http_body_util::BodyExt;
use prometheus_client::{encoding::text::encode, registry::Registry};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio::time::advance;

use super::activity::Phase;
use super::rate::Limiter;
use super::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Shares whose holders may have `memory` bytes between them.
fn shares(memory: usize, connections: usize) -> Shares {
    Shares::new(Capacity {
        memory: memory / 7 * 8,
        connections,
        ..Capacity::default()
    })
}

fn payer<'a>(party: &'a str, owner: &'a str) -> Payer<'a> {
    Payer {
        owner,
        ..Payer::new("test", party)
    }
}

fn hold_for(shares: &Shares, party: &str, owner: &str) -> Hold {
    shares.hold_for(payer(party, owner))
}

fn is_evicted(hold: &Hold) -> bool {
    hold.evicted().now_or_never().is_some()
}

/// One holder as the model knows it.
struct Modelled {
    account: (u8, u8),
    hold: Hold,
    held: usize,
    /// A request for more, which has been granted but has to wait.
    waiting: Option<(usize, BoxFuture<'static, Result<(), Overload>>)>,
}

#[derive(Clone, Debug)]
enum Step {
    Open(u8, u8),
    Grow(usize, usize),
    Finish(usize),
    /// An evicted holder notices, and lets go.
    Leave(usize),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => (0..4_u8, 0..3_u8).prop_map(|(party, owner)| Step::Open(party, owner)),
        6 => (any::<usize>(), 1..300_usize).prop_map(|(which, size)| Step::Grow(which, size * KIB)),
        1 => any::<usize>().prop_map(Step::Finish),
        1 => any::<usize>().prop_map(Step::Leave),
    ]
}

const LIMIT: usize = 700 * KIB;

/// What each group of the holders that are not evicted has, or has been promised.
fn totals<K: Eq + std::hash::Hash>(
    all: &[Modelled],
    key: impl Fn((u8, u8)) -> K,
) -> HashMap<K, usize> {
    let mut totals = HashMap::new();
    for it in all.iter().filter(|it| !is_evicted(&it.hold)) {
        let promised = it.waiting.as_ref().map_or(0, |(size, _)| *size);
        *totals.entry(key(it.account)).or_default() += it.held + promised;
    }
    totals
}

fn grow(all: &mut [Modelled], which: usize, size: usize) {
    let (account, hold) = (all[which].account, all[which].hold.clone());
    let (before, live): (_, Vec<_>) = (
        totals(all, |(party, _)| party),
        all.iter().map(|it| !is_evicted(&it.hold)).collect(),
    );
    let mut asking = async move { hold.keep(size, 0).await }.boxed();
    let outcome = (&mut asking).now_or_never();

    let own = before[&account.0] + size;
    let has_room = before.values().sum::<usize>() + size <= LIMIT;
    for (it, _) in all
        .iter()
        .zip(live)
        .filter(|(it, was_live)| *was_live && is_evicted(&it.hold))
    {
        assert!(!has_room, "evicted while there was room");
        assert!(it.account != account, "an owner evicted itself");
        let is_larger = before[&it.account.0] > totals(all, |it| it.0)[&account.0].min(own);
        assert!(
            it.account.0 == account.0 || is_larger,
            "a smaller party was evicted"
        );
    }
    match outcome {
        None => all[which].waiting = Some((size, asking)),
        Some(Ok(())) => all[which].held += size,
        Some(Err(_)) => {
            assert!(!has_room, "refused while there was room");
            let (parties, owners) = (totals(all, |(party, _)| party), totals(all, |it| it));
            let (party, owner) = (parties[&account.0] + size, owners[&account] + size);
            assert!(
                parties.values().all(|&other| other <= party),
                "a larger party kept its share"
            );
            assert!(
                owners
                    .iter()
                    .all(|(other, &held)| other.0 != account.0 || held <= owner)
            );
        }
    }
}

/// Lets each waiter go on that can, and checks that what is really held is within the bound.
fn settle(all: &mut [Modelled]) {
    while let Some((it, outcome)) = all.iter_mut().find_map(|it| {
        let outcome = (&mut it.waiting.as_mut()?.1).now_or_never()?;
        Some((it, outcome))
    }) {
        let (size, _) = it.waiting.take().unwrap();
        assert!(outcome.is_ok() || is_evicted(&it.hold));
        it.held += if outcome.is_ok() { size } else { 0 };
    }
    assert!(all.iter().map(|it| it.held).sum::<usize>() <= LIMIT);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_largest_pays_within_the_bound_and_nobody_waits_for_ever(
        steps in prop::collection::vec(step(), 1..120),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime = runtime.unwrap();
        let _entered = runtime.enter();
        let (shares, mut all) = (shares(LIMIT, usize::MAX), Vec::<Modelled>::new());
        for step in steps {
            match step {
                Step::Open(party, owner) => all.push(Modelled {
                    account: (party, owner),
                    hold: hold_for(&shares, &party.to_string(), &owner.to_string()),
                    held: 0,
                    waiting: None,
                }),
                _ if all.is_empty() => {}
                Step::Grow(which, size) => {
                    let which = which % all.len();
                    if all[which].waiting.is_none() && !is_evicted(&all[which].hold) {
                        grow(&mut all, which, size);
                    }
                }
                Step::Finish(which) => drop(all.remove(which % all.len())),
                Step::Leave(which) => {
                    let evicted = Vec::from_iter((0..all.len()).filter(|&it| is_evicted(&all[it].hold)));
                    if !evicted.is_empty() {
                        all.remove(evicted[which % evicted.len()]);
                    }
                }
            }
            settle(&mut all);
        }
        // No holder finishes and no time passes. Only the evicted ones leave.
        all.retain(|it| !is_evicted(&it.hold));
        settle(&mut all);
        assert!(all.iter().all(|it| it.waiting.is_none()), "a deadlock");
        all.clear();
        let alone = hold_for(&shares, "last", "");
        assert_eq!(alone.keep(LIMIT, 0).now_or_never(), Some(Ok(())), "room was lost");
    }
}

/// An anonymous peer that holds `bytes`, or why it may not. Evicted ones in `peers` leave.
async fn peer(
    shares: &Shares,
    peers: &mut Vec<Hold>,
    phase: Phase,
    bytes: usize,
) -> Result<Hold, Overload> {
    let hold = shares.open();
    if phase != Phase::Head {
        hold.make_anonymous();
    }
    hold.begin(phase);
    let leave = async { peers.retain(|it| !is_evicted(it)) };
    let (kept, ()) = tokio::join!(biased; hold.keep(bytes, 1), leave);
    kept.map(|()| hold)
}

#[tokio::test(start_paused = true)]
async fn unfinished_headers_evict_each_other_and_not_an_upload() {
    let (shares, peers) = (shares(8 * 700 * KIB, 1000), &mut Vec::new());
    let upload = peer(&shares, peers, Phase::Transfer, 200 * KIB)
        .await
        .unwrap();
    for _ in 0..32 {
        let silent = peer(&shares, peers, Phase::Head, 10 * KIB).await.unwrap();
        peers.push(silent);
    }
    let too_soon = peer(&shares, peers, Phase::Head, 10 * KIB).await;
    assert_eq!(too_soon.err(), Some(Overload::Memory));
    advance(Duration::from_secs(10)).await;
    for _ in 0..30 {
        let silent = peer(&shares, peers, Phase::Head, 10 * KIB).await.unwrap();
        peers.push(silent);
    }
    assert!(peers.len() == 32 && !is_evicted(&upload));
}

#[tokio::test(start_paused = true)]
async fn a_small_anonymous_request_wins_over_large_ones() {
    let (shares, peers) = (shares(8 * 700 * KIB, 1000), &mut Vec::new());
    for _ in 0..7 {
        let large = peer(&shares, peers, Phase::Working, 100 * KIB)
            .await
            .unwrap();
        peers.push(large);
    }
    assert!(
        peer(&shares, peers, Phase::Working, 100 * KIB)
            .await
            .is_err()
    );
    assert!(peer(&shares, peers, Phase::Working, 10 * KIB).await.is_ok());
    assert_eq!(peers.len(), 6);
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_goes_before_anybodys_request() {
    let shares = shares(7 * MIB, 3);
    let holds = ["idle", "busy", "busy"].map(|party| hold_for(&shares, party, ""));
    for hold in &holds {
        hold.keep(0, 1).await.unwrap();
    }
    holds[0].begin(Phase::Idle);
    advance(Duration::from_secs(1)).await;
    hold_for(&shares, "new", "").keep(0, 1).await.unwrap();
    assert_eq!(holds.each_ref().map(is_evicted), [true, false, false]);
    let admitted = holds.map(|hold| hold.admit(payer("next", "")).is_ok());
    assert_eq!(admitted, [false, true, true]);
}

#[tokio::test(start_paused = true)]
async fn a_declared_length_takes_no_room_and_arriving_bytes_do() {
    let shares = shares(7 * MIB, 1000);
    let hold = hold_for(&shares, "alice", "");
    let body = |size| {
        Body::from_stream(stream::iter(
            (0..size).map(|_| Ok::<_, Overload>(vec![0; MIB])),
        ))
    };
    let mut room = hold.room();
    assert_eq!(
        room.read(&mut body(3), 16 * MIB).await.unwrap().len(),
        3 * MIB
    );
    let refused = hold.room().read(&mut body(1), 16 * MIB).await;
    assert!(matches!(
        refused,
        Err(ReadError::Overload(Overload::Memory))
    ));
    drop(room);
    let too_large = hold.room().read(&mut body(2), MIB).await;
    assert!(matches!(too_large, Err(ReadError::TooLarge)));
    let mut spare = hold.room();
    spare.use_only_spare(true);
    assert!(spare.cover(3 * MIB).await.is_err());
    assert!(spare.cover(2 * MIB).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_not_read_gives_way_and_breaks_off() {
    let shares = shares(7 * MIB, 1000);
    let reply = async |party, size| {
        let mut room = hold_for(&shares, party, "").room();
        room.cover(size).await.unwrap();
        room.into_body(vec![0; size].into())
    };
    let (unread, read) = (reply("alice", 3 * MIB).await, reply("bob", MIB).await);
    assert_eq!(read.collect().await.unwrap().to_bytes().len(), MIB);
    assert!(unread.collect().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn each_party_and_each_caller_has_its_rate() {
    let hold = Shares::new(Capacity {
        rate: "2/s".parse().ok(),
        caller_rate: "3/m".parse().ok(),
        ..Capacity::default()
    })
    .open();
    let call = |user, agent: Option<&str>| {
        let caller = agent.map(|agent| ["agent", agent]);
        hold.admit(Payer {
            caller,
            ..payer(user, "")
        })
    };
    assert!(
        call("alice", Some("a"))
            .and(call("alice", Some("a")))
            .is_ok()
    );
    let half_a_second = Overload::Rate(Duration::from_millis(500));
    assert_eq!(call("alice", Some("a")), Err(half_a_second));
    assert_eq!(half_a_second.retry_after().1, "1");
    assert!(call("bob", Some("a")).is_ok());
    let twenty_seconds = Overload::CallerRate(Duration::from_secs(20));
    assert_eq!(call("carol", Some("a")), Err(twenty_seconds));
    assert!(call("carol", Some("b")).and(call("dave", None)).is_ok());
    advance(Duration::from_millis(500)).await;
    assert!(call("alice", None).is_ok() && call("alice", None).is_err());

    for (text, seconds) in [("1/s", 1), ("1/m", 60), ("1/h", 3600)] {
        let limiter = Limiter::new(text.parse().unwrap());
        // Enough keys for the table to be swept.
        assert!((0..100).all(|key| limiter.take(key).is_ok()));
        assert!((0..100).all(|key| limiter.take(key) == Err(Duration::from_secs(seconds))));
    }
    for text in ["50", "0/s", "-1/s", "5/d", "/s", "1.5/s"] {
        assert!(text.parse::<Rate>().is_err(), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn newcomers_wait_for_small_parties_and_leave_room_for_their_onward_calls() {
    let shares = shares(7 * MIB, 16);
    shares.keep_reserve();
    let mut users = Vec::new();
    loop {
        let hold = shares.open();
        if hold.keep(0, 1).await.is_err() {
            break;
        }
        hold.assign(payer(&users.len().to_string(), ""));
        users.push(hold);
    }
    assert_eq!(users.len(), 15);
    let onward = hold_for(&shares, "agent", "");
    onward.keep(0, 1).await.unwrap();
    onward.assign(payer("0", ""));
    assert_eq!(shares.open().keep(0, 1).await, Err(Overload::Connections));
    assert!(!users.iter().any(is_evicted) && !is_evicted(&onward));

    for user in &users {
        user.assign(payer("0", ""));
    }
    assert!(shares.open().keep(0, 1).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_quiet_body_breaks_off_as_soon_as_its_holder_is_evicted() {
    let shares = shares(7 * MIB, 2);
    let holds = [(); 2].map(|()| hold_for(&shares, "alice", ""));
    let mut bodies = Vec::new();
    for hold in holds {
        hold.keep(0, 1).await.unwrap();
        bodies.push(hold.watch(Body::from_stream(stream::pending::<
            Result<Vec<u8>, Overload>,
        >())));
    }
    let mut broken = || {
        bodies
            .iter_mut()
            .filter_map(|it| it.frame().now_or_never())
            .count()
    };
    assert_eq!(broken(), 0);
    hold_for(&shares, "bob", "").keep(0, 1).await.unwrap();
    assert_eq!(broken(), 1);
}

/// A holder for `party` that has been granted this much.
fn holding(shares: &Shares, party: &str, bytes: usize, connections: usize) -> Hold {
    let hold = hold_for(shares, party, "");
    assert_eq!(hold.keep(bytes, connections).now_or_never(), Some(Ok(())));
    hold
}

#[tokio::test(start_paused = true)]
async fn a_stalled_peer_gives_way_once_the_grace_of_its_phase_has_passed() {
    for (phase, millis) in [
        (Phase::Transfer, 2000),
        (Phase::Head, 250),
        (Phase::Idle, 250),
    ] {
        let shares = shares(7 * MIB, 1);
        let (stalled, next) = (
            holding(&shares, "alice", 0, 1),
            hold_for(&shares, "alice", ""),
        );
        advance(Duration::from_secs(10)).await;
        stalled.begin(phase);
        advance(Duration::from_millis(millis - 1)).await;
        assert_eq!(next.keep(0, 1).await, Err(Overload::Connections));
        advance(Duration::from_millis(1)).await;
        assert!(next.keep(0, 1).await.is_ok() && is_evicted(&stalled));
    }
}

#[tokio::test(start_paused = true)]
async fn neither_the_asker_nor_a_holder_of_none_is_evicted_for_being_idle() {
    let shares = shares(7 * MIB, 3);
    let holds = [("asker", 1), ("none", 0), ("idle", 1), ("busy", 1)]
        .map(|(party, connections)| holding(&shares, party, KIB, connections));
    for hold in &holds[..3] {
        hold.begin(Phase::Idle);
        advance(Duration::from_secs(1)).await;
    }
    holds[0].keep(0, 1).await.unwrap();
    assert_eq!(
        holds.each_ref().map(is_evicted),
        [false, false, true, false]
    );
}

#[tokio::test(start_paused = true)]
async fn when_their_own_share_is_full_anonymous_peers_close_only_their_own_idle_connections() {
    let (shares, peers) = (shares(8 * 700 * KIB, 1000), &mut Vec::new());
    let user = holding(&shares, "alice", 100 * KIB, 1);
    user.begin(Phase::Idle);
    advance(Duration::from_secs(1)).await;
    let idle = peer(&shares, peers, Phase::Head, 100 * KIB).await.unwrap();
    idle.begin(Phase::Idle);
    let busy = peer(&shares, peers, Phase::Working, 600 * KIB).await;
    let holds = [user, idle, busy.unwrap()];
    advance(Duration::from_secs(1)).await;
    peer(&shares, peers, Phase::Working, KIB).await.unwrap();
    assert_eq!(holds.each_ref().map(is_evicted), [false, true, false]);
}

#[tokio::test(start_paused = true)]
async fn an_anonymous_request_wins_only_over_one_of_more_than_twice_its_size() {
    for (asked, wins) in [(29, true), (30, false)] {
        let (shares, peers) = (shares(8 * 700 * KIB, 1000), &mut Vec::new());
        let mut holds = Vec::new();
        for size in [100, 100, 100, 100, 100, 100, 80, 20] {
            let hold = peer(&shares, peers, Phase::Working, size * KIB).await;
            holds.push(hold.unwrap());
        }
        assert_eq!(holds[7].keep(asked * KIB, 0).await.is_ok(), wins);
        assert_eq!(holds.iter().any(is_evicted), wins);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_connection_cuts_off_only_a_party_of_more_than_four_times_its_size() {
    for (held, wins) in [(177, true), (176, false)] {
        let shares = shares(7 * 256 * KIB, 1000);
        let mut holds =
            Vec::from_iter((0..10).map(|it| holding(&shares, &it.to_string(), 160 * KIB, 1)));
        holds.push(holding(&shares, "largest", held * KIB, 1));
        let granted = shares.open().ask([44 * KIB, 0, 1], false);
        assert_eq!((granted.is_ok(), is_evicted(&holds[10])), (wins, wins));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_in_another_server_costs_a_connection_and_less_with_no_upstream() {
    let capacity = *shares(7 * MIB, 1000).capacity();
    for (shares, cost) in [
        (Shares::new(capacity), 44 * KIB),
        (Shares::without_upstream(capacity), 28 * KIB),
    ] {
        let admit = async || shares.hold_of(&mut http::Extensions::new()).await;
        let mut holds = Vec::new();
        for _ in 0..7 * MIB / 8 / cost {
            holds.push(admit().await.unwrap());
        }
        assert_eq!(admit().await.err(), Some(Overload::Memory));
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_one_holder_may_have_all_that_is_not_set_aside() {
    let hold = holding(&Shares::default(), "alice", 224 * MIB, 0);
    assert_eq!(hold.keep(KIB, 0).await, Err(Overload::Memory));
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_gives_way_or_is_the_largest_when_descriptors_run_out_is_evicted() {
    let shares = shares(7 * MIB, 1000);
    let holds = [("small", 1), ("large", 5), ("refused", 1)]
        .map(|(party, connections)| holding(&shares, party, 0, connections));
    assert!(shares.make_way());
    assert!(!shares.make_way());
    assert_eq!(holds.each_ref().map(is_evicted), [false, true, false]);
    holds[2].give_way(Overload::Memory);
    assert_eq!(holds[2].admit(payer("next", "")), Err(Overload::Memory));
    assert_eq!(holds[0].admit(payer("next", "")), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn memory_that_an_evicted_holder_keeps_is_given_to_nobody_and_is_not_lost() {
    let shares = shares(7 * MIB, 1000);
    let (stuck, bob) = (hold_for(&shares, "alice", ""), hold_for(&shares, "bob", ""));
    stuck.room().cover(MIB).await.unwrap();
    stuck.keep(7 * MIB, 0).await.unwrap();
    assert_eq!(bob.keep(MIB, 0).await, Err(Overload::Memory));
    assert!(is_evicted(&stuck));
    drop(stuck);
    assert_eq!(bob.keep(7 * MIB, 0).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn only_a_body_over_64_kib_counts_as_one_and_only_one_over_4_kib_takes_memory() {
    let no_bodies = Shares::new(Capacity {
        bodies: 0,
        ..Capacity::default()
    });
    let no_memory = holding(&shares(7 * MIB, 1000), "alice", 7 * MIB, 0);
    for (hold, most) in [
        (hold_for(&no_bodies, "alice", ""), 64 * KIB),
        (no_memory, 4 * KIB),
    ] {
        assert_eq!(hold.room().cover(most).await, Ok(()));
        assert_eq!(hold.room().cover(most + 1).await, Err(Overload::Memory));
    }
}

#[tokio::test(start_paused = true)]
async fn bytes_keep_their_room_until_they_are_dropped() {
    let hold = holding(&shares(7 * MIB, 1000), "alice", 7 * MIB - 16 * KIB, 0);
    let mut room = hold.room();
    room.cover(8 * KIB).await.unwrap();
    let bytes = room.attach(vec![1; 8 * KIB].into());
    assert_eq!(bytes, vec![1; 8 * KIB]);
    assert_eq!(hold.room().cover(8 * KIB).await, Err(Overload::Memory));
    drop(bytes);
    assert_eq!(hold.room().cover(8 * KIB).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn each_lost_request_is_counted_once_and_an_idle_connection_or_spare_work_is_not() {
    let (shares, mut registry) = (shares(7 * MIB, 3), Registry::default());
    shares.register_metrics(&mut registry);
    let [idle, busy] = [("idle", 1), ("busy", 2)].map(|it| holding(&shares, it.0, 0, it.1));
    idle.begin(Phase::Idle);
    advance(Duration::from_secs(1)).await;
    let bob = holding(&shares, "bob", 0, 1);
    let counts = || {
        let mut text = String::new();
        encode(&mut text, &registry).unwrap();
        let counts = text
            .lines()
            .filter_map(|it| it.strip_prefix("overload_total"));
        counts.collect::<String>()
    };
    let mut room = bob.room();
    room.use_only_spare(true);
    assert!(is_evicted(&idle) && room.cover(4 * MIB).await.is_err());
    assert_eq!(counts(), "");

    let _carol = holding(&shares, "carol", 0, 1);
    busy.refuse(Overload::Connections);
    assert!(is_evicted(&busy) && bob.room().cover(4 * MIB).await.is_err());
    for count in [
        r#"{reason="too_many_connections"} 1"#,
        r#"{reason="no_room"} 1"#,
    ] {
        assert!(counts().contains(count), "{}", counts());
    }
}
