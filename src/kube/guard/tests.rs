//! The rule over every combination of what can be found.

use serde_json::{Value, json};

use super::occupants::is_bookkeeping;
use super::rule::*;
use super::storage::usage;
use crate::object::ObjectRef;
use crate::ownership::{HOLDERS, Holders};
use crate::rancher::objects::AnyObject;

const POLICIES: [DeletionPolicy; 3] = [DeletionPolicy::KeepData, DeletionPolicy::Delete, DeletionPolicy::Abandon];

fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> AnyObject {
    (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
    body["metadata"]["name"] = name.into();
    AnyObject::try_from(body).unwrap()
}

/// What a namespace's claims can look like, in words that do not depend on the code under test.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Claims {
    Unseen,
    NoneBound,
    BoundForOthers,
    BoundForTemplate,
    BoundForPod,
    BoundWithPodsUnseen,
    OwnedByDatabase,
}

impl Claims {
    const ALL: [Self; 7] = [
        Self::Unseen,
        Self::NoneBound,
        Self::BoundForOthers,
        Self::BoundForTemplate,
        Self::BoundForPod,
        Self::BoundWithPodsUnseen,
        Self::OwnedByDatabase,
    ];

    fn storage(self) -> Storage {
        let database = object("example.com/v1", "Database", "it", json!({})).reference();
        let owners = Vec::from_iter((self == Self::OwnedByDatabase).then_some(database));
        let user = |claim: ClaimName| Usage { claims: vec![claim], secrets: ["it".to_owned()].into() };
        let template = match self {
            Self::BoundForTemplate | Self::NoneBound | Self::Unseen => user(ClaimName::Numbered("data-db-".to_owned())),
            _ => user(ClaimName::Numbered("data-".to_owned())),
        };
        Storage {
            bound: match self {
                Self::Unseen => Seen::No,
                Self::NoneBound => Seen::Yes(Vec::new()),
                _ => Seen::Yes(vec![BoundClaim { name: "data-db-0".to_owned(), owners }]),
            },
            templates: vec![template],
            pods: match self {
                Self::BoundWithPodsUnseen => Seen::No,
                Self::BoundForPod => Seen::Yes(vec![user(ClaimName::Exact("data-db-0".to_owned()))]),
                _ => Seen::Yes(Vec::new()),
            },
        }
    }
}

/// When an object is data.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Is {
    Never,
    IfUnseen,
    Always,
    IfOccupied,
    IfUsedWithClaim,
    IfOwningClaim,
    IfItsClaimsAreUnseen,
    System,
}

fn objects() -> Vec<(AnyObject, Is)> {
    let phase = |phase: &str| json!({"status": {"phase": phase}});
    let retention = |when: &str| json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": when}}});
    let namespace = |name: &str, metadata: Value| object("v1", "Namespace", name, json!({"metadata": metadata}));
    let own_work = json!({"annotations": {HOLDERS: json!(Holders::only("me").with_creator("me")).to_string()}});
    vec![
        (object("v1", "ConfigMap", "it", json!({})), Is::Never),
        (object("apps/v1", "Deployment", "it", json!({})), Is::Never),
        (object("v1", "Secret", "it", json!({})), Is::IfUsedWithClaim),
        (object("example.com/v1", "Database", "it", json!({})), Is::IfOwningClaim),
        (object("v1", "PersistentVolumeClaim", "it", phase("Pending")), Is::IfUnseen),
        (object("v1", "PersistentVolumeClaim", "it", phase("Bound")), Is::Always),
        (object("v1", "PersistentVolumeClaim", "it", phase("Lost")), Is::Always),
        (object("v1", "PersistentVolumeClaim", "it", json!({"spec": {"volumeName": "restored"}})), Is::Always),
        (object("v1", "PersistentVolume", "it", phase("Available")), Is::IfUnseen),
        (object("v1", "PersistentVolume", "it", phase("Bound")), Is::Always),
        (object("v1", "PersistentVolume", "it", phase("Released")), Is::Always),
        (object("apps/v1", "StatefulSet", "it", retention("Retain")), Is::IfUnseen),
        (object("apps/v1", "StatefulSet", "it", retention("Delete")), Is::IfItsClaimsAreUnseen),
        (object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "it", json!({})), Is::IfOccupied),
        (namespace("shop", json!({})), Is::IfOccupied),
        (namespace("cert-manager", own_work.clone()), Is::IfOccupied),
        (namespace("cattle-monitoring-system", own_work.clone()), Is::IfOccupied),
        (namespace("cert-manager", json!({})), Is::System),
        (namespace("cattle-tokens", json!({})), Is::System),
        (namespace("fleet-default", own_work.clone()), Is::System),
        (namespace("kube-system", own_work), Is::System),
        (namespace("p-abcde", json!({"annotations": {"management.cattle.io/system-namespace": "true"}})), Is::System),
        (namespace("cluster-one", json!({"labels": {"fleet.cattle.io/managed": "true"}})), Is::System),
    ]
}

#[test]
fn data_is_kept_and_nothing_else() {
    let stranger = ObjectRef { kind: "ConfigMap".to_owned(), ..ObjectRef::default() };
    let occupants = [Seen::No, Seen::Yes(None), Seen::Yes(Some(stranger))];
    let workspaces = [Seen::No, Seen::Yes(false), Seen::Yes(true)];
    let around = occupants.iter().flat_map(|occupant| workspaces.iter().map(move |workspace| (occupant, workspace)));
    for ((live, is), claims) in objects().iter().flat_map(|object| Claims::ALL.map(|claims| (object, claims))) {
        for (is_seen, (occupant, workspace)) in around.clone().flat_map(|around| [(false, around), (true, around)]) {
            let (storage, reference) = (claims.storage(), live.reference());
            let found = Contents {
                live: if is_seen { Seen::Yes(live) } else { Seen::No },
                storage: Some(&storage),
                occupant: occupant.clone(),
                is_fleet_workspace: workspace.clone(),
            };
            let is_system =
                *is == Is::System || (reference.is_namespace() && (!is_seen || *workspace != Seen::Yes(false)));
            let is_data = match is {
                Is::Never | Is::System => false,
                Is::Always => true,
                Is::IfUnseen => !is_seen,
                Is::IfOccupied => !is_seen || *occupant != Seen::Yes(None),
                Is::IfUsedWithClaim => {
                    !matches!(claims, Claims::NoneBound | Claims::BoundForOthers | Claims::OwnedByDatabase)
                }
                Is::IfOwningClaim => matches!(claims, Claims::Unseen | Claims::OwnedByDatabase),
                Is::IfItsClaimsAreUnseen => !is_seen || claims == Claims::Unseen,
            };
            for policy in POLICIES {
                let reason = guard(policy, &reference, &found);
                let case = format!(
                    "{reference} ({is:?}, seen: {is_seen}), {claims:?}, {occupant:?}, {workspace:?}, {policy:?}"
                );
                assert_eq!(
                    reason.is_some(),
                    is_system || (is_data && policy != DeletionPolicy::Delete),
                    "{reason:?}: {case}"
                );
            }
        }
    }
}

#[test]
fn claims_and_secrets_are_found_in_every_kind_of_workload() {
    let pod = json!({
        "volumes": [{"persistentVolumeClaim": {"claimName": "files"}}],
        "containers": [{"envFrom": [{"secretRef": {"name": "login"}}]}],
    });
    let template = json!({"template": {"spec": pod}});
    for spec in [pod.clone(), template.clone(), json!({"jobTemplate": {"spec": template}})] {
        let found = usage(&json!({"spec": spec}));
        assert_eq!(
            (found.claims, found.secrets),
            (vec![ClaimName::Exact("files".to_owned())], ["login".to_owned()].into())
        );
    }
    let spec = json!({"template": {"spec": {}}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    let claims = usage(&json!({"metadata": {"name": "db"}, "spec": spec})).claims;
    assert_eq!(["data-db-12", "data-db-other-0", "data-db"].map(|name| claims[0].matches(name)), [true, false, false]);
}

#[test]
fn only_what_every_namespace_gets_is_overlooked() {
    let ranchers = json!({"metadata": {"labels": {"cattle.io/creator": "norman"}}});
    let fleets = json!({"metadata": {
        "labels": {"objectset.rio.cattle.io/hash": "1"}, "annotations": {"meta.helm.sh/release-name": "team"},
    }});
    let rows = [
        (object("networking.k8s.io/v1", "NetworkPolicy", "team", fleets), false),
        (object("v1", "ServiceAccount", "default", json!({})), true),
        (object("v1", "ServiceAccount", "deployer", json!({})), false),
        (object("v1", "ConfigMap", "kube-root-ca.crt", json!({})), true),
        (object("rbac.authorization.k8s.io/v1", "RoleBinding", "rb-abc", ranchers.clone()), true),
        (object("rbac.authorization.k8s.io/v1", "RoleBinding", "team", json!({})), false),
        (object("v1", "Secret", "made-in-the-ui", ranchers), false),
        (object("example.com/v1", "Event", "concert", json!({})), false),
    ];
    for (object, is_overlooked) in rows {
        assert_eq!(is_bookkeeping(&object), is_overlooked, "{}", object.reference());
    }
}
