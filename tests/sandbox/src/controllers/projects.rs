//! Gives each namespace of a project its quota, and the members their rights in it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::quotas;
use crate::kube::client::Event;
use crate::kube::seed::{self, MEMBER, MEMBER_WITHOUT_SECRETS, PROJECT_ANNOTATION, RBAC};
use crate::kube::{annotation, name};
use crate::world::World;

const STATUS_ANNOTATION: &str = "cattle.io/status";
const POPULATED: &str = "InitialRolesPopulated";
const BINDING_DELAY: Duration = Duration::from_millis(100);

fn conditions(namespace: &Value) -> Vec<Value> {
    let status: Value =
        serde_json::from_str(annotation(namespace, STATUS_ANNOTATION).unwrap_or_default()).unwrap_or_default();
    status["Conditions"].as_array().cloned().unwrap_or_default()
}

pub(super) fn condition(namespace: &Value, name: &str) -> Option<Value> {
    conditions(namespace).into_iter().find(|condition| condition["Type"] == name)
}

/// The namespace's annotations, with this among the conditions that Rancher keeps there.
pub(super) fn with_condition(namespace: &Value, name: &str, error: Option<&str>) -> Value {
    let status = if error.is_some() { "False" } else { "True" };
    let (new, mut all) =
        (json!({"Type": name, "Status": status, "Message": error.unwrap_or_default()}), conditions(namespace));
    match all.iter_mut().find(|condition| condition["Type"] == name) {
        Some(existing) => *existing = new,
        None => all.push(new),
    }
    let mut annotations = namespace["metadata"]["annotations"].clone();
    annotations[STATUS_ANNOTATION] = json!(json!({"Conditions": all}).to_string());
    annotations
}

pub(crate) fn has_roles(namespace: &Value) -> bool {
    condition(namespace, POPULATED).is_some()
}

pub(super) async fn populate_roles(world: Arc<World>) {
    let mut events = world.kube.watch("/api/v1/namespaces");
    while let Some(event) = events.recv().await {
        if let Event::Applied(namespace) = event {
            tokio::spawn(populate(world.clone(), namespace));
        }
    }
}

async fn populate(world: Arc<World>, namespace: Value) -> Result<()> {
    let _work = world.controller_work.clone();
    let (name, mut updated) = (name(&namespace), namespace.clone());
    world.running().await;
    if annotation(&namespace, PROJECT_ANNOTATION).is_some_and(|project| project.ends_with(":p-default")) {
        tokio::time::sleep(BINDING_DELAY).await;
        let quota = world.state().project_quota.clone();
        if let Some(quota) = quota {
            updated["metadata"]["annotations"] = quotas::reconcile(&world.kube, &quota, &namespace).await?;
        }
        updated["metadata"]["annotations"] = with_condition(&updated, "ResourceQuotaInit", None);
        for user in [MEMBER, MEMBER_WITHOUT_SECRETS] {
            let mut binding = seed::binding("RoleBinding", user, "ClusterRole", user, user);
            // Rancher names the project's role binding that this one follows from.
            binding["metadata"]["labels"] =
                json!({"authz.cluster.cattle.io/rtb-owner-updated": format!("p-default_{user}")});
            world.kube.apply(&format!("{RBAC}/namespaces/{name}/rolebindings/{user}"), &binding).await?;
        }
    }
    let annotations = with_condition(&updated, POPULATED, None);
    if annotations != namespace["metadata"]["annotations"] {
        // After a conflict, the newer version has an event of its own.
        let patch = json!({"metadata": {"resourceVersion": namespace["metadata"]["resourceVersion"], "annotations": annotations}});
        world.kube.patch(&format!("/api/v1/namespaces/{name}"), &patch).await?;
    }
    Ok(())
}
