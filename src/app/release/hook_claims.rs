//! A claim that a chart declares as a hook of an upgrade. Helm deletes such an object before it creates it, whatever its
//! resource policy says. The gateway refuses that request of a local Helm, but nothing can stop the Helm in Rancher's pod.

use super::ReleaseHistory;
use crate::helm::archive::Archive;
use crate::helm::manifest::{self, ObjectRef};
use crate::kube::guard::Kept;
use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::action::Content;
use crate::rancher::releases::Revision;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Cause, Failure, Waiter};

const CLAIM: &str = "PersistentVolumeClaim";

#[derive(Debug, thiserror::Error)]
#[error(
    "{claim} has data, and the template {template} declares a claim as a hook of upgrades. Helm deletes a hook before it \
     creates it again, so Helm was not started.\n\nTake the annotation `helm.sh/hook` off the claim. If the hook is another \
     claim, set `local_helm = true`, with which the provider can refuse just that deletion. To allow the deletion, set \
     `deletion_policy = \"delete\"`."
)]
struct HookClaim {
    claim: ObjectRef,
    template: String,
}

impl Cause for HookClaim {}

impl Reportable for HookClaim {
    fn headline(&self) -> Headline {
        headline!("Data cannot be protected")
    }
}

/// Fails if a kept claim comes from a template in which the chart of `content` has such a hook.
pub async fn refuse(
    waiter: &Waiter,
    history: &ReleaseHistory,
    content: &Content,
    kept: &[Kept],
) -> Result<(), Failure> {
    let claims: Vec<_> = kept.iter().map(|kept| &kept.object).filter(|object| object.is("", CLAIM)).collect();
    if claims.is_empty() {
        return Ok(());
    }
    let fetch = || async {
        let packed = waiter.api().chart_archive(&content.repo, &content.chart_name, &content.version).await;
        // The request for the upgrade will say what is wrong with the catalog.
        packed.none_on(&[
            ErrorKind::NotStarted,
            ErrorKind::NotFound,
            ErrorKind::Rejected,
            ErrorKind::ServerError,
            ErrorKind::Forbidden,
        ])
    };
    let packed = waiter.ask(format!("the archive of chart {}", content.chart_name), fetch).await?;
    let Some(archive) = packed.and_then(|packed| Archive::unpack(&packed).ok()) else { return Ok(()) };
    for template in templates_with_one(&archive, "") {
        let names: Vec<_> = history.revisions.iter().flat_map(|revision| claims_from(revision, &template)).collect();
        if let Some(claim) = claims.iter().find(|claim| names.contains(&claim.name)) {
            return Err(HookClaim { claim: (*claim).clone(), template }.into());
        }
    }
    Ok(())
}

/// Their paths, as Helm writes them.
fn templates_with_one(archive: &Archive, parent: &str) -> Vec<String> {
    let folder = format!("{parent}{}/", archive.name);
    let is_one = |document: &str| {
        let mut lines = document.lines().filter(|line| !line.trim_start().starts_with('#'));
        lines.clone().any(|line| line.starts_with("kind:") && line.contains(CLAIM))
            && lines.any(|line| line.contains("helm.sh/hook") && line.contains("-upgrade"))
    };
    let own = archive.files.iter().filter(|(_, text)| String::from_utf8_lossy(text).split("\n---").any(is_one));
    let below = archive.subcharts.iter().flat_map(|subchart| templates_with_one(subchart, &format!("{folder}charts/")));
    own.map(|(path, _)| format!("{folder}{path}")).chain(below).collect()
}

/// The names of the claims that `template` has given `revision`.
fn claims_from(revision: &Revision, template: &str) -> Vec<String> {
    let parts = revision.manifest().unwrap_or_default().split("# Source: ");
    let plain = parts.filter_map(|part| part.strip_prefix(template)).filter_map(manifest::objects).flatten();
    let hooks = revision.hooks.iter().flatten().filter(|hook| hook.path == template).filter_map(|hook| hook.object());
    plain.chain(hooks).filter(|object| object.is("", CLAIM)).map(|claim| claim.name).collect()
}
