//! `atomic`: undoing a failed run. Rancher has no rollback action, so this is an upgrade to the old content.

use super::converge::count_void;
use super::observe;
use super::operation::{Outcome, Run};
use super::records::repair;
use super::{Error, Location, Notice, Removal, Session, Wanted, remove};
use crate::helm::record::Status;
use crate::rancher::action::{Content, Verb};

/// Goes back to the last good revision, or removes the release if this create `created` it. Tells whether the
/// release is gone. The apply fails either way, so the result is only a notice.
pub async fn undo(session: &Session<'_>, at: &Location, wanted: &Wanted, created: bool) -> bool {
    let undone = if created {
        let removal = Removal { owner: wanted.owner.clone(), force: wanted.force_destroy, ..Removal::default() };
        let removal = Removal { tolerations: wanted.flags.tolerations.clone(), ..removal };
        remove(session, at, &removal).await.map(|()| Notice::Removed(at.clone()))
    } else {
        roll_back(session, at, wanted).await
    };
    let gone = created && undone.is_ok();
    session.notice(undone.unwrap_or_else(|error| Notice::NotUndone(at.clone(), error.to_string())));
    gone
}

async fn roll_back(session: &Session<'_>, at: &Location, wanted: &Wanted) -> Result<Notice, Error> {
    let (waiter, mut voids) = (&session.waiter, 0);
    let _turn = session.exclusive(at).await?;
    loop {
        let history =
            waiter.until(format!("release {}", at.name), || observe::observe(waiter.api(), at)).await?.history;
        let Some((good, values)) = history.last_good().and_then(|good| Some((good, good.values.clone()?))) else {
            return Ok(Notice::NotUndone(at.clone(), "no earlier good revision can be read.".to_owned()));
        };
        let done = Notice::RolledBack(at.clone(), good.number);
        let status = history.newest().map(|newest| newest.status()).unwrap_or_default();
        if status == Status::Deployed {
            return Ok(done);
        }
        if status.is_pending() && !repair(session, &history, true).await? {
            count_void(session, at, &mut voids, "its records changed while being repaired").await?;
            continue;
        }
        let mut annotations = good.chart.annotations.clone();
        history.secrets().write_to(&mut annotations);
        let repo = good.repo().unwrap_or(&wanted.query.repo).to_owned();
        let (chart_name, version) = (good.chart.name.clone(), good.chart.version.clone());
        let verb = Verb::Upgrade { content: Content { repo, chart_name, version, values, annotations } };
        match (Run { waiter, at, verb, flags: &wanted.flags, leave_time: false }).perform().await? {
            Outcome::Done(_) => return Ok(done),
            Outcome::Failed { log, .. } => return Err(Error::Helm { at: at.clone(), log }),
            Outcome::Void(why) => count_void(session, at, &mut voids, why).await?,
        }
    }
}
