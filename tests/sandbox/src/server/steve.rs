//! The `/v1` API: schemas, and plain reads and writes.

use reqwest::Method;
use serde_json::{Value, json};

use super::call::Call;
use super::reply::{self, Failure};
use super::steve_types::Type;
use super::{Token, actions, content, norman};
use crate::Version;
use crate::controllers::pod::Phase;
use crate::kube::client::{User, send};
use crate::kube::seed::FEATURES;
use crate::kube::{elements, name, namespace, text};
use crate::net::{self, Response, with_header};

/// What a path addresses. `namespace` and `name` are empty where it has none.
struct Address<'a> {
    kind: Type,
    namespace: &'a str,
    name: &'a str,
    link: Option<String>,
}

impl Address<'_> {
    fn path(&self) -> String {
        format!("{}/{}", self.kind.collection(self.namespace), self.name)
    }
}

pub(super) async fn serve(call: &Call, token: Token, has_schemas: bool) -> Response {
    let _work = call.write_in_flight();
    let root = call.steve_root();
    let is_visible = |kind: &Type| {
        has_schemas && (token.user() == User::Admin || !matches!(kind, Type::ProvisioningCluster | Type::FleetCluster))
    };
    let mut types = Type::on(call.cluster()).iter().copied().filter(is_visible);
    let response = match call.segments()[1..] {
        [] => {
            reply::json(200, &json!({"type": "apiRoot", "links": {"self": root, "schemas": format!("{root}/schemas")}}))
        }
        ["schemas"] => reply::collection("schema", types.map(|kind| kind.schema(&root)).collect()),
        ["schemas", id] => match types.find(|kind| kind.id() == id) {
            Some(kind) => reply::json(200, &kind.schema(&root)),
            None => Failure::new(404, "NotFound", "no such schema").steve(),
        },
        [segment, ref rest @ ..] => match types.find(|kind| kind.is_named(segment)) {
            Some(Type::Feature) if call.world.kube.get(&format!("{FEATURES}?limit=1")).await.is_err() => {
                reply::empty(404)
            }
            Some(kind) => {
                let mut rest = rest.iter().copied();
                let namespace = if kind.is_namespaced() { rest.next().unwrap_or_default() } else { "" };
                let name = rest.next().unwrap_or_default();
                let link = rest.next().map(String::from).or_else(|| call.query("link"));
                dispatch(call, token, Address { kind, namespace, name, link }).await.unwrap_or_else(Failure::steve)
            }
            None => reply::empty(404),
        },
    };
    with_header(response, "x-api-schemas", &format!("{root}/schemas"))
}

async fn dispatch(call: &Call, token: Token, address: Address<'_>) -> Result<Response, Failure> {
    let (kind, root) = (address.kind, call.steve_root());
    let one = |status, object| reply::json(status, &kind.present(&root, object));
    if let Some(action) = call.query("action").filter(|_| call.method() == "POST") {
        let object = read(call, token, &address).await?;
        return match (kind, action.as_str()) {
            (Type::Repo, "install" | "upgrade") => actions::deploy(call, token, &object, &action).await,
            (Type::App, "uninstall") => actions::uninstall(call, token, &object).await,
            _ => Err(Failure::new(403, "PermissionDenied", format!("no such action {action}"))),
        };
    }
    let may_write = match kind {
        Type::App | Type::Operation | Type::FleetCluster => true,
        Type::Repo => token.user() == User::Admin,
        Type::Setting | Type::Feature => token == Token::Admin && call.method() == "PUT",
        Type::ProvisioningCluster => false,
    };
    let kube = call.kube(token);
    match call.method() {
        "GET" if address.name.is_empty() => {
            let items = list(call, token, &address).await?.into_iter();
            Ok(reply::collection(&kind.id(), items.map(|item| kind.present(&root, item)).collect()))
        }
        "GET" => {
            let object = read(call, token, &address).await?;
            match (kind, address.link.as_deref()) {
                (Type::Repo, Some(link @ ("index" | "info" | "chart"))) => content::link(call, &object, link).await,
                (Type::Operation, Some("logs")) => logs(call, &object),
                _ => Ok(one(200, object)),
            }
        }
        _ if !may_write => Err(Failure::method(call)),
        "POST" => {
            let object = body(call, kind)?;
            let namespace = if kind.is_namespaced() { namespace(&object) } else { "" };
            Ok(one(201, kube.create(&kind.collection(namespace), &object).await?))
        }
        "PUT" => Ok(one(200, replace(call, token, &address).await?)),
        "PATCH" => {
            let media_type = match call.header("content-type") {
                json_patch @ "application/json-patch+json" => json_patch,
                _ => "application/strategic-merge-patch+json",
            };
            let request = kube.request(Method::PATCH, &address.path()).header("content-type", media_type);
            Ok(one(200, send(request.body(call.body.clone())).await?))
        }
        "DELETE" if !address.name.is_empty() => {
            send(kube.request(Method::DELETE, &address.path())).await?;
            Ok(kube.find(&address.path()).await?.map_or_else(|| reply::empty(204), |lingering| one(200, lingering)))
        }
        _ => Err(Failure::method(call)),
    }
}

/// The objects of the types that live in the sandbox rather than in Kubernetes.
fn simulated(call: &Call, address: &Address) -> Option<Vec<Value>> {
    let state = call.world.state();
    let objects: Vec<_> = match address.kind {
        Type::Setting => (state.settings.iter())
            .map(|(name, it)| {
                json!({
                    "metadata": {"name": name, "resourceVersion": "1"}, "value": it.value, "default": it.default,
                })
            })
            .collect(),
        Type::ProvisioningCluster => (state.clusters.values())
            .map(|cluster| {
                let (namespace, name) = cluster.provisioning();
                let status = json!({"clusterName": cluster.id, "ready": cluster.provisioned});
                json!({"metadata": {"namespace": namespace, "name": name}, "spec": {}, "status": status})
            })
            .collect(),
        _ => return None,
    };
    Some(objects.into_iter().filter(|it| address.namespace.is_empty() || namespace(it) == address.namespace).collect())
}

async fn list(call: &Call, token: Token, address: &Address<'_>) -> Result<Vec<Value>, Failure> {
    if let Some(objects) = simulated(call, address) {
        return Ok(objects);
    }
    let all = call.world.kube.get(&address.kind.collection(address.namespace)).await?;
    let is_open = token.user() == User::Admin || !address.kind.is_namespaced();
    let mut visible = Vec::new();
    for item in elements(&all["items"]) {
        let path = format!("{}/{}", address.kind.collection(namespace(item)), name(item));
        if is_open || call.kube(token).get(&path).await.is_ok() {
            visible.push(item.clone());
        }
    }
    Ok(visible)
}

async fn read(call: &Call, token: Token, address: &Address<'_>) -> Result<Value, Failure> {
    if let Some(objects) = simulated(call, address) {
        let found = objects.into_iter().find(|object| name(object) == address.name);
        let resource = match address.kind {
            Type::Setting => "settings.management.cattle.io",
            _ => "clusters.provisioning.cattle.io",
        };
        return found.ok_or_else(|| Failure::not_found(resource, address.name));
    }
    // Every user may read features.
    let reader = if address.kind == Type::Feature { Token::Admin } else { token };
    Ok(call.kube(reader).get(&address.path()).await?)
}

async fn replace(call: &Call, token: Token, address: &Address<'_>) -> Result<Value, Failure> {
    let object = body(call, address.kind)?;
    if text(&object, "/metadata/resourceVersion").is_empty() {
        return Err(Failure::server("metadata.resourceVersion is required for update"));
    }
    if address.kind == Type::Setting {
        if let Some(setting) = call.world.state().settings.get_mut(address.name) {
            setting.value = text(&object, "/value").into();
        }
        return read(call, token, address).await;
    }
    if address.kind == Type::Feature {
        norman::check_lock(call, address.name, &object["spec"]["value"]).await?;
    }
    Ok(send(call.kube(token).request(Method::PUT, &address.path()).json(&object)).await?)
}

/// The request's object, without what Steve added to it.
fn body(call: &Call, kind: Type) -> Result<Value, Failure> {
    let mut fields: serde_json::Map<String, Value> = serde_json::from_slice(&call.body)
        .map_err(|error| Failure::new(422, "InvalidBodyContent", format!("Failed to parse body: {error}")))?;
    fields.retain(|key, _| !matches!(key.as_str(), "id" | "type" | "links" | "actions"));
    let mut object = Value::Object(fields);
    kind.stamp(&mut object);
    Ok(object)
}

fn logs(call: &Call, operation: &Value) -> Result<Response, Failure> {
    let name = text(operation, "/status/podName");
    let pod = call.world.state().pods.get(name).filter(|pod| !pod.deleted.is_cancelled()).cloned();
    let pod = pod.ok_or_else(|| Failure::server(format!("pods \"{name}\" not found")))?;
    if *pod.phase.borrow() == Phase::Starting {
        let reason = if call.world.version == Version::V2_6 { "ContainerCreating" } else { "PodInitializing" };
        return Err(Failure::server(format!("container \"helm\" in pod \"{name}\" is waiting to start: {reason}")));
    }
    Ok(net::response(200, "text/plain", pod.log(call.query("tailLines").and_then(|lines| lines.parse().ok()))))
}
