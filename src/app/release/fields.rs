//! Finding the fields that the cluster has dropped from a release's objects. Helm only logs a warning, and succeeds.

use std::collections::BTreeSet;

use serde_json::Value;

use super::dropped::{DroppedField, Origin};
use super::history::DROPPED_FIELD;
use super::{Error, ReleaseHistory, ReleaseId, crds};
use crate::helm::fields::{self, FieldPath};
use crate::helm::object_patch::ObjectPatch;
use crate::helm::values::Values;
use crate::object::{Declared, ObjectRef, is_built_in};
use crate::rancher::action::Content;
use crate::rancher::releases::Revision;
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::wait::Waiter;

pub fn has_dropped_before(history: &ReleaseHistory) -> bool {
    history.revisions.iter().any(|revision| revision.info.description == DROPPED_FIELD)
}

/// Helm sends a custom resource only what differs from the last manifest. So it never sends a dropped field again.
#[derive(Clone, Copy, PartialEq)]
pub enum Resend {
    Nothing,
    /// To the kinds in the chart's `crds/`, which has just been applied.
    ToOwnKinds,
    ToAllCustomResources,
}

pub struct FieldCheck<'a> {
    pub waiter: &'a Waiter,
    pub release: &'a ReleaseId,
    pub revision: &'a Revision,
    /// The revision's chart, with only the values that the user gave.
    pub content: Content,
    /// From Helm's log.
    pub warned_of: BTreeSet<FieldPath>,
    pub resend: Resend,
}

impl FieldCheck<'_> {
    /// Restores the fields that the cluster knows by now, and returns the others.
    pub async fn run(&self) -> Result<BTreeSet<DroppedField>, Error> {
        if self.warned_of.is_empty() && self.resend == Resend::Nothing {
            return Ok(BTreeSet::new());
        }
        let objects = self.revision.readable_objects();
        let mut custom: Vec<_> = objects.iter().filter(|object| !is_built_in(&object.reference.api_version)).collect();
        let crds = if custom.is_empty() { Vec::new() } else { crds::read(self.waiter, &self.content).await? };
        let schema = |object: &Declared| crds::schema(&crds, &object.reference.api_version, &object.reference.kind);

        let mut dropped = Vec::new();
        for path in &self.warned_of {
            let having: Vec<_> = objects.iter().filter(|object| path.is_in(&object.body)).collect();
            dropped.extend(having.is_empty().then(|| (None, path.clone())));
            for object in having {
                // Another kind may have a field of this name.
                let lacks_it =
                    || async { Ok(self.live(self.waiter.api(), object).await?.is_none_or(|live| !path.is_in(&live))) };
                if self.waiter.until(object.reference.to_string(), lacks_it).await? {
                    dropped.push((Some(object), path.clone()));
                }
            }
        }
        custom.retain(|object| match self.resend {
            Resend::Nothing => false,
            Resend::ToOwnKinds => schema(object).is_some(),
            Resend::ToAllCustomResources => true,
        });
        for object in custom {
            let missing =
                self.waiter.ask(object.reference.to_string(), || self.restore(self.waiter.api(), object)).await?;
            dropped.extend(missing.into_iter().map(|path| (Some(object), path)));
        }

        let patches = self.content.local.post_render.patches.iter();
        let patched =
            Values::from(serde_json::Map::from_iter([(String::new(), patches.map(ObjectPatch::fields).collect())]));
        let explain = |(object, path): (Option<&Declared>, FieldPath)| {
            let origin = match object.and_then(schema) {
                Some(schema) if path.is_in_schema(schema) => Origin::NewerCrd,
                _ if path.is_named_in(&self.content.values) || path.is_named_in(&patched) => Origin::Values,
                _ => Origin::Chart,
            };
            DroppedField { origin, object: object.map(|object| object.reference.clone()), path }
        };
        Ok(dropped.into_iter().map(explain).collect())
    }

    async fn live(&self, api: ClusterApi<'_>, object: &Declared) -> Result<Option<Value>, ApiError> {
        let found = api.find(&object.reference, &self.release.namespace).await.none_on(&[ErrorKind::Forbidden])?;
        Ok(found.flatten().map(|live| live.json))
    }

    /// Returns the fields that are still missing afterwards.
    async fn restore(&self, api: ClusterApi<'_>, object: &Declared) -> Result<Vec<FieldPath>, ApiError> {
        let Some(live) = self.live(api, object).await? else { return Ok(Vec::new()) };
        let missing = fields::missing(&object.body, &live);
        let location = api.locate(&object.reference, &self.release.namespace).await?;
        let Some(location) = location.filter(|_| !missing.is_empty()) else { return Ok(missing) };
        let mut patch = Value::Null;
        missing.iter().for_each(|path| path.add_to_patch(&object.body, &mut patch));
        let patched =
            api.patch_object(&location, &patch).await.none_on(&[ErrorKind::Forbidden, ErrorKind::Rejected])?;
        let Some(patched) = patched else { return Ok(missing) };
        let mut missing = fields::missing(&object.body, &patched.json);
        if !missing.is_empty() {
            // A webhook may remove a field that the cluster knows, as one written in Go removes `false`.
            let (kind, plural) = (&object.reference, &location.collection.plural);
            let crd = format!("{plural}.{}", kind.group());
            let crd = ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &crd);
            let live = api.find(&crd, "").await.none_on(&[ErrorKind::Forbidden])?.flatten();
            let live = Vec::from_iter(live.map(|live| Declared { reference: crd, body: live.json }));
            let schema = crds::schema(&live, &kind.api_version, &kind.kind);
            missing.retain(|path| !schema.is_some_and(|schema| path.is_in_schema(schema)));
        }
        Ok(missing)
    }
}
