//! The socket that the CLI connects to.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsAcceptor;

/// So that a client that stalls its handshake cannot keep the CLI out.
const CONCURRENT_HANDSHAKES: usize = 64;

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub struct Connection(Box<dyn Duplex>);

pub struct Listener {
    /// `NETWORK|ADDRESS`, as the handshake line wants it.
    pub address: String,
    accepted: BoxStream<'static, io::Result<Connection>>,
}

impl Listener {
    /// A private Unix socket, or loopback TCP where there is none or its path would be too long.
    pub async fn bind() -> io::Result<Self> {
        #[cfg(unix)]
        if let Ok(listener) = Self::unix() {
            return Ok(listener);
        }
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let address = format!("tcp|{}", socket.local_addr()?);
        let accepted = stream::poll_fn(move |context| socket.poll_accept(context).map(Some)).map(|accepted| {
            let (stream, _) = accepted?;
            stream.set_nodelay(true)?;
            Ok(Connection(Box::new(stream)))
        });
        Ok(Self { address, accepted: accepted.boxed() })
    }

    #[cfg(unix)]
    fn unix() -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;

        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("rancherapps").permissions(private).tempdir()?;
        let path = folder.path().join("socket");
        let socket = tokio::net::UnixListener::bind(&path)?;
        let accepted = stream::poll_fn(move |context| {
            let _removed_with_the_listener = &folder;
            socket.poll_accept(context).map_ok(|(stream, _)| Connection(Box::new(stream))).map(Some)
        });
        Ok(Self { address: format!("unix|{}", path.display()), accepted: accepted.boxed() })
    }

    /// The connections that pass the TLS handshake; the others are dropped.
    pub fn connections(self, tls: Option<TlsAcceptor>) -> impl Stream<Item = io::Result<Connection>> {
        let secure = move |accepted: io::Result<Connection>| {
            let tls = tls.clone();
            async move {
                let Some(tls) = tls else { return accepted };
                Ok(Connection(Box::new(tls.accept(accepted?).await?)))
            }
        };
        self.accepted
            .map(secure)
            .buffer_unordered(CONCURRENT_HANDSHAKES)
            .filter(|done| std::future::ready(done.is_ok()))
    }
}

impl tonic::transport::server::Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, into)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
