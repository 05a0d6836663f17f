//! Uninstalling an app, and then the CRD charts that nothing needs any more.

use super::crd_charts::{self, CrdChartUse};
use super::engine::{Goal, ObjectGoal, Outcome, Role};
use super::executor::{Finished, Task, execute};
use super::session::CrdChartId;
use super::{Error, Failed, Notice, ReleaseId, Removal, Session, guard};
use crate::helm::chart::Chart;
use crate::kube::guard::DeletionPolicy;
use crate::ownership::{self, Adoption, Claim};

pub async fn destroy(session: &Session, release: &ReleaseId, removal: &Removal, me: &Claim) -> Result<(), Box<Failed>> {
    let Finished { outcome, removed, kept, .. } = remove(session, release, removal, me).await?;
    if let Some(successor) = &removal.successor {
        guard::hand_over(&session.waiter, &kept, release, successor).await.map_err(Error::from)?;
    }
    if let Outcome::Left(relation) = outcome {
        session.waiter.warn(ownership::Notice::left(release.subject(), relation));
    } else if let Some(removed) = removed.filter(|_| removal.crd_charts) {
        remove_crd_charts(session, release, &removed.chart, removal).await?;
    }
    Ok(())
}

async fn remove(
    session: &Session,
    release: &ReleaseId,
    removal: &Removal,
    me: &Claim,
) -> Result<Finished, Box<Failed>> {
    let goal = Goal {
        role: if removal.policy == DeletionPolicy::Abandon { Role::Abandon } else { Role::Destroy },
        me: me.clone(),
        atomic: false,
        gives_up_early: false,
        force_destroy: removal.force,
        take_ownership: false,
        runner: session.capabilities(removal.runner).await?,
        objects: ObjectGoal::default(),
    };
    execute(session, release, goal, Task::Remove(removal)).await
}

async fn remove_crd_charts(session: &Session, app: &ReleaseId, chart: &Chart, removal: &Removal) -> Result<(), Error> {
    for crd_chart in chart.crd_charts().into_iter().rev() {
        let crds = CrdChartId { cluster: app.cluster.clone(), chart: crd_chart.chart };
        let _turn = session.lock_crd_chart(&crds).await?;
        // Asked first: an app that is no longer being installed by the time of the survey has a release to show.
        let is_in_use = session.is_crd_chart_in_use(&crds);
        match crd_charts::survey(&session.waiter, app, &crds.chart).await? {
            CrdChartUse::NotInstalled => {}
            CrdChartUse::Needed(release, reason) => session.waiter.warn(Notice::CrdChartKept(release, reason)),
            CrdChartUse::Unused(release) if is_in_use || session.is_crd_chart_in_use(&crds) => {
                session
                    .waiter
                    .warn(Notice::CrdChartKept(release, "an app that this run is installing needs it".to_owned()));
            }
            CrdChartUse::Unused(release) => {
                let removal = Removal { force: false, known_objects: Vec::new(), ..removal.clone() };
                let nobody = Claim::new(Adoption::Never);
                remove(session, &release, &removal, &nobody).await.map_err(|failed| failed.error)?;
            }
        }
    }
    Ok(())
}
