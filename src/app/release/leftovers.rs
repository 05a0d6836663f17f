//! What failed revisions have left in the cluster.
//!
//! Helm compares a new revision only with the last deployed one. So it never removes a field or an object that only a
//! failed revision has added, even if that is what keeps the pods from starting.

use std::collections::BTreeSet;
use std::time::Duration;

use super::objects::{FIELD_MANAGER, comparison, declared, is_owned_by};
use super::waiting::only_waits;
use super::{Notice, ReleaseHistory, ReleaseId};
use crate::helm::record::Status;
use crate::kube::drift::{Edit, IgnoreRule, ScaleTargets, compare};
use crate::kube::guard::may_hold_data;
use crate::kube::stateful_pods;
use crate::kube::write::managers::Managers;
use crate::kube::write::merge::{conditional_patch, merge};
use crate::kube::write::outline::Outline;
use crate::object::{Declared, ObjectMap, ObjectRef, RESOURCE_POLICY};
use crate::rancher::objects::PlainWrite;
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, ErrorKind, Optional};
use crate::wait::{Failure, Waiter};

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

pub struct Leftovers<'a> {
    waiter: &'a Waiter,
    release: &'a ReleaseId,
    ignore: &'a [IgnoreRule],
    /// The objects as the failed revisions had them, unless the deployed revision has them so too.
    objects: Vec<Declared>,
    /// The number of the newest revision before Helm runs.
    newest: u32,
}

impl<'a> Leftovers<'a> {
    /// `purged` is a failed first install whose record has been deleted.
    pub fn of(
        waiter: &'a Waiter,
        release: &'a ReleaseId,
        ignore: &'a [IgnoreRule],
        history: &ReleaseHistory,
        purged: Option<&Revision>,
    ) -> Self {
        let has_failed = |revision: &&Revision| revision.status() == Status::Failed;
        let failed: Vec<_> = history.revisions.iter().rev().take_while(has_failed).chain(purged).collect();
        let deployed = history.revisions.iter().rfind(|it| it.status() == Status::Deployed && !failed.is_empty());
        let known_to_helm = deployed.map(|deployed| by_name(release, deployed)).unwrap_or_default();
        let mut objects: Vec<_> = failed.into_iter().flat_map(|it| objects_of(release, it)).collect();
        objects.retain(|object| known_to_helm.get(&object.reference) != Some(object));
        objects.sort_by(|one, other| one.reference.cmp(&other.reference));
        objects.dedup();
        Self { waiter, release, ignore, objects, newest: history.newest().map_or(0, |newest| newest.number) }
    }

    /// Runs `helm`. As soon as that only waits for its objects, it takes the old fields off them.
    pub async fn beside<T>(&self, helm: impl Future<Output = T>) -> T {
        let meanwhile = async {
            // Whatever fails is tried again at the next look, and by `remove`.
            while !self.objects.is_empty() && !self.correct_if_waiting().await.unwrap_or(false) {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
            self.beside_wait(std::future::pending()).await
        };
        first_of(helm, meanwhile).await
    }

    /// Runs `wait`. A StatefulSet replaces no pod while one is not ready, so this deletes the pods that cannot start.
    pub async fn beside_wait<T>(&self, wait: impl Future<Output = T>) -> T {
        let objects = self.objects.iter().map(|object| &object.reference);
        let sets: BTreeSet<_> = objects.filter(|object| object.is("apps", "StatefulSet")).collect();
        let meanwhile = async {
            while !sets.is_empty() {
                for set in &sets {
                    // Without the right, the wait's own error names the pod.
                    _ = stateful_pods::delete_stuck_and_outdated(self.waiter.api(), set).await;
                }
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
            std::future::pending().await
        };
        first_of(wait, meanwhile).await
    }

    async fn correct_if_waiting(&self) -> Result<bool, ApiError> {
        let history = ReleaseHistory::read(self.waiter.api(), self.release, Revisions::Current).await?;
        let Some(running) = history.newest().filter(|it| it.number > self.newest && it.status().is_pending()) else {
            return Ok(false);
        };
        if !only_waits(self.waiter.api(), self.release, running).await? {
            return Ok(false);
        }
        let present = by_name(self.release, running);
        for old in &self.objects {
            if let Some(new) = present.get(&old.reference) {
                self.correct(old, new).await.none_on(&[ErrorKind::Forbidden, ErrorKind::Rejected])?;
            }
        }
        Ok(true)
    }

    /// After Helm has deployed `revision`. Tells whether an object of it has changed.
    pub async fn remove(&self, revision: &Revision) -> Result<bool, Failure> {
        if self.objects.is_empty() {
            return Ok(false);
        }
        // A manifest that cannot be read would look as if every object had left it.
        let Some(Ok(_)) = revision.declared() else { return Ok(false) };
        let (present, mut has_changed) = (by_name(self.release, revision), false);
        for old in &self.objects {
            let attempt = || async {
                let result = match present.get(&old.reference) {
                    Some(new) => self.correct(old, new).await,
                    None => self.delete(&old.reference, &present).await.map(|()| false),
                };
                match result {
                    Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Rejected) => {
                        self.waiter.warn(Notice::LeftoverStays(old.reference.clone(), error.message));
                        Ok(false)
                    }
                    result => Ok(result.optional()?.unwrap_or(false)),
                }
            };
            has_changed |= self.waiter.until(old.reference.to_string(), attempt).await?;
        }
        Ok(has_changed)
    }

    /// Tells whether that took a write.
    async fn correct(&self, old: &Declared, new: &Declared) -> Result<bool, ApiError> {
        let api = self.waiter.api();
        let Some(at) = (if old == new { None } else { api.locate(&new.reference, "").await? }) else {
            return Ok(false);
        };
        let Some(live) = api.object(&at).await? else { return Ok(false) };
        let before = Outline::of(&compare::normalise(old, &at.collection.namespace));
        let edit = Edit { now: new, before: Some(&before) };
        let wanted = comparison(self.waiter, self.release, self.ignore)
            .wanted(edit, &at, &live, &ScaleTargets::default())
            .await?;
        // Helm 3 also owns the defaults of an object, so only `before` may say what has left the text.
        let merged = merge(&wanted.body, &live.json, Some(&before), &Managers::of(&live.json, ""));
        // Helm patches a custom resource only where two texts differ, so it can also miss a changed value.
        let is_left = !merged.removed.is_empty() || (new.reference.is_custom() && merged.object != live.json);
        if is_left {
            let how = PlainWrite { field_manager: FIELD_MANAGER, is_strict: false, dry_run: false };
            api.merge_object(&at, &conditional_patch(&live.json, &merged.object), how).await?;
        }
        Ok(is_left)
    }

    /// It leaves all that could be data or its password.
    async fn delete(&self, object: &ObjectRef, present: &ObjectMap<Declared>) -> Result<(), ApiError> {
        let api = self.waiter.api();
        if may_hold_data(object) || object.is("", "Secret") {
            return Ok(());
        }
        // A chart can give a namespace to a kind that has none, and another one in each revision.
        let Some(at) = api.locate(object, "").await?.filter(|at| !present.contains(&at.reference())) else {
            return Ok(());
        };
        let Some(live) = api.object(&at).await? else { return Ok(()) };
        if is_owned_by(self.release, &live) && !live.metadata.annotations.contains_key(RESOURCE_POLICY) {
            api.delete_object(&at, &live.metadata).await?;
        }
        Ok(())
    }
}

async fn first_of<T>(work: impl Future<Output = T>, meanwhile: impl Future<Output = T>) -> T {
    tokio::select! {
        result = work => result,
        result = Box::pin(meanwhile) => result,
    }
}

fn objects_of(release: &ReleaseId, revision: &Revision) -> Vec<Declared> {
    let mut objects = declared(release, revision).unwrap_or_default();
    objects.iter_mut().for_each(|object| object.reference = object.reference.or_in(&release.namespace));
    objects
}

fn by_name(release: &ReleaseId, revision: &Revision) -> ObjectMap<Declared> {
    objects_of(release, revision).into_iter().map(|object| (object.reference.clone(), object)).collect()
}
