//! The agents on the clusters.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::controller::Controller;
use super::deployment::{Content, Deployment};
use super::render::Rendered;
use super::store::uid;
use super::{FleetStep, Place, resources};
use crate::kube::{annotation, name, text};
use crate::world::lock;

impl Controller {
    pub async fn run_agents(&mut self, bundle: &Value) -> Result<()> {
        let Some(mut rollout) = self.rollouts.remove(uid(bundle)) else { return Ok(()) };
        let mut result = Ok(());
        for deployment in rollout.deployments.values_mut() {
            if self.run_agent(bundle, deployment).await {
                rollout.has_new_report = true;
                result = result.and(deployment.write_status(&self.world.kube).await);
            }
        }
        self.rollouts.insert(uid(bundle).to_owned(), rollout);
        result
    }

    /// Tells whether the agent has something new to report.
    async fn run_agent(&mut self, bundle: &Value, deployment: &mut Deployment) -> bool {
        let place = (deployment.cluster_id.clone(), name(bundle).to_owned());
        let (is_offline, edit) = {
            let shared = lock(&self.shared);
            (shared.offline.contains(&deployment.cluster_id), shared.edits.get(&place).cloned())
        };
        let Some(content) = deployment.promoted.clone().filter(|_| !is_offline) else { return false };
        // This holds even if a later spec has failed and left its objects.
        if content.id == deployment.applied {
            let has_news = deployment.error.is_some() || deployment.modified != edit;
            (deployment.error, deployment.modified, deployment.attempt) = (None, edit, String::new());
            return has_news;
        }
        let secret = text(bundle, "/spec/helmOpOptions/helmOpSecretName");
        let attempt = format!("{} {secret}", content.id);
        // The conflict with an edit shows in the agent's log only.
        if attempt == deployment.attempt || (edit.is_some() && content.spec["helm"]["force"] != true) {
            return false;
        }
        let work = format!("{} {} {attempt} {}", uid(bundle), deployment.cluster, deployment.attempts);
        if !self.steps.has_ended(FleetStep::Helm, work) {
            let is_first_look = deployment.attempts == 0 && deployment.error.is_none();
            let Some(error) = passing_error(&content, secret).filter(|_| is_first_look) else { return false };
            deployment.error = Some(error);
            return true;
        }
        if !self.rendered.contains_key(&attempt) {
            let rendered = self.render(bundle, &content.spec).await.map_err(|error| format!("{error:#}"));
            self.rendered.insert(attempt.clone(), Arc::new(rendered));
        }
        let rendered = self.rendered[&attempt].clone();
        if rendered.iter().any(|rendered| self.has_held_hook(rendered)) {
            return false;
        }
        (deployment.attempt, deployment.attempts) = (attempt, deployment.attempts + 1);
        *lock(&self.shared).helm_runs.entry(place.clone()).or_default() += 1;
        match rendered.as_ref().as_ref().map_err(Clone::clone).and_then(|rendered| self.install(place, rendered)) {
            Ok(objects) => {
                deployment.unready_objects = objects.iter().filter_map(unready).collect();
                deployment.ready = deployment.unready_objects.is_empty();
                deployment.resources =
                    objects.iter().map(|object| resources::reference(object, &content.spec)).collect();
                deployment.applied.clone_from(&content.id);
                (deployment.error, deployment.final_error, deployment.modified) = (None, None, None);
            }
            Err(error) if error.contains("YAML parse error") => {
                deployment.applied.clone_from(&content.id);
                (deployment.ready, deployment.error) = (false, None);
                deployment.final_error = Some(format!("not installed: {error}"));
            }
            Err(error) => deployment.error = Some(error),
        }
        true
    }

    fn has_held_hook(&self, rendered: &Rendered) -> bool {
        let mut holds = rendered.hooks.iter().filter_map(|hook| annotation(hook, "sandbox/hold"));
        holds.any(|hold| !hold.is_empty() && !self.world.released_holds.borrow().contains(hold))
    }

    /// Returns the release's objects. A hook that fails after them leaves them on the cluster.
    fn install<'a>(&self, place: Place, rendered: &'a Rendered) -> Result<&'a [Value], String> {
        let mut shared = lock(&self.shared);
        let action = if shared.installed.contains_key(&place) { "upgrade" } else { "install" };
        let run_hooks = |when: &str| {
            let event = format!("{when}-{action}");
            let fails = |hook: &&Value| {
                annotation(hook, "helm.sh/hook") == Some(&event) && annotation(hook, "sandbox/outcome") == Some("fail")
            };
            let Some(hook) = rendered.hooks.iter().find(fails) else { return Ok(()) };
            let start = if action == "install" { format!("failed {event}") } else { format!("{event} hooks failed") };
            Err(format!("{start}: resource Job/{} not ready. status: Failed, message: Job Failed.", name(hook)))
        };
        run_hooks("pre")?;
        shared.edits.remove(&place);
        shared.installed.insert(place, rendered.release.clone());
        run_hooks("post")?;
        Ok(&rendered.release.objects)
    }

    /// An agent uninstalls after its deployment has gone, and reports that nowhere.
    pub fn uninstall_orphans(&self) {
        let bundles = self.bundles.all();
        let mut wanted = BTreeSet::new();
        for bundle in &bundles {
            let deployments =
                self.rollouts.get(uid(bundle)).into_iter().flat_map(|rollout| rollout.deployments.values());
            wanted.extend(deployments.map(|deployment| (deployment.cluster_id.as_str(), name(bundle))));
        }
        let shared = &mut *lock(&self.shared);
        shared.installed.retain(|(cluster, bundle), release| {
            let stays = release.keep_resources
                || shared.offline.contains(cluster)
                || wanted.contains(&(cluster.as_str(), bundle.as_str()));
            if !stays {
                *shared.uninstalls.entry((cluster.clone(), bundle.clone())).or_default() += 1;
            }
            stays
        });
    }
}

/// What a healthy first install reports until the agent's cache has caught up.
fn passing_error(content: &Content, secret: &str) -> Option<String> {
    if content.spec["resources"].is_array() {
        return Some(format!("contents.fleet.cattle.io {:?} not found", content.id));
    }
    (!secret.is_empty()).then(|| format!("secrets {secret:?} not found"))
}

fn unready(object: &Value) -> Option<Value> {
    let summary = json!({"state": "in-progress", "transitioning": true, "message": ["Available: 0/1"]});
    (annotation(object, "sandbox/ready") == Some("false"))
        .then(|| json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": name(object), "summary": summary}))
}
