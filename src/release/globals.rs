//! The `global.*` values that Rancher's own interface gives every chart.

use serde_json::{Value, json};

use crate::helm::values::{KeyPath, KeyPaths, Values};
use crate::rancher::releases::Revision;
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

/// From 2.15 the server itself may fill these in, for the charts of this one catalog.
const PULL_SECRETS: [&str; 3] = ["global.cattle.imagePullSecrets", "global.imagePullSecrets", "imagePullSecrets"];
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

/// `values` without what may be injected into `revision`, apart from the paths that `user` sets.
pub fn without(mut values: Values, revision: &Revision, user: &Values) -> Values {
    paths(revision).iter().filter(|path| user.get(path).is_none()).for_each(|path| values.remove(path));
    values
}

/// The values that a user gave `revision`, without those at `secret` paths; `None` if they are hidden.
pub fn users_own(revision: &Revision, secret: &KeyPaths) -> Option<Values> {
    Some(without(revision.values.clone()?, revision, &Values::default()).filtered(|path| !path.overlaps(secret)))
}
