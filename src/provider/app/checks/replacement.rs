//! Keeping a release whose replacement cannot be installed.
//!
//! The destroy half of a replacement runs first, and learns of the other half only from the plan's private state.

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;

use crate::plugin::{Report, headline};
use crate::provider::app::state::Inputs;
use crate::provider::report::Reportable;
use crate::provider::run::Run;
use crate::readiness::chart::{self, Query};

const KEPT: &str = "The release that it was to replace was not uninstalled.";

/// What stands between a planned replacement and its destroy.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precondition {
    /// The catalog must have the chart by then.
    Chart(NextChart),
    /// The plan has warned of a fault that does not pass by itself.
    Impossible { summary: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NextChart {
    cluster: String,
    repo: String,
    chart: String,
    requirement: String,
    pinned: Option<String>,
}

impl Precondition {
    pub(super) fn chart_of(inputs: &Inputs, pinned: Option<&str>) -> Self {
        let Query { repo, chart, version } = inputs.wanted.query.clone();
        let (cluster, requirement) = (inputs.location.cluster.clone(), version.text().to_owned());
        Self::Chart(NextChart { cluster, repo, chart, requirement, pinned: pinned.map(str::to_owned) })
    }

    /// Fails, and says why, if the new release could not be installed as planned.
    pub async fn confirm(&self, run: &Run, diags: &mut Diagnostics) -> Option<()> {
        match self {
            Self::Chart(next) => next.confirm(run, diags).await,
            Self::Impossible { summary } => {
                let detail = format!(
                    "The plan found that the new release cannot be installed: {summary}. {KEPT}\n\nCorrect that, and \
                     plan again."
                );
                diags.fail(headline!("Replacement would fail"), detail);
                None
            }
        }
    }
}

impl NextChart {
    async fn confirm(&self, run: &Run, diags: &mut Diagnostics) -> Option<()> {
        let waiter = run.lookup(&self.cluster, format!("replacement with chart {}", self.chart));
        let version = self.requirement.parse().unwrap_or_default();
        let query = Query { repo: self.repo.clone(), chart: self.chart.clone(), version };
        match (chart::resolve(&waiter, &query).await, &self.pinned) {
            (Ok((chart, _)), Some(pinned)) if chart.version != *pinned => {
                let detail = format!(
                    "The plan named {} {pinned}, but `chart_version` now selects {}. {KEPT}\n\nPlan again, and review \
                     the new version.",
                    self.chart, chart.version
                );
                diags.fail(headline!("Catalog changed since the plan"), detail);
            }
            (Ok(_), _) => return Some(()),
            // A destroy has no configuration to point at.
            (Err(failure), _) => diags.fail(failure.headline().on(""), format!("{failure}\n\n{KEPT}")),
        }
        None
    }
}
