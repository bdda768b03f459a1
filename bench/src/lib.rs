//! Procura's speed beside its peers'.

pub mod load;
