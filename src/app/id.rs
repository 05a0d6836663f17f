//! The id of an app, spelled as rancher2 spells it.

use super::release::ReleaseId;
use crate::terraform::ids::{IdError, NAMESPACE, RELEASE, malformed};

/// `CLUSTER.NAMESPACE/NAME`.
pub fn parse_app_id(id: &str) -> Result<ReleaseId, IdError> {
    let parts = id.split_once('/').and_then(|(place, name)| Some((place.rsplit_once('.')?, name)));
    let ((cluster, namespace), name) =
        parts.filter(|((cluster, _), _)| !cluster.is_empty()).ok_or_else(|| malformed(id, "CLUSTER.NAMESPACE/NAME"))?;
    NAMESPACE.check(namespace).and(RELEASE.check(name))?;
    Ok(ReleaseId { cluster: cluster.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() })
}
