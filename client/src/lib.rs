//! Call other agents over A2A on behalf of an end user.

mod mint_client;

#[allow(unused_imports)]
pub use mint_client::*;
