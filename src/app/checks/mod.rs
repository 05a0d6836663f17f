//! The checks of a planned install or upgrade, and what the plan says about it beyond its attributes.
//!
//! The CLI plans again during the apply, in a new process that is told nothing of the first plan. So what is pinned
//! here must come out the same from the cluster alone, and what only warns is skipped once an apply has begun.

mod data;
mod findings;
mod local;
mod numbers;
mod preview;
mod release;
mod replacement;
mod surprises;
mod takeover;
mod values;
mod version;

use self::findings::Findings;
use super::App;
use super::release::{Forecast, ReleaseHistory, ReleaseId};
use super::state::{Inputs, PlannedCreate, Private};
use crate::catalog::index::chart::Query;
use crate::catalog::index::error::CatalogError;
use crate::catalog::index::plan::{self, Selected};
use crate::helm::constraint::Requirement;
use crate::helm::index::near_names;
use crate::helm::values::Values;
use crate::plugin::{Reportable, headline};
use crate::rancher::releases::Revision;
use crate::terraform::input::{is_on, text};
use crate::terraform::resource::{Planning, Replacement};
use crate::wait::{Facts, Failure, Purpose, Scope, Waiter};
pub use data::check_destroy;
pub use replacement::check_replacement;
use tf_provider::Diagnostics;

/// The checks of one app.
struct Check<'a> {
    planning: &'a Planning<'a, App>,
    inputs: Inputs,
    /// Those of the installed chart, once the release has been read.
    defaults: Values,
    findings: Findings<'a>,
}

/// What the apply will install, and over what.
struct Deployment {
    facts: Facts,
    selected: Selected,
    /// `None` while the release's names are unknown.
    release: Option<ReleaseId>,
    history: ReleaseHistory,
}

impl Deployment {
    fn installed(&self) -> Option<&Revision> {
        self.history.installed()
    }
}

/// Whether an earlier call has already said what there is to say.
fn only_pins(planning: &Planning<'_, App>) -> bool {
    planning.phase.is_applying || planning.replacement == Some(Replacement::Checked)
}

pub async fn check(planned: &mut App, planning: &Planning<'_, App>, private: &mut Private, diags: &mut Diagnostics) {
    let (provider, config) = (planning.provider, planning.config);
    if planning.prior.is_none() && planning.replacement != Some(Replacement::Checked) {
        let changes_catalog = plan::is_changing(
            &provider.server,
            config.cluster_id.as_deref_option().unwrap_or_default(),
            config.repo_name.as_deref_option().unwrap_or_default(),
        );
        private.planned_create =
            PlannedCreate { fault: None, has_write_only_values: config.has_write_only_values(), changes_catalog };
    }
    let is_needless = only_pins(planning) && !provider.plans.strict;
    if !planned.revision.is_unknown() || is_needless {
        return;
    }
    let Some(inputs) = config.inputs(&mut Diagnostics::default()) else { return };
    let release = planning.prior.map_or_else(|| inputs.location.clone(), App::real_location);
    let findings = Findings::new(provider, release, provider.plans.strict && !planning.phase.is_applying);
    let mut check = Check { planning, inputs, defaults: Values::default(), findings };
    if !only_pins(planning) {
        check.local_needs().await;
    }
    if let Some(fault) = check.values_lost_by_replacement() {
        check.findings.fault_of(&fault, "");
        private.planned_create.fault = Some(fault.headline().summary().to_owned());
    } else if !config.cluster_id.is_unknown()
        && let Err(failure) = check.run(planned, private).await
        && (failure.cause::<CatalogError>().is_none() || check.goes_back().await.is_none())
    {
        check.explain(failure).await;
    }
    if !only_pins(planning) {
        check.sensitive_keys();
    }
    check.findings.report(diags);
}

impl Check<'_> {
    fn waiter(&self) -> Waiter {
        self.findings.waiter()
    }

    fn is_strict(&self) -> bool {
        self.planning.provider.plans.strict
    }

    fn has_known_values(&self) -> bool {
        self.planning.config.has_known_values() && !self.planning.config.system_default_registry.is_unknown()
    }

    fn forecast<'b>(&'b self, deployment: &'b Deployment) -> Forecast<'b> {
        Forecast { wanted: &self.inputs.wanted, history: &deployment.history, facts: &deployment.facts }
    }

    fn catalog_is_changing(&self) -> bool {
        plan::is_changing(&self.planning.provider.server, &self.inputs.location.cluster, &self.inputs.wanted.query.repo)
    }

    async fn run(&mut self, planned: &mut App, private: &mut Private) -> Result<(), Failure> {
        let config = self.planning.config;
        let facts = self.waiter().facts_for_plan().await?;
        for option in self.inputs.wanted.ignored_by(&facts.settings.version) {
            self.findings.warn(option.headline(), option);
        }
        self.keep_write_only(private).await?;
        self.takeover(planned, private, &facts).await?;
        if [&config.repo_name, &config.chart_name, &config.chart_version, &config.chart_digest]
            .iter()
            .any(|value| value.is_unknown())
        {
            self.not_checked("some of its arguments are not known until apply");
            return Ok(());
        }
        let Some(deployment) = self.find_deployment(planned, facts).await? else {
            self.not_checked("this run creates or changes its catalog");
            return Ok(());
        };
        self.defaults = deployment.history.defaults();
        if let Some(release) = &deployment.release {
            self.findings.release = release.clone();
        }
        if self.is_strict() {
            self.pin(planned, private, &deployment);
        }
        if only_pins(self.planning) {
            return Ok(());
        }
        self.ownership(&deployment);
        // Who holds a release can change, and is checked again before a replacement.
        self.findings.first_fault = None;
        self.arguments(&deployment);
        self.surprises(planned, &deployment);
        if self.has_known_values() {
            self.chart_content(&deployment).await?;
        } else if self.is_strict() || self.planning.provider.plans.preview {
            let detail = "Some of its values are not known until apply, so they were neither checked nor rendered.";
            self.findings.warn(headline!("Values not checked"), detail);
        }
        private.planned_create.fault = self.findings.first_fault.clone().filter(|_| self.planning.prior.is_none());
        Ok(())
    }

    /// `None` if this run changes the catalog.
    async fn find_deployment(&self, planned: &App, facts: Facts) -> Result<Option<Deployment>, Failure> {
        let (config, wanted) = (self.planning.config, &self.inputs.wanted);
        if self.catalog_is_changing() {
            return Ok(None);
        }
        let release = match self.planning.prior {
            Some(prior) => Some(prior.real_location()),
            None if config.name.is_unknown() || config.namespace.is_unknown() => None,
            None => Some(self.inputs.location.for_chart(&self.select(&wanted.query).await?.chart)),
        };
        let history = match &release {
            Some(release) => self.existing_release(release).await?,
            None => ReleaseHistory::default(),
        };
        // Whether a release will have been abandoned by then differs between the two plans, so it must not choose the
        // pin.
        let pins_newest = self.is_strict() && self.planning.prior.is_none() && !is_on(&config.adopt_existing);
        let mut query = Forecast { wanted, history: &history, facts: &facts }.query();
        if pins_newest {
            query = wanted.query.clone();
        }
        if let Some(staying) = text(&planned.resolved_version) {
            query.version = Requirement::exactly(staying);
        }
        let selected = self.select(&query).await?;
        Ok(Some(Deployment { facts, selected, release, history }))
    }

    async fn select(&self, query: &Query) -> Result<Selected, Failure> {
        match &self.inputs.wanted.local.chart {
            Some(local) => Ok(Selected::without_catalog(&local.chart)),
            None => plan::select(&self.waiter(), query).await,
        }
    }

    /// Without `strict_plan` nothing was promised, and such a plan is ordinary.
    fn not_checked(&mut self, reason: &str) {
        let wants_more = self.is_strict() || self.planning.provider.plans.preview;
        if wants_more && !only_pins(self.planning) {
            let detail = format!("The app {} was not checked, because {reason}.", self.inputs.location);
            self.findings.cluster_not_checked(&detail);
        }
    }

    async fn explain(&mut self, failure: Failure) {
        let is_about_cluster = matches!(failure, Failure::UnknownCluster(_) | Failure::ClusterName { .. });
        let Some(outcome) = findings::outcome_of(&failure) else {
            return self.findings.could_not_check(&failure);
        };
        if self.planning.phase.is_applying {
            return self.pin_is_lost(&failure);
        }
        if !is_about_cluster && plan::will_change(&self.waiter(), &self.inputs.wanted.query.repo).await {
            return self.not_checked("this run creates or changes its catalog");
        }
        let near = match failure {
            Failure::UnknownCluster(_) => self.near_clusters().await,
            _ => String::new(),
        };
        self.findings.fault_of(&failure, &format!("{near}\n\n{outcome}"));
    }

    async fn near_clusters(&self) -> String {
        let server = &self.planning.provider.server;
        let waiter = Waiter::new(server, Scope::Rancher, "the list of clusters", Purpose::Plan);
        let clusters = waiter.ask("the list of clusters", || server.client.clusters()).await.unwrap_or_default();
        let ids = clusters.iter().map(|cluster| cluster.id.as_str());
        match near_names(&self.inputs.location.cluster, ids).join(", ") {
            none if none.is_empty() => none,
            near => format!(" Similar ids: {near}."),
        }
    }
}
