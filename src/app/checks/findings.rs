//! What the checks of one app have to say.
//!
//! The CLIs show only the first of several warnings with the same summary, so each summary names its app.

use std::collections::BTreeSet;
use std::sync::Mutex;

use tf_provider::Diagnostics;

use crate::app::release::ReleaseId;
use crate::catalog::index::error::CatalogError;
use crate::plugin::{Headline, Report, Reportable, headline};
use crate::shared::lock;
use crate::terraform::configured::ConfiguredProvider;
use crate::wait::{Failure, Waiter};

/// The summaries of the warnings that are given only once in a run.
#[derive(Default)]
struct Said(Mutex<BTreeSet<String>>);

pub struct Findings<'a> {
    provider: &'a ConfiguredProvider,
    pub release: ReleaseId,
    /// A check that cannot be made is an error.
    must_check: bool,
    /// The summary of the first.
    pub first_fault: Option<String>,
    found: Diagnostics,
}

impl<'a> Findings<'a> {
    pub fn new(provider: &'a ConfiguredProvider, release: ReleaseId, must_check: bool) -> Self {
        Self { provider, release, must_check, first_fault: None, found: Diagnostics::default() }
    }

    /// For one step of the checks.
    pub fn waiter(&self) -> Waiter {
        self.provider.for_plan(&self.release.cluster, format!("plan of app {}", self.release))
    }

    pub fn warn(&mut self, headline: Headline, detail: impl ToString) {
        self.found.warn(headline.naming(&self.release), detail);
    }

    /// A warning that needs no action, so the CLI may show it for one app and only count the others.
    pub fn warn_alike(&mut self, headline: Headline, detail: impl ToString) {
        self.found.warn(headline, detail);
    }

    /// Something that will make the apply fail.
    pub fn fault(&mut self, headline: Headline, detail: impl ToString) {
        self.first_fault.get_or_insert_with(|| headline.summary().to_owned());
        match self.provider.plans.strict {
            true => self.found.fail(headline.naming(&self.release), detail),
            false => self.warn(headline, detail),
        }
    }

    pub fn fault_of(&mut self, error: &impl Reportable, more: &str) {
        self.fault(error.headline(), format!("{error}{more}"));
    }

    pub fn warn_once(&mut self, headline: Headline, detail: impl ToString) {
        if lock(&self.provider.server.shared::<Said>().0).insert(headline.summary().to_owned()) {
            self.found.warn(headline, detail);
        }
    }

    pub fn cluster_not_checked(&mut self, detail: &str) {
        let consequence = match self.provider.plans.strict {
            true => "Where the plan shows `resolved_version` as known after apply, the version is not pinned.",
            false => "If the cluster was only slow, set `strict_plan = true`, with which a plan waits longer.",
        };
        let detail = format!(
            "{detail}\n\nThis warning is shown once for a cluster, so it may apply to other apps too. {consequence}"
        );
        let cluster = &self.release.cluster;
        self.warn_once(headline!("Plan not fully checked for cluster {cluster}"), detail);
    }

    pub fn could_not_check(&mut self, failure: &Failure) {
        if self.must_check {
            self.provider.could_not_check(&mut self.found, headline!("App not checked").naming(&self.release), failure);
        } else if !matches!(failure, Failure::Interrupted(_)) {
            self.cluster_not_checked(&format!("The checks of the app {} did not finish.\n\n{failure}", self.release));
        }
    }

    pub fn report(&mut self, diags: &mut Diagnostics) {
        diags.errors.append(&mut self.found.errors);
        diags.warnings.append(&mut self.found.warnings);
    }
}

/// What `failure` means for the apply, or `None` if it proves nothing.
pub fn outcome_of(failure: &Failure) -> Option<&'static str> {
    let will_fail = "The apply will fail unless this has changed by then.";
    let Some(error) = failure.cause::<CatalogError>() else {
        let is_proof =
            matches!(failure, Failure::UnknownCluster(_) | Failure::ClusterName { .. } | Failure::TokenRefused(_));
        return is_proof.then_some(will_fail);
    };
    Some(match error {
        CatalogError::ChartMissing { .. } | CatalogError::VersionMissing { .. } => {
            "A plan reads the index that Rancher last downloaded. If the chart was published since then, the data \
             source `rancherapps_chart` with `refresh = true` downloads it again. An apply does that too, and fails if \
             the chart is still missing."
        }
        CatalogError::Missing { .. } => {
            "The apply will wait for the catalog, and fail if it does not appear. If this run creates it, refer to it \
             (repo_name = rancherapps_catalog.NAME.name), or apply it first with `-target`."
        }
        CatalogError::Download { .. } | CatalogError::Archive { .. } | CatalogError::IndexOfOtherKind(_) => {
            return None;
        }
        _ => will_fail,
    })
}
