//! What must be there before a Fleet object is written.

use std::collections::BTreeSet;

use super::fault::FleetFault;
use crate::rancher::Optional;
use crate::rancher::fleet::{ParentId, ParentKind};
use crate::rancher::server_version::Since;
use crate::wait::{Failure, Hold, Pending, Probe, Waiter, advising_on_rights};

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
pub async fn installed(waiter: &Waiter, id: &ParentId) -> Result<(), Failure> {
    let version = &waiter.settings().await?.version;
    let api = waiter.api();
    let look = || async {
        for kind in ["GitRepo", "Bundle", "Cluster"] {
            if !api.serves_fleet(kind).await? {
                let advice = "Check that the feature `fleet` is on, and that Rancher has installed the chart `fleet`.";
                return Pending::coming(format!("the kind {kind} is not served yet")).advising(advice).hold();
            }
        }
        if id.kind == ParentKind::HelmOp && !api.serves_fleet(id.kind.name()).await? {
            let why = "the kind HelmOp is not served";
            let message =
                format!("This Fleet has no HelmOps. They need Rancher {HELM_OPS}, and this server runs {version}.");
            let failure = FleetFault::NoHelmOps.with(message);
            if version.has(HELM_OPS) {
                return Pending::doubtful(why).or_failing_with(failure).hold();
            }
            return Pending::confirming(failure, why).hold();
        }
        workspace_exists(waiter, &id.workspace).await
    };
    waiter.until("Fleet to be installed", look).await
}

/// Whether this Fleet passes the labels of such a parent on to its Bundles.
pub async fn passes_labels_on(waiter: &Waiter, kind: ParentKind) -> Result<bool, Failure> {
    Ok(kind == ParentKind::HelmOp || waiter.settings().await?.version.has(GIT_REPO_LABELS))
}

async fn workspace_exists(waiter: &Waiter, workspace: &str) -> Probe<()> {
    let visible = waiter.api().namespace_project(workspace).await.if_permitted()?;
    if visible.is_none_or(|namespace| namespace.is_some()) {
        return Ok(());
    }
    let why = format!("the workspace {workspace} does not exist");
    if BUILT_IN_WORKSPACES.contains(&workspace) {
        return Pending::coming(why).hold();
    }
    Pending::doubtful(why).advising("Check `workspace`, or create that workspace in Rancher.").hold()
}

/// Fails if one of the clusters can never join the workspace. One that Rancher is still building passes.
pub async fn may_join(waiter: &Waiter, workspace: &str, ids: &BTreeSet<String>) -> Result<(), Failure> {
    let gate = "the clusters in `targets`";
    let read = || async { with_advice(waiter.api().absent_from_fleet(workspace, ids).await.map_err(Hold::from)) };
    let absent = waiter.until(gate, read).await?;
    for id in absent {
        let look = || async {
            let info = waiter.server.cluster_info(&id).await?;
            let actual = info.workspace();
            if actual == workspace {
                return Ok(());
            }
            let why = format!("The cluster {id} is in the workspace {actual}, and this resource is in {workspace}.");
            // A new cluster shows the default until Rancher has given it its own.
            let failure = FleetFault::OtherWorkspace.with(&why);
            if info.fleet_workspace_name.is_empty() && id != "local" {
                return Pending::doubtful(why).or_failing_with(failure).hold();
            }
            Pending::confirming(failure, why).hold()
        };
        waiter.until(gate, look).await?;
    }
    Ok(())
}
