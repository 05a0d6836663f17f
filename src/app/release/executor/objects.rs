//! The steps that work on a release's objects, before and after Helm.

use std::collections::BTreeSet;

use super::{Execution, Task};
use crate::app::release::dropped::Origin;
use crate::app::release::engine::ObjectStep;
use crate::app::release::fields::{self, FieldCheck, Resend};
use crate::app::release::history::{DROPPED_FIELD, NOT_READY};
use crate::app::release::observe::ReleaseSnapshot;
use crate::app::release::waiting::unless_stuck;
use crate::app::release::{Error, Notice, ReleaseHistory, WantedRelease, crds, marks, objects, records};
use crate::app::runner::Search;
use crate::helm::fields::{FieldPath, unknown_in_log};
use crate::kube::wait::Unhealthy;
use crate::rancher::action::Content;
use crate::rancher::releases::Revision;
use crate::wait::{Failure, Written};

impl Execution<'_, '_> {
    /// Our own revision is marked failed if its pods are stuck, or if its tests can no longer follow. Otherwise no later
    /// apply would run them.
    pub(super) async fn work_on_objects(&mut self, step: ObjectStep, seen: ReleaseSnapshot) -> Result<(), Error> {
        let runs_tests = matches!(self.task, Task::Deploy { wanted, .. } if wanted.objects.run_tests);
        let has_run_helm = !self.data.requests.markers.is_empty();
        let own = seen.history.newest().filter(|_| has_run_helm && !seen.history.is_app_only()).cloned();
        let Err(error) = self.take_object_step(step, seen).await else { return Ok(()) };
        let is_stuck = matches!(&error, Error::Unhealthy(why) if matches!(**why, Unhealthy::Stuck { .. }));
        if let Some(failed) = own.filter(|own| is_stuck || (runs_tests && own.has_untried_tests())) {
            records::fail_deployed(&self.session.waiter, self.release, &failed, NOT_READY).await?;
        } else if has_run_helm && self.goal.atomic && step == ObjectStep::AwaitHealth {
            let why = "Helm itself succeeded, and the wait of `wait_for_objects` comes after it.";
            self.session.waiter.warn(Notice::NotUndone(self.release.clone(), why.to_owned()));
        }
        Err(error)
    }

    async fn take_object_step(&mut self, step: ObjectStep, seen: ReleaseSnapshot) -> Result<(), Error> {
        let (session, release, history) = (self.session, self.release, &seen.history);
        let (Task::Deploy { wanted, facts, .. }, Some(newest)) = (self.task, history.newest()) else {
            return Err(Error::Internal);
        };
        let earlier_step = self.data.journal.objects.last_step.replace(step);
        match step {
            // The catalog does not have that chart, and a CRD never goes back.
            ObjectStep::ApplyCrds if self.data.source.as_ref().is_some_and(|source| source.revision.is_some()) => {
                Ok(())
            }
            ObjectStep::Test => self.test(wanted, newest).await,
            ObjectStep::ApplyCrds => {
                let content = match &self.data.source {
                    Some(source) => wanted.content(source, history, facts, None),
                    None => installed_content(wanted, history, newest),
                };
                self.data.has_applied_crds = true;
                crds::apply(&session.waiter, release, &content).await
            }
            ObjectStep::CheckFields => {
                match self.check_fields(wanted, history, newest).await? {
                    Written::Done => self.snapshot = Some(seen),
                    Written::Outdated => self.data.journal.objects.last_step = earlier_step,
                }
                Ok(())
            }
            ObjectStep::Repair => {
                let restored = objects::repair(session, release, newest, &wanted.objects).await?;
                self.end_turn();
                objects::finish_repair(&session.waiter, release, restored, wanted.flags.wait).await
            }
            ObjectStep::AwaitHealth => {
                self.end_turn();
                let healthy = objects::await_all(session, release, newest, self.data.jobs.take());
                let result = unless_stuck(&session.waiter, release, wanted.fail_after, healthy).await;
                self.data.journal.objects.are_unhealthy = result.is_err() && !session.waiter.is_interrupted();
                result
            }
        }
    }

    /// Before a long wait that needs neither the release nor a place among the cluster's operations.
    fn end_turn(&mut self) {
        self.turn = None;
        self.data.journal.prepared = false;
    }

    /// A revision that has lost a field is marked failed. It then stays in the plan, and `atomic` takes it back.
    async fn check_fields(
        &self,
        wanted: &WantedRelease,
        history: &ReleaseHistory,
        newest: &Revision,
    ) -> Result<Written, Error> {
        let (waiter, release, has_run_helm) = (&self.session.waiter, self.release, !self.goal.objects.without_helm);
        let resend = if self.data.has_dropped_fields || fields::has_dropped_before(history) {
            Resend::ToAllCustomResources
        } else if self.data.has_applied_crds {
            Resend::ToOwnKinds
        } else {
            Resend::Nothing
        };
        let warned_of = if has_run_helm { self.fields_in_log(newest).await? } else { BTreeSet::new() };
        let content = installed_content(wanted, history, newest);
        let check = FieldCheck { waiter, release, revision: newest, content, warned_of, resend };
        let (slips, fields): (Vec<_>, Vec<_>) =
            check.run().await?.into_iter().partition(|field| field.origin == Origin::Chart);
        if !slips.is_empty() {
            waiter.warn(Notice::UnknownFields { release: release.clone(), fields: slips });
        }
        if fields.is_empty() {
            return Ok(Written::Done);
        }
        if has_run_helm && history.is_app_only() && self.goal.atomic {
            waiter.warn(Notice::NotUndone(release.clone(), "The token may not change Helm's records.".to_owned()));
        }
        if has_run_helm
            && !history.is_app_only()
            && records::mark_failed(waiter, newest, DROPPED_FIELD).await? == Written::Outdated
        {
            return Ok(Written::Outdated);
        }
        Err(Error::UnknownFields { release: release.clone(), fields })
    }

    /// The run that made `newest` may be an earlier apply's, which was interrupted.
    async fn fields_in_log(&self, newest: &Revision) -> Result<BTreeSet<FieldPath>, Failure> {
        let (waiter, runner) = (&self.session.waiter, self.session.runner(self.data.runner));
        let marker = marks::get(newest, marks::REQUEST).unwrap_or_default();
        let search = || runner.search(waiter, &self.release.namespace, marker);
        let log = match &self.data.process {
            Some(process) => runner.output(waiter, process).await?.log,
            None => match waiter.until(self.release.waiting_for(), search).await? {
                Search::Found(process) => runner.output(waiter, &process).await?.log,
                Search::Undecided | Search::NoTrace => None,
            },
        };
        if log.is_none() {
            waiter.warn(Notice::FieldsNotChecked(self.release.clone()));
        }
        Ok(unknown_in_log(&log.unwrap_or_default()))
    }
}

/// The chart of `newest`, with the user's values.
fn installed_content(wanted: &WantedRelease, history: &ReleaseHistory, newest: &Revision) -> Content {
    Content {
        repo: wanted.query.repo.clone(),
        chart_name: newest.chart.name.clone(),
        version: newest.chart.version.clone(),
        values: wanted.user_values(history),
        annotations: Default::default(),
        local: wanted.local.clone(),
    }
}
