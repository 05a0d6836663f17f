//! Loopback ports, HTTP bodies and a minimal server.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::tools;

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;
pub(crate) type Response = hyper::Response<Body>;

/// A loopback port that no other sandbox takes, even while nothing listens on it.
pub(crate) struct Port {
    pub number: u16,
    _lock: Option<File>,
}

impl Port {
    /// A port that the user chose.
    pub fn given(number: u16) -> Self {
        Self { number, _lock: None }
    }

    /// Picks a port below the ephemeral range, so that no outgoing connection can land on it either.
    pub fn reserve() -> Result<Self> {
        let dir = tools::cache().join("ports");
        fs::create_dir_all(&dir)?;
        for _ in 0..500 {
            let number = fastrand::u16(21000..25000);
            let lock = File::create(dir.join(number.to_string()))?;
            if lock.try_lock().is_ok() && is_free(number) {
                return Ok(Self { number, _lock: Some(lock) });
            }
        }
        bail!("found no free port on loopback")
    }
}

/// Binds without listening: a child forked meanwhile briefly holds the socket, and must not block the real server.
fn is_free(port: u16) -> bool {
    let bind = || {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())
    };
    bind().is_ok()
}

/// The start of a client for chart repositories. It follows no redirect, which could lead away from loopback.
pub(crate) fn repository_client() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    builder.timeout(std::time::Duration::from_secs(30)).no_proxy()
}

pub(crate) fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

pub(crate) fn streamed(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()
}

/// A complete reply. An empty `content_type` sends no such header.
pub(crate) fn response(status: u16, content_type: &str, body: impl Into<Bytes>) -> Response {
    let mut builder = hyper::Response::builder().status(status);
    if !content_type.is_empty() {
        builder = builder.header("content-type", content_type);
    }
    builder.body(full(body)).expect("a valid status and content type")
}

pub(crate) fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().expect("a valid header value"));
    response
}

pub(crate) fn basic_auth(username: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")))
}

/// Answers HTTP/1.1 on one connection until it closes.
pub(crate) async fn serve<F: Future<Output = Response>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handle: impl Fn(hyper::Request<Incoming>) -> F,
) {
    let service = service_fn(|request| {
        let reply = handle(request);
        async { Ok::<_, Infallible>(reply.await) }
    });
    // A client that goes away is no concern of the server's.
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}
