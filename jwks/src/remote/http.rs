//! The rules for every request that fetches keys or carries a token to a mint.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Method, RequestBuilder, Response};
use url::Url;

use crate::FetchError;
use crate::plumbing::is_loopback;

const TIMEOUT: Duration = Duration::from_secs(5);

/// An HTTP client that follows no redirect and gives up after 5 s.
///
/// It speaks HTTPS, or plain HTTP to loopback and to Kubernetes Service names. Those two never go
/// through a proxy.
#[derive(Clone, Debug, Default)]
pub struct HttpClient(Arc<Clients>);

#[derive(Debug, Default)]
struct Clients {
    extra_roots: Vec<Certificate>,
    /// Built on first use, since reading the system's roots is slow and fails where it has none.
    by_route: [OnceLock<Client>; 3],
}

#[derive(Clone, Copy)]
enum Route {
    LocalPlain,
    LocalTls,
    Internet,
}

impl Route {
    fn to(url: &Url) -> Result<Self, FetchError> {
        if !url.username().is_empty() || url.password().is_some() {
            return Err(FetchError::CredentialsInUrl);
        }
        let is_local = url.host_str().is_some_and(|host| {
            let name = host.strip_suffix('.').unwrap_or(host);
            is_loopback(host) || name.ends_with(".svc") || name.ends_with(".svc.cluster.local")
        });
        match (url.scheme(), is_local) {
            ("http", true) => Ok(Self::LocalPlain),
            ("https", true) => Ok(Self::LocalTls),
            ("https", false) => Ok(Self::Internet),
            // With no scheme before it, `user:password@host` parses as the scheme `user`.
            _ if url.as_str().contains('@') => Err(FetchError::CredentialsInUrl),
            _ => Err(FetchError::Insecure(url.to_string())),
        }
    }
}

impl HttpClient {
    /// A client that trusts the system's CAs, and those in `extra_ca_pem`.
    pub fn new(extra_ca_pem: Option<&[u8]>) -> Result<Self, FetchError> {
        let extra_roots = match extra_ca_pem.map(Certificate::from_pem_bundle) {
            None => Vec::new(),
            Some(Ok(roots)) if !roots.is_empty() => roots,
            Some(_) => return Err(FetchError::InvalidCa),
        };
        Ok(Self(Arc::new(Clients {
            extra_roots,
            by_route: Default::default(),
        })))
    }

    /// Parses a URL, and checks that this client would request it.
    #[doc(hidden)]
    pub fn parse_url(text: &str) -> Result<Url, FetchError> {
        let url = Url::parse(text).map_err(|cause| FetchError::InvalidUrl {
            // What stands before an `@` may be a password.
            text: text.rsplit('@').next().unwrap_or(text).into(),
            cause: cause.to_string(),
        })?;
        Route::to(&url)?;
        Ok(url)
    }

    /// Starts a request, if the URL is allowed.
    #[doc(hidden)]
    pub fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, FetchError> {
        let route = Route::to(url)?;
        let slot = &self.0.by_route[route as usize];
        let client = match slot.get() {
            Some(client) => client,
            None => {
                let built = self.build(route);
                let built = built.map_err(|error| FetchError::unreachable(url, &error))?;
                slot.get_or_init(|| built)
            }
        };
        Ok(client.request(method, url.clone()))
    }

    /// Reads a reply's body, and stops as soon as it passes `limit` bytes.
    #[doc(hidden)]
    pub async fn read_limited(reply: &mut Response, limit: usize) -> Result<Vec<u8>, FetchError> {
        let mut body = Vec::new();
        loop {
            match reply.chunk().await {
                Ok(None) => return Ok(body),
                Ok(Some(chunk)) if body.len() + chunk.len() <= limit => {
                    body.extend_from_slice(&chunk)
                }
                Ok(Some(_)) => {
                    let location = reply.url().to_string();
                    return Err(FetchError::TooLarge { location, limit });
                }
                Err(error) => return Err(FetchError::unreachable(reply.url(), &error)),
            }
        }
    }

    fn build(&self, route: Route) -> reqwest::Result<Client> {
        let builder = Client::builder()
            .tls_backend_rustls()
            .redirect(Policy::none())
            .timeout(TIMEOUT)
            .user_agent(concat!("procura/", env!("CARGO_PKG_VERSION")));
        let roots = self.0.extra_roots.iter().cloned();
        match route {
            Route::LocalPlain => builder.no_proxy().tls_certs_only([]),
            Route::LocalTls => builder.no_proxy().tls_certs_merge(roots),
            Route::Internet => builder.tls_certs_merge(roots),
        }
        .build()
    }
}
