//! Letting another program use the provider as a filter, as Helm uses a post-renderer.
//!
//! That program starts a copy of the provider, which passes its input over a loopback connection and prints the reply.
//! So neither the text nor an error is ever in a file, and the real work has none of that program's environment.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use uuid::Uuid;

/// Its value is the port and the key, with a space between them.
pub const VARIABLE: &str = "RANCHERAPPS_RELAY";
/// A stranger that connects and says nothing holds up the real client no longer than this.
const TIME_FOR_KEY: Duration = Duration::from_secs(5);
/// It follows a complete reply.
const END: u8 = 0;

pub struct Relay {
    listener: TcpListener,
    key: String,
}

/// Dropping this without a reply makes the client fail.
pub struct Request {
    pub text: String,
    stream: TcpStream,
}

impl Relay {
    pub async fn open() -> io::Result<Self> {
        Ok(Self { listener: TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, key: Uuid::new_v4().to_string() })
    }

    /// The value of [`VARIABLE`] for the client.
    pub fn address(&self) -> io::Result<String> {
        Ok(format!("{} {}", self.listener.local_addr()?.port(), self.key))
    }

    pub async fn next(&self) -> io::Result<Request> {
        loop {
            let (mut stream, mut key) = (self.listener.accept().await?.0, vec![0; self.key.len()]);
            _ = tokio::time::timeout(TIME_FOR_KEY, stream.read_exact(&mut key)).await;
            if key == self.key.as_bytes() {
                let mut text = String::new();
                stream.read_to_string(&mut text).await?;
                return Ok(Request { text, stream });
            }
        }
    }
}

impl Request {
    pub async fn reply(mut self, text: &str) -> io::Result<()> {
        self.stream.write_all(text.as_bytes()).await?;
        self.stream.write_u8(END).await
    }
}

/// The whole life of the client.
pub fn pass_on(address: &str) -> io::Result<()> {
    let (port, key) = address.split_once(' ').ok_or(io::ErrorKind::InvalidInput)?;
    let mut stream = std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().map_err(io::Error::other)?))?;
    io::copy(&mut Read::chain(key.as_bytes(), io::stdin()), &mut stream)?;
    stream.shutdown(Shutdown::Write)?;
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply)?;
    io::stdout().write_all(reply.strip_suffix(&[END]).ok_or_else(|| io::Error::other("the provider has refused"))?)
}
