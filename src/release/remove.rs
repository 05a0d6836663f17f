//! Uninstalling a release, if it is this resource's to uninstall.

use super::converge::count_void;
use super::marks::Secrets;
use super::observe::{self, History};
use super::operation::{Outcome, Run};
use super::{Error, Location, Notice, Session, companions};
use crate::helm::chart::Chart;
use crate::helm::record::Status;
use crate::rancher::action::{Flags, Verb};
use crate::rancher::kube::Toleration;
use crate::rancher::releases::Revisions;

#[derive(Clone, Debug, Default)]
pub struct Removal {
    pub owner: Option<String>,
    /// Skip failing hooks even though the release has a workload.
    pub force: bool,
    pub companions: bool,
    pub tolerations: Vec<Toleration>,
    pub secrets: Secrets,
}

pub async fn remove(session: &Session<'_>, at: &Location, removal: &Removal) -> Result<(), Error> {
    let turn = session.exclusive(at).await?;
    let removed = uninstall(session, at, removal).await?;
    drop(turn);
    match removed.filter(|_| removal.companions) {
        Some(chart) => companions::remove(session, at, &chart, removal).await,
        None => Ok(()),
    }
}

/// Returns the chart of the release, if there was one and it is now gone. The caller holds the release's lock.
pub(super) async fn uninstall(session: &Session<'_>, at: &Location, removal: &Removal) -> Result<Option<Chart>, Error> {
    let waiter = &session.waiter;
    let look = || async {
        let seen = observe::observe(waiter.api(), at).await?;
        if seen.maybe_running { observe::pending_elsewhere(&seen.history) } else { Ok(seen) }
    };
    let (mut chart, mut may_skip_hooks, mut voids) = (None, None, 0);
    loop {
        let seen = waiter.until(format!("release {}", at.name), look).await?;
        removal.secrets.redact(&seen.history.revisions);
        let Some(newest) = seen.history.installed() else {
            if seen.history.mirrored && History::wait(waiter, at, Revisions::Current).await?.installed().is_some() {
                continue;
            }
            return Ok(chart);
        };
        if seen.history.owner().is_some_and(|owner| Some(owner) != removal.owner) {
            session.notice(Notice::OwnedByAnother(at.clone()));
            return Ok(None);
        }
        // Judged once, before our own try overwrites `deployed` with `uninstalling`.
        let may_skip_hooks = *may_skip_hooks.get_or_insert(removal.force || seen.empty);
        let hooks_failed = newest.status() == Status::Uninstalling || (chart.is_some() && voids == 0);
        let no_hooks = may_skip_hooks && hooks_failed;
        chart = Some(newest.chart.clone());
        let flags = Flags { no_hooks, tolerations: removal.tolerations.clone(), ..Flags::default() };
        let leave_time = may_skip_hooks && !no_hooks;
        match (Run { waiter, at, verb: Verb::Uninstall, flags: &flags, leave_time }).perform().await? {
            Outcome::Done(_) => {
                if no_hooks {
                    session.notice(Notice::HooksSkipped(at.clone()));
                }
                return Ok(chart);
            }
            // Helm purges the release even when a post-delete hook fails.
            Outcome::Failed { log, history, .. } if history.installed().is_none() => {
                session.notice(Notice::UninstalledWithErrors(at.clone(), log));
                return Ok(chart);
            }
            Outcome::Failed { .. } if leave_time => voids = 0,
            Outcome::Failed { log, .. } => return Err(Error::Uninstall { at: at.clone(), log }),
            Outcome::Void(why) => count_void(session, at, &mut voids, why).await?,
        }
    }
}
