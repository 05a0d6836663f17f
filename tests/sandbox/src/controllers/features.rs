//! Rancher's feature flags, and the restart that a change of one can cause.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::kube::client::Event;
use crate::kube::name;
use crate::kube::seed::{CRDS, FEATURES};
use crate::world::World;
use crate::{Controls, Version};

/// The kinds in `cluster.x-k8s.io` without which Rancher 2.9 cannot start.
pub(crate) const CAPI_KINDS: [&str; 4] = ["Cluster", "Machine", "MachineSet", "MachineDeployment"];

const EMBEDDED_CAPI: &str = "embedded-cluster-api";
/// A flag that is off on a community build, as the sandbox is, whatever its value.
const PRIME_ONLY: &str = "cluster-autoscaling";
const EXIT_AFTER: Duration = Duration::from_secs(1);
const DOWN_FOR: Duration = Duration::from_secs(2);

/// Each flag's name, default, and whether it is dynamic.
fn flags(version: Version) -> [(&'static str, bool, bool); 5] {
    let capi = if version == Version::V2_15 { "turtles" } else { EMBEDDED_CAPI };
    [
        ("fleet", true, false),
        ("rke2", true, false),
        ("harvester", true, true),
        ("legacy", false, true),
        (capi, true, false),
    ]
}

/// The Feature objects that Rancher creates.
pub(crate) fn objects(version: Version) -> impl Iterator<Item = Value> {
    let object = |(name, default, dynamic): (&str, bool, bool)| {
        json!({
            "apiVersion": "management.cattle.io/v3", "kind": "Feature", "metadata": {"name": name}, "spec": {},
            "status": {"default": default, "dynamic": dynamic, "description": format!("The {name} feature")},
        })
    };
    let prime_only = (version == Version::V2_15).then(|| {
        let mut feature = object((PRIME_ONLY, true, false));
        feature["status"]["prime"] = json!(true);
        feature
    });
    flags(version).into_iter().filter(|(name, ..)| *name != EMBEDDED_CAPI).map(object).chain(prime_only)
}

pub(crate) async fn restart_on_change(world: Arc<World>) {
    let fixed_at_start = flags(world.version).into_iter().filter(|(.., dynamic)| !dynamic);
    let defaults: HashMap<_, _> = fixed_at_start.map(|(name, default, _)| (name, default)).collect();
    let mut running = defaults.clone();
    let mut events = world.kube.watch(FEATURES);
    while let Some(event) = events.recv().await {
        let Event::Applied(feature) = event else { continue };
        let Some((&name, &default)) = defaults.get_key_value(name(&feature)) else { continue };
        let value =
            feature["status"]["lockedValue"].as_bool().or(feature["spec"]["value"].as_bool()).unwrap_or(default);
        if running.insert(name, value) == Some(value) {
            continue;
        }
        let _work = world.cluster_work.clone();
        tokio::time::sleep(EXIT_AFTER).await;
        let lacks_capi = world.version == Version::V2_9 && !running[EMBEDDED_CAPI] && !has_capi_crds(&world).await;
        let controls = Controls(world.clone());
        controls.restart_server(DOWN_FOR);
        if lacks_capi {
            controls.stop_server();
        }
    }
}

async fn has_capi_crds(world: &World) -> bool {
    let paths = CAPI_KINDS.map(|kind| format!("{CRDS}/{}s.cluster.x-k8s.io", kind.to_lowercase()));
    futures::future::try_join_all(paths.iter().map(|path| world.kube.get(path))).await.is_ok()
}
