//! One peer's connection, from its handshake to its last reply.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ConnectInfo;
use futures_util::TryFutureExt;
use http::{Request, Response};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;
use tower::{BoxError, Service, ServiceExt};

use super::RequestBody;
use super::seats::{Seat, Serving};

/// Room for a 32 KiB user token, a delegation token, and whatever proxies add.
const MAX_HEADER_BYTES: usize = 128 * 1024;

/// Response streams have no idle limit, so TCP itself must notice a peer that is gone.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

pub(super) struct Connection<S> {
    pub(super) service: S,
    pub(super) peer: SocketAddr,
    pub(super) seat: Arc<Seat>,
    pub(super) read_timeout: Duration,
    pub(super) stopping: CancellationToken,
}

impl<S, B> Connection<S>
where
    S: Service<Request<RequestBody>, Response = Response<B>, Error: Into<BoxError>> + Clone,
    B: Body<Error: Into<BoxError>> + 'static,
{
    pub(super) async fn serve(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        let peer = self.peer;
        if let Err(error) = tune(&stream) {
            tracing::debug!(%peer, %error, "cannot set TCP options");
        }
        let outcome = match tls {
            // Boxed, so that a plain connection does not carry the memory of a TLS one.
            Some(tls) => Box::pin(self.serve_https(stream, tls)).await,
            None => self.serve_http(stream).await,
        };
        if let Err(error) = outcome {
            tracing::debug!(%peer, %error, "connection closed");
        }
    }

    async fn serve_https(self, stream: TcpStream, tls: TlsAcceptor) -> Result<(), BoxError> {
        let handshake = timeout(self.read_timeout, tls.accept(stream));
        match self.seat.closing().run_until_cancelled(handshake).await {
            Some(Ok(stream)) => self.serve_http(stream?).await,
            Some(Err(_)) => Err("the TLS handshake came too slowly".into()),
            None => Ok(()),
        }
    }

    async fn serve_http<I>(self, stream: I) -> Result<(), BoxError>
    where
        I: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let (seat, closing) = (Arc::clone(&self.seat), self.seat.closing());
        let stream = InspectReader::new(stream, move |bytes: &[u8]| seat.received(bytes.len()));
        let service = service_fn(move |request: Request<Incoming>| {
            let serving = Serving::start(&self.seat);
            let mut request =
                request.map(|body| RequestBody::new(body, self.read_timeout, Arc::clone(&serving)));
            request.extensions_mut().insert(ConnectInfo(self.peer));
            let reply = self.service.clone().oneshot(request);
            reply.and_then(|reply| async {
                // Replies that are ready together then leave together, which wakes peers less.
                tokio::task::yield_now().await;
                Ok(reply.map(|body| keeping(serving, body)))
            })
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.read_timeout)
                .max_header_size(MAX_HEADER_BYTES)
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
        );
        tokio::select! {
            biased;
            outcome = &mut connection => return Ok(outcome?),
            () = closing.cancelled() => {}
        }
        if !self.stopping.is_cancelled() {
            return Err("it made way for another".into());
        }
        connection.as_mut().graceful_shutdown();
        Ok(connection.await?)
    }
}

/// The same body, length and all, which drops `serving` when it is dropped itself.
fn keeping<B: Body>(serving: Arc<Serving>, body: B) -> impl Body<Data = B::Data, Error = B::Error> {
    body.map_err(move |error| {
        let _kept = &serving;
        error
    })
}

fn tune(stream: &TcpStream) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let socket = SockRef::from(stream);
    // Also ends the connection of a peer that stops reading its reply.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(Duration::from_secs(120)))?;
    socket.set_tcp_keepalive(&KEEPALIVE)
}
