//! The `global.*` values that Rancher's own interface gives every chart.

use serde_json::{Value, json};

use crate::helm::values::{KeyPath, KeyPaths, Values};
use crate::readiness::Facts;

pub const REGISTRY: &str = "global.cattle.systemDefaultRegistry";

type Source = fn(&Facts, &str) -> Option<Value>;

const GLOBALS: [(&str, Source); 9] = [
    (REGISTRY, |_, registry| Some(json!(registry))),
    ("global.systemDefaultRegistry", |_, registry| Some(json!(registry))),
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

pub fn paths() -> KeyPaths {
    GLOBALS.iter().map(|(path, _)| KeyPath::dotted(path)).collect()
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

/// `values` without the globals, apart from those that `user` sets.
pub fn without(mut values: Values, user: &Values) -> Values {
    paths().iter().filter(|path| user.get(path).is_none()).for_each(|path| values.remove(path));
    values
}
