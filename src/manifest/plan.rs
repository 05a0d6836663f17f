//! Planning a manifest, which needs no cluster.

use std::collections::HashMap;

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::history::ManifestHistory;
use super::objects::{DEFAULT_NAMESPACE, subject};
use super::state::{Entry, Item, Private};
use super::{Manifest, documents, items};
use crate::kube::drift::compare;
use crate::kube::drift::first_fields;
use crate::object::ObjectMap;
use crate::plugin::{Report, headline, list};
use crate::rancher::kube::PROJECT_ANNOTATION;
use crate::terraform::holding;
use crate::terraform::input::{known, string, text, texts};
use crate::terraform::renames::{Key, Target};
use crate::terraform::schema::Attributes;

pub fn plan(config: &Manifest, prior: Option<(&Manifest, &Private)>) -> (Manifest, Vec<&'static str>) {
    let mut next = Manifest { owner_id: Value::Unknown, drifted_objects: texts([]), ..config.clone().with_defaults() };
    if let Some((prior, private)) = prior {
        next.owner_id = holding::planned_id(&prior.owner_id);
        next.yaml = config.planned_yaml(prior);
        if private.is_unfinished {
            // Nothing else may show that there is work left.
            next.drifted_objects = Value::Unknown;
        }
    }
    let prior = prior.map(|(prior, _)| prior);
    let changes_cluster = prior.is_some_and(|prior| prior.cluster_id != config.cluster_id && !prior.is_moving());
    let ignored = &mut Diagnostics::default();
    let items = match prior {
        Some(prior) => next.items_after(prior, ignored),
        None => config.items(ignored),
    };
    let earlier = prior.map(Manifest::entries_by_name).unwrap_or_default();
    (next.objects, next.object_digests) = match items {
        Some(items) => (
            Value::Value(items.iter().map(|item| planned_entry(item, &earlier)).collect()),
            items::digests(config, &items),
        ),
        None if config.files.is_null() && config.kustomize.is_null() => (Value::Unknown, Value::Null),
        None => (Value::Unknown, Value::Unknown),
    };
    (next, if changes_cluster { vec!["cluster_id"] } else { Vec::new() })
}

/// Only the cluster knows whether a kind has namespaces, so that is unknown for a new object.
fn planned_entry(item: &Item, earlier: &ObjectMap<&Entry>) -> Entry {
    let object = &item.declared.reference;
    let entry = Entry::new(object, item.is_write_only());
    match earlier.get(object) {
        Some(before) => Entry { namespace: before.namespace.clone(), ..entry },
        None if object.contains_others() => entry,
        None => Entry { namespace: Value::Unknown, ..entry },
    }
}

/// The objects of a state or a plan, for the table of renames.
pub fn targets(manifest: &Manifest) -> Option<Vec<Target>> {
    let items = manifest.items(&mut Diagnostics::default()).unwrap_or_default();
    let by_name: HashMap<_, _> = items.iter().map(|item| (&item.declared.reference, item)).collect();
    let target = |(place, entry): (usize, &Entry)| {
        // A plan has its entries in the order of its items, but no namespace for a new object.
        let mut object = entry.reference();
        if entry.namespace.is_unknown() {
            let mut same = items.get(place).into_iter().chain(&items).map(|item| &item.declared.reference);
            object = same.find(|other| other.is_same_as(&object)).cloned().unwrap_or(object);
        }
        let keys = vec![
            Key::new("cluster_id", &manifest.cluster_id),
            Key::new("kind", &known(&format!("{}/{}", object.group(), object.kind))),
            Key { is_fixed: object.namespace.is_empty(), ..Key::new("namespace", &known(&object.namespace)) },
            Key::new("name", &known(&object.name)),
        ];
        let default_namespace = text(&manifest.namespace).unwrap_or(DEFAULT_NAMESPACE);
        let item = by_name.get(&object).or_else(|| by_name.get(&object.or_in(default_namespace)));
        let body = item.map(|item| compare::normalise(&item.declared, "").to_string());
        let mut target = Target::new(subject(&string(&manifest.cluster_id), &object), keys, manifest.hold());
        // No state has the content of a write-only object, so only the create can compare it, with the cluster.
        target.content =
            vec![if entry.is_write_only() { Value::Null } else { body.map_or(Value::Unknown, Value::Value) }];
        target
    };
    Some(manifest.objects.as_ref_option()?.iter().enumerate().map(target).collect())
}

/// The plan shows only the digests of these objects.
pub fn name_changed_fields(planned: &Manifest, prior: &Manifest, private: &Private, diags: &mut Diagnostics) {
    if planned.object_digests == prior.object_digests {
        return;
    }
    let history = ManifestHistory::new(prior, private, planned);
    let line = |item: &Item| {
        let fields = history.change(item).before()?.changed_fields(&compare::normalise(&item.declared, ""));
        let object = items::digest_key(&item.declared);
        (!fields.is_empty()).then(|| format!("{object}: {}", first_fields(&fields).join(", ")))
    };
    let items = planned.items(&mut Diagnostics::default()).unwrap_or_default();
    let lines: Vec<_> = items.iter().filter(|item| item.source.is_on_disk()).filter_map(line).collect();
    if let Some(first) = lines.first().and_then(|line| line.split(": ").next()) {
        let detail = format!("The files have changed in these fields:\n{}", list(&lines));
        diags.warn(headline!("Objects will change").naming(first), detail);
    }
}

/// Rancher copies the label from the annotation, and only the annotation has an effect.
pub fn warn_of_project_labels(planned: &Manifest, diags: &mut Diagnostics) {
    let has_label = |Item { declared, .. }: &Item| {
        declared.reference.is_namespace() && declared.body["metadata"]["labels"][PROJECT_ANNOTATION].is_string()
    };
    for item in planned.items(&mut Diagnostics::default()).into_iter().flatten().filter(has_label) {
        let detail = format!(
            "{} has the label `{PROJECT_ANNOTATION}`, which does not put it into a project. Set the annotation of that \
             name instead, to CLUSTER:PROJECT.",
            item.declared.reference
        );
        diags.warn(headline!("Namespace is not in this project").on(item.source.attribute()), detail);
    }
}

/// Hints at `yaml_wo` when a plan puts a Secret's data into the state.
pub fn warn_of_secrets(planned: &Manifest, prior: Option<&Manifest>, diags: &mut Diagnostics) {
    let Some(text) = planned.yaml.as_deref_option().filter(|_| prior.is_none_or(|prior| prior.yaml != planned.yaml))
    else {
        return;
    };
    let secrets = documents::read(text).unwrap_or_default().into_iter().filter(documents::has_secret_data);
    let names: Vec<_> = secrets.map(|secret| secret.reference.to_string()).collect();
    if !names.is_empty() {
        let detail = format!(
            "`yaml` is shown in plans and stored in the state, and it holds the data of {}. Move each Secret to \
             `yaml_wo`, which is neither shown nor stored.",
            names.join(", ")
        );
        diags.warn(headline!("Secret in `yaml`").on("yaml"), detail);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::ObjectRef;
    use crate::terraform::input::known;

    fn object(kind: &str, name: &str) -> String {
        let api_version = if kind == "CustomResourceDefinition" { "apiextensions.k8s.io/v1" } else { "v1" };
        format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}}}\n")
    }

    fn config(yaml: &str, namespace: &str) -> Manifest {
        Manifest { cluster_id: known("c"), yaml: known(yaml), namespace: known(namespace), ..Manifest::default() }
    }

    #[test]
    fn namespaces_and_crds_come_first_and_an_object_counts_once() {
        let kinds = ["Service", "CustomResourceDefinition", "Pod", "Namespace", "Service"];
        let (planned, _) = plan(&config(&kinds.map(|kind| object(kind, "a")).concat(), "shop"), None);
        let order: Vec<_> = planned.references().into_iter().map(|object| object.kind).collect();
        assert_eq!(order, ["Namespace", "CustomResourceDefinition", "Service", "Pod"]);
    }

    #[test]
    fn another_default_namespace_moves_only_the_objects_that_have_one() {
        let yaml = object("Node", "a") + &object("Pod", "a");
        let applied = |kind: &str, namespace: &str| {
            let object = ObjectRef {
                api_version: "v1".into(),
                kind: kind.into(),
                name: "a".into(),
                namespace: namespace.into(),
            };
            Entry::new(&object, false)
        };
        let objects = Value::Value(vec![applied("Node", ""), applied("Pod", "shop")]);
        let prior = Manifest { objects, ..plan(&config(&yaml, "shop"), None).0 };
        let update = |yaml: &str, namespace| plan(&config(yaml, namespace), Some((&prior, &Private::default()))).0;
        assert_eq!(update(&(object("Pod", "'a'") + &object("Node", "a")), "shop"), prior);
        let moved = update(&yaml, "other");
        assert_eq!([&moved.entries()[0].namespace, &moved.entries()[1].namespace], [&Value::Null, &Value::Unknown]);
    }
}
