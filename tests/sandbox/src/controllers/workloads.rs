//! Makes Deployments ready and ends Jobs, as their `sandbox/*` annotations say. No container runs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::kube::client::Event;
use crate::kube::{annotation, name, namespace, now, text};
use crate::kubelet::node::{self, LOG_ANNOTATION, NODE};
use crate::world::World;

pub(super) async fn run_deployments(world: Arc<World>) {
    let mut events = world.kube.watch("/apis/apps/v1/deployments");
    while let Some(event) = events.recv().await {
        // The Deployment may be gone by now.
        let _ = match event {
            Event::Applied(deployment) => roll_out(&world, &deployment).await,
            Event::Deleted(deployment) => {
                world.kube.delete(&path("replicasets", &deployment)).await.map_err(Into::into)
            }
        };
    }
}

fn path(resource: &str, object: &Value) -> String {
    let group = if resource == "jobs" { "batch" } else { "apps" };
    format!("/apis/{group}/v1/namespaces/{}/{resource}/{}", namespace(object), name(object))
}

async fn roll_out(world: &World, deployment: &Value) -> Result<()> {
    let (spec, metadata) = (&deployment["spec"], &deployment["metadata"]);
    if deployment["status"]["observedGeneration"] == metadata["generation"] {
        return Ok(());
    }
    let is_ready = annotation(deployment, "sandbox/ready") != Some("false");
    let replicas = spec["replicas"].as_u64().unwrap_or(1);
    let ready = if is_ready { replicas } else { 0 };
    let mut status = json!({"replicas": replicas, "readyReplicas": ready, "availableReplicas": ready});

    // Helm 3 judges a Deployment by its ReplicaSet.
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "name": metadata["name"], "uid": metadata["uid"],
        "controller": true,
    });
    let replica_set = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {
            "name": metadata["name"], "labels": spec["template"]["metadata"]["labels"],
            "ownerReferences": [owner],
        },
        "spec": {"replicas": replicas, "selector": spec["selector"], "template": spec["template"]},
    });
    let (wanted, at) = (replica_set, path("replicasets", deployment));
    let mut replica_set = world.kube.apply(&at, &wanted).await?;
    // An apply drops a map that it has emptied.
    if replica_set["spec"]["template"] != spec["template"] {
        world.kube.delete(&at).await?;
        replica_set = world.kube.apply(&at, &wanted).await?;
    }
    status["observedGeneration"] = replica_set["metadata"]["generation"].clone();
    world.kube.set_status(&path("replicasets", deployment), status.clone()).await?;

    let (available, progress) =
        if is_ready { ("True", "NewReplicaSetAvailable") } else { ("False", "ReplicaSetUpdated") };
    status["observedGeneration"] = metadata["generation"].clone();
    status["updatedReplicas"] = json!(replicas);
    status["conditions"] = json!([
        {"type": "Available", "status": available},
        {"type": "Progressing", "status": "True", "reason": progress},
    ]);
    world.kube.set_status(&path("deployments", deployment), status).await?;
    Ok(())
}

pub(super) async fn run_jobs(world: Arc<World>) {
    let mut started = HashSet::new();
    let mut events = world.kube.watch("/apis/batch/v1/jobs");
    while let Some(event) = events.recv().await {
        if let Event::Applied(job) = event
            && started.insert(text(&job, "/metadata/uid").to_owned())
        {
            tokio::spawn(run_job(world.clone(), job));
        }
    }
}

fn hold(job: &Value) -> Option<&str> {
    annotation(job, "sandbox/hold").filter(|hold| !hold.is_empty())
}

fn seconds(job: &Value) -> f64 {
    annotation(job, "sandbox/seconds").and_then(|seconds| seconds.parse().ok()).unwrap_or(0.0)
}

pub(crate) fn takes_time(job: &Value) -> bool {
    hold(job).is_some() || seconds(job) > 0.0
}

/// Returns when the Job's annotations let it end.
pub(crate) async fn take_time(world: &World, job: &Value) -> Result<()> {
    if let Some(hold) = hold(job) {
        world.released_holds.subscribe().wait_for(|released| released.contains(hold)).await?;
    }
    tokio::time::sleep(Duration::try_from_secs_f64(seconds(job))?).await;
    Ok(())
}

async fn run_job(world: Arc<World>, job: Value) -> Result<()> {
    let start_time = now();
    if takes_time(&job) {
        let started = json!({"metadata": {"uid": job["metadata"]["uid"]}, "status": {"startTime": start_time}});
        world.kube.patch(&format!("{}/status", path("jobs", &job)), &started).await?;
    }
    take_time(&world, &job).await?;
    if job["spec"]["template"]["metadata"]["annotations"][LOG_ANNOTATION].is_string() {
        leave_pod(&world, &job).await?;
    }
    let status = if annotation(&job, "sandbox/outcome") == Some("fail") {
        let message = "Job has reached the specified backoff limit";
        let failed = json!({"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded", "message": message});
        json!({"startTime": start_time, "failed": 1, "conditions": [failed]})
    } else {
        let complete = json!({"type": "Complete", "status": "True"});
        json!({"startTime": start_time, "completionTime": now(), "succeeded": 1, "conditions": [complete]})
    };
    // The UID keeps this from ending a later Job of the same name.
    let patch = json!({"metadata": {"uid": job["metadata"]["uid"]}, "status": status});
    if world.kube.get(&path("jobs", &job)).await?["metadata"]["uid"] == job["metadata"]["uid"] {
        world.kube.patch(&format!("{}/status", path("jobs", &job)), &patch).await?;
    }
    Ok(())
}

/// Gives a Job a pod, from which Helm can read its output.
async fn leave_pod(world: &World, job: &Value) -> Result<()> {
    world.has_node.get_or_try_init(|| node::register(world)).await?;
    let mut pod = job["spec"]["template"].clone();
    pod["metadata"]["name"] = json!(format!("{}-0", name(job)));
    pod["spec"]["nodeName"] = json!(NODE);
    pod["spec"]["terminationGracePeriodSeconds"] = json!(0);
    let pods = format!("/api/v1/namespaces/{}/pods", namespace(job));
    world.kube.delete(&format!("{pods}/{}", name(&pod))).await?;
    world.kube.create(&pods, &pod).await?;
    Ok(())
}
