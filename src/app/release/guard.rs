//! Keeping a release's data from Helm, with `helm.sh/resource-policy: keep`.
//!
//! An uninstall reads that annotation from Helm's record, and an upgrade reads it from the live object.

use serde_json::json;

use super::{ReleaseHistory, ReleaseId};
use crate::helm::manifest::{self, Declared, ObjectRef, RESOURCE_POLICY, is_built_in};
use crate::kube::drift::{RELEASE_NAME, RELEASE_NAMESPACE};
use crate::kube::guard::{
    self, CannotKeep, Deletion, DeletionPolicy, KEPT_BY_PROVIDER, Kept, Survey, is_kept_by_chart,
};
use crate::rancher::objects::AnyObject;
use crate::rancher::releases::Revision;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, OUTDATED, Waiter, Written};

pub struct Protection {
    pub kept: Vec<Kept>,
    /// `None` if there was nothing to write.
    pub written: Option<Written>,
}

/// Errs towards yes. It does not read the manifest as YAML, for which a refresh has no time.
pub fn may_hold_data(revision: &Revision) -> bool {
    const SIGNS: [&str; 5] =
        ["ersistentVolume", "StatefulSet", "CustomResourceDefinition", "kind: Namespace", "\"kind\""];
    let is_sign = |line: &str| {
        let api_version = line.strip_prefix("apiVersion:").map(|rest| rest.trim_matches([' ', '"', '\'']));
        SIGNS.iter().any(|sign| line.contains(sign)) || api_version.is_some_and(|version| !is_built_in(version))
    };
    match revision.manifest() {
        Some(text) => text.lines().any(is_sign),
        None => revision.objects().iter().flatten().any(guard::may_hold_data),
    }
}

/// What `policy` keeps if the objects of `revision` that `is_leaving` accepts are deleted. Changes nothing.
pub async fn survey(
    waiter: &Waiter,
    release: &ReleaseId,
    revision: &Revision,
    policy: DeletionPolicy,
    is_leaving: impl Fn(&ObjectRef) -> bool,
) -> Result<Survey, Failure> {
    let own = revision.readable_objects();
    let objects: Vec<_> = own.iter().map(|own| own.reference.clone()).filter(&is_leaving).collect();
    let staying: Vec<_> = own.iter().filter(|own| is_kept_by_chart(own)).map(|own| own.reference.clone()).collect();
    let with_hooks: Vec<_> = revision
        .deployed_objects()
        .iter()
        .filter(|object| is_leaving(object) && !object.is_among(&staying))
        .map(|object| object.or_in(&release.namespace))
        .collect();
    let goes_too = |object: &AnyObject| {
        let label = |key: &str| object.metadata.labels.get(key).map(String::as_str);
        let is_record = matches!(label("owner"), Some("helm" | "rancherapps")) && label("name") == Some(&release.name);
        object.reference().is_among(&with_hooks) || (is_record && objects.len() == own.len())
    };
    Deletion { policy, objects: &objects, own: &own, namespace: &release.namespace, goes_too: &goes_too }
        .survey(waiter)
        .await
}

pub async fn before_uninstall(
    waiter: &Waiter,
    release: &ReleaseId,
    newest: &Revision,
    policy: DeletionPolicy,
) -> Result<Protection, Failure> {
    let survey = survey(waiter, release, newest, policy, |_| true).await?;
    let mark = |mut object: Declared| {
        let is_marked = object.body["metadata"]["annotations"][KEPT_BY_PROVIDER].is_string();
        let is_kept = survey.keeps(&object.reference.or_in(&release.namespace)).is_some();
        if is_marked || (is_kept && !object.is_kept()) {
            object.set_metadata("annotations", RESOURCE_POLICY, is_kept.then_some("keep"));
            object.set_metadata("annotations", KEPT_BY_PROVIDER, is_kept.then_some("true"));
        }
        object
    };
    let first_to_mark = newest.readable_objects().into_iter().find(|object| mark(object.clone()) != *object);
    let mut written = None;
    if let Some(object) = first_to_mark.map(|object| object.reference.or_in(&release.namespace)) {
        if newest.manifest().is_none() {
            let why = "the token may not change Secrets in the release's namespace, where Helm keeps its record";
            return Err(CannotKeep { object, why: why.to_owned() }.into());
        }
        let write = || async {
            let rewritten =
                waiter.api().change_manifest(newest, |text| manifest::rewrite(text, |it| Some(mark(it)))).await;
            rewritten.none_on(&OUTDATED).map_err(|error| CannotKeep::hold(&object, error))
        };
        written = Some(waiter.until(release.waiting_for(), write).await?.into());
    }
    if survey.release_claims(waiter).await? {
        written.get_or_insert(Written::Done);
    }
    Ok(Protection { kept: survey.kept, written })
}

pub async fn before_upgrade(
    waiter: &Waiter,
    release: &ReleaseId,
    history: &ReleaseHistory,
    policy: DeletionPolicy,
) -> Result<Protection, Failure> {
    let kept = guard::protect_from_upgrade(waiter, &history.revisions, &release.namespace, policy).await?.kept;
    Ok(Protection { kept, written: None })
}

/// Lets `next` take the objects that were kept of `old`, the same chart under another name or in another namespace.
/// Helm refuses an object that names another release.
pub async fn hand_over(waiter: &Waiter, kept: &[Kept], old: &ReleaseId, next: &ReleaseId) -> Result<(), Failure> {
    let patch = json!({"metadata": {"annotations": {RELEASE_NAME: next.name, RELEASE_NAMESPACE: next.namespace}}});
    for Kept { object, .. } in kept.iter().filter(|kept| kept.made_by.is_none() && recurs(&kept.object, old, next)) {
        let write = || async {
            let Some(path) = waiter.api().locate_in_any_version(object, "").await? else { return Ok(()) };
            // Without the right, Helm's own error names the object.
            waiter.api().patch_object(&path, &patch).await.none_on(&[ErrorKind::NotFound, ErrorKind::Forbidden])?;
            Ok(())
        };
        waiter.until(object.to_string(), write).await?;
    }
    Ok(())
}

/// Whether the chart gives `next` this object of `old` too. One that is named after `old` waits for its return.
fn recurs(object: &ObjectRef, old: &ReleaseId, next: &ReleaseId) -> bool {
    let follows_name = old.name != next.name && object.name.contains(&old.name);
    let follows_namespace =
        old.namespace != next.namespace && (object.namespace == old.namespace || object.name.contains(&old.namespace));
    old.cluster == next.cluster && old != next && (object.is_crd() || !(follows_name || follows_namespace))
}

/// Those of `kept` that the release no longer has.
pub fn left_behind(mut kept: Vec<Kept>, release: &ReleaseId, history: &ReleaseHistory) -> Vec<Kept> {
    if !kept.is_empty() {
        let present: Vec<_> = history
            .installed()
            .map(Revision::readable_objects)
            .into_iter()
            .flatten()
            .map(|it| it.reference.or_in(&release.namespace))
            .collect();
        kept.retain(|kept| !kept.made_by.as_ref().unwrap_or(&kept.object).is_among(&present));
    }
    kept
}
