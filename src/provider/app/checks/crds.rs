//! CRDs that Helm will delete. Kubernetes deletes all objects of a CRD along with it.

use futures::StreamExt;
use tf_provider::Diagnostics;

use super::findings::Findings;
use super::release::read_history;
use crate::helm::manifest::{self, Declared, RELEASE_LIMITS};
use crate::plugin::headline;
use crate::provider::app::state::{App, Private};
use crate::provider::holding;
use crate::provider::report::list;
use crate::provider::run::Run;
use crate::rancher::objects::MAX_IN_FLIGHT;
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{Kind, Optional};
use crate::readiness::Waiter;

pub struct Crd {
    /// `PLURAL.GROUP`.
    pub name: String,
    served_version: Option<String>,
}

/// The CRDs in the manifest of `revision` that no resource policy keeps. Helm never deletes those from `crds/`.
pub fn deleted_with(revision: &Revision) -> Vec<Crd> {
    let crd = |object: Declared| {
        let is_deleted = object.reference.is("apiextensions.k8s.io", "CustomResourceDefinition") && !object.is_kept();
        let served = object.body["spec"]["versions"].as_array().into_iter().flatten().find(|one| one["served"] == true);
        let served_version = served.and_then(|served| served["name"].as_str()).map(str::to_owned);
        is_deleted.then_some(Crd { name: object.reference.name, served_version })
    };
    let text = revision.manifest().filter(|_| revision.may_define_crds()).unwrap_or_default();
    manifest::read_with(text, RELEASE_LIMITS, crd).unwrap_or_default().into_iter().flatten().collect()
}

async fn count_objects(waiter: &Waiter, crd: &Crd) -> Option<usize> {
    let (plural, group) = crd.name.split_once('.')?;
    let api_version = format!("{group}/{}", crd.served_version.as_ref()?);
    let unseen = [Kind::Forbidden, Kind::NoRoute, Kind::NotFound, Kind::ServerError];
    let count = || async { Ok(waiter.api().count(&api_version, plural).await.unless(&unseen)?) };
    waiter.until(format!("the objects of {}", crd.name), count).await.ok()?
}

/// `action` is `upgrade` or `destroy`.
pub async fn warn(findings: &mut Findings<'_>, waiter: &Waiter, action: &str, crds: &[Crd]) {
    if crds.is_empty() {
        return;
    }
    let counting: Vec<_> = crds.iter().map(|crd| count_objects(waiter, crd)).collect();
    let counts: Vec<_> = futures::stream::iter(counting).buffered(MAX_IN_FLIGHT).collect().await;
    let mut counted: Vec<_> = crds.iter().zip(counts).collect();
    counted.sort_by_key(|(_, count)| std::cmp::Reverse(count.unwrap_or(usize::MAX)));
    let lines = counted.into_iter().map(|(crd, count)| match count {
        None => format!("{} (its objects could not be counted)", crd.name),
        Some(1) => format!("{} (1 object)", crd.name),
        Some(count) => format!("{} ({count} objects)", crd.name),
    });
    let detail = format!(
        "This {action} deletes these CustomResourceDefinitions. Kubernetes then deletes all their objects, in every \
         namespace:\n{}",
        list(lines)
    );
    findings.warn(headline!("CRDs will be deleted"), detail);
}

/// Costs no request unless the refresh saw a CRD in the release.
pub async fn check_destroy(app: &App, run: &Run, private: &Private, diags: &mut Diagnostics) {
    if !private.may_define_crds {
        return;
    }
    let at = app.real_location();
    let waiter = || run.for_plan(&at.cluster, format!("plan of app {at}"));
    let mut findings = Findings::new(run, at.clone());
    match read_history(&waiter(), &at, Revisions::Current).await {
        Ok(history) if history.holders().relation(&holding::in_state(&app.owner_id)).may_delete() => {
            let crds = history.installed().map(deleted_with).unwrap_or_default();
            warn(&mut findings, &waiter(), "destroy", &crds).await;
        }
        Ok(_) => {}
        Err(failure) => findings.could_not_check(&failure),
    }
    findings.report(diags);
}
