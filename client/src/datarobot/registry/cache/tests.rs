//! The cache's timers, on a paused clock and against a registry with no sockets.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{advance, sleep};

use super::refresh::pause;
use super::*;
use crate::datarobot::{CardStoreError, IdKind};

const OWNER: Option<&str> = None;

#[derive(Default)]
struct State {
    /// The name on every card.
    version: &'static str,
    down: bool,
    withdrawn: bool,
    /// The credential and ids of each request.
    requests: Vec<String>,
}

#[derive(Clone, Default)]
struct FakeRegistry(Arc<Mutex<State>>);

impl FakeRegistry {
    fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().requests)
    }
}

fn named(name: &str) -> Card {
    Card::try_from(json!({"name": name})).unwrap()
}

impl Source for FakeRegistry {
    async fn fetch(
        &self,
        ids: &[&CardId],
        token: Option<&str>,
    ) -> Result<Vec<Answer>, RegistryError> {
        sleep(Duration::from_millis(1)).await;
        let mut state = self.0.lock();
        let values: Vec<_> = ids.iter().map(|id| id.value.as_str()).collect();
        state
            .requests
            .push(format!("{} {}", token.unwrap_or("owner"), values.join(",")));
        if state.down || token == Some("rejected") {
            return Err(RegistryError::Request("refused".into()));
        }
        let answer = |id: &&CardId| match state.withdrawn || token == Some("blind") {
            true => Err(RegistryError::NotFound((*id).clone())),
            false if token == Some("outsider") => Ok(named("planted")),
            false => Ok(named(state.version)),
        };
        Ok(ids.iter().map(answer).collect())
    }
}

#[derive(Default)]
struct FakeStore {
    cards: Mutex<HashMap<CardId, StoredCard>>,
    hangs: bool,
}

impl CardStore for FakeStore {
    fn get<'a>(
        &'a self,
        id: &'a CardId,
    ) -> BoxFuture<'a, Result<Option<StoredCard>, CardStoreError>> {
        if self.hangs {
            return std::future::pending().boxed();
        }
        async { Ok(self.cards.lock().get(id).cloned()) }.boxed()
    }

    fn put<'a>(
        &'a self,
        id: &'a CardId,
        card: StoredCard,
        _: Duration,
    ) -> BoxFuture<'a, Result<(), CardStoreError>> {
        self.cards.lock().insert(id.clone(), card);
        async { Ok(()) }.boxed()
    }

    fn remove<'a>(&'a self, id: &'a CardId) -> BoxFuture<'a, Result<(), CardStoreError>> {
        self.cards.lock().remove(id);
        async { Ok(()) }.boxed()
    }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn id(value: &str) -> CardId {
    CardId {
        kind: IdKind::Deployment,
        value: value.into(),
    }
}

fn replica(
    registry: &FakeRegistry,
    soft: u64,
    hard: u64,
    store: Option<Arc<dyn CardStore>>,
) -> Cache<FakeRegistry> {
    let ttl = Ttl {
        soft: seconds(soft),
        hard: seconds(hard),
    };
    Cache::new(registry.clone(), ttl, [id("a"), id("a")], store)
}

fn cache(soft: u64, hard: u64) -> (Cache<FakeRegistry>, FakeRegistry) {
    let registry = FakeRegistry::default();
    registry.0.lock().version = "v1";
    (replica(&registry, soft, hard, None), registry)
}

async fn version(
    cache: &Cache<FakeRegistry>,
    token: Option<&str>,
) -> Result<String, RegistryError> {
    Ok(cache.get(&id("a"), token).await?.name().to_owned())
}

#[tokio::test(start_paused = true)]
async fn a_card_is_reused_until_the_soft_ttl() {
    let (cache, registry) = cache(100, 1000);
    version(&cache, OWNER).await.unwrap();
    registry.0.lock().version = "v2";
    advance(seconds(99)).await;
    assert_eq!(version(&cache, Some("caller")).await.unwrap(), "v1");
    advance(seconds(1)).await;
    assert_eq!(version(&cache, OWNER).await.unwrap(), "v2");
    assert_eq!(registry.requests(), ["owner a", "owner a"]);
}

#[tokio::test(start_paused = true)]
async fn a_stale_card_is_served_in_an_outage_until_the_hard_ttl() {
    let (cache, registry) = cache(100, 1000);
    version(&cache, OWNER).await.unwrap();
    registry.0.lock().down = true;
    advance(seconds(999)).await;
    assert_eq!(version(&cache, Some("caller")).await.unwrap(), "v1");
    advance(seconds(1)).await;
    assert!(version(&cache, OWNER).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_hard_ttl_of_zero_turns_caching_off() {
    let (cache, registry) = cache(0, 0);
    for _ in 0..2 {
        version(&cache, OWNER).await.unwrap();
    }
    cache.keep_fresh().await;
    assert_eq!(registry.requests().len(), 2);
    registry.0.lock().down = true;
    assert!(version(&cache, OWNER).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn the_owners_failure_starts_a_cooldown_of_30_to_60_seconds() {
    let (cache, registry) = cache(100, 1000);
    registry.0.lock().down = true;
    version(&cache, OWNER).await.unwrap_err();
    registry.0.lock().down = false;
    advance(seconds(29)).await;
    let error = version(&cache, Some("caller"))
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("refused") && error.contains("cooldown"),
        "{error}"
    );
    advance(seconds(31)).await;
    version(&cache, OWNER).await.unwrap();
    assert_eq!(registry.requests(), ["owner a", "owner a"]);
}

#[tokio::test(start_paused = true)]
async fn the_callers_token_goes_first_and_the_owners_key_second() {
    for (token, expected) in [
        ("caller", &["caller a"][..]),
        ("rejected", &["rejected a", "owner a"]),
        ("blind", &["blind a", "owner a"]),
    ] {
        let (cache, registry) = cache(100, 1000);
        assert_eq!(version(&cache, Some(token)).await.unwrap(), "v1");
        assert_eq!(registry.requests(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_card_that_a_callers_token_found_serves_nobody_else() {
    let (_, registry) = cache(0, 0);
    let store = Arc::new(FakeStore::default());
    let cache = replica(&registry, 100, 1000, Some(store.clone()));
    for _ in 0..2 {
        assert_eq!(version(&cache, Some("outsider")).await.unwrap(), "planted");
    }
    assert!(store.cards.lock().is_empty());
    assert_eq!(version(&cache, Some("caller")).await.unwrap(), "v1");
    assert_eq!(version(&cache, OWNER).await.unwrap(), "v1");
    assert_eq!(registry.requests(), ["outsider a", "caller a", "owner a"]);
}

#[tokio::test(start_paused = true)]
async fn a_callers_card_outlasts_an_outage_for_that_caller_but_not_its_withdrawal() {
    let (cache, registry) = cache(100, 1000);
    version(&cache, Some("caller")).await.unwrap();
    advance(seconds(100)).await;
    registry.0.lock().down = true;
    assert_eq!(version(&cache, Some("caller")).await.unwrap(), "v1");
    assert!(version(&cache, Some("another")).await.is_err());

    for (down, withdrawn) in [(false, true), (true, false)] {
        advance(seconds(61)).await;
        *registry.0.lock() = State {
            down,
            withdrawn,
            ..State::default()
        };
        assert!(version(&cache, Some("caller")).await.is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn callers_do_not_wait_for_each_others_requests() {
    let (cache, _) = cache(100, 1000);
    let tokens: Vec<_> = (0..100).map(|number| number.to_string()).collect();
    let started = Instant::now();
    let outcomes = join_all(tokens.iter().map(|token| version(&cache, Some(token)))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert!(started.elapsed() < Duration::from_millis(10));
}

#[tokio::test(start_paused = true)]
async fn only_the_owners_lookup_evicts_a_withdrawn_card() {
    let (cache, registry) = cache(100, 1000);
    version(&cache, OWNER).await.unwrap();
    advance(seconds(100)).await;
    registry.0.lock().withdrawn = true;
    cache.prefetch().await.unwrap();
    assert!(cache.cached(&id("a"), seconds(1000)).is_some());

    assert!(matches!(
        version(&cache, OWNER).await,
        Err(RegistryError::NotFound(_))
    ));
    registry.0.lock().down = true;
    assert!(matches!(
        version(&cache, OWNER).await,
        Err(RegistryError::Request(_))
    ));
}

#[tokio::test(start_paused = true)]
async fn a_thousand_cold_lookups_cause_one_fetch() {
    for (ttl, token, down, withdrawn) in [
        (100, OWNER, false, false),
        (100, Some("caller"), false, false),
        (0, OWNER, false, false),
        (100, OWNER, true, false),
        (100, OWNER, false, true),
    ] {
        let (cache, registry) = cache(ttl, ttl);
        *registry.0.lock() = State {
            down,
            withdrawn,
            ..State::default()
        };
        let lookups = join_all((0..1000).map(|_| version(&cache, token)));
        // Unconstrained, so that all of them have arrived before the first is answered.
        let outcomes = tokio::task::unconstrained(lookups).await;
        assert!(
            outcomes
                .iter()
                .all(|outcome| outcome.is_err() == (down || withdrawn))
        );
        assert_eq!(registry.requests().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_background_refresh_fetches_only_what_is_past_the_soft_ttl() {
    let (cache, registry) = cache(600, 6000);
    cache.prefetch().await.unwrap();
    registry.0.lock().version = "v2";
    let checks = async {
        sleep(seconds(599)).await;
        assert_eq!(registry.requests(), ["owner a"]);
        sleep(seconds(452)).await;
        assert_eq!(registry.requests(), ["owner a"]);
        assert_eq!(version(&cache, OWNER).await.unwrap(), "v2");

        registry.0.lock().down = true;
        sleep(seconds(4000)).await;
        // The first failure comes within 1,050 s, and each later one 300 to 900 s after the last.
        assert!((4..=14).contains(&registry.requests().len()));
        assert_eq!(version(&cache, OWNER).await.unwrap(), "v2");
    };
    tokio::select! {
        () = cache.keep_fresh() => panic!("the refresh ended"),
        () = checks => {}
    }
}

#[test]
fn pauses_are_jittered_and_back_off_to_at_most_15_minutes() {
    for (soft, failures, shortest, longest) in [
        (86_400, 0, 21_600, 64_800),
        (10, 0, 30, 90),
        (10, 1, 60, 180),
        (10, 2, 120, 360),
        (10, 5, 450, 900),
        (400, 0, 100, 300),
        (400, 1, 200, 600),
        (86_400, 1, 450, 900),
        (u64::MAX, u32::MAX, 450, 900),
    ] {
        let range = [0.0, 1.0].map(|jitter| pause(seconds(soft), failures, jitter).as_secs());
        assert_eq!(range, [shortest, longest], "{soft} s, {failures} failures");
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_share_cards_with_their_age() {
    let (_, registry) = cache(0, 0);
    let store = Arc::new(FakeStore::default());
    let replica = || replica(&registry, 100, 1000, Some(store.clone()));
    replica().prefetch().await.unwrap();
    replica().prefetch().await.unwrap();
    version(&replica(), OWNER).await.unwrap();
    assert_eq!(registry.requests(), ["owner a"]);

    let age = |by| store.cards.lock().get_mut(&id("a")).unwrap().fetched_at -= seconds(by);
    registry.0.lock().down = true;
    age(500);
    assert_eq!(version(&replica(), OWNER).await.unwrap(), "v1");
    assert_eq!(registry.requests(), ["owner a"]);
    age(500);
    assert!(version(&replica(), OWNER).await.is_err());

    *registry.0.lock() = State {
        withdrawn: true,
        ..State::default()
    };
    version(&replica(), OWNER).await.unwrap_err();
    assert!(store.cards.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_store_that_hangs_costs_200_milliseconds() {
    let store = Arc::new(FakeStore {
        hangs: true,
        ..FakeStore::default()
    });
    let cache = replica(&FakeRegistry::default(), 100, 1000, Some(store));
    let started = Instant::now();
    version(&cache, OWNER).await.unwrap();
    assert!((200..210).contains(&started.elapsed().as_millis()));
}
