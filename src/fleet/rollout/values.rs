//! Making Helm forget values. Fleet never resets them, and Helm reuses a release's values whenever it is given none.

use std::collections::BTreeSet;

use super::FleetSnapshot;
use super::spec::{field, is_zero, no_values};
use crate::helm::values::{KeyPath, Values};

/// Where a spec, one of its targets or a Bundle can have values.
const SOURCES: [&str; 4] = ["helm.values", "helm.valuesFrom", "helm.templateValues", "valuesHash"];

pub fn are_in(options: &Values) -> bool {
    SOURCES.iter().any(|source| !is_zero(field(options, source)))
}

pub fn is_reset(spec: &Values) -> bool {
    *field(spec, "helm.values") == no_values()
}

pub fn with_reset(mut spec: Values) -> Values {
    spec.set(&KeyPath::dotted("helm.values"), no_values());
    spec
}

pub fn without_reset(mut spec: Values) -> Values {
    if is_reset(&spec) {
        spec.remove(&KeyPath::dotted("helm.values"));
    }
    spec
}

fn targets(spec: &Values) -> impl Iterator<Item = Values> {
    let entries = field(spec, "targets").as_array().into_iter().flatten();
    entries.filter_map(|entry| Some(entry.as_object()?.clone().into()))
}

/// What the targets that have values of their own select.
fn selections_with_values(spec: &Values) -> Vec<Values> {
    let is_selector = |path: &KeyPath| path.0.first().is_some_and(|key| key.starts_with("cluster"));
    targets(spec).filter(are_in).map(|target| target.filtered(is_selector)).collect()
}

pub fn are_anywhere_in(spec: &Values) -> bool {
    are_in(spec) || !selections_with_values(spec).is_empty()
}

/// Whether some cluster gets no values at all from `spec`.
pub fn are_lacking_in(spec: &Values) -> bool {
    !are_in(spec) && !targets(spec).all(|target| are_in(&target))
}

/// Whether a cluster that had values under `before` may have none under `after`. A chart's schema can refuse the reset,
/// so it is sent only then.
pub fn are_dropped(before: &Values, after: &Values) -> bool {
    let remaining = selections_with_values(after);
    are_lacking_in(after)
        && (are_in(before) || selections_with_values(before).iter().any(|selection| !remaining.contains(selection)))
}

/// Those of `names` whose Bundle exists, and has no values.
pub fn bundles_without(snapshot: &FleetSnapshot, names: &BTreeSet<String>) -> BTreeSet<String> {
    let bare = snapshot.bundles.iter().filter(|bundle| !are_anywhere_in(&bundle.spec.options));
    bare.map(|bundle| bundle.metadata.name.clone()).filter(|name| names.contains(name)).collect()
}

pub fn bundles_with(snapshot: &FleetSnapshot) -> BTreeSet<String> {
    let with_values = snapshot.bundles.iter().filter(|bundle| are_anywhere_in(&bundle.spec.options));
    with_values.map(|bundle| bundle.metadata.name.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_reset_only_where_a_cluster_loses_all_of_them() {
        let parse = |text: &str| {
            let text =
                text.replace("OWN", "{clusterName: a, helm: {values: {a: 1}}}").replace("BARE", "{clusterName: b}");
            serde_norway::from_str::<Values>(&text).unwrap()
        };
        let cases = [
            ("{helm: {values: {a: 1}}}", "targets: [BARE]", true),
            ("{helm: {values: {global: {}}}}", "targets: [BARE]", true),
            ("{helm: {valuesFrom: [{secretKeyRef: {name: a}}]}}", "{targets: [BARE], helm: {values: {}}}", true),
            ("targets: [OWN]", "targets: [{clusterName: a}]", true),
            ("targets: [BARE]", "targets: [BARE]", false),
            ("targets: [OWN, BARE]", "targets: [BARE, OWN]", false),
            ("{helm: {values: {a: 1}}}", "targets: [OWN]", false),
            ("{helm: {values: {a: 1}}}", "{targets: [BARE], helm: {values: {b: 1}}}", false),
        ];
        for (before, after, expected) in cases {
            assert_eq!(are_dropped(&parse(before), &parse(after)), expected, "{before} to {after}");
        }
    }
}
