//! Opens and closes the port as the server starts and stops, and runs its connections.

use std::convert::Infallible;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::front::{self, Connection};
use crate::net;
use crate::world::World;

pub(crate) async fn listen(world: Arc<World>) -> Infallible {
    let mut number = 0;
    loop {
        world.running().await;
        let life = world.state().life.clone();
        let Ok(listener) = TcpListener::bind(("127.0.0.1", world.port)).await else {
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        world.state().listening = true;
        while let Some(accepted) = life.run_until_cancelled(listener.accept()).await {
            let Ok((stream, _)) = accepted else { continue };
            number += 1;
            let connection = Connection { number, life: life.clone(), reset: CancellationToken::new() };
            tokio::spawn(converse(world.clone(), stream, connection));
        }
        drop(listener);
        world.state().listening = false;
    }
}

async fn converse(world: Arc<World>, stream: TcpStream, connection: Connection) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let socket = stream.as_fd().try_clone_to_owned()?;
    let certificate = world.state().certificate;
    let serve = async {
        if let Ok(stream) = world.pki.acceptor(certificate).accept(stream).await {
            net::serve(stream, |request| front::handle(world.clone(), connection.clone(), request)).await;
        }
    };
    tokio::select! {
        biased;
        () = connection.life.cancelled() => {}
        () = connection.reset.cancelled() => {}
        () = serve => return Ok(()),
    }
    // Closing without lingering sends a TCP reset.
    Ok(rustix::net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?)
}
