//! Gives the members their rights in each namespace of their project.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::kube::client::Event;
use crate::kube::seed::{self, MEMBER, MEMBER_WITHOUT_SECRETS, PROJECT_ANNOTATION, RBAC};
use crate::kube::{annotation, name};
use crate::world::World;

const STATUS_ANNOTATION: &str = "cattle.io/status";
const POPULATED: &str = r#"{"Conditions":[{"Type":"InitialRolesPopulated","Status":"True"}]}"#;
const BINDING_DELAY: Duration = Duration::from_millis(100);

pub(crate) fn has_roles(namespace: &Value) -> bool {
    annotation(namespace, STATUS_ANNOTATION) == Some(POPULATED)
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
    let name = name(&namespace);
    world.running().await;
    if annotation(&namespace, PROJECT_ANNOTATION).is_some_and(|project| project.ends_with(":p-default")) {
        tokio::time::sleep(BINDING_DELAY).await;
        for user in [MEMBER, MEMBER_WITHOUT_SECRETS] {
            let mut binding = seed::binding("RoleBinding", user, "ClusterRole", user, user);
            // Rancher names the project's role binding that this one follows from.
            binding["metadata"]["labels"] =
                json!({"authz.cluster.cattle.io/rtb-owner-updated": format!("p-default_{user}")});
            world.kube.apply(&format!("{RBAC}/namespaces/{name}/rolebindings/{user}"), &binding).await?;
        }
    }
    if !has_roles(&namespace) {
        let patch = json!({"metadata": {"annotations": {STATUS_ANNOTATION: POPULATED}}});
        world.kube.patch(&format!("/api/v1/namespaces/{name}"), &patch).await?;
    }
    Ok(())
}
