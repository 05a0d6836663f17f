//! What the uninstall of a Helm release would delete, and keeping the data among it.

use super::messages::CannotKeep;
use super::rule::{DeletionPolicy, Kept};
use super::survey::{Deletion, Survey};
use super::upgrade::{KEPT_BY_PROVIDER, is_kept_by_chart};
use crate::helm::manifest;
use crate::object::{Declared, ObjectRef, ObjectSet, RESOURCE_POLICY};
use crate::rancher::Optional;
use crate::rancher::objects::AnyObject;
use crate::rancher::releases::Revision;
use crate::wait::{Failure, OUTDATED, Waiter, Written};

pub struct Protection {
    pub kept: Vec<Kept>,
    /// `None` if there was nothing to write.
    pub written: Option<Written>,
}

#[derive(Clone, Copy)]
pub struct StoredRelease<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub revision: &'a Revision,
}

impl StoredRelease<'_> {
    /// What `policy` keeps if the objects of `revision` that `is_leaving` accepts are deleted. Changes nothing.
    pub async fn survey(
        self,
        waiter: &Waiter,
        policy: DeletionPolicy,
        is_leaving: impl Fn(&ObjectRef) -> bool,
    ) -> Result<Survey, Failure> {
        let Self { namespace, name, revision } = self;
        let own = revision.readable_objects();
        let objects: Vec<_> = own.iter().map(|own| own.reference.clone()).filter(&is_leaving).collect();
        let staying = ObjectSet::of(own.iter().filter(|own| is_kept_by_chart(own)).map(|own| &own.reference));
        let with_hooks: ObjectSet = revision
            .deployed_objects()
            .iter()
            .filter(|object| is_leaving(object) && !staying.contains(object))
            .map(|object| object.or_in(namespace))
            .collect();
        let goes_too = |object: &AnyObject| {
            let label = |key: &str| object.metadata.labels.get(key).map(String::as_str);
            let is_record = matches!(label("owner"), Some("helm" | "rancherapps")) && label("name") == Some(name);
            with_hooks.contains(&object.reference()) || (is_record && objects.len() == own.len())
        };
        Deletion { policy, objects: &objects, own: &own, namespace, goes_too: &goes_too }.survey(waiter).await
    }

    /// An uninstall reads `helm.sh/resource-policy` from the record, so this writes it there.
    pub async fn protect_from_uninstall(self, waiter: &Waiter, policy: DeletionPolicy) -> Result<Protection, Failure> {
        let Self { namespace, name, revision: newest } = self;
        let survey = self.survey(waiter, policy, |_| true).await?;
        let mark = |mut object: Declared| {
            let is_marked = object.body["metadata"]["annotations"][KEPT_BY_PROVIDER].is_string();
            let is_kept = survey.keeps(&object.reference.or_in(namespace)).is_some();
            if is_marked || (is_kept && !object.is_kept()) {
                object.set_metadata("annotations", RESOURCE_POLICY, is_kept.then_some("keep"));
                object.set_metadata("annotations", KEPT_BY_PROVIDER, is_kept.then_some("true"));
            }
            object
        };
        let first_to_mark = newest.readable_objects().into_iter().find(|object| mark(object.clone()) != *object);
        let mut written = None;
        if let Some(object) = first_to_mark.map(|object| object.reference.or_in(namespace)) {
            if newest.manifest().is_none() {
                let why = "the token may not change Secrets in the release's namespace, where Helm keeps its record";
                return Err(CannotKeep { object, why: why.to_owned() }.into());
            }
            let write = || async {
                let rewritten =
                    waiter.api().change_manifest(newest, |text| manifest::rewrite(text, |it| Some(mark(it)))).await;
                rewritten.none_on(&OUTDATED).map_err(|error| CannotKeep::hold(&object, error))
            };
            written = Some(waiter.until(format!("release {name}"), write).await?.into());
        }
        if survey.release_claims(waiter).await? {
            written.get_or_insert(Written::Done);
        }
        Ok(Protection { kept: survey.kept, written })
    }
}

/// Those of `kept` that a release no longer has. `installed` is `None` if it is gone.
pub fn left_behind(mut kept: Vec<Kept>, namespace: &str, installed: Option<&Revision>) -> Vec<Kept> {
    if !kept.is_empty() {
        let objects = installed.map(Revision::readable_objects).into_iter().flatten();
        let hooks = installed.into_iter().flat_map(super::upgrade::hook_claims);
        let present: ObjectSet = objects.map(|it| it.reference).chain(hooks).map(|it| it.or_in(namespace)).collect();
        kept.retain(|kept| !present.contains(kept.made_by.as_ref().unwrap_or(&kept.object)));
    }
    kept
}
