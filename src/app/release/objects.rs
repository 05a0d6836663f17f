//! The objects of a release: comparing them with its manifest, restoring them, and waiting for them.

use super::{Error, Location, Notice, Session};
use crate::helm::manifest::{Declared, ObjectRef};
use crate::kube::drift::{Comparison, IgnoreRule, RELEASE_NAME, RELEASE_NAMESPACE, Repair, Report, Unchecked};
use crate::kube::jobs::{JobWatch, is_job};
use crate::kube::wait::until_healthy;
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
    pub repair_drift: bool,
    pub drift_ignore: Vec<IgnoreRule>,
}

/// The objects of `revision` as Helm applied them, or why they are not known.
fn declared(at: &Location, revision: &Revision) -> Result<Vec<Declared>, Notice> {
    let mut objects = match revision.declared() {
        Some(Ok(objects)) => objects,
        Some(Err(error)) => return Err(not_checked(at, format!("Its manifest cannot be read: {error}."))),
        None => return Err(not_checked(at, "The token may not read Secrets, where Helm keeps the manifest.")),
    };
    for object in &mut objects {
        object.set_metadata("labels", "app.kubernetes.io/managed-by", Some("Helm"));
        object.set_metadata("annotations", RELEASE_NAME, Some(&at.name));
        object.set_metadata("annotations", RELEASE_NAMESPACE, Some(&at.namespace));
    }
    Ok(objects)
}

fn comparison<'a>(waiter: &'a Waiter, at: &'a Location, ignore: &'a [IgnoreRule]) -> Comparison<'a> {
    Comparison { api: waiter.api(), field_manager: FIELD_MANAGER, default_namespace: &at.namespace, ignore }
}

fn not_checked(at: &Location, why: impl Into<String>) -> Notice {
    Notice::DriftNotChecked(at.clone(), why.into())
}

fn partly_checked(at: &Location, unchecked: &[Unchecked]) -> Option<Notice> {
    let line = |Unchecked { object, why }: &Unchecked| format!("\n  {object}: {why}");
    let mut lines: String = unchecked.iter().take(MAX_UNCHECKED_SHOWN).map(line).collect();
    if unchecked.len() > MAX_UNCHECKED_SHOWN {
        lines += &format!("\n  and {} more", unchecked.len() - MAX_UNCHECKED_SHOWN);
    }
    (!lines.is_empty()).then(|| not_checked(at, format!("To leave an object out, name it in `drift_ignore`.\n{lines}")))
}

/// What a comparison found.
pub struct DriftCheck {
    /// One for each object that has drifted. `None` if nothing could be compared.
    pub lines: Option<Vec<String>>,
    pub notice: Option<Notice>,
}

/// Compares the objects of `revision` with the cluster, changing nothing. It does not wait for a cluster that is down.
pub async fn check_drift(waiter: &Waiter, at: &Location, revision: &Revision, ignore: &[IgnoreRule]) -> DriftCheck {
    match detect(waiter, at, revision, ignore).await {
        Ok(Report { drifted, unchecked }) => DriftCheck {
            lines: Some(drifted.iter().map(ToString::to_string).collect()),
            notice: partly_checked(at, &unchecked),
        },
        Err(notice) => DriftCheck { lines: None, notice: Some(notice) },
    }
}

async fn detect(waiter: &Waiter, at: &Location, revision: &Revision, ignore: &[IgnoreRule]) -> Result<Report, Notice> {
    let objects = declared(at, revision)?;
    let comparison = comparison(waiter, at, ignore);
    let with_one_retry = async {
        match comparison.detect(&objects).await {
            Err(error) if error.retry_after.is_none() => comparison.detect(&objects).await,
            result => result,
        }
    };
    match waiter.queue("the comparison of its objects", "they are being read", Box::pin(with_one_retry)).await {
        Ok(result) => result.map_err(|error| not_checked(at, format!("The last error was: {error}"))),
        Err(failure) => Err(not_checked(at, failure.to_string())),
    }
}

/// Restores the objects of `revision` without Helm.
pub(super) async fn repair(
    session: &Session,
    at: &Location,
    revision: &Revision,
    options: &ObjectOptions,
) -> Result<Repair, Error> {
    let objects = match declared(at, revision) {
        Ok(objects) => objects,
        Err(notice) => {
            session.waiter.warn(notice);
            return Ok(Repair::default());
        }
    };
    let repair = comparison(&session.waiter, at, &options.drift_ignore).repair(&session.waiter, &objects).await?;
    partly_checked(at, &repair.unchecked).into_iter().for_each(|notice| session.waiter.warn(notice));
    Ok(repair)
}

/// Fails if an object was refused. Otherwise, with `wait`, it waits for the restored workloads, as Helm would.
pub(super) async fn finish_repair(waiter: &Waiter, at: &Location, repair: Repair, wait: bool) -> Result<(), Error> {
    let Repair { restored: mut workloads, refused, .. } = repair;
    if !refused.is_empty() {
        return Err(Error::NotRestored { at: at.clone(), refused });
    }
    workloads.retain(|object| object.group() == "apps");
    if !wait || workloads.is_empty() {
        return Ok(());
    }
    Ok(until_healthy(waiter, &workloads, &at.namespace, &JobWatch::default()).await?)
}

/// Helm creates every Job that is missing, so `jobs` has watched since before it ran. It is `None` if Helm did not run.
pub(super) async fn await_all(
    session: &Session,
    at: &Location,
    revision: &Revision,
    jobs: Option<JobWatch>,
) -> Result<(), Error> {
    let waiter = &session.waiter;
    let mut objects = revision.objects().ok_or_else(|| Error::UnreadableManifest { at: at.clone() })?;
    let has_helm_run = jobs.is_some();
    let mut jobs = jobs.unwrap_or_default();
    jobs.cover(waiter, &objects, &at.namespace).await?;
    if !has_helm_run {
        // A Job that removed itself before this apply is not this apply's to judge.
        let declared = declared(at, revision).unwrap_or_default();
        let lasts = |job: &ObjectRef| {
            declared.iter().any(|each| each.reference == *job && !comparison(waiter, at, &[]).may_be_missing(each))
        };
        for job in objects.clone().iter().filter(|object| is_job(object)) {
            let exists = || async { Ok(waiter.api().find(job, &at.namespace).await?.is_some()) };
            if !lasts(job) && !waiter.until(job.to_string(), exists).await? {
                objects.retain(|object| object != job);
                session.waiter.warn(Notice::JobGone(job.or_in(&at.namespace)));
            }
        }
    }
    Ok(until_healthy(waiter, &objects, &at.namespace, &jobs).await?)
}
