//! Lists that give only names, for the checks of a plan.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};

use super::kube::Object;
use super::objects::MAX_IN_FLIGHT;
use super::{ApiError, ClusterApi, ErrorKind, Optional};

impl ClusterApi<'_> {
    /// Every release in the cluster, as `NAMESPACE/NAME`.
    pub async fn release_names(self) -> Result<BTreeSet<String>, ApiError> {
        let call = self.kube("v1", &["secrets"]).query("labelSelector", "owner=helm,status!=superseded");
        let name = |Object { metadata, .. }: Object| {
            Ok(metadata.labels.get("name").map(|name| format!("{}/{name}", metadata.namespace)))
        };
        Ok(call.metadata_only().list_with(500, name).await?.into_iter().flatten().collect())
    }

    /// Every `GROUP/VERSION` and `GROUP/VERSION/KIND`, as Helm shows them to templates.
    pub async fn capabilities(self) -> Result<Vec<String>, ApiError> {
        let with_kinds = |api_version: String| async move {
            // Helm also goes on without the kinds of an API whose service is down.
            let failing = [ErrorKind::ServerError, ErrorKind::NoRoute, ErrorKind::NotFound, ErrorKind::Forbidden];
            let kinds = self.kinds(&api_version).await.none_on(&failing)?.unwrap_or_default();
            let mut names: Vec<_> = kinds.iter().map(|served| format!("{api_version}/{}", served.kind)).collect();
            names.push(api_version);
            Ok(names)
        };
        futures::stream::iter(self.api_versions().await?).map(with_kinds).buffered(MAX_IN_FLIGHT).try_concat().await
    }
}
