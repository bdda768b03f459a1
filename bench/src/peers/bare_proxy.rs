//! The floor under the guard's cost: its proxy with no guard around it, which checks nothing.

use anyhow::Result;
use axum::body::Body;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use procura_guard::Proxy;
use procura_tests::{Process, free_port};
use tokio::net::TcpListener;
use tokio::process::Command;
use tower::ServiceExt;

use super::listening;
use crate::load::{SERVER_CORE, pinned};

/// Starts it in a process of its own, and gives its URL.
pub(crate) async fn start(agent_url: &str) -> Result<(String, Process)> {
    let port = free_port();
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--bare-proxy", &port.to_string(), agent_url]);
    let process = Process::spawn(&mut pinned(SERVER_CORE, &command));
    Ok((listening("the bare proxy", port).await, process))
}

pub(crate) async fn serve(port: u16, agent_url: &str) -> Result<()> {
    let proxy = Proxy::new(&agent_url.parse()?)?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let (stream, proxy) = (listener.accept().await?.0, proxy.clone());
        stream.set_nodelay(true)?;
        let service = service_fn(move |request| proxy.clone().oneshot(request.map(Body::new)));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
