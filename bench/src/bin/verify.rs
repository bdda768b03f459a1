//! The whole check (key, token, binding, identity) beside `jsonwebtoken`'s bare `decode`.

use std::hint::black_box;
use std::time::Instant;

use http::HeaderMap;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use procura_verify::testing::TestMint;
use procura_verify::{ClientKey, Credentials, KeyHash, Timestamp, Verifier, header};
use serde::Deserialize;

const ROUNDS: usize = 15;
const LIVE_TOKENS: usize = 1000;

/// What a careful user of `jsonwebtoken` would read.
#[derive(Deserialize)]
#[allow(dead_code, reason = "decoding them is the work that is measured")]
struct Claims {
    sub: String,
    act: Actor,
    origin: String,
    del: u32,
}

#[derive(Deserialize)]
#[allow(dead_code, reason = "as above")]
struct Actor {
    sub: String,
}

fn main() -> anyhow::Result<()> {
    let mint = TestMint::new();
    let calls = |count: usize| -> Vec<_> { (0..count).map(|user| call(&mint, user)).collect() };
    let (verifier, crowded) = (verifier(&mint, 10)?, verifier(&mint, 100_000)?);
    let check = |verifier: &Verifier, call: &HeaderMap| {
        black_box(verifier.check(call, None).expect("an accepted call"));
    };

    let jwk = serde_json::from_value(serde_json::json!(mint.key_set().keys()[0]))?;
    let key = DecodingKey::from_jwk(&jwk)?;
    let mut validation = Validation::new(Algorithm::ES256);
    validation.set_audience(&["agent-facade:prod/billing"]);
    validation.set_issuer(&[TestMint::ISSUER]);
    let decode = |call: &HeaderMap| {
        let token = call[header::DELEGATION].as_bytes();
        black_box(jsonwebtoken::decode::<Claims>(token, &key, &validation).expect("a good token"));
    };

    let live = calls(LIVE_TOKENS);
    let seen = |verifier: &Verifier| {
        live.iter().for_each(|call| check(verifier, call));
        microseconds_each(&live, 50, |call| check(verifier, call))
    };
    let threads = std::thread::available_parallelism()?.get();
    let rounds: Vec<[f64; 5]> = (0..ROUNDS)
        .map(|_| {
            let new = calls(LIVE_TOKENS);
            let together = std::thread::scope(|scope| {
                let workers: Vec<_> = (0..threads)
                    .map(|_| scope.spawn(|| seen(&verifier)))
                    .collect();
                let times = workers
                    .into_iter()
                    .map(|worker| worker.join().expect("no panic"));
                times.fold(0.0, f64::max) / threads as f64
            });
            [
                microseconds_each(&new, 1, decode),
                microseconds_each(&new, 1, |call| check(&verifier, call)),
                seen(&verifier),
                seen(&crowded),
                together,
            ]
        })
        .collect();

    let median = |column: usize| {
        let mut times: Vec<_> = rounds.iter().map(|round| round[column]).collect();
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    };
    let names = [
        "jsonwebtoken decode",
        "Procura, new token",
        "Procura, token seen before",
        "Procura, seen before, 100,000 keys",
        &format!("Procura, seen before, {threads} threads"),
    ];
    for (column, name) in names.iter().enumerate() {
        println!(
            "{name:<38}{:>8.3} µs{:>9.2}×",
            median(column),
            median(0) / median(column)
        );
    }
    Ok(())
}

/// A call whose token has every claim that the mint sets.
fn call(mint: &TestMint, user: usize) -> HeaderMap {
    mint.token("prod/support", "prod/billing")
        .user(&format!("{user:036}"))
        .claim("iat", Timestamp::now().unix())
        .claim("jti", format!("{user:022}"))
        .claim("txn", format!("{user:022}"))
        .headers()
}

fn verifier(mint: &TestMint, key_count: usize) -> anyhow::Result<Verifier> {
    let ours = ClientKey::new("support", KeyHash::of(TestMint::CLIENT_KEY));
    let ours = Credentials::new().client_key(ours.bound_to(&"prod/support".parse()?));
    let others = (1..key_count).map(|n| ClientKey::new(n.to_string(), KeyHash::of(n.to_string())));
    let credentials = others.fold(ours, Credentials::client_key);
    Ok(mint
        .verifier("prod/billing")
        .credentials(credentials)
        .build()?)
}

fn microseconds_each(calls: &[HeaderMap], repeats: usize, work: impl Fn(&HeaderMap)) -> f64 {
    let start = Instant::now();
    (0..repeats).for_each(|_| calls.iter().for_each(&work));
    start.elapsed().as_secs_f64() * 1e6 / (repeats * calls.len()) as f64
}
