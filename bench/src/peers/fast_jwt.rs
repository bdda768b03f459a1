//! npm's `fast-jwt`, with its cache on.

use anyhow::Result;
use procura_interop::installed;
use procura_tests::run_with_input;
use serde_json::{Value, json};
use tokio::process::Command;

use super::source;
use crate::measure::Cost;

/// The cost of a token seen before: with the default cache key, and with the token as the key.
pub(crate) async fn fast_jwt(
    jwk: &Value,
    issuer: &str,
    audience: &str,
    tokens: &[&str],
) -> Result<[Cost; 2]> {
    let job = json!({"jwk": jwk, "issuer": issuer, "audience": audience, "tokens": tokens});
    let mut node = Command::new(installed("nodejs/bin/node"));
    let output = run_with_input(node.arg(source("node/fast-jwt.ts")), job.to_string()).await;
    let micros: [f64; 2] = serde_json::from_str(&output.success())?;
    Ok(micros.map(Cost::from_micros))
}
