//! Which objects an update has to write.

use tf_provider::Diagnostics;

use super::objects::{ManifestObject, TextChange};
use super::state::{Item, Private};
use super::{Manifest, documents};
use crate::helm::manifest::{Declared, ObjectRef};

/// How the objects of an update stand to those of the last apply.
pub struct ManifestHistory<'a> {
    prior: &'a Manifest,
    private: &'a Private,
    has_new_version: bool,
    /// The objects of the prior `yaml`.
    texts: Vec<Item>,
    /// For each of the prior objects: stands for a text that is not known.
    skeletons: Vec<Declared>,
}

impl<'a> ManifestHistory<'a> {
    pub fn new(prior: &'a Manifest, private: &'a Private, planned: &Manifest) -> Self {
        Self {
            prior,
            private,
            has_new_version: planned.yaml_wo_version != prior.yaml_wo_version,
            texts: prior.items(&mut Diagnostics::default()).unwrap_or_default(),
            skeletons: prior.references().iter().map(documents::skeleton).collect(),
        }
    }

    pub fn change(&self, item: &Item) -> TextChange<'_> {
        let object = &item.declared.reference;
        let is_it = |other: &&Declared| other.reference.is_same_as(object);
        let held = self.prior.entry_for(object).zip(self.skeletons.iter().find(is_it));
        let Some((entry, skeleton)) = held.filter(|_| !object.is_among(&self.private.unconfirmed)) else {
            return TextChange::New;
        };
        let is_overwritten = object.is_among(&self.private.overwritten);
        match self.texts.iter().map(|item| &item.declared).find(is_it) {
            Some(before) if before.body == item.declared.body && !is_overwritten => TextChange::Unchanged,
            Some(before) => TextChange::Edited { before },
            None if is_overwritten || self.has_new_version || !item.is_write_only || !entry.is_write_only() => {
                TextChange::Edited { before: skeleton }
            }
            None if self.has_drifted(&entry.reference()) => TextChange::Edited { before: skeleton },
            None => TextChange::Unseen,
        }
    }

    pub fn member<'b>(&'b self, item: &'b Item) -> ManifestObject<'b> {
        let held = self.prior.entry_for(&item.declared.reference).map(|entry| entry.reference().to_string());
        let identity = held.and_then(|object| self.private.uids.get(&object)).map(String::as_str);
        ManifestObject { declared: &item.declared, change: self.change(item), identity }
    }

    pub fn has_drifted(&self, object: &ObjectRef) -> bool {
        let start = format!("{object} ");
        self.prior.drifted_objects.iter().flatten().flatten().any(|line| line.starts_with(&start))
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
        let entries = items.iter().map(|item| Entry::new(&item.declared.reference, item.is_write_only));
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
    fn what_a_failed_apply_touched_is_written_again() {
        let prior = applied(&(secret("a", "x") + &secret("b", "x") + &secret("c", "x")), "");
        let objects = prior.references();
        let private =
            Private { overwritten: objects[..1].into(), unconfirmed: objects[2..].into(), ..Private::default() };
        assert_eq!(changes(&prior, &private, &prior), ["edited", "unchanged", "new"]);
    }
}
