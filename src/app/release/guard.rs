//! Keeping a release's data from Helm, with `helm.sh/resource-policy: keep`.
//!
//! An uninstall reads that annotation from Helm's record, and an upgrade reads it from the live object.

use serde_json::json;

use super::operation::deployed_objects;
use super::{ReleaseHistory, ReleaseId};
use crate::helm::manifest::{self, Declared, ObjectRef, RESOURCE_POLICY, is_built_in};
use crate::kube::drift::{RELEASE_NAME, RELEASE_NAMESPACE};
use crate::kube::guard::{self, CannotKeep, Deletion, DeletionPolicy, Kept, Survey};
use crate::rancher::objects::AnyObject;
use crate::rancher::releases::Revision;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, OUTDATED, Waiter, Written};

/// Tells the provider's annotation from the chart's own, so that `deletion_policy = "delete"` can take it back.
const KEPT_BY_PROVIDER: &str = "rancherapps/kept";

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

fn is_kept_by_chart(object: &Declared) -> bool {
    object.is_kept() && object.body["metadata"]["annotations"][KEPT_BY_PROVIDER].is_null()
}

fn declared(revision: &Revision) -> Vec<Declared> {
    let names = || revision.objects().into_iter().flatten().map(Declared::named).collect();
    revision.manifest().map_or_else(names, manifest::readable)
}

/// What `policy` keeps if the objects of `revision` that `is_leaving` accepts are deleted. Changes nothing.
pub async fn survey(
    waiter: &Waiter,
    release: &ReleaseId,
    revision: &Revision,
    policy: DeletionPolicy,
    is_leaving: impl Fn(&ObjectRef) -> bool,
) -> Result<Survey, Failure> {
    let own = declared(revision);
    let objects: Vec<_> = own.iter().map(|own| own.reference.clone()).filter(&is_leaving).collect();
    let staying: Vec<_> = own.iter().filter(|own| is_kept_by_chart(own)).map(|own| own.reference.clone()).collect();
    let with_hooks: Vec<_> = deployed_objects(revision)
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
    let first_to_mark = declared(newest).into_iter().find(|object| mark(object.clone()) != *object);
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

/// Only Helm knows which objects an upgrade drops, so each is protected as if it alone were dropped.
pub async fn before_upgrade(
    waiter: &Waiter,
    release: &ReleaseId,
    history: &ReleaseHistory,
    policy: DeletionPolicy,
) -> Result<Protection, Failure> {
    let mut own: Vec<_> = history.revisions.iter().flat_map(declared).collect();
    own.sort_by(|one, other| one.reference.cmp(&other.reference));
    own.dedup_by(|one, other| one.reference == other.reference);
    let objects: Vec<_> = own.iter().map(|own| own.reference.clone()).collect();
    // Even `delete` must know what is data, to take back what an earlier upgrade has written.
    let everything = DeletionPolicy::KeepData;
    let deletion = Deletion {
        policy: everything,
        objects: &objects,
        own: &own,
        namespace: &release.namespace,
        goes_too: &|_| false,
    };
    let mut survey = deletion.survey(waiter).await?;
    for Kept { object, reason, .. } in survey.kept.iter().filter(|kept| kept.made_by.is_none()) {
        if !own.iter().any(|own| own.reference.is_same_as(object) && is_kept_by_chart(own)) {
            mark_live(waiter, object, reason.holds_under(policy)).await?;
        }
    }
    if policy != DeletionPolicy::Delete {
        survey.release_claims(waiter).await?;
    }
    survey.kept.retain(|kept| kept.reason.holds_under(policy));
    Ok(Protection { kept: survey.kept, written: None })
}

async fn mark_live(waiter: &Waiter, object: &ObjectRef, is_kept: bool) -> Result<(), Failure> {
    let write = || async {
        let Some(path) = waiter.api().locate_in_any_version(object, "").await? else { return Ok(()) };
        let annotations = match waiter.api().object(&path).await.none_on(&[ErrorKind::Forbidden])? {
            Some(None) => return Ok(()),
            found => found.flatten().map(|live| live.metadata.annotations).unwrap_or_default(),
        };
        let is_as_wanted = match is_kept {
            true => annotations.get(RESOURCE_POLICY).is_some_and(|policy| policy == "keep"),
            false => !annotations.contains_key(KEPT_BY_PROVIDER),
        };
        if !is_as_wanted {
            let edits =
                json!({RESOURCE_POLICY: is_kept.then_some("keep"), KEPT_BY_PROVIDER: is_kept.then_some("true")});
            let patched = waiter.api().patch_object(&path, &json!({"metadata": {"annotations": edits}})).await;
            patched.optional().map_err(|error| CannotKeep::hold(object, error))?;
        }
        Ok(())
    };
    waiter.until(object.to_string(), write).await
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
            .map(declared)
            .into_iter()
            .flatten()
            .map(|it| it.reference.or_in(&release.namespace))
            .collect();
        kept.retain(|kept| !kept.made_by.as_ref().unwrap_or(&kept.object).is_among(&present));
    }
    kept
}
