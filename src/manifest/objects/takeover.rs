//! Taking an object over, by an import or an adoption, without removing a field.

use serde_json::{Value, json};

use super::FIELD_MANAGER;
use crate::kube::namespaces::is_ranchers_annotation;
use crate::kube::pointer;
use crate::kube::write::managers::{self, Fields};
use crate::rancher::objects::AnyObject;

/// Kubernetes fills these in, and records them as set by the tool that left them out.
const DEFAULTED: [&str; 30] = [
    "apiVersion",
    "backoffLimit",
    "completionMode",
    "completions",
    "defaultMode",
    "dnsPolicy",
    "failureThreshold",
    "imagePullPolicy",
    "internalTrafficPolicy",
    "kubernetes.io/metadata.name",
    "parallelism",
    "periodSeconds",
    "podManagementPolicy",
    "progressDeadlineSeconds",
    "protocol",
    "replicas",
    "restartPolicy",
    "revisionHistoryLimit",
    "schedulerName",
    "scheme",
    "sessionAffinity",
    "strategy",
    "successThreshold",
    "targetPort",
    "terminationGracePeriodSeconds",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "timeoutSeconds",
    "type",
    "updateStrategy",
];
const BOOKKEEPING: [&str; 3] = ["rancherapps/", "kubectl.kubernetes.io/", "deployment.kubernetes.io/"];

/// The fields that an earlier tool has set, and `text` lacks.
pub fn fields_of_others(text: &Value, live: &AnyObject) -> Vec<String> {
    let is_tool = |entry: &&Value| entry["subresource"].is_null() && entry["manager"] != "kube-controller-manager";
    let entries = managers::entries(&live.json).filter(is_tool);
    let mut fields: Vec<_> = entries.flat_map(|entry| Fields::of_entry(entry).absent_from(text, &live.json)).collect();
    fields.retain(|field| {
        let name = pointer::keys(field).pop().unwrap_or_default();
        let is_kept_by_a_program = is_ranchers_annotation(&name) || BOOKKEEPING.iter().any(|it| name.starts_with(it));
        !is_kept_by_a_program && !DEFAULTED.contains(&name.as_str()) && live.json.pointer(field) != Some(&json!({}))
    });
    fields.sort();
    fields.dedup();
    fields
}

/// All manifests share one field manager, so an apply would remove what an earlier resource has set and `text` lacks.
/// This patch gives those fields to a manager of another name. `None` if there are none.
pub fn disowning_patch(text: &Value, live: &AnyObject) -> Option<Value> {
    let mut entries: Vec<_> = managers::entries(&live.json).cloned().collect();
    let ours = entries.iter_mut().find(|entry| managers::is_apply_of(entry, FIELD_MANAGER))?;
    if Fields::of_entry(ours).absent_from(text, &live.json).iter().all(|field| field.contains("/rancherapps~1")) {
        return None;
    }
    let version = &live.metadata.resource_version;
    ours["manager"] = format!("{FIELD_MANAGER}-before-{version}").into();
    Some(json!({"metadata": {"resourceVersion": version, "managedFields": entries}}))
}
