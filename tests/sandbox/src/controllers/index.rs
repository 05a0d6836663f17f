//! A repository's index, and the way from an entry to its archive.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use url::Url;

use super::download::Remote;
use crate::constraint::{Constraint, SemVer};
use crate::kube::{now, text};
use crate::world::World;

/// Chart versions by chart name.
pub(super) type Entries = BTreeMap<String, Vec<Value>>;

/// What the entries' URLs are relative to.
pub(super) enum Source {
    Http(Url),
    Git { checkout: TempDir, commit: String },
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
        // JSON is YAML too, and much faster to read.
        let file: IndexFile = (serde_json::from_slice(bytes).or_else(|_| serde_norway::from_slice(bytes)).ok())
            .with_context(|| format!("failed to parse response from {origin}"))?;
        ensure!(!file.api_version.is_empty(), "no API version specified");
        Ok(Self::new(file.entries, source))
    }

    /// An identical version string wins; otherwise the newest that the string allows as a constraint.
    pub fn find(&self, chart: &str, version: &str) -> Result<&Value> {
        let versions = self.entries.get(chart).context("no chart name found")?;
        let constraint = match version {
            "" => None,
            _ => Some(Constraint::parse(version).with_context(|| format!("improper constraint: {version}"))?),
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
            Source::Http(base) => Ok(Remote::of(world, repo).await?.get(&base.join(url)?).await?.1),
            Source::Git { checkout, .. } => std::fs::read(checkout.path().join(url)).ok().with_context(not_served),
            Source::Oci => super::oci::get(&Remote::of(world, repo).await?, &url.parse()?).await,
        }
    }
}
