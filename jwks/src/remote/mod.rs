//! Key sets that live elsewhere.

mod error;
mod http;
mod location;
mod refresher;

pub use error::FetchError;
pub use http::HttpClient;
pub use location::KeyLocation;
pub(crate) use refresher::Refresher;
