//! Fuzz target.

fn main() {}
