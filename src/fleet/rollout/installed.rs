//! What must be there before a Fleet object is written.

use std::collections::BTreeSet;

use super::fault::FleetFault;
use crate::rancher::Optional;
use crate::rancher::fleet::{FleetId, FleetKind};
use crate::rancher::server_version::Since;
use crate::wait::{Failure, NotReady, Pending, Probe, Waiter, advising_on_rights};

const HELM_OPS: Since = Since(12, 0);
const GIT_REPO_LABELS: Since = Since(7, 2);
/// Rancher makes these when it has installed Fleet.
const BUILT_IN_WORKSPACES: [&str; 2] = ["fleet-default", "fleet-local"];
pub const RIGHTS_ADVICE: &str = "Owning a cluster gives no rights in Fleet. The token's user needs a role in the workspace, \
     and Rancher's own roles for a workspace do not cover `helmops`.";

/// Says what a missing right means in Fleet.
pub fn with_advice<T>(probe: Probe<T>) -> Probe<T> {
    advising_on_rights(probe, RIGHTS_ADVICE)
}

/// Waits until Fleet serves the kind of `id`, and its workspace exists. Rancher installs Fleet after it has started.
pub async fn installed(waiter: &Waiter, id: &FleetId) -> Result<(), Failure> {
    let version = &waiter.settings().await?.version;
    let api = waiter.api();
    let observe = || async {
        for kind in ["GitRepo", "Bundle", "Cluster"] {
            if !api.serves_fleet(kind).await? {
                let advice = "Check that the feature `fleet` is on, and that Rancher has installed the chart `fleet`.";
                return Pending::expected(format!("the kind {kind} is not served yet")).advising(advice).not_ready();
            }
        }
        if id.kind == FleetKind::HelmOp && !api.serves_fleet(id.kind.name()).await? {
            let why = "the kind HelmOp is not served";
            let message =
                format!("This Fleet has no HelmOps. They need Rancher {HELM_OPS}, and this server runs {version}.");
            let failure = FleetFault::NoHelmOps.with(message);
            if version.has(HELM_OPS) {
                return Pending::uncertain(why).or_failing_with(failure).not_ready();
            }
            return Pending::confirming(failure, why).not_ready();
        }
        workspace_exists(waiter, &id.workspace).await
    };
    waiter.until("Fleet to be installed", observe).await
}

/// Whether this Fleet passes the labels of such a Fleet object on to its Bundles.
pub async fn passes_labels_on(waiter: &Waiter, kind: FleetKind) -> Result<bool, Failure> {
    Ok(kind == FleetKind::HelmOp || waiter.settings().await?.version.has(GIT_REPO_LABELS))
}

async fn workspace_exists(waiter: &Waiter, workspace: &str) -> Probe<()> {
    let visible = waiter.api().namespace(workspace).await.if_permitted()?;
    if visible.is_none_or(|namespace| namespace.is_some()) {
        return Ok(());
    }
    let why = format!("the workspace {workspace} does not exist");
    if BUILT_IN_WORKSPACES.contains(&workspace) {
        return Pending::expected(why).not_ready();
    }
    Pending::uncertain(why).advising("Check `workspace`, or create that workspace in Rancher.").not_ready()
}

/// Fails if one of the clusters can never join the workspace. One that Rancher is still building passes.
pub async fn may_join(waiter: &Waiter, workspace: &str, ids: &BTreeSet<String>) -> Result<(), Failure> {
    let waiting_for = "the clusters in `targets`";
    let read = || async { with_advice(waiter.api().absent_from_fleet(workspace, ids).await.map_err(NotReady::from)) };
    let absent = waiter.until(waiting_for, read).await?;
    for id in absent {
        let observe = || async {
            let info = waiter.server.cluster_info(&id).await?;
            let actual = info.workspace();
            if actual == workspace {
                return Ok(());
            }
            let why = format!("The cluster {id} is in the workspace {actual}, and this resource is in {workspace}.");
            // A new cluster shows the default until Rancher has given it its own.
            let failure = FleetFault::OtherWorkspace.with(&why);
            if info.fleet_workspace_name.is_empty() && id != "local" {
                return Pending::uncertain(why).or_failing_with(failure).not_ready();
            }
            Pending::confirming(failure, why).not_ready()
        };
        waiter.until(waiting_for, observe).await?;
    }
    Ok(())
}
