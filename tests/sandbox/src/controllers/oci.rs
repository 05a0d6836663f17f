//! Builds an index from an OCI registry.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use url::Url;

use super::download::Remote;
use super::index::{Entries, Index, Source};
use crate::constraint::SemVer;
use crate::kube::{elements, text};

/// Indexes the registry, namespace, chart or single tag that the repository's URL names.
pub(super) async fn index(remote: &Remote, repo: &Value) -> Result<Index> {
    let url = Url::parse(text(repo, "/spec/url"))?;
    let scheme = if repo["spec"]["insecurePlainHttp"] == true { "http" } else { "https" };
    let api = format!("{scheme}://{}/v2", url.authority());
    let path = url.path().trim_matches('/');
    let (prefix, only_tag) = path.split_once(':').map_or((path, None), |(prefix, tag)| (prefix, Some(tag)));
    let read = async |path: String| -> Result<Value> {
        Ok(serde_json::from_slice(&get(remote, &format!("{api}/{path}").parse()?).await?)?)
    };

    let mut entries = Entries::new();
    let catalog = read("_catalog".into()).await?;
    for repository in elements(&catalog["repositories"]).iter().filter_map(Value::as_str) {
        if !prefix.is_empty() && repository != prefix && !repository.starts_with(&format!("{prefix}/")) {
            continue;
        }
        let list = read(format!("{repository}/tags/list")).await?;
        let mut tags: Vec<String> = serde_json::from_value(list["tags"].clone())?;
        tags.retain(|tag| only_tag.is_none_or(|only| only == tag));
        tags.sort_by_key(|tag| SemVer::parse(&tag.replace('_', "+")));
        let name = repository.rsplit('/').next().unwrap_or(repository);
        for tag in &tags {
            let manifest = read(format!("{repository}/manifests/{tag}")).await?;
            let mut entry = json!({"name": name, "version": tag.replace('_', "+")});
            if tags.last() == Some(tag) || repo["spec"]["OCIOptions"]["downloadAllTags"] == true {
                entry = read(format!("{repository}/blobs/{}", text(&manifest, "/config/digest"))).await?;
            }
            entry["urls"] = json!([format!("{api}/{repository}/blobs/{}", text(&manifest, "/layers/0/digest"))]);
            entries.entry(name.into()).or_default().push(entry);
        }
    }
    ensure!(!entries.is_empty(), "error 404: Not Found");
    Ok(Index::new(entries, Source::Oci))
}

pub(super) async fn get(remote: &Remote, url: &Url) -> Result<Vec<u8>> {
    let (status, body) = remote.get(url).await?;
    ensure!(status.is_success(), "error {}: {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
    Ok(body)
}
