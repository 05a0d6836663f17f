//! Running `helm template`. Values go to its standard input.

use super::api_versions;
use crate::helm::manifest::{ManifestError, RELEASE_LIMITS};
use crate::helm::post_render::PostRender;
use crate::helm::program::{HelmError, Program, SKIP_SCHEMA};
use crate::helm::values::Values;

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
    pub post_render: &'a PostRender,
}

/// The manifest, without hooks.
pub(super) async fn template(helm: &Program, rendering: &Rendering<'_>, values: &Values) -> Result<String, HelmError> {
    let folder = tempfile::tempdir()?;
    let archive = folder.path().join("chart.tgz");
    std::fs::write(&archive, rendering.packed)?;
    let mut command = helm.command(folder.path());
    command.args(["template", "--no-hooks", "--values=-"]);
    command.arg(format!("--namespace={}", rendering.namespace));
    command.arg(format!("--kube-version={}", rendering.kubernetes_version));
    let apis = api_versions::fitting(rendering.apis, rendering.packed, values, api_versions::ROOM);
    command.args(apis.chunks(100).map(|apis| format!("--api-versions={}", apis.join(","))));
    command.args(rendering.is_upgrade.then_some("--is-upgrade"));
    command.args(helm.can_skip_schema().then_some(SKIP_SCHEMA));
    command.args(["--", rendering.release]).arg(archive);
    let output = helm.run(&mut command, crate::helm::yaml::to_text(values).as_bytes()).await?;
    if output.stdout.len() > RELEASE_LIMITS.bytes {
        return Err(HelmError::Manifest(ManifestError::TooLarge(RELEASE_LIMITS.bytes)));
    }
    if !output.status.success() {
        return Err(HelmError::Template(error_in(&String::from_utf8_lossy(&output.stderr))));
    }
    let rendered = String::from_utf8_lossy(&output.stdout);
    let finished = rendering.post_render.apply(&rendered, helm.time_limit()).await;
    finished.map_err(|error| HelmError::Template(error.to_string()))
}

/// Leaves out the warnings before the error, which can quote values, and the advice on flags after it.
fn error_in(stderr: &str) -> String {
    let lines = stderr.lines().skip_while(|line| !line.starts_with("Error:"));
    let error = lines.filter(|line| !line.starts_with("Use --debug")).collect::<Vec<_>>().join("\n");
    if error.is_empty() { "Helm failed without an error message.".to_owned() } else { error.trim().to_owned() }
}
