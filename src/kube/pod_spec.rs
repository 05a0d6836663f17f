//! What a pod's spec refers to.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::object::items;

/// The names of the Secrets whose data the pod's containers can read. Those for pulling images are not among them.
pub fn secrets_used_by(pod_spec: &Value) -> BTreeSet<String> {
    let mut names = Vec::new();
    for list in ["initContainers", "containers", "ephemeralContainers"] {
        for container in items(&pod_spec[list]) {
            names.extend(items(&container["env"]).map(|variable| &variable["valueFrom"]["secretKeyRef"]["name"]));
            names.extend(items(&container["envFrom"]).map(|source| &source["secretRef"]["name"]));
        }
    }
    for volume in items(&pod_spec["volumes"]) {
        names.push(&volume["secret"]["secretName"]);
        names.extend(items(&volume["projected"]["sources"]).map(|source| &source["secret"]["name"]));
    }
    names.into_iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_way_in_which_a_container_gets_a_secret() {
        let spec = "
            initContainers: [{env: [{valueFrom: {secretKeyRef: {name: a}}}, {name: plain, value: text}]}]
            containers: [{envFrom: [{secretRef: {name: b}}, {configMapRef: {name: map}}]}]
            volumes: [{secret: {secretName: c}}, {projected: {sources: [{secret: {name: d}}, {secret: {name: a}}]}}]
            imagePullSecrets: [{name: registry}]";
        assert_eq!(Vec::from_iter(secrets_used_by(&serde_norway::from_str(spec).unwrap())), ["a", "b", "c", "d"]);
        assert!(secrets_used_by(&Value::Null).is_empty());
    }
}
