//! Whether this machine has the chart and the Helm that the apply will need.

use super::Check;
use super::release::read_history;
use crate::app::runner::{POD_LIMIT, RunnerKind, local};
use crate::helm::archive::Packed;
use crate::helm::values::Values;
use crate::plugin::{Reportable, headline};
use crate::rancher::releases::Revisions;

impl Check<'_> {
    pub(super) async fn local_needs(&mut self) {
        if let Some(fault) = self.planning.config.chart_fault() {
            let detail = format!(
                "`chart_path`: {fault}.\n\nThe apply will fail, unless another resource writes the chart first."
            );
            self.findings.fault(headline!("Invalid chart_path").on("chart_path"), detail);
        }
        if self.inputs.wanted.runner == RunnerKind::Local {
            self.require_helm("").await;
        }
    }

    pub(super) async fn size(&mut self, chart: &str, packed: &Packed, values: &Values) {
        if self.inputs.wanted.runner == RunnerKind::Pod && packed.len() + values.size() > POD_LIMIT {
            let why =
                format!("The chart {chart} and its values are larger than the 1 MiB that Rancher can pass to Helm.");
            if self.require_helm(&format!("\n\n{why}")).await {
                let detail = format!(
                    "{why} So the apply runs the Helm on its own machine. Set `local_helm = true` to hide this warning."
                );
                self.findings.warn_once(headline!("A local Helm will install chart {chart}"), detail);
            }
        }
    }

    /// After the catalog has failed the checks: whether the apply can do without it. `None` if not.
    pub(super) async fn goes_back(&mut self) -> Option<()> {
        let (waiter, prior) = (self.waiter(), self.planning.prior.filter(|_| self.has_known_values())?);
        let history = read_history(&waiter, &prior.real_location(), Revisions::All).await.ok()?;
        let earlier = self.inputs.wanted.earlier_match(&history, &waiter.facts_for_plan().await.ok()?)?;
        let (chart, number) = (&earlier.chart, earlier.number);
        let why = format!(
            "The catalog cannot give the chart {} {} at present. Revision {number} has the configured chart and values, \
             and a local Helm can roll back to it.",
            chart.name, chart.version
        );
        if self.require_helm(&format!("\n\n{why}")).await {
            self.findings.warn(headline!("Rollback instead of an upgrade"), why);
        }
        Some(())
    }

    /// Tells whether there is one.
    async fn require_helm(&mut self, why: &str) -> bool {
        let provider = self.planning.provider;
        let found = local::find_helm(&provider.server, &provider.plans.helm_binary).await;
        let Ok(helm) = found.inspect_err(|error| self.findings.fault(error.headline(), format!("{error}{why}"))) else {
            return false;
        };
        let flags = &self.inputs.wanted.flags;
        for (argument, is_set, version) in [
            ("skip_schema_validation", flags.skip_schema_validation, "3.16"),
            ("take_ownership", flags.take_ownership, "3.17"),
        ] {
            if is_set && !helm.has_flag(&format!("--{}", argument.replace('_', "-"))) {
                let detail =
                    format!("With a local Helm, `{argument}` needs Helm {version} or later. Upgrade your Helm.");
                self.findings.fault(headline!("Helm is too old").on(argument), detail);
            }
        }
        true
    }
}
