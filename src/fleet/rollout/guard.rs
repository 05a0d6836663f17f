//! What Fleet's agents would destroy. They uninstall whole releases, and upgrade any release that has the right name.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use super::releases::{CLUSTERS_AT_ONCE, Release, read_each};
use super::spec::{self, field};
use super::targets::Targets;
use super::workspace::{TargetChange, Workspace};
use crate::helm::values::Values;
use crate::kube::guard::{Seen, bound_claims};
use crate::object::CLAIM;
use crate::object::ObjectRef;
use crate::plugin::{Headline, Reportable, headline, list};
use crate::rancher::fleet::{
    API_VERSION, BUNDLE_ANNOTATION, FleetCluster, FleetId, FleetKind, FleetObject, ID_LABEL, Resource,
};
use crate::rancher::releases::Revision;
use crate::wait::{Cause, Failure, Purpose, Scope, Waiter};

#[derive(Debug, thiserror::Error)]
pub enum Danger {
    #[error(
        "With this change, Fleet would uninstall the {id} from clusters where it has these claims, and delete them or \
         their passwords:\n{}\n\nNothing was changed. If this is a mistake, check `targets`, `paths` and the names. \
         Otherwise, first apply one of these alone: `keep_resources = true` leaves the objects on the clusters, once it \
         has reached all of them, and `deletion_policy = \"delete\"` allows the deletion.",
        list(claims)
    )]
    DeletesClaims { id: FleetId, claims: Vec<String> },
    #[error(
        "These clusters already have a Helm release {release} that the {id} did not install:\n{}\n\nFleet would upgrade \
         it to this chart, and uninstall it later. Nothing was changed.\n\nChoose another `release_name` or `namespace`, \
         or set `adopt_existing = true` to have Fleet take it over.",
        list(clusters)
    )]
    OverwritesRelease { id: FleetId, release: String, clusters: Vec<String> },
}

impl Cause for Danger {}

impl Reportable for Danger {
    fn headline(&self) -> Headline {
        match self {
            Self::DeletesClaims { .. } => headline!("Fleet would delete data"),
            Self::OverwritesRelease { .. } => headline!("Fleet would overwrite a release"),
        }
    }
}

/// The paths that `after` no longer lists, for messages.
pub fn removed_paths(before: &Values, after: &Values) -> Vec<String> {
    let paths = |spec: &Values| -> BTreeSet<String> {
        let listed = field(spec, "paths").as_array().into_iter().flatten().filter_map(|path| path.as_str());
        let paths: BTreeSet<_> = listed.map(|path| format!("{path:?}")).collect();
        if paths.is_empty() { BTreeSet::from(["the repository's root".to_owned()]) } else { paths }
    };
    paths(before).difference(&paths(after)).cloned().collect()
}

/// The claims that Fleet would uninstall if `fleet_object` got the spec `next`, or without one if it were deleted.
pub async fn claims_at_risk(
    waiter: &Waiter,
    fleet_object: &FleetObject,
    next: Option<&Values>,
) -> Result<Vec<String>, Failure> {
    let name = &fleet_object.metadata.name;
    // Fleet's status does not say which path a claim comes from.
    let moves = |next: &Values| {
        !removed_paths(&fleet_object.spec, next).is_empty()
            || spec::text(next, "targetNamespace") != spec::text(&fleet_object.spec, "targetNamespace")
            || spec::release(next, name) != spec::release(&fleet_object.spec, name)
    };
    let staying = next.filter(|next| !moves(next));
    if !fleet_object.status.has_storage()
        || staying.is_some_and(|next| field(next, "targets") == field(&fleet_object.spec, "targets"))
    {
        return Ok(Vec::new());
    }
    let before = Targets::of(&fleet_object.spec);
    let change = TargetChange { after: Targets::of(staying.unwrap_or(&fleet_object.spec)), before: Some(before) };
    let workspace = Workspace::if_permitted(waiter, &fleet_object.metadata.namespace, &change.both()).await?;
    let leaving = workspace.as_ref().map(|workspace| match staying {
        Some(_) => workspace.removed(&change),
        None => workspace.selected_before(&change),
    });
    let mut claims = BTreeSet::new();
    for resource in fleet_object.status.storage() {
        let clusters = leaving.as_ref().map(|all| all.iter().filter(|it| resource.may_be_on(&it.name)));
        match clusters.map(Iterator::collect::<Vec<_>>) {
            Some(clusters) if clusters.is_empty() && staying.is_some() => {}
            _ if resource.kind == CLAIM => claims.extend([format!("{CLAIM} {}/{}", resource.namespace, resource.name)]),
            Some(clusters) => {
                let reads: Vec<_> = clusters.into_iter().map(|cluster| claims_of(waiter, resource, cluster)).collect();
                claims.extend(stream::iter(reads).buffered(CLUSTERS_AT_ONCE).concat().await);
            }
            None => claims.extend([unread(resource, "the workspace's clusters")]),
        }
    }
    Ok(claims.into_iter().collect())
}

fn unread(Resource { kind, name, .. }: &Resource, what: &str) -> String {
    format!("any claims of the {kind} {name}, since the provider could not read {what}")
}

/// The bound claims in a Namespace, or of a StatefulSet. Those lose at least the Secret with their password.
async fn claims_of(waiter: &Waiter, resource: &Resource, cluster: &FleetCluster) -> Vec<String> {
    let is_namespace = resource.kind == "Namespace";
    let namespace = if is_namespace { &resource.name } else { &resource.namespace };
    let id = cluster.labels.get(ID_LABEL).unwrap_or(&cluster.name);
    let quick = Waiter::new(&waiter.server, Scope::Cluster(id), waiter.subject(), Purpose::Refresh);
    let Ok(Seen::Yes(claims)) = quick.ask("the claims", || bound_claims(quick.api(), namespace)).await else {
        return vec![unread(resource, &format!("them in the cluster {id}"))];
    };
    let is_of_set = |claim: &str| claim.trim_end_matches(char::is_numeric).ends_with(&format!("-{}-", resource.name));
    let names = claims.iter().map(|claim| &claim.metadata.name).filter(|claim| is_namespace || is_of_set(claim));
    names.map(|name| format!("{CLAIM} {namespace}/{name}")).collect()
}

/// A release that a cluster has before a HelmOp selects it.
pub struct Existing {
    pub release: Release,
    /// The Bundle that has made it, if one has.
    bundle: Option<String>,
    pub has_values: bool,
}

impl Existing {
    /// Whether someone has upgraded the release by hand.
    pub fn is_foreign(&self) -> bool {
        self.bundle.is_none()
    }

    /// Those of `releases` that exist. A cluster that cannot be reached, or that the token may not read, has none.
    pub async fn among(waiter: &Waiter, releases: Vec<Release>) -> Result<Vec<Self>, Failure> {
        let summary = |release, newest: Option<Revision>| {
            std::future::ready(Ok(newest.map(|newest| Self {
                release,
                bundle: newest.chart.annotations.get(BUNDLE_ANNOTATION).cloned(),
                has_values: newest.values.is_some_and(|values| !values.is_empty()),
            })))
        };
        Ok(read_each(waiter, releases, summary).await?.into_iter().filter_map(|(_, reach)| reach.answer()?).collect())
    }

    /// On the clusters that the spec `next` selects, and `before` does not.
    pub async fn on_new_clusters(
        waiter: &Waiter,
        id: &FleetId,
        before: Option<&Values>,
        next: &Values,
    ) -> Result<Vec<Self>, Failure> {
        if id.kind != FleetKind::HelmOp
            || before.is_some_and(|before| field(before, "targets") == field(next, "targets"))
        {
            return Ok(Vec::new());
        }
        let change = TargetChange { before: before.map(Targets::of), after: Targets::of(next) };
        let Some(workspace) = Workspace::if_permitted(waiter, &id.workspace, &change.both()).await? else {
            return Ok(Vec::new());
        };
        let release = |cluster| Release::on(cluster, &workspace.groups, &id.name, next, &change.after);
        Self::among(waiter, workspace.added(&change).into_iter().filter_map(release).collect()).await
    }
}

/// Fails if one of the releases is someone else's. That of the HelmOp `replaced` is going.
pub async fn check_releases(
    waiter: &Waiter,
    id: &FleetId,
    existing: &[Existing],
    replaced: Option<&FleetId>,
) -> Result<(), Failure> {
    let mut strangers = Vec::new();
    for Existing { release, bundle, .. } in existing {
        let is_strangers = match bundle {
            Some(bundle) if *bundle == id.name || replaced.is_some_and(|replaced| *bundle == replaced.name) => false,
            // Without its Bundle, a release of Fleet's is about to be uninstalled.
            Some(bundle) => {
                let bundle = ObjectRef::new(API_VERSION, "Bundle", &id.workspace, bundle);
                waiter.ask(bundle.to_string(), || waiter.api().find(&bundle, "")).await?.is_some()
            }
            None => true,
        };
        strangers.extend(is_strangers.then_some(release));
    }
    let Some(first) = strangers.first() else { return Ok(()) };
    let (release, clusters) =
        (format!("{}/{}", first.namespace, first.name), strangers.iter().map(|it| it.cluster.clone()));
    Err(Danger::OverwritesRelease { id: id.clone(), release, clusters: clusters.collect() }.into())
}
