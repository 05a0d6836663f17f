//! Pinning the version under `strict_plan`, and keeping to it during the apply.

use super::{Check, Deployment};
use crate::app::App;
use crate::app::state::Private;
use crate::catalog::index::error::CatalogError;
use crate::helm::version::Version;
use crate::plugin::headline;
use crate::rancher::kube::timestamp;
use crate::terraform::input::{fill, is_on, known};
use crate::wait::Failure;

const PLAN_AGAIN: &str = "If the apply now stops with \"Provider produced inconsistent final plan\", that is no bug: \
     the saved plan named another version. Nothing was installed. Plan again, and review the new version.";

impl Check<'_> {
    /// Whether `chart_version` names this version itself, rather than a range that holds it.
    pub(super) fn is_named(&self, version: &str) -> bool {
        let named = self.inputs.wanted.query.version.text().trim_start_matches('=').trim();
        named == version || named.parse::<Version>().is_ok_and(|named| version.parse() == Ok(named))
    }

    pub(super) fn pin(&mut self, planned: &mut App, private: &Private, deployment: &Deployment) {
        let (chart, adopts) = (&deployment.selected.chart, &self.planning.config.adopt_existing);
        let may_adopt = is_on(adopts) || adopts.is_unknown();
        if self.planning.prior.is_none() && may_adopt && (deployment.release.is_none() || adopts.is_unknown()) {
            return self.not_checked("the release that it may adopt is not known until apply");
        }
        if planned.resolved_version.is_unknown() && self.catalog_may_have_moved(private, deployment) {
            let detail = format!(
                "Rancher has downloaded the catalog again since this app was refreshed, and `chart_version` now selects \
                 {}.\n\n{PLAN_AGAIN}",
                chart.version
            );
            self.findings.warn(headline!("Catalog changed since the plan").on("chart_version"), detail);
        }
        fill(&mut planned.resolved_version, known(&chart.version));
        fill(&mut planned.app_version, known(&chart.app_version));
        fill(&mut planned.chart_digest, self.planning.config.chart_digest.clone());
        if self.planning.config.chart_version.is_null() {
            fill(&mut planned.chart_version, known(&chart.version));
        }
        if let Some(release) = &deployment.release {
            fill(&mut planned.id, known(&release.to_string()));
            fill(&mut planned.release_name, known(&release.name));
            fill(&mut planned.release_namespace, known(&release.namespace));
        }
    }

    /// A process that has refreshed nothing is that of an apply, and the state that it gets is from the first plan.
    fn catalog_may_have_moved(&self, private: &Private, deployment: &Deployment) -> bool {
        let downloaded = timestamp(&deployment.selected.repo.status.download_time).map(|time| time.unix_timestamp());
        !self.planning.phase.has_refreshed
            && !self.is_named(&deployment.selected.chart.version)
            && private.refreshed_at.is_some_and(|refreshed| downloaded >= Some(refreshed))
    }

    /// During the apply, a version that the first plan may have pinned is not there.
    pub(super) fn pin_is_lost(&mut self, failure: &Failure) {
        let is_lost = |error: &CatalogError| error.is_miss() || matches!(error, CatalogError::Incompatible { .. });
        if failure.cause().is_some_and(is_lost) {
            self.findings.warn(
                headline!("Catalog changed since the plan").on("chart_version"),
                format!("{failure}\n\n{PLAN_AGAIN}"),
            );
        }
    }
}
