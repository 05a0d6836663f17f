//! Running `helm template`. Values go to its standard input, and it gets no kubeconfig and none of our environment.

use std::io;
use std::path::Path;
use std::process::Output;
use std::time::Duration;

use tokio::process::Command;

use crate::helm::duration;
use crate::helm::manifest::{ManifestError, RELEASE_LIMITS};
use crate::helm::values::Values;
use crate::process;

const SKIP_SCHEMA: &str = "--skip-schema-validation";
/// What a program, or a version manager that stands in for it, needs to start.
const INHERITED: [&str; 4] = ["PATH", "HOME", "SystemRoot", "USERPROFILE"];

#[derive(Debug, thiserror::Error)]
pub enum HelmError {
    #[error(
        "`preview` needs Helm 3 or 4, and {binary:?} cannot be run: {why}.\n\nInstall Helm as \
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

/// All that `helm template` is told, apart from the values.
pub struct Rendering<'a> {
    /// The chart's archive.
    pub packed: &'a [u8],
    pub release: &'a str,
    pub namespace: &'a str,
    pub kubernetes_version: &'a str,
    /// `GROUP/VERSION` and `GROUP/VERSION/KIND`.
    pub apis: &'a [String],
    pub is_upgrade: bool,
}

/// A Helm that was found to run.
#[derive(Clone)]
pub struct Program {
    binary: String,
    time_limit: Duration,
    can_skip_schema: bool,
}

impl Program {
    pub async fn find(binary: &str, time_limit: Duration) -> Result<Self, HelmError> {
        let program = Self { binary: binary.to_owned(), time_limit, can_skip_schema: false };
        let missing = |why| HelmError::Missing { binary: binary.to_owned(), why };
        let folder = tempfile::tempdir()?;
        let mut command = program.command(folder.path());
        let help = match program.run(command.arg("--help"), &[]).await {
            Ok(output) => String::from_utf8_lossy(&output.stdout).into_owned(),
            Err(HelmError::Io(why)) => return Err(missing(why)),
            Err(other) => return Err(other),
        };
        if !help.contains("--kube-version") || !help.contains("--no-hooks") {
            return Err(missing("it does not have the `template` command of those versions".to_owned()));
        }
        Ok(Self { can_skip_schema: help.contains(SKIP_SCHEMA), ..program })
    }

    /// Before 3.16, Helm always applies a chart's schema, and fetches what that refers to.
    pub fn can_skip_schema(&self) -> bool {
        self.can_skip_schema
    }

    /// The manifest, without hooks.
    pub(super) async fn template(&self, rendering: &Rendering<'_>, values: &Values) -> Result<String, HelmError> {
        let folder = tempfile::tempdir()?;
        let archive = folder.path().join("chart.tgz");
        std::fs::write(&archive, rendering.packed)?;
        let mut command = self.command(folder.path());
        command.args(["--no-hooks", "--values=-"]);
        command.arg(format!("--namespace={}", rendering.namespace));
        command.arg(format!("--kube-version={}", rendering.kubernetes_version));
        command.args(rendering.apis.chunks(100).map(|apis| format!("--api-versions={}", apis.join(","))));
        command.args(rendering.is_upgrade.then_some("--is-upgrade"));
        command.args(self.can_skip_schema.then_some(SKIP_SCHEMA));
        command.args(["--", rendering.release]).arg(archive);
        let output = self.run(&mut command, crate::helm::yaml::to_text(values).as_bytes()).await?;
        if output.stdout.len() > RELEASE_LIMITS.bytes {
            return Err(HelmError::Manifest(ManifestError::TooLarge(RELEASE_LIMITS.bytes)));
        }
        if !output.status.success() {
            return Err(HelmError::Template(error_in(&String::from_utf8_lossy(&output.stderr))));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("template").env_clear();
        command.envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        for name in ["KUBECONFIG", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(name, folder.join(name));
        }
        command
    }

    async fn run(&self, command: &mut Command, input: &[u8]) -> Result<Output, HelmError> {
        let limits = process::Limits { time: self.time_limit, output_bytes: RELEASE_LIMITS.bytes };
        process::run(command, input, limits).await.map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => HelmError::TimedOut(self.time_limit),
            _ => error.into(),
        })
    }
}

/// Leaves out the warnings before the error, which can quote values, and the advice on flags after it.
fn error_in(stderr: &str) -> String {
    let lines = stderr.lines().skip_while(|line| !line.starts_with("Error:"));
    let error = lines.filter(|line| !line.starts_with("Use --debug")).collect::<Vec<_>>().join("\n");
    if error.is_empty() { "Helm failed without an error message.".to_owned() } else { error.trim().to_owned() }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_program_that_does_not_end_is_stopped() {
        let time_limit = Duration::from_millis(50);
        let program = Program { binary: String::new(), time_limit, can_skip_schema: false };
        let ended = program.run(Command::new("sleep").arg("600").kill_on_drop(true), &[]).await;
        assert!(matches!(ended, Err(HelmError::TimedOut(_))));
    }

    #[tokio::test]
    async fn another_program_is_not_taken_for_helm() {
        assert!(matches!(Program::find("true", Duration::from_secs(600)).await, Err(HelmError::Missing { .. })));
    }
}
