//! Rancher's controllers, and the little of Kubernetes' own that Helm waits for.

mod apps;
mod claims;
mod download;
pub(crate) mod features;
pub(crate) mod fleet;
pub(crate) mod index;
mod namespaces;
mod oci;
pub(crate) mod operation;
pub(crate) mod pod;
mod pod_object;
pub(crate) mod projects;
pub(crate) mod quotas;
mod repo_status;
mod repos;
pub(crate) mod workloads;

use std::sync::Arc;

use crate::world::World;

/// Starts what Rancher runs for each cluster.
pub(crate) fn spawn(world: &Arc<World>) {
    tokio::spawn(apps::mirror(world.clone()));
    tokio::spawn(pod::notice_deletions(world.clone()));
    tokio::spawn(projects::populate_roles(world.clone()));
    tokio::spawn(repos::reconcile_all(world.clone()));
}

/// Starts the stand-ins for a cluster without kube-controller-manager.
pub(crate) fn spawn_in_place_of_kubernetes(world: &Arc<World>) {
    tokio::spawn(namespaces::remove_deleted(world.clone()));
    tokio::spawn(workloads::run_deployments(world.clone()));
    tokio::spawn(workloads::run_jobs(world.clone()));
}
