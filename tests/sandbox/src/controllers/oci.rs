//! Builds an index from an OCI registry, and fetches its charts.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::StatusCode;
use serde_json::{Value, json};
use url::Url;

use super::download::Remote;
use super::index::Entries;
use crate::constraint::SemVer;
use crate::kube::{elements, text};
use crate::world::World;

const NEVER: &str = "0001-01-01T00:00:00Z";

/// An answer of the registry other than success.
#[derive(Debug)]
pub(super) struct Refusal {
    pub status: StatusCode,
    /// The wait that the registry asks for.
    pub wait: Option<Duration>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.status.as_u16(), self.status.canonical_reason().unwrap_or_default())
    }
}

impl std::error::Error for Refusal {}

pub(super) struct Registry<'a> {
    world: &'a World,
    remote: Remote,
    scheme: &'static str,
    host: String,
    /// The namespace or chart that the URL names; empty for the whole registry.
    path: String,
    tag: Option<String>,
    downloads_all_tags: bool,
}

impl<'a> Registry<'a> {
    /// The part of a registry at `url`, reached with the settings of `repo`.
    pub async fn at(world: &'a World, repo: &Value, url: &str) -> Result<Self> {
        let url = Url::parse(url)?;
        let path = url.path().trim_matches('/');
        let (path, tag) = path.split_once(':').map_or((path, None), |(path, tag)| (path, Some(tag.to_owned())));
        Ok(Self {
            world,
            remote: Remote::of(world, repo).await?,
            scheme: if repo["spec"]["insecurePlainHttp"] == true { "http" } else { "https" },
            host: url.authority().into(),
            path: path.into(),
            tag,
            downloads_all_tags: repo["spec"]["OCIOptions"]["downloadAllTags"] == true,
        })
    }

    /// Brings `entries` up to date. What was fetched stays in them if a later request fails, and is not fetched again.
    pub async fn index(&self, entries: &mut Entries) -> Result<()> {
        self.world.state().registry.listings += 1;
        let is_chart = !self.path.is_empty() && !self.tags(&self.path).await?.is_empty();
        if let Some(tag) = &self.tag {
            return self.index_tag(tag, entries).await;
        }
        if is_chart {
            return self.index_chart(&self.path, entries).await;
        }
        let catalog = self.read("_catalog").await?;
        let is_below = |repository: &&str| self.path.is_empty() || repository.starts_with(&format!("{}/", self.path));
        let repositories: Vec<_> =
            elements(&catalog["repositories"]).iter().filter_map(Value::as_str).filter(is_below).collect();
        for repository in &repositories {
            self.index_chart(repository, entries).await?;
        }
        entries.retain(|name, _| repositories.iter().any(|repository| chart_name(repository) == name));
        Ok(())
    }

    /// The archive of the tag that the URL names.
    pub async fn archive(&self) -> Result<Vec<u8>> {
        let (path, tag) = (&self.path, self.tag.as_deref().unwrap_or_default());
        let fetch = async {
            let manifest = self.read(&format!("{path}/manifests/{tag}")).await?;
            self.get(&format!("{path}/blobs/{}", text(&manifest, "/layers/0/digest"))).await
        };
        fetch.await.with_context(|| format!("unable to oras copy the remote OCI artifact {}", self.url(path, tag)))
    }

    async fn index_tag(&self, tag: &str, entries: &mut Entries) -> Result<()> {
        let (path, versions) = (&self.path, entries.entry(chart_name(&self.path).into()).or_default());
        match self.describe(path, tag).await {
            Ok(entry) => *versions = vec![entry],
            Err(error) if is_not_found(&error) => {
                let artifact = format!("{}/{path}:{tag}", self.host);
                bail!(
                    "failed to add oci artifact {path} in OCI URL oci://{artifact} to Helm repo index: failed to fetch \
                     the helm chart {artifact}: unable to oras copy the remote oci artifact {artifact}: failed to \
                     perform \"FetchReference\" on source: {artifact}: not found"
                );
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Only the newest tag is fetched. The others get a stub, unless they were the newest at an earlier download.
    async fn index_chart(&self, repository: &str, entries: &mut Entries) -> Result<()> {
        let (name, tags) = (chart_name(repository), self.tags(repository).await?);
        let versions = entries.entry(name.into()).or_default();
        let entry = |tag: &String| {
            let version = tag.replace('_', "+");
            let known = versions.iter().find(|entry| entry["version"] == version).cloned();
            known.unwrap_or(
                json!({"name": name, "version": version, "urls": [self.url(repository, tag)], "created": NEVER}),
            )
        };
        *versions = tags.iter().map(entry).collect();
        let wanted = if self.downloads_all_tags { tags.len() } else { 1 };
        for (entry, tag) in versions.iter_mut().zip(&tags).take(wanted) {
            if entry.get("digest").is_none() {
                *entry = self.describe(repository, tag).await?;
            }
        }
        Ok(())
    }

    async fn describe(&self, repository: &str, tag: &str) -> Result<Value> {
        let manifest = self.read(&format!("{repository}/manifests/{tag}")).await?;
        let mut entry = self.read(&format!("{repository}/blobs/{}", text(&manifest, "/config/digest"))).await?;
        entry["urls"] = json!([self.url(repository, tag)]);
        entry["created"] = json!(NEVER);
        entry["digest"] = json!(text(&manifest, "/layers/0/digest").trim_start_matches("sha256:"));
        Ok(entry)
    }

    /// Newest first; none if there is no such repository.
    async fn tags(&self, repository: &str) -> Result<Vec<String>> {
        let list = match self.read(&format!("{repository}/tags/list")).await {
            Err(error) if is_not_found(&error) => return Ok(Vec::new()),
            list => list?,
        };
        let mut tags: Vec<_> = elements(&list["tags"]).iter().filter_map(Value::as_str).map(String::from).collect();
        tags.sort_by_key(|tag| std::cmp::Reverse(SemVer::parse(&tag.replace('_', "+"))));
        Ok(tags)
    }

    fn url(&self, repository: &str, tag: &str) -> String {
        format!("oci://{}/{repository}:{tag}", self.host)
    }

    async fn read(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&self.get(path).await?)?)
    }

    async fn get(&self, path: &str) -> Result<Vec<u8>> {
        let url = format!("{}://{}/v2/{path}", self.scheme, self.host);
        let refuse = |status, wait| {
            let refusal = Refusal { status, wait };
            let message = format!("GET \"{url}\": response status code");
            Err(anyhow::Error::new(refusal).context(message))
        };
        let exceeded = self.world.state().registry.count_request();
        if let Some(limit) = exceeded {
            return refuse(StatusCode::TOO_MANY_REQUESTS, limit.is_announced.then_some(limit.window));
        }
        let (status, body) = self.remote.get(&url.parse()?).await?;
        self.world.state().registry.refused_logins += usize::from(status == StatusCode::UNAUTHORIZED);
        if status.is_success() { Ok(body) } else { refuse(status, None) }
    }
}

fn chart_name(repository: &str) -> &str {
    repository.rsplit('/').next().unwrap_or(repository)
}

fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.status == StatusCode::NOT_FOUND)
}
