//! Finding an object that Kubernetes would delete with a Namespace or a CRD, and that is to stay.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use super::owners;
use super::rule::Seen;
use super::storage::{bound_claims, seen};
use crate::kube::drift::RELEASE_NAME;
use crate::object::ObjectRef;
use crate::ownership::HOLDERS;
use crate::rancher::objects::{AnyObject, Collection, MAX_IN_FLIGHT};
use crate::rancher::{ApiError, ClusterApi};

type Occupant = Seen<Option<ObjectRef>>;

/// Tells the objects that are being deleted too.
pub struct Leaving<'a> {
    pub contains: &'a (dyn Fn(&AnyObject) -> bool + Sync),
    /// All of the resource's objects that are not kept.
    pub owners: &'a [ObjectRef],
}

impl Leaving<'_> {
    fn takes_along(&self, object: &AnyObject) -> bool {
        object.metadata.deletion_timestamp.is_some()
            || (self.contains)(object)
            || owners(object).any(|owner| self.owners.iter().any(|own| own.is_same_as(&owner)))
    }
}

/// Whether Kubernetes or Rancher puts such an object into namespaces, or keeps it only as a trace of something else.
pub fn is_bookkeeping(object: &AnyObject) -> bool {
    let (name, annotations) = (object.metadata.name.as_str(), &object.metadata.annotations);
    // Fleet gives such a label to all that it deploys.
    let is_deployed = annotations.contains_key(RELEASE_NAME) || annotations.contains_key(HOLDERS);
    let is_ranchers = !is_deployed && object.metadata.labels.keys().any(|key| key.contains("cattle.io/"));
    let copied_or_issued = [
        "kubernetes.io/service-account.name",
        "management.cattle.io/project-scoped-secret-copy",
        "secret.user.cattle.io/secret",
    ];
    let reference = object.reference();
    match (reference.group(), reference.kind.as_str()) {
        ("" | "events.k8s.io", "Event") | ("", "Endpoints") | ("discovery.k8s.io" | "coordination.k8s.io", _) => true,
        ("catalog.cattle.io", "App" | "Operation") => true,
        ("", "ServiceAccount") => name == "default",
        ("", "ConfigMap") => name == "kube-root-ca.crt",
        ("", "Secret") => copied_or_issued.iter().any(|key| annotations.contains_key(*key)),
        ("rbac.authorization.k8s.io", _) => is_ranchers || name.starts_with("helm-operation-"),
        ("", "ResourceQuota" | "LimitRange") | ("networking.k8s.io", "NetworkPolicy") => is_ranchers,
        _ => false,
    }
}

async fn first_in(
    api: ClusterApi<'_>,
    collection: Collection,
    stays: &(dyn Fn(&AnyObject) -> bool + Sync),
) -> Result<Occupant, ApiError> {
    let listed = api.metadata_of(&collection, |object| stays(&object).then(|| object.reference())).await;
    seen(&collection.member("").reference(), listed.map(|objects| objects.into_iter().flatten().next()))
}

pub async fn of_crd(api: ClusterApi<'_>, crd: &AnyObject, leaving: &Leaving<'_>) -> Result<Occupant, ApiError> {
    // Objects may be stored that no served version can show.
    let Some(served) = crd.items("/spec/versions").iter().find(|version| version["served"] == true) else {
        return Ok(Seen::No);
    };
    // A definition whose names were refused has never been served, and has no objects.
    if crd.conditions().is("Established", "False") {
        return Ok(Seen::Yes(None));
    }
    let collection = Collection {
        api_version: format!("{}/{}", crd.text("/spec/group"), served["name"].as_str().unwrap_or_default()),
        kind: crd.text("/spec/names/kind").to_owned(),
        plural: crd.text("/spec/names/plural").to_owned(),
        namespace: String::new(),
    };
    first_in(api, collection, &|object| !leaving.takes_along(object)).await
}

pub async fn of_namespace(api: ClusterApi<'_>, name: &str, leaving: &Leaving<'_>) -> Result<Occupant, ApiError> {
    match bound_claims(api, name).await? {
        Seen::No => return Ok(Seen::No),
        Seen::Yes(claims) => {
            let is_data = |claim: &&AnyObject| !owners(claim).any(|owner| owner.is("", "Pod"));
            if let Some(claim) = claims.iter().find(is_data) {
                return Ok(Seen::Yes(Some(claim.reference())));
            }
        }
    }
    let Seen::Yes(collections) = collections_in(api, name).await? else { return Ok(Seen::No) };
    let kinds: BTreeSet<_> = collections.iter().map(|collection| collection.kind.clone()).collect();
    // An owner in the same namespace is judged in its place.
    let stays = |object: &AnyObject| {
        !is_bookkeeping(object)
            && !leaving.takes_along(object)
            && !owners(object).any(|owner| kinds.contains(&owner.kind))
    };
    let reads: Vec<_> = collections.into_iter().map(|collection| first_in(api, collection, &stays)).collect();
    let mut results = stream::iter(reads).buffered(MAX_IN_FLIGHT);
    while let Some(result) = results.next().await.transpose()? {
        if result != Seen::Yes(None) {
            return Ok(result);
        }
    }
    Ok(Seen::Yes(None))
}

/// Every kind that can be stored in a namespace, once.
async fn collections_in(api: ClusterApi<'_>, namespace: &str) -> Result<Seen<Vec<Collection>>, ApiError> {
    let kinds_of = |api_version: String| async move {
        let kind = ObjectRef { api_version, ..ObjectRef::default() };
        seen(&kind, api.kinds(&kind.api_version).await).map(|kinds| (kind, kinds))
    };
    let mut versions = stream::iter(api.api_versions().await?).map(kinds_of).buffered(MAX_IN_FLIGHT);
    let (mut collections, mut known) = (Vec::new(), BTreeSet::new());
    while let Some((version, kinds)) = versions.next().await.transpose()? {
        let Seen::Yes(kinds) = kinds else { return Ok(Seen::No) };
        for served in kinds.into_iter().filter(|served| served.namespaced && served.is_stored()) {
            if known.insert((version.group().to_owned(), served.name.clone())) {
                let (api_version, namespace) = (version.api_version.clone(), namespace.to_owned());
                collections.push(Collection { api_version, kind: served.kind, plural: served.name, namespace });
            }
        }
    }
    Ok(Seen::Yes(collections))
}
