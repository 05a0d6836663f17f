//! Whether an object is healthy, by the conventions of kstatus and a rule for each built-in kind that needs one.
//!
//! Two rules are stricter than kstatus: a Job must complete, and a load balancer must have an address.

use std::sync::Mutex;

use async_trait::async_trait;

use crate::object::ObjectRef;
use crate::rancher::fleet::GROUP as FLEET;
use crate::rancher::kube::{Condition, Conditions};
use crate::rancher::objects::{AnyObject, Collection};
use crate::rancher::{ApiError, ClusterApi, Optional};
use crate::shared::lock;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// Not ready yet, and why.
    Pending(String),
    /// Its controller has given up, and why.
    Failed(String),
}

impl Health {
    /// Why the object is not ready, in words that follow its name and a colon.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Ready => None,
            Self::Pending(why) | Self::Failed(why) => Some(why),
        }
    }
}

/// Whether objects of this kind are ready as soon as they exist, so that reading them says nothing.
pub fn is_always_ready(object: &ObjectRef) -> bool {
    match object.group() {
        "" => matches!(
            object.kind.as_str(),
            "ConfigMap" | "Secret" | "ServiceAccount" | "Endpoints" | "LimitRange" | "ResourceQuota"
        ),
        "batch" => object.kind == "CronJob",
        "rbac.authorization.k8s.io"
        | "admissionregistration.k8s.io"
        | "networking.k8s.io"
        | "scheduling.k8s.io"
        | "storage.k8s.io"
        | "autoscaling"
        | "policy" => true,
        _ => false,
    }
}

/// Whether this is a custom resource with no status. That counts as ready, but its controller may be about to write
/// one.
pub fn may_yet_report(object: &AnyObject) -> bool {
    let reference = object.reference();
    let is_custom = reference.group().contains('.') && !is_always_ready(&reference);
    is_custom && object.json["status"].as_object().is_none_or(|status| status.is_empty())
}

/// The rule of a higher layer for kinds whose health shows only in other objects. One instance serves one wait.
#[async_trait]
pub trait HealthRule: Send + Sync {
    /// `None` for an object that the rule is not about.
    async fn health(&self, api: ClusterApi<'_>, object: &AnyObject) -> Result<Option<Health>, ApiError>;
}

/// The rules that the provider has registered for this run.
#[derive(Default)]
pub struct HealthRules(Mutex<Vec<NewRule>>);

type NewRule = fn() -> Box<dyn HealthRule>;

impl HealthRules {
    pub fn register<Rule: HealthRule + Default + 'static>(&self) {
        lock(&self.0).push(|| Box::new(Rule::default()));
    }

    pub fn for_one_wait(&self) -> HealthCheck {
        HealthCheck(lock(&self.0).iter().map(|new| new()).collect())
    }
}

pub struct HealthCheck(Vec<Box<dyn HealthRule>>);

impl HealthCheck {
    pub async fn of(&self, api: ClusterApi<'_>, object: &AnyObject) -> Result<Health, ApiError> {
        for rule in &self.0 {
            if let Some(health) = rule.health(api, object).await? {
                return Ok(health);
            }
        }
        Ok(if awaits_first_pod(api, object).await? { Health::Ready } else { health(object) })
    }
}

/// Whether this is a claim that gets its volume only when a pod needs it, and none does so far.
async fn awaits_first_pod(api: ClusterApi<'_>, claim: &AnyObject) -> Result<bool, ApiError> {
    let class = claim.text("/spec/storageClassName");
    let is_unused = claim.reference().is("", "PersistentVolumeClaim")
        && claim.text("/status/phase") == "Pending"
        && claim.text("/spec/volumeName").is_empty()
        && claim.metadata.deletion_timestamp.is_none()
        && !claim.metadata.annotations.contains_key("volume.kubernetes.io/selected-node");
    if !is_unused || class.is_empty() {
        return Ok(false);
    }
    let class = Collection::new("storage.k8s.io/v1", "StorageClass", "storageclasses", "").member(class);
    let class = api.object(&class).await.if_permitted()?.flatten();
    Ok(class.is_some_and(|class| class.text("/volumeBindingMode") == "WaitForFirstConsumer"))
}

/// What the object itself shows.
pub fn health(object: &AnyObject) -> Health {
    if object.metadata.deletion_timestamp.is_some() {
        return pending("it is being deleted");
    }
    let reference = object.reference();
    if is_always_ready(&reference) {
        return Health::Ready;
    }
    let observed = object.number("/status/observedGeneration");
    let is_workload = reference.group() == "apps";
    if observed.map_or(is_workload, |observed| observed < object.metadata.generation) {
        return pending(NOT_OBSERVED);
    }
    let conditions = object.conditions();
    match (reference.group(), reference.kind.as_str()) {
        ("apps", "Deployment") => deployment(object, &conditions),
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps", "DaemonSet") => daemon_set(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => {
            enough(count(object, "availableReplicas"), replicas(object), "replicas are available")
        }
        ("batch", "Job") => job(object, &conditions),
        ("", "Pod") => pod(object, &conditions),
        ("", "PersistentVolumeClaim") => claim(object),
        ("", "Service") => service(object),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(&conditions),
        ("apiregistration.k8s.io", "APIService") => required(&conditions, "Available"),
        // The message of that condition can hold a Secret's data.
        (FLEET, _) if conditions.is("Ready", "False") => pending("Fleet says that it is not ready"),
        (FLEET, _) => Health::Ready,
        _ => conventional(object, &conditions),
    }
}

const NOT_OBSERVED: &str = "its controller has not seen the latest change yet";

fn pending(why: &str) -> Health {
    Health::Pending(why.to_owned())
}

fn count(object: &AnyObject, field: &str) -> i64 {
    object.json["status"][field].as_i64().unwrap_or(0)
}

fn replicas(object: &AnyObject) -> i64 {
    object.number("/spec/replicas").unwrap_or(1)
}

fn enough(found: i64, wanted: i64, what: &str) -> Health {
    if found < wanted { Health::Pending(format!("{found} of {wanted} {what}")) } else { Health::Ready }
}

fn first_unready(checks: impl IntoIterator<Item = Health>) -> Health {
    checks.into_iter().find(|check| *check != Health::Ready).unwrap_or(Health::Ready)
}

fn with_status<'a>(conditions: &'a Conditions, name: &str, status: &str) -> Option<&'a Condition> {
    conditions.get(name).filter(|condition| condition.status == status)
}

fn describe(condition: &Condition) -> String {
    let Condition { name, status, reason, message, .. } = condition;
    let mut text = format!("{name} is {status}");
    if !reason.is_empty() {
        text += &format!(" ({reason})");
    }
    if !message.is_empty() {
        text += &format!(": {message}");
    }
    text
}

fn required(conditions: &Conditions, name: &str) -> Health {
    match conditions.get(name) {
        Some(condition) if condition.status == "True" => Health::Ready,
        Some(condition) => Health::Pending(describe(condition)),
        None => Health::Pending(format!("it has no {name} condition yet")),
    }
}

fn deployment(object: &AnyObject, conditions: &Conditions) -> Health {
    if object.json["spec"]["paused"] == true {
        return Health::Ready;
    }
    let wanted = replicas(object);
    let updated = count(object, "updatedReplicas");
    let old = count(object, "replicas").saturating_sub(updated);
    let rollout = first_unready([
        enough(count(object, "availableReplicas"), wanted, "replicas are available"),
        enough(updated, wanted, "replicas are updated"),
        if old > 0 { pending("its old replicas have not been replaced yet") } else { Health::Ready },
    ]);
    let gave_up = conditions.get("Progressing").is_some_and(|found| found.reason == "ProgressDeadlineExceeded");
    match rollout {
        Health::Pending(why) if gave_up => Health::Failed(format!("{why}, and its progress deadline has passed")),
        other => other,
    }
}

fn stateful_set(object: &AnyObject) -> Health {
    let wanted = replicas(object);
    let to_update = match object.text("/spec/updateStrategy/type") {
        "OnDelete" => 0,
        _ => wanted.saturating_sub(object.number("/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0)),
    };
    first_unready([
        enough(count(object, "readyReplicas"), wanted, "replicas are ready"),
        enough(count(object, "updatedReplicas"), to_update, "replicas are updated"),
        if count(object, "replicas") > wanted { pending("it is scaling down") } else { Health::Ready },
    ])
}

fn daemon_set(object: &AnyObject) -> Health {
    let wanted = count(object, "desiredNumberScheduled");
    let to_update = if object.text("/spec/updateStrategy/type") == "OnDelete" { 0 } else { wanted };
    first_unready([
        enough(count(object, "numberAvailable"), wanted, "pods are available"),
        enough(count(object, "updatedNumberScheduled"), to_update, "pods are updated"),
    ])
}

fn job(object: &AnyObject, conditions: &Conditions) -> Health {
    if let Some(failed) = with_status(conditions, "Failed", "True") {
        return Health::Failed(format!("it failed ({})", failed.reason));
    }
    if conditions.is("Complete", "True") || object.json["spec"]["suspend"] == true {
        return Health::Ready;
    }
    pending("it has not completed")
}

/// Whether this is a Job that has completed or failed.
pub fn has_ended(object: &AnyObject) -> bool {
    object.reference().is("batch", "Job")
        && ["Complete", "Failed"].iter().any(|end| object.conditions().is(end, "True"))
}

fn pod(object: &AnyObject, conditions: &Conditions) -> Health {
    match object.text("/status/phase") {
        "Succeeded" => Health::Ready,
        "Failed" => Health::Failed("it failed".to_owned()),
        _ if conditions.is("Ready", "True") => Health::Ready,
        _ => pending("it is not ready"),
    }
}

fn claim(object: &AnyObject) -> Health {
    match object.text("/status/phase") {
        "Bound" => Health::Ready,
        "Lost" => Health::Failed("its volume is lost".to_owned()),
        _ => pending("it is not bound to a volume"),
    }
}

fn service(object: &AnyObject) -> Health {
    let has_address =
        !object.items("/status/loadBalancer/ingress").is_empty() || !object.items("/spec/externalIPs").is_empty();
    if object.text("/spec/type") == "LoadBalancer" && !has_address {
        return pending("its load balancer has no address");
    }
    Health::Ready
}

fn definition(conditions: &Conditions) -> Health {
    match with_status(conditions, "NamesAccepted", "False") {
        Some(refused) => Health::Failed(describe(refused)),
        None => required(conditions, "Established"),
    }
}

/// Conditions that must not be false. Their controllers keep trying, so they are not final.
const STEPS: [&str; 3] = ["Accepted", "Programmed", "Synced"];

/// For custom resources. One that reports none of the usual conditions is ready.
fn conventional(object: &AnyObject, conditions: &Conditions) -> Health {
    let is_outdated = |name| {
        let observed = conditions.get(name).and_then(|condition| condition.observed_generation);
        observed.is_some_and(|observed| observed < object.metadata.generation)
    };
    if ["Ready", "Stalled", "Failed"].into_iter().chain(STEPS).any(is_outdated) {
        return pending(NOT_OBSERVED);
    }
    if let Some(stalled) = with_status(conditions, "Stalled", "True") {
        return Health::Failed(describe(stalled));
    }
    if let Some(reconciling) = with_status(conditions, "Reconciling", "True") {
        return Health::Pending(describe(reconciling));
    }
    // A route of the Gateway API has conditions for each of its parents.
    let of_parent = |parent: &serde_json::Value| serde_json::from_value(parent["conditions"].clone()).ok();
    let of_parents: Vec<Conditions> = object.items("/status/parents").iter().filter_map(of_parent).collect();
    for conditions in of_parents.iter().chain([conditions]) {
        let unmet = STEPS.into_iter().find_map(|name| with_status(conditions, name, "False"));
        if let Some(fault) = with_status(conditions, "Failed", "True").or(unmet) {
            return Health::Pending(describe(fault));
        }
    }
    let summary = ["Ready", "Available"].into_iter().find(|name| conditions.get(name).is_some());
    summary.map_or(Health::Ready, |name| required(conditions, name))
}

#[cfg(test)]
mod tests;
