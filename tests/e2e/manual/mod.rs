//! The README and `docs/`, held to the product.

mod reference;
mod samples;
