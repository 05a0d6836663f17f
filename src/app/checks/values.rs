//! The checks that need the chart's archive.

use tf_provider::Diagnostics;

use super::{Check, Deployment, data};
use crate::app::charts;
use crate::app::release::marks::Secrets;
use crate::app::release::{Forecast, SentValues};
use crate::app::runner::RunnerKind;
use crate::app::state::Private;
use crate::app::write_only;
use crate::catalog::index::plan::Selected;
use crate::helm::archive::{Archive, ArchiveError};
use crate::helm::coalesce::Enabled;
use crate::helm::schema::{self, HelmMajor, SchemaVerdict};
use crate::helm::templates;
use crate::helm::typos::{self, Typo};
use crate::helm::values::Values;
use crate::object::{ObjectRef, ObjectSet};
use crate::plugin::{Headline, Reportable, headline, list};
use crate::rancher::server_version;
use crate::wait::{Failure, Waiter};

struct Question {
    values: SentValues,
    helm: HelmMajor,
    installed_crds: Vec<String>,
    secrets: Secrets,
    checks_schema: bool,
}

impl Question {
    fn of(forecast: &Forecast<'_>) -> Self {
        let is_helm_4 = forecast.facts.settings.version.has(server_version::HELM_4);
        let installed = forecast.history.installed().and_then(|newest| newest.objects()).unwrap_or_default();
        Self {
            values: forecast.values(),
            helm: if is_helm_4 { HelmMajor::Four } else { HelmMajor::Three },
            installed_crds: installed.into_iter().filter(ObjectRef::is_crd).map(|crd| crd.name).collect(),
            secrets: forecast.history.secrets().joined(&forecast.wanted.secrets),
            // Older servers ignore the option.
            checks_schema: !(forecast.wanted.flags.skip_schema_validation
                && (is_helm_4 || forecast.wanted.runner == RunnerKind::Local)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("Helm will refuse these values, because of the {} of the chart {chart}:\n{violations}{advice}", schema::FILE)]
pub struct SchemaRefusal {
    chart: String,
    violations: String,
    advice: &'static str,
}

impl Reportable for SchemaRefusal {
    fn headline(&self) -> Headline {
        headline!("Values do not match the chart's schema")
    }
}

fn title(selected: &Selected) -> String {
    format!("{} {}", selected.chart.name, selected.chart.version)
}

impl Analysis {
    fn refusal(&self, selected: &Selected) -> Option<SchemaRefusal> {
        let advice = match self.passes_without_globals {
            true => {
                "\n\nThe provider adds these `global` values, as Rancher's UI does. To leave them out, set \
                     `inject_globals = false`."
            }
            false => "",
        };
        let violations = &self.verdict.violations;
        (self.checks_schema && !violations.is_empty()).then(|| SchemaRefusal {
            chart: title(selected),
            violations: list(violations),
            advice,
        })
    }
}

/// `None` also if the chart cannot be read, which only Helm can then judge.
pub async fn refusal_by_schema(waiter: &Waiter, selected: &Selected, forecast: &Forecast<'_>) -> Option<SchemaRefusal> {
    let (charts, question) = (waiter.server.shared::<charts::Cache>(), Question::of(forecast));
    let packed = charts.get(waiter, selected, forecast.wanted.local.chart.as_ref()).await.ok()?;
    let analysis = charts.examine(&packed, |archive| analyse(archive, question)).await.ok()?;
    analysis.secret_keys.iter().for_each(|key| crate::redact::text(key));
    analysis.refusal(selected)
}

pub struct Analysis {
    /// The values as Helm will get them.
    pub sent: Values,
    pub verdict: SchemaVerdict,
    checks_schema: bool,
    passes_without_globals: bool,
    typos: Vec<Typo>,
    secret_keys: Vec<String>,
    missing_crds: Vec<String>,
    pub uses_lookup: bool,
    pub uses_api_list: bool,
    pub uses_time: bool,
    pub uses_revision: bool,
}

fn analyse(archive: &Archive, question: Question) -> Result<Analysis, ArchiveError> {
    let Question { values, helm, installed_crds, secrets, checks_schema } = question;
    let (sent, configured) = (values.for_chart(archive), values.user);
    let chart = Enabled::of(archive, &sent)?;
    let verdict = schema::check(&chart, &sent, helm);
    let is_refused = !verdict.violations.is_empty();
    Ok(Analysis {
        passes_without_globals: is_refused && schema::check(&chart, &configured, helm).violations.is_empty(),
        checks_schema,
        verdict,
        typos: typos::find(&chart, &configured),
        secret_keys: secrets.made_up_keys(archive),
        missing_crds: templates::missing_crds(&chart, &sent, installed_crds),
        uses_lookup: templates::uses(archive, "lookup"),
        uses_api_list: templates::uses(archive, "APIVersions"),
        uses_time: templates::uses(archive, "now"),
        uses_revision: templates::uses(archive, "Revision"),
        sent,
    })
}

impl Check<'_> {
    /// Has the checks use the write-only values that the apply will send.
    pub(super) async fn keep_write_only(&mut self, private: &Private) -> Result<(), Failure> {
        let Some(prior) = self.planning.prior else { return Ok(()) };
        let mut arguments = self.planning.config.clone();
        match write_only::keep(&self.waiter(), &mut arguments, prior, private).await? {
            Some(unreadable) if unreadable.loses_them => self.findings.fault_of(&unreadable, ""),
            Some(unreadable) => self.findings.warn(unreadable.headline(), unreadable),
            None => {}
        }
        if let Some(inputs) = arguments.inputs(&mut Diagnostics::default()) {
            self.inputs = inputs;
        }
        Ok(())
    }

    pub(super) async fn chart_content(&mut self, deployment: &Deployment) -> Result<(), Failure> {
        let (charts, selected) = (self.planning.provider.server.shared::<charts::Cache>(), &deployment.selected);
        let packed = charts.get(&self.waiter(), selected, self.inputs.wanted.local.chart.as_ref()).await?;
        let (question, chart) = (Question::of(&self.forecast(deployment)), title(selected));
        self.size(&chart, &packed, &question.values.usual).await;
        let not_checked = headline!("Values not checked for chart {chart}");
        let analysis = match charts.examine(&packed, |archive| analyse(archive, question)).await {
            Ok(analysis) => analysis,
            Err(error) => {
                let detail = format!("The chart's archive cannot be used: {error}.");
                if self.is_strict() {
                    self.findings.fault(not_checked, detail)
                } else {
                    self.findings.warn_once(not_checked, detail)
                }
                return Ok(());
            }
        };
        analysis.secret_keys.iter().for_each(|key| crate::redact::text(key));
        analysis.refusal(selected).iter().for_each(|refusal| self.findings.fault_of(refusal, ""));
        if let Some(why) = analysis.verdict.unusable.as_ref().filter(|_| analysis.checks_schema) {
            self.findings.warn_once(not_checked, format!("Only Helm can check them during the apply: {why}."));
        }
        if !analysis.typos.is_empty() {
            let detail = format!("The chart {chart} may ignore or misread these values:\n{}", list(&analysis.typos));
            self.findings.warn(headline!("Possible typo in values"), detail);
        }
        let removed = self.preview(deployment, &packed, &analysis).await;
        let may_drop = removed.as_ref().map_or(!analysis.missing_crds.is_empty(), |removed| !removed.is_empty());
        let removed = removed.map(ObjectSet::from_iter);
        let is_leaving = |object: &ObjectRef| match &removed {
            Some(removed) => removed.contains(object),
            None => object.is_crd() && analysis.missing_crds.contains(&object.name),
        };
        if let Some(newest) = deployment.installed().filter(|_| may_drop) {
            data::warn(&mut self.findings, newest, self.inputs.wanted.deletion_policy, is_leaving).await;
        }
        Ok(())
    }
}
