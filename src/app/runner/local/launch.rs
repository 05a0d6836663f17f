//! Starting Helm. The token and the values go through pipes, so neither is in a file or an argument.

use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tokio::process::Command;

use super::arguments;
use super::helper::{Access, Order};
use crate::helm::post_render::PostRender;
use crate::helm::program::{self, Program};
use crate::helm::yaml;
use crate::process::relay::{self, Relay};
use crate::process::supervisor::{self, Job, Supervised};
use crate::rancher::ClusterApi;
use crate::rancher::action::{Action, Verb};

/// What the provider needs of its environment to reach the server.
const NETWORK: [&str; 10] = [
    "ALL_PROXY",
    "all_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];
/// A signal ends a rollback at once and leaves it pending. It does not wait for pods, so it is soon over by itself.
pub const TIME_TO_ROLL_BACK: Duration = Duration::from_secs(20);
/// Helm 4 takes only a plugin as its post-renderer. It splits `command` at spaces before it expands the variable.
const PLUGIN: &str = "{apiVersion: v1, type: postrenderer/v1, name: render, version: 0.1.0, runtime: subprocess, \
    runtimeConfig: {platformCommand: [{command: \"${RANCHERAPPS_PROGRAM}\"}]}}";

pub struct Launch<'a> {
    pub helm: &'a Program,
    pub api: ClusterApi<'a>,
    pub action: &'a Action<'a>,
    /// The archive, for an install or an upgrade.
    pub chart: Option<Vec<u8>>,
    pub lifetime: Duration,
}

pub struct Running {
    pub process: Supervised,
    pub post_renderer: Option<PostRenderer>,
    pub folder: TempDir,
}

pub struct PostRenderer {
    pub relay: Relay,
    pub work: PostRender,
}

impl Launch<'_> {
    pub async fn start(self) -> io::Result<Running> {
        let (folder, mut command) =
            (tempfile::Builder::new().prefix("rancherapps-").tempdir()?, supervisor::command()?);
        program::isolate(&mut command, folder.path());
        command.envs(NETWORK.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let mut job = Job {
            program: self.helm.binary().to_owned(),
            arguments: arguments::of(self.helm, self.action),
            input: String::new(),
            lifetime: self.lifetime,
            time_to_finish: Duration::ZERO,
        };
        let mut post_renderer = None;
        match &self.action.verb {
            Verb::Install { content, .. } | Verb::Upgrade { content } => {
                let archive = folder.path().join("chart.tgz");
                std::fs::write(&archive, self.chart.as_deref().unwrap_or_default())?;
                job.arguments.push(archive.to_string_lossy().into_owned());
                job.input = yaml::to_text(&content.values);
                if !content.local.post_render.is_empty() {
                    let relay = Relay::open().await?;
                    job.arguments.push(self.post_renderer_flag(&mut command, folder.path(), &relay)?);
                    post_renderer = Some(PostRenderer { relay, work: content.local.post_render.clone() });
                }
            }
            Verb::Rollback { .. } => job.time_to_finish = TIME_TO_ROLL_BACK,
            Verb::Uninstall | Verb::Test => {}
        }
        let (access, cluster) = (Access::of(self.api.client), self.api.id.to_owned());
        let order =
            Order { job, access, cluster, keeps_claims: self.action.keeps_claims, folder: folder.path().to_owned() };
        Ok(Running { process: supervisor::start(command, &order).await?, post_renderer, folder })
    }

    fn post_renderer_flag(&self, command: &mut Command, folder: &Path, relay: &Relay) -> io::Result<String> {
        let provider = std::env::current_exe()?;
        command.env(relay::VARIABLE, relay.address()?);
        if !self.helm.is_helm_4() {
            return Ok(format!("--post-renderer={}", provider.display()));
        }
        let plugins = folder.join("plugins");
        std::fs::create_dir_all(plugins.join("render"))?;
        std::fs::write(plugins.join("render/plugin.yaml"), PLUGIN)?;
        command.env("HELM_PLUGINS", plugins).env("RANCHERAPPS_PROGRAM", provider);
        Ok("--post-renderer=render".to_owned())
    }
}
