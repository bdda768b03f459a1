//! The HTTP/1.1 client behind every request that Procura makes. It follows no redirect.
//!
//! | Type | Use it for |
//! |---|---|
//! | [`Pool`] | One server, such as the agent behind a guard. It passes requests on as they are |
//! | [`Pools`] | Any URL. It keeps a `Pool` for each origin, and adds TLS and the environment's proxies |
//! | [`HttpClient`] | Keys and tokens. It adds limits to `Pools`, and refuses plain HTTP to other machines |
//!
//! ```
//! use http::{HeaderMap, Method};
//! use procura_net::client::{ExtraRoots, Pools, read_limited};
//! use procura_net::server::Server;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = Server::bind("example", "127.0.0.1:0".parse()?)?;
//! let url = server.url().parse()?;
//! tokio::spawn(server.serve(axum::Router::new().fallback(async || "hello")));
//!
//! let pools = Pools::new(ExtraRoots::default(), true);
//! let mut reply = pools.send(Method::GET, &url, HeaderMap::new(), "".into()).await?;
//! assert_eq!(read_limited(reply.body_mut(), 1024).await?.unwrap(), "hello");
//! # Ok(())
//! # }
//! ```

mod connector;
mod error;
mod fence;
mod http_client;
mod pool;
mod pools;
mod reply;
#[cfg(test)]
mod tests;
pub(crate) mod tls;

pub use self::error::{HttpError, SendError};
pub use self::http_client::HttpClient;
pub use self::pool::{Pool, ReplyBody};
pub use self::pools::Pools;
pub use self::reply::{holds_secret, read_limited, redact};
pub use self::tls::ExtraRoots;
