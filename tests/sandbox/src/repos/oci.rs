//! A real OCI registry that demands a password.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use tokio::net::TcpStream;

use crate::daemon::Daemon;
use crate::kube::control_plane::wait_for;
use crate::net::{self, Port};
use crate::world::World;
use crate::{Chart, Sandbox, Version, tools};

/// How many requests the registry takes before it answers 429.
///
/// A download of a namespace needs two requests, one more for each chart, and two more for each chart that is new to it.
#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    /// The requests that are answered in one window.
    pub requests: usize,
    /// The window's length, counted from its first request.
    pub window: Duration,
    /// Whether a header tells Rancher to wait for a whole window. If not, it follows `exponentialBackOffValues`.
    pub is_announced: bool,
}

/// What Rancher has asked of the registry.
#[derive(Default)]
pub(crate) struct Traffic {
    pub listings: usize,
    pub refused_logins: usize,
    limit: Option<RateLimit>,
    window_start: Option<Instant>,
    requests_in_window: usize,
}

impl Traffic {
    /// Returns the limit if this request is over it.
    pub fn count_request(&mut self) -> Option<RateLimit> {
        let limit = self.limit?;
        if self.window_start.is_none_or(|start| start.elapsed() >= limit.window) {
            self.window_start = Some(Instant::now());
            self.requests_in_window = 0;
        }
        self.requests_in_window += 1;
        (self.requests_in_window > limit.requests).then_some(limit)
    }
}

/// A registry on a loopback port. It speaks plain HTTP, so a catalog needs `insecurePlainHttp` and a Secret.
#[derive(Clone)]
pub struct OciRepo {
    /// The user that the registry accepts.
    pub username: String,
    /// That user's password.
    pub password: String,
    host: String,
    namespace: String,
    dir: PathBuf,
    world: Arc<World>,
}

impl OciRepo {
    pub(super) fn start(sandbox: &Sandbox) -> Result<(Self, Daemon, Port)> {
        let (program, port, dir) = (tools::docker_registry(), Port::reserve()?, sandbox.world.dir.join("registry"));
        let host = format!("127.0.0.1:{}", port.number);
        let repo = Self {
            username: "robot".into(),
            password: "registry-password".into(),
            host,
            namespace: "charts".into(),
            dir: dir.clone(),
            world: sandbox.world.clone(),
        };
        fs::create_dir_all(&dir)?;
        fs::write(dir.join("htpasswd"), format!("{}:{}\n", repo.username, bcrypt::hash(&repo.password, 4)?))?;
        let config = json!({
            "version": "0.1", "log": {"level": "error"}, "http": {"addr": repo.host},
            "storage": {"filesystem": {"rootdirectory": dir.join("data")}},
            "auth": {"htpasswd": {"realm": "sandbox", "path": dir.join("htpasswd")}},
        });
        fs::write(dir.join("config.yml"), config.to_string())?;
        let header = net::basic_auth(&repo.username, &repo.password);
        let logins = json!({"auths": {&repo.host: {"auth": header.trim_start_matches("Basic ")}}});
        fs::write(dir.join("logins.json"), logins.to_string())?;

        let daemon = Daemon::start(&program, &["serve", "config.yml"], &dir, "registry.log")?;
        sandbox.block_on(wait_for(&dir, "registry.log", async || TcpStream::connect(&repo.host).await.is_ok()))?;
        for version in ["1.0.0", "1.1.0", "2.0.0+up0.3.0"] {
            repo.push(&Chart::new("web", version))?;
        }
        Ok((repo, daemon, port))
    }

    /// The URL for a catalog: `oci://127.0.0.1:PORT/charts`.
    pub fn url(&self) -> String {
        format!("oci://{}/{}", self.host, self.namespace)
    }

    /// The same registry with another path than `charts`, under which it starts empty.
    pub fn namespace(&self, name: &str) -> Self {
        Self { namespace: name.into(), ..self.clone() }
    }

    /// Adds a chart with `helm push`.
    pub fn publish(&self, chart: Chart) {
        self.push(&chart).expect("the chart is pushed");
    }

    /// Limits Rancher's requests from now on; `None` lifts the limit.
    pub fn set_rate_limit(&self, limit: Option<RateLimit>) {
        let traffic = &mut self.world.state().registry;
        traffic.limit = limit;
        traffic.window_start = None;
    }

    /// How often Rancher has begun to download an OCI index, successfully or not.
    pub fn downloads(&self) -> usize {
        self.world.state().registry.listings
    }

    /// How many of Rancher's requests were answered with 401.
    pub fn refused_logins(&self) -> usize {
        self.world.state().registry.refused_logins
    }

    fn push(&self, Chart(archive): &Chart) -> Result<()> {
        let file = archive.file_name();
        fs::write(self.dir.join(&file), archive.pack()?)?;
        tools::run(
            Command::new(tools::helm(Version::V2_9)).current_dir(&self.dir).env_clear().env("HOME", &self.dir).args([
                "push",
                &file,
                &self.url(),
                "--plain-http",
                "--registry-config=logins.json",
            ]),
        )
    }
}
