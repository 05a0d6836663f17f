//! What really happened, for tests to judge by.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::controllers::pod::helm_command;
use crate::kube::elements;
use crate::{Request, Revision, Sandbox, release, tools};

/// How a Helm run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It has not.
    Running,
    /// Helm exited with 0.
    Succeeded,
    /// Helm reported an error.
    Failed,
    /// Its pod was deleted.
    Killed,
}

/// One Helm process in an operation's pod. An operation with several charts has one for each.
#[derive(Clone, Debug)]
pub struct HelmRun {
    /// The name of the Operation and its pod.
    pub operation: String,
    /// Rancher's action: `install`, `upgrade` or `uninstall`. Helm's own command is the first of `args`.
    pub action: String,
    /// The release's namespace.
    pub namespace: String,
    /// The release's name.
    pub release: String,
    /// Helm's arguments, as the Operation shows them.
    pub args: Vec<String>,
    /// Helm's output, once it has ended.
    pub log: String,
    /// When Helm started.
    pub started: Instant,
    /// When Helm ended.
    pub ended: Option<Instant>,
    /// How Helm ended.
    pub outcome: Outcome,
}

/// The result of [`Sandbox::helm`].
#[derive(Clone, Debug)]
pub struct HelmOutput {
    /// Whether Helm exited with 0.
    pub success: bool,
    /// Standard output, then standard error.
    pub text: String,
}

impl HelmOutput {
    /// Asserts success.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.success, "helm failed:\n{}", self.text);
        self
    }
}

impl Sandbox {
    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.world.state().requests.clone()
    }

    /// Every Helm run by an operation so far, in order of start.
    pub fn helm_runs(&self) -> Vec<HelmRun> {
        self.world.state().helm_runs.clone()
    }

    /// When each Operation's final status was written, by its name.
    pub fn operation_ends(&self) -> BTreeMap<String, Instant> {
        self.world.state().operation_ends.clone()
    }

    /// Waits until no write is in flight, no pod can make progress and, if the server is up, its controllers are done.
    #[track_caller]
    pub fn wait_idle(&self) {
        // One piece of work causes the next through a watch, so the quiet has to last a moment.
        let mut last_busy = Instant::now();
        self.wait_until("the sandbox to be idle", || {
            let world = &self.world;
            let controllers_busy = *world.up.borrow() && Arc::strong_count(&world.controller_work) > 1;
            if controllers_busy || Arc::strong_count(&world.cluster_work) > 1 {
                last_busy = Instant::now();
            }
            last_busy.elapsed() > Duration::from_millis(100)
        });
    }

    /// The stored revisions of a release, oldest first.
    pub fn revisions(&self, namespace: &str, name: &str) -> Vec<Revision> {
        let secrets = self.kube().get(&release::records_path(namespace, name)).unwrap_or_default();
        let decode = |secret| Revision::from_record(&release::decode(secret).expect("a readable release record"));
        let mut revisions: Vec<_> = elements(&secrets["items"]).iter().map(decode).collect();
        revisions.sort_by_key(|revision| revision.number);
        revisions
    }

    /// The newest revision of a release.
    pub fn release(&self, namespace: &str, name: &str) -> Option<Revision> {
        self.revisions(namespace, name).pop()
    }

    /// Writes a kubeconfig for the API server itself, as its administrator.
    pub fn kubeconfig(&self) -> PathBuf {
        let write = || {
            let (mut file, path) =
                tempfile::Builder::new().prefix("kubeconfig-").tempfile_in(&self.world.dir)?.keep()?;
            file.write_all(self.world.kube.kubeconfig(&self.world.dir.join("ca.crt")).as_bytes()).map(|()| path)
        };
        write().expect("the kubeconfig is written")
    }

    /// The names of the tokens that were created through the API, and have not been revoked.
    pub fn derived_tokens(&self) -> Vec<String> {
        self.world.state().tokens.keys().cloned().collect()
    }

    /// kubectl, as an administrator would run it through Rancher's proxy.
    pub fn kubectl(&self, args: &[&str]) -> std::process::Command {
        let authority = self.world.dir.join("rancher-ca.crt");
        std::fs::write(&authority, self.ca_pem()).expect("the certificate is written");
        let mut command = std::process::Command::new(tools::kubectl());
        command.args(args).env_clear().env("HOME", &self.world.dir);
        command.arg(format!("--server={}/k8s/clusters/{}", self.url(), crate::CLUSTER));
        command
            .arg(format!("--token={}", self.token(crate::Token::Admin)))
            .arg("--certificate-authority")
            .arg(authority);
        command
    }

    /// Helm, as an administrator would run it through Rancher's proxy. `home` takes its caches.
    pub fn helm_through_proxy(&self, home: &std::path::Path) -> std::process::Command {
        let authority = home.join("rancher-ca.crt");
        std::fs::write(&authority, self.ca_pem()).expect("the certificate is written");
        let mut command = std::process::Command::new(tools::helm(self.version()));
        command.env_clear().env("HOME", home).env("HELM_KUBECAFILE", authority);
        command.env("HELM_KUBEAPISERVER", format!("{}/k8s/clusters/{}", self.url(), crate::CLUSTER));
        command.env("HELM_KUBETOKEN", self.token(crate::Token::Admin));
        command
    }

    /// Runs Helm as an administrator would outside Rancher. It is not among [`Sandbox::helm_runs`].
    pub fn helm(&self, args: &[&str]) -> HelmOutput {
        let run = || {
            let home = tempfile::tempdir_in(&self.world.dir)?;
            helm_command(&self.world, &tools::helm(self.version()), &self.world.kube, home.path())?.args(args).output()
        };
        let output = run().unwrap_or_else(|error| panic!("cannot run helm: {error}"));
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        HelmOutput { success: output.status.success(), text }
    }
}
