//! The loop that installs or upgrades a release.

use std::time::Duration;

use tokio::time::Instant;

use super::decide::{Decision, Found, Intent, decide};
use super::observe::{self, History, Observation};
use super::operation::{Outcome, Run};
use super::wanted::Source;
use super::{Error, Location, Notice, Session, Wanted, companions, marks, records, rollback};
use crate::helm::duration;
use crate::helm::log::Lack;
use crate::helm::record::Status;
use crate::rancher::action::Verb;
use crate::rancher::releases::{RecordCopy, Revisions};
use crate::rancher::{Kind, Optional, server_version};
use crate::readiness::{Facts, Failure, Hold, Probe, chart, prerequisites};

/// How often Helm may be started without reaching a verdict.
pub(super) const VOID_ATTEMPTS: u32 = 6;

/// The resource's claim on the release.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    New { adopt: bool },
    InState,
    Companion,
}

/// A release that is `deployed` as wanted.
pub struct Settled {
    pub history: History,
    /// The owner id that it now carries.
    pub owner: Option<String>,
}

pub struct Setback {
    pub error: Error,
    /// A release that this create installed from nothing and saw fail. Only such a one may be tainted, and so
    /// uninstalled by the next apply.
    pub leftover: Option<History>,
}

pub async fn converge(
    session: &Session<'_>,
    at: &Location,
    wanted: &Wanted,
    standing: Standing,
) -> Result<Settled, Box<Setback>> {
    let facts = session.waiter.facts().await.map_err(|gate| Setback { error: gate.into(), leftover: None })?;
    let (source, from_nothing, failed, deleted, voids, lack) = Default::default();
    let mut work = Work { session, at, wanted, standing, facts, source, from_nothing, failed, deleted, voids, lack };
    let error = match work.run().await {
        Ok(settled) => return Ok(settled),
        Err(error) => error,
    };
    if let Some(copy) = &work.deleted
        && records::restore(session, at, copy).await.is_err()
    {
        session.notice(Notice::MayBeUntracked(at.clone()));
    }
    let created = work.from_nothing == Some(true) && matches!(standing, Standing::New { .. });
    let mut failed = work.failed.filter(|_| matches!(error, Error::Helm { .. } | Error::Lacking { .. }));
    if wanted.atomic && failed.is_some() && rollback::undo(session, at, wanted, created).await {
        failed = None;
    }
    Err(Box::new(Setback { error, leftover: failed.filter(|_| created) }))
}

struct Work<'a> {
    session: &'a Session<'a>,
    at: &'a Location,
    wanted: &'a Wanted,
    standing: Standing,
    facts: &'a Facts,
    /// Set once the chart is resolved and all that it needs is there.
    source: Option<Source>,
    /// Whether there was no workload before our first Helm run; `None` until then.
    from_nothing: Option<bool>,
    /// The release as our last failed run left it.
    failed: Option<History>,
    /// The record that we deleted from a release that has objects.
    deleted: Option<RecordCopy>,
    voids: u32,
    /// What Helm last lacked, and since when.
    lack: Option<(Lack, Instant)>,
}

impl Work<'_> {
    async fn run(&mut self) -> Result<Settled, Error> {
        let Self { session, at, .. } = *self;
        loop {
            let turn = session.exclusive(at).await?;
            let (seen, decision) = session.waiter.until(format!("release {}", at.name), || self.look()).await?;
            let found = seen.history.newest().map_or_else(String::new, |newest| {
                format!("{} {}, {}", newest.chart.name, newest.chart.version, newest.status().as_str())
            });
            match decision {
                Decision::RefuseNotOurs => return Err(Error::NotOurs { at: at.clone(), found }),
                Decision::RefuseDiffers => return Err(Error::Differs { at: at.clone(), found }),
                Decision::RefuseUninstalling => return Err(Error::Uninstalling { at: at.clone() }),
                Decision::PickUp => {
                    session.notice(Notice::PickedUp(at.clone()));
                    return self.settle(seen.history).await;
                }
                Decision::Keep => return self.settle(seen.history).await,
                _ => {}
            }
            let Some(source) = self.source.clone() else {
                // What we wait for may need this very release as its companion.
                drop(turn);
                self.source = Some(self.prepare(&seen.history).await?);
                continue;
            };
            match self.act(decision, &seen, &source).await? {
                Some(Outcome::Done(history)) => return self.settle(history).await,
                Some(Outcome::Failed { log, lack, history, stored }) => {
                    drop(turn);
                    self.failed = stored.then_some(history);
                    self.wait_for_what_helm_lacked(lack, log).await?;
                }
                Some(Outcome::Void(why)) => count_void(session, at, &mut self.voids, why).await?,
                None => count_void(session, at, &mut self.voids, "its records changed while being repaired").await?,
            }
        }
    }

    async fn look(&self) -> Probe<(Observation, Decision)> {
        let Self { session, at, wanted, standing, facts, .. } = *self;
        let api = session.waiter.api();
        let seen = match observe::observe(api, at).await {
            // A project member has no rights in a namespace until it exists and Rancher has granted them.
            Err(Hold::Pending(pending)) if pending.is_forbidden() && wanted.project.is_some() => {
                api.create_namespace(&at.namespace, wanted.project.as_deref()).await.unless(&[Kind::Forbidden])?;
                return Err(Hold::Pending(pending));
            }
            other => other?,
        };
        wanted.secrets.redact(&seen.history.revisions);
        let found = seen.history.newest().map(|newest| Found {
            status: newest.status(),
            marked: marks::get(newest, marks::REQUEST).is_some(),
            maybe_running: seen.maybe_running,
            has_served: seen.history.has_served(),
            empty: seen.empty,
            same_chart: newest.chart.name == wanted.query.chart,
            equal: wanted.is_met(&seen.history, facts),
        });
        let same_chart = found.is_some_and(|found| found.same_chart);
        let only_a_companion = seen.history.owner().is_none()
            && seen.history.newest().is_some_and(|newest| marks::get(newest, marks::COMPANION_OF).is_some());
        let entitled = match standing {
            Standing::InState => true,
            Standing::Companion => same_chart,
            // After a run of ours that was cut off, the release is ours to finish.
            Standing::New { adopt } => {
                let carries_our_id = wanted.owner.is_some() && seen.history.owner() == wanted.owner;
                adopt || carries_our_id || (only_a_companion && same_chart)
            }
        };
        match decide(found, Intent { entitled, force_destroy: wanted.force_destroy }) {
            Decision::Wait => observe::pending_elsewhere(&seen.history),
            decision => Ok((seen, decision)),
        }
    }

    /// Passes the chart and prerequisite gates, and installs companions.
    async fn prepare(&self, history: &History) -> Result<Source, Error> {
        let Self { session, at, wanted, facts, .. } = *self;
        let (waiter, server) = (&session.waiter, &facts.settings.version);
        if wanted.flags.force && wanted.flags.take_ownership && server.has(server_version::HELM_4) {
            return Err(Error::ForceAndOwnership(server.to_string()));
        }
        let (chart, repo) = chart::resolve(waiter, &wanted.query_for(history)).await?;
        let fixed = at.for_chart(&chart);
        if fixed != *at && history.installed().is_some_and(|newest| newest.chart.name != chart.name) {
            return Err(Error::FixedElsewhere { at: at.clone(), chart: chart.name, fixed });
        }
        let account = &repo.spec.settings;
        let foreign_account = !account.service_account.is_empty() && account.service_account_namespace != at.namespace;
        if self.standing == Standing::Companion {
            return Ok(Source { chart, foreign_account });
        }
        wanted.ignored_by(server).into_iter().for_each(|notice| session.notice(notice));
        if wanted.registry.is_none() && facts.registry.is_none() {
            session.notice(Notice::NoRegistry);
        }
        wanted.prerequisites.wait(waiter).await?;
        companions::install(session, at, wanted, &chart).await?;
        let gate = format!("the kinds that chart {} requires", chart.name);
        prerequisites::undeclared_kinds(waiter, &gate, chart.required_kinds()).await?;
        Ok(Source { chart, foreign_account })
    }

    /// Repairs Helm's records as decided and runs Helm. `None` if the records changed meanwhile.
    async fn act(&mut self, decision: Decision, seen: &Observation, source: &Source) -> Result<Option<Outcome>, Error> {
        let Self { session, at, wanted, facts, .. } = *self;
        let (waiter, history) = (&session.waiter, &seen.history);
        let status = history.newest().map(|newest| newest.status());
        let no_workload = decision == Decision::Install || seen.empty;
        // `take_ownership` adopts objects that were there before the release.
        let from_nothing = *self.from_nothing.get_or_insert(no_workload && !wanted.flags.take_ownership);

        let upgrades_in_place = match status {
            Some(Status::Uninstalled) => {
                history.mirrored || facts.settings.version.has(server_version::UPGRADE_AFTER_UNINSTALL)
            }
            Some(Status::Failed) => history.mirrored || decision == Decision::Upgrade,
            _ => matches!(decision, Decision::Upgrade | Decision::UnlockAndUpgrade),
        };
        let unlock = decision == Decision::UnlockAndUpgrade;
        if let Some(status) = status.filter(|_| unlock || !upgrades_in_place) {
            if history.mirrored {
                return Err(Error::CannotRepair { at: at.clone(), status: status.as_str() });
            }
            if decision == Decision::Reinstall && !seen.empty {
                self.deleted = records::save(session, history).await?;
            }
            if !records::repair(session, history, unlock).await? {
                return Ok(None);
            }
            match decision {
                Decision::UnlockAndUpgrade => session.notice(Notice::Unlocked(at.clone(), status.as_str())),
                Decision::Reinstall if self.lack.is_none() => session.notice(Notice::Reinstalled(at.clone())),
                _ => {}
            }
        }

        // A failed adoption must not take the release from its owner, so that stamp waits for success.
        let adopting = matches!(self.standing, Standing::New { .. }) && !from_nothing && !history.mirrored;
        let owner = if adopting { history.owner() } else { wanted.owner.clone().or_else(|| history.owner()) };
        let content = wanted.content(source, history, facts, owner);
        let verb = if upgrades_in_place || wanted.flags.take_ownership {
            if status.is_none() {
                // The upgrade action would create the namespace outside the project.
                let create = || async {
                    let created = waiter.api().create_namespace(&at.namespace, wanted.project.as_deref()).await;
                    Ok(created.unless(&[Kind::Forbidden])?)
                };
                waiter.until(format!("namespace {}", at.namespace), create).await?;
            }
            Verb::Upgrade { content }
        } else {
            Verb::Install { content, project: wanted.project.clone() }
        };
        Ok(Some(Run { waiter, at, verb, flags: &wanted.flags, leave_time: wanted.atomic }.perform().await?))
    }

    /// Returns when another try is worthwhile.
    async fn wait_for_what_helm_lacked(&mut self, lack: Option<Lack>, log: String) -> Result<(), Error> {
        let (waiter, at) = (&self.session.waiter, self.at.clone());
        let Some(lack) = lack else { return Err(Error::Helm { at, log }) };
        let since = self.lack.take().filter(|(earlier, _)| *earlier == lack).map(|(_, since)| since);
        let lacking_for = self.lack.insert((lack.clone(), since.unwrap_or_else(Instant::now))).1.elapsed();
        let gate = match &lack {
            Lack::Kinds(_) => "the kinds that Helm could not find".to_owned(),
            Lack::Webhook { name, .. } => format!("the admission webhook {name}"),
        };
        if lacking_for >= waiter.server.timeout {
            let (waited, advice) = (duration::format(lacking_for), prerequisites::WAIT_FOR_ADVICE);
            let wait = format!("Tried for {waited} (the provider's `timeout`) to get past {gate}.\n\n{advice}");
            return Err(Error::Lacking { at, wait, log });
        }
        let wait = async {
            match lack {
                Lack::Kinds(kinds) => prerequisites::undeclared_kinds(waiter, &gate, kinds).await?,
                Lack::Webhook { name, service: Some((namespace, service)) } => {
                    prerequisites::webhook_service(waiter, &name, &namespace, &service).await?;
                }
                Lack::Webhook { .. } => {}
            }
            // Each try costs a pod and perhaps a revision, so they thin out.
            let pause = (lacking_for / 2).clamp(Duration::from_millis(500), Duration::from_secs(30));
            waiter.pause(&gate, "Helm will be run again", pause).await
        };
        wait.await.map_err(|failure| match failure {
            Failure::TimedOut(standstill) => Error::Lacking { at, wait: standstill.to_string(), log },
            other => other.into(),
        })
    }

    /// Stamps a new resource's owner id on the release, without running Helm.
    async fn settle(&self, mut history: History) -> Result<Settled, Error> {
        let Self { session, at, wanted, standing, .. } = *self;
        if history.mirrored && standing != Standing::Companion {
            session.notice(Notice::NoSecrets(at.clone()));
        }
        let owner = history.owner();
        let stamp = wanted.owner.as_ref().filter(|_| matches!(standing, Standing::New { .. }) && !history.mirrored);
        let Some(id) = stamp.filter(|id| Some(*id) != owner.as_ref()) else { return Ok(Settled { history, owner }) };
        let api = session.waiter.api();
        let write = || async {
            let history = History::read(api, at, Revisions::Current).await?;
            let Some(newest) = history.newest() else { return Ok((history, false)) };
            let stamped = api.annotate(newest, marks::OWNER, id).await.unless(&[Kind::Forbidden])?.is_some();
            Ok((history, stamped))
        };
        let (fresh, stamped) = session.waiter.until(format!("release {}", at.name), write).await?;
        history = if fresh.newest().is_some() { fresh } else { history };
        Ok(Settled { history, owner: if stamped { Some(id.clone()) } else { owner } })
    }
}

/// Counts a run without a verdict, and pauses before the next.
pub(super) async fn count_void(
    session: &Session<'_>,
    at: &Location,
    voids: &mut u32,
    why: &'static str,
) -> Result<(), Error> {
    *voids += 1;
    if *voids >= VOID_ATTEMPTS {
        return Err(Error::NeverRan { at: at.clone(), attempts: *voids, why });
    }
    let pause = Duration::from_millis(125 << *voids);
    Ok(session.waiter.pause(&format!("another try on release {}", at.name), why, pause).await?)
}
