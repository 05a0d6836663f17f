//! The quotas of the project `p-default`, as Rancher passes them on to its namespaces.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::projects::{condition, with_condition};
use crate::Sandbox;
use crate::kube::client::Client;
use crate::kube::seed::PROJECT_ANNOTATION;
use crate::kube::{annotation, elements, name};

const QUOTA: &str = "field.cattle.io/resourceQuota";
const VALIDATED: &str = "ResourceQuotaValidated";
/// Rancher's names and Kubernetes' names, in the order in which Rancher writes them.
const RESOURCES: [(&str, &str); 4] =
    [("pods", "pods"), ("secrets", "secrets"), ("configMaps", "configmaps"), ("limitsCpu", "limits.cpu")];

/// Each is a map from Rancher's name of a resource, such as `secrets` or `limitsCpu`, to a quantity.
#[derive(Clone)]
pub(crate) struct ProjectQuota {
    project: Value,
    namespace_default: Value,
}

impl Sandbox {
    /// Gives the project `p-default` a limit, and a default for each of its namespaces.
    pub fn set_project_quota(&self, project: Value, namespace_default: Value) {
        self.world.state().project_quota = Some(ProjectQuota { project, namespace_default });
    }
}

/// In thousandths.
fn amount(quantity: &Value) -> u64 {
    let text = quantity.as_str().unwrap_or_default();
    text.strip_suffix('m').map_or_else(|| text.parse().map(|whole: u64| whole * 1000), str::parse).unwrap_or(0)
}

fn limits(namespace: &Value) -> Value {
    let quota: Value = serde_json::from_str(annotation(namespace, QUOTA).unwrap_or_default()).unwrap_or_default();
    quota["limit"].clone()
}

/// The namespace's annotations once Rancher has checked its quota. A resource that does not fit gets a limit of zero.
pub(super) async fn reconcile(kube: &Client, quota: &ProjectQuota, namespace: &Value) -> Result<Value> {
    let (own, all) = (limits(namespace), kube.get("/api/v1/namespaces").await?);
    let counts = |other: &&Value| {
        name(other) != name(namespace)
            && annotation(other, PROJECT_ANNOTATION) == annotation(namespace, PROJECT_ANNOTATION)
            && condition(other, VALIDATED).is_some_and(|validated| validated["Status"] == "True")
    };
    let others: Vec<_> = elements(&all["items"]).iter().filter(counts).map(limits).collect();
    let (mut written, mut hard, mut exceeded) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for (key, resource) in RESOURCES.into_iter().filter(|(key, _)| quota.project[key].is_string()) {
        let limit = own.get(key).unwrap_or(&quota.namespace_default[key]);
        let total = amount(limit) + others.iter().map(|other| amount(&other[key])).sum::<u64>();
        let fits = total <= amount(&quota.project[key]);
        written.push(format!("{key:?}:{limit}"));
        hard.insert(resource, if fits { limit.clone() } else { json!("0") });
        exceeded.extend((!fits).then(|| (resource, format!("{resource}={}", total as f64 / 1000.0))));
    }
    let object =
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "default"}, "spec": {"hard": hard}});
    kube.apply(&format!("/api/v1/namespaces/{}/resourcequotas/default", name(namespace)), &object).await?;

    let error =
        format!("Resource quota [{}] exceeds project limit", Vec::from_iter(exceeded.values().cloned()).join(","));
    let mut annotations = with_condition(namespace, VALIDATED, (!exceeded.is_empty()).then_some(&error));
    annotations[QUOTA] = json!(format!("{{\"limit\":{{{}}}}}", written.join(",")));
    annotations["field.cattle.io/resourceQuotaProjectId"] = json!(annotation(namespace, PROJECT_ANNOTATION));
    Ok(annotations)
}
