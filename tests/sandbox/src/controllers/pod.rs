//! Plays an operation's pod: runs real Helm, and reports through a real Pod object.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::operation::Order;
use super::pod_object::{self, Stage};
use crate::kube::client::{Client, Event};
use crate::kube::name;
use crate::kube::seed::PODS;
use crate::world::{World, lock};
use crate::{HelmRun, Outcome, PodFault, Version, tools};

/// Where Rancher's pod finds archives and values.
pub(crate) const DATA_DIR: &str = "/home/shell/helm";

/// The exit code of `xargs` when Helm fails.
const HELM_FAILED: i32 = 123;
const RULE: &str = "---------------------------------------------------------------------";

pub(crate) struct HelmCommand {
    pub release: String,
    pub args: Vec<String>,
    /// Names in [`DATA_DIR`], with their content.
    pub files: Vec<(String, Vec<u8>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Unscheduled,
    Starting,
    Running,
    Exited(i32),
    Deleted,
}

impl Phase {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Exited(_) | Self::Deleted)
    }
}

pub(crate) struct Pod {
    name: String,
    pub phase: watch::Sender<Phase>,
    pub deleted: CancellationToken,
    /// Cancelled when whatever keeps the pod from starting is mended.
    pub mended: CancellationToken,
    log: Mutex<String>,
}

impl Pod {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            phase: watch::Sender::new(Phase::Unscheduled),
            deleted: CancellationToken::new(),
            mended: CancellationToken::new(),
            log: Mutex::default(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.phase.borrow().has_ended()
    }

    /// The log, or its last lines, as a terminal gives it.
    pub fn log(&self, tail: Option<usize>) -> String {
        let log = lock(&self.log);
        let skipped = tail.map_or(0, |tail| log.lines().count().saturating_sub(tail));
        log.lines().skip(skipped).flat_map(|line| [line, "\r\n"]).collect()
    }

    fn print(&self, text: &str) {
        lock(&self.log).push_str(text);
    }

    async fn report(&self, world: &World, stage: Stage) {
        let path = format!("{PODS}/{}", self.name);
        if world.kube.set_status(&path, pod_object::status(world.version, stage)).await.is_err_and(|it| it.code == 404)
        {
            return self.deleted.cancel();
        }
        self.phase.send_replace(match stage {
            Stage::Unschedulable => Phase::Unscheduled,
            Stage::Initializing | Stage::ImagePullBackOff | Stage::InitFailed => Phase::Starting,
            Stage::Running => Phase::Running,
            Stage::Exited(code) => Phase::Exited(code),
        });
    }
}

pub(super) async fn notice_deletions(world: Arc<World>) {
    let mut events = world.kube.watch(PODS);
    while let Some(event) = events.recv().await {
        if let Event::Deleted(object) = event
            && let Some(pod) = world.state().pods.get(name(&object))
        {
            pod.deleted.cancel();
        }
    }
}

/// The pod's whole life. `work` is held for as long as it can make progress.
///
/// The pod does not belong to its Operation, so it runs on if that is deleted.
pub(super) async fn run(world: Arc<World>, pod: Arc<Pod>, order: Order, fault: Option<PodFault>, work: Arc<()>) {
    run_to_end(&world, &pod, order, fault, work).await;
    pod.deleted.cancelled().await;
    let _ = world.kube.delete(&format!("{PODS}/{}", pod.name)).await;
    pod.phase.send_replace(Phase::Deleted);
}

/// `None` if the pod was deleted first.
async fn run_to_end(world: &World, pod: &Pod, order: Order, fault: Option<PodFault>, mut work: Arc<()>) -> Option<()> {
    let obstacle = match fault {
        Some(PodFault::Unschedulable) => Some(Stage::Unschedulable),
        Some(PodFault::ImagePull) => Some(Stage::ImagePullBackOff),
        Some(PodFault::InitFails) if pod_object::has_init_container(world.version) => {
            pod.report(world, Stage::InitFailed).await;
            return Some(());
        }
        Some(PodFault::InitFails | PodFault::NeverReachesHelm) | None => None,
    };
    if let Some(stage) = obstacle {
        pod.report(world, stage).await;
        drop(work);
        pod.deleted.run_until_cancelled(pod.mended.cancelled()).await?;
        work = world.cluster_work.clone();
    }
    pod.report(world, Stage::Initializing).await;
    pod.report(world, Stage::Running).await;
    let code = run_container(world, pod, &order, fault != Some(PodFault::NeverReachesHelm)).await?;
    pod.report(world, Stage::Exited(code)).await;
    drop(work);
    Some(())
}

/// The container's exit code; `None` if the pod was deleted first.
async fn run_container(world: &World, pod: &Pod, order: &Order, reaches_kubernetes: bool) -> Option<i32> {
    let delay = world.state().operation_time;
    pod.deleted.run_until_cancelled(tokio::time::sleep(delay)).await?;
    if !reaches_kubernetes {
        pod.print("Waiting for Kubernetes API to be available\nTimeout waiting for kubernetes\n");
        return Some(1);
    }
    for command in &order.commands {
        let line = format!("helm {}", command.args.join(" "));
        pod.print(&format!("{line}\n"));
        let position = {
            let runs = &mut world.state().helm_runs;
            runs.push(HelmRun {
                operation: pod.name.clone(),
                action: order.action.clone(),
                namespace: order.namespace.clone(),
                release: command.release.clone(),
                args: command.args.clone(),
                log: String::new(),
                started: Instant::now(),
                ended: None,
                outcome: Outcome::Running,
            });
            runs.len() - 1
        };
        let result = run_helm(world, pod, order, command).await;
        let (outcome, log) =
            result.unwrap_or_else(|error| (Outcome::Failed, format!("sandbox: cannot run helm: {error}\n")));
        pod.print(&log);
        let run = &mut world.state().helm_runs[position];
        (run.outcome, run.log, run.ended) = (outcome, log, Some(Instant::now()));
        match outcome {
            Outcome::Succeeded => pod.print(&format!("\n{RULE}\nSUCCESS: {line}\n{RULE}\n")),
            Outcome::Killed => return None,
            Outcome::Failed | Outcome::Running => return Some(HELM_FAILED),
        }
    }
    Some(0)
}

async fn run_helm(world: &World, pod: &Pod, order: &Order, command: &HelmCommand) -> io::Result<(Outcome, String)> {
    let home = tempfile::tempdir_in(&world.dir)?;
    for (name, content) in &command.files {
        fs::write(home.path().join(name), content)?;
    }
    // `--force-adopt` exists only in Rancher's fork of Helm; upstream's later `--take-ownership` does the same.
    let adopts = command.args.iter().any(|arg| arg == "--force-adopt=true");
    let helm = tools::helm(if adopts { Version::V2_9 } else { world.version });
    let args = command.args.iter().map(|arg| arg.replace(DATA_DIR, ".").replace("--force-adopt=", "--take-ownership="));
    let log_path = home.path().join("log");
    let log = File::create(&log_path)?;
    let mut process = helm_command(world, &helm, &world.kube.acting_as(order.user.clone()), home.path())?;
    // The real container has a terminal, on which Helm 4 uses colour.
    process.env("HELM_COLOR", "always");
    process.current_dir(home.path()).args(args).stdout(log.try_clone()?).stderr(log);
    let mut child = tokio::process::Command::from(process).kill_on_drop(true).spawn()?;
    let outcome = match pod.deleted.run_until_cancelled(child.wait()).await.transpose()? {
        Some(status) if status.success() => Outcome::Succeeded,
        Some(_) => Outcome::Failed,
        None => child.kill().await.map(|()| Outcome::Killed)?,
    };
    Ok((outcome, String::from_utf8_lossy(&fs::read(log_path)?).into_owned()))
}

/// Helm with an empty environment and a fresh `home`, acting as the user of `kube`.
pub(crate) fn helm_command(world: &World, helm: &Path, kube: &Client, home: &Path) -> io::Result<Command> {
    use std::os::unix::fs::PermissionsExt;
    let config = home.join("kubeconfig");
    fs::write(&config, kube.kubeconfig(&world.dir.join("ca.crt")))?;
    fs::set_permissions(&config, fs::Permissions::from_mode(0o600))?;
    let mut command = Command::new(helm);
    command
        .env_clear()
        .env("HOME", home)
        .env("TMPDIR", home)
        .env("KUBECONFIG", config)
        .env("GOGC", "400")
        .env("GOMAXPROCS", "1")
        .stdin(Stdio::null());
    Ok(command)
}
