//! A real OCI registry that demands a password.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use tokio::net::TcpStream;

use crate::daemon::Daemon;
use crate::kube::control_plane::wait_for;
use crate::net::{self, Port};
use crate::{Chart, Sandbox, Version, tools};

/// A registry on a loopback port. It speaks plain HTTP, so a catalog needs `insecurePlainHttp` and a Secret.
#[derive(Clone)]
pub struct OciRepo {
    /// The user that the registry accepts.
    pub username: String,
    /// That user's password.
    pub password: String,
    host: String,
    dir: PathBuf,
}

impl OciRepo {
    pub(super) fn start(sandbox: &Sandbox) -> Result<(Self, Daemon, Port)> {
        let (program, port, dir) = (tools::docker_registry(), Port::reserve()?, sandbox.world.dir.join("registry"));
        let host = format!("127.0.0.1:{}", port.number);
        let repo = Self { username: "robot".into(), password: "registry-password".into(), host, dir: dir.clone() };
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
        format!("oci://{}/charts", self.host)
    }

    /// Adds a chart with `helm push`.
    pub fn publish(&self, chart: Chart) {
        self.push(&chart).expect("the chart is pushed");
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
