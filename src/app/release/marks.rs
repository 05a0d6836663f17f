//! What the provider records about a release, in two places.
//!
//! [`ReleaseMetadata`] are in a small Secret of their own beside Helm's records. They outlive Helm's pruning of old
//! revisions, and can be written without touching a record. The chart annotations go into each revision that the
//! provider makes, and from there into Rancher's App. They are all that a token without access to Secrets can see or
//! write, and all that version 0.1.0 left.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::Positions;
use crate::helm::archive::Archive;
use crate::helm::chart::Annotations;
use crate::helm::typos::made_up_keys;
use crate::helm::values::{KeyPaths, Values};
use crate::ownership::{Holders, OWNER};
use crate::rancher::releases::Revision;

/// Unique to one request to run Helm.
pub const REQUEST: &str = "rancherapps/request";
/// Of the chart from `chart_path`.
pub const CHART_DIGEST: &str = "rancherapps/chart-digest";
/// The digest of `patches` and `post_renderer`.
pub const POST_RENDER: &str = "rancherapps/post-render";
/// The chart that this one was installed for.
pub const CRD_CHART_OF: &str = "rancherapps/companion-of";
/// The registry that was injected. An App shows no values.
pub(super) const REGISTRY: &str = "rancherapps/registry";
/// The release got that registry outside this provider.
pub(super) const REGISTRY_IS_INHERITED: &str = "rancherapps/registry-inherited";
/// The revision was made with `inject_globals = false`.
pub const NO_GLOBALS: &str = "rancherapps/no-globals";
/// The paths whose values were taken over from the revision before, and so may be secrets that no one declared.
pub(super) const KEPT_PATHS: &str = "rancherapps/kept-paths";
/// Written by releases before 0.3.0.
pub(super) const SECRET_PATHS: &str = "rancherapps/secret-paths";
/// Where the revision's values are secret. An App is no Secret, so this names no key.
pub(super) const SECRET_POSITIONS: &str = "rancherapps/secret-positions";
/// A shorter key is no secret, and is often a word of ordinary messages.
const SHORTEST_SECRET_KEY: usize = 6;
const WRITE_ONLY: &str = "rancherapps/write-only";
/// With this annotation, Rancher uninstalls a release as its catalog's service account.
pub(super) const SOURCE_TYPE: &str = "catalog.cattle.io/ui-source-repo-type";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ReleaseMetadata {
    pub holders: Holders,
    pub secrets: Secrets,
    /// When the release was first installed. It tells this release from a later one of the same name.
    pub first_deployed: Option<String>,
    /// The newest revision when this was written.
    pub revision: u32,
    /// A request to run Helm whose end no run has seen.
    pub request: Option<RecordedRequest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RecordedRequest {
    pub marker: String,
    /// The id of the resource that sent it.
    pub holder: String,
    /// By the server's clock.
    #[serde(with = "time::serde::rfc3339")]
    pub sent: OffsetDateTime,
    /// The apply that sent it has ended without it.
    #[serde(default)]
    pub is_left: bool,
    /// A rollback can put nothing into its revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<RecordedRollback>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RecordedRollback {
    /// The one that it makes.
    pub revision: u32,
    /// By when its Helm is stopped.
    #[serde(with = "time::serde::rfc3339")]
    pub deadline: OffsetDateTime,
}

pub fn get<'a>(revision: &'a Revision, key: &str) -> Option<&'a str> {
    revision.chart.annotations.get(key).map(String::as_str)
}

/// The key paths that the annotation `key` lists.
pub(super) fn paths(revision: &Revision, key: &str) -> KeyPaths {
    get(revision, key).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

fn secret_paths(revision: &Revision) -> KeyPaths {
    let Some((json, values)) = get(revision, SECRET_POSITIONS).zip(revision.values.as_ref()) else {
        return paths(revision, SECRET_PATHS);
    };
    let found = serde_json::from_str(json).ok().and_then(|positions: Positions| positions.paths_in(values));
    found.unwrap_or_else(|| values.data_paths())
}

/// The id that appeared last in the revisions. `helm rollback` copies an old id forward, which does not count.
pub(super) fn stamped_owner(oldest_first: &[Revision]) -> Option<&str> {
    let mut seen = BTreeSet::new();
    oldest_first.iter().filter_map(|revision| get(revision, OWNER)).filter(|id| seen.insert(*id)).last()
}

/// Where a release has held secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Secrets {
    /// Every key path ever sent as a secret.
    pub paths: KeyPaths,
    /// Whether any came from `values_wo`.
    pub write_only: bool,
}

impl Secrets {
    pub fn recorded_in(revisions: &[Revision]) -> Self {
        Self {
            paths: revisions.iter().flat_map(secret_paths).collect(),
            write_only: revisions.iter().any(|revision| get(revision, WRITE_ONLY).is_some()),
        }
    }

    pub fn joined(mut self, other: &Self) -> Self {
        self.paths.extend(other.paths.iter().cloned());
        self.write_only |= other.write_only;
        self
    }

    pub fn write_to(&self, annotations: &mut Annotations, values: &Values) {
        annotations.remove(SECRET_PATHS);
        if !self.paths.is_empty() {
            annotations
                .insert(SECRET_POSITIONS.to_owned(), serde_json::json!(Positions::of(&self.paths, values)).to_string());
        }
        if self.write_only {
            annotations.insert(WRITE_ONLY.to_owned(), "true".to_owned());
        }
    }

    /// The keys that `chart` does not name, and that may be secrets themselves.
    pub fn made_up_keys(&self, chart: &Archive) -> Vec<String> {
        let keys = self.paths.iter().flat_map(|path| made_up_keys(chart, path));
        keys.filter(|key| key.len() >= SHORTEST_SECRET_KEY).cloned().collect()
    }

    /// Has the secret values of `revisions` masked in all output. Helm's errors can quote an earlier revision.
    pub fn redact(&self, revisions: &[Revision]) {
        let live = revisions.iter().filter_map(|revision| revision.values.as_ref());
        live.flat_map(|values| self.paths.iter().filter_map(|path| values.get(path))).for_each(crate::redact::value);
    }
}
