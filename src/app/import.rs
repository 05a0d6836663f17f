//! Importing a release. The CLI prints the whole imported state, so that state holds nothing that could be secret.

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::read::{chart_annotations, reflect};
use super::release::{self, ReleaseHistory, ReleaseId, marks};
use super::state::Private;
use super::write_only::Unseen;
use super::{App, parse_app_id};
use crate::catalog::index::repository;
use crate::helm::chart::Chart;
use crate::helm::placeholders::{self, KEPT};
use crate::helm::values::Values;
use crate::helm::yaml;
use crate::plugin::{Report, headline, list};
use crate::rancher::Optional;
use crate::rancher::releases::Revisions;
use crate::rancher::repo::IndexView;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::holding;
use crate::terraform::input::{Check, Text, known, text_map};
use crate::terraform::report::{self, Explain};
use crate::terraform::schema::Attributes;
use crate::wait::{Failure, Purpose, Waiter};

/// The `repo_name` of a chart that no catalog has. Generated configuration needs some value for it.
const UNKNOWN_CATALOG: &str = "unknown";

pub async fn import(provider: &ConfiguredProvider, diags: &mut Diagnostics, id: &str) -> Option<(App, Private)> {
    let release = diags.valid("id", parse_app_id(id))?;
    let waiter = provider.waiter(&release.cluster, format!("import of app {release}"), Purpose::Import);
    let history = ReleaseHistory::wait(&waiter, &release, Revisions::All).await.explain(diags)?;
    let Some(newest) = history.installed() else {
        let detail = format!(
            "Cluster {} has no release {:?} in the namespace {:?}.",
            release.cluster, release.name, release.namespace
        );
        diags.fail(headline!("Nothing to import"), detail);
        return None;
    };
    let controller = release::controllers::warning(&waiter, &release, newest).await.explain(diags)?;
    report::warn(diags, controller);
    let values = imported_values(diags, &release, &history);
    let owner_id = holding::imported_id(diags, [(release.subject(), history.holders())]);
    let (repo_name, chart_path) = match (marks::get(newest, marks::CHART_DIGEST), newest.repo()) {
        (Some(_), _) => (Value::Null, known(&format!("./{}", newest.chart.name))),
        (None, Some(recorded)) => (known(recorded), Value::Null),
        (None, None) => (known(&guess_catalog(&waiter, diags, &release, &newest.chart).await?), Value::Null),
    };
    if chart_path.is_value() || marks::get(newest, marks::POST_RENDER).is_some() {
        let detail = format!(
            "The release {release} was made with `chart_path`, `patches` or `post_renderer`, and records only their \
             digests. Write them as they were. If they differ, the plan shows an upgrade."
        );
        diags.warn(headline!("Local arguments were not imported"), detail);
    }
    let app = App {
        cluster_id: known(&release.cluster),
        name: known(&release.name),
        namespace: known(&release.namespace),
        owner_id,
        first_deployed: known(&history.identity()),
        repo_name,
        chart_path,
        values: values_text(&values),
        annotations: chart_annotations(newest),
        inject_globals: marks::get(newest, marks::NO_GLOBALS).map(|_| false).into(),
        labels: text_map([]),
        cluster_name: known(&waiter.facts().await.explain(diags)?.cluster.name),
        ..App::default().with_defaults()
    };
    let mut private = Private { inherited: true, ..Private::default() };
    Some((reflect(app, &mut private, &release, &history, &Unseen::default())?, private))
}

/// Null if there are none, as in a configuration without `values`.
pub fn values_text(values: &Values) -> Text {
    if values.is_empty() { Value::Null } else { Value::Value(yaml::to_text(values)) }
}

fn imported_values(diags: &mut Diagnostics, release: &ReleaseId, history: &ReleaseHistory) -> Values {
    let Some(values) = release::placeholders::imported_values(history) else {
        let detail = "The token may not read Secrets in the release's namespace, so the release's values cannot be \
             read, or cannot be told from secret ones. The next upgrade replaces them with those in the configuration.";
        diags.warn(headline!("Values were not imported"), detail);
        return Values::default();
    };
    let kept = placeholders::kept_paths(&values);
    if !kept.is_empty() {
        let detail = format!(
            "These values of {release} may be secret, so they are shown as `{KEPT}`:\n{}\n\nGive their real values in \
             `values`, `sensitive_values` or `values_wo`; `helm get values` prints them. Or keep that text in `values`, \
             and upgrades leave those values as they are.",
            list(kept)
        );
        diags.warn(headline!("Secret values were not imported"), detail);
    }
    values
}

/// A release from Helm itself, or from Rancher before 2.9.1, does not say where its chart came from.
async fn guess_catalog(waiter: &Waiter, diags: &mut Diagnostics, release: &ReleaseId, chart: &Chart) -> Option<String> {
    let catalogs = catalogs_with(waiter, chart).await.explain(diags)?;
    let guess = catalogs.first().map_or(UNKNOWN_CATALOG, String::as_str).to_owned();
    let finding = match catalogs.len() {
        0 => "no catalog has it".to_owned(),
        1 => return Some(guess),
        _ => format!("several catalogs have it: {}", catalogs.join(", ")),
    };
    let detail = format!(
        "The release {release} does not say where its chart {} {} came from, and {finding}. So `repo_name` was imported as \
         {guess:?}. Set it to the catalog that upgrades should use. That does not upgrade the release. For a local chart, set `chart_path` instead.",
        chart.name, chart.version
    );
    diags.warn(headline!("Catalog of the release is not known"), detail);
    Some(guess)
}

/// In the order of their names.
async fn catalogs_with(waiter: &Waiter, chart: &Chart) -> Result<Vec<String>, Failure> {
    let search = || async {
        let mut names = Vec::new();
        for repo in waiter.api().repos().await.if_permitted()?.unwrap_or_default() {
            if !repo.status.index_config_map_name.is_empty() {
                let index = repository::shared_index(waiter, &repo, IndexView::ForCluster).await?;
                let has_it = index.versions(&chart.name).iter().any(|listed| listed.version == chart.version);
                names.extend(has_it.then_some(repo.metadata.name));
            }
        }
        Ok(names)
    };
    waiter.until("the catalogs' indexes", search).await
}
