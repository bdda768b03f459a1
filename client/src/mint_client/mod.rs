//! The client of the mint: token exchange and its cache.
