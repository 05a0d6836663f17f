//! Which objects an update has to write.

use std::collections::HashSet;
use std::sync::OnceLock;

use tf_provider::Diagnostics;

use super::objects::{ManifestObject, TextChange};
use super::state::{Item, Private};
use super::{Manifest, files};
use crate::kube::drift::compare;
use crate::kube::write::outline::Outline;
use crate::object::{Declared, ObjectMap, ObjectRef, ObjectSet};

/// An object of the last apply.
struct Earlier {
    /// `Kind NAMESPACE/NAME`, as the private state has it.
    name: String,
    is_write_only: bool,
    /// If it was in `yaml`.
    text: Option<Declared>,
    outline: OnceLock<Option<Outline>>,
}

/// How the objects of an update stand to those of the last apply.
pub struct ManifestHistory<'a> {
    private: &'a Private,
    has_new_version: bool,
    /// Otherwise it is what an import found, and no field has ever been in a text.
    is_yaml_the_users: bool,
    earlier: ObjectMap<Earlier>,
    unconfirmed: ObjectSet,
    overwritten: ObjectSet,
    drifted: HashSet<String>,
}

impl<'a> ManifestHistory<'a> {
    pub fn new(prior: &Manifest, private: &'a Private, planned: &Manifest) -> Self {
        let items = prior.items(&mut Diagnostics::default()).into_iter().flatten();
        let mut texts: ObjectMap<_> = items.map(|item| (item.declared.reference.clone(), item.declared)).collect();
        let earlier = prior.entries().iter().map(|entry| {
            let object = entry.reference();
            let (name, text) = (object.to_string(), texts.remove(&object));
            (object, Earlier { name, is_write_only: entry.is_write_only(), text, outline: OnceLock::new() })
        });
        let lines = prior.drifted_objects.iter().flatten().flatten();
        Self {
            private,
            has_new_version: planned.yaml_wo_version != prior.yaml_wo_version,
            is_yaml_the_users: !private.is_imported || planned.continues_import(),
            earlier: earlier.collect(),
            unconfirmed: ObjectSet::of(&private.unconfirmed),
            overwritten: ObjectSet::of(&private.overwritten),
            drifted: lines.map(|line| line.splitn(3, ' ').take(2).collect::<Vec<_>>().join(" ")).collect(),
        }
    }

    pub fn change(&self, item: &Item) -> TextChange<'_> {
        let object = &item.declared.reference;
        let Some(earlier) = self.earlier.get(object).filter(|_| !self.unconfirmed.contains(object)) else {
            return TextChange::New;
        };
        let is_same = match (&earlier.text, self.private.outlines.get(&earlier.name)) {
            (Some(text), _) => text.body == item.declared.body,
            (None, outline) => !item.is_write_only() && outline.is_some_and(|it| *it == files::outline(&item.declared)),
        };
        let is_unseen = item.is_write_only() && earlier.is_write_only && !self.has_new_version;
        match self.overwritten.contains(object) {
            false if is_same => TextChange::Unchanged,
            false if is_unseen && !self.drifted.contains(&earlier.name) => TextChange::Unseen,
            _ => TextChange::Edited { before: earlier.outline.get_or_init(|| self.outline(earlier)).as_ref() },
        }
    }

    fn outline(&self, Earlier { name, text, is_write_only, .. }: &Earlier) -> Option<Outline> {
        match text {
            Some(text) => self.is_yaml_the_users.then(|| Outline::of(&compare::normalise(text, ""))),
            None if *is_write_only => {
                let leaf = if self.has_new_version { Outline::UNKNOWN } else { Outline::Unchanged };
                Some(Outline::of_pointers(self.private.applied_fields.get(name).map_or(&[], |it| it), &leaf))
            }
            None => self.private.outlines.get(name).cloned(),
        }
    }

    pub fn member<'b>(&'b self, item: &'b Item) -> ManifestObject<'b> {
        let identity = self.earlier.get(&item.declared.reference).and_then(|it| self.private.uids.get(&it.name));
        ManifestObject { declared: &item.declared, change: self.change(item), identity: identity.map(String::as_str) }
    }

    pub fn has_drifted(&self, object: &ObjectRef) -> bool {
        self.drifted.contains(&object.to_string())
    }
}

#[cfg(test)]
mod tests {
    use tf_provider::value::Value;

    use super::*;
    use crate::manifest::state::Entry;
    use crate::terraform::input::{known, texts};

    fn secret(name: &str, value: &str) -> String {
        format!("---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{key: {value}}}}}\n")
    }

    fn applied(yaml: &str, yaml_wo: &str) -> Manifest {
        let config = Manifest { yaml: known(yaml), yaml_wo: known(yaml_wo), ..Manifest::default() };
        let items = config.items(&mut Diagnostics::default()).unwrap();
        let entries = items.iter().map(|item| Entry::new(&item.declared.reference, item.is_write_only()));
        Manifest { objects: Value::Value(entries.collect()), ..config }
    }

    fn changes(prior: &Manifest, private: &Private, config: &Manifest) -> Vec<&'static str> {
        let prior = Manifest { yaml_wo: Value::Null, ..prior.clone() };
        let history = ManifestHistory::new(&prior, private, config);
        let name = |item| match history.change(item) {
            TextChange::New => "new",
            TextChange::Edited { .. } => "edited",
            TextChange::Unchanged => "unchanged",
            TextChange::Unseen => "unseen",
        };
        config.items(&mut Diagnostics::default()).unwrap().iter().map(name).collect()
    }

    #[test]
    fn a_write_only_object_is_sent_again_only_with_a_reason() {
        let (prior, none) = (applied(&secret("a", "x"), &secret("b", "x")), Private::default());
        let config = applied(&secret("a", "x"), &(secret("b", "other") + &secret("c", "x")));
        assert_eq!(changes(&prior, &none, &config), ["unchanged", "unseen", "new"]);
        let new_version = Manifest { yaml_wo_version: Value::Value(2.0), ..config.clone() };
        assert_eq!(changes(&prior, &none, &new_version), ["unchanged", "edited", "new"]);
        let drifted =
            Manifest { drifted_objects: texts(["Secret default/b differs in /data/key".to_owned()]), ..prior.clone() };
        assert_eq!(changes(&drifted, &none, &config), ["unchanged", "edited", "new"]);
        let swapped = applied(&secret("b", "x"), &secret("a", "other"));
        assert_eq!(changes(&prior, &none, &swapped), ["edited", "edited"]);
    }

    #[test]
    fn a_write_only_value_counts_as_changed_only_with_a_new_version() {
        let prior = applied("", &secret("b", "x"));
        let mut private = Private { overwritten: prior.references(), ..Private::default() };
        private.applied_fields.insert("Secret default/b".to_owned(), vec!["/data/key".to_owned()]);
        let is_same = |config: &Manifest| {
            let history = ManifestHistory::new(&Manifest { yaml_wo: Value::Null, ..prior.clone() }, &private, config);
            let item = config.items(&mut Diagnostics::default()).unwrap().remove(0);
            history.change(&item).before().unwrap().at("/data/key").unwrap().holds(&"eA==".into())
        };
        assert!(is_same(&prior) && !is_same(&Manifest { yaml_wo_version: Value::Value(2.0), ..prior.clone() }));
    }

    #[test]
    fn what_a_failed_apply_touched_is_written_again() {
        let prior = applied(&(secret("a", "x") + &secret("b", "x") + &secret("c", "x")), "");
        let objects = prior.references();
        let private =
            Private { overwritten: objects[..1].into(), unconfirmed: objects[2..].into(), ..Private::default() };
        assert_eq!(changes(&prior, &private, &prior), ["edited", "unchanged", "new"]);
    }
}
