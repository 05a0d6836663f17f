//! A stand-in for the kubelet, a volume provisioner and a load balancer. No container runs.
//!
//! [`Sandbox::start_with_pods`](crate::Sandbox::start_with_pods) describes what tests see of it.

mod container;
pub(crate) mod node;
mod pods;
mod provisioners;
mod references;

use std::sync::Arc;

use anyhow::Result;

use crate::world::World;

pub(crate) async fn start(world: &Arc<World>) -> Result<()> {
    node::register(world).await?;
    provisioners::create_storage_class(&world.kube).await?;
    tokio::spawn(pods::run_all(world.clone()));
    tokio::spawn(provisioners::provide_volumes(world.kube.clone()));
    tokio::spawn(provisioners::provide_load_balancers(world.kube.clone()));
    Ok(())
}
