//! The `global.*` values that Rancher's own interface gives every chart.

use serde_json::{Value, json};

use crate::helm::archive::Archive;
use crate::helm::closed_keys;
use crate::helm::values::{KeyPath, KeyPaths, Values};
use crate::rancher::releases::Revision;
use crate::wait::Facts;

pub const REGISTRY: &str = "global.cattle.systemDefaultRegistry";

const PLAIN_REGISTRY: &str = "global.systemDefaultRegistry";

type Source = fn(&Facts, &str) -> Option<Value>;

const GLOBALS: [(&str, Source); 9] = [
    (REGISTRY, |_, registry| Some(json!(registry))),
    (PLAIN_REGISTRY, |_, registry| Some(json!(registry))),
    ("global.cattle.clusterId", |facts, _| Some(json!(facts.cluster.id))),
    ("global.cattle.clusterName", |facts, _| Some(json!(facts.cluster.name))),
    ("global.cattle.url", |facts, _| Some(json!(facts.settings.url))),
    ("global.cattle.systemProjectId", |facts, _| {
        Some(json!(facts.projects.system.as_deref().and_then(|id| id.rsplit(':').next()).unwrap_or_default()))
    }),
    ("global.cattle.rkePathPrefix", |facts, _| Some(json!(facts.cluster.rke.prefix_path))),
    ("global.cattle.rkeWindowsPathPrefix", |facts, _| Some(json!(facts.cluster.rke.win_prefix_path))),
    ("global.cattle.windows.enabled", |facts, _| (facts.cluster.windows_worker_count > 0).then_some(json!(true))),
];

/// From 2.15 the server itself may fill these in, for the charts of this one catalog.
pub(super) const PULL_SECRETS: [&str; 3] =
    ["global.cattle.imagePullSecrets", "global.imagePullSecrets", "imagePullSecrets"];
const PULL_SECRETS_CATALOG: &str = "rancher-charts";

/// The paths in `revision` that may have been set by us or by Rancher rather than by the user.
pub fn paths(revision: &Revision) -> KeyPaths {
    let by_server = PULL_SECRETS.into_iter().filter(|_| revision.repo() == Some(PULL_SECRETS_CATALOG));
    GLOBALS.iter().map(|(path, _)| *path).chain(by_server).map(KeyPath::dotted).collect()
}

pub fn for_cluster(facts: &Facts, registry: &str) -> Values {
    let mut values = Values::default();
    for (path, source) in GLOBALS {
        if let Some(value) = source(facts, registry) {
            values.set(&KeyPath::dotted(path), value);
        }
    }
    values
}

/// The registry that `values` give a chart.
pub fn registry_in(values: &Values) -> Option<&str> {
    let named = [REGISTRY, PLAIN_REGISTRY].into_iter().filter_map(|path| values.get(&KeyPath::dotted(path))?.as_str());
    named.into_iter().find(|registry| !registry.is_empty())
}

/// Whether a user's `value` only leaves a place open for one of the `injected` paths, as a chart's default values do.
pub fn is_blank(path: &KeyPath, value: &Value, injected: &KeyPaths) -> bool {
    match value {
        Value::Null => injected.iter().any(|injected| injected.0.starts_with(&path.0)),
        Value::String(text) => text.is_empty() && injected.contains(path),
        Value::Array(items) => items.is_empty() && injected.contains(path),
        _ => false,
    }
}

/// `user` without its blanks at the `injected` paths.
pub fn without_blanks(user: &Values, injected: &KeyPaths) -> Values {
    user.filtered(|path| user.get(path).is_some_and(|value| !is_blank(path, value, injected)))
}

/// `user` without the blanks that `live` has filled.
pub fn without_filled_blanks(user: &Values, live: &Values, injected: &KeyPaths) -> Values {
    let is_filled = |path: &KeyPath, value: &Value| is_blank(path, value, injected) && live.get(path) != Some(value);
    user.filtered(|path| user.get(path).is_some_and(|value| !is_filled(path, value)))
}

/// Whether a null in `user` takes away a map of `injected` values that the schema of `chart` would refuse.
pub fn null_satisfies_schema(user: &Values, injected: &KeyPaths, chart: &Archive) -> bool {
    injected.iter().any(|path| is_nulled_above(user, path) && closed_keys::forbids_global(chart, path))
}

pub fn is_nulled_above(user: &Values, path: &KeyPath) -> bool {
    (1..path.0.len()).any(|length| user.get(&KeyPath(path.0[..length].to_vec())).is_some_and(Value::is_null))
}

/// `values` without what may be injected into `revision`, apart from the paths that `user` sets.
pub fn without(mut values: Values, revision: &Revision, user: &Values) -> Values {
    paths(revision).iter().filter(|path| user.get(path).is_none()).for_each(|path| values.remove(path));
    values
}

/// The values that a user gave `revision`, without those at `secret` paths; `None` if they are hidden.
pub fn users_own(revision: &Revision, secret: &KeyPaths) -> Option<Values> {
    Some(without(revision.values.clone()?, revision, &Values::default()).filtered(|path| !path.overlaps(secret)))
}
