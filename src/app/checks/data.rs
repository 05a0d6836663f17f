//! What a plan says about the data that an uninstall or an upgrade meets.

use super::findings::Findings;
use super::release::read_history;
use crate::app::App;
use crate::app::release::guard;
use crate::kube::guard::{DataNotice, DeletionPolicy};
use crate::object::ObjectRef;
use crate::ownership::Relation;
use crate::plugin::Reportable;
use crate::rancher::releases::{Revision, Revisions};
use crate::terraform::holding;
use crate::terraform::resource::Call;

pub async fn warn(
    findings: &mut Findings<'_>,
    revision: &Revision,
    policy: DeletionPolicy,
    is_leaving: impl Fn(&ObjectRef) -> bool,
) {
    let release = findings.release.clone();
    match guard::stored(&release, revision).survey(&findings.waiter(), DeletionPolicy::KeepData, is_leaving).await {
        Ok(survey) => {
            for notice in DataNotice::forecast(&release.cluster, survey.kept, policy) {
                findings.warn_alike(notice.headline(), notice);
            }
        }
        Err(failure) => findings.could_not_check(&failure),
    }
}

/// Costs no request unless the refresh saw something in the release that may be data.
pub async fn check_destroy(app: &App, Call { provider, diags, private }: Call<'_, App>) {
    let policy = holding::policy(&app.deletion_policy);
    if !private.may_hold_data || policy == DeletionPolicy::Abandon {
        return;
    }
    let mut findings = Findings::new(provider, app.real_location(), provider.plans.strict);
    match read_history(&findings.waiter(), &findings.release, Revisions::Current).await {
        Ok(history) => {
            let is_deleted = history.live().relation(&app.hold().in_state()) == Relation::Only;
            if let Some(newest) = history.installed().filter(|_| is_deleted) {
                warn(&mut findings, newest, policy, |_| true).await;
            }
        }
        Err(failure) => findings.could_not_check(&failure),
    }
    findings.report(diags);
}
