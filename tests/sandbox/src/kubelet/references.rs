//! The Secrets and ConfigMaps without which a pod cannot start, and the kubelet's words for their absence.

use anyhow::Result;
use serde_json::Value;

use crate::kube::client::Client;
use crate::kube::{elements, namespace, text};

const KINDS: [Kind; 2] = [
    Kind { name: "Secret", field: "secret", volume_key: "/secretName" },
    Kind { name: "ConfigMap", field: "configMap", volume_key: "/name" },
];

struct Kind {
    name: &'static str,
    /// The field of a volume, and the start of the fields `…Ref` and `…KeyRef`.
    field: &'static str,
    /// Where a volume names its object.
    volume_key: &'static str,
}

impl Kind {
    /// Why the object that `reference` names at `pointer`, or its `key`, cannot be had.
    async fn problem(&self, kube: &Client, pod: &Value, reference: &Value, pointer: &str) -> Result<Option<String>> {
        if reference.is_null() || reference["optional"] == true {
            return Ok(None);
        }
        let (namespace, name, resource) = (namespace(pod), text(reference, pointer), self.name.to_lowercase());
        let Some(object) = kube.find(&format!("/api/v1/namespaces/{namespace}/{resource}s/{name}")).await? else {
            return Ok(Some(format!("{resource} \"{name}\" not found")));
        };
        let absent_key = reference["key"].as_str().filter(|key| object["data"].get(key).is_none());
        Ok(absent_key.map(|key| format!("couldn't find key {key} in {} {namespace}/{name}", self.name)))
    }
}

pub(super) async fn mount_problem(kube: &Client, pod: &Value) -> Result<Option<String>> {
    for volume in elements(&pod["spec"]["volumes"]) {
        for kind in &KINDS {
            if let Some(problem) = kind.problem(kube, pod, &volume[kind.field], kind.volume_key).await? {
                return Ok(Some(format!("MountVolume.SetUp failed for volume {} : {problem}", volume["name"])));
            }
        }
    }
    Ok(None)
}

pub(super) async fn environment_problem(kube: &Client, pod: &Value, container: &Value) -> Result<Option<String>> {
    for kind in &KINDS {
        let whole = elements(&container["envFrom"]).iter().map(|source| &source[format!("{}Ref", kind.field)]);
        let single = elements(&container["env"]).iter().map(|it| &it["valueFrom"][format!("{}KeyRef", kind.field)]);
        for reference in whole.chain(single).collect::<Vec<_>>() {
            if let Some(problem) = kind.problem(kube, pod, reference, "/name").await? {
                return Ok(Some(problem));
            }
        }
    }
    Ok(None)
}
