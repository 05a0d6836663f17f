//! Rancher's rules for namespaces, and the keys that it keeps on objects.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::kube::{Metadata, PROJECT_ANNOTATION, project_of};
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Cause, Failure, Pending, Waiter};

pub const QUOTA: &str = "field.cattle.io/resourceQuota";
const CONTAINER_LIMITS: &str = "field.cattle.io/containerDefaultResourceLimit";
const STATUS: &str = "cattle.io/status";
/// Rancher takes about two seconds. Nothing says which quota its verdict is about, and the verdict may stay the same.
const VERDICT_TIME: Duration = Duration::from_secs(6);

/// Whether Rancher writes this annotation by itself.
pub fn is_ranchers_annotation(key: &str) -> bool {
    [STATUS, "field.cattle.io/publicEndpoints", "field.cattle.io/resourceQuotaProjectId"].contains(&key)
        || key.starts_with("lifecycle.cattle.io/")
}

/// Removes the annotations that Rancher writes, and the label that it copies from one.
pub fn remove_ranchers_keys(body: &mut Value) {
    let has_project = body["metadata"]["annotations"][PROJECT_ANNOTATION].is_string();
    if let Some(Value::Object(annotations)) = body.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| !is_ranchers_annotation(key));
    }
    if let Some(Value::Object(labels)) = body.pointer_mut("/metadata/labels").filter(|_| has_project) {
        labels.remove(PROJECT_ANNOTATION);
    }
}

/// Whether `live` is what Rancher makes of the annotation `wanted`: it orders the keys, and adds the project's defaults.
pub fn is_rewritten(key: &str, wanted: &str, live: &str) -> bool {
    fn is_in(wanted: &Value, live: &Value) -> bool {
        wanted
            .as_object()
            .map_or(wanted == live, |members| members.iter().all(|(key, member)| is_in(member, &live[key])))
    }
    let parse = |text| serde_json::from_str::<Value>(text).ok();
    [QUOTA, CONTAINER_LIMITS].contains(&key)
        && parse(wanted).zip(parse(live)).is_some_and(|(it, live)| is_in(&it, &live))
}

/// Rancher's webhook answers a wrong form of these with an error that looks like an outage.
pub fn check_annotation(key: &str, value: &str) -> Result<(), String> {
    let is_project = |(cluster, project): (&str, &str)| !cluster.is_empty() && !project.is_empty();
    match key {
        _ if value.is_empty() => Ok(()),
        PROJECT_ANNOTATION if !value.split_once(':').is_some_and(is_project) => {
            Err(format!("the annotation {key} must have the form CLUSTER:PROJECT, such as local:p-abcde"))
        }
        QUOTA | CONTAINER_LIMITS if serde_json::from_str::<Value>(value).is_err() => {
            Err(format!("the annotation {key} must be JSON; write it with `jsonencode`"))
        }
        _ => Ok(()),
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "Rancher has rejected the quota of the namespace {namespace}, in the project {project}: {reason}.\n\nThe namespace now \
     has a limit of zero for what does not fit. Increase the project's quota, or give the namespace a smaller one in \
     its annotation `{QUOTA}`."
)]
pub struct QuotaRejected {
    namespace: String,
    project: String,
    reason: String,
}

impl Cause for QuotaRejected {}

impl Reportable for QuotaRejected {
    fn headline(&self) -> Headline {
        headline!("Quota does not fit the project")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "PascalCase")]
struct Condition {
    r#type: String,
    status: String,
    message: String,
    last_update_time: String,
}

fn condition(namespace: &Metadata, name: &str) -> Option<Condition> {
    let status: Status = serde_json::from_str(namespace.annotations.get(STATUS)?).ok()?;
    status.conditions.into_iter().find(|condition| condition.r#type == name)
}

fn verdict(namespace: &Metadata) -> Option<Condition> {
    condition(namespace, "ResourceQuotaValidated")
}

/// Whether Rancher has yet to look at the quota of `now`. `before` is the namespace before the last write.
fn awaits_verdict(now: &Metadata, before: Option<&Metadata>) -> bool {
    let is_changed = |before: &Metadata| {
        let quota = |of: &Metadata| serde_json::from_str::<Value>(of.annotations.get(QUOTA)?).ok();
        quota(now) != quota(before) || (quota(now).is_some() && project_of(now) != project_of(before))
    };
    !project_of(now).is_empty()
        && (condition(now, "ResourceQuotaInit").is_none()
            || before.is_some_and(|before| is_changed(before) && verdict(before) == verdict(now)))
}

/// Fails if the namespace's project has no room for its quota. Rancher takes the write, and says so only later.
pub async fn until_quota_fits(waiter: &Waiter, name: &str, before: Option<&Metadata>) -> Result<(), Failure> {
    let started = Instant::now();
    let observe = || async {
        // A member gets the right to read a new namespace at about the time of the verdict.
        let found = waiter.api().namespace(name).await.none_on(&[ErrorKind::Forbidden])?;
        let is_open = found.as_ref().is_none_or(|now| now.as_ref().is_some_and(|now| awaits_verdict(now, before)));
        if is_open && started.elapsed() < VERDICT_TIME {
            return Pending::expected("Rancher has not checked its quota yet").not_ready();
        }
        let Some(now) = found.flatten().filter(|now| !project_of(now).is_empty()) else { return Ok(()) };
        let Some(rejection) = verdict(&now).filter(|verdict| verdict.status == "False") else { return Ok(()) };
        Err(QuotaRejected { namespace: name.to_owned(), project: project_of(&now), reason: rejection.message }.into())
    };
    waiter.until(format!("namespace {name}"), observe).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_is_compared_in_the_keys_that_the_user_gave() {
        let live = r#"{"limit":{"secrets":"5","pods":"3"}}"#;
        assert!(is_rewritten(QUOTA, r#"{"limit": {"pods": "3"}}"#, live));
        assert!(!is_rewritten(QUOTA, r#"{"limit": {"pods": "4"}}"#, live) && !is_rewritten("other", live, live));
    }
}
