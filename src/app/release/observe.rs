//! Looking at a release, and summing up what was seen for the engine. Nothing here changes anything.

use std::collections::BTreeSet;
use std::time::Duration;

use super::engine::{self, Author, InstalledRelease, MarksState, Observed, ServiceHistory};
use super::history::is_rollback;
use super::marks::{self, Secrets};
use super::removed_kinds::{self, RemovedKind};
use super::waiting::only_waits;
use super::{ReleaseHistory, ReleaseId};
use crate::app::runner::description::marker_of;
use crate::app::runner::liveness::{self, Activity, PodProgress};
use crate::helm::record::Status;
use crate::object::ObjectRef;
use crate::ownership::{Claim, Match};
use crate::rancher::action::Operation;
use crate::rancher::kube::timestamp;
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::wait::{Failure, Waiter};

/// Rancher kills an operation's pod at this age, so a revision pending for longer is dead.
pub const OPERATION_LIFETIME: Duration = Duration::from_secs(3600);
/// How long a request that another run announced in the marks can take to show as an operation.
pub const REQUEST_DELAY: Duration = Duration::from_secs(20);

/// The requests to run Helm that this run has made.
#[derive(Default)]
pub struct Requests {
    pub markers: BTreeSet<String>,
    /// The one that Rancher may have received, and whose end has not been seen.
    pub open: Option<String>,
    /// The numbers of the revisions that its rollbacks make. A rollback takes no marker.
    pub rollbacks: BTreeSet<u32>,
}

impl Requests {
    fn author(&self, marker: Option<&str>) -> Author {
        match marker {
            Some(marker) if self.markers.contains(marker) => Author::ThisRun,
            Some(_) => Author::Provider,
            None => Author::Other,
        }
    }

    fn author_of(&self, revision: &Revision) -> Author {
        if is_rollback(revision) && self.rollbacks.contains(&revision.number) {
            return Author::ThisRun;
        }
        self.author(marks::get(revision, marks::REQUEST).filter(|_| !is_rollback(revision)))
    }
}

pub struct LiveOperation {
    /// For messages.
    pub title: String,
    pub author: Author,
    pub activity: Activity,
    /// See [`engine::Operation::is_own_wait`].
    pub is_own_wait: bool,
}

/// Everything that was read at one time.
pub struct ReleaseSnapshot {
    pub history: ReleaseHistory,
    pub operation: Option<LiveOperation>,
    /// Empty where the token cannot correct them.
    pub removed_kinds: Vec<RemovedKind>,
    /// Proven never to have served, and to have none of its objects.
    is_empty: bool,
    maybe_running: bool,
    is_half_uninstalled: bool,
    objects_remain: bool,
    names_absent_account: bool,
}

/// What to look at.
pub struct Observer<'a> {
    pub release: &'a ReleaseId,
    pub requests: &'a Requests,
    /// Objects that the release had when it was last seen through its App.
    pub known_objects: &'a [ObjectRef],
    pub uninstalls_through_app: bool,
    /// The id of the resource that looks.
    pub holder: &'a str,
}

/// The first of `operations` that is about the release and has not ended.
async fn live_operation<'a>(
    api: ClusterApi<'_>,
    release: &ReleaseId,
    operations: &'a [Operation],
) -> Result<Option<(&'a Operation, Activity)>, ApiError> {
    for operation in operations {
        if (operation.status.command.is_empty() || operation.status.concerns(&release.name))
            && let Some(activity) = liveness::activity(api, operation).await?
        {
            return Ok(Some((operation, activity)));
        }
    }
    Ok(None)
}

impl Observer<'_> {
    pub async fn observe(&self, waiter: &Waiter) -> Result<ReleaseSnapshot, ApiError> {
        let (api, release) = (waiter.api(), self.release);
        // Operations first: once none is alive, the records read next are final.
        let listed = api.operations(&release.namespace).await.none_on(&[ErrorKind::Forbidden])?;
        let operations = listed.as_deref().unwrap_or_default();
        let found = live_operation(api, release, operations).await?;
        let marker = found.as_ref().and_then(|(operation, _)| marker_of(operation));
        let mut live = found.map(|(operation, activity)| LiveOperation {
            is_own_wait: false,
            title: format!("the earlier operation {}", operation.metadata.name),
            author: self.requests.author(marker_of(operation)),
            activity,
        });
        let is_running = live.as_ref().is_some_and(|live| live.activity.progress == PodProgress::Running);
        let history =
            ReleaseHistory::read(api, release, if is_running { Revisions::Current } else { Revisions::All }).await?;
        if let Some(live) = live.as_mut().filter(|live| live.author == Author::Provider && live.activity.pod.is_some())
            && let Some(pending) = marker.and_then(|marker| self.own_older_run(&history, marker))
        {
            live.is_own_wait = only_waits(api, release, pending).await?;
        }
        let operation = live
            .or_else(|| self.local_helm_elsewhere(waiter, &history))
            .or_else(|| self.request_on_its_way(waiter, &history, operations));
        let mut snapshot = ReleaseSnapshot { operation, ..ReleaseSnapshot::of(history) };

        let history = &snapshot.history;
        let Some(newest) = history.installed() else {
            snapshot.objects_remain = history.is_app_only() && all_exist(api, release, self.known_objects).await?;
            return Ok(snapshot);
        };
        let is_accounted_for = history.local_deadline().is_some()
            || (listed.is_some() && self.requests.author_of(newest) != Author::Other);
        let is_young = timestamp(&newest.info.last_deployed).is_some_and(|t| api.client.now() - t < OPERATION_LIFETIME);
        snapshot.maybe_running = newest.status().is_pending() && is_young && !is_accounted_for;
        if snapshot.operation.is_none() && !snapshot.maybe_running {
            snapshot.is_empty = !history.has_served() && has_no_objects(api, release, newest).await?;
            // Without such an operation, someone's own Helm may still be uninstalling it.
            snapshot.is_half_uninstalled = newest.status() == Status::Uninstalling
                && !history.is_app_only()
                && newest.unfinished_delete_hook().is_none()
                && operations.iter().any(|operation| operation.status.uninstalls(&release.name));
            snapshot.names_absent_account =
                self.uninstalls_through_app && names_absent_account(api, release, newest).await?;
            if !history.is_app_only() {
                snapshot.removed_kinds = removed_kinds::find(api, history).await?;
            }
        }
        Ok(snapshot)
    }

    /// The pending revision of the request `marker`, if this resource has sent that, or a create that has given up.
    fn own_older_run<'h>(&self, history: &'h ReleaseHistory, marker: &str) -> Option<&'h Revision> {
        let request = history.request().filter(|request| request.marker == marker)?;
        let is_own = request.holder == self.holder || (request.is_left && !history.holders().has_confirmed_resource());
        history
            .newest()
            .filter(|it| is_own && it.status().is_pending() && marks::get(it, marks::REQUEST) == Some(marker))
    }

    /// Nothing shows whether such a Helm is alive. It is stopped by its deadline, and counts as running until then.
    fn local_helm_elsewhere(&self, waiter: &Waiter, history: &ReleaseHistory) -> Option<LiveOperation> {
        let pending = history.newest().filter(|newest| newest.status().is_pending())?;
        let (author, deadline) = (self.requests.author_of(pending), history.local_deadline()?);
        let why = format!("it may be running until {} {} UTC", deadline.date(), deadline.time().truncate_to_second());
        let title = "the Helm that another apply runs on its own machine".to_owned();
        (author != Author::ThisRun && waiter.server.client.now() < deadline).then(|| LiveOperation {
            title,
            author,
            activity: Activity::unseen(why),
            is_own_wait: false,
        })
    }

    /// A request in the marks that has left no trace yet. Rancher may still be working on it.
    fn request_on_its_way(
        &self,
        waiter: &Waiter,
        history: &ReleaseHistory,
        operations: &[Operation],
    ) -> Option<LiveOperation> {
        let request = history.request()?;
        let marker = Some(request.marker.as_str());
        let author = self.requests.author(marker);
        let is_over = (author == Author::ThisRun && self.requests.open.as_deref() != marker)
            || operations.iter().any(|operation| marker_of(operation) == marker)
            || history.revisions.iter().any(|revision| marks::get(revision, marks::REQUEST) == marker)
            || waiter.server.client.now() - request.sent >= REQUEST_DELAY.min(waiter.server.limits.timeout);
        let activity = Activity::unseen("Rancher may still be about to start it");
        (!is_over).then(|| LiveOperation {
            title: "an earlier request to run Helm".to_owned(),
            author,
            activity,
            is_own_wait: false,
        })
    }
}

/// How the release compares with what is wanted.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub same_chart: bool,
    pub content: Match,
}

impl ReleaseSnapshot {
    /// A release on which no operation is alive, and about which nothing else is known.
    pub fn of(history: ReleaseHistory) -> Self {
        Self {
            history,
            operation: None,
            removed_kinds: Vec::new(),
            is_empty: false,
            maybe_running: false,
            is_half_uninstalled: false,
            objects_remain: false,
            names_absent_account: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub fn is_installed_by(&self, requests: &Requests) -> bool {
        let revisions = &self.history.revisions;
        revisions.first().is_some_and(|first| first.number == 1)
            && revisions.iter().all(|revision| requests.author_of(revision) == Author::ThisRun)
    }

    /// `secrets` are what the marks should have, or `None` if the token cannot write them.
    pub fn summary(&self, requests: &Requests, comparison: Comparison, secrets: Option<&Secrets>) -> Observed {
        let history = &self.history;
        let holders = history.holders();
        let marks = match (&history.stored, secrets.filter(|_| !history.is_app_only())) {
            (_, None) => MarksState::Unreachable,
            (None, _) => MarksState::Absent,
            (Some(stored), Some(secrets)) if stored.marks == history.marks_for(holders.clone(), secrets, None) => {
                MarksState::Current
            }
            _ => MarksState::Outdated,
        };
        let never_served = if self.is_empty { ServiceHistory::Empty } else { ServiceHistory::NeverServed };
        let release = history.newest().map(|newest| InstalledRelease {
            status: newest.status(),
            author: requests.author_of(newest),
            life: if history.has_served() { ServiceHistory::Served } else { never_served },
            installed_by_this_run: self.is_installed_by(requests),
            maybe_running: self.maybe_running,
            is_half_uninstalled: self.is_half_uninstalled,
            is_unchecked: requests.author_of(newest) == Author::ThisRun
                || history.request().is_some_and(|request| marks::get(newest, marks::REQUEST) == Some(&request.marker)),
            same_chart: comparison.same_chart,
            content: comparison.content,
            can_roll_back: history.last_good().is_some_and(|good| good.values.is_some()),
            names_absent_account: self.names_absent_account,
            has_removed_kinds: !self.removed_kinds.is_empty(),
            is_untested: newest.has_untried_tests(),
        });
        let operation = self.operation.as_ref().map(|live| engine::Operation {
            progress: live.activity.progress,
            author: live.author,
            is_own_wait: live.is_own_wait,
        });
        Observed {
            operation,
            release,
            holders,
            identity: history.identity(),
            marks,
            view: history.view,
            objects_remain: self.objects_remain,
        }
    }
}

/// `None` if the token cannot tell.
async fn exists(api: ClusterApi<'_>, release: &ReleaseId, object: &ObjectRef) -> Result<Option<bool>, ApiError> {
    api.find(object, &release.namespace)
        .await
        .map(|found| found.is_some())
        .none_on(&[ErrorKind::Forbidden, ErrorKind::Rejected])
}

/// What cannot be checked counts as present.
async fn has_no_objects(api: ClusterApi<'_>, release: &ReleaseId, revision: &Revision) -> Result<bool, ApiError> {
    let Some(objects) = revision.objects() else { return Ok(false) };
    for object in &objects {
        if exists(api, release, object).await? != Some(false) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether those of `objects` that the token can see all exist, and there is at least one. An uninstall may leave some.
async fn all_exist(api: ClusterApi<'_>, release: &ReleaseId, objects: &[ObjectRef]) -> Result<bool, ApiError> {
    let mut has_seen_one = false;
    for object in objects {
        match exists(api, release, object).await? {
            Some(false) => return Ok(false),
            Some(true) => has_seen_one = true,
            None => {}
        }
    }
    Ok(has_seen_one)
}

/// Whether a release that has lost its App still has its objects. Rancher does not always publish an App again.
pub async fn objects_remain(waiter: &Waiter, release: &ReleaseId, objects: &[ObjectRef]) -> Result<bool, Failure> {
    waiter.ask(release.waiting_for(), || all_exist(waiter.api(), release, objects)).await
}

/// To uninstall, Rancher looks for the catalog's service account in the release's namespace, wherever it really is.
async fn names_absent_account(api: ClusterApi<'_>, release: &ReleaseId, revision: &Revision) -> Result<bool, ApiError> {
    let Some(repo) = revision.repo().filter(|_| marks::get(revision, marks::SOURCE_TYPE) == Some("cluster")) else {
        return Ok(false);
    };
    let repo = api.repo(repo).await.none_on(&[ErrorKind::Forbidden, ErrorKind::Rejected])?.flatten();
    Ok(repo.is_some_and(|repo| repo.spec.settings.has_account_outside(&release.namespace)))
}

/// Whether `me` has begun something on the release and not seen it end, so that the records may be about to change.
///
/// The marks tell. Without them it costs a request, which is made if the token cannot have marks or work
/// `is_suspected`.
pub async fn has_unfinished_work(
    waiter: &Waiter,
    release: &ReleaseId,
    history: &ReleaseHistory,
    me: &Claim,
    is_suspected: bool,
) -> Result<bool, Failure> {
    if history.has_marks() {
        let is_mine = history.request().is_some_and(|request| request.holder == me.id());
        return Ok(is_mine || history.holders().is_unconfirmed(me.id()));
    }
    if !history.is_app_only() && !is_suspected {
        return Ok(false);
    }
    let observe = || async {
        let mut operations =
            waiter.api().operations(&release.namespace).await.none_on(&[ErrorKind::Forbidden])?.unwrap_or_default();
        operations.retain(|operation| marker_of(operation).is_some());
        Ok(live_operation(waiter.api(), release, &operations).await?.is_some())
    };
    waiter.until(release.waiting_for(), observe).await
}
