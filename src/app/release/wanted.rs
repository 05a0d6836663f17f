//! What a release should be, and how that compares with what it is.

use std::collections::BTreeSet;
use std::time::Duration;

use super::engine::{Goal, ObjectGoal, Role};
use super::history::is_crd_chart;
use super::marks::{self, Secrets};
use super::observe::Comparison;
use super::registry::Registry;
use super::{Error, NamespaceKeys, ObjectOptions, ReleaseHistory, ReleaseId, globals};
use crate::app::runner::{Capabilities, RunnerKind, local};
use crate::catalog::index::chart::Query;
use crate::helm::chart::{Annotations, Chart};
use crate::helm::constraint::Requirement;
use crate::helm::placeholders::{self, is_placeholder};
use crate::helm::values::{KeyPath, KeyPaths, Values};
use crate::helm::version::Version;
use crate::kube::guard::DeletionPolicy;
use crate::kube::prerequisites::Prerequisites;
use crate::object::ObjectRef;
use crate::ownership::{Claim, Match, OWNER};
use crate::rancher::action::{Content, Flags, LocalContent};
use crate::rancher::kube::Toleration;
use crate::rancher::releases::Revision;
use crate::rancher::server_version::{self, IgnoredOption, ServerVersion};
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Facts, Failure, Waiter};

#[derive(Clone, Debug)]
pub struct WantedRelease {
    /// For a local chart, it names no catalog.
    pub query: Query,
    pub local: LocalContent,
    pub runner: RunnerKind,
    /// The user's, merged.
    pub values: Values,
    pub secrets: Secrets,
    pub annotations: Annotations,
    /// Annotations that were sent before and are no longer wanted.
    pub dropped_annotations: BTreeSet<String>,
    /// `None` takes the cluster's.
    pub registry: Option<String>,
    pub inject_globals: bool,
    pub project: Option<String>,
    /// `None` leaves the namespace as it is.
    pub namespace_keys: Option<NamespaceKeys>,
    pub flags: Flags,
    pub prerequisites: Prerequisites,
    pub objects: ObjectOptions,
    pub atomic: bool,
    pub fail_after: Option<Duration>,
    pub force_destroy: bool,
    pub deletion_policy: DeletionPolicy,
    /// Objects that the release had when it was last seen through its App.
    pub known_objects: Vec<ObjectRef>,
    /// The chart that needs this one, if it is only a CRD chart.
    pub crd_chart_of: Option<String>,
}

/// How a release should be uninstalled.
#[derive(Clone, Debug, Default)]
pub struct Removal {
    /// It is the first half of a replacement in the same cluster.
    pub is_replaced: bool,
    /// The release of the same chart that replaces this one, if its place is known.
    pub successor: Option<ReleaseId>,
    /// Skip failing hooks even though the release has a workload.
    pub force: bool,
    pub policy: DeletionPolicy,
    pub crd_charts: bool,
    pub runner: RunnerKind,
    pub tolerations: Vec<Toleration>,
    pub secrets: Secrets,
    /// As in [`WantedRelease`].
    pub known_objects: Vec<ObjectRef>,
}

/// The chart that a [`WantedRelease`] resolved to.
#[derive(Clone)]
pub(super) struct Source {
    pub chart: Chart,
    /// Its catalog has a service account outside the release's namespace.
    pub foreign_account: bool,
    /// The user's `global: null` is what gets the values past the chart's schema, so nothing is injected below it.
    pub keeps_nulls: bool,
    /// The catalog cannot give the chart, so Helm rolls back to this revision, which has all that is wanted.
    pub revision: Option<u32>,
}

pub(super) fn is_newer(a: &str, b: &str) -> bool {
    matches!((a.parse::<Version>(), b.parse::<Version>()), (Ok(a), Ok(b)) if a > b)
}

impl WantedRelease {
    pub fn registry<'a>(&'a self, history: &'a ReleaseHistory, facts: &'a Facts) -> Registry<'a> {
        Registry::choose(self.registry.as_deref(), history.installed(), facts.registry.as_deref())
    }

    pub(super) fn goal(&self, role: Role, me: &Claim, runner: Capabilities) -> Goal {
        let ObjectOptions { upgrade_crds, repair_drift, wait_for_objects, run_tests, .. } = self.objects;
        Goal {
            role,
            me: me.clone(),
            atomic: self.atomic,
            gives_up_early: self.fail_after.is_some(),
            force_destroy: self.force_destroy,
            take_ownership: self.flags.take_ownership,
            runner,
            objects: ObjectGoal { upgrade_crds, repair_drift, wait_for_objects, run_tests, without_helm: false },
        }
    }

    /// Has the annotations that were `sent` earlier removed, unless they are still wanted.
    pub fn drop_annotations_among(&mut self, sent: &BTreeSet<String>) {
        self.dropped_annotations = sent.iter().filter(|key| !self.annotations.contains_key(*key)).cloned().collect();
    }

    /// The values that the provider adds.
    pub(super) fn injected(&self, history: &ReleaseHistory, facts: &Facts) -> Values {
        if self.inject_globals {
            globals::for_cluster(facts, self.registry(history, facts).address)
        } else {
            Values::default()
        }
    }

    /// The values that Helm gets, unless a chart's schema needs the user's nulls to stay.
    pub fn all_values(&self, history: &ReleaseHistory, facts: &Facts) -> Values {
        let injected = self.injected(history, facts);
        let user = globals::without_blanks(&self.user_values(history), &injected.paths());
        injected.merged(&user)
    }

    /// What the CRD chart of `app_chart` should be. It gets the app's `global` values and no others.
    pub(super) fn for_crd_chart(&self, query: Query, app_chart: &Chart) -> Self {
        let is_global = |path: &KeyPath| path.0.first().is_some_and(|key| key == "global");
        let paths: KeyPaths = self.secrets.paths.iter().filter(|path| is_global(path)).cloned().collect();
        Self {
            query,
            local: LocalContent::default(),
            values: self
                .values
                .filtered(|path| is_global(path) && self.values.get(path).is_some_and(|value| !is_placeholder(value))),
            secrets: Secrets { write_only: self.secrets.write_only && !paths.is_empty(), paths },
            annotations: Annotations::new(),
            dropped_annotations: BTreeSet::new(),
            flags: Flags { wait: true, force: false, ..self.flags.clone() },
            objects: ObjectOptions::default(),
            atomic: false,
            force_destroy: false,
            known_objects: Vec::new(),
            crd_chart_of: Some(app_chart.name.clone()),
            ..self.clone()
        }
    }

    /// The marks need a namespace before Helm runs. As in Rancher's own action, a refusal is left for later to show.
    pub(super) async fn create_namespace(&self, waiter: &Waiter, release: &ReleaseId) -> Result<(), Failure> {
        let create = || async {
            let created = waiter.api().create_namespace(&release.namespace, self.project.as_deref()).await;
            // Rancher's action tries again, but nothing does for a local Helm.
            let created = match self.runner {
                RunnerKind::Pod => created.none_on(&[ErrorKind::ServerError]).map(drop),
                RunnerKind::Local => created.map(drop),
            };
            Ok(created.none_on(&[ErrorKind::Forbidden, ErrorKind::Rejected]).map(drop)?)
        };
        waiter.until(format!("namespace {}", release.namespace), create).await
    }

    /// The chart to send: an installed version that satisfies the requirement stays, and a CRD chart never goes down.
    pub(super) fn query_for(&self, history: &ReleaseHistory) -> Query {
        let same_chart = |revision: &&Revision| revision.chart.name == self.query.chart;
        let staying = match self.crd_chart_of {
            Some(_) => history.installed().filter(|newest| is_newer(&newest.chart.version, self.query.version.text())),
            None => history
                .installed()
                .and(history.last_good())
                .filter(|good| self.query.version.is_met_by(&good.chart.version)),
        };
        let version = staying.filter(same_chart).map(|revision| Requirement::exactly(&revision.chart.version));
        Query { version: version.unwrap_or_else(|| self.query.version.clone()), ..self.query.clone() }
    }

    pub(super) fn user_values(&self, history: &ReleaseHistory) -> Values {
        if self.crd_chart_of.is_some() {
            // A CRD chart keeps its own values, and takes no others if a resource of its own manages it.
            let own =
                history.installed().and_then(|newest| globals::users_own(newest, &KeyPaths::new())).unwrap_or_default();
            return if history.holders().has_confirmed_resource() { own } else { own.merged(&self.values) };
        }
        let none = Values::default();
        let live = history.installed().and_then(|newest| newest.values.as_ref()).unwrap_or(&none);
        placeholders::resolved(&placeholders::with_hidden_keys(&self.values, &history.secrets().paths, live), live)
    }

    /// Fails if some paths are to keep their installed values, but have none.
    pub fn check_kept_values(&self, release: &ReleaseId, history: &ReleaseHistory) -> Result<(), Error> {
        // A release that has never worked is installed afresh, and loses its values on the way.
        let live = history.installed().filter(|_| history.has_served()).and_then(|newest| newest.values.as_ref());
        let live = &live.cloned().unwrap_or_default();
        let values = placeholders::with_hidden_keys(&self.values, &history.secrets().paths, live);
        let paths = placeholders::nothing_to_keep(&values, live);
        if paths.is_empty() { Ok(()) } else { Err(Error::NothingToKeep { release: release.clone(), paths }) }
    }

    pub(super) fn compare(&self, history: &ReleaseHistory, facts: &Facts) -> Comparison {
        Comparison {
            same_chart: history.newest().is_some_and(|newest| newest.chart.name == self.query.chart),
            content: if self.is_met(history, facts) == Some(true) { Match::Exact } else { Match::Differs },
        }
    }

    /// The latest earlier revision that worked, and that has all that is wanted.
    pub fn earlier_match(&self, history: &ReleaseHistory, facts: &Facts) -> Option<Revision> {
        // A value that is to stay as installed is the present one, not that of the earlier revision.
        let resolved = Self { values: self.user_values(history), query: self.query_for(history), ..self.clone() };
        history.earlier_states().find(|state| resolved.is_met(state, facts) == Some(true))?.revisions.pop()
    }

    /// Whether the newest revision needs no Helm run; `None` if only its hidden values could tell.
    fn is_met(&self, history: &ReleaseHistory, facts: &Facts) -> Option<bool> {
        let newest = history.newest()?;
        let Chart { name, version, annotations, .. } = &newest.chart;
        if self.crd_chart_of.is_some() {
            return Some(*name == self.query.chart && !is_newer(self.query.version.text(), version));
        }
        // Taking over another tool's release needs no revision only to record its secret paths. The marks hold them.
        let marks_suffice = !history.is_app_only() && marks::get(newest, marks::REQUEST).is_none();
        let is_from_catalog =
            || self.query.version.is_met_by(version) && newest.repo().is_none_or(|repo| repo == self.query.repo);
        let same = *name == self.query.chart
            && (self.local.chart.is_some() || is_from_catalog())
            && marks::get(newest, marks::CHART_DIGEST) == self.local.chart.as_ref().map(|chart| chart.digest.as_str())
            && marks::get(newest, marks::POST_RENDER) == self.local.post_render.digest().as_deref()
            && self.annotations.iter().all(|(key, value)| annotations.get(key) == Some(value))
            && !self.dropped_annotations.iter().any(|key| annotations.contains_key(key))
            && (marks_suffice || self.secrets.paths.is_subset(&history.secrets().paths))
            && !(self.inject_globals && marks::get(newest, marks::NO_GLOBALS).is_some());
        if !same {
            return Some(false);
        }
        let (live, user) = (newest.values.as_ref()?, self.user_values(history));
        let injected = self.injected(history, facts);
        if !self.inject_globals && marks::get(newest, marks::NO_GLOBALS).is_none() {
            return Some(*live == user);
        }
        // Other clients inject other globals, so of those only the registry is worth an upgrade.
        let user = globals::without_filled_blanks(&user, live, &globals::paths(newest));
        let sent = injected.merged(&user);
        let registry = KeyPath::dotted(globals::REGISTRY);
        let same_registry =
            live.get(&registry) == sent.get(&registry) || (live.get(&registry).is_none() && self.registry.is_none());
        Some(same_registry && globals::without(live.clone(), newest, &user) == globals::without(sent, newest, &user))
    }

    pub(super) fn content(
        &self,
        source: &Source,
        history: &ReleaseHistory,
        facts: &Facts,
        owner: Option<String>,
    ) -> Content {
        // With the source's type recorded, Rancher uninstalls as the catalog's service account. But it looks for that
        // in the release's namespace, so a caller who can manage without an account from elsewhere is better off so.
        let (chart, names_account) = (&source.chart, history.is_app_only() || !source.foreign_account);
        let mut annotations = self.annotations.clone();
        let mut secrets = history.secrets().joined(&self.secrets);
        secrets.write_only = self.secrets.write_only || (secrets.write_only && self.crd_chart_of.is_some());
        let values = if source.keeps_nulls {
            self.injected(history, facts).merged(&self.user_values(history))
        } else {
            self.all_values(history, facts)
        };
        secrets.write_to(&mut annotations, &values);
        // Upgrading a CRD chart that something else installed does not make it ours to delete.
        let installed_as_such = history.installed().is_none_or(is_crd_chart);
        let crd_chart_of = self.crd_chart_of.clone().filter(|_| owner.is_none() && installed_as_such);
        let registry = Some(self.registry(history, facts)).filter(|it| self.inject_globals && !it.address.is_empty());
        let kept = placeholders::all_paths(&self.values.filtered(|path| !path.overlaps(&secrets.paths)));
        let has_catalog = self.local.chart.is_none();
        let marks = [
            (marks::KEPT_PATHS, (!kept.is_empty()).then(|| serde_json::json!(kept).to_string())),
            (marks::REGISTRY, registry.map(|registry| registry.address.to_owned())),
            (marks::REGISTRY_IS_INHERITED, registry.filter(|registry| registry.is_inherited).map(|_| true.to_string())),
            (marks::NO_GLOBALS, (!self.inject_globals).then(|| true.to_string())),
            (OWNER, owner),
            (marks::CRD_CHART_OF, crd_chart_of),
            (marks::SOURCE_TYPE, (names_account && has_catalog).then(|| "cluster".to_owned())),
            ("catalog.cattle.io/ui-source-repo", has_catalog.then(|| self.query.repo.clone())),
            (marks::CHART_DIGEST, self.local.chart.as_ref().map(|chart| chart.digest.clone())),
            (marks::POST_RENDER, self.local.post_render.digest()),
        ];
        annotations.extend(marks.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
        Content {
            repo: self.query.repo.clone(),
            chart_name: chart.name.clone(),
            version: chart.version.clone(),
            values,
            annotations,
            local: self.local.clone(),
        }
    }

    /// The chart and values of the last good revision, if it can be read.
    pub(super) fn last_good_content(&self, history: &ReleaseHistory, owner: Option<String>) -> Option<Content> {
        let good = history.last_good()?;
        let mut annotations = good.chart.annotations.clone();
        annotations.retain(|key, _| key != OWNER && key != local::DEADLINE);
        annotations.extend(owner.map(|id| (OWNER.to_owned(), id)));
        history.secrets().write_to(&mut annotations, good.values.as_ref()?);
        Some(Content {
            repo: good.repo().unwrap_or(&self.query.repo).to_owned(),
            chart_name: good.chart.name.clone(),
            version: good.chart.version.clone(),
            values: good.values.clone()?,
            annotations,
            local: LocalContent::default(),
        })
    }

    /// The options that `server` would ignore without a word.
    pub fn ignored_by(&self, server: &ServerVersion) -> Vec<IgnoredOption> {
        let options = [
            ("take_ownership", self.flags.take_ownership, server_version::FORCE_ADOPT),
            ("operation_tolerations", !self.flags.tolerations.is_empty(), server_version::TOLERATIONS),
            ("skip_schema_validation", self.flags.skip_schema_validation, server_version::HELM_4),
        ];
        options
            .into_iter()
            .filter(|_| self.runner == RunnerKind::Pod)
            .filter_map(|(argument, is_set, since)| server.ignores(argument, since).filter(|_| is_set))
            .collect()
    }
}
