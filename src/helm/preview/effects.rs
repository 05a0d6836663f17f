//! What Kubernetes does about a changed field.

use serde_json::Value;

use crate::object::Declared;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    RestartsPods,
    Immutable,
}

/// API group, kind, and the fields that cannot change.
const IMMUTABLE: [(&str, &str, &[&str]); 14] = [
    ("apps", "Deployment", &["spec.selector"]),
    ("apps", "DaemonSet", &["spec.selector"]),
    ("apps", "ReplicaSet", &["spec.selector"]),
    (
        "apps",
        "StatefulSet",
        &["spec.selector", "spec.serviceName", "spec.podManagementPolicy", "spec.volumeClaimTemplates"],
    ),
    ("batch", "Job", &["spec.selector", "spec.template", "spec.completionMode"]),
    ("", "Service", &["spec.clusterIP", "spec.loadBalancerClass"]),
    ("", "Secret", &["type"]),
    ("", "PersistentVolumeClaim", &["spec.storageClassName", "spec.accessModes", "spec.volumeMode", "spec.volumeName"]),
    ("rbac.authorization.k8s.io", "RoleBinding", &["roleRef"]),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding", &["roleRef"]),
    ("storage.k8s.io", "StorageClass", &["provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"]),
    ("apiextensions.k8s.io", "CustomResourceDefinition", &["spec.scope", "spec.names.kind"]),
    ("scheduling.k8s.io", "PriorityClass", &["value", "preemptionPolicy"]),
    ("networking.k8s.io", "IngressClass", &["spec.controller"]),
];

/// `field` is as the diff shows it, such as `spec.template.spec.containers[web].image`.
pub fn of(before: &Declared, after: &Declared, field: &str) -> Option<Effect> {
    let is_within =
        |parent: &str| field.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
    let object = &after.reference;
    // The server fills in a plain field that is left out, perhaps with the same value.
    let is_compared = |parent: &str| {
        let [before, after] = [before, after].map(|side| parent.split('.').fold(&side.body, |value, key| &value[key]));
        let is_set = |value: &Value| !value.is_null() && value != "";
        (is_set(before) && is_set(after)) || parent == "spec.volumeClaimTemplates"
    };
    let fixed = IMMUTABLE.iter().filter(|(group, kind, _)| object.is(group, kind)).flat_map(|(_, _, fields)| *fields);
    let is_sealed = (object.is("", "ConfigMap") || object.is("", "Secret")) && before.body["immutable"] == true;
    if fixed.into_iter().any(|parent| is_within(parent) && is_compared(parent))
        || (is_sealed && ["data", "binaryData", "immutable"].into_iter().any(is_within))
    {
        return Some(Effect::Immutable);
    }
    let is_workload = ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| object.is("apps", kind));
    let rolls = after.body["spec"]["updateStrategy"]["type"] != "OnDelete";
    (is_workload && rolls && is_within("spec.template")).then_some(Effect::RestartsPods)
}
