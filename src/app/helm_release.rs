//! `moved` from the `helm_release` of the helm provider, versions 2 and 3.
//!
//! Its state names no cluster, and neither a move nor a refresh sees the configuration. So the moved state has a null
//! `cluster_id`, and nothing is read until the first plan and apply supply one.

use serde::Deserialize;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::App;
use super::import::values_text;
use super::release::{ReleaseHistory, ReleaseId};
use super::state::Private;
use crate::helm::values::{KeyPath, KeyPaths, Values};
use crate::helm::{or_default, placeholders};
use crate::plugin::{Headline, Report, Reportable, codec, headline};
use crate::rancher::kube::timestamp;
use crate::rancher::releases::Revisions;
use crate::terraform::input::{known, non_empty, string, text_map, texts};
use crate::terraform::report::Explain;
use crate::terraform::schema::Attributes;
use crate::wait::Waiter;

pub const TYPE_NAME: &str = "helm_release";
/// What the helm provider writes in `metadata.values` for a `set_sensitive`.
const CLOAK: &str = "(sensitive value)";

/// Version 2 stores a block as a list of one, and version 3 as an object.
#[derive(Deserialize)]
#[serde(untagged)]
enum Block<T> {
    List(Vec<T>),
    Object(T),
}

impl<T> Block<T> {
    fn into_content(self) -> Option<T> {
        match self {
            Self::List(items) => items.into_iter().next(),
            Self::Object(content) => Some(content),
        }
    }
}

/// The attributes that carry over. No secret value is among them.
#[derive(Deserialize)]
struct HelmRelease {
    name: String,
    namespace: String,
    metadata: Option<Block<Metadata>>,
    status: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    set_sensitive: Vec<Setting>,
    postrender: Option<Block<PostRenderer>>,
    chart: Option<String>,
    repository: Option<String>,
    skip_crds: Option<bool>,
    description: Option<String>,
    wait: Option<bool>,
    atomic: Option<bool>,
    cleanup_on_fail: Option<bool>,
    disable_webhooks: Option<bool>,
    disable_openapi_validation: Option<bool>,
    force_update: Option<bool>,
    take_ownership: Option<bool>,
    max_history: Option<f64>,
}

#[derive(Deserialize)]
struct Metadata {
    chart: String,
    version: String,
    app_version: Option<String>,
    revision: f64,
    /// In seconds since 1970. Early releases of version 2 lack it.
    first_deployed: Option<i64>,
    /// The release's values as JSON; empty if the resource has `set_wo`.
    values: Option<String>,
}

#[derive(Deserialize)]
struct PostRenderer {
    binary_path: String,
    #[serde(default, deserialize_with = "or_default")]
    args: Vec<String>,
}

/// `chart` can also be a name, `REPOSITORY/NAME` or an address.
fn is_path(chart: &str) -> bool {
    !chart.contains("://") && (chart.starts_with('.') || chart.contains('/') && std::path::Path::new(chart).exists())
}

#[derive(Deserialize)]
struct Setting {
    name: String,
}

/// The path of a `--set` name such as `a\.b.env[0].value`, as far as the first list.
fn key_path(name: &str) -> KeyPath {
    let (mut keys, mut key) = (Vec::new(), String::new());
    let mut characters = name.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => key.extend(characters.next()),
            '.' => keys.push(std::mem::take(&mut key)),
            '[' => break,
            _ => key.push(character),
        }
    }
    keys.push(key);
    KeyPath(keys)
}

/// The helm provider hides a `set_sensitive` only if its name is simple, and never a value from a sensitive variable.
fn shown_values(json: &str, secret: &KeyPaths) -> Values {
    let stored: Values = serde_json::from_str(json).unwrap_or_default();
    // For a name such as `list[0]`, it adds a key that the release does not have.
    let real = stored.filtered(|path| secret.contains(path) || stored.get(path).is_some_and(|value| *value != CLOAK));
    placeholders::hide_possible_secrets(&real, secret)
}

pub fn moved(diags: &mut Diagnostics, json: &[u8]) -> Option<(App, Private)> {
    let old: HelmRelease = codec::from_json(diags, json)?;
    let Some(metadata) = old.metadata.and_then(Block::into_content) else {
        let detail = "The state of this helm_release does not describe an installed release. Remove the `moved` block, \
             take the helm_release out of the state with `state rm`, and import the release if it exists.";
        diags.fail(headline!("Unsupported move"), detail);
        return None;
    };
    let post_renderer = old.postrender.and_then(Block::into_content);
    let has_repository = old.repository.is_some_and(|repository| !repository.is_empty());
    let secret_paths = old.set_sensitive.iter().map(|setting| key_path(&setting.name)).collect();
    let app = App {
        name: known(&old.name),
        namespace: known(&old.namespace),
        release_name: known(&old.name),
        release_namespace: known(&old.namespace),
        chart_name: known(&metadata.chart),
        chart_version: known(&metadata.version),
        resolved_version: known(&metadata.version),
        app_version: known(&metadata.app_version.unwrap_or_default()),
        revision: Value::Value(metadata.revision),
        status: old.status.into(),
        values: values_text(&shown_values(&metadata.values.unwrap_or_default(), &secret_paths)),
        description: non_empty(&old.description.unwrap_or_default()),
        chart_path: old.chart.filter(|chart| !has_repository && is_path(chart)).into(),
        post_renderer: post_renderer.map_or(Value::Null, |it| texts([it.binary_path].into_iter().chain(it.args))),
        skip_crds: old.skip_crds.filter(|skips| *skips).into(),
        wait: old.wait.into(),
        atomic: old.atomic.into(),
        cleanup_on_fail: old.cleanup_on_fail.into(),
        disable_hooks: old.disable_webhooks.into(),
        disable_open_api_validation: old.disable_openapi_validation.into(),
        force_upgrade: old.force_update.into(),
        take_ownership: old.take_ownership.into(),
        max_history: old.max_history.filter(|count| *count > 0.0).into(),
        annotations: text_map([]),
        labels: text_map([]),
        ..App::default()
    };
    let private =
        Private { secret_paths, moved_first_deployed: metadata.first_deployed, inherited: true, ..Private::default() };
    Some((app.with_defaults(), private))
}

#[derive(Debug, thiserror::Error)]
pub enum MoveError {
    #[error(
        "Cluster {} {finding}. Nothing was changed.\n\nSet `cluster_id` to the cluster that the helm provider installed \
         it in. If the release was uninstalled since, take this resource out of the state with `state rm`. Then apply \
         to install it, or import the release that is there now.",
        release.cluster
    )]
    NotInCluster { release: ReleaseId, finding: String },
    #[error(
        "The release {namespace}/{name} was moved from helm_release, whose state names no cluster, so it cannot be \
         destroyed or replaced yet.\n\nApply once with `namespace = {namespace:?}`, `name = {name:?}` and the right \
         `cluster_id`. If the resource is tainted, `untaint` it first. To leave the release installed instead, use \
         `state rm`."
    )]
    NoCluster { namespace: String, name: String },
}

impl Reportable for MoveError {
    fn headline(&self) -> Headline {
        match self {
            Self::NotInCluster { .. } => headline!("Moved release is not in this cluster").on("cluster_id"),
            Self::NoCluster { .. } => headline!("Move is not finished"),
        }
    }
}

/// Whether `state` was moved from `helm_release`, and has not been applied since.
pub fn is_unfinished(state: &App) -> bool {
    state.cluster_id.is_null()
}

pub fn require_cluster(state: &App) -> Result<(), MoveError> {
    if is_unfinished(state) {
        return Err(MoveError::NoCluster { namespace: string(&state.namespace), name: string(&state.name) });
    }
    Ok(())
}

/// The moved state, as if it were in the cluster that `config` names.
pub fn in_cluster_of(moved: &App, config: &App) -> App {
    App { cluster_id: config.cluster_id.clone(), ..moved.clone() }
}

/// A mistaken `cluster_id` must neither install a second copy nor upgrade another cluster's release of the same name.
pub fn check_identity(moved: &App, private: &Private, history: &ReleaseHistory) -> Result<(), MoveError> {
    let release = moved.real_location();
    let named = format!("{}/{}", release.namespace, release.name);
    let Some(newest) = history.installed() else {
        return Err(MoveError::NotInCluster { release, finding: format!("has no release {named}") });
    };
    let first_deployed = timestamp(&newest.info.first_deployed).map(|time| time.unix_timestamp());
    let is_same = match private.moved_first_deployed.zip(first_deployed) {
        Some((recorded, found)) => recorded == found,
        None => newest.chart.name == string(&moved.chart_name),
    };
    if !is_same {
        let finding = format!("has a release {named}, but it is not the one that the helm_release installed");
        return Err(MoveError::NotInCluster { release, finding });
    }
    Ok(())
}

/// Finds the release in the planned cluster, and returns the moved state with that cluster.
pub async fn finish(
    waiter: &Waiter,
    diags: &mut Diagnostics,
    moved: &App,
    planned: &App,
    private: &Private,
) -> Option<App> {
    let found = in_cluster_of(moved, planned);
    let release = found.real_location();
    let history = ReleaseHistory::wait(waiter, &release, Revisions::Current).await.explain(diags)?;
    check_identity(&found, private, &history).explain(diags)?;
    let cluster_name = known(&waiter.facts().await.explain(diags)?.cluster.name);
    Some(App { id: known(&release.to_string()), cluster_name, repo_name: planned.repo_name.clone(), ..found })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::app::state::parsed_values;
    use crate::rancher::releases::Revision;

    fn metadata() -> serde_json::Value {
        let values = json!({
            "replicas": 2, "code": CLOAK, "a.b": {"pin": 123}, "env": [{"value": 7}], "keys[0]": CLOAK, "keys": [8],
            "url": "db://a:hush@b",
        });
        json!({"chart": "web", "version": "1.0.0", "revision": 3, "first_deployed": 60, "values": values.to_string()})
    }

    fn move_state(more: serde_json::Value) -> (Option<(App, Private)>, Diagnostics) {
        let names = ["code", r"a\.b.pin", "env[0].value", "keys[0]"];
        let mut state = json!({
            "name": "web", "namespace": "shop", "status": "deployed", "max_history": 0, "disable_webhooks": true,
            "set_sensitive": names.map(|name| json!({"name": name, "value": "hush"})), "repository_password": "hush",
        });
        state.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let mut diags = Diagnostics::default();
        (moved(&mut diags, state.to_string().as_bytes()), diags)
    }

    #[test]
    fn both_versions_give_a_state_without_a_secret() {
        let version_2 = json!({"metadata": [metadata()], "postrender": []});
        let version_3 = json!({"metadata": metadata(), "postrender": null});
        for state in [version_2, version_3] {
            let (Some((app, private)), diags) = move_state(state) else { panic!("the move failed") };
            let kept = placeholders::KEPT;
            let shown =
                json!({"replicas": 2, "code": kept, "a.b": {"pin": kept}, "env": kept, "keys": kept, "url": kept});
            assert_eq!(json!(parsed_values(&app.values)), shown);
            assert!(!json!([json!(app), json!(private)]).to_string().contains("hush"));
            assert_eq!((app.disable_hooks, app.max_history), (Value::Value(true), Value::Null));
            assert!(diags.warnings.is_empty());
        }
    }

    #[test]
    fn what_needs_a_local_helm_is_carried_over() {
        let program = json!({"binary_path": "sed", "args": ["s/a/b/"]});
        for postrender in [json!([program]), program] {
            let state = json!({"metadata": metadata(), "postrender": postrender, "chart": "./web", "skip_crds": true});
            let app = move_state(state).0.unwrap().0;
            assert_eq!(
                json!([app.post_renderer, app.chart_path, app.skip_crds]),
                json!([["sed", "s/a/b/"], "./web", true])
            );
        }
        assert_eq!(move_state(json!({"metadata": []})).1.errors[0].summary, "Unsupported move");
    }

    #[test]
    fn a_release_of_the_same_name_is_not_the_same_release() {
        let (app, private) = move_state(json!({"metadata": metadata()})).0.unwrap();
        let is_found = |private: &Private, chart: &str, first_deployed: &str| {
            let (mut revision, mut history) = (Revision::default(), ReleaseHistory::default());
            revision.chart.name = chart.to_owned();
            revision.info.first_deployed = Some(first_deployed.to_owned());
            history.revisions.push(revision);
            check_identity(&app, private, &history).is_ok()
        };
        assert!(is_found(&private, "web", "1970-01-01T01:01:00.75+01:00"));
        assert!(!is_found(&private, "web", "1970-01-01T00:01:01Z"));
        assert!(is_found(&Private::default(), "web", "") && !is_found(&Private::default(), "other", ""));
        assert!(check_identity(&app, &private, &ReleaseHistory::default()).is_err());
    }
}
