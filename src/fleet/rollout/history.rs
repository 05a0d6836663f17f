//! What a wait remembers between its looks, to tell the errors and the readiness of this spec from those of the last.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::fault::FleetFault;
use super::problems::{Place, Problem, problems};
use super::spec::{canonical, text};
use super::verdict::verdict;
use super::{FleetSnapshot, RolloutVerdict};
use crate::helm::values::Values;
use crate::rancher::fleet::{ClusterState, FleetKind, Summary};

/// How long an error from before the write must last, to count as an error of the new spec.
const GRACE: Duration = Duration::from_secs(60);
/// A cluster shows its old error until Helm has run again, hooks included. This is Helm's default limit for that.
const HELM_GRACE: Duration = Duration::from_secs(300);
/// How long ready must last where a step of Fleet's cannot be seen.
const SETTLING: Duration = Duration::from_secs(5);
/// Two of Fleet's polls of a git repository.
const NEXT_POLL: Duration = Duration::from_secs(35);

/// The fields of both kinds of Fleet object that decide whether a poll works.
const SOURCE: [&str; 8] =
    ["repo", "branch", "revision", "clientSecretName", "helm.repo", "helm.chart", "helm.version", "helmSecretName"];

/// The clusters that are in one state.
#[derive(Clone, Debug, Default)]
struct Clusters {
    named: BTreeSet<String>,
    /// There are more of them than the Bundles name.
    has_unnamed: bool,
}

impl Clusters {
    /// `count` gives a Bundle's own count of the clusters in `state`.
    fn in_state(snapshot: &FleetSnapshot, state: ClusterState, count: fn(&Summary) -> i64) -> Self {
        let mut clusters = Self::default();
        for summary in snapshot.bundles.iter().map(|bundle| &bundle.status.summary) {
            let named = summary.unready.iter().filter(|report| report.state == state);
            clusters.has_unnamed |= count(summary) > named.clone().count() as i64;
            clusters.named.extend(named.map(|report| report.cluster().to_owned()));
        }
        clusters
    }

    fn may_include(&self, cluster: &str) -> bool {
        self.has_unnamed || self.named.contains(cluster)
    }
}

/// What Fleet showed just before a write. The default is for a Fleet object that did not exist.
#[derive(Clone, Debug, Default)]
pub struct StatusBeforeWrite {
    errors: BTreeSet<String>,
    /// More clusters had an error than the Bundles name.
    has_unnamed_errors: bool,
    /// Helm may be running on these, so they may still report on the spec that they have.
    applying: Clusters,
    /// The Fleet object existed, and no poll had found a fault in its source.
    had_good_source: bool,
    was_ready: bool,
    had_bundles: bool,
    spec: Values,
    /// Empty unless the latest poll worked.
    commit: String,
}

impl StatusBeforeWrite {
    pub fn of(snapshot: &FleetSnapshot) -> Self {
        let failing = Clusters::in_state(snapshot, ClusterState::ErrApplied, |summary| summary.err_applied);
        let status = &snapshot.fleet_object.status;
        let without_absent = FleetSnapshot { absent_clusters: Vec::new(), ..snapshot.clone() };
        let problems = problems(snapshot);
        Self {
            had_good_source: !problems.iter().any(|problem| problem.place == Place::Poll && problem.fault.is_some()),
            errors: problems.into_iter().map(|problem| problem.text).collect(),
            has_unnamed_errors: failing.has_unnamed,
            applying: Clusters::in_state(snapshot, ClusterState::WaitApplied, |summary| summary.wait_applied),
            was_ready: verdict(&without_absent, 0, |_| true) == RolloutVerdict::Ready,
            had_bundles: !snapshot.bundles.is_empty(),
            spec: canonical(&snapshot.fleet_object.spec),
            commit: if status.conditions.is("GitPolling", "False") { String::new() } else { status.commit.clone() },
        }
    }

    /// For a wait that begins just after a write, and does not know the earlier spec.
    pub fn after(snapshot: &FleetSnapshot) -> Self {
        if snapshot.fleet_object.metadata.generation == 1 {
            return Self::default();
        }
        let seen = Self::of(snapshot);
        // Once the Bundles are current, the clusters may be at work on the new spec.
        let applying = if snapshot.lag().is_some() { seen.applying } else { Clusters::default() };
        Self { spec: Values::default(), commit: String::new(), applying, ..seen }
    }

    pub fn was_ready(&self) -> bool {
        self.was_ready
    }

    /// Whether waiting alone may never end. Fleet retries late or not at all after an error, and can lose a Bundle.
    pub fn is_stuck(&self) -> bool {
        !self.was_ready && (!self.errors.is_empty() || self.has_unnamed_errors || !self.had_bundles)
    }
}

/// The wait for one write.
#[derive(Debug)]
pub struct RolloutHistory {
    before: StatusBeforeWrite,
    min_clusters: i64,
    /// For each error that is showing, when it appeared.
    first_seen: BTreeMap<String, Duration>,
    ready_since: Option<Duration>,
    missed_a_cluster: bool,
}

impl RolloutHistory {
    pub fn new(before: StatusBeforeWrite, min_clusters: i64) -> Self {
        Self { before, min_clusters, first_seen: BTreeMap::new(), ready_since: None, missed_a_cluster: false }
    }

    /// The verdict on a snapshot that was taken `now` after the write.
    pub fn classify(&mut self, snapshot: &FleetSnapshot, now: Duration) -> RolloutVerdict {
        let since = |text: &String| self.first_seen.get(text).copied().unwrap_or(now);
        let showing = problems(snapshot).into_iter().map(|problem| (since(&problem.text), problem.text));
        self.first_seen = showing.map(|(since, text)| (text, since)).collect();
        self.missed_a_cluster |= !snapshot.absent_clusters.is_empty();

        let is_believed = |problem: &Problem| {
            let since = self.first_seen.get(&problem.text).copied().unwrap_or(now);
            now.saturating_sub(since) >= self.grace(problem, snapshot)
        };
        let found = verdict(snapshot, self.min_clusters, is_believed);
        if found != RolloutVerdict::Ready {
            self.ready_since = None;
            return found;
        }
        let ready_for = now.saturating_sub(*self.ready_since.get_or_insert(now));
        let has_unseen_step = snapshot.has_unseen_step() || self.missed_a_cluster;
        if has_unseen_step && ready_for < SETTLING {
            return RolloutVerdict::Pending("every cluster is ready, which must last for a few seconds".to_owned());
        }
        if self.may_name_old_commit(snapshot) && now < NEXT_POLL {
            return RolloutVerdict::Pending("Fleet still names the previous commit".to_owned());
        }
        RolloutVerdict::Ready
    }

    /// How long `problem` must last before it is taken for an error of this spec.
    fn grace(&self, problem: &Problem, snapshot: &FleetSnapshot) -> Duration {
        let is_old = self.before.errors.contains(&problem.text);
        let is_repeat = || self.before.spec == canonical(&snapshot.fleet_object.spec);
        match &problem.place {
            Place::Controller | Place::Poll if is_old => GRACE,
            Place::Poll if self.may_be_of_old_source(problem, snapshot) => GRACE,
            Place::Cluster(_) if is_old || self.before.has_unnamed_errors => {
                if is_repeat() {
                    GRACE
                } else {
                    HELM_GRACE
                }
            }
            Place::Cluster(name) if self.before.applying.may_include(name) && !is_repeat() => HELM_GRACE,
            // New credentials reach a cluster apart from the Bundle.
            Place::Cluster(_) if problem.fault == Some(FleetFault::CredentialsRefused) => GRACE,
            Place::Controller | Place::Poll | Place::Job | Place::Cluster(_) => Duration::ZERO,
        }
    }

    fn has_changed(&self, name: &str, snapshot: &FleetSnapshot) -> bool {
        text(&self.before.spec, name) != text(&snapshot.fleet_object.spec, name)
    }

    /// The apply that replaces a password or a branch often removes the old one too, and one more poll may try that.
    fn may_be_of_old_source(&self, problem: &Problem, snapshot: &FleetSnapshot) -> bool {
        let is_named =
            |name: &str| problem.text.ends_with(&format!("{name}: {}", text(&snapshot.fleet_object.spec, name)));
        let names_new_reference =
            ["branch", "revision"].into_iter().any(|name| self.has_changed(name, snapshot) && is_named(name));
        self.before.had_good_source
            && SOURCE.into_iter().any(|name| self.has_changed(name, snapshot))
            && !names_new_reference
    }

    /// The Job for a new branch or tag can start before the poll that finds its commit.
    fn may_name_old_commit(&self, snapshot: &FleetSnapshot) -> bool {
        let fleet_object = &snapshot.fleet_object;
        fleet_object.kind == FleetKind::GitRepo
            && ["repo", "branch", "revision"].into_iter().any(|name| self.has_changed(name, snapshot))
            && snapshot.pinned_commit().is_none()
            && fleet_object.status.commit == self.before.commit
    }
}
