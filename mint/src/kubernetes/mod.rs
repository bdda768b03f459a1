//! A mint in a cluster: the API server vouches for callers, and a Secret holds the keys.

mod secret_store;
mod token_review;

use std::time::Duration;

pub use secret_store::SecretKeyStore;
pub use token_review::TokenReviewer;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
