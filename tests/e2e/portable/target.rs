//! The Rancher that a portable test runs on: a sandbox, or with `RANCHERAPPS_LIVE=1` a real one.

use std::env;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sandbox::{CLUSTER, ChartServer, Cli, Repo, Run, Sandbox, Version, Workspace};
use serde_json::Value;

use crate::scene::{PROVIDER, app, catalog_at};

/// Live tests take turns, because they serve their charts on one port.
static LIVE_TURN: Mutex<()> = Mutex::new(());

pub struct Target {
    pub tf: Workspace,
    pub cluster: String,
    /// Different in every test, because a real cluster keeps what earlier runs left.
    pub name: String,
    /// The repository behind [`Target::catalog`], with the sandbox's charts.
    pub repo: Repo,
    repo_url: String,
    server: Server,
}

enum Server {
    Sandbox(Sandbox),
    Live { _charts: ChartServer, _turn: MutexGuard<'static, ()> },
}

impl Target {
    /// `version` counts only on a sandbox.
    pub fn start(version: Version, cli: Cli) -> Self {
        if env::var("RANCHERAPPS_LIVE").as_deref() == Ok("1") {
            return Self::live(cli);
        }
        let sandbox = Sandbox::start(version);
        let (tf, repo) = (sandbox.workspace(cli, PROVIDER), sandbox.repo("stable"));
        Self {
            tf,
            cluster: CLUSTER.into(),
            name: unique_name(),
            repo_url: repo.url(),
            repo,
            server: Server::Sandbox(sandbox),
        }
    }

    fn live(cli: Cli) -> Self {
        let turn = LIVE_TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let tf = Workspace::new(cli, PROVIDER);
        for name in ["RANCHER_URL", "RANCHER_TOKEN_KEY"] {
            tf.env(name, env::var(name).unwrap_or_else(|_| panic!("RANCHERAPPS_LIVE needs {name}")));
        }
        for name in ["RANCHER_CA_CERTS", "RANCHER_INSECURE"] {
            tf.env(name, env::var(name).unwrap_or_default());
        }
        let port = env::var("RANCHERAPPS_LIVE_CHARTS_PORT").ok();
        let charts = ChartServer::start(port.map(|port| port.parse().expect("RANCHERAPPS_LIVE_CHARTS_PORT is a port")));
        let repo = charts.repo();
        let repo_url = match env::var("RANCHERAPPS_LIVE_CHARTS_URL") {
            Ok(url) => format!("{}/{}", url.trim_end_matches('/'), ChartServer::PATH),
            Err(_) => repo.url(),
        };
        let cluster = env::var("RANCHERAPPS_LIVE_CLUSTER").unwrap_or_else(|_| "local".into());
        Self { tf, cluster, name: unique_name(), repo, repo_url, server: Server::Live { _charts: charts, _turn: turn } }
    }

    /// `None` on a real Rancher. Use it only for checks that add to what the test has shown through the provider.
    pub fn sandbox(&self) -> Option<&Sandbox> {
        match &self.server {
            Server::Sandbox(sandbox) => Some(sandbox),
            Server::Live { .. } => None,
        }
    }

    /// The resource `rancherapps_catalog.stable`, named [`Target::name`].
    pub fn catalog(&self) -> String {
        catalog_at("stable", &self.repo_url, &self.placement())
    }

    /// That catalog, and from it the resource `rancherapps_app.web`: the chart `web` as `shop/NAME`, with `body`.
    pub fn web(&self, body: &str) -> String {
        let placement = self.placement();
        self.catalog() + &app("web", &format!("{placement}; repo_name = rancherapps_catalog.stable.name; {body}"))
    }

    /// Applies, and checks that nothing is left to do.
    #[track_caller]
    pub fn converge(&self, hcl: impl AsRef<str>) -> Run {
        let run = self.tf.write(hcl).apply().ok();
        self.tf.plan().unchanged();
        run
    }

    pub fn state(&self, address: &str) -> Value {
        self.tf.attributes(address).unwrap_or_else(|| panic!("{address} is not in the state"))
    }

    fn placement(&self) -> String {
        format!("cluster_id = {:?}; name = {:?}", self.cluster, self.name)
    }
}

impl Drop for Target {
    /// Removes what a test left on a real Rancher, whether it passed or not.
    fn drop(&mut self) {
        if self.sandbox().is_none() {
            let run = self.tf.destroy();
            if run.code != 0 {
                eprintln!("{} may be left on cluster {}:\n{}", self.name, self.cluster, run.text);
            }
        }
    }
}

fn unique_name() -> String {
    format!("portable-{:08x}", fastrand::u32(..))
}
