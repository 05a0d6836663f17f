//! Keeping a release whose replacement cannot be installed. This runs just before the uninstall, whatever the plan
//! found.

use tf_provider::Diagnostics;

use super::values;
use crate::app::App;
use crate::app::release::{Forecast, ReleaseHistory, hook_claims};
use crate::app::runner::RunnerKind;
use crate::app::runner::local::find_helm;
use crate::app::state::{Inputs, PlannedCreate};
use crate::catalog::index::chart;
use crate::catalog::index::plan::{self, Selected};
use crate::kube::guard::DeletionPolicy;
use crate::plugin::{Report, Reportable, headline};
use crate::rancher::action::{Content, LocalContent};
use crate::rancher::releases::Revisions;
use crate::terraform::holding;
use crate::terraform::input::{string, text};
use crate::terraform::report::Explain;
use crate::terraform::resource::Call;
use crate::wait::{Failure, Waiter};

pub async fn check_replacement(planned: &App, prior: &App, call: Call<'_, App>) -> Option<()> {
    let Call { provider, diags, private } = call;
    let notes = &private.planned_create;
    if let Some(summary) = &notes.fault {
        let detail = format!(
            "The plan found that the new release cannot be installed: {summary}. Correct that, and plan again."
        );
        diags.fail(headline!("Replacement would fail"), detail);
        return None;
    }
    if planned.cluster_id.is_unknown() {
        return Some(());
    }
    let planned = &planned.clone().with_chart(diags)?;
    if planned.runner() == RunnerKind::Local {
        find_helm(&provider.server, &provider.plans.helm_binary).await.explain(diags)?;
    }
    let inputs = planned.inputs(diags)?;
    let Inputs { location: typed, wanted, budgets, .. } = &inputs;
    let waiter = provider.waiter(&typed.cluster, format!("replacement with app {typed}"), budgets.create);
    let facts = waiter.facts().await.explain(diags)?;
    let selected = select(planned, prior, &inputs, notes, &waiter, diags).await?;
    let release = selected.as_ref().map_or_else(|| typed.clone(), |selected| typed.for_chart(&selected.chart));
    let is_named = !planned.name.is_unknown() && !planned.namespace.is_unknown();
    if is_named && release != prior.real_location() && !planned.adopt_existing.is_unknown() {
        let history = super::release::read_history(&waiter, &release, Revisions::All).await.explain(diags)?;
        let refusal =
            Forecast { wanted, history: &history, facts }.refusal_of_create(&release, &planned.hold().for_create());
        refusal.map_or(Ok(()), Err).explain(diags)?;
    }
    let keeps_claims = holding::policy(&planned.deletion_policy) != DeletionPolicy::Delete && !wanted.flags.no_hooks;
    if let Some(Selected { chart, .. }) = selected.as_ref().filter(|_| is_named && keeps_claims)
        && planned.runner() == RunnerKind::Pod
    {
        let content = Content {
            repo: wanted.query.repo.clone(),
            chart_name: chart.name.clone(),
            version: chart.version.clone(),
            values: wanted.values.clone(),
            annotations: Default::default(),
            local: LocalContent::default(),
        };
        hook_claims::before_install(&waiter, &release, &content).await.explain(diags)?;
    }
    let forecast = Forecast { wanted, history: &ReleaseHistory::default(), facts };
    if let Some(selected) = selected.filter(|_| planned.has_known_values() && !notes.has_write_only_values) {
        let refusal = values::refusal_by_schema(&waiter, &selected, &forecast).await;
        refusal.map_or(Ok(()), Err).explain(diags)?;
    }
    Some(())
}

/// The chart that the new release gets. The inner `None` is for one that cannot be looked up yet, and is trusted.
async fn select(
    planned: &App,
    prior: &App,
    inputs: &Inputs,
    notes: &PlannedCreate,
    waiter: &Waiter,
    diags: &mut Diagnostics,
) -> Option<Option<Selected>> {
    if !planned.chart_path.is_null() {
        return Some(inputs.wanted.local.chart.as_ref().map(|local| Selected::without_catalog(&local.chart)));
    }
    let query = &inputs.wanted.query;
    let is_installed =
        planned.chart_name == prior.chart_name && query.version.is_met_by(&string(&prior.resolved_version));
    if planned.repo_name.is_unknown() || planned.chart_name.is_unknown() || (notes.changes_catalog && is_installed) {
        return Some(None);
    }
    let found: Result<_, Failure> = match notes.changes_catalog {
        true => plan::select(waiter, query).await,
        false => {
            chart::resolve(waiter, query).await.map(|(chart, repo)| Selected { chart, repo, is_deprecated: false })
        }
    };
    match (found, text(&planned.resolved_version)) {
        (Ok(Selected { chart, .. }), Some(pinned)) if chart.version != pinned => {
            let detail = format!(
                "The plan named {} {pinned}, but `chart_version` now selects {}. Plan again, and review the new version.",
                chart.name, chart.version
            );
            diags.fail(headline!("Catalog changed since the plan"), detail);
        }
        (Ok(selected), _) => return Some(Some(selected)),
        (Err(failure), _) if notes.changes_catalog => {
            let advice = "This run changes the catalog only after the old release is gone. Apply the catalog first, with `-target`.";
            diags.fail(failure.headline(), format!("{failure}\n\n{advice}"));
        }
        (Err(failure), _) => diags.fail(failure.headline(), failure),
    }
    None
}
