//! Revoking a user ends her own token, and every token and grant that comes from it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use procura_jwks::{KeySource, Timestamp};
use procura_mint::revocation::{Action, Record, RevocationList, RevocationStore, StoreFault};
use procura_mint::{FixedKey, MintBuilder, Reason, UserIssuer, async_trait};
use procura_verify::feed::HEARTBEAT;
use procura_verify::revocation::{
    Key, Revocation, Revocations, Revoked, SignIn, SignInClaims, Sums,
};
use procura_verify::{Credentials, SharedToken, Verifier, header};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::feed::open;
use crate::grants::for_long_tasks;
use crate::world::*;

/// A store that tells nobody of a change.
#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) records: Mutex<Vec<Record>>,
    pub(crate) is_broken: AtomicBool,
    has_answered: AtomicBool,
}

#[async_trait]
impl RevocationStore for Memory {
    fn location(&self) -> String {
        "memory".into()
    }

    async fn add(&self, record: &Record) -> Result<(), StoreFault> {
        if self.is_broken.load(SeqCst) {
            return Err("it is broken".into());
        }
        self.records.lock().push(record.clone());
        Ok(())
    }

    async fn next(&self) -> Result<Vec<Record>, StoreFault> {
        if self.has_answered.swap(true, SeqCst) {
            std::future::pending::<()>().await;
        }
        Ok(Vec::new())
    }
}

/// A world whose mint allows grants and three hops, and takes logouts for `portal`.
pub(crate) struct Revoking {
    pub(crate) world: World,
    pub(crate) list: RevocationList,
    pub(crate) store: Arc<Memory>,
}

impl Revoking {
    pub(crate) async fn new() -> Self {
        Self::with(|world| UserIssuer::new(world.login.trusted()), |mint| mint).await
    }

    pub(crate) async fn with(
        users: impl FnOnce(&World) -> UserIssuer,
        more: impl FnOnce(MintBuilder) -> MintBuilder,
    ) -> Self {
        let (mut world, store) = (World::new(), Arc::<Memory>::default());
        let list = RevocationList::open_with_clock(Arc::clone(&store), world.clock())
            .await
            .unwrap();
        let users = users(&world).logout_audience("portal");
        let mint = mint_with(&world.manifests, users, &world.cluster, world.clock())
            .max_depth(3)
            .max_task_duration(Duration::from_hours(8))
            .revocations(list.clone());
        world.mint = more(mint)
            .build_with_keys(FixedKey::new(new_key()))
            .unwrap();
        world.deploy(line_of_agents().map(|agent| for_long_tasks(agent, "8h")));
        Self { world, list, store }
    }

    pub(crate) async fn revoke(&self, user: &str, action: Action) {
        self.list.revoke(LOGIN, user, action).await.unwrap();
    }

    /// Whether the mint takes Alice's token with `changes`.
    pub(crate) async fn accepts(&self, changes: Value) -> bool {
        let outcome = self
            .world
            .exchange("a", &self.world.alice(changes), "b")
            .await;
        outcome
            .map_err(|it| assert_eq!(it.reason(), Reason::Revoked, "{it}"))
            .is_ok()
    }
}

#[tokio::test]
async fn it_ends_her_tokens_and_grants_at_every_hop_and_nobody_elses() {
    let it = Revoking::new().await;
    let world = &it.world;
    let mut chains = Vec::new();
    for user in ["alice", "bob"] {
        let own = world.alice(json!({"sub": user, "iat": START}));
        let first = world.exchange("a", &own, "b").await.unwrap();
        let grant = world.grant("b", &first).await.unwrap();
        let second = world.redeem("b", &grant, "c").await.unwrap();
        chains.push((user, own, first, grant, second));
    }
    it.revoke("alice", Action::Revoke).await;
    world.wait(60);
    for (user, own, first, grant, second) in chains {
        for outcome in [
            world.exchange("a", &own, "b").await,
            world.exchange("b", &first, "c").await,
            world.grant("b", &first).await,
            world.redeem("b", &grant, "c").await,
            world.exchange("c", &second, "d").await,
        ] {
            match user {
                "alice" => assert_refused(outcome, Reason::Revoked, "has been revoked"),
                _ => drop(outcome.unwrap()),
            }
        }
        let asker = world.account_token("c-facade");
        assert_eq!(
            world.mint.introspect(&asker, &second).await.unwrap(),
            user == "bob"
        );
    }
}

#[tokio::test]
async fn only_a_sign_in_that_is_clearly_later_works() {
    let it = Revoking::new().await;
    it.revoke("alice", Action::Revoke).await;
    it.world.wait(100);
    for (claims, is_accepted) in [
        (json!({"iat": START + 31}), true),
        (json!({"iat": START + 30}), false),
        (json!({"iat": START + 90, "auth_time": START + 31}), true),
        (json!({"iat": START + 90, "auth_time": START}), false),
        (json!({"iat": START + 90, "auth_time": "later"}), false),
        (json!({"auth_time": START + 130}), true),
        (json!({"auth_time": START + 131}), false),
        (json!({}), false),
    ] {
        assert_eq!(it.accepts(claims.clone()).await, is_accepted, "{claims}");
    }
}

#[tokio::test]
async fn a_time_that_lies_ahead_does_not_become_that_of_a_later_sign_in() {
    let it = Revoking::new().await;
    let own = it.world.alice(json!({"auth_time": START + 200}));
    let token = it.world.exchange("a", &own, "b").await.unwrap();
    it.revoke("alice", Action::Revoke).await;
    it.world.wait(300);
    assert_refused(
        it.world.exchange("b", &token, "c").await,
        Reason::Revoked,
        "revoked",
    );
}

#[tokio::test]
async fn a_block_refuses_later_sign_ins_and_those_stay_revoked_when_it_is_lifted() {
    let it = Revoking::new().await;
    it.revoke("alice", Action::Block).await;
    it.world.wait(100);
    it.revoke("alice", Action::Revoke).await;
    it.world.wait(100);
    assert!(!it.accepts(json!({"iat": START + 200})).await);
    it.revoke("alice", Action::Lift).await;
    it.world.wait(100);
    assert!(!it.accepts(json!({"iat": START + 200})).await);
    assert!(it.accepts(json!({"iat": START + 300})).await);
}

#[tokio::test]
async fn a_mistake_revokes_nobody_and_says_why() {
    let it = Revoking::new().await;
    for (issuer, user, action, cause) in [
        ("https://login.example", "alice", Action::Revoke, LOGIN),
        (LOGIN, "", Action::Revoke, "a user's name must be"),
        (LOGIN, "alice", Action::Lift, "is not blocked"),
    ] {
        let error = it
            .list
            .revoke(issuer, user, action)
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
    it.store.is_broken.store(true, SeqCst);
    let error = it
        .list
        .revoke(LOGIN, "alice", Action::Block)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("it is broken"), "{error}");
    assert!(it.accepts(json!({})).await);
}

#[tokio::test]
async fn the_same_name_at_another_provider_is_not_revoked() {
    let other = Issuer::new("https://other.example");
    let trusted = UserIssuer::new(other.trusted()).audience("a");
    let it = Revoking::with(
        |world| UserIssuer::new(world.login.trusted()),
        |mint| mint.trusted_issuer(trusted),
    )
    .await;
    it.list
        .revoke("https://other.example", "alice", Action::Block)
        .await
        .unwrap();
    let theirs = other.sign(json!({"sub": "alice", "aud": "a"}));
    assert_refused(
        it.world.exchange("a", &theirs, "b").await,
        Reason::Revoked,
        "revoked",
    );
    assert!(it.accepts(json!({})).await);
}

#[tokio::test]
async fn revoking_a_service_ends_the_users_that_it_names() {
    let it = Revoking::new().await;
    let [mut a, b, c, d] = line_of_agents();
    a["spec"]["externalAuth"]["oidc"]["claimMapping"] = json!({"endUser": "for"});
    it.world.deploy([a, b, c, d]);
    let carol = |service| json!({"sub": service, "for": "carol"});
    let token = it
        .world
        .exchange("a", &it.world.alice(carol("portal")), "b")
        .await
        .unwrap();
    it.revoke("portal", Action::Revoke).await;
    assert_refused(
        it.world.exchange("b", &token, "c").await,
        Reason::Revoked,
        "revoked",
    );
    assert!(!it.accepts(carol("portal")).await && it.accepts(carol("kiosk")).await);
}

#[tokio::test(start_paused = true)]
async fn the_feed_brings_a_verifier_each_revocation_once_and_names_nobody() {
    let it = Revoking::new().await;
    let token = it.world.send(&it.world.first_hop()).await.unwrap();
    for number in 0..2500 {
        it.revoke(&format!("user-{number}"), Action::Revoke).await;
    }
    let (heard, account) = (Revocations::default(), it.world.account_token("a-facade"));
    let now = Timestamp::from_unix(START);
    let connect = async || {
        let query = format!("version=1&revocations={}", heard.sums().0);
        let (mut sidecar, mut count) = (open(&it.world.mint, &account, &query).await.unwrap(), 0);
        loop {
            let line = sidecar.line().await.unwrap();
            assert!(!String::from_utf8(line.encode()).unwrap().contains("user-"));
            if line.view.is_some() {
                return (sidecar, count);
            }
            count += line.revocations.len();
            heard.merge(line.revocations, now);
        }
    };
    assert_eq!(connect().await.1, 2500);
    let (mut sidecar, count) = connect().await;
    assert_eq!(count, 0);

    let verifier = Verifier::builder("shop/b".parse().unwrap())
        .mint_keys(MINT, KeySource::fixed(it.world.mint.key_set()))
        .credentials(Credentials::new().shared_token(SharedToken::new("key")))
        .revocations(heard.clone())
        .clock(it.world.clock())
        .build()
        .unwrap();
    let call = [
        (axum::http::header::AUTHORIZATION, "Bearer key"),
        (header::DELEGATION, &token),
    ];
    let call = call
        .into_iter()
        .map(|(name, value)| (name, value.parse().unwrap()))
        .collect();
    verifier.verify(&call, None).await.unwrap();

    let started = Instant::now();
    it.revoke("alice", Action::Revoke).await;
    let news = sidecar.line().await.unwrap().revocations;
    assert_eq!(
        (news.len(), news[0].key, started.elapsed()),
        (1, Key::of_user(LOGIN, "alice"), Duration::ZERO)
    );
    heard.merge(news, now);
    assert_eq!(
        verifier.verify(&call, None).await.unwrap_err().reason(),
        "revoked"
    );
    assert_eq!(
        (
            sidecar.line().await.unwrap().revocations.len(),
            started.elapsed()
        ),
        (0, HEARTBEAT)
    );
}

/// The time so many seconds after [`START`], which is a whole hour.
fn at(seconds: i64) -> Timestamp {
    Timestamp::from_unix(START + seconds)
}

fn revocation_of(user: &str, until: i64) -> Revocation {
    Revocation::new(Key::of_user(LOGIN, user), at(until))
}

/// Enough for buckets to have several.
fn many(count: usize, until: i64) -> impl Iterator<Item = Revocation> {
    (0..count).map(move |number| revocation_of(&format!("user-{number}"), until))
}

fn sign_in(user: &str) -> SignIn {
    SignIn::new(LOGIN, user, &SignInClaims::default())
}

#[test]
fn copies_differ_only_in_the_buckets_of_which_they_have_heard_different_things() {
    let [early, late] = [(); 2].map(|()| Revocations::default());
    let differences = || early.sums().0.differences(&late.sums().0);
    assert!(early.is_empty());
    early.merge(many(200, 0).chain(many(200, 10)), at(0));
    late.merge(many(200, 10).chain(many(200, 0)), at(0));
    assert_eq!((differences(), early.len()), (vec![], 200));

    // Mints and sidecars of different releases compare these.
    let key = "d08cb43befe3ca1f2b39c74814b4a46b";
    let one = Revocation::new(key.parse().unwrap(), at(0));
    assert_eq!(json!(one), json!({"key": key, "until": START}));
    late.merge([one], at(0));
    assert_eq!(differences(), [0xd0 % 64]);
}

#[test]
fn what_has_expired_is_forgotten_at_the_next_whole_hour_and_for_good() {
    let ending = |user, end| {
        let mut revocation = revocation_of(user, 0);
        revocation.expires = Some(at(end));
        revocation
    };
    let (heard, expiring) = (
        Revocations::default(),
        [ending("alice", 3599), ending("bob", 3600)],
    );
    for (now, expected) in [
        (0, [true, true]),
        (3599, [true, true]),
        (3600, [false, true]),
        (7199, [false, true]),
        (7200, [false, false]),
    ] {
        heard.merge(expiring, at(now));
        let covered = ["alice", "bob"].map(|user| heard.cover(&sign_in(user), at(now)));
        assert_eq!(covered, expected, "after {now} s");
    }
    assert_eq!(heard.sums().0, Sums::default());

    let lasting = Revocations::default();
    lasting.merge(many(500, 0), at(0));
    let sums = lasting.sums().0;
    lasting.merge(expiring, at(0));
    lasting.merge([], at(7200));
    assert_eq!(lasting.sums().0, sums);
}

#[test]
fn a_reader_gets_just_the_changes_that_it_has_missed_unless_they_are_too_many() {
    let (heard, all) = (Revocations::default(), Vec::from_iter(many(4097, 0)));
    heard.merge(all.clone(), at(0));
    heard.merge([all[0]], at(0));
    assert_eq!(heard.since(4097), (Some(vec![]), 4097));
    assert_eq!(heard.since(1), (Some(all[1..].to_vec()), 4097));
    assert_eq!(heard.since(0), (None, 4097));
}

#[test]
fn a_change_wakes_those_who_wait_and_ends_only_the_work_that_it_covers() {
    let heard = Revocations::default();
    let mut hers = pin!(heard.watch(sign_in("alice")).revoked::<Revoked>());
    for (seen, user, outcome) in [(0, "bob", None), (1, "alice", Some(Revoked))] {
        let mut news = pin!(heard.changed_since(seen));
        assert_eq!(news.as_mut().now_or_never(), None);
        assert_eq!(hers.as_mut().now_or_never(), None);
        heard.merge([revocation_of(user, 0)], at(0));
        assert_eq!(news.now_or_never(), Some(()));
        assert_eq!(hers.as_mut().now_or_never(), outcome);
    }
}
