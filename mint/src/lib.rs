//! Issues the delegation tokens that let one agent call another for an end user.
//!
//! A [`Mint`] answers RFC 8693 token exchanges. It learns who is asking from a
//! [`WorkloadAuthenticator`] and what they may do from an [`AgentDirectory`], and it signs with
//! the keys in a [`KeyStore`](procura_jwks::signing_ring::KeyStore) or with [`SigningKeys`] of your own.
//!
//! ```no_run
//! use procura_mint::jwks::signing_ring::FileKeyStore;
//! use procura_mint::manifests::Manifests;
//! use procura_mint::verify::{HttpClient, TrustedIssuer};
//! use procura_mint::{Mint, UserIssuer, WorkloadIssuer};
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let discover = |issuer| TrustedIssuer::discover(issuer, HttpClient::default());
//! let cluster = WorkloadIssuer::new(discover("https://cluster.example")?);
//! let agents = Manifests::watch("manifests")?;
//!
//! let (mint, rotation) = Mint::builder("https://operator.example/mint", agents, cluster)
//!     .trusted_issuer(UserIssuer::new(discover("https://login.example")?))
//!     .open(FileKeyStore::new("state"))
//!     .await?;
//!
//! let app = axum::Router::new().nest("/mint", mint.router());
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
//! tokio::select! {
//!     served = axum::serve(listener, app) => served?,
//!     Err(damaged) = rotation.run() => return Err(damaged.into()),
//! }
//! # Ok(())
//! # }
//! ```
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `kubernetes` | off | Token reviews, agents and keys from a cluster |
//! | `tls-aws-lc`, `tls-ring` | off | HTTPS. Choose the rustls provider that your program uses already, or else the first |

mod assertion;
mod audit;
mod builder;
mod claims;
mod directory;
mod form;
mod introspection;
mod issued;
mod keys;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod metrics;
mod mint;
mod own_tokens;
mod provider_token;
mod refusal;
mod request;
mod router;
mod rules;
mod subject;
mod user_issuer;
mod verification;
mod workload;

/// For implementing [`WorkloadAuthenticator`] and the key store.
pub use async_trait::async_trait;
pub use audit::AUDIT_TARGET;
pub use builder::{BuildError, DEFAULT_MAX_DEPTH, DEFAULT_TOKEN_TTL, MAX_DEPTH, MintBuilder};
pub use directory::{AgentDirectory, CallDenied, Caller, SignIn, Unidentified};
pub use form::MAX_REQUEST_BYTES;
pub use issued::Issued;
pub use keys::{FixedKey, SigningKeys};
#[cfg(feature = "kubernetes")]
pub use kubernetes::{SecretKeyStore, TokenReviewer};
pub use mint::Mint;
pub use refusal::{Reason, Refusal};
pub use user_issuer::UserIssuer;
pub use workload::{
    DEFAULT_WORKLOAD_AUDIENCE, ServiceAccount, WorkloadAuthenticator, WorkloadError, WorkloadIssuer,
};
pub use {procura_jwks as jwks, procura_manifests as manifests, procura_verify as verify};
