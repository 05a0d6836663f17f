//! The user's Helm program. It gets no kubeconfig, and none of the user's settings for Helm.

use std::io;
use std::path::Path;
use std::process::Output;
use std::time::Duration;

use tokio::process::Command;

use crate::helm::duration;
use crate::helm::manifest::{ManifestError, RELEASE_LIMITS};
use crate::process;

pub const SKIP_SCHEMA: &str = "--skip-schema-validation";
/// What a program, or a version manager that stands in for it, needs to start.
const INHERITED: [&str; 4] = ["PATH", "HOME", "SystemRoot", "USERPROFILE"];

#[derive(Debug, thiserror::Error)]
pub enum HelmError {
    #[error(
        "This needs Helm 3 or 4 on this machine, and {binary:?} cannot be run: {why}.\n\nInstall Helm as \
         https://helm.sh/docs/intro/install/ describes, or set the provider's `helm_binary` to its path."
    )]
    Missing { binary: String, why: String },
    #[error("Helm did not finish within {}. To wait longer, increase the provider's `timeout`.", duration::format(*.0))]
    TimedOut(Duration),
    #[error("Helm could not be run: {0}.")]
    Io(String),
    /// Helm's own message.
    #[error("{0}")]
    Template(String),
    #[error("The manifest that Helm rendered cannot be read: {0}.")]
    Manifest(ManifestError),
    #[error("The manifest of the installed release cannot be read: {0}.")]
    Installed(ManifestError),
}

impl From<io::Error> for HelmError {
    fn from(error: io::Error) -> Self {
        Self::Io(error.to_string())
    }
}

/// A Helm that was found to run.
#[derive(Clone)]
pub struct Program {
    binary: String,
    time_limit: Duration,
    /// Of `helm upgrade`.
    help: String,
}

impl Program {
    pub async fn find(binary: &str, time_limit: Duration) -> Result<Self, HelmError> {
        let program = Self { binary: binary.to_owned(), time_limit, help: String::new() };
        let missing = |why| HelmError::Missing { binary: binary.to_owned(), why };
        let folder = tempfile::tempdir()?;
        let mut command = program.command(folder.path());
        let help = match program.run(command.args(["upgrade", "--help"]), &[]).await {
            Ok(output) => String::from_utf8_lossy(&output.stdout).into_owned(),
            Err(HelmError::Io(why)) => return Err(missing(why)),
            Err(other) => return Err(other),
        };
        let program = Self { help, ..program };
        if !program.has_flag("--post-renderer") || !program.has_flag("--reset-values") {
            return Err(missing("it does not have the `upgrade` command of those versions".to_owned()));
        }
        Ok(program)
    }

    pub fn binary(&self) -> &str {
        &self.binary
    }

    pub fn time_limit(&self) -> Duration {
        self.time_limit
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.help.split_whitespace().any(|word| word == flag)
    }

    pub fn is_helm_4(&self) -> bool {
        self.has_flag("--server-side")
    }

    /// Before 3.16, Helm always applies a chart's schema, and fetches what that refers to.
    pub fn can_skip_schema(&self) -> bool {
        self.has_flag(SKIP_SCHEMA)
    }

    pub(super) fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.binary);
        isolate(&mut command, folder);
        command
    }

    pub(super) async fn run(&self, command: &mut Command, input: &[u8]) -> Result<Output, HelmError> {
        let limits = process::Limits { time: self.time_limit, output_bytes: RELEASE_LIMITS.bytes };
        process::run(command, input, limits).await.map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => HelmError::TimedOut(self.time_limit),
            _ => error.into(),
        })
    }
}

/// Gives `command` the environment for a Helm that keeps all its files in `folder`.
pub fn isolate(command: &mut Command, folder: &Path) {
    command.env_clear().envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    for name in ["KUBECONFIG", "KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        command.env(name, folder.join(name));
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_program_that_does_not_end_is_stopped() {
        let time_limit = Duration::from_millis(50);
        let program = Program { binary: String::new(), time_limit, help: String::new() };
        let ended = program.run(Command::new("sleep").arg("600").kill_on_drop(true), &[]).await;
        assert!(matches!(ended, Err(HelmError::TimedOut(_))));
    }

    #[tokio::test]
    async fn another_program_is_not_taken_for_helm() {
        assert!(matches!(Program::find("true", Duration::from_secs(600)).await, Err(HelmError::Missing { .. })));
    }
}
