//! A repository's index, and the way from an entry to its archive.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use super::download::{Remote, base_url};
use super::oci::Registry;
use crate::Version;
use crate::constraint::{Constraint, SemVer};
use crate::kube::{now, text};
use crate::world::World;

/// Chart versions by chart name.
pub(super) type Entries = BTreeMap<String, Vec<Value>>;

/// What the entries' URLs are relative to.
pub(super) enum Source {
    Http,
    Git(TempDir),
    Oci,
}

pub(crate) struct Index {
    /// Newest first.
    pub entries: Entries,
    pub generated: String,
    pub(super) source: Source,
}

impl Index {
    pub(super) fn new(mut entries: Entries, source: Source) -> Self {
        for versions in entries.values_mut() {
            versions.sort_by_cached_key(|entry| Reverse(SemVer::parse(text(entry, "/version"))));
        }
        Self { entries, generated: now(), source }
    }

    pub(super) fn parse(bytes: &[u8], origin: &str, source: Source) -> Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct IndexFile {
            api_version: String,
            entries: Entries,
        }
        ensure!(!bytes.is_empty(), "no API version specified");
        // JSON is YAML too, and much faster to read.
        let file: IndexFile = (serde_json::from_slice(bytes).or_else(|_| serde_norway::from_slice(bytes)).ok())
            .with_context(|| format!("failed to parse response from {origin}"))?;
        ensure!(!file.api_version.is_empty(), "no API version specified");
        Ok(Self::new(file.entries, source))
    }

    /// An identical version string wins; otherwise the newest that the string allows as a constraint.
    pub fn find(&self, server: Version, chart: &str, version: &str) -> Result<&Value> {
        let versions = self.entries.get(chart).context("no chart name found")?;
        let shown = if server == Version::V2_15 { format!("{version:?}") } else { version.to_owned() };
        let constraint = match version {
            "" => None,
            _ => Some(Constraint::parse(version).with_context(|| format!("improper constraint: {shown}"))?),
        };
        let is_allowed = |entry: &&Value| {
            SemVer::parse(text(entry, "/version"))
                .is_some_and(|it| constraint.as_ref().map_or(it.is_release(), |constraint| constraint.allows(&it)))
        };
        let identical = versions.iter().find(|entry| entry["version"] == version);
        identical
            .or_else(|| versions.iter().find(is_allowed))
            .with_context(|| format!("no chart version found for {chart}-{version}"))
    }

    pub async fn archive(&self, world: &World, repo: &Value, entry: &Value) -> Result<Vec<u8>> {
        let (name, version) = (text(entry, "/name"), text(entry, "/version"));
        let not_served = || format!("failed to find chartName {name} version {version}: NotFound 404");
        let url = entry["urls"][0].as_str().with_context(not_served)?;
        match &self.source {
            Source::Git(checkout) => std::fs::read(checkout.path().join(url)).ok().with_context(not_served),
            // While the status has a commit, Rancher looks for every chart in a git checkout.
            _ if !text(repo, "/status/commit").is_empty() => bail!(not_served()),
            Source::Http => {
                let url = base_url(text(repo, "/status/url"))?.join(url)?;
                Ok(Remote::of(world, repo).await?.get(&url).await?.1)
            }
            Source::Oci => Registry::at(world, repo, url).await?.archive().await,
        }
    }
}
