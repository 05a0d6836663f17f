use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use crate::plugin::{Message, Report, Reportable, headline};
use crate::rancher::kube::Strings;
use crate::rancher::management::ClusterSummary;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::data_source::DataSource;
use crate::terraform::input::{Check, Text, TextMap, entries, non_empty, text_map};
use crate::terraform::report::Explain;
use crate::terraform::schema::{attributes, computed, optional};
use crate::wait::{Failure, Purpose, Scope};

attributes! {
    pub struct ClustersData {
        labels: TextMap = optional(
            "List only the clusters that have all of these labels. Without it, every cluster is listed, including \
             `local`.",
        ),
        ids: Value<BTreeSet<String>> = computed(
            "The ids of the clusters. They do not change when a cluster is renamed.",
        ),
        clusters: Value<BTreeMap<String, Listed>> = computed(
            "The clusters by display name. If several have the same name, all but the oldest have the key `NAME \
             (ID)`.",
        ),
    }
}

attributes! {
    struct Listed {
        id: Text = computed("The id of the cluster."),
        display_name: Text = computed("The name that Rancher shows."),
        labels: TextMap = computed("The labels of the cluster."),
        state: Text = computed(
            "The state that Rancher shows, such as `active`, `provisioning` or `unavailable`. Do not filter a \
             `for_each` by it: Terraform would destroy the apps of a cluster that is down for a moment.",
        ),
        kubernetes_version: Text = computed(
            "The Kubernetes version that Rancher last saw. It is null for a new cluster.",
        ),
    }
}

impl From<ClusterSummary> for Listed {
    fn from(cluster: ClusterSummary) -> Self {
        Self {
            id: cluster.id.into(),
            display_name: cluster.name.into(),
            labels: text_map(cluster.labels),
            state: cluster.state.into(),
            kubernetes_version: non_empty(&cluster.version.git_version),
        }
    }
}

/// Rancher refuses a list of clusters to a token with a scope as it does to a wrong one.
pub fn listing_error(failure: Failure) -> Message {
    let Failure::TokenRefused(reply) = &failure else { return Message::new(failure.headline(), failure) };
    let detail = format!(
        "Rancher refused to list the clusters for this token ({reply}). A token that is scoped to a cluster can neither \
         list clusters nor look one up by `name`. Use a token without a scope, or write the cluster's id. If the token \
         has no scope, it is mistyped or has expired."
    );
    Message::new(headline!("Token may not list clusters"), detail)
}

fn has_labels(cluster: &ClusterSummary, wanted: &Strings) -> bool {
    wanted.iter().all(|(key, value)| cluster.labels.get(key) == Some(value))
}

/// The oldest cluster keeps a name that several have, so that a new cluster never changes the key of another.
fn by_display_name(diags: &mut Diagnostics, mut clusters: Vec<ClusterSummary>) -> BTreeMap<String, Listed> {
    clusters.sort_by(|a, b| (&a.created, &a.id).cmp(&(&b.created, &b.id)));
    let mut named = BTreeMap::new();
    let mut keys_with_id = Vec::new();
    for cluster in clusters {
        let mut key = if cluster.name.is_empty() { cluster.id.clone() } else { cluster.name.clone() };
        if named.contains_key(&key) {
            key = format!("{key} ({})", cluster.id);
            keys_with_id.push(format!("{key:?}"));
        }
        named.insert(key, Listed::from(cluster));
    }
    if !keys_with_id.is_empty() {
        let detail = format!(
            "Several clusters have the same display name. In `clusters`, the oldest keeps the name, and the others are \
             listed as {}. Rename them, or use `ids`.",
            keys_with_id.join(", ")
        );
        diags.warn(headline!("Clusters share a name"), detail);
    }
    named
}

#[async_trait]
impl DataSource for ClustersData {
    const TYPE_NAME: &'static str = "rancherapps_clusters";
    const DESCRIPTION: &'static str = "The clusters that the token can see. A cluster that is down or still being built is listed too, so a \
         `for_each` over the result keeps its apps.";

    fn validate(&self, diags: &mut Diagnostics) {
        // Ignoring such an entry would select more clusters than were meant.
        for (key, _) in self.labels.iter().flatten().filter(|(_, value)| value.is_null()) {
            diags.refuse("labels", format!("the value of {key:?} is null; give it a value, or remove the key"));
        }
    }

    async fn read(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Option<Self> {
        let waiter = provider.waiter(Scope::Rancher, "list of clusters", Purpose::Lookup);
        let listed =
            waiter.ask("the list of clusters", || provider.server.client.clusters()).await.map_err(listing_error);
        let mut clusters = listed.explain(diags)?;
        let wanted = entries(&self.labels);
        clusters.retain(|cluster| has_labels(cluster, &wanted));
        Some(Self {
            ids: Value::Value(clusters.iter().map(|cluster| cluster.id.clone()).collect()),
            clusters: Value::Value(by_display_name(diags, clusters)),
            ..self
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(id: &str, name: &str, year: u32) -> ClusterSummary {
        let created = format!("{year}-01-01T00:00:00Z");
        ClusterSummary { id: id.to_owned(), name: name.to_owned(), created, ..ClusterSummary::default() }
    }

    #[test]
    fn a_new_cluster_with_a_name_in_use_displaces_no_other() {
        let mut diags = Diagnostics::default();
        let clusters = vec![cluster("c-a", "prod", 2026), cluster("c-b", "prod", 2024), cluster("c-c", "", 2025)];
        let named = by_display_name(&mut diags, clusters);
        let ids: Vec<_> =
            named.iter().map(|(key, cluster)| (key.as_str(), cluster.id.as_deref_option().unwrap())).collect();
        assert_eq!(ids, [("c-c", "c-c"), ("prod", "c-b"), ("prod (c-a)", "c-a")]);
        assert!(diags.warnings[0].detail.contains("\"prod (c-a)\""));
    }

    #[test]
    fn every_label_must_match_and_an_empty_value_is_not_an_absent_label() {
        let labels = |pairs: &[(&str, &str)]| pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let cluster = ClusterSummary { labels: labels(&[("env", "dev"), ("gpu", "")]), ..ClusterSummary::default() };
        assert!(has_labels(&cluster, &labels(&[])));
        assert!(has_labels(&cluster, &labels(&[("env", "dev"), ("gpu", "")])));
        assert!(!has_labels(&cluster, &labels(&[("env", "dev"), ("region", "")])));
        assert!(!has_labels(&cluster, &labels(&[("env", "prod")])));
    }

    #[test]
    fn a_null_label_is_refused() {
        let mut diags = Diagnostics::default();
        let labels = Value::Value([("env".to_owned(), Value::Null), ("region".to_owned(), Value::Unknown)].into());
        ClustersData { labels, ..ClustersData::default() }.validate(&mut diags);
        assert_eq!(diags.errors.len(), 1);
    }
}
