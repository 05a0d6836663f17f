//! The arguments about a release's objects: `repair_drift`, `drift_ignore`, `wait_for_objects` and `upgrade_crds`.

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::App;
use super::release::{self, ObjectOptions, ReleaseHistory};
use crate::helm::record::Status;
use crate::plugin::unknowns::is_wholly_known;
use crate::plugin::{Report, headline, list};
use crate::rancher::releases::{Revision, Revisions};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{Texts, is_on, texts};
use crate::terraform::{drift_ignore, report};
use crate::wait::Purpose;

pub fn options(app: &App, diags: &mut Diagnostics) -> ObjectOptions {
    ObjectOptions {
        upgrade_crds: is_on(&app.upgrade_crds),
        wait_for_objects: is_on(&app.wait_for_objects),
        run_tests: is_on(&app.run_tests),
        repair_drift: is_on(&app.repair_drift),
        drift_ignore: drift_ignore::rules(diags, &app.drift_ignore),
    }
}

/// What `drifted_objects` is after any apply.
pub fn planned_drift(config: &App) -> Texts {
    match config.repair_drift {
        Value::Value(true) => texts([]),
        Value::Unknown => Value::Unknown,
        _ => Value::Null,
    }
}

/// Whether the plan repairs by other rules than the refresh compared by.
fn has_new_rules(planned: &App, prior: &App) -> bool {
    is_on(&planned.repair_drift) && (!is_on(&prior.repair_drift) || planned.drift_ignore != prior.drift_ignore)
}

/// Adding or removing the whole argument says nothing about what the pods have read.
pub fn must_restart(planned: &App, prior: &App) -> bool {
    planned.restart_on.is_value() && prior.restart_on.is_value() && planned.restart_on != prior.restart_on
}

/// Whether an update that runs no Helm has CRDs to apply, or objects to restore or to wait for.
pub fn has_work(planned: &App, prior: &App) -> bool {
    has_new_rules(planned, prior)
        || must_restart(planned, prior)
        || (is_on(&planned.repair_drift) && planned.drifted_objects != prior.drifted_objects)
        || (is_on(&planned.upgrade_crds) && !is_on(&prior.upgrade_crds))
        || (is_on(&planned.wait_for_objects) && !is_on(&prior.wait_for_objects))
}

/// `None` if nothing could be compared. A release that is not deployed has no drift: the plan runs Helm for it anyway.
pub async fn find_drift(
    app: &App,
    provider: &ConfiguredProvider,
    diags: &mut Diagnostics,
    newest: &Revision,
) -> Option<Vec<String>> {
    if newest.status() != Status::Deployed {
        return Some(Vec::new());
    }
    let release = app.real_location();
    // A large release can take longer to compare than a refresh may wait for one reply.
    let waiter = provider.waiter(&release.cluster, format!("app {release}"), Purpose::Lookup);
    let ignore = drift_ignore::rules(&mut Diagnostics::default(), &app.drift_ignore);
    let check = release::check_drift(&waiter, &release, newest, &ignore).await;
    report::warn(diags, check.notice);
    check.lines
}

/// Names the objects that the apply will restore although `drifted_objects` does not show them.
pub async fn warn_of_repairs(planned: &App, provider: &ConfiguredProvider, diags: &mut Diagnostics, prior: &App) {
    if !has_new_rules(planned, prior) || !is_wholly_known(&planned.drift_ignore) {
        return;
    }
    let release = prior.real_location();
    let slot = provider.server.client.cluster(&release.cluster).request_slot().await;
    let waiter = provider.waiter(&release.cluster, format!("plan of app {release}"), Purpose::Refresh);
    // The refresh has already warned of a cluster that does not answer.
    let history = ReleaseHistory::wait(&waiter, &release, Revisions::Current).await.unwrap_or_default();
    drop(slot);
    let Some(newest) = history.installed() else { return };
    let mut lines = find_drift(planned, provider, diags, newest).await.unwrap_or_default();
    lines.retain(|line| !prior.drifted_objects.iter().flatten().any(|shown| shown.as_ref_option() == Some(line)));
    if !lines.is_empty() {
        let detail = format!("The apply will restore these objects of {release}:\n{}", list(lines));
        diags.warn(headline!("Objects will be restored").on("repair_drift"), detail);
    }
}
