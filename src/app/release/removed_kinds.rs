//! Kinds in a release's record that the cluster no longer serves. Helm can neither upgrade nor uninstall such a
//! release.

use std::collections::BTreeSet;
use std::fmt;

use super::ReleaseHistory;
use crate::helm::manifest;
use crate::object::{Declared, ObjectRef};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::wait::{Failure, OUTDATED, Waiter};

/// The groups to which Kubernetes moved the kinds of `extensions`.
const HEIRS_OF_EXTENSIONS: [&str; 3] = ["apps", "networking.k8s.io", "policy"];

#[derive(Clone, Debug, PartialEq)]
pub struct RemovedKind {
    api_version: String,
    kind: String,
    /// The API version under which the kind is served now, if any.
    replacement: Option<String>,
}

impl fmt::Display for RemovedKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} in {}", self.kind, self.api_version)?;
        match &self.replacement {
            Some(replacement) => write!(out, " (changed to {replacement})"),
            None => write!(out, " (taken out)"),
        }
    }
}

/// `None` if it cannot be told, as for an aggregated API whose server is down.
async fn is_served(api: ClusterApi<'_>, api_version: &str, kind: &str) -> Result<Option<bool>, ApiError> {
    let unclear =
        [ErrorKind::ServerError, ErrorKind::NoRoute, ErrorKind::NotFound, ErrorKind::Forbidden, ErrorKind::Rejected];
    Ok(api.collection(api_version, kind, "").await.none_on(&unclear)?.map(|found| found.is_some()))
}

pub async fn find(api: ClusterApi<'_>, history: &ReleaseHistory) -> Result<Vec<RemovedKind>, ApiError> {
    // A superseded revision is read without its manifest, and Helm does not use that either.
    let objects = history.revisions.iter().filter_map(|revision| revision.objects()).flatten();
    let kinds: BTreeSet<_> =
        objects.map(|object| ObjectRef { name: String::new(), namespace: String::new(), ..object }).collect();
    let mut removed = Vec::new();
    for each in kinds {
        if is_served(api, &each.api_version, &each.kind).await? == Some(false) {
            let replacement = replacement(api, &each).await?;
            removed.push(RemovedKind { api_version: each.api_version, kind: each.kind, replacement });
        }
    }
    Ok(removed)
}

async fn replacement(api: ClusterApi<'_>, removed: &ObjectRef) -> Result<Option<String>, ApiError> {
    let is_heir = |group: &str| {
        group == removed.group() || (removed.group() == "extensions" && HEIRS_OF_EXTENSIONS.contains(&group))
    };
    for api_version in api.api_versions().await? {
        if api_version.split_once('/').is_some_and(|(group, _)| is_heir(group))
            && is_served(api, &api_version, &removed.kind).await? == Some(true)
        {
            return Ok(Some(api_version));
        }
    }
    Ok(None)
}

/// Corrects the manifest in each record that names one of `removed`. A record that has changed meanwhile is skipped.
pub async fn repair(waiter: &Waiter, history: &ReleaseHistory, removed: &[RemovedKind]) -> Result<(), Failure> {
    let find =
        |object: &ObjectRef| removed.iter().find(|it| it.api_version == object.api_version && it.kind == object.kind);
    let rewrite = |mut object: Declared| {
        if let Some(removed) = find(&object.reference) {
            object.body["apiVersion"] = removed.replacement.clone()?.into();
        }
        Some(object)
    };
    for revision in &history.revisions {
        if revision.objects().iter().flatten().any(|object| find(object).is_some()) {
            let write = || async {
                let written = waiter.api().change_manifest(revision, |text| manifest::rewrite(text, rewrite)).await;
                Ok(written.none_on(&OUTDATED)?)
            };
            waiter.until("the repair of Helm's records", write).await?;
        }
    }
    Ok(())
}
