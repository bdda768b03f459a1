//! Other people's software, set up as its own manual advises for speed.

pub(crate) mod bare_proxy;
mod envoy;
mod fast_jwt;
mod oidc_provider;
mod vault;

use std::path::{Path, PathBuf};
use std::thread;

use anyhow::Result;
use axum::Router;
use procura_tests::{eventually, http_client, serve};
use tokio::runtime::Builder;
use tokio::sync::oneshot;

pub(crate) use self::envoy::envoy;
pub(crate) use self::fast_jwt::fast_jwt;
pub(crate) use self::oidc_provider::Provider;
pub(crate) use self::vault::Vault;

/// Serves `app` on a thread of its own, whose CPU time is then not this one's, and gives its URL.
pub(crate) async fn serve_apart(app: Router) -> Result<String> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let (sender, url) = oneshot::channel();
    thread::spawn(move || {
        runtime.block_on(async {
            if sender.send(serve(app).await).is_ok() {
                std::future::pending().await
            }
        });
    });
    Ok(url.await?)
}

/// Waits for any reply from `port`, and gives its URL.
pub(crate) async fn listening(name: &str, port: u16) -> String {
    let url = format!("http://127.0.0.1:{port}");
    eventually(name, async || http_client().get(&url).send().await.ok()).await;
    url
}

/// A file under `bench/peers/`.
fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("peers")
        .join(path)
}
