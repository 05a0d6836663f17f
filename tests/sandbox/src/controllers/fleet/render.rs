//! From what a cluster is to run to its objects.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::Installed;
use super::controller::Controller;
use crate::controllers::download::{Remote, base_url};
use crate::controllers::index::{Index, Source};
use crate::controllers::pod::helm_command;
use crate::kube::{annotation, elements, name, namespace, text};
use crate::{Version, tools};

pub struct Rendered {
    pub release: Arc<Installed>,
    pub hooks: Vec<Value>,
}

/// The entry in the repository's index for the options `helm`.
pub async fn find_chart(remote: &Remote, helm: &Value) -> Result<Value> {
    let url = base_url(text(helm, "/repo"))?.join("index.yaml")?;
    let (status, body) = remote.get(&url).await?;
    ensure!(status.is_success(), "failed to read helm repo from {url}, error code: {}", status.as_u16());
    let index = Index::parse(&body, url.as_str(), Source::Http)?;
    Ok(index.find(Version::V2_15, text(helm, "/chart"), text(helm, "/version"))?.clone())
}

impl Controller {
    pub async fn render(&self, bundle: &Value, spec: &Value) -> Result<Rendered> {
        let yaml = if spec["helm"].is_object() {
            self.run_helm_template(bundle, &spec["helm"]).await?
        } else {
            elements(&spec["resources"]).iter().map(|file| text(file, "/content")).collect::<Vec<_>>().join("\n---\n")
        };
        let mut objects = Vec::new();
        for document in serde_norway::Deserializer::from_str(&yaml) {
            match Value::deserialize(document) {
                Ok(object) => objects.extend(Some(object).filter(Value::is_object)),
                Err(error) => bail!("YAML parse error: {error}"),
            }
        }
        if let Some(role) =
            objects.iter().find(|object| object["kind"] == "ClusterRole" && spec["namespace"].is_string())
        {
            bail!("invalid cluster scoped object [name={} kind=ClusterRole] found", name(role));
        }
        let (hooks, objects) = objects.into_iter().partition(|object| annotation(object, "helm.sh/hook").is_some());
        let release = Installed {
            version: text(spec, "/helm/version").to_owned(),
            values: spec["helm"]["values"].clone(),
            objects,
            keep_resources: spec["keepResources"] == true,
        };
        Ok(Rendered { release: Arc::new(release), hooks })
    }

    async fn run_helm_template(&self, bundle: &Value, helm: &Value) -> Result<String> {
        let remote = self.remote(namespace(bundle), text(bundle, "/spec/helmOpOptions/helmOpSecretName")).await?;
        let url = base_url(text(helm, "/repo"))?.join(text(&find_chart(&remote, helm).await?, "/urls/0"))?;
        let home = tempfile::tempdir_in(&self.world.dir)?;
        std::fs::write(home.path().join("chart.tgz"), remote.get(&url).await?.1)?;
        std::fs::write(home.path().join("values.json"), helm["values"].to_string())?;
        let mut command = helm_command(&self.world, &tools::helm(self.world.version), &self.world.kube, home.path())?;
        let release = helm["releaseName"].as_str().unwrap_or(name(bundle));
        command.current_dir(home.path()).args(["template", release, "chart.tgz", "--values", "values.json"]);
        let output = tokio::process::Command::from(command).kill_on_drop(true).output().await?;
        let errors = String::from_utf8_lossy(&output.stderr);
        let error = errors.split("\n\nUse --debug").next().unwrap_or_default().trim_start_matches("Error: ");
        ensure!(output.status.success(), "{}", error.trim());
        Ok(String::from_utf8(output.stdout)?)
    }
}
