//! A claim that a chart declares as a hook. Helm deletes such an object before it creates it, whatever its resource
//! policy says. The gateway refuses that request of a local Helm, but nothing can stop the Helm in Rancher's pod.

use serde_json::Value;

use super::hook_templates::{Fit, HOOK, Template, templates_in};
use super::{ReleaseHistory, ReleaseId};
use crate::helm::archive::Archive;
use crate::helm::manifest;
use crate::helm::record::Hook;
use crate::kube::drift::RELEASE_NAME;
use crate::kube::guard::{HOOK_CLAIM_ADVICE, Kept, Seen, bound_claims, is_scratch, lasting_claim_hooks};
use crate::object::{CLAIM, ObjectRef};
use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::action::Content;
use crate::rancher::kube::Metadata;
use crate::rancher::releases::Revision;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Cause, Failure, Waiter};

const UPGRADE: &str = "-upgrade";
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

/// Fails if a kept claim is a hook of upgrades in `model`, the revision that the new one will be most like, or if the chart of
/// `content` may have it as such a hook.
pub async fn before_upgrade(
    waiter: &Waiter,
    history: &ReleaseHistory,
    model: &Revision,
    content: &Content,
    kept: &[Kept],
) -> Result<(), Failure> {
    let claims: Vec<_> = kept.iter().filter(|kept| kept.object.is_claim()).collect();
    if claims.is_empty() {
        return Ok(());
    }
    let templates = templates(waiter, content, UPGRADE).await?.unwrap_or_default();
    // The record also shows an annotation that the template computes.
    let recurs =
        |hook: &&Hook| hook.events.iter().any(|event| event.ends_with(UPGRADE) || event.ends_with("-rollback"));
    let mut at_risk: Vec<_> = lasting_claim_hooks(model).filter(recurs).filter_map(Hook::object).collect();
    for template in &templates {
        at_risk.extend(history.revisions.iter().flat_map(|revision| objects_from(revision, &template.path)));
    }
    let is_at_risk = |claim: &&Kept| {
        let enough = if claim.made_by.is_none() { Fit::Partial } else { Fit::Exact };
        claim.object.is_among(&at_risk) || templates.iter().any(|template| template.fit(&claim.object.name) >= enough)
    };
    claims.into_iter().find(is_at_risk).map_or(Ok(()), |claim| Err(HookClaim(claim.object.clone()).into()))
}

/// Fails if the namespace has a bound claim that the chart of `content` may have as a hook of installs.
pub async fn before_install(waiter: &Waiter, release: &ReleaseId, content: &Content) -> Result<(), Failure> {
    without_record(waiter, release, content, "-install").await
}

/// For a token that sees only Rancher's App, which lists no hooks.
pub async fn before_upgrade_of_app(waiter: &Waiter, release: &ReleaseId, content: &Content) -> Result<(), Failure> {
    without_record(waiter, release, content, UPGRADE).await
}

async fn without_record(waiter: &Waiter, release: &ReleaseId, content: &Content, event: &str) -> Result<(), Failure> {
    let list = || async { Ok(bound_claims(waiter.api(), &release.namespace).await?) };
    let Seen::Yes(mut claims) = waiter.until(format!("the claims in {}", release.namespace), list).await? else {
        return Ok(());
    };
    claims.retain(|claim| !is_scratch(claim));
    if claims.is_empty() {
        return Ok(());
    }
    let templates = templates(waiter, content, event).await?;
    match claims.into_iter().find(|claim| may_be_hook(&claim.metadata, &release.name, templates.as_deref())) {
        Some(claim) => Err(HookClaim(ObjectRef::new("v1", CLAIM, &release.namespace, &claim.metadata.name)).into()),
        None => Ok(()),
    }
}

/// `templates` is `None` if the chart cannot be read.
fn may_be_hook(claim: &Metadata, release: &str, templates: Option<&[Template]>) -> bool {
    let was_hook = claim.annotations.contains_key(HOOK);
    // Helm writes the release's name on every object but a hook. Most charts give it as a label.
    let label = ["app.kubernetes.io/instance", "release"].iter().find_map(|key| claim.labels.get(*key));
    let seems_own = match claim.annotations.get(RELEASE_NAME) {
        Some(owner) => owner == release,
        None => was_hook && label.map_or(claim.name.contains(release), |owner| owner == release),
    };
    let has_it = |template: &Template| match template.fit(&claim.name) {
        Fit::Exact => true,
        Fit::Partial | Fit::Unknown => seems_own || template.text.contains(&claim.name),
        Fit::No => false,
    };
    templates.map_or(was_hook && seems_own, |templates| templates.iter().any(has_it))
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

/// What `template` has given `revision`.
fn objects_from(revision: &Revision, template: &str) -> Vec<ObjectRef> {
    let parts = revision.manifest().unwrap_or_default().split("# Source: ");
    let plain = parts.filter_map(|part| part.strip_prefix(template)).filter_map(manifest::objects).flatten();
    let hooks = revision.hooks.iter().flatten().filter(|hook| hook.path == template).filter_map(|hook| hook.object());
    plain.chain(hooks).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_computed_name_puts_only_the_claims_of_the_same_release_at_risk() {
        let is_at_risk = |claim: Value, name: &str| {
            let template = Template { path: String::new(), text: format!("name: {name}") };
            may_be_hook(&serde_json::from_value(claim).unwrap(), "db", Some(&[template]))
        };
        let hook_of = |release: &str| {
            let (name, labels) = (format!("{release}-data"), json!({"release": release}));
            json!({"name": name, "labels": labels, "annotations": {HOOK: "pre-install"}})
        };
        let plain = json!({"name": "db-data", "annotations": {RELEASE_NAME: "db"}});
        assert!(is_at_risk(hook_of("db"), "{{ .Release.Name }}-data"));
        assert!(!is_at_risk(hook_of("db-staging"), "{{ .Release.Name }}-data"));
        assert!(is_at_risk(plain.clone(), "{{ .Release.Name }}-data"));
        assert!(!is_at_risk(plain, "{{ .Release.Name }}-cache"));
        assert!(is_at_risk(json!({"name": "restored"}), "restored"));
        assert!(!is_at_risk(json!({"name": "data-db-0", "labels": {"release": "db"}}), "{{ include \"claim\" . }}"));
    }
}
