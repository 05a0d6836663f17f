//! The list of all clusters.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;

use crate::helm::or_default;
use crate::rancher::kube::Strings;
use crate::rancher::{ApiError, Client, ErrorKind};

/// Rancher reads all clusters for each page, so pages are as large as the limit on a reply safely allows.
const PAGE_SIZE: &str = "250";

/// What Rancher itself knows of a cluster, whether or not its agent is connected.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ClusterSummary {
    pub id: String,
    /// The display name.
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub state: String,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: Strings,
    /// In UTC, so that the texts sort by time.
    #[serde(default, deserialize_with = "or_default")]
    pub created: String,
    #[serde(default, deserialize_with = "or_default")]
    pub version: KubernetesVersion,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubernetesVersion {
    pub git_version: String,
}

#[derive(Deserialize)]
struct Page {
    data: Vec<ClusterSummary>,
    #[serde(default, deserialize_with = "or_default")]
    pagination: Pagination,
}

#[derive(Default, Deserialize)]
struct Pagination {
    next: Option<String>,
}

impl Pagination {
    /// The id at which the next page starts, or `None` on the last page. `current` is that of this page.
    fn next_marker(&self, current: Option<&str>) -> Result<Option<String>, ApiError> {
        let Some(link) = self.next.as_deref().filter(|link| !link.is_empty()) else { return Ok(None) };
        let marker_in = |url: Url| Some(url.query_pairs().find(|(name, _)| name == "marker")?.1.into_owned());
        match Url::parse(link).ok().and_then(marker_in) {
            Some(marker) if Some(marker.as_str()) != current => Ok(Some(marker)),
            // A part of the list must never pass for all of it.
            _ => Err(ApiError::new(ErrorKind::Garbled, "the list of clusters does not say where its next page starts")),
        }
    }
}

impl Client {
    /// Every cluster that the token can see, in the order of the ids.
    pub async fn clusters(&self) -> Result<Vec<ClusterSummary>, ApiError> {
        // Rancher starts again from the top if the cluster that a marker names was deleted, so pages can overlap.
        let mut by_id = BTreeMap::new();
        let mut marker: Option<String> = None;
        loop {
            let mut call = self.get(&["v3", "clusters"]).query("limit", PAGE_SIZE);
            if let Some(marker) = &marker {
                call = call.query("marker", marker);
            }
            let page: Page = call.json().await?;
            by_id.extend(page.data.into_iter().map(|cluster| (cluster.id.clone(), cluster)));
            marker = page.pagination.next_marker(marker.as_deref())?;
            if marker.is_none() {
                return Ok(by_id.into_values().collect());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(current: &str, link: Option<&str>) -> Result<Option<String>, ErrorKind> {
        Pagination { next: link.map(str::to_owned) }.next_marker(Some(current)).map_err(|error| error.kind)
    }

    #[test]
    fn only_a_page_without_a_link_is_the_last() {
        let link = Some("https://rancher.example/v3/clusters?limit=250&marker=c-m-b");
        assert_eq!(after("c-m-a", link), Ok(Some("c-m-b".to_owned())));
        assert_eq!(after("c-m-a", None), Ok(None));
        assert_eq!(after("c-m-b", link), Err(ErrorKind::Garbled));
        assert_eq!(after("c-m-a", Some("https://rancher.example/v3/clusters")), Err(ErrorKind::Garbled));
    }
}
