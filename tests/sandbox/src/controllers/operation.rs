//! Creates an Operation with its pod, and keeps its status in step with that pod.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::pod::{self, HelmCommand, Phase, Pod};
use super::pod_object;
use crate::kube::client::User;
use crate::kube::seed::{self, CATALOG, PODS, RBAC};
use crate::kube::{name, now};
use crate::world::World;

/// What an action asks for.
pub(crate) struct Order {
    pub action: String,
    pub namespace: String,
    pub project_id: String,
    pub tolerations: Vec<Value>,
    /// Whom Helm runs as.
    pub user: User,
    pub commands: Vec<HelmCommand>,
}

/// Starts the operation and returns its name.
pub(crate) async fn launch(world: Arc<World>, order: Order) -> Result<String> {
    let work = world.cluster_work.clone();
    let token: String = std::iter::repeat_with(fastrand::lowercase).take(54).collect();
    let object = pod_object::object(world.version, &token, &order.tolerations);
    let name = name(&world.kube.create(PODS, &object).await?).to_owned();
    let pod = Arc::new(Pod::new(&name));
    let fault = {
        let mut state = world.state();
        state.pods.insert(name.clone(), pod.clone());
        state.pod_faults.pop_front()
    };

    let operations = format!("{CATALOG}/namespaces/{}/operations", order.namespace);
    let path = format!("{operations}/{name}");
    let register = async {
        let object = json!({"apiVersion": "catalog.cattle.io/v1", "kind": "Operation", "metadata": {"name": name}});
        world.kube.create(&operations, &object).await?;
        grant_read(&world, &order, &name).await?;
        anyhow::Ok(world.kube.set_status(&path, first_status(&order, &name, &token)).await?)
    };
    // As in Rancher, the pod runs even if its Operation could not be written.
    let registered = register.await;
    tokio::spawn(follow(world.clone(), name.clone(), path, pod.phase.subscribe()));
    tokio::spawn(pod::run(world, pod, order, fault, work));
    registered.map(|_| name)
}

/// Lets the user that Helm runs as read the Operation. With a catalog's service account, that is not the caller.
async fn grant_read(world: &World, order: &Order, operation: &str) -> Result<()> {
    let User::Named(user) = &order.user else { return Ok(()) };
    let base = format!("{RBAC}/namespaces/{}", order.namespace);
    let rule = json!({
        "apiGroups": ["catalog.cattle.io"], "resources": ["operations"], "resourceNames": [operation],
        "verbs": ["get"],
    });
    world.kube.create(&format!("{base}/roles"), &json!({"metadata": {"name": operation}, "rules": [rule]})).await?;
    world
        .kube
        .create(&format!("{base}/rolebindings"), &seed::binding("RoleBinding", operation, "Role", operation, user))
        .await?;
    Ok(())
}

fn first_status(order: &Order, name: &str, token: &str) -> Value {
    let commands: Vec<_> = order.commands.iter().map(|it| [&["helm".to_owned()], &it.args[..]].concat()).collect();
    json!({
        "action": order.action, "namespace": order.namespace, "command": commands.join(&";".to_owned()),
        "releaseName": order.commands.last().map(|command| &command.release),
        "projectId": Some(&order.project_id).filter(|id| !id.is_empty()),
        "tolerations": Some(&order.tolerations).filter(|all| !all.is_empty()),
        "podName": name, "podNamespace": "cattle-system", "token": token, "observedGeneration": 0,
    })
}

async fn follow(world: Arc<World>, name: String, path: String, mut phases: watch::Receiver<Phase>) {
    let mut conditions = [Value::Null, Value::Null];
    while phases.changed().await.is_ok() {
        let _work = world.controller_work.clone();
        world.running().await;
        let phase = *phases.borrow_and_update();
        if phase.has_ended() && world.state().are_operations_frozen {
            return;
        }
        let (reconciling, stalled) = match phase {
            Phase::Unscheduled => continue,
            Phase::Starting => (Some("waiting to run operation".to_owned()), None),
            Phase::Running => (Some("running operation".to_owned()), None),
            Phase::Exited(0) | Phase::Deleted => (None, None),
            Phase::Exited(code) => (None, Some(format!(" exit code: {code}"))),
        };
        update(&mut conditions[0], "Reconciling", reconciling);
        update(&mut conditions[1], "Stalled", stalled);
        let mut status = json!({"conditions": conditions});
        if phase != Phase::Deleted {
            status["observedGeneration"] = json!(1);
        }
        if matches!(phase, Phase::Running | Phase::Exited(_)) {
            status["podCreated"] = json!(true);
        }
        // The Operation may have been deleted.
        let _ = world.kube.set_status(&path, status).await;
        if phase.has_ended() {
            world.state().operation_ends.entry(name.clone()).or_insert_with(Instant::now);
        }
    }
}

/// Makes a condition true if it has a message. Its time moves only with a change.
fn update(condition: &mut Value, kind: &str, message: Option<String>) {
    if !condition.is_null() && condition["message"].as_str() == message.as_deref() {
        return;
    }
    *condition = match message {
        Some(message) => json!({"type": kind, "status": "True", "reason": kind, "message": message}),
        None => json!({"type": kind, "status": "False"}),
    };
    condition["lastUpdateTime"] = json!(now());
}
