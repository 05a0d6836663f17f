//! Giving up the objects of a manifest: deleting those that nothing else wants, in the reverse of their order.

use super::apply::object::{Context, HeldObject};
use super::apply::{Error, Standing, comparison};
use super::drift::{RELEASE_NAME, ScaleTargets};
use super::health::{Health, health};
use super::ownership::held::{self, Disposal, Held};
use super::ownership::{Claimant, Holders, Notice, Relation};
use crate::helm::manifest::ObjectRef;
use crate::rancher::objects::AnyObject;
use crate::readiness::Waiter;

/// Kubernetes or Rancher cannot do without them.
const SYSTEM_NAMESPACES: [&str; 5] = ["default", "kube-system", "kube-public", "kube-node-lease", "cattle-system"];

/// What is to become of an object, if this resource is its only holder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Delete,
    /// Another resource in the plan wants it.
    HandOver,
    /// A resource has imported it under the same id, so the id stays.
    LeaveAsItIs,
    /// The resource is being replaced, and its replacement takes the object as it is.
    Keep,
    /// The resource is being replaced, and its replacement wants the object too. It is made anew, unless a create that
    /// failed had only just made it.
    Renew,
    /// It is deleted only if a create that failed had made it: no plan could warn of its deletion.
    DeleteIfUnfinished,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Departure {
    pub object: ObjectRef,
    pub fate: Fate,
}

pub struct Request<'a> {
    /// In the order in which they were written.
    pub departures: &'a [Departure],
    /// The objects that the resource goes on holding.
    pub staying: Vec<ObjectRef>,
    pub me: &'a Claimant,
    pub is_imported: bool,
}

/// Stops at the first object that does not go. `notices` says which ones were left in place.
pub async fn delete(waiter: &Waiter, request: Request<'_>, notices: &mut Vec<Notice>) -> Result<(), Error> {
    let Request { departures, mut staying, me, is_imported } = request;
    let comparison = comparison(waiter.api(), &[]);
    let context = Context { comparison, me, scale_targets: ScaleTargets::default(), brings_a_webhook: false };
    let standing = if is_imported { Standing::Imported } else { Standing::ByRecordOnly };
    for Departure { object, fate } in in_order(departures) {
        let held = HeldObject::given_up(&context, object.clone(), standing);
        let given_up = give_up(waiter, &held, me, *fate, &staying).await.map_err(|error| match error {
            Error::Rejected { object, error } => Error::NotDeleted { object, error },
            other => other,
        });
        if let Some(notice) = given_up? {
            staying.push(held.reference());
            notices.extend((!matches!(fate, Fate::Keep | Fate::Renew)).then_some(notice));
        }
    }
    Ok(())
}

/// First what other resources may be waiting for. A volume goes only after the pods that use it, wherever they stand.
fn in_order(departures: &[Departure]) -> Vec<&Departure> {
    let rank = |Departure { object, fate }: &&Departure| match fate {
        Fate::HandOver | Fate::LeaveAsItIs | Fate::Keep => 0,
        _ if object.is("", "PersistentVolumeClaim") => 2,
        _ if object.is("", "PersistentVolume") => 3,
        _ if object.is_crd() => 4,
        _ if object.is_namespace() => 5,
        _ => 1,
    };
    let mut ordered: Vec<_> = departures.iter().rev().collect();
    ordered.sort_by_key(rank);
    ordered
}

/// `Some` if the object is still there.
async fn give_up(
    waiter: &Waiter,
    held: &HeldObject<'_>,
    me: &Claimant,
    fate: Fate,
    staying: &[ObjectRef],
) -> Result<Option<Notice>, Error> {
    if fate == Fate::LeaveAsItIs {
        return Ok(Some(Notice::left(held.subject(), Relation::Only)));
    }
    let Some(seen) = held.read(waiter).await.map_err(|failure| Error::about(held, failure))? else { return Ok(None) };
    let holders = held.holders(&seen, me);
    let reason = reason_to_keep(&seen.live, fate, is_unfinished(&holders, me), staying);
    let disposal = if reason.is_some() { Disposal::HandOver } else { Disposal::Delete };
    let notice = held::destroy(held, waiter, me, disposal).await.map_err(|failure| Error::about(held, failure))?;
    let reason = match holders.relation(me) {
        Relation::Only => reason,
        Relation::NotHolding if !holders.has_confirmed_resource() => Some("is not held by this resource"),
        _ => None,
    };
    Ok(notice.map(|notice| reason.map_or(notice, |reason| Notice::Left(held.subject(), reason))))
}

/// Whether no create of this resource has succeeded with the object.
fn is_unfinished(holders: &Holders, me: &Claimant) -> bool {
    holders.is_unconfirmed(me.id()) || *holders == Holders::nobody()
}

/// The reason completes "The object NAME ...".
fn reason_to_keep(live: &AnyObject, fate: Fate, is_unfinished: bool, staying: &[ObjectRef]) -> Option<&'static str> {
    const WANTED: &str = "is wanted by another resource in this plan";
    let object = live.reference();
    // These never run again, and cannot be changed.
    let has_failed = (object.is("batch", "Job") || object.is("", "Pod")) && matches!(health(live), Health::Failed(_));
    match fate {
        Fate::HandOver | Fate::LeaveAsItIs | Fate::Keep => Some(WANTED),
        Fate::Renew if is_unfinished && !has_failed => Some(WANTED),
        Fate::DeleteIfUnfinished if !is_unfinished => {
            Some("has left the manifest, but the plan for a tainted resource could not warn of its deletion")
        }
        _ if live.metadata.annotations.contains_key(RELEASE_NAME) => Some("is marked as part of a Helm release"),
        _ if object.is_namespace() && SYSTEM_NAMESPACES.contains(&object.name.as_str()) => {
            Some("is a namespace that the cluster needs")
        }
        _ if staying.iter().any(|other| contains(live, other)) => Some("contains an object that has to stay"),
        _ => None,
    }
}

/// Whether `other` is deleted with `live`.
fn contains(live: &AnyObject, other: &ObjectRef) -> bool {
    let object = live.reference();
    (object.is_namespace() && other.namespace == object.name)
        || (object.is_crd() && other.is(live.text("/spec/group"), live.text("/spec/names/kind")))
}

/// What an object that is being deleted waits for. `None` if it is not being deleted.
pub(super) fn why_it_lingers(live: &AnyObject) -> Option<String> {
    live.metadata.deletion_timestamp.as_ref()?;
    let mut why = "it is being deleted".to_owned();
    let finalizers: Vec<_> = live.items("/metadata/finalizers").iter().filter_map(|name| name.as_str()).collect();
    match finalizers.as_slice() {
        [] => {}
        [one] => why += &format!(", and waits for the finalizer {one}"),
        several => why += &format!(", and waits for the finalizers {}", several.join(", ")),
    }
    let conditions = live.conditions();
    let about_content = [
        "NamespaceContentRemaining",
        "NamespaceFinalizersRemaining",
        "NamespaceDeletionDiscoveryFailure",
        "Terminating",
    ];
    for condition in about_content.iter().filter_map(|name| conditions.get(name)) {
        if condition.status == "True" {
            why += &format!(". {}", condition.message);
        }
    }
    Some(why)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(text: &str) -> AnyObject {
        serde_norway::from_str(text).unwrap()
    }

    fn core(kind: &str, name: &str) -> ObjectRef {
        ObjectRef { api_version: "v1".into(), kind: kind.into(), name: name.into(), namespace: "shop".into() }
    }

    #[test]
    fn goes_backwards_but_hands_over_first_and_leaves_volumes_and_namespaces_for_last() {
        let written = [
            ("Namespace", Fate::Delete),
            ("ConfigMap", Fate::HandOver),
            ("Pod", Fate::Delete),
            ("PersistentVolumeClaim", Fate::Delete),
            ("Service", Fate::Delete),
        ];
        let departures = written.map(|(kind, fate)| Departure { object: core(kind, "a"), fate });
        let kinds: Vec<_> = in_order(&departures).iter().map(|departure| departure.object.kind.as_str()).collect();
        assert_eq!(kinds, ["ConfigMap", "Service", "Pod", "PersistentVolumeClaim", "Namespace"]);
    }

    #[test]
    fn keeps_what_would_take_a_wanted_object_along() {
        let namespace = |name| live(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}"));
        let crd = live(
            "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {}, \
             spec: {group: a.io, names: {kind: Cog}}}",
        );
        let cog = ObjectRef { api_version: "a.io/v2".into(), ..core("Cog", "a") };
        let is_kept = |live, staying: &[_]| reason_to_keep(live, Fate::Delete, false, staying).is_some();
        let (shop, other, system) = (namespace("shop"), namespace("other"), namespace("kube-system"));
        assert!(is_kept(&shop, &[core("Secret", "a")]) && !is_kept(&other, &[core("Secret", "a")]));
        assert!(is_kept(&crd, &[cog]) && !is_kept(&crd, &[core("Cog", "a")]));
        assert!(is_kept(&system, &[]));
    }

    #[test]
    fn the_replacement_of_a_failed_create_keeps_all_but_a_failed_job() {
        let job = |condition| {
            let status = format!("{{conditions: [{{type: {condition}, status: 'True'}}]}}");
            live(&format!("{{apiVersion: batch/v1, kind: Job, metadata: {{}}, status: {status}}}"))
        };
        let is_kept = |live, fate, is_unfinished| reason_to_keep(&live, fate, is_unfinished, &[]).is_some();
        assert!(is_kept(job("Complete"), Fate::Renew, true));
        assert!(!is_kept(job("Complete"), Fate::Renew, false));
        assert!(!is_kept(job("Failed"), Fate::Renew, true));
        assert!(is_kept(job("Complete"), Fate::DeleteIfUnfinished, false));
        assert!(!is_kept(job("Complete"), Fate::DeleteIfUnfinished, true));
    }

    #[test]
    fn names_the_finalizer_that_blocks_a_namespace() {
        let condition = "{type: NamespaceFinalizersRemaining, status: 'True', message: 'Remaining: a.io/hold in 1'}";
        let namespace =
            live(&format!("{{metadata: {{deletionTimestamp: now}}, status: {{conditions: [{condition}]}}}}"));
        assert_eq!(why_it_lingers(&namespace).unwrap(), "it is being deleted. Remaining: a.io/hold in 1");
        assert_eq!(why_it_lingers(&live("metadata: {finalizers: [a.io/hold]}")), None);
    }
}
