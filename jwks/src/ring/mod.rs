//! Signing keys that rotate.
