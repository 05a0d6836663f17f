//! Uninstalling an app, and then the CRD charts that nothing needs any more.

use super::crd_charts::{self, Survey};
use super::engine::{Goal, ObjectGoal, Outcome, Role};
use super::executor::{Finished, Task, execute};
use super::session::CrdChart;
use super::{Error, Failed, Location, Notice, Removal, Session};
use crate::helm::chart::Chart;
use crate::kube::guard::DeletionPolicy;
use crate::ownership::{self, Adoption, Claimant};

pub async fn destroy(session: &Session, at: &Location, removal: &Removal, me: &Claimant) -> Result<(), Box<Failed>> {
    let Finished { outcome, removed, .. } = remove(session, at, removal, me).await?;
    if let Outcome::Left(relation) = outcome {
        session.waiter.warn(ownership::Notice::left(at.subject(), relation));
    } else if let Some(removed) = removed.filter(|_| removal.companions) {
        remove_companions(session, at, &removed.chart, removal).await?;
    }
    Ok(())
}

async fn remove(session: &Session, at: &Location, removal: &Removal, me: &Claimant) -> Result<Finished, Box<Failed>> {
    let goal = Goal {
        role: if removal.policy == DeletionPolicy::Abandon { Role::Abandon } else { Role::Destroy },
        me: me.clone(),
        atomic: false,
        force_destroy: removal.force,
        take_ownership: false,
        runner: session.capabilities().await?,
        objects: ObjectGoal::default(),
    };
    execute(session, at, goal, Task::Remove(removal)).await
}

async fn remove_companions(session: &Session, app: &Location, chart: &Chart, removal: &Removal) -> Result<(), Error> {
    for companion in chart.companions().into_iter().rev() {
        let crds = CrdChart { cluster: app.cluster.clone(), chart: companion.chart };
        let _turn = session.lock_crd_chart(&crds).await?;
        // Asked first: an app that is no longer being installed by the time of the survey has a release to show.
        let is_in_use = session.is_crd_chart_in_use(&crds);
        match crd_charts::survey(&session.waiter, app, &crds.chart).await? {
            Survey::NotInstalled => {}
            Survey::Needed(at, reason) => session.waiter.warn(Notice::CompanionKept(at, reason)),
            Survey::Unused(at) if is_in_use || session.is_crd_chart_in_use(&crds) => {
                session
                    .waiter
                    .warn(Notice::CompanionKept(at, "an app that this run is installing needs it".to_owned()));
            }
            Survey::Unused(at) => {
                let removal = Removal { force: false, known_objects: Vec::new(), ..removal.clone() };
                let nobody = Claimant::new(Adoption::Never);
                remove(session, &at, &removal, &nobody).await.map_err(|failed| failed.error)?;
            }
        }
    }
    Ok(())
}
