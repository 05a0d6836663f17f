//! The checks that need the chart's archive.

use super::{Check, Deployment, crds};
use crate::helm::archive::{Archive, ArchiveError};
use crate::helm::coalesce::Enabled;
use crate::helm::schema::{self, HelmMajor, Verdict};
use crate::helm::templates;
use crate::helm::typos::{self, Typo};
use crate::helm::values::Values;
use crate::plugin::headline;
use crate::provider::report::list;
use crate::rancher::server_version;
use crate::readiness::Failure;
use crate::release::SentValues;

struct Question {
    values: SentValues,
    helm: HelmMajor,
    installed_crds: Vec<String>,
}

pub struct Analysis {
    /// The values as Helm will get them.
    pub sent: Values,
    pub verdict: Verdict,
    passes_without_globals: bool,
    typos: Vec<Typo>,
    missing_crds: Vec<String>,
    pub uses_lookup: bool,
    pub uses_api_list: bool,
    pub uses_time: bool,
}

fn analyse(archive: &Archive, question: Question) -> Result<Analysis, ArchiveError> {
    let Question { values, helm, installed_crds } = question;
    let (sent, configured) = (values.for_chart(archive), values.user);
    let chart = Enabled::of(archive, &sent)?;
    let verdict = schema::check(&chart, &sent, helm);
    let is_refused = !verdict.violations.is_empty();
    Ok(Analysis {
        passes_without_globals: is_refused && schema::check(&chart, &configured, helm).violations.is_empty(),
        verdict,
        typos: typos::find(&chart, &configured),
        missing_crds: templates::missing_crds(&chart, &sent, installed_crds),
        uses_lookup: templates::uses(archive, "lookup"),
        uses_api_list: templates::uses(archive, "APIVersions"),
        uses_time: templates::uses(archive, "now"),
        sent,
    })
}

impl Check<'_> {
    pub(super) async fn chart_content(&mut self, deployment: &Deployment) -> Result<(), Failure> {
        let charts = &self.planning.run.app_checks.charts;
        let packed = charts.download(&self.waiter(), &self.inputs.location.cluster, &deployment.selected).await?;
        let is_helm_4 = deployment.facts.settings.version.has(server_version::HELM_4);
        let mut deleted = deployment.installed().map(crds::deleted_with).unwrap_or_default();
        let question = Question {
            values: self.outlook(deployment).values(),
            helm: if is_helm_4 { HelmMajor::Four } else { HelmMajor::Three },
            installed_crds: deleted.iter().map(|crd| crd.name.clone()).collect(),
        };
        let chart = format!("{} {}", deployment.selected.chart.name, deployment.selected.chart.version);
        let not_checked = headline!("Values not checked for chart {chart}");
        let analysis = match charts.examine(&packed, |archive| analyse(archive, question)).await {
            Ok(analysis) => analysis,
            Err(error) => {
                self.findings.warn_once(not_checked, format!("The chart's archive cannot be used: {error}."));
                return Ok(());
            }
        };
        // Older servers ignore the option.
        let skips_schema = self.inputs.wanted.flags.skip_schema_validation && is_helm_4;
        if !skips_schema {
            self.violations(&chart, &analysis);
            if let Some(why) = &analysis.verdict.unusable {
                self.findings.warn_once(not_checked, format!("Only Helm can check them during the apply: {why}."));
            }
        }
        if !analysis.typos.is_empty() {
            let detail = format!("The chart {chart} may ignore or misread these values:\n{}", list(&analysis.typos));
            self.findings.warn(headline!("Possible typo in values"), detail);
        }
        let removed = self.preview(deployment, &packed, &analysis).await;
        let removed = removed.unwrap_or(analysis.missing_crds);
        deleted.retain(|crd| removed.contains(&crd.name));
        crds::warn(
            &mut self.findings,
            &self.planning.run.for_plan(&self.inputs.location.cluster, chart),
            "upgrade",
            &deleted,
        )
        .await;
        Ok(())
    }

    fn violations(&mut self, chart: &str, analysis: &Analysis) {
        if analysis.verdict.violations.is_empty() {
            return;
        }
        let mut detail = format!(
            "Helm will refuse these values, because of the {} of the chart {chart}:\n{}",
            schema::FILE,
            list(&analysis.verdict.violations)
        );
        if analysis.passes_without_globals {
            detail += "\n\nThe provider adds these `global` values, as Rancher's UI does. To leave them out, set \
                       `inject_globals = false`.";
        }
        self.findings.fault(headline!("Values do not match the chart's schema"), detail);
    }
}
