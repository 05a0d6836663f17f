//! The step that runs Helm: what to ask for, and what its ending means for the journal.

use super::{Execution, Task};
use crate::app::release::engine::{Ending, Helm, HelmRun, Hooks, Phase, Role};
use crate::app::release::history::{NOT_READY, ROLLBACK_NOT_READY};
use crate::app::release::hook_claims;
use crate::app::release::leftovers::Leftovers;
use crate::app::release::observe::ReleaseSnapshot;
use crate::app::release::operation::{self, HelmRequest};
use crate::app::release::timeout::{self, Share};
use crate::app::release::waiting::unless_stuck;
use crate::app::release::{Error, Notice, ReleaseHistory, ReleaseId, advice, crds, fields, marks, records, rollback};
use crate::app::runner::{Capabilities, POD_LIMIT, RunnerKind};
use crate::helm::archive::is_packed;
use crate::helm::chart::Chart;
use crate::helm::log::MissingPrerequisite;
use crate::helm::values::Values;
use crate::kube::guard::DeletionPolicy;
use crate::kube::jobs::{JobWatch, is_job};
use crate::kube::wait::until_healthy;
use crate::ownership::Holders;
use crate::rancher::action::{Flags, Verb};
use crate::rancher::releases::Revision;
use crate::wait::{Failure, Waiter};

impl Execution<'_, '_> {
    fn request(&self, helm: Helm, holders: &Holders, history: &ReleaseHistory) -> Option<(Verb, Flags)> {
        let (wanted, facts) = match (self.task, helm) {
            (task, Helm::Uninstall(hooks)) => {
                let tolerations = match task {
                    Task::Deploy { wanted, .. } => wanted.flags.tolerations.clone(),
                    Task::Remove(removal) => removal.tolerations.clone(),
                };
                let flags = Flags { no_hooks: hooks == Hooks::Skipped, tolerations, ..Flags::default() };
                return Some((Verb::Uninstall, flags));
            }
            (Task::Deploy { wanted, facts, .. }, _) => (wanted, facts),
            (Task::Remove(_), _) => return None,
        };
        if helm == Helm::Rollback && self.data.runner == RunnerKind::Local {
            return Some((Verb::Rollback { revision: history.last_good()?.number }, wanted.flags.clone()));
        }
        if let Some(revision) = self.revision_to_restore().filter(|_| helm == Helm::Upgrade) {
            return Some((Verb::Rollback { revision }, wanted.flags.clone()));
        }
        let stamp = if self.goal.role == Role::CrdChart || helm == Helm::Rollback {
            holders.oldest_resource()
        } else {
            Some(self.goal.me.id().to_owned())
        };
        let content = if helm == Helm::Rollback {
            wanted.last_good_content(history, stamp)?
        } else {
            wanted.content(self.data.source.as_ref()?, history, facts, stamp)
        };
        let verb = match helm {
            Helm::Install => Verb::Install { content, project: wanted.project.clone() },
            _ => Verb::Upgrade { content },
        };
        let description = wanted.flags.description.clone().filter(|_| helm != Helm::Rollback);
        Some((verb, Flags { description, ..wanted.flags.clone() }))
    }

    pub(super) async fn run_helm(
        &mut self,
        waiter: &Waiter,
        helm: Helm,
        holders: Holders,
        seen: ReleaseSnapshot,
    ) -> Result<Option<ReleaseSnapshot>, Error> {
        let (release, history) = (self.release, seen.history);
        if self.data.requests.markers.is_empty() && timeout::is_too_late(waiter) {
            return Err(Error::TooLate { release: release.clone(), setting: waiter.policy.budget.setting });
        }
        let goes_back_locally = match (helm, history.last_good()) {
            (Helm::Rollback, Some(good)) => {
                self.data.runner == RunnerKind::Pod && self.is_beyond_pod(waiter, good).await?
            }
            _ => helm == Helm::Upgrade && self.revision_to_restore().is_some(),
        };
        if goes_back_locally {
            self.use_local_helm();
        }
        let (verb, flags) = self.request(helm, &holders, &history).ok_or(Error::Internal)?;
        if let Verb::Rollback { revision } = verb
            && rollback::declare_kept_objects(waiter, release, &history, revision).await?.is_some()
        {
            return Ok(None);
        }
        if let Task::Deploy { wanted, .. } = self.task
            && history.newest().is_none()
            && !history.has_marks()
        {
            wanted.create_namespace(waiter, release).await?;
        }
        let is_uninstall = matches!(helm, Helm::Uninstall(_));
        if is_uninstall {
            self.data.removed = history.newest().cloned();
        }
        let needs_second_run =
            helm == Helm::Uninstall(Hooks::Tried) || (self.goal.atomic && self.data.journal.phase == Phase::Pursuing);
        // With `upgrade_crds` the chart's own kinds have been applied, so a missing one is only late.
        let upgrade = match &verb {
            Verb::Upgrade { content } if history.installed().is_some() && !self.goal.objects.upgrade_crds => {
                Some(content.clone())
            }
            _ => None,
        };
        self.data.has_dropped_fields |= fields::has_dropped_before(&history);
        self.data.journal.objects.note_helm_run();
        self.data.journal.is_data_protected = false;
        if self.goal.objects.wait_for_objects {
            self.data.jobs.get_or_insert_default().add(waiter, &release.namespace).await?;
        }
        let awaits_workloads = matches!(verb, Verb::Rollback { .. }) && flags.wait;
        let fail_after = match self.task {
            Task::Deploy { wanted, .. } if matches!(helm, Helm::Install | Helm::Upgrade) && flags.wait => {
                wanted.fail_after
            }
            _ => None,
        };
        let ignore = match self.task {
            Task::Deploy { wanted, .. } => wanted.objects.drift_ignore.as_slice(),
            Task::Remove(_) => &[],
        };
        let keeps_claims = !is_uninstall && self.task.policy() != DeletionPolicy::Delete;
        if keeps_claims
            && self.data.runner == RunnerKind::Pod
            && !flags.no_hooks
            && let Verb::Install { content, .. } | Verb::Upgrade { content } = &verb
        {
            // An upgrade of a release that is not installed runs the hooks of an install.
            match if helm == Helm::Rollback { history.last_good() } else { history.installed() } {
                None => hook_claims::before_install(waiter, release, content).await?,
                Some(_) if history.is_app_only() => {
                    hook_claims::before_upgrade_of_app(waiter, release, content).await?
                }
                Some(model) => {
                    hook_claims::before_upgrade(waiter, release, &history, model, content, &self.data.kept).await?
                }
            }
        }
        let purged = self.data.purged.as_ref().and_then(|copy| copy.revision().ok());
        let leftovers = Leftovers::of(&self.session.waiter, release, ignore, &history, purged.as_ref());
        let request = HelmRequest {
            waiter,
            runner: self.session.runner(self.data.runner),
            release,
            verb,
            flags: &flags,
            keeps_claims,
            fail_after,
            share: if needs_second_run { Share::Half } else { Share::All },
            marks: (!history.is_app_only()).then(|| history.marks_for(holders, self.task.secrets(), None)),
            before: history,
            holder: self.goal.me.id(),
        };
        let mut after = None;
        let ending = match leftovers.beside(Box::pin(request.perform(&mut self.data.requests))).await? {
            operation::Outcome::Outdated => return Ok(None),
            operation::Outcome::Succeeded { history, process } => {
                let deployed = history.newest().filter(|_| !is_uninstall);
                let has_corrected = match deployed {
                    Some(deployed) => leftovers.remove(deployed).await?,
                    None => false,
                };
                if let Some(restored) = deployed.filter(|_| awaits_workloads || (has_corrected && flags.wait)) {
                    let ready = leftovers.beside_wait(until_workloads_are_ready(waiter, release, restored));
                    if let Err(error) = unless_stuck(waiter, release, fail_after, ready).await {
                        let why = if awaits_workloads { ROLLBACK_NOT_READY } else { NOT_READY };
                        records::fail_deployed(waiter, release, restored, why).await?;
                        return Err(error);
                    }
                }
                self.data.process = process;
                after = Some(ReleaseSnapshot::of(*history));
                Ending::Succeeded
            }
            operation::Outcome::TooLarge(sizes) => {
                let found = self.session.local.helm(&waiter.server).await;
                found.map_err(|why| Error::TooLarge { release: release.clone(), sizes, why: why.to_string() })?;
                self.use_local_helm();
                return Ok(None);
            }
            operation::Outcome::Failed(mut failure) => {
                if let Task::Deploy { wanted, .. } = self.task {
                    failure.log += &advice::for_failure(wanted, &failure.log, failure.missing.as_ref());
                }
                failure.missing.take_if(|missing| !advice::missing_built_in_kinds(Some(missing)).is_empty());
                if let (Some(MissingPrerequisite::Kinds(kinds)), Some(content)) = (&failure.missing, &upgrade) {
                    self.data.own_crds = crds::providing(waiter, content, kinds).await;
                }
                let ending = match failure.missing {
                    None => Ending::Failed,
                    Some(_) if self.data.own_crds.is_empty() => Ending::MissingPrerequisite,
                    Some(_) => Ending::MissingOwnCrd,
                };
                self.data.failure = failure;
                ending
            }
            operation::Outcome::NoVerdict(why) => self.count_restart(why, Ending::NoVerdict),
            operation::Outcome::AppMissing => self.count_restart("Rancher had no App for it", Ending::AppMissing),
        };
        self.data.journal.last_run = Some(HelmRun { helm, ending });
        match ending {
            Ending::Succeeded if flags.no_hooks && is_uninstall => {
                self.session.waiter.warn(Notice::HooksSkipped(release.clone()))
            }
            Ending::Failed if is_uninstall => after = self.note_failed_uninstall(waiter).await?,
            _ => {}
        }
        Ok(after)
    }

    fn revision_to_restore(&self) -> Option<u32> {
        self.data.source.as_ref()?.revision
    }

    /// Whether only `helm rollback` can bring `good` back. Rancher's pod needs the chart from its catalog, and cannot patch.
    async fn is_beyond_pod(&self, waiter: &Waiter, good: &Revision) -> Result<bool, Error> {
        let Task::Deploy { wanted, .. } = self.task else { return Ok(false) };
        if [marks::CHART_DIGEST, marks::POST_RENDER].iter().any(|mark| marks::get(good, mark).is_some()) {
            return Ok(true);
        }
        let (repo, Chart { name, version, .. }) = (good.repo().unwrap_or(&wanted.query.repo), &good.chart);
        let error = match waiter.api().chart_archive(repo, name, version).await {
            Ok(archive)
                if is_packed(&archive) && archive.len() + good.values.as_ref().map_or(0, Values::size) <= POD_LIMIT =>
            {
                return Ok(false);
            }
            other => other.err(),
        };
        match self.session.local.helm(&waiter.server).await {
            Ok(_) => Ok(true),
            Err(why) if error.is_some_and(|error| error.is_unknown_chart_version()) => {
                Err(Error::Withdrawn { chart: format!("{name} {version}"), why: why.to_string() })
            }
            Err(_) => Ok(false),
        }
    }

    fn use_local_helm(&mut self) {
        (self.data.runner, self.goal.runner) = (RunnerKind::Local, Capabilities::default());
    }

    fn count_restart(&mut self, why: &'static str, ending: Ending) -> Ending {
        self.data.no_verdict = why;
        self.data.journal.restarts += 1;
        ending
    }

    /// Helm purges the release even when a post-delete hook fails.
    async fn note_failed_uninstall(&mut self, waiter: &Waiter) -> Result<Option<ReleaseSnapshot>, Failure> {
        let snapshot = self.current(waiter).await?;
        if snapshot.history.installed().is_none() {
            self.session
                .waiter
                .warn(Notice::UninstalledWithErrors(self.release.clone(), self.data.failure.log.clone()));
        }
        Ok(Some(snapshot))
    }
}

/// What Helm's `--wait` would wait for. A rollback that waited by itself could not be stopped in order.
async fn until_workloads_are_ready(waiter: &Waiter, release: &ReleaseId, revision: &Revision) -> Result<(), Error> {
    let mut objects = revision.objects().unwrap_or_default();
    objects.retain(|object| !object.is_custom() && !is_job(object));
    Ok(until_healthy(waiter, &objects, &release.namespace, &JobWatch::default()).await?)
}
