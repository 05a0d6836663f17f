//! The agents on the clusters.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;
use tokio::task::JoinHandle;

use super::controller::Controller;
use super::deployment::{Content, Deployment};
use super::helm::{Helm, Outcome, Task};
use super::monitor::{self, Report};
use super::store::uid;
use super::{FleetStep, Installed, Place};
use crate::kube::{name, text};
use crate::world::lock;

/// The pause doubles. Fleet begins with 5 ms, which would keep the machine busy with Helm.
const FIRST_RETRY: Duration = Duration::from_secs(3);
const MONITORING: Duration = Duration::from_millis(700);
/// An agent takes a Helm error with one of these texts for final, and does not try again.
const FINAL_ERRORS: [&str; 9] = [
    "timed out waiting for the condition",
    "error validating data",
    "chart requires kubeVersion",
    "annotation validation error",
    "has been rolled back due to atomic being set",
    "YAML parse error",
    "unknown field",
    "Forbidden: updates to",
    "Forbidden: spec is immutable after creation",
];
/// Fleet takes this for a conflict between two writes of its own, and reports it nowhere.
const APPLY_CONFLICT: &str = "conflict occurred while applying object";

/// A Bundle on one API server. The clusters that share a server also share each run of Helm.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Site {
    /// The id of a cluster that has its own server.
    separate_cluster: Option<String>,
    bundle: String,
}

/// Helm's work at one [`Site`].
#[derive(Default)]
pub struct Release {
    running: Option<(String, JoinHandle<Outcome>)>,
    finished: Option<Arc<Run>>,
    uninstalling: Option<JoinHandle<Result<()>>>,
    report: Option<(Instant, Arc<Report>)>,
}

pub struct Run {
    /// The deployment ID and the name of the credentials.
    attempt: String,
    outcome: Outcome,
    retry_pause: Duration,
    ended: Instant,
}

impl Release {
    async fn collect(&mut self) {
        if let Some((attempt, task)) = self.running.take_if(|(_, task)| task.is_finished())
            && let Ok(outcome) = task.await
        {
            let earlier = self.finished.as_ref().filter(|earlier| earlier.attempt == attempt);
            let retry_pause = earlier.map_or(FIRST_RETRY, |earlier| 2 * earlier.retry_pause);
            self.finished = Some(Arc::new(Run { attempt, outcome, retry_pause, ended: Instant::now() }));
            self.report = None;
        }
    }
}

impl Controller {
    fn site(&self, (cluster, bundle): &Place) -> Site {
        let is_separate = self.world.state().separate_clusters.contains_key(cluster);
        Site { separate_cluster: is_separate.then(|| cluster.clone()), bundle: bundle.clone() }
    }

    fn helm(&self, site: &Site) -> Helm {
        let own = |id| self.world.state().separate_clusters.get(id).and_then(Weak::upgrade);
        Helm {
            fleet: self.version,
            cluster: site.separate_cluster.as_ref().and_then(own).unwrap_or(self.world.clone()),
        }
    }

    pub async fn run_agents(&mut self, bundle: &Arc<Value>) -> Result<()> {
        let Some(mut rollout) = self.rollouts.remove(uid(bundle)) else { return Ok(()) };
        let mut result = Ok(());
        for deployment in rollout.deployments.values_mut() {
            let before = deployment.status();
            result = result.and(self.run_agent(bundle, deployment).await);
            if deployment.status() != before {
                rollout.has_new_report = true;
                result = result.and(deployment.write_status(&self.world.kube).await);
            }
        }
        self.rollouts.insert(uid(bundle).to_owned(), rollout);
        result
    }

    async fn run_agent(&mut self, bundle: &Arc<Value>, deployment: &mut Deployment) -> Result<()> {
        let place = (deployment.cluster_id.clone(), name(bundle).to_owned());
        let is_offline = lock(&self.shared).offline.contains(&deployment.cluster_id);
        let Some(content) = deployment.promoted.clone().filter(|_| !is_offline) else { return Ok(()) };
        // This holds even if a later spec has failed and left its objects.
        if content.id == deployment.applied {
            deployment.error = None;
        } else if let Some(run) = self.deploy(&place, bundle, &content, deployment).await {
            self.take_result(&place, &content, run, deployment);
        }
        if content.id == deployment.applied && deployment.final_error.is_none() {
            deployment.report = self.monitor(&place, deployment.release.as_deref()).await?;
            deployment.ready = deployment.report.unready.is_empty();
        }
        Ok(())
    }

    /// Starts Helm when that is due. Returns a run whose result the deployment does not have yet.
    async fn deploy(
        &mut self,
        place: &Place,
        bundle: &Arc<Value>,
        content: &Content,
        deployment: &mut Deployment,
    ) -> Option<Arc<Run>> {
        let secret = text(bundle, "/spec/helmOpOptions/helmOpSecretName");
        let attempt = format!("{} {secret}", content.id);
        if !self.steps.has_ended(FleetStep::Helm, format!("{} {} {attempt}", uid(bundle), deployment.cluster)) {
            if deployment.last_run.is_none() {
                deployment.error = passing_error(content, secret);
            }
            return None;
        }
        let site = self.site(place);
        let helm = self.helm(&site);
        let release = self.releases.entry(site).or_default();
        release.collect().await;
        if let Some(run) = release.finished.as_ref().filter(|run| run.attempt == attempt) {
            if !deployment.last_run.as_ref().is_some_and(|last| Arc::ptr_eq(last, run)) {
                return Some(run.clone());
            }
            if run.ended.elapsed() < run.retry_pause {
                return None;
            }
        }
        if release.running.is_none() && release.uninstalling.is_none() {
            let task = Task { upstream: self.world.clone(), bundle: bundle.clone(), options: content.spec.clone() };
            release.running = Some((attempt, tokio::spawn(helm.deploy(task))));
        }
        None
    }

    fn take_result(&self, place: &Place, content: &Content, run: Arc<Run>, deployment: &mut Deployment) {
        let mut shared = lock(&self.shared);
        if deployment.last_run.as_ref().is_none_or(|last| last.attempt != run.attempt) {
            *shared.helm_runs.entry(place.clone()).or_default() += 1;
        }
        shared.installed.extend(run.outcome.release.clone().map(|release| (place.clone(), release)));
        match &run.outcome.error {
            None => {
                deployment.applied.clone_from(&content.id);
                deployment.release.clone_from(&run.outcome.release);
                (deployment.error, deployment.final_error) = (None, None);
            }
            Some(error) if error.contains(APPLY_CONFLICT) => deployment.error = None,
            Some(error) if FINAL_ERRORS.iter().any(|sign| error.contains(sign)) => {
                deployment.applied.clone_from(&content.id);
                (deployment.ready, deployment.error) = (false, None);
                deployment.final_error = Some(format!("not installed: {error}"));
            }
            Some(error) => deployment.error = Some(error.clone()),
        }
        deployment.last_run = Some(run);
    }

    async fn monitor(&mut self, place: &Place, installed: Option<&Installed>) -> Result<Arc<Report>> {
        let site = self.site(place);
        let kube = self.helm(&site).cluster.kube.clone();
        let release = self.releases.entry(site).or_default();
        if let Some((_, report)) = release.report.as_ref().filter(|(at, _)| at.elapsed() < MONITORING) {
            return Ok(report.clone());
        }
        let newest = release.finished.as_ref().filter(|run| run.outcome.error.is_none());
        // A cluster that shares its server may be behind the one that last ran Helm there.
        let Some(installed) = newest.and_then(|run| run.outcome.release.as_deref()).or(installed) else {
            return Ok(Arc::default());
        };
        let report = Arc::new(monitor::report(&kube, &mut self.kinds, installed).await?);
        release.report = Some((Instant::now(), report.clone()));
        Ok(report)
    }

    /// An agent uninstalls after its deployment has gone, and reports that nowhere.
    pub async fn uninstall_orphans(&mut self) {
        let mut wanted = BTreeSet::new();
        for bundle in self.bundles.all() {
            let deployments =
                self.rollouts.get(uid(&bundle)).into_iter().flat_map(|rollout| rollout.deployments.values());
            wanted.extend(deployments.map(|deployment| (deployment.cluster_id.clone(), name(&bundle).to_owned())));
        }
        let mut in_use: Vec<_> = wanted.iter().cloned().collect();
        let mut orphans = Vec::new();
        {
            let shared = lock(&self.shared);
            for place in shared.installed.keys().filter(|place| !wanted.contains(*place)) {
                let waits = shared.offline.contains(&place.0) || shared.held.contains(&FleetStep::Uninstall);
                if waits { in_use.push(place.clone()) } else { orphans.push(place.clone()) }
            }
        }
        let in_use: HashSet<_> = in_use.iter().map(|place| self.site(place)).collect();
        for site in self.releases.keys().cloned().collect::<Vec<_>>() {
            self.uninstall(&site, in_use.contains(&site)).await;
        }
        let is_idle = orphans.is_empty() && self.releases.keys().all(|site| in_use.contains(site));
        lock(&self.shared).idle_passes += usize::from(is_idle);
        for place in orphans {
            let site = self.site(&place);
            if in_use.contains(&site) || !self.releases.contains_key(&site) {
                let mut shared = lock(&self.shared);
                if shared.installed.remove(&place).is_some_and(|release| !release.keeps_resources()) {
                    *shared.uninstalls.entry(place).or_default() += 1;
                }
            }
        }
    }

    /// Forgets the site once its uninstall has ended.
    async fn uninstall(&mut self, site: &Site, is_in_use: bool) {
        let helm = self.helm(site);
        let Some(release) = self.releases.get_mut(site) else { return };
        release.collect().await;
        if release.uninstalling.as_ref().is_some_and(JoinHandle::is_finished) {
            self.releases.remove(site);
        } else if !is_in_use && release.running.is_none() && release.uninstalling.is_none() {
            match release.finished.take().and_then(|run| run.outcome.release.clone()) {
                Some(installed) => {
                    release.uninstalling = Some(tokio::spawn(helm.uninstall(site.bundle.clone(), installed)));
                }
                None => drop(self.releases.remove(site)),
            }
        }
    }
}

/// What a healthy first install reports until the agent's cache has caught up.
fn passing_error(content: &Content, secret: &str) -> Option<String> {
    if content.spec["resources"].is_array() {
        return Some(format!("contents.fleet.cattle.io {:?} not found", content.id));
    }
    (!secret.is_empty()).then(|| format!("secrets {secret:?} not found"))
}
