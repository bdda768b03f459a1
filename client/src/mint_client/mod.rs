//! The client of the mint: token exchange and its cache.

mod cache;
mod client;
mod error;
mod reply;
mod subject;
#[cfg(test)]
mod tests;
mod token_file;

pub use client::MintClient;
pub use error::MintError;
pub use reply::DelegationToken;
pub use subject::{AssertedUser, Subject};
pub use token_file::read_token_file;
