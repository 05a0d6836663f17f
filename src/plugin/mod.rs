//! The plugin protocol: handshake, TLS, signals, and the gRPC service.

pub mod codec;
mod diagnostics;
mod erased;
mod function;
mod handler;
mod identity;
mod listener;
mod listing;
mod logging;
pub mod remarks;
mod schema;
mod service;
mod tls;
pub mod unknowns;
mod wire;

use std::time::Duration;

use self::service::{Controller, Service};
use self::wire::grpc_controller_server::GrpcControllerServer;
use self::wire::provider_server::ProviderServer;
pub use codec::{Names, PackedState, ResourceChange};
pub(crate) use diagnostics::headline;
pub use diagnostics::{Headline, Message, Report, Reportable, list};
pub use erased::{AnyDataSource, AnyEphemeral, AnyProvider, AnyResource, Plugin};
pub use function::{ArgumentError, TextFunction};
pub use identity::{Identity, IdentityAttribute};
pub use listing::{AnyListable, Found};
use tokio_util::sync::CancellationToken;

const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
/// A plan request carries each value up to three times.
const MAX_MESSAGE_BYTES: usize = 256 << 20;
/// The CLI kills the provider two seconds after it has asked it to end.
const TIME_TO_CLOSE: Duration = Duration::from_millis(1800);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("this provider needs plugin protocol 6: use Terraform 1.0 or later, or OpenTofu")]
    Protocol,
    #[error("cannot set up TLS with Terraform or OpenTofu: {0}")]
    Tls(String),
    #[error("cannot listen for Terraform or OpenTofu: {0}")]
    Io(#[from] std::io::Error),
    #[error("cannot serve Terraform or OpenTofu: {0}")]
    Transport(#[from] tonic::transport::Error),
}

/// Whether Terraform or OpenTofu started this process.
pub fn started_by_cli() -> bool {
    std::env::var("TF_PLUGIN_MAGIC_COOKIE").is_ok_and(|cookie| cookie == COOKIE)
}

/// Serves `plugin` until the CLI ends it. `stop` is cancelled when running work must wind up.
pub async fn serve(plugin: Plugin, stop: CancellationToken) -> Result<(), ServeError> {
    logging::start();
    let versions = std::env::var("PLUGIN_PROTOCOL_VERSIONS");
    if versions.is_ok_and(|versions| !versions.split(',').any(|version| version.trim() == "6")) {
        return Err(ServeError::Protocol);
    }
    let client = std::env::var("PLUGIN_CLIENT_CERT").ok().filter(|pem| !pem.is_empty());
    let tls = client.map(|pem| tls::Identity::pinned_to(&pem)).transpose();
    let tls = tls.map_err(|error| ServeError::Tls(error.to_string()))?;
    let shutdown = CancellationToken::new();
    watch_signals(stop.clone(), shutdown.clone())?;

    let listener = listener::Listener::bind().await?;
    println!("1|6|{}|grpc|{}", listener.address, tls.as_ref().map_or("", |tls| &tls.certificate));
    let ephemerals: Vec<_> = plugin.ephemerals.values().cloned().collect();
    let provider = ProviderServer::new(Service::new(plugin, stop.clone()))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    let server = tonic::transport::Server::builder()
        .add_service(provider)
        .add_service(GrpcControllerServer::new(Controller { shutdown: shutdown.clone() }))
        .serve_with_incoming_shutdown(listener.connections(tls.map(|tls| tls.acceptor)), shutdown.cancelled());
    let overdue = async {
        shutdown.cancelled().await;
        stop.cancel();
        tokio::time::sleep(Duration::from_secs(1)).await;
    };
    let close = async {
        shutdown.cancelled().await;
        let all = futures::future::join_all(ephemerals.iter().map(|ephemeral| ephemeral.close_the_rest()));
        _ = tokio::time::timeout(TIME_TO_CLOSE, all).await;
        Ok(())
    };
    let serve = async {
        tokio::select! {
            result = server => result,
            () = overdue => Ok(()),
        }
    };
    Ok(tokio::try_join!(serve, close).map(drop)?)
}

/// Interrupts cancel the work but leave the server up, so that each resource can still report its state.
#[cfg(unix)]
fn watch_signals(stop: CancellationToken, shutdown: CancellationToken) -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let parent = std::os::unix::process::parent_id();
    tokio::spawn(async move {
        while std::os::unix::process::parent_id() == parent {
            tokio::select! {
                // The CLI gets Ctrl-C too, and calls StopProvider.
                _ = interrupt.recv() => {}
                _ = terminate.recv() => stop.cancel(),
                () = tokio::time::sleep(Duration::from_millis(200)) => {}
            }
        }
        stop.cancel();
        shutdown.cancel();
    });
    Ok(())
}

#[cfg(not(unix))]
fn watch_signals(_stop: CancellationToken, _shutdown: CancellationToken) -> std::io::Result<()> {
    // The CLI gets Ctrl-C too, and calls StopProvider.
    tokio::spawn(async { while tokio::signal::ctrl_c().await.is_ok() {} });
    Ok(())
}
