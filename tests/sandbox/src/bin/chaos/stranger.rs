//! What other people do in the cluster, past Rancher and its faults.

use serde_json::{Value, json};

use crate::config::Instance;
use crate::environment::{Environment, path_of};
use crate::manifest::document;
use crate::object::Object;

/// What a stranger keeps in the object at `path`, if that is a Namespace or a CRD.
pub fn guest_of(path: &str) -> Option<Value> {
    if let Some((_, group)) = path.split_once("/customresourcedefinitions/notes.") {
        return Some(document(&format!("{group}/v1"), "Note", "strangers", json!({})));
    }
    let namespace = path.strip_prefix("/api/v1/namespaces/").filter(|rest| !rest.contains('/'))?;
    let mut guest = document("v1", "ConfigMap", "strangers", json!({"data": {"whose": "a stranger's"}}));
    guest["metadata"]["namespace"] = json!(namespace);
    Some(guest)
}

/// Returns the object's path.
pub fn create(object: Value, environment: &Environment) -> String {
    let path = path_of(&object);
    environment.sandbox.kube().create(path.rsplit_once('/').expect("a path has slashes").0, object);
    path
}

/// Deletes the object of this name, if there is one, and makes it with other content. Returns the new paths.
pub fn take_name(Instance { name, object }: &Instance, environment: &Environment) -> Vec<String> {
    let Environment { sandbox, namespace, .. } = environment;
    let url = environment.repository_url(0);
    let replacement = match object {
        Object::App(_) => {
            if sandbox.release(namespace, name).is_some() {
                sandbox.helm(&["uninstall", name, "--namespace", namespace]).ok();
            }
            let flags = ["--version=1.0.0", "--set=replicas=77", "--disable-openapi-validation"];
            sandbox
                .helm(&[&["install", name, "web", "--repo", &url, "--namespace", namespace], &flags[..]].concat())
                .ok();
            let parts = [format!("configmaps/{name}"), format!("secrets/sh.helm.release.v1.{name}.v1")];
            return parts.map(|part| format!("/api/v1/namespaces/{namespace}/{part}")).into();
        }
        Object::Catalog { .. } => json!({
            "apiVersion": "catalog.cattle.io/v1", "kind": "ClusterRepo", "metadata": {"name": name},
            "spec": {"url": format!("{url}/")},
        }),
        Object::Manifest(_) => {
            document("v1", "ConfigMap", &environment.unique(name), json!({"data": {"revision": "a stranger's"}}))
        }
        Object::Fleet(_) | Object::Patch(_) => unreachable!("no stranger is drawn for Fleet or a patch"),
    };
    sandbox.kube().delete(&path_of(&replacement));
    vec![create(replacement, environment)]
}
