//! A claim that a chart declares as a hook. Helm deletes such an object before it creates it, whatever its resource
//! policy says. The gateway refuses that request of a local Helm, but nothing can stop the Helm in Rancher's pod.

use serde_json::Value;

use super::{ReleaseHistory, ReleaseId};
use crate::helm::archive::Archive;
use crate::helm::manifest;
use crate::kube::guard::{HOOK_CLAIM_ADVICE, Kept, Seen, bound_claims, hook_claims, is_scratch};
use crate::object::{CLAIM, ObjectRef};
use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::action::Content;
use crate::rancher::objects::AnyObject;
use crate::rancher::releases::Revision;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Cause, Failure, Waiter};

const HOOK: &str = "helm.sh/hook";
const DOWNLOADS: usize = 3;

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} has data, and it may be a hook of the chart. Helm deletes a hook before it creates it again, so Helm was not \
     started.\n\n{HOOK_CLAIM_ADVICE}\n\nIf the chart no longer has this claim as a hook, also set `local_helm = true`. The \
     provider can then refuse just that deletion."
)]
struct HookClaim(ObjectRef);

impl Cause for HookClaim {}

impl Reportable for HookClaim {
    fn headline(&self) -> Headline {
        headline!("Data cannot be protected")
    }
}

/// A template that has a claim as a hook, by its own text or by values that it reads.
struct Template {
    /// As Helm writes it.
    path: String,
    text: String,
}

/// Fails if a kept claim is a hook of upgrades, or comes from a template in which the chart of `content` has such a hook.
pub async fn before_upgrade(
    waiter: &Waiter,
    history: &ReleaseHistory,
    content: &Content,
    kept: &[Kept],
) -> Result<(), Failure> {
    let claims: Vec<_> = kept.iter().map(|kept| &kept.object).filter(|object| object.is_claim()).collect();
    if claims.is_empty() {
        return Ok(());
    }
    // The record also shows an annotation that the template computes.
    let mut at_risk = history.newest().map(hook_claims).unwrap_or_default();
    for template in templates(waiter, content, "-upgrade").await?.unwrap_or_default() {
        at_risk.extend(history.revisions.iter().flat_map(|revision| objects_from(revision, &template.path)));
    }
    let claim = claims.into_iter().find(|claim| claim.is_among(&at_risk));
    claim.map_or(Ok(()), |claim| Err(HookClaim(claim.clone()).into()))
}

/// Fails if an earlier install has left a bound claim that was a hook, and the chart of `content` may have it too.
pub async fn before_install(waiter: &Waiter, release: &ReleaseId, content: &Content) -> Result<(), Failure> {
    let list = || async { Ok(bound_claims(waiter.api(), &release.namespace).await?) };
    let Seen::Yes(mut claims) = waiter.until(format!("the claims in {}", release.namespace), list).await? else {
        return Ok(());
    };
    claims.retain(|claim| claim.metadata.annotations.get(HOOK).is_some_and(|events| events.contains("-install")));
    claims.retain(|claim| !is_scratch(claim));
    if claims.is_empty() {
        return Ok(());
    }
    let templates = templates(waiter, content, "-install").await?;
    let may_recur = |claim: &AnyObject| {
        let name = &claim.metadata.name;
        let is_named_after_release = name.contains(&release.name);
        let has_it = |template: &Template| is_named_after_release || template.text.contains(name);
        templates.as_ref().map_or(is_named_after_release, |templates| templates.iter().any(has_it))
    };
    match claims.into_iter().find(may_recur) {
        Some(claim) => Err(HookClaim(ObjectRef::new("v1", CLAIM, &release.namespace, &claim.metadata.name)).into()),
        None => Ok(()),
    }
}

/// `None` if the catalog does not send the chart. The request that starts Helm will then say what is wrong with it.
async fn templates(waiter: &Waiter, content: &Content, event: &str) -> Result<Option<Vec<Template>>, Failure> {
    let fetch = || async {
        let packed = waiter.api().chart_archive(&content.repo, &content.chart_name, &content.version).await;
        packed.none_on(&[
            ErrorKind::NotStarted,
            ErrorKind::NotFound,
            ErrorKind::Rejected,
            ErrorKind::ServerError,
            ErrorKind::Forbidden,
        ])
    };
    for _ in 0..DOWNLOADS {
        let packed = waiter.ask(format!("the archive of chart {}", content.chart_name), fetch).await?;
        if let Some(archive) = packed.and_then(|packed| Archive::unpack(&packed).ok()) {
            let values = Value::Object(content.values.members().clone());
            return Ok(Some(templates_in(&archive, &archive.name, &[&values], event)));
        }
    }
    Ok(None)
}

/// The keys that lead to each map of annotations in `values` which makes an object a hook of `event`.
fn hook_annotations<'a>(values: &'a Value, event: &str) -> Vec<Vec<&'a str>> {
    let mut found = Vec::new();
    for (key, value) in values.as_object().into_iter().flatten() {
        if key == HOOK && value.as_str().is_some_and(|events| events.contains(event)) {
            found.push(Vec::new());
        }
        found.extend(hook_annotations(value, event).into_iter().map(|keys| [vec![key.as_str()], keys].concat()));
    }
    found
}

/// `given` are the values that this chart gets from the user and from the charts above it.
fn templates_in(archive: &Archive, folder: &str, given: &[&Value], event: &str) -> Vec<Template> {
    let defaults = Value::Object(archive.default_values().unwrap_or_default().members().clone());
    let layers = [given, &[&defaults]].concat();
    let from_values: Vec<_> = layers.iter().flat_map(|values| hook_annotations(values, event)).collect();
    let is_hook_claim = |document: &str| {
        let mut lines = document.lines().filter(|line| !line.trim_start().starts_with('#'));
        let reads = |keys: &Vec<&str>| keys.iter().all(|key| document.contains(&format!(".{key}")));
        lines.clone().any(|line| line.starts_with("kind:") && line.contains(CLAIM))
            && (lines.any(|line| line.contains(HOOK) && line.contains(event)) || from_values.iter().any(reads))
    };
    let template = |(path, bytes): (&String, &Vec<u8>)| Template {
        path: format!("{folder}/{path}"),
        text: String::from_utf8_lossy(bytes).into_owned(),
    };
    let mut found: Vec<_> =
        archive.files.iter().map(template).filter(|it| it.text.split("\n---").any(is_hook_claim)).collect();
    for subchart in archive.all_subcharts() {
        let globals: Vec<_> = layers.iter().map(|values| serde_json::json!({"global": values["global"]})).collect();
        let given: Vec<_> = layers.iter().map(|values| &values[subchart.key]).chain(&globals).collect();
        found.extend(templates_in(subchart.archive, &format!("{folder}/charts/{}", subchart.key), &given, event));
    }
    found
}

/// What `template` has given `revision`.
fn objects_from(revision: &Revision, template: &str) -> Vec<ObjectRef> {
    let parts = revision.manifest().unwrap_or_default().split("# Source: ");
    let plain = parts.filter_map(|part| part.strip_prefix(template)).filter_map(manifest::objects).flatten();
    let hooks = revision.hooks.iter().flatten().filter(|hook| hook.path == template).filter_map(|hook| hook.object());
    plain.chain(hooks).collect()
}
