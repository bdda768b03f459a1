//! Other people's software, started on loopback for tests and benchmarks.
//!
//! `tests/interop/run` installs it.

pub mod a2a_peers;
mod paths;

pub use paths::{installed, source};
