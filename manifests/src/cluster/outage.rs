//! Waiting for an API server that is away.

use std::time::Duration;

use tokio::time::Instant;

use super::ClusterError;

pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// An outage fails every retry of every kind, and must not flood the log.
pub(super) const WARNING_INTERVAL: Duration = Duration::from_secs(30);
/// A server that has just come back refuses everyone until it has read its accounts and roles.
const WARM_UP: Duration = Duration::from_secs(30);

/// Of a random length, so that a cluster's sidecars do not all come back at once.
pub(super) async fn pause(longest: Duration) {
    tokio::time::sleep(longest.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
}

/// Repeats `attempt` until it succeeds, or fails in a way that waiting cannot mend.
pub(super) async fn wait_out_outages<T, F>(attempt: impl Fn() -> F) -> Result<T, ClusterError>
where
    F: Future<Output = Result<T, ClusterError>>,
{
    let (mut warm_at, mut quiet_until) = (Instant::now(), Instant::now());
    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let now = Instant::now();
        if matches!(&error, ClusterError::Request { cause, .. } if cause.is_outage()) {
            warm_at = now + WARM_UP;
        }
        if now >= warm_at {
            return Err(error);
        }
        if now >= quiet_until {
            quiet_until = now + WARNING_INTERVAL;
            tracing::warn!(%error, "waiting for the API server");
        }
        pause(RETRY_PAUSE).await;
    }
}
