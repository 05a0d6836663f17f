//! The objects of a release: comparing them with its manifest, restoring them, and waiting for them.

use super::{Error, Notice, ReleaseId, Session};
use crate::kube::drift::{Comparison, IgnoreRule, RELEASE_NAME, RELEASE_NAMESPACE, Repair, Report, Unchecked};
use crate::kube::jobs::{JobWatch, is_job};
use crate::kube::wait::until_healthy;
use crate::kube::write::Style;
use crate::object::{Declared, ObjectRef};
use crate::rancher::objects::AnyObject;
use crate::rancher::releases::Revision;
use crate::wait::Waiter;

/// Helm's own name as a field manager.
pub(super) const FIELD_MANAGER: &str = "helm";
const MAX_UNCHECKED_SHOWN: usize = 5;

/// What the provider does for a release's objects beyond what Helm does.
#[derive(Clone, Debug, Default)]
pub struct ObjectOptions {
    pub upgrade_crds: bool,
    pub wait_for_objects: bool,
    pub run_tests: bool,
    pub repair_drift: bool,
    pub drift_ignore: Vec<IgnoreRule>,
}

/// The objects of `revision` as Helm applied them, or why they are not known.
pub(super) fn declared(release: &ReleaseId, revision: &Revision) -> Result<Vec<Declared>, Notice> {
    let mut objects = match revision.declared() {
        Some(Ok(objects)) => objects,
        Some(Err(error)) => return Err(not_checked(release, format!("Its manifest cannot be read: {error}."))),
        None => return Err(not_checked(release, "The token may not read Secrets, where Helm keeps the manifest.")),
    };
    for object in &mut objects {
        object.set_metadata("labels", "app.kubernetes.io/managed-by", Some("Helm"));
        object.set_metadata("annotations", RELEASE_NAME, Some(&release.name));
        object.set_metadata("annotations", RELEASE_NAMESPACE, Some(&release.namespace));
    }
    Ok(objects)
}

/// Whether Helm's annotations on `live` name this release.
pub(super) fn is_owned_by(release: &ReleaseId, live: &AnyObject) -> bool {
    let annotation = |key| live.metadata.annotations.get(key);
    annotation(RELEASE_NAME) == Some(&release.name) && annotation(RELEASE_NAMESPACE) == Some(&release.namespace)
}

pub(super) fn comparison<'a>(waiter: &'a Waiter, release: &'a ReleaseId, ignore: &'a [IgnoreRule]) -> Comparison<'a> {
    Comparison {
        api: waiter.api(),
        field_manager: FIELD_MANAGER,
        style: Style::Helm,
        default_namespace: &release.namespace,
        ignore,
    }
}

fn not_checked(release: &ReleaseId, why: impl Into<String>) -> Notice {
    Notice::DriftNotChecked(release.clone(), why.into())
}

fn partly_checked(release: &ReleaseId, unchecked: &[Unchecked]) -> Option<Notice> {
    let line = |Unchecked { object, why }: &Unchecked| format!("\n  {object}: {why}");
    let mut lines: String = unchecked.iter().take(MAX_UNCHECKED_SHOWN).map(line).collect();
    if unchecked.len() > MAX_UNCHECKED_SHOWN {
        lines += &format!("\n  and {} more", unchecked.len() - MAX_UNCHECKED_SHOWN);
    }
    (!lines.is_empty())
        .then(|| not_checked(release, format!("To leave an object out, name it in `drift_ignore`.\n{lines}")))
}

/// What a comparison found.
pub struct DriftCheck {
    /// One for each object that has drifted. `None` if nothing could be compared.
    pub lines: Option<Vec<String>>,
    pub notice: Option<Notice>,
}

/// Compares the objects of `revision` with the cluster, changing nothing. It does not wait for a cluster that is down.
pub async fn check_drift(
    waiter: &Waiter,
    release: &ReleaseId,
    revision: &Revision,
    ignore: &[IgnoreRule],
) -> DriftCheck {
    match detect(waiter, release, revision, ignore).await {
        Ok(Report { drifted, unchecked }) => DriftCheck {
            lines: Some(drifted.iter().map(ToString::to_string).collect()),
            notice: partly_checked(release, &unchecked),
        },
        Err(notice) => DriftCheck { lines: None, notice: Some(notice) },
    }
}

async fn detect(
    waiter: &Waiter,
    release: &ReleaseId,
    revision: &Revision,
    ignore: &[IgnoreRule],
) -> Result<Report, Notice> {
    let objects = declared(release, revision)?;
    let comparison = comparison(waiter, release, ignore);
    let with_one_retry = async {
        match comparison.detect(&objects).await {
            Err(error) if error.retry_after.is_none() => comparison.detect(&objects).await,
            result => result,
        }
    };
    match waiter.queue("the comparison of its objects", "they are being read", Box::pin(with_one_retry)).await {
        Ok(result) => result.map_err(|error| not_checked(release, format!("The last error was: {error}"))),
        Err(failure) => Err(not_checked(release, failure.to_string())),
    }
}

/// Restores the objects of `revision` without Helm.
pub(super) async fn repair(
    session: &Session,
    release: &ReleaseId,
    revision: &Revision,
    options: &ObjectOptions,
) -> Result<Repair, Error> {
    let objects = match declared(release, revision) {
        Ok(objects) => objects,
        Err(notice) => {
            session.waiter.warn(notice);
            return Ok(Repair::default());
        }
    };
    let repair = comparison(&session.waiter, release, &options.drift_ignore).repair(&session.waiter, &objects).await?;
    partly_checked(release, &repair.unchecked).into_iter().for_each(|notice| session.waiter.warn(notice));
    Ok(repair)
}

/// Fails if an object was refused. Otherwise, with `wait`, it waits for the restored workloads, as Helm would.
pub(super) async fn finish_repair(
    waiter: &Waiter,
    release: &ReleaseId,
    repair: Repair,
    wait: bool,
) -> Result<(), Error> {
    let Repair { restored: mut workloads, refused, .. } = repair;
    if !refused.is_empty() {
        return Err(Error::NotRestored { release: release.clone(), refused });
    }
    workloads.retain(|object| object.group() == "apps");
    if !wait || workloads.is_empty() {
        return Ok(());
    }
    Ok(until_healthy(waiter, &workloads, &release.namespace, &JobWatch::default()).await?)
}

/// Helm creates every Job that is missing, so `jobs` has watched since before it ran. It is `None` if Helm did not run.
pub(super) async fn await_all(
    session: &Session,
    release: &ReleaseId,
    revision: &Revision,
    jobs: Option<JobWatch>,
) -> Result<(), Error> {
    let waiter = &session.waiter;
    let mut objects = revision.objects().ok_or_else(|| Error::UnreadableManifest { release: release.clone() })?;
    let has_helm_run = jobs.is_some();
    let mut jobs = jobs.unwrap_or_default();
    jobs.cover(waiter, &objects, &release.namespace).await?;
    if !has_helm_run {
        // A Job that removed itself before this apply is not this apply's to judge.
        let declared = declared(release, revision).unwrap_or_default();
        let lasts = |job: &ObjectRef| {
            declared.iter().any(|each| each.reference == *job && !comparison(waiter, release, &[]).may_be_missing(each))
        };
        for job in objects.clone().iter().filter(|object| is_job(object)) {
            let exists = || async { Ok(waiter.api().find(job, &release.namespace).await?.is_some()) };
            if !lasts(job) && !waiter.until(job.to_string(), exists).await? {
                objects.retain(|object| object != job);
                session.waiter.warn(Notice::JobGone(job.or_in(&release.namespace)));
            }
        }
    }
    Ok(until_healthy(waiter, &objects, &release.namespace, &jobs).await?)
}
