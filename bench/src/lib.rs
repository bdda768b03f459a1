//! Procura's speed beside its peers'.
