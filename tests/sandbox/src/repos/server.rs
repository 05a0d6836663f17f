//! The test charts, served without a sandbox.

use anyhow::Result;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::Repo;
use super::site::Host;
use crate::net::Port;
use crate::pki::Pki;

/// A Helm repository on loopback for a real Rancher to download from. It needs none of the sandbox's programs.
pub struct ChartServer {
    _runtime: Runtime,
    repo: Repo,
    _dir: TempDir,
}

impl ChartServer {
    /// The repository's path on the server.
    pub const PATH: &str = "stable";

    /// Serves the standard charts on this port, or on any free one.
    pub fn start(port: Option<u16>) -> Self {
        let start = || -> Result<Self> {
            let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            let dir = tempfile::Builder::new().prefix("charts-").tempdir()?;
            let port = port.map_or_else(Port::reserve, |number| Ok(Port::given(number)))?;
            let host = Host { runtime: runtime.handle(), pki: &Pki::new()?, dir: dir.path(), port };
            Ok(Self { repo: Repo::start(host, Self::PATH)?, _runtime: runtime, _dir: dir })
        };
        start().unwrap_or_else(|error| panic!("cannot serve the charts: {error:#}"))
    }

    /// The repository.
    pub fn repo(&self) -> Repo {
        self.repo.clone()
    }
}
