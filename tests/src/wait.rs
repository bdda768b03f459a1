//! Waiting without guessing how fast the machine is.

use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Tries `attempt` until it gives a value. `what` completes "gave up waiting for …".
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    let mut pause = Duration::from_millis(5);
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(pause).await;
        pause = Duration::from_millis(100).min(pause * 2);
    }
}
