//! The controller of Bundles.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::FleetStep;
use super::controller::{Controller, Rollout};
use super::deployment::{Deployment, summary};
use super::parents::condition;
use super::rollout::{self, Target};
use super::store::{generation, is_terminating, uid};
use crate::kube::{name, namespace};

const PASSING_ERROR: &str =
    "targeting error: hash mismatch between secret and bundledeployment: actual 1 != expected 2";

impl Rollout {
    fn of(&self, target: &Target) -> Option<&Deployment> {
        self.deployments.get(name(&target.cluster))
    }

    fn is_up_to_date(&self, target: &Target) -> bool {
        self.of(target).is_some_and(|found| found.is_available() && found.applied == target.content.id)
    }

    fn unavailable<'a>(&self, targets: impl Iterator<Item = &'a Target>) -> usize {
        targets.filter(|target| self.of(target).is_some_and(|found| !found.is_available())).count()
    }
}

impl Controller {
    pub async fn reconcile_bundle(&mut self, bundle: &Value) -> Result<()> {
        let mut rollout = self.rollouts.remove(uid(bundle)).unwrap_or_default();
        let result = if is_terminating(bundle) {
            self.delete_bundle(bundle, &mut rollout).await
        } else {
            self.roll_out(bundle, &mut rollout).await
        };
        self.rollouts.insert(uid(bundle).to_owned(), rollout);
        result
    }

    /// No agent is asked, so one that is offline holds nothing up.
    async fn delete_bundle(&mut self, bundle: &Value, rollout: &mut Rollout) -> Result<()> {
        if !self.steps.has_ended(FleetStep::Deletion, uid(bundle).to_owned()) {
            return Ok(());
        }
        for deployment in std::mem::take(&mut rollout.deployments).values() {
            deployment.delete(&self.world.kube).await?;
        }
        self.bundles.drop_finalizers(bundle).await
    }

    /// Keeps the old counts and the old `observedGeneration`.
    async fn report_error(&mut self, bundle: &Value, message: &str) -> Result<()> {
        let mut status = bundle["status"].clone();
        status["conditions"] = json!([condition("Ready", Some(message))]);
        self.bundles.set_status(bundle, status).await
    }

    async fn roll_out(&mut self, bundle: &Value, rollout: &mut Rollout) -> Result<()> {
        let values = &bundle["spec"]["helm"]["values"];
        if !self.steps.has_ended(FleetStep::Rollout, format!("{} {}", uid(bundle), generation(bundle))) {
            let has_new_values = rollout.values.as_ref().is_some_and(|old| old != values);
            return if has_new_values { self.report_error(bundle, PASSING_ERROR).await } else { Ok(()) };
        }
        let targets = match rollout::targets(bundle, self.clusters.all(), &self.groups.all()) {
            Ok(targets) => targets,
            Err(error) => return self.report_error(bundle, &format!("targeting error: {error}")).await,
        };
        let limit = bundle["spec"]["rolloutStrategy"]["maxUnavailable"].as_str();
        if let Some(limit) = limit.filter(|limit| !limit.ends_with('%')) {
            let error = format!("invalid maxUnavailable, must be int or percentage (ending with %): {limit}");
            return self.report_error(bundle, &format!("failed to reset bundle status from targets: {error}")).await;
        }
        rollout.values = Some(values.clone());
        let wanted: BTreeSet<_> = targets.iter().map(|target| name(&target.cluster)).collect();
        let dropped: Vec<_> =
            rollout.deployments.keys().filter(|name| !wanted.contains(name.as_str())).cloned().collect();
        for deployment in dropped.iter().filter_map(|name| rollout.deployments.remove(name)).collect::<Vec<_>>() {
            deployment.delete(&self.world.kube).await?;
        }

        // Before Fleet 0.16 the summary is made before the promotion, and not again until an agent reports.
        let before_promotion = self.is_before_0_16().then(|| self.bundle_status(bundle, rollout, &targets));
        let unavailable_partitions = self.promote(bundle, rollout, &targets).await?;
        let is_new = bundle["status"]["observedGeneration"] != generation(bundle)
            || bundle["status"]["summary"]["desiredReady"] != targets.len();
        let mut status = match before_promotion {
            Some(status) if is_new || rollout.has_new_report => status,
            Some(_) => return Ok(()),
            None => self.bundle_status(bundle, rollout, &targets),
        };
        status["unavailable"] = json!(rollout.unavailable(targets.iter()));
        status["unavailablePartitions"] = json!(unavailable_partitions);
        self.bundles.set_status(bundle, status).await?;
        rollout.has_new_report = false;
        Ok(())
    }

    /// Visits the partitions in order, until too many are unavailable. Returns how many are.
    async fn promote(&self, bundle: &Value, rollout: &mut Rollout, targets: &[Target]) -> Result<usize> {
        let (kube, strategy) = (&self.world.kube, &bundle["spec"]["rolloutStrategy"]);
        let max_unavailable = rollout::limit(&strategy["maxUnavailable"], targets.len());
        let mut unavailable_partitions = 0;
        for partition in rollout::partitions(strategy, targets, &self.groups.all()) {
            let members = || partition.members.iter().map(|at| &targets[*at]);
            let (mut in_partition, mut in_bundle) =
                (rollout.unavailable(members()), rollout.unavailable(targets.iter()));
            for Target { cluster, content } in members() {
                let mut deployment = match rollout.deployments.get(name(cluster)) {
                    Some(existing) if existing.promoted_id() == content.id && existing.staged.id == content.id => {
                        continue;
                    }
                    Some(existing) => existing.clone(),
                    None => Deployment::create(kube, bundle, cluster, content.clone()).await?,
                };
                let mut has_changed = std::mem::replace(&mut deployment.staged, content.clone()).id != content.id;
                let has_room = in_partition < partition.max_unavailable && in_bundle < max_unavailable;
                if bundle["spec"]["paused"] != true && (has_room || !deployment.is_available()) {
                    let newly_unavailable = usize::from(deployment.is_available());
                    (in_partition, in_bundle) = (in_partition + newly_unavailable, in_bundle + newly_unavailable);
                    (deployment.promoted, has_changed) = (Some(content.clone()), true);
                }
                if has_changed {
                    deployment.write_spec(kube).await?;
                }
                rollout.deployments.insert(name(cluster).to_owned(), deployment);
            }
            if members().filter(|target| !rollout.is_up_to_date(target)).count() > partition.max_unavailable {
                unavailable_partitions += 1;
            }
            if unavailable_partitions as u64 > strategy["maxUnavailablePartitions"].as_u64().unwrap_or(0) {
                break;
            }
        }
        Ok(unavailable_partitions)
    }

    fn bundle_status(&self, bundle: &Value, rollout: &Rollout, targets: &[Target]) -> Value {
        let report = |target: &Target| {
            let cluster = format!("{}/{}", namespace(&target.cluster), name(&target.cluster));
            let Some(deployment) = rollout.of(target) else {
                return json!({"name": cluster, "bundleState": "Pending"});
            };
            let is_held_back = deployment.promoted_id() != target.content.id && !self.is_before_0_16();
            deployment.report(&cluster, if is_held_back { "WaitApplied" } else { deployment.state() })
        };
        let (summary, ready) = summary("Cluster", targets.iter().map(report));
        json!({"observedGeneration": generation(bundle), "summary": summary, "conditions": [ready]})
    }
}
