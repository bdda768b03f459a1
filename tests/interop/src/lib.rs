//! Other people's software, started on loopback for tests and benchmarks.
//!
//! `tests/interop/run` installs it.

pub mod a2a_peers;
mod certificate;
mod cluster;
mod oidc_provider;
mod paths;
mod redis;

pub use self::redis::RedisServer;
pub use certificate::self_signed;
pub use cluster::Cluster;
pub use oidc_provider::{OidcProvider, SignIn, TokenShape};
pub use paths::{installed, source};
