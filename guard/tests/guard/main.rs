//! The guard, through its public API.

mod cards;
mod continuation;
mod expiry;
mod forwarding;
mod invented_ids;
mod listing;
mod model;
mod open_paths;
mod proxy;
mod replies;
mod store;
mod streams;
mod support;
mod tasks;
