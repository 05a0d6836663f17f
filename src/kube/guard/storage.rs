//! Reading the claims of a namespace, their owners, and the pods that use them.

use serde::Deserialize;
use serde_json::Value;

use super::rule::{BoundClaim, ClaimName, Seen, Storage, Usage, is_bound};
use crate::kube::pod_spec::secrets_used_by;
use crate::object::ObjectRef;
use crate::rancher::objects::{AnyObject, Collection};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};

/// An operator's resource, its StatefulSet and the claim are three.
const LONGEST_CHAIN_OF_OWNERS: usize = 8;

/// The result of a read of `kind`. Only the API of a custom kind can be down for good while the cluster answers.
pub fn seen<T>(kind: &ObjectRef, read: Result<T, ApiError>) -> Result<Seen<T>, ApiError> {
    let blind = [ErrorKind::Forbidden, ErrorKind::Rejected, ErrorKind::ServerError];
    Ok(read.none_on(if kind.is_custom() { &blind } else { &blind[..2] })?.map_or(Seen::No, Seen::Yes))
}

pub fn owners(object: &AnyObject) -> impl Iterator<Item = ObjectRef> {
    let references = object.items("/metadata/ownerReferences").iter();
    references
        .filter_map(|owner| ObjectRef::deserialize(owner).ok())
        .map(|owner| owner.or_in(&object.metadata.namespace))
}

/// What a pod uses, or the pods of a workload.
pub fn usage(body: &Value) -> Usage {
    let places = ["/spec/jobTemplate/spec/template/spec", "/spec/template/spec", "/spec"];
    let Some(pod) = places.into_iter().find_map(|place| body.pointer(place)) else { return Usage::default() };
    let items = |list: &Value, pointer: &str| -> Vec<String> {
        let found = list.as_array().into_iter().flatten().filter_map(|item| item.pointer(pointer)?.as_str());
        found.map(str::to_owned).collect()
    };
    let name = body["metadata"]["name"].as_str().unwrap_or_default();
    let named = items(&pod["volumes"], "/persistentVolumeClaim/claimName").into_iter().map(ClaimName::Exact);
    let templates = items(&body["spec"]["volumeClaimTemplates"], "/metadata/name").into_iter();
    let numbered = templates.map(|template| ClaimName::Numbered(format!("{template}-{name}-")));
    Usage { claims: named.chain(numbered).collect(), secrets: secrets_used_by(pod) }
}

/// The bound claims of `namespace`, or of all if it is empty.
pub async fn bound_claims(api: ClusterApi<'_>, namespace: &str) -> Result<Seen<Vec<AnyObject>>, ApiError> {
    let claims = Collection::core("PersistentVolumeClaim", "persistentvolumeclaims", namespace);
    let listed = api.objects(&claims, "", |claim| Some(claim).filter(is_bound)).await;
    seen(&ObjectRef::default(), listed.map(|claims| claims.into_iter().flatten().collect()))
}

/// Which of the costlier parts of [`Storage`] are needed.
#[derive(Clone, Copy)]
pub struct Depth {
    pub owners: bool,
    pub pods: bool,
}

pub async fn read(
    api: ClusterApi<'_>,
    namespace: &str,
    claims: &Seen<Vec<AnyObject>>,
    depth: Depth,
) -> Result<Storage, ApiError> {
    let mut storage = Storage { pods: Seen::Yes(Vec::new()), ..Storage::default() };
    if let Seen::Yes(claims) = claims {
        let mut bound = Vec::new();
        for claim in claims {
            let owners = if depth.owners { all_owners(api, claim).await? } else { Vec::new() };
            bound.push(BoundClaim { name: claim.metadata.name.clone(), owners });
        }
        storage.bound = Seen::Yes(bound);
    }
    if depth.pods && !matches!(claims, Seen::Yes(claims) if claims.is_empty()) {
        let pods = api.objects(&Collection::core("Pod", "pods", namespace), "", |pod| usage(&pod.json)).await;
        storage.pods = seen(&ObjectRef::default(), pods)?;
    }
    Ok(storage)
}

/// A claim that a pod owns is that pod's scratch space, so the chain ends there.
async fn all_owners(api: ClusterApi<'_>, claim: &AnyObject) -> Result<Vec<ObjectRef>, ApiError> {
    let mut all: Vec<_> = owners(claim).filter(|owner| !owner.is("", "Pod")).collect();
    for place in 0..LONGEST_CHAIN_OF_OWNERS {
        let Some(owner) = all.get(place).cloned() else { break };
        if let Seen::Yes(Some(live)) = seen(&owner, api.find(&owner, "").await)? {
            all.extend(owners(&live));
        }
    }
    Ok(all)
}
