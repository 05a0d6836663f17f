//! Running the user's Helm on this machine, through Rancher's proxy.

mod arguments;
mod gateway;
pub mod helper;
mod launch;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::sync::OnceCell;

use self::helper::Report;
use self::launch::{Launch, PostRenderer, Running, TIME_TO_ROLL_BACK};
use super::contract::{Capabilities, HelmProcess, Output, Runner, Search, Start};
use super::{description, liveness};
use crate::helm::archive::ArchiveError;
use crate::helm::packing;
use crate::helm::program::{HelmError, Program};
use crate::plugin::{Headline, Reportable, headline};
use crate::process::supervisor::{Ended, Lifeline, Supervised, TIME_TO_STOP};
use crate::rancher::action::{Action, Verb};
use crate::rancher::kube::timestamp;
use crate::rancher::releases::Revision;
use crate::rancher::server_version::ServerVersion;
use crate::shared::lock;
use crate::wait::{Cause, Failure, Pending, Probe, Server, Waiter};

/// The chart annotation that says by when the Helm that makes a revision is stopped, by the server's clock. It is all
/// that another machine can know of that Helm.
pub const DEADLINE: &str = "rancherapps/local-helm-until";

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum LocalError {
    #[error("{0}")]
    NoHelm(String),
    #[error("The chart's archive cannot be used: {0}.")]
    Archive(ArchiveError),
}

impl Cause for LocalError {}

impl Reportable for LocalError {
    fn headline(&self) -> Headline {
        headline!("Helm cannot be run on this machine")
    }
}

/// The error is a message.
#[derive(Default)]
struct FoundHelm(OnceCell<Result<Program, String>>);

/// It asks the program only once in a run.
pub async fn find_helm(server: &Server, binary: &str) -> Result<Program, LocalError> {
    // A short `timeout` is meant for the server, and a busy machine can take longer to start a program.
    let time_limit = server.limits.timeout.max(Duration::from_secs(30));
    let find = || async { Program::find(binary, time_limit).await.map_err(|error| error.to_string()) };
    server.shared::<FoundHelm>().0.get_or_init(find).await.clone().map_err(LocalError::NoHelm)
}

/// By when a Helm that is started now is stopped, whatever becomes of the provider.
pub fn deadline(waiter: &Waiter) -> OffsetDateTime {
    let longest = waiter.remaining() + TIME_TO_ROLL_BACK + 2 * TIME_TO_STOP;
    waiter.server.client.now().saturating_add(longest.try_into().unwrap_or(time::Duration::MAX))
}

pub fn deadline_of(revision: &Revision) -> Option<OffsetDateTime> {
    timestamp(&revision.chart.annotations.get(DEADLINE).cloned())
}

/// A run is known by the marker of its request.
pub struct LocalRunner {
    binary: String,
    running: Mutex<HashMap<String, Running>>,
    /// Of the runs that are being followed.
    lifelines: Mutex<HashMap<String, Lifeline>>,
    outputs: Mutex<HashMap<String, Output>>,
}

impl LocalRunner {
    pub fn new(binary: &str) -> Self {
        Self {
            binary: binary.to_owned(),
            running: Mutex::default(),
            lifelines: Mutex::default(),
            outputs: Mutex::default(),
        }
    }

    pub async fn helm(&self, server: &Server) -> Result<Program, LocalError> {
        find_helm(server, &self.binary).await
    }
}

#[async_trait]
impl Runner for LocalRunner {
    fn capabilities(&self, _: &ServerVersion) -> Capabilities {
        Capabilities::default()
    }

    fn ends_with_provider(&self) -> bool {
        true
    }

    async fn start(&self, waiter: &Waiter, action: &Action<'_>) -> Probe<Start> {
        let (api, helm) = (waiter.api(), &self.helm(&waiter.server).await?);
        let mut chart = None;
        if let Verb::Install { content, .. } | Verb::Upgrade { content } = &action.verb {
            let (packed, mut annotations) = (api.packed_chart(content).await?, content.annotations.clone());
            annotations.insert(DEADLINE.to_owned(), deadline(waiter).format(&Rfc3339).unwrap_or_default());
            chart = Some(packing::annotated(&packed, &annotations).map_err(LocalError::Archive)?);
        }
        let running = Launch { helm, api, action, chart, lifetime: waiter.remaining() + TIME_TO_STOP }.start().await;
        let running = running.map_err(|error| LocalError::NoHelm(HelmError::from(error).to_string()))?;
        let id = description::marker_in(&action.description).unwrap_or_default().to_owned();
        lock(&self.running).insert(id.clone(), running);
        Ok(Start::Started(HelmProcess { namespace: action.namespace.to_owned(), id }))
    }

    /// A start here is never unclear, and the log of an earlier apply is gone.
    async fn search(&self, _: &Waiter, _: &str, _: &str) -> Probe<Search> {
        Ok(Search::NoTrace)
    }

    async fn follow(
        &self,
        waiter: &Waiter,
        process: &HelmProcess,
        waiting_for: String,
    ) -> Result<Option<String>, Failure> {
        let Some(running) = lock(&self.running).remove(&process.id) else { return Ok(None) };
        let Running { process: Supervised { lifeline, supervisor }, post_renderer, folder: _folder } = running;
        lock(&self.lifelines).insert(process.id.clone(), lifeline);
        let (mut ended, mut refusal) = (std::pin::pin!(supervisor.report::<Report>()), None);
        let work = async {
            if let Some(post_renderer) = post_renderer {
                tokio::select! {
                    ended = &mut ended => return ended,
                    result = serve(post_renderer, waiter.remaining()) => refusal = result.err(),
                }
            }
            ended.as_mut().await
        };
        let report = tokio::select! {
            biased;
            report = work => Ok(report),
            Err(failure) = waiter.until(waiting_for, || observe(waiter)) => Err(failure),
        };
        lock(&self.lifelines).remove(&process.id);
        if report.is_err() {
            _ = ended.await;
        }
        let Report { ended: Ended { failure, log }, has_lost_connection } = match report? {
            Ok(report) => report,
            Err(error) => return Ok(Some(format!("The process that runs Helm has failed: {error}"))),
        };
        // The log then reads as that of Rancher's pod.
        let log = match (&failure, refusal) {
            (None, _) => format!("{log}\nSUCCESS: helm"),
            (Some(_), Some(refusal)) => format!("Error: {refusal}"),
            (Some(_), None) => log,
        };
        lock(&self.outputs).insert(process.id.clone(), Output { log: Some(log), has_lost_connection, has_died: false });
        Ok(failure.map(|how| format!("Helm ended with {how}")))
    }

    async fn stop(&self, _: &Waiter, process: &HelmProcess) -> Result<bool, Failure> {
        lock(&self.lifelines).remove(&process.id);
        Ok(true)
    }

    async fn output(&self, _: &Waiter, process: &HelmProcess) -> Result<Output, Failure> {
        Ok(lock(&self.outputs).get(&process.id).cloned().unwrap_or_default())
    }
}

/// It is never ready. It lets the wait say so when the cluster is away, which Helm does not.
async fn observe(waiter: &Waiter) -> Probe<Infallible> {
    waiter.api().kubernetes_version().await?;
    Pending::expected(liveness::RUNNING).after(BETWEEN_LOOKS).not_ready()
}

/// Helm asks once in a run. The error is a message.
async fn serve(PostRenderer { relay, work }: PostRenderer, time_limit: Duration) -> Result<(), String> {
    let request = relay.next().await.map_err(|error| error.to_string())?;
    let text = work.apply(&request.text, time_limit).await.map_err(|error| error.to_string())?;
    request.reply(&text).await.map_err(|error| error.to_string())
}
