//! The objects that a manifest's arguments declare.

use std::collections::BTreeMap;
use std::sync::Arc;

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::objects::DEFAULT_NAMESPACE;
use super::state::{Item, Source};
use super::{Manifest, documents, files};
use crate::kube::drift::compare::WRITE_ONLY;
use crate::object::{Declared, ObjectMap, ObjectRef, ObjectSet};
use crate::terraform::input::{Check, Text, TextMap, text, text_map};
use crate::terraform::schema::Unstored;

/// The CLI compares two texts in memory that grows with the square of their lines: over a gigabyte at this length.
pub const MAX_CHANGING_LINES: usize = 8000;

fn rank(item: &Item) -> u8 {
    match &item.declared.reference {
        object if object.is_namespace() => 0,
        object if object.is_crd() => 1,
        _ => 2,
    }
}

/// The key in `object_digests`. A plan cannot know whether a kind has namespaces, so it has one only as the text does.
pub fn digest_key(Declared { reference, body }: &Declared) -> String {
    let kind = if reference.is_custom() {
        format!("{}.{}", reference.kind, reference.group())
    } else {
        reference.kind.clone()
    };
    let is_written = !reference.contains_others() && body["metadata"]["namespace"].is_string();
    let namespace = if is_written { reference.namespace.clone() } else { String::new() };
    ObjectRef { kind, namespace, ..reference.clone() }.to_string()
}

/// `object_digests` for `items`.
pub fn digests(manifest: &Manifest, items: &[Item]) -> TextMap {
    let from_files = items.iter().filter(|item| item.source.is_on_disk());
    let digests = from_files.map(|item| (digest_key(&item.declared), files::digest(&item.declared)));
    if manifest.files.is_null() && manifest.kustomize.is_null() { Value::Null } else { text_map(digests) }
}

impl Manifest {
    fn has_unknown_path(&self) -> bool {
        self.files.is_unknown() || self.files.iter().flatten().any(Text::is_unknown) || self.kustomize.is_unknown()
    }

    /// Reads `files` and `kustomize`. Until then, their objects are not among the items.
    pub async fn load_files(&mut self, diags: &mut Diagnostics) {
        if self.has_unknown_path() {
            return;
        }
        let paths: Vec<_> = self.files.iter().flatten().filter_map(|path| path.as_deref_option()).collect();
        let mut items = Item::all(diags.valid("files", files::read(&paths)).unwrap_or_default(), Source::Files);
        if let Some(folder) = self.kustomize.as_deref_option() {
            let built = diags.valid("kustomize", files::kustomize(folder).await);
            items.extend(Item::all(built.unwrap_or_default(), Source::Kustomize));
        }
        self.on_disk = Unstored(Arc::new(items));
    }

    /// The state with those objects of its files that are still as they were applied.
    pub async fn with_applied_files(&self) -> Self {
        let mut state = self.clone();
        state.load_files(&mut Diagnostics::default()).await;
        let none = BTreeMap::new();
        let applied = self.object_digests.as_ref_option().unwrap_or(&none);
        let is_applied = |item: &Item| {
            applied
                .get(&digest_key(&item.declared))
                .is_some_and(|digest| digest.contains(&files::digest(&item.declared)))
        };
        Arc::make_mut(&mut state.on_disk.0).retain(is_applied);
        state
    }

    /// The objects in the order in which they are applied. `None` after an error, or if they are not known yet.
    pub fn items(&self, diags: &mut Diagnostics) -> Option<Vec<Item>> {
        let mut read = |source: Source, text: &Text| {
            let objects =
                diags.valid(source.attribute(), documents::read(text.as_deref_option().unwrap_or_default()))?;
            Some(Item::all(objects, source))
        };
        let (plain, write_only) = (read(Source::Yaml, &self.yaml), read(Source::WriteOnly, &self.yaml_wo));
        let (plain, write_only) = (plain?, write_only?);
        if self.yaml.is_unknown() || self.yaml_wo.is_unknown() || self.namespace.is_unknown() || self.has_unknown_path()
        {
            return None;
        }
        let namespace = text(&self.namespace).unwrap_or(DEFAULT_NAMESPACE);
        let (mut items, mut places) = (Vec::<Item>::new(), ObjectMap::default());
        for mut item in self.on_disk.0.iter().cloned().chain(plain).chain(write_only) {
            if item.is_write_only() {
                item.declared.body["metadata"]["annotations"][WRITE_ONLY] = "".into();
            }
            let object = &mut item.declared.reference;
            if !object.contains_others() {
                *object = object.or_in(namespace);
            }
            match places.get(object).and_then(|place: &usize| items.get_mut(*place)) {
                None => {
                    places.insert(object, items.len());
                    items.push(item);
                }
                // As with kubectl, the later one wins.
                Some(earlier) if earlier.source == item.source => *earlier = item,
                Some(earlier) => {
                    let why =
                        format!("{object} is also in `{}`; keep it in only one of them", earlier.source.attribute());
                    diags.refuse(item.source.attribute(), why);
                    return None;
                }
            }
        }
        items.sort_by_key(rank);
        Some(items)
    }

    /// Whether the objects of `yaml_wo` stay those of `prior`, whatever that text has now.
    fn keeps_write_only(&self, prior: &Self) -> bool {
        self.yaml_wo_version.is_value() && self.yaml_wo_version == prior.yaml_wo_version
    }

    /// As [`Self::items`], for an update.
    pub fn items_after(&self, prior: &Self, diags: &mut Diagnostics) -> Option<Vec<Item>> {
        let mut items = self.items(diags).filter(|_| !self.yaml_wo_version.is_unknown())?;
        let moves = self.namespace != prior.namespace && items.iter().any(Item::is_write_only);
        if !self.keeps_write_only(prior) || moves {
            return Some(items);
        }
        let write_only = items.extract_if(.., |item| item.is_write_only());
        let mut texts: ObjectMap<_> = write_only.map(|item| (item.declared.reference.clone(), item)).collect();
        let others = ObjectSet::of(items.iter().map(|item| &item.declared.reference));
        for entry in prior.entries() {
            let object = entry.reference();
            if let Some(item) = texts.remove(&object) {
                items.push(item);
            } else if entry.is_write_only() && !others.contains(&object) {
                items.push(Item {
                    declared: documents::skeleton(&object),
                    source: Source::WriteOnly,
                    lacks_text: true,
                });
            }
        }
        items.sort_by_key(rank);
        Some(items)
    }

    /// A template that renders nothing would delete every object.
    pub fn refuse_emptied_text(&self, prior: &Self, diags: &mut Diagnostics) {
        let is_empty =
            |text: &Text| text.as_deref_option().is_some_and(|it| documents::read(it).is_ok_and(|all| all.is_empty()));
        let lacks = |source| !self.has_unknown_path() && self.on_disk.0.iter().all(|item| item.source != source);
        let write_only = prior.entries().iter().filter(|entry| entry.is_write_only()).count();
        let on_disk = prior.object_digests.as_ref_option().map_or(0, BTreeMap::len);
        let plain = prior.entries().len().saturating_sub(write_only + on_disk);
        // A text that moves to another argument must not lose its objects on the way.
        let all_plain =
            if self.items(&mut Diagnostics::default()).is_some_and(|all| all.iter().all(Item::is_write_only)) {
                plain + on_disk
            } else {
                0
            };
        let had_on_disk = |was_set: bool| if was_set { on_disk.max(all_plain) } else { all_plain };
        let cases = [
            (Source::WriteOnly, !self.keeps_write_only(prior) && is_empty(&self.yaml_wo), write_only),
            (Source::Yaml, is_empty(&self.yaml), plain.max(all_plain)),
            (
                Source::Files,
                self.files.is_value() && lacks(Source::Files),
                had_on_disk(prior.files.iter().flatten().count() > 0),
            ),
            (
                Source::Kustomize,
                self.kustomize.is_value() && lacks(Source::Kustomize),
                had_on_disk(prior.kustomize.is_value()),
            ),
        ];
        for (source, _, had) in cases.into_iter().filter(|(_, is_empty, had)| *is_empty && *had > 0) {
            let why = format!(
                "it has no objects now, and it had {had}. The apply would delete them all. Check the template or the \
                 file that it comes from. If you want to delete them, set it to `null`"
            );
            diags.refuse(source.attribute(), why);
        }
    }

    pub fn refuse_large_change(&self, prior: &Self, diags: &mut Diagnostics) {
        let Some((new, old)) = self.yaml.as_deref_option().zip(prior.yaml.as_deref_option()) else { return };
        let lines = new.lines().count().max(old.lines().count());
        if lines > MAX_CHANGING_LINES && self.planned_yaml(prior) != prior.yaml {
            let why = format!(
                "it changes, and has {lines} lines. To compare a text of over {MAX_CHANGING_LINES} lines, Terraform needs \
                 gigabytes of memory. Put this line in place of `yaml`, with the path of your file:\n\n  files = \
                 [\"${{path.module}}/install.yaml\"]\n\nThat keeps the objects, and the plan then names only those that change"
            );
            diags.refuse("yaml", why);
        }
    }

    /// One for each of the state's objects. Those whose text is not at hand have only their names.
    pub fn declared(&self) -> Vec<Declared> {
        let items = self.items(&mut Diagnostics::default()).into_iter().flatten();
        let mut texts: ObjectMap<_> = items.map(|item| (item.declared.reference, item.declared.body)).collect();
        let with_text = |reference: ObjectRef| match texts.remove(&reference) {
            Some(body) => Declared { reference, body },
            None => documents::skeleton(&reference),
        };
        self.references().into_iter().map(with_text).collect()
    }
}
