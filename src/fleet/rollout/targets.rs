//! Which clusters the `targets` of a spec select.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::spec::field;
use crate::helm::values::Values;
use crate::rancher::fleet::{ClusterGroup, DISPLAY_NAME_LABEL, FleetCluster, ID_LABEL, Selector};
use crate::rancher::kube::Strings;

/// One entry. All of its conditions must hold, and one without any selects nothing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    cluster_name: String,
    cluster_selector: Option<Selector>,
    cluster_group: String,
    cluster_group_selector: Option<Selector>,
    do_not_deploy: bool,
    /// What it sets for its clusters.
    #[serde(flatten)]
    options: Values,
}

impl Target {
    fn id(&self) -> Option<&String> {
        self.cluster_selector.as_ref()?.match_labels.get(ID_LABEL)
    }

    fn uses_groups(&self) -> bool {
        !self.cluster_group.is_empty() || self.cluster_group_selector.is_some()
    }

    fn is_only_an_id(&self) -> bool {
        let is_one_label =
            |selector: &Selector| selector.match_labels.len() == 1 && selector.match_expressions.is_empty();
        self.cluster_name.is_empty() && !self.uses_groups() && self.cluster_selector.as_ref().is_some_and(is_one_label)
    }

    fn selects(&self, cluster: &FleetCluster, groups: &[ClusterGroup]) -> bool {
        let is_named = |name: &String| *name == cluster.name || cluster.labels.get(DISPLAY_NAME_LABEL) == Some(name);
        let is_wanted_group = |group: &ClusterGroup| {
            (self.cluster_group.is_empty() || self.cluster_group == group.metadata.name)
                && self.cluster_group_selector.iter().all(|selector| matches(selector, &group.metadata.labels))
                && group.spec.selector.iter().any(|selector| matches(selector, &cluster.labels))
        };
        (self.uses_groups() || self.cluster_selector.is_some() || !self.cluster_name.is_empty())
            && (self.cluster_name.is_empty() || is_named(&self.cluster_name))
            && self.cluster_selector.iter().all(|selector| matches(selector, &cluster.labels))
            && (!self.uses_groups() || groups.iter().any(is_wanted_group))
    }
}

fn matches(selector: &Selector, labels: &Strings) -> bool {
    selector.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().all(|expression| {
            let found = labels.get(&expression.key);
            let is_listed = found.is_some_and(|value| expression.values.contains(value));
            match expression.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => found.is_some(),
                "DoesNotExist" => found.is_none(),
                _ => false,
            }
        })
}

#[derive(Clone, Debug)]
pub struct Targets(Vec<Target>);

impl Targets {
    pub fn of(spec: &Values) -> Self {
        let mut entries = Vec::<Target>::deserialize(field(spec, "targets")).unwrap_or_default();
        if entries.is_empty() {
            entries.push(Target { cluster_group: "default".to_owned(), ..Target::default() });
        }
        Self(entries)
    }

    /// The ids of the clusters that entries name.
    pub fn ids(&self) -> BTreeSet<String> {
        self.0.iter().filter_map(Target::id).cloned().collect()
    }

    /// How many clusters are selected whatever their labels are, once they have all joined.
    pub fn certain(&self) -> usize {
        if self.0.iter().any(|target| target.do_not_deploy) {
            return 0;
        }
        self.0.iter().filter(|target| target.is_only_an_id()).filter_map(Target::id).collect::<BTreeSet<_>>().len()
    }

    pub fn uses_groups(&self) -> bool {
        self.0.iter().any(Target::uses_groups)
    }

    pub fn selects(&self, cluster: &FleetCluster, groups: &[ClusterGroup]) -> bool {
        self.options_for(cluster, groups).is_some()
    }

    /// The options of the first entry that fits `cluster`. `None` if it is not selected.
    pub fn options_for(&self, cluster: &FleetCluster, groups: &[ClusterGroup]) -> Option<&Values> {
        let first = self.0.iter().find(|target| target.selects(cluster, groups))?;
        (!first.do_not_deploy).then_some(&first.options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse<T: serde::de::DeserializeOwned>(yaml: &str) -> T {
        serde_norway::from_str(&yaml.replace("ID", ID_LABEL).replace("SHOWN", DISPLAY_NAME_LABEL)).unwrap()
    }

    #[test]
    fn any_entry_selects_a_cluster_that_meets_all_of_its_conditions() {
        let clusters: Vec<FleetCluster> = parse(
            "[{name: a, labels: {ID: c-1, env: dev, SHOWN: Alpha}}, {name: b, labels: {ID: c-2, env: prod}}, {name: c}]",
        );
        let groups: Vec<ClusterGroup> = parse(
            "[{metadata: {name: live, labels: {paid: 'yes'}}, spec: {selector: {matchLabels: {env: prod}}}}, \
             {metadata: {name: default}}]",
        );
        let cases = [
            ("{clusterSelector: {}}", "abc"),
            ("{}", ""),
            ("", ""),
            ("{clusterSelector: {matchLabels: {ID: c-1}}}, {clusterGroup: live}", "ab"),
            ("{clusterSelector: {matchLabels: {ID: c-1}}, clusterGroup: live}", ""),
            ("{clusterGroupSelector: {matchLabels: {paid: 'yes'}}}", "b"),
            ("{clusterName: Alpha}, {clusterName: c}", "ac"),
            ("{clusterSelector: {matchExpressions: [{key: env, operator: NotIn, values: [dev]}]}}", "bc"),
            ("{clusterSelector: {matchExpressions: [{key: env, operator: Exists}]}}", "ab"),
            ("{clusterName: a, doNotDeploy: true}, {clusterSelector: {}}", "bc"),
        ];
        for (entries, expected) in cases {
            let targets = Targets::of(&parse(&format!("targets: [{entries}]")));
            let selected = clusters.iter().filter(|cluster| targets.selects(cluster, &groups));
            assert_eq!(selected.map(|cluster| cluster.name.as_str()).collect::<String>(), expected, "{entries}");
        }
    }

    #[test]
    fn an_id_with_a_further_condition_must_join_but_may_not_be_selected() {
        let targets = Targets::of(&parse(
            "targets: [{clusterSelector: {matchLabels: {ID: c-1}}}, {clusterSelector: {matchLabels: {ID: c-1}}}, \
             {clusterSelector: {matchLabels: {ID: c-2, env: dev}}}, {clusterSelector: {matchLabels: {env: dev}}}]",
        ));
        assert_eq!((targets.ids().len(), targets.certain()), (2, 1));
    }
}
