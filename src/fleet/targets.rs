//! The `targets` argument.

use serde::Deserialize;
use serde_json::json;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use crate::plugin::{Report, headline};
use crate::rancher::fleet::{DISPLAY_NAME_LABEL, ID_LABEL};
use crate::rancher::kube::Strings;
use crate::terraform::ids;
use crate::terraform::input::{Check, Text, TextMap, entries, has_unknowns, text, text_map};
use crate::terraform::schema::{Declare, attributes, optional, required};

const NAME: &str = "targets";

pub type TargetList = Value<Vec<Value<Entry>>>;

attributes! {
    #[derive(Debug)]
    pub struct Entry {
        cluster_id: Text = optional(
            "Selects the cluster with this id. If Rancher is still building it, the apply waits for it.",
        ),
        cluster_labels: TextMap = optional("Selects every cluster that has all of these labels, now or later."),
        cluster_group: Text = optional("Selects every cluster in the Fleet cluster group of this name."),
    }
}

pub fn declaration() -> Declare<Vec<Value<Entry>>> {
    required(
        "The clusters to deploy to. A cluster is selected if it meets all conditions of at least one entry. Fleet \
         uninstalls from a cluster as soon as it is no longer selected.",
    )
}

pub fn to_spec(diags: &mut Diagnostics, targets: &TargetList) -> serde_json::Value {
    if targets.as_ref_option().is_some_and(Vec::is_empty) {
        diags.refuse(NAME, "it must have an entry; without one, Fleet would deploy to the cluster group `default`");
    }
    let known = targets.iter().flatten().filter(|entry| !entry.is_unknown());
    known.map(|entry| entry.clone().unwrap_or_default().to_spec(diags)).collect()
}

/// The entries that the argument can express.
pub fn from_spec(targets: &serde_json::Value) -> TargetList {
    let entries = targets.as_array().into_iter().flatten().filter_map(Entry::from_spec);
    Value::Value(entries.map(Value::Value).collect())
}

fn check_label(diags: &mut Diagnostics, key: &str, value: &str) {
    if !ids::is_label_key(key) || !ids::is_label_value(value) {
        diags.refuse(NAME, format!("{key:?} = {value:?} cannot be a label; use {}", ids::LABEL_RULE));
    } else if key.contains("cattle.io/") && ![ID_LABEL, DISPLAY_NAME_LABEL].contains(&key) {
        let detail = format!(
            "Rancher does not pass most labels with `cattle.io/` in their key on to Fleet, so {key:?} may select no \
             cluster. Give the clusters a label of your own."
        );
        diags.warn(headline!("Label may not reach Fleet").on(NAME), detail);
    }
}

impl Entry {
    fn to_spec(&self, diags: &mut Diagnostics) -> serde_json::Value {
        let Self { cluster_id, cluster_labels, cluster_group } = self;
        if cluster_id.is_null() && cluster_labels.is_null() && cluster_group.is_null() {
            diags.refuse(NAME, "each entry needs `cluster_id`, `cluster_labels` or `cluster_group`");
        }
        let mut labels = entries(cluster_labels);
        if cluster_labels.iter().flatten().any(|(_, value)| value.is_null()) {
            diags
                .refuse(NAME, "a value in `cluster_labels` is null; leaving that label out would select more clusters");
        } else if cluster_labels.is_value() && labels.is_empty() && !has_unknowns(cluster_labels) {
            let every = "`targets: [{clusterSelector: {}}]` in `extra_spec`";
            diags.refuse(NAME, format!("`cluster_labels` is empty; to select every cluster, write {every}"));
        }
        labels.iter().for_each(|(key, value)| check_label(diags, key, value));
        if let Some(id) = cluster_id.as_ref_option() {
            diags.valid(NAME, ids::LABEL_VALUE.check(id).map_err(|why| format!("`cluster_id` {why}")));
            if labels.insert(ID_LABEL.to_owned(), id.clone()).is_some() {
                diags.refuse(NAME, format!("`cluster_id` is the label {ID_LABEL:?}; remove one of the two"));
            }
        }
        let mut target = json!({});
        if !labels.is_empty() {
            target["clusterSelector"] = json!({"matchLabels": labels});
        }
        if let Some(group) = cluster_group.as_ref_option() {
            diags.valid(NAME, ids::OBJECT.check(group).map_err(|why| format!("`cluster_group` {why}")));
            target["clusterGroup"] = json!(group);
        }
        target
    }

    fn from_spec(target: &serde_json::Value) -> Option<Self> {
        let mut labels = Strings::deserialize(&target["clusterSelector"]["matchLabels"]).unwrap_or_default();
        let entry = Self {
            cluster_id: labels.remove(ID_LABEL).into(),
            cluster_labels: if labels.is_empty() { Value::Null } else { text_map(labels) },
            cluster_group: target["clusterGroup"].as_str().map(str::to_owned).into(),
        };
        let is_empty =
            text(&entry.cluster_id).or(text(&entry.cluster_group)).is_none() && entry.cluster_labels.is_null();
        (!is_empty && entry.to_spec(&mut Diagnostics::default()) == *target).then_some(entry)
    }
}
