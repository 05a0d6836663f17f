//! All releases of a cluster or a namespace, without their values and manifests.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::kube::Object;
use super::releases::{self, AppSpec, Revision, Secret};
use super::repo::CATALOG_API;
use super::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::helm::chart::Chart;
use crate::helm::record::Status;

/// An App lists its release's objects, and on older servers its values.
const APPS_IN_PAGE: u32 = 50;

/// A release as its newest revision shows it.
#[derive(Clone, Debug, Default)]
pub struct ReleaseSummary {
    pub namespace: String,
    pub name: String,
    pub revision: u32,
    pub status: Status,
    pub chart: Chart,
    /// The catalog that it came from, where that was recorded.
    pub repo: Option<String>,
    /// A [`HelmChart`] installs it.
    pub has_helm_chart: bool,
}

/// An object from which the Helm controller of RKE2 and K3s makes a release.
pub type HelmChart = Object<HelmChartSpec>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HelmChartSpec {
    target_namespace: String,
}

impl HelmChart {
    pub fn installs(&self, namespace: &str, release: &str) -> bool {
        let target = Some(&self.spec.target_namespace).filter(|target| !target.is_empty());
        self.metadata.name == release && target.unwrap_or(&self.metadata.namespace) == namespace
    }
}

impl ReleaseSummary {
    fn of(name: String, revision: Revision) -> Self {
        let repo = revision.repo().map(str::to_owned);
        let Revision { metadata, number, info, chart, .. } = revision;
        // Newer controllers set this label.
        let has_helm_chart = metadata.labels.contains_key("helmcharts.helm.cattle.io/configHash");
        Self { namespace: metadata.namespace, name, revision: number, status: info.status, chart, repo, has_helm_chart }
    }
}

#[derive(Default)]
pub struct Installed {
    /// By namespace, and then by name.
    pub releases: Vec<ReleaseSummary>,
    /// One error for each release whose newest record is damaged.
    pub unreadable: Vec<ApiError>,
}

/// One of Helm's Secrets. Its labels say which revision it is, even if its content cannot be read.
struct Record {
    namespace: String,
    release: String,
    revision: u32,
    content: Result<ReleaseSummary, ApiError>,
}

impl From<Secret> for Record {
    fn from(secret: Secret) -> Self {
        let metadata = &secret.metadata;
        let release = metadata.labels.get("name").unwrap_or(&metadata.name).clone();
        Self {
            namespace: metadata.namespace.clone(),
            revision: metadata.labels.get("version").and_then(|number| number.parse().ok()).unwrap_or_default(),
            content: releases::revision(secret).map(|revision| ReleaseSummary::of(release.clone(), revision)),
            release,
        }
    }
}

impl FromIterator<Record> for Installed {
    fn from_iter<Records: IntoIterator<Item = Record>>(records: Records) -> Self {
        let mut records = Vec::from_iter(records);
        records.sort_by_key(|record| record.revision);
        let newest: BTreeMap<_, _> =
            records.into_iter().map(|record| ((record.namespace, record.release), record.content)).collect();
        let mut installed = Self::default();
        for content in newest.into_values() {
            match content {
                Ok(release) if release.status == Status::Uninstalled => {}
                Ok(release) => installed.releases.push(release),
                Err(error) => installed.unreadable.push(error),
            }
        }
        installed
    }
}

impl ClusterApi<'_> {
    /// From Helm's records.
    pub async fn installed_releases(self, namespace: Option<&str>) -> Result<Installed, ApiError> {
        let call = self.secrets(namespace, "owner=helm,status!=superseded");
        let records = call.list_with(releases::PAGE_SIZE, |secret: Secret| Ok(Record::from(secret))).await?;
        Ok(records.into_iter().collect())
    }

    /// Empty if the cluster has no such kind, or the token may not list them.
    pub async fn helm_charts(self) -> Result<Vec<HelmChart>, ApiError> {
        let charts = self.kube("helm.cattle.io/v1", &["helmcharts"]).list_with(APPS_IN_PAGE, Ok).await;
        Ok(charts.none_on(&[ErrorKind::NoRoute, ErrorKind::NotFound, ErrorKind::Forbidden])?.unwrap_or_default())
    }

    /// From Rancher's Apps, which can lag.
    pub async fn installed_apps(self, namespace: Option<&str>) -> Result<Installed, ApiError> {
        let call = match namespace {
            Some(namespace) => self.kube(CATALOG_API, &["namespaces", namespace, "apps"]),
            None => self.kube(CATALOG_API, &["apps"]),
        };
        let as_record = |app: Object<AppSpec>| {
            let summary = ReleaseSummary::of(app.metadata.name.clone(), Revision::from(app));
            let (namespace, release) = (summary.namespace.clone(), summary.name.clone());
            Ok(Record { namespace, release, revision: summary.revision, content: Ok(summary) })
        };
        Ok(call.list_with(APPS_IN_PAGE, as_record).await?.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rancher::ErrorKind;

    /// Without a status, the record is damaged.
    fn record(release: &str, revision: u32, status: Option<Status>) -> Record {
        let summary = |status| ReleaseSummary { name: release.to_owned(), revision, status, ..Default::default() };
        let content = status.map(summary).ok_or_else(|| ApiError::new(ErrorKind::Rejected, release));
        Record { namespace: "shop".to_owned(), release: release.to_owned(), revision, content }
    }

    #[test]
    fn only_the_newest_record_of_a_release_counts() {
        let installed = Installed::from_iter([
            record("web", 10, Some(Status::Failed)),
            record("web", 9, Some(Status::Deployed)),
            record("gone", 1, Some(Status::Failed)),
            record("gone", 2, Some(Status::Uninstalled)),
            record("damaged", 1, Some(Status::Deployed)),
            record("damaged", 2, None),
            record("mended", 1, None),
            record("mended", 2, Some(Status::Deployed)),
        ]);
        let listed: Vec<_> = installed.releases.iter().map(|found| (found.name.as_str(), found.revision)).collect();
        assert_eq!(listed, [("mended", 2), ("web", 10)]);
        assert_eq!(Vec::from_iter(installed.unreadable.iter().map(|error| &error.message)), ["damaged"]);
    }
}
