//! The chart that an agent makes of a Bundle.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::helm::Task;
use super::parents::remote;
use crate::Version;
use crate::chart::Archive;
use crate::controllers::download::{Remote, base_url};
use crate::controllers::index::{Index, Source};
use crate::kube::{elements, name, namespace, text};
use crate::release::documents;

pub const BUNDLE_ID: &str = "fleet.cattle.io/bundle-id";
pub const KEEP_RESOURCES: &str = "fleet.cattle.io/keep-resources";

/// The entry in the repository's index for the options `helm`.
pub async fn find(remote: &Remote, helm: &Value) -> Result<Value> {
    let url = base_url(text(helm, "/repo"))?.join("index.yaml")?;
    let (status, body) = remote.get(&url).await?;
    ensure!(status.is_success(), "failed to read helm repo from {url}, error code: {}", status.as_u16());
    let index = Index::parse(&body, url.as_str(), Source::Http)?;
    Ok(index.find(Version::V2_15, text(helm, "/chart"), text(helm, "/version"))?.clone())
}

pub async fn for_bundle(task: &Task) -> Result<Archive> {
    let mut chart = if task.options["resources"].is_array() { from_files(task)? } else { download(task).await? };
    let annotations = &mut chart.metadata["annotations"];
    annotations[BUNDLE_ID] = json!(name(&task.bundle));
    annotations[KEEP_RESOURCES] = json!((task.options["keepResources"] == true).to_string());
    Ok(chart)
}

async fn download(task: &Task) -> Result<Archive> {
    let (helm, secret) = (&task.options["helm"], text(&task.bundle, "/spec/helmOpOptions/helmOpSecretName"));
    let remote = remote(&task.upstream, namespace(&task.bundle), secret).await?;
    let url = base_url(text(helm, "/repo"))?.join(text(&find(&remote, helm).await?, "/urls/0"))?;
    Archive::unpack(&remote.get(&url).await?.1)
}

/// A folder is a chart, or plain YAML that no template touches.
fn from_files(task: &Task) -> Result<Archive> {
    let entry = |file: &Value| (text(file, "/name").to_owned(), text(file, "/content").as_bytes().to_vec());
    let files: BTreeMap<_, _> = elements(&task.options["resources"]).iter().map(entry).collect();
    if files.contains_key("Chart.yaml") {
        return Archive::new(files);
    }
    let mut yaml = String::new();
    for content in files.values() {
        for mut object in documents(std::str::from_utf8(content)?)? {
            if task.options["namespace"].is_string() && object["metadata"]["namespace"].is_string() {
                object["metadata"]["namespace"] = task.options["namespace"].clone();
            }
            yaml += &format!("---\n{}", serde_norway::to_string(&object)?);
        }
    }
    let metadata = json!({"apiVersion": "v2", "name": name(&task.bundle), "version": "0.0.0"});
    let files = [("objects.txt", yaml.as_str()), ("templates/objects.yaml", "{{ .Files.Get \"objects.txt\" }}")];
    Ok(Archive { metadata, files: files.map(|(path, content)| (path.to_owned(), content.into())).into() })
}
