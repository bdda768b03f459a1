//! An axum agent that verifies its callers.
//!
//! `cargo run -p procura-verify --example agent -- MINT_URL CLIENT_KEY` serves `demo/billing`,
//! which `demo/support` may call with that key.

use axum::routing::post;
use axum::{Json, Router};
use procura_verify::{ClientKey, Credentials, Identity, KeyHash, Verifier};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, mint, key] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: agent MINT_URL CLIENT_KEY".into());
    };

    let key = ClientKey::new("support", KeyHash::of(key)).bound_to(&"demo/support".parse()?);
    let verifier = Verifier::builder("demo/billing".parse()?)
        .mint(mint)
        .credentials(Credentials::new().client_key(key))
        .build()?;
    let app = Router::new()
        .route("/", post(async |identity: Identity| Json(identity)))
        .layer(verifier.layer());

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
