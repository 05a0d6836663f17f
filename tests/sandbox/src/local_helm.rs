//! A Helm on the `PATH` of a workspace, which notes each of its runs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::{Version, Workspace, tools};

/// A folder with a program `helm`.
pub struct LocalHelm(tempfile::TempDir);

/// One start of a [`LocalHelm`].
#[derive(Clone, Debug)]
pub struct LocalRun {
    /// Helm's process.
    pub pid: u32,
    /// Helm's command, such as `install`.
    pub command: String,
    /// The word after the command.
    pub release: String,
}

impl LocalHelm {
    /// The Helm that this Rancher has in its pods.
    pub fn new(version: Version) -> Self {
        let helm = Self(tempfile::tempdir().expect("a temporary folder"));
        let script =
            format!("#!/bin/sh\necho \"$$ $1 $2\" >>{:?}\nexec {:?} \"$@\"\n", helm.log(), tools::helm(version));
        // Written by another process: a file that this one has open while it forks cannot be run.
        let program = helm.0.path().join("helm");
        let written =
            std::process::Command::new("sh").args(["-c", "printf %s \"$0\" >\"$1\"", &script]).arg(&program).status();
        assert!(written.is_ok_and(|status| status.success()), "the folder is writable");
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).expect("the folder is writable");
        helm
    }

    fn log(&self) -> PathBuf {
        self.0.path().join("runs")
    }

    /// Makes it the `helm` that the provider finds.
    pub fn offer_to(&self, workspace: &Workspace) {
        workspace.env("PATH", format!("{}:{}", self.0.path().display(), std::env::var("PATH").unwrap_or_default()));
    }

    /// Every start, also those that only ask for help or render.
    pub fn starts(&self) -> Vec<LocalRun> {
        let parse = |line: &str| {
            let mut words = line.split(' ').map(str::to_owned);
            Some(LocalRun { pid: words.next()?.parse().ok()?, command: words.next()?, release: words.next()? })
        };
        fs::read_to_string(self.log()).unwrap_or_default().lines().filter_map(parse).collect()
    }

    /// The starts that may change a release.
    pub fn runs(&self) -> Vec<LocalRun> {
        self.starts().into_iter().filter(|run| !run.release.starts_with('-')).collect()
    }

    /// Whether one of its processes still exists.
    pub fn is_running(&self) -> bool {
        let command_line = |run: &LocalRun| fs::read(format!("/proc/{}/cmdline", run.pid)).unwrap_or_default();
        self.runs().iter().any(|run| String::from_utf8_lossy(&command_line(run)).contains("helm"))
    }
}
