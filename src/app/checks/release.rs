//! The release that an install or an upgrade will meet, and whether it is someone else's.

use std::collections::BTreeSet;

use tokio::sync::OnceCell;

use super::{Check, Deployment, only_pins};
use crate::app::release::{Error, ReleaseHistory, ReleaseId};
use crate::app::state::Inputs;
use crate::app::{App, plan};
use crate::rancher::releases::Revisions;
use crate::rancher::{ErrorKind, Optional};
use crate::shared::PerKey;
use crate::terraform::input::{is_on, known};
use crate::terraform::resource::Replacement;
use crate::wait::{Failure, Waiter};

/// By cluster. `None` where the token may not list them.
#[derive(Default)]
struct ReleaseNames(PerKey<String, OnceCell<Option<BTreeSet<String>>>>);

/// Empty where the token has no rights yet, as a project member has none in a namespace that the apply will create.
pub async fn read_history(waiter: &Waiter, release: &ReleaseId, which: Revisions) -> Result<ReleaseHistory, Failure> {
    let read =
        || async { Ok(ReleaseHistory::read(waiter.api(), release, which).await.none_on(&[ErrorKind::Forbidden])?) };
    Ok(waiter.until(release.subject().to_string(), read).await?.unwrap_or_default())
}

impl Check<'_> {
    pub(super) async fn existing_release(&self, release: &ReleaseId) -> Result<ReleaseHistory, Failure> {
        let (waiter, planning) = (self.waiter(), self.planning);
        let read = |which| read_history(&waiter, release, which);
        if planning.prior.is_some() {
            let current = read(Revisions::Current).await?;
            // Without marks, it takes the whole history to tell who holds the release.
            let is_enough = current.has_marks() || current.is_app_only();
            return if is_enough { Ok(current) } else { read(Revisions::All).await };
        }
        let is_needless = only_pins(planning) && !is_on(&planning.config.adopt_existing);
        let real = App { name: known(&release.name), namespace: known(&release.namespace), ..planning.config.clone() };
        // The CLI replaces a tainted resource without planning its destroy.
        let is_going = planning.renames.may_be_replaced(&plan::target(&real, None));
        if is_going
            || is_needless
            || planning.replacement == Some(Replacement::Forced)
            || !self.may_exist(release).await?
        {
            return Ok(ReleaseHistory::default());
        }
        read(Revisions::All).await
    }

    /// Costs one request for all the apps of a cluster.
    async fn may_exist(&self, release: &ReleaseId) -> Result<bool, Failure> {
        let waiter = self.waiter();
        let names = waiter.server.shared::<ReleaseNames>().0.get(release.cluster.clone());
        let list = || async { Ok(waiter.api().release_names().await.none_on(&[ErrorKind::Forbidden])?) };
        let names = waiter.until(release.subject().to_string(), || names.get_or_try_init(list)).await?;
        Ok(names.as_ref().is_none_or(|names| names.contains(&format!("{}/{}", release.namespace, release.name))))
    }

    /// A replacement uninstalls first, and the values that were to be kept go with the release. This needs no cluster.
    pub(super) fn values_lost_by_replacement(&self) -> Option<Error> {
        let finds_no_release = match self.planning.replacement? {
            Replacement::Forced => true,
            Replacement::Requested => !is_on(&self.planning.config.adopt_existing),
            Replacement::Checked => false,
        };
        let Inputs { wanted, location, .. } = &self.inputs;
        wanted.check_kept_values(location, &ReleaseHistory::default()).err().filter(|_| finds_no_release)
    }

    pub(super) fn arguments(&mut self, deployment: &Deployment) {
        let forecast = self.forecast(deployment);
        let Some(release) = deployment.release.as_ref().filter(|_| self.has_known_values() && forecast.needs_helm())
        else {
            return;
        };
        if let Err(fault) = forecast.check_arguments(release) {
            self.findings.fault_of(&fault, "");
        }
    }

    pub(super) fn ownership(&mut self, deployment: &Deployment) {
        let hold = self.planning.config.hold();
        let is_decided = self.has_known_values() && !hold.adopt_existing.is_unknown();
        let Some(release) = deployment.release.as_ref().filter(|_| is_decided) else { return };
        let forecast = self.forecast(deployment);
        let refusal = match self.planning.prior {
            None => forecast.refusal_of_create(release, &hold.for_create()),
            Some(prior) => forecast.refusal_of_update(release, &hold.for_update(prior.hold())),
        };
        if let Some(refusal) = refusal {
            self.findings.fault_of(&refusal, "\n\nThe apply will fail unless this has changed by then.");
        }
    }
}
