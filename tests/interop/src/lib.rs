//! Other people's software, started on loopback for tests and benchmarks.
//!
//! `tests/interop/run` installs it.

pub mod a2a_peers;
mod cluster;
mod oidc_provider;
mod paths;

pub use cluster::Cluster;
pub use oidc_provider::{OidcProvider, SignIn, TokenShape};
pub use paths::{installed, source};
