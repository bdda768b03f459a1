//! What a Service does for the mint's replicas.

use std::net::SocketAddr;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Passes each connection to the next endpoint that answers.
pub(super) struct Service {
    pub(super) url: String,
    endpoints: watch::Sender<Vec<SocketAddr>>,
}

impl Service {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (endpoints, current) = watch::channel(Vec::new());
        tokio::spawn(async move {
            for turn in 0_usize.. {
                let (mut caller, _) = listener.accept().await.unwrap();
                let mut order: Vec<SocketAddr> = current.borrow().clone();
                let first = turn % order.len().max(1);
                order.rotate_left(first);
                tokio::spawn(async move {
                    let mut replica = TcpStream::connect(&order[..]).await?;
                    copy_bidirectional(&mut caller, &mut replica).await
                });
            }
        });
        Self { url, endpoints }
    }

    pub(super) fn add(&self, endpoint: SocketAddr) {
        self.endpoints.send_modify(|all| all.push(endpoint));
    }
}
