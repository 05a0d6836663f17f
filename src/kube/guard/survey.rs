//! Reading what the rule needs. Objects that cannot be data cost no request.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::occupants::{self, Leaving};
use super::rule::{self, Contents, KeepReason, Seen, Storage, guard};
use super::storage::{self, Depth, seen, usage};
use super::{DeletionPolicy, Kept, stateful_sets};
use crate::object::{Declared, ObjectMap, ObjectRef};
use crate::rancher::objects::AnyObject;
use crate::rancher::{ApiError, ClusterApi};
use crate::wait::{Failure, Waiter};

const WORKLOADS: [&str; 8] =
    ["CronJob", "DaemonSet", "Deployment", "Job", "Pod", "ReplicaSet", "ReplicationController", "StatefulSet"];

/// Objects of one resource that are about to be deleted.
pub struct Deletion<'a> {
    pub policy: DeletionPolicy,
    pub objects: &'a [ObjectRef],
    /// All of the resource's objects. One whose text is not known has no `spec`.
    pub own: &'a [Declared],
    /// For the objects that name none.
    pub namespace: &'a str,
    /// Whether an object in a Namespace or of a CRD is deleted in any case, unless it is data.
    pub goes_too: &'a (dyn Fn(&AnyObject) -> bool + Sync),
}

#[derive(Default)]
pub struct Survey {
    pub kept: Vec<Kept>,
    /// Those that are to be deleted, and have claims that Kubernetes would delete with them.
    stateful_sets: Vec<AnyObject>,
}

impl Survey {
    pub fn keeps(&self, object: &ObjectRef) -> Option<&Kept> {
        self.kept.iter().find(|kept| kept.object.is_same_as(object))
    }

    /// Must come before the deletion. Tells whether there was anything to do.
    pub async fn release_claims(&self, waiter: &Waiter) -> Result<bool, Failure> {
        for stateful_set in &self.stateful_sets {
            stateful_sets::release_claims(waiter, stateful_set).await?;
        }
        Ok(!self.stateful_sets.is_empty())
    }
}

/// The claims of one namespace.
struct Claims {
    listed: Seen<Vec<AnyObject>>,
    storage: Storage,
}

impl Deletion<'_> {
    /// Changes nothing.
    pub async fn survey(&self, waiter: &Waiter) -> Result<Survey, Failure> {
        let candidates = self.candidates();
        if candidates.is_empty() {
            return Ok(Survey::default());
        }
        waiter.ask("a check of what would be lost", || self.observe(waiter.api(), &candidates)).await
    }

    fn candidates(&self) -> Vec<&ObjectRef> {
        let may_mount = |Declared { reference, body }: &Declared| match WORKLOADS.contains(&reference.kind.as_str()) {
            true => body["spec"].is_null() || !usage(body).claims.is_empty(),
            false => reference.is_claim() || reference.is_custom(),
        };
        let mounts: ObjectMap<_> = self.own.iter().map(|own| (own.reference.clone(), may_mount(own))).collect();
        let any_may_mount = self.own.iter().any(may_mount);
        let is_candidate = |object: &&ObjectRef| match object.kind.as_str() {
            _ if self.policy == DeletionPolicy::Delete => object.is_namespace(),
            "Secret" => any_may_mount,
            "StatefulSet" => mounts.get(object) != Some(&false),
            _ => rule::may_hold_data(object),
        };
        self.objects.iter().filter(is_candidate).collect()
    }

    async fn observe(&self, api: ClusterApi<'_>, named: &[&ObjectRef]) -> Result<Survey, ApiError> {
        let mut candidates = Vec::new();
        for object in named {
            match seen(object, api.locate_in_any_version(object, self.namespace).await)? {
                Seen::Yes(location) => candidates.extend(location.map(|location| location.reference())),
                Seen::No => candidates.push(object.or_in(self.namespace)),
            }
        }
        // What is kept of the rest keeps its CRD and its Namespace.
        candidates.sort_by_key(|object| (object.is_namespace(), object.is_crd()));
        let claims = self.claims_around(api, &candidates).await?;
        let reads: Vec<_> = candidates.iter().map(|object| read(api, object)).collect();
        let mut survey = Survey::default();
        for (object, live) in candidates.iter().zip(try_join_all(reads).await?) {
            let claims = claims.get(object.namespace.as_str());
            let mut found = Contents { storage: claims.map(|claims| &claims.storage), ..Contents::default() };
            match &live {
                Seen::Yes(None) => continue,
                Seen::Yes(Some(live)) => {
                    found.live = Seen::Yes(live);
                    self.look_inside(api, live, &mut found, &survey).await?;
                }
                Seen::No => {}
            }
            match (guard(self.policy, object, &found), found.live, claims) {
                (Some(reason), ..) => survey.kept.push(Kept { object: object.clone(), reason, made_by: None }),
                (None, Seen::Yes(live), Some(claims)) if object.is("apps", "StatefulSet") => {
                    survey.add_claims_of(live, &claims.listed);
                }
                (None, ..) => {}
            }
        }
        Ok(survey)
    }

    /// By namespace. A custom resource without one can own a claim anywhere.
    async fn claims_around<'o>(
        &self,
        api: ClusterApi<'_>,
        candidates: &'o [ObjectRef],
    ) -> Result<BTreeMap<&'o str, Claims>, ApiError> {
        let mut depths = BTreeMap::new();
        for object in candidates.iter().filter(|it| it.is_custom() || it.kind == "Secret" || it.kind == "StatefulSet") {
            let depth = depths.entry(object.namespace.as_str()).or_insert(Depth { owners: false, pods: false });
            depth.owners |= object.is_custom();
            depth.pods |= object.is("", "Secret");
        }
        let mut all = BTreeMap::new();
        for (namespace, depth) in depths {
            let listed = storage::bound_claims(api, namespace).await?;
            let mut storage = storage::read(api, namespace, &listed, depth).await?;
            let is_workload = |own: &&Declared| {
                WORKLOADS.contains(&own.reference.kind.as_str())
                    && own.reference.or_in(self.namespace).namespace == namespace
            };
            for Declared { reference, body } in self.own.iter().filter(is_workload).filter(|_| depth.pods) {
                if !body["spec"].is_null() {
                    storage.templates.push(usage(body));
                } else if let Seen::Yes(Some(live)) = seen(reference, api.find(reference, namespace).await)? {
                    storage.templates.push(usage(&live.json));
                }
            }
            all.insert(namespace, Claims { listed, storage });
        }
        Ok(all)
    }

    async fn look_inside(
        &self,
        api: ClusterApi<'_>,
        live: &AnyObject,
        found: &mut Contents<'_>,
        so_far: &Survey,
    ) -> Result<(), ApiError> {
        let object = live.reference();
        if object.is_namespace() {
            let (api_version, kind) = ("management.cattle.io/v3".to_owned(), "FleetWorkspace".to_owned());
            let workspace = ObjectRef { api_version, kind, ..object.clone() };
            // Only the cluster that Rancher runs in has workspaces.
            let is_workspace = async { Ok(api.id == "local" && api.find(&workspace, "").await?.is_some()) };
            found.is_fleet_workspace = seen(&object, is_workspace.await)?;
        }
        let is_decided = guard(DeletionPolicy::Delete, &object, found).is_some();
        if !object.contains_others() || is_decided || self.policy == DeletionPolicy::Delete {
            return Ok(());
        }
        let owners: Vec<_> = self.objects.iter().filter(|own| so_far.keeps(own).is_none()).cloned().collect();
        let contains = |inside: &AnyObject| (self.goes_too)(inside) && so_far.keeps(&inside.reference()).is_none();
        let leaving = Leaving { contains: &contains, owners: &owners };
        found.occupant = match object.is_crd() {
            true => occupants::of_crd(api, live, &leaving).await?,
            false => occupants::of_namespace(api, &object.name, &leaving).await?,
        };
        Ok(())
    }
}

/// `None` if it is gone or going. The rule for a Secret or a custom resource does not need the object itself.
async fn read(api: ClusterApi<'_>, object: &ObjectRef) -> Result<Seen<Option<AnyObject>>, ApiError> {
    if object.is("", "Secret") || object.is_custom() {
        return Ok(Seen::No);
    }
    let found = api.find(object, "").await;
    seen(object, found.map(|live| live.filter(|live| live.metadata.deletion_timestamp.is_none())))
}

impl Survey {
    fn add_claims_of(&mut self, stateful_set: &AnyObject, bound: &Seen<Vec<AnyObject>>) {
        let Seen::Yes(bound) = bound else { return };
        let mut names = usage(&stateful_set.json).claims;
        names.retain(|name| matches!(name, rule::ClaimName::Numbered(_)));
        let claims: Vec<_> =
            bound.iter().filter(|claim| names.iter().any(|name| name.matches(&claim.metadata.name))).collect();
        let made_by = Some(stateful_set.reference());
        let is_owned = |claim: &&AnyObject| storage::owners(claim).any(|owner| owner.is("apps", "StatefulSet"));
        if rule::deletes_its_claims(stateful_set) || claims.iter().any(is_owned) {
            self.stateful_sets.push(stateful_set.clone());
        }
        let kept = |claim: &AnyObject| Kept {
            object: claim.reference(),
            reason: KeepReason::BoundClaim,
            made_by: made_by.clone(),
        };
        self.kept.extend(claims.into_iter().map(kept));
    }
}
