//! The `/v3` API: settings, clusters, projects, features and tokens.

use serde_json::{Value, json};

use super::Token;
use super::call::Call;
use super::reply::{self, Failure};
use crate::kube::seed::FEATURES;
use crate::kube::{elements, name};
use crate::net::{Response, with_header};
use crate::tools;
use crate::world::{Cluster, Setting};

const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 10_000;

pub(super) async fn serve(call: &Call, token: Token) -> Result<Response, Failure> {
    let root = format!("{}/v3", call.origin());
    let one = |object: Value| reply::json(200, &object);
    let response = match (call.method(), &call.segments()[1..]) {
        ("GET", []) => one(json!({"type": "apiRoot", "links": {"self": root, "schemas": format!("{root}/schemas")}})),
        ("GET", ["schemas"]) => {
            let schemas = ["setting", "cluster", "project", "feature"].map(|id| schema(&root, id));
            reply::collection("schema", schemas.into())
        }
        ("GET", ["settings"]) => {
            let settings = call.world.state().settings.iter().map(|(name, it)| setting(&root, name, it)).collect();
            list(call, "setting", settings)
        }
        ("GET", ["settings", name]) => {
            let found = call.world.state().settings.get(*name).map(|it| setting(&root, name, it));
            one(found.ok_or_else(|| Failure::not_found("settings.management.cattle.io", name))?)
        }
        ("GET", ["clusters"]) => list(call, "cluster", visible(call, token).map(|it| cluster(&root, &it)).collect()),
        ("GET", ["cluster" | "clusters", id]) => one(cluster(&root, &find_cluster(call, token, id)?)),
        ("GET", ["cluster" | "clusters", id, "projects"]) => {
            list(call, "project", projects(&root, &find_cluster(call, token, id)?, token))
        }
        ("GET", ["projects"]) => {
            list(call, "project", visible(call, token).flat_map(|it| projects(&root, &it, token)).collect())
        }
        ("GET", ["projects", id]) => {
            let found = visible(call, token).flat_map(|it| projects(&root, &it, token)).find(|it| it["id"] == *id);
            one(found.ok_or_else(|| Failure::not_found("projects.management.cattle.io", id))?)
        }
        (_, ["tokens", name @ ..]) => super::tokens::serve(call, token, name.first().copied())?,
        ("GET", ["features"]) => {
            let all = call.world.kube.get(FEATURES).await.map_err(feature_failure)?;
            list(call, "feature", elements(&all["items"]).iter().map(|it| feature(&root, it)).collect())
        }
        ("GET", ["features", name]) => {
            one(feature(&root, &call.world.kube.get(&format!("{FEATURES}/{name}")).await.map_err(feature_failure)?))
        }
        ("PUT", ["features", name]) => one(feature(&root, &set_feature(call, token, name).await?)),
        ("GET", _) => return Err(Failure::new(404, "NotFound", "failed to find schema")),
        _ => return Err(Failure::new(405, "MethodNotAllow", format!("Method {} not supported", call.method()))),
    };
    Ok(with_header(response, "x-api-schemas", &format!("{root}/schemas")))
}

fn list(call: &Call, resource_type: &str, mut items: Vec<Value>) -> Response {
    for key in ["id", "name", "clusterId"] {
        if let Some(wanted) = call.query(key) {
            items.retain(|item| item.get(key).is_none_or(|value| *value == wanted));
        }
    }
    page(call, resource_type, items)
}

/// A page starts at the id in `marker`. If no item has that id, Norman starts from the top.
fn page(call: &Call, resource_type: &str, mut items: Vec<Value>) -> Response {
    items.sort_by(|a, b| a["id"].as_str().cmp(&b["id"].as_str()));
    let limit = call.query("limit").and_then(|limit| limit.parse().ok()).unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
    let start = call.query("marker").and_then(|id| items.iter().position(|item| item["id"] == id)).unwrap_or(0);
    let end = items.len().min(start + limit);
    let mut pagination = json!({"limit": limit, "total": items.len()});
    if end - start < items.len() {
        pagination["partial"] = json!(true);
    }
    if let Some(next) = items.get(end).and_then(|item| item["id"].as_str()) {
        pagination["next"] = json!(format!("{}{}?limit={limit}&marker={next}", call.origin(), call.path()));
    }
    let data = &items[start..end];
    reply::json(
        200,
        &json!({"type": "collection", "resourceType": resource_type, "pagination": pagination, "data": data}),
    )
}

fn schema(root: &str, id: &str) -> Value {
    json!({
        "id": id, "type": "schema", "pluralName": format!("{id}s"),
        "collectionMethods": ["GET"], "resourceMethods": ["GET", "PUT"],
        "links": {"self": format!("{root}/schemas/{id}"), "collection": format!("{root}/{id}s")},
    })
}

fn resource(root: &str, kind: &str, id: &str, mut fields: Value) -> Value {
    fields["id"] = json!(id);
    fields["type"] = json!(kind);
    fields["baseType"] = json!(kind);
    fields["links"] = json!({"self": format!("{root}/{kind}s/{id}")});
    fields
}

fn setting(root: &str, name: &str, setting: &Setting) -> Value {
    resource(root, "setting", name, json!({"name": name, "value": setting.value, "default": setting.default}))
}

fn visible(call: &Call, token: Token) -> impl Iterator<Item = Cluster> {
    let clusters = call.world.state().clusters.clone();
    clusters.into_values().filter(move |cluster| token.may_get_cluster(call, &cluster.id))
}

fn find_cluster(call: &Call, token: Token, id: &str) -> Result<Cluster, Failure> {
    if !token.may_get_cluster(call, id) {
        return Err(Failure::new(403, "Forbidden", reply::cluster_forbidden(id, &token.user_name())));
    }
    call.world.cluster(id).ok_or_else(|| Failure::not_found("clusters.management.cattle.io", id))
}

fn cluster(root: &str, cluster: &Cluster) -> Value {
    let connected = cluster.provisioned && cluster.agent.has_tunnel();
    let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }});
    let mut ready = condition("Ready", connected);
    let (state, transitioning, message) = match (cluster.provisioned, connected) {
        (false, _) => ("provisioning", "yes", "waiting for the cluster to be provisioned"),
        (true, false) => ("unavailable", "error", "Cluster agent is not connected"),
        (true, true) => ("active", "no", ""),
    };
    if cluster.provisioned && !connected {
        ready["reason"] = json!("Disconnected");
        ready["message"] = json!(message);
    }
    let mut conditions =
        ["Provisioned", "AgentDeployed", "Updated"].map(|it| condition(it, cluster.provisioned)).to_vec();
    conditions.extend([condition("Connected", connected), ready]);
    let version = cluster.provisioned.then(|| json!({"gitVersion": format!("v{}", tools::KUBERNETES_VERSION)}));
    let fields = json!({
        "name": cluster.display_name, "state": state, "transitioning": transitioning, "transitioningMessage": message,
        "conditions": conditions, "driver": "imported", "internal": cluster.id == "local", "version": version,
        "fleetWorkspaceName": cluster.provisioning().0, "annotations": cluster.annotations, "labels": cluster.labels,
        "uuid": cluster.uuid,
    });
    let mut object = resource(root, "cluster", &cluster.id, fields);
    object["links"]["projects"] = json!(format!("{root}/projects?clusterId={}", cluster.id));
    object
}

/// The projects that the token can see: a member sees only its own.
fn projects(root: &str, cluster: &Cluster, token: Token) -> Vec<Value> {
    let is_owner = matches!(token, Token::Admin | Token::ClusterScoped);
    let project = |(role, name): (&str, &str)| {
        let labels = json!({format!("authz.management.cattle.io/{role}-project"): "true"});
        let fields = json!({"name": name, "clusterId": cluster.id, "state": "active", "labels": labels});
        resource(root, "project", &format!("{}:p-{role}", cluster.id), fields)
    };
    [("default", "Default")].into_iter().chain(is_owner.then_some(("system", "System"))).map(project).collect()
}

/// Unlike Steve and the raw API, this gives the default in place of a value that is unset.
fn feature(root: &str, object: &Value) -> Value {
    let value = object["spec"]["value"].as_bool().unwrap_or(object["status"]["default"] == true);
    let value = value && object["status"]["prime"] != true;
    let fields = json!({
        "name": name(object), "value": value, "status": object["status"], "state": "active",
        "annotations": object["metadata"]["annotations"],
    });
    resource(root, "feature", name(object), fields)
}

fn feature_failure(mut error: crate::kube::client::ApiError) -> Failure {
    if error.code == 404 && error.reason.is_empty() {
        error.reason = "NotFound".into();
        error.message = "the server could not find the requested resource (get features.management.cattle.io)".into();
    }
    error.into()
}

async fn set_feature(call: &Call, token: Token, name: &str) -> Result<Value, Failure> {
    let body: Value = serde_json::from_slice(&call.body)
        .map_err(|error| Failure::new(422, "InvalidBodyContent", error.to_string()))?;
    check_lock(call, name, &body["value"]).await?;
    let patch = json!({"spec": {"value": body["value"]}});
    call.kube(token).patch(&format!("{FEATURES}/{name}"), &patch).await.map_err(feature_failure)
}

/// Refuses, as Rancher's webhook does, a change of a feature that contradicts its lock.
pub(super) async fn check_lock(call: &Call, name: &str, value: &Value) -> Result<(), Failure> {
    let current = call.world.kube.find(&format!("{FEATURES}/{name}")).await?.unwrap_or_default();
    let locked = &current["status"]["lockedValue"];
    if locked.is_null() || value == locked || *value == current["spec"]["value"] {
        return Ok(());
    }
    let message = format!(
        "admission webhook \"rancher.cattle.io.features.management.cattle.io\" denied the request: \
         feature flag cannot be changed from current value: {locked}"
    );
    Err(Failure::new(400, "BadRequest", message))
}
