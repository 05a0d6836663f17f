//! What is data. Nothing here does I/O.

use std::collections::BTreeSet;
use std::fmt;

use crate::object::ObjectRef;
use crate::ownership::Holders;
use crate::rancher::objects::AnyObject;

/// Kubernetes, Rancher or Fleet cannot do without these.
const SYSTEM_NAMESPACES: [&str; 9] = [
    "cattle-fleet-clusters-system",
    "cattle-system",
    "default",
    "fleet-default",
    "fleet-local",
    "kube-node-lease",
    "kube-public",
    "kube-system",
    "local",
];
/// The rest of Rancher's setting `system-namespaces`, beside names that start with `cattle-`. Users create these too.
const USUALLY_SYSTEM: [&str; 7] = [
    "calico-apiserver",
    "calico-system",
    "cert-manager",
    "ingress-nginx",
    "rancher-operator-system",
    "security-scan",
    "tigera-operator",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeletionPolicy {
    #[default]
    KeepData,
    Delete,
    Abandon,
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeepReason {
    BoundClaim,
    UsedVolume,
    /// Kubernetes would delete this claim with it.
    OwnsClaim(String),
    /// It may be the password to the data in this claim.
    UsedWithClaim(String),
    Contains(ObjectRef),
    SystemNamespace,
    /// The provider could not read this.
    Unseen(&'static str),
    /// As `Unseen`, for what tells whether a namespace is one of the system's.
    MaybeSystemNamespace,
}

impl KeepReason {
    pub fn holds_under(&self, policy: DeletionPolicy) -> bool {
        policy != DeletionPolicy::Delete || matches!(self, Self::SystemNamespace | Self::MaybeSystemNamespace)
    }
}

impl fmt::Display for KeepReason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BoundClaim => out.write_str("it is bound to a volume"),
            Self::UsedVolume => out.write_str("it is or was bound to a claim"),
            Self::OwnsClaim(claim) => write!(out, "it owns the claim {claim}"),
            Self::UsedWithClaim(claim) => write!(out, "it may hold the password to the claim {claim}"),
            Self::Contains(object) => write!(out, "{object} would be deleted with it"),
            Self::SystemNamespace => out.write_str("Kubernetes, Rancher or Fleet needs it"),
            Self::Unseen(what) => write!(out, "the provider could not read {what}"),
            Self::MaybeSystemNamespace => out.write_str("the provider could not check whether Rancher needs it"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kept {
    /// With its real namespace.
    pub object: ObjectRef,
    pub reason: KeepReason,
    /// For a claim that only a StatefulSet's template declares: that StatefulSet.
    pub made_by: Option<ObjectRef>,
}

/// The result of one read.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Seen<T> {
    Yes(T),
    /// The token may not look, or the API does not answer.
    #[default]
    No,
}

pub struct BoundClaim {
    pub name: String,
    /// Its owners, their owners, and so on.
    pub owners: Vec<ObjectRef>,
}

/// How a pod, or the template of pods, names a claim.
#[derive(Clone, Debug, PartialEq)]
pub enum ClaimName {
    Exact(String),
    /// A StatefulSet's claims are this and a number.
    Numbered(String),
}

impl ClaimName {
    pub fn matches(&self, claim: &str) -> bool {
        match self {
            Self::Exact(name) => claim == name,
            Self::Numbered(start) => claim.strip_prefix(start).is_some_and(|number| number.parse::<u32>().is_ok()),
        }
    }
}

/// What a pod, or the template of pods, uses.
#[derive(Default)]
pub struct Usage {
    pub claims: Vec<ClaimName>,
    pub secrets: BTreeSet<String>,
}

/// The claims of one namespace, and who uses them.
#[derive(Default)]
pub struct Storage {
    pub bound: Seen<Vec<BoundClaim>>,
    /// From the resource's own workloads.
    pub templates: Vec<Usage>,
    pub pods: Seen<Vec<Usage>>,
}

/// What was found in and around one object. The rule for each kind needs only some of it.
#[derive(Default)]
pub struct Contents<'a> {
    pub live: Seen<&'a AnyObject>,
    /// `None` if nothing of the resource has to do with claims.
    pub storage: Option<&'a Storage>,
    /// For a Namespace or a CRD: one object in it that is not being deleted too.
    pub occupant: Seen<Option<ObjectRef>>,
    pub is_fleet_workspace: Seen<bool>,
}

/// Whether objects of this kind can be data, or can have claims, without anything else being known of them.
pub fn may_hold_data(object: &ObjectRef) -> bool {
    object.is_claim()
        || object.is("", "PersistentVolume")
        || object.is("apps", "StatefulSet")
        || object.contains_others()
        || object.is_custom()
}

pub fn is_bound(claim: &AnyObject) -> bool {
    // A restored claim names its volume before Kubernetes has bound the two.
    matches!(claim.text("/status/phase"), "Bound" | "Lost") || !claim.text("/spec/volumeName").is_empty()
}

/// Whether Kubernetes deletes the claims of this StatefulSet with it.
pub fn deletes_its_claims(stateful_set: &AnyObject) -> bool {
    stateful_set.text("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete"
}

/// Why `object` must not be deleted, if it must not.
pub fn guard(policy: DeletionPolicy, object: &ObjectRef, found: &Contents<'_>) -> Option<KeepReason> {
    let system = object.is_namespace().then(|| system_namespace(&object.name, found)).flatten();
    system.or_else(|| data(object, found)).filter(|reason| reason.holds_under(policy))
}

fn system_namespace(name: &str, found: &Contents<'_>) -> Option<KeepReason> {
    if SYSTEM_NAMESPACES.contains(&name) || found.is_fleet_workspace == Seen::Yes(true) {
        return Some(KeepReason::SystemNamespace);
    }
    let (Seen::Yes(live), Seen::Yes(_)) = (&found.live, &found.is_fleet_workspace) else {
        return Some(KeepReason::MaybeSystemNamespace);
    };
    let is_marked = live.text("/metadata/annotations/management.cattle.io~1system-namespace") == "true"
        || live.text("/metadata/labels/fleet.cattle.io~1managed") == "true";
    let is_usually_system = name.starts_with("cattle-") || USUALLY_SYSTEM.contains(&name);
    let is_own_work = Holders::from_annotations(&live.metadata.annotations).has_creator();
    (is_marked || (is_usually_system && !is_own_work)).then_some(KeepReason::SystemNamespace)
}

fn data(object: &ObjectRef, found: &Contents<'_>) -> Option<KeepReason> {
    if object.is("", "Secret") {
        return used_with_claim(&object.name, found.storage?);
    }
    if object.is_custom() {
        let Seen::Yes(claims) = &found.storage?.bound else { return Some(KeepReason::Unseen("the claims")) };
        let owned = claims.iter().find(|claim| claim.owners.iter().any(|owner| owner.is_same_as(object)))?;
        return Some(KeepReason::OwnsClaim(owned.name.clone()));
    }
    if !may_hold_data(object) {
        return None;
    }
    let Seen::Yes(live) = found.live else { return Some(KeepReason::Unseen("it")) };
    match object.kind.as_str() {
        "PersistentVolumeClaim" => is_bound(live).then_some(KeepReason::BoundClaim),
        "PersistentVolume" => {
            let was_bound = matches!(live.text("/status/phase"), "Bound" | "Released" | "Failed");
            (was_bound || !live.text("/spec/claimRef/uid").is_empty()).then_some(KeepReason::UsedVolume)
        }
        // Claims that can be seen are taken from it instead.
        "StatefulSet" => (deletes_its_claims(live) && matches!(found.storage?.bound, Seen::No))
            .then_some(KeepReason::Unseen("its claims")),
        _ => match &found.occupant {
            Seen::Yes(occupant) => occupant.clone().map(KeepReason::Contains),
            Seen::No => Some(KeepReason::Unseen("all that would be deleted with it")),
        },
    }
}

fn used_with_claim(secret: &str, storage: &Storage) -> Option<KeepReason> {
    let pods = match &storage.pods {
        Seen::Yes(pods) => pods.as_slice(),
        Seen::No => &[],
    };
    let users = storage.templates.iter().chain(pods).filter(|usage| usage.secrets.contains(secret));
    let mounted: Vec<_> = users.flat_map(|usage| &usage.claims).collect();
    let has_unseen_pods = matches!(storage.pods, Seen::No);
    let Seen::Yes(bound) = &storage.bound else {
        return (!mounted.is_empty() || has_unseen_pods).then_some(KeepReason::Unseen("the claims"));
    };
    match bound.iter().find(|claim| mounted.iter().any(|name| name.matches(&claim.name))) {
        Some(claim) => Some(KeepReason::UsedWithClaim(claim.name.clone())),
        None => (has_unseen_pods && !bound.is_empty()).then_some(KeepReason::Unseen("the pods that may use it")),
    }
}
