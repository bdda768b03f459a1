//! Keep-alive connections to one server.
//!
//! A connection has no task of its own. The request that holds it drives it, and dropping the
//! request or its reply closes it at once. `hyper-util`'s client gives each connection a task, and
//! a proxy that is built on it runs about a fifth more instructions for each request.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response, StatusCode, Uri};
use http_body::{Body, Frame, SizeHint};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1};
use hyper_util::rt::TokioIo;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tower::BoxError;

use super::connector::Connector;
use super::error::SendError;

/// Shorter than any common server's keep-alive (gunicorn's is 2 s), so that a request is never
/// written to a connection that the agent is about to close.
const AGENT_IDLE_LIMIT: Duration = Duration::from_millis(1500);
const MAX_IDLE_LINKS: usize = 256;
/// A connection keeps the buffer of the largest piece that it has read, and while it is idle no
/// caller pays for that. So one that has read more than this at once is kept only among few.
const LARGE_PIECE: usize = 16 << 10;
const FEW_IDLE_LINKS: usize = 32;

/// Connections to one server, for requests with bodies of type `B`.
pub struct Pool<B = Full<Bytes>> {
    pub(super) connector: Connector,
    /// A connection that has been idle this long is not used again, and is closed within as long
    /// again.
    idle_limit: Duration,
    idle: Arc<Mutex<Idle<B>>>,
}

struct Idle<B> {
    /// Each with the time of its last reply, oldest first.
    links: VecDeque<(Instant, Link<B>)>,
    sweeper: Option<JoinHandle<()>>,
}

impl<B> Pool<B>
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    /// A pool for the agent beside this process, at `http://HOST:PORT`. It uses no proxy.
    pub fn to_agent(origin: Uri) -> Self {
        Self::new(Connector::nearby(origin), AGENT_IDLE_LIMIT)
    }

    pub(super) fn new(connector: Connector, idle_limit: Duration) -> Self {
        let idle = Idle {
            links: VecDeque::new(),
            sweeper: None,
        };
        Self {
            connector,
            idle_limit,
            idle: Arc::new(Mutex::new(idle)),
        }
    }

    /// Sends `request` as it is, so it needs a `Host`. After a 101, [`hyper::upgrade::on`] gives
    /// the connection.
    pub async fn send(&self, mut request: Request<B>) -> Result<Response<ReplyBody<B>>, SendError> {
        // Requests that arrived together then leave together, and wake the server once. Exactly
        // one idle connection usually means one request at a time, and nothing to wait for.
        if lock(&self.idle).links.len() != 1 {
            tokio::task::yield_now().await;
        }
        loop {
            let (mut link, is_reused) = match self.take_idle() {
                Some(link) => (link, true),
                None => (Box::pin(self.connect()).await?, false),
            };
            match link.send(request).await {
                Ok(response) => {
                    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                        // It must run until it has released its socket. A failure shows in the upgrade.
                        link.connection.take().map(tokio::spawn);
                    }
                    let lease = Lease {
                        link: Some(link),
                        idle: Arc::clone(&self.idle),
                    };
                    return Ok(response.map(|body| ReplyBody { body, lease }));
                }
                // Only a request of which nothing was written is tried again.
                Err(mut error) => match error.take_message() {
                    Some(unsent) if is_reused => request = unsent,
                    _ => return Err(SendError::Http(error.into_error())),
                },
            }
        }
    }

    fn take_idle(&self) -> Option<Link<B>> {
        loop {
            let (since, mut link) = lock(&self.idle).links.pop_back()?;
            if since.elapsed() < self.idle_limit && link.is_reusable() {
                return Some(link);
            }
        }
    }

    async fn connect(&self) -> Result<Link<B>, SendError> {
        let stream = self.connector.connect().await.map_err(SendError::connect)?;
        let mut http = http1::Builder::new();
        let handshake = http
            .max_buf_size(crate::BUFFER_BYTES)
            .handshake(TokioIo::new(stream));
        let (sender, connection) = handshake.await?;
        let mut idle = lock(&self.idle);
        // A sweeper ends with its runtime, which the pool may outlive.
        if idle.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
            let sweeping = sweep(Arc::downgrade(&self.idle), self.idle_limit);
            idle.sweeper = Some(tokio::spawn(sweeping));
        }
        Ok(Link {
            sender,
            connection: Some(Box::pin(connection.with_upgrades())),
            has_grown: false,
        })
    }
}

impl<B> fmt::Debug for Pool<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.connector.origin).finish()
    }
}

/// Closes expired connections until the pool is gone.
async fn sweep<B>(idle: Weak<Mutex<Idle<B>>>, limit: Duration) {
    loop {
        tokio::time::sleep(limit).await;
        let Some(idle) = idle.upgrade() else { return };
        (lock(&idle).links).retain(|(since, _)| since.elapsed() < limit);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Link<B> {
    sender: http1::SendRequest<B>,
    /// `None` once it has ended. Its errors reach the reply or the reply's body.
    connection: Option<BoxFuture<'static, hyper::Result<()>>>,
    has_grown: bool,
}

impl<B> Link<B> {
    async fn send(
        &mut self,
        request: Request<B>,
    ) -> Result<Response<Incoming>, TrySendError<Request<B>>>
    where
        B: Body + 'static,
    {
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

/// A reply's hold on its connection.
struct Lease<B> {
    link: Option<Link<B>>,
    idle: Arc<Mutex<Idle<B>>>,
}

impl<B> Lease<B> {
    fn release(&mut self) {
        if let Some(link) = self.link.take().filter(|link| link.connection.is_some()) {
            let mut idle = lock(&self.idle);
            if link.has_grown && idle.links.len() >= FEW_IDLE_LINKS {
                return;
            }
            let is_full = idle.links.len() >= MAX_IDLE_LINKS;
            let closing = idle.links.pop_front_if(|_| is_full);
            idle.links.push_back((Instant::now(), link));
            drop(idle);
            drop(closing);
        }
    }
}

/// A caller often leaves a stream at its last event. If the end of the body has arrived too, hyper
/// skips it and the connection can serve again.
impl<B> Drop for Lease<B> {
    fn drop(&mut self) {
        if self.link.as_mut().is_some_and(Link::is_reusable) {
            self.release();
        }
    }
}

/// The body of a reply. Its connection returns to the pool once the body has been read to the end.
pub struct ReplyBody<B = Full<Bytes>> {
    /// Before `lease`, so that it is dropped first.
    body: Incoming,
    lease: Lease<B>,
}

impl<B> Body for ReplyBody<B> {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { body, lease } = &mut *self;
        let mut frame = Pin::new(&mut *body).poll_frame(cx);
        if frame.is_pending()
            && let Some(link) = &mut lease.link
        {
            link.drive(cx);
            frame = Pin::new(body).poll_frame(cx);
        }
        let frame = ready!(frame);
        match (&frame, &mut lease.link) {
            (None, _) => lease.release(),
            (Some(Ok(frame)), Some(link)) => {
                link.has_grown |= frame.data_ref().is_some_and(|it| it.len() > LARGE_PIECE);
            }
            _ => {}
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

impl<B> Drop for ReplyBody<B> {
    fn drop(&mut self) {
        if self.body.is_end_stream() {
            self.lease.release();
        }
    }
}
