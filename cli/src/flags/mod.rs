//! Flags that several commands share.

pub(crate) mod cluster;
pub(crate) mod duration;
pub(crate) mod issuers;
pub(crate) mod key_store;
pub(crate) mod source;
pub(crate) mod targets;
pub(crate) mod trust;
