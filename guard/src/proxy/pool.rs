//! Keep-alive connections to the agent.
//!
//! A connection has no task of its own. The request that holds it drives it, which saves several
//! task switches for each request, and dropping the request or its reply closes it at once.

use std::{
    collections::VecDeque,
    fmt,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker, ready},
    time::{Duration, Instant},
};

use axum::body::Body;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body::{Body as _, Frame, SizeHint};
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1},
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::ProxyError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Shorter than any common server's keep-alive (gunicorn's is 2 s), so that a request is never
/// written to a connection that the agent is about to close.
const MAX_IDLE_TIME: Duration = Duration::from_millis(1500);
const MAX_IDLE_LINKS: usize = 256;

/// Oldest first.
type IdleLinks = Mutex<VecDeque<(Instant, Link)>>;

pub(super) struct Pool {
    address: String,
    idle: Arc<IdleLinks>,
}

impl Pool {
    pub(super) fn new(address: String) -> Self {
        Self {
            address,
            idle: Arc::default(),
        }
    }

    pub(super) async fn send(
        &self,
        mut request: Request<Body>,
    ) -> Result<Response<Reply>, ProxyError> {
        // Requests that arrived together then leave together, and wake the agent once.
        tokio::task::yield_now().await;
        loop {
            let (mut link, reused) = match self.take_idle() {
                Some(link) => (link, true),
                None => (Box::pin(Link::connect(&self.address)).await?, false),
            };
            match link.send(request).await {
                Ok(response) => {
                    return Ok(response.map(|body| Reply {
                        body,
                        link: Some(link),
                        idle: Arc::clone(&self.idle),
                    }));
                }
                // Only a request of which nothing was written is tried again.
                Err(mut error) => match error.take_message() {
                    Some(unsent) if reused => request = unsent,
                    _ => return Err(error.into_error().into()),
                },
            }
        }
    }

    fn take_idle(&self) -> Option<Link> {
        loop {
            let (since, mut link) = self.idle.lock().pop_back()?;
            if since.elapsed() < MAX_IDLE_TIME && link.is_reusable() {
                return Some(link);
            }
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.address).finish()
    }
}

struct Link {
    sender: http1::SendRequest<Body>,
    /// `None` once it has ended. Its errors reach the reply or the reply's body.
    connection: Option<BoxFuture<'static, hyper::Result<()>>>,
}

impl Link {
    async fn connect(address: &str) -> Result<Self, ProxyError> {
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address))
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            .map_err(ProxyError::Connect)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        Ok(Self {
            sender,
            connection: Some(Box::pin(connection.with_upgrades())),
        })
    }

    async fn send(
        &mut self,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Body>>> {
        let mut response = pin!(self.sender.try_send_request(request));
        poll_fn(|cx| {
            self.drive(cx);
            response.as_mut().poll(cx)
        })
        .await
    }

    fn drive(&mut self, cx: &mut Context<'_>) {
        self.connection
            .take_if(|connection| connection.as_mut().poll(cx).is_ready());
    }

    fn is_reusable(&mut self) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.sender.is_ready()
    }
}

/// The body of a reply, which gives its connection back when it has been read to the end.
pub(super) struct Reply {
    body: Incoming,
    link: Option<Link>,
    idle: Arc<IdleLinks>,
}

impl Reply {
    /// Runs the connection of a 101 reply until it has released its socket.
    pub(super) async fn hand_over(mut self) {
        if let Some(connection) = self.link.take().and_then(|link| link.connection) {
            // A failure shows in the upgrade.
            let _ = connection.await;
        }
    }

    fn release(&mut self) {
        if let Some(link) = self.link.take() {
            let now = Instant::now();
            let mut idle = self.idle.lock();
            let is_full = idle.len() >= MAX_IDLE_LINKS;
            let closing = idle.pop_front_if(|(since, _)| is_full || now - *since >= MAX_IDLE_TIME);
            idle.push_back((now, link));
            drop(idle);
            drop(closing);
        }
    }
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let this = &mut *self;
        let mut frame = Pin::new(&mut this.body).poll_frame(cx);
        if frame.is_pending()
            && let Some(link) = &mut this.link
        {
            link.drive(cx);
            frame = Pin::new(&mut this.body).poll_frame(cx);
        }
        let frame = ready!(frame);
        if frame.is_none() {
            this.release();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if self.body.is_end_stream() {
            self.release();
        }
    }
}
