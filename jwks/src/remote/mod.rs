//! Key sets that live elsewhere.

mod error;
mod http;
mod location;
mod pools;
mod refresher;
mod roots;
mod tls;

pub use error::FetchError;
pub use http::HttpClient;
pub use location::KeyLocation;
pub use pools::Pools;
pub(crate) use refresher::Refresher;
pub use roots::ExtraRoots;
pub use tls::{install_tls_provider, require_tls};
