//! What a wait remembers between its looks, to tell the errors and the readiness of this spec from those of the last.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::fault::FleetFault;
use super::problems::{Place, Problem, Prospect, problems};
use super::rotation::secret_field;
use super::spec::{canonical, field, text};
use super::verdict::verdict;
use super::{FleetSnapshot, RolloutVerdict};
use crate::helm::values::Values;
use crate::rancher::fleet::{ClusterState, FleetKind, FleetObject, Summary};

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
    /// Zero if the write is not known to be the only one since.
    generation: i64,
    commit: String,
}

impl StatusBeforeWrite {
    pub fn of(snapshot: &FleetSnapshot) -> Self {
        let failing = Clusters::in_state(snapshot, ClusterState::ErrApplied, |summary| summary.err_applied);
        let status = &snapshot.fleet_object.status;
        let without_absent = FleetSnapshot { absent_clusters: Vec::new(), ..snapshot.clone() };
        let problems = problems(snapshot);
        Self {
            had_good_source: !problems
                .iter()
                .any(|problem| problem.place == Place::Poll && matches!(problem.prospect, Prospect::Final(_))),
            errors: problems.iter().map(Problem::key).collect(),
            has_unnamed_errors: failing.has_unnamed,
            applying: Clusters::in_state(snapshot, ClusterState::WaitApplied, |summary| summary.wait_applied),
            was_ready: verdict(&without_absent, 0, |_| true) == RolloutVerdict::Ready,
            had_bundles: !snapshot.bundles.is_empty(),
            spec: canonical(&snapshot.fleet_object.spec),
            generation: snapshot.fleet_object.metadata.generation,
            commit: status.commit.clone(),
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
        Self { spec: Values::default(), generation: 0, commit: String::new(), applying, ..seen }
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
    /// How long an error that is on no list may last.
    patience: Duration,
    /// The time of the latest poll, as the first look after the write showed it.
    poll_at_write: Option<String>,
    /// For each error that is showing, when it appeared.
    first_seen: BTreeMap<String, Duration>,
    ready_since: Option<Duration>,
    missed_a_cluster: bool,
}

impl RolloutHistory {
    pub fn new(before: StatusBeforeWrite, min_clusters: i64, patience: Duration) -> Self {
        Self {
            before,
            min_clusters,
            patience,
            poll_at_write: None,
            first_seen: BTreeMap::new(),
            ready_since: None,
            missed_a_cluster: false,
        }
    }

    /// Whether the spec was written for this wait, and so the agents have just begun on it.
    pub fn is_of_new_spec(&self, snapshot: &FleetSnapshot) -> bool {
        self.before.generation != snapshot.fleet_object.metadata.generation
    }

    /// The verdict on a snapshot that was taken `now` after the write.
    pub fn classify(&mut self, snapshot: &FleetSnapshot, now: Duration) -> RolloutVerdict {
        let with_start = |key: String| {
            let since = self.first_seen.get(&key).copied().unwrap_or(now);
            (key, since)
        };
        self.first_seen = problems(snapshot).iter().map(Problem::key).map(with_start).collect();
        self.poll_at_write.get_or_insert_with(|| latest_poll(snapshot).to_owned());
        self.missed_a_cluster |= !snapshot.absent_clusters.is_empty();

        let is_believed = |problem: &Problem| {
            let since = self.first_seen.get(&problem.key()).copied().unwrap_or(now);
            let patience = if problem.prospect == Prospect::Unknown { self.patience } else { Duration::ZERO };
            now.saturating_sub(since) >= self.grace(problem, snapshot).max(patience)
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
            return RolloutVerdict::Pending(
                "Fleet still names the previous commit, and has yet to poll the repository".to_owned(),
            );
        }
        RolloutVerdict::Ready
    }

    /// How long `problem` must last before it is taken for an error of this spec.
    fn grace(&self, problem: &Problem, snapshot: &FleetSnapshot) -> Duration {
        let is_old = self.before.errors.contains(&problem.key());
        let is_refusal = problem.prospect == Prospect::Final(FleetFault::CredentialsRefused);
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
            // The edit of a Secret reaches a cluster apart from the Bundle.
            Place::Cluster(_)
                if is_refusal && !self.has_changed(secret_field(snapshot.fleet_object.kind), snapshot) =>
            {
                GRACE
            }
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

    /// A Job clones the branch or tag as it is, and labels its Bundles with the commit of the last poll.
    fn may_name_old_commit(&self, snapshot: &FleetSnapshot) -> bool {
        let FleetObject { kind, spec, status, .. } = &snapshot.fleet_object;
        let is_polled = *kind == FleetKind::GitRepo && field(spec, "disablePolling") != true;
        if !is_polled || snapshot.pinned_commit().is_some() || status.commit != self.before.commit {
            return false;
        }
        let has_new_source = ["repo", "branch", "revision"].into_iter().any(|name| self.has_changed(name, snapshot));
        let may_have_moved = text(spec, "revision").is_empty() && self.is_of_new_spec(snapshot);
        match latest_poll(snapshot) {
            "" => has_new_source,
            latest => {
                let has_found_another = !status.polling_commit.is_empty() && status.polling_commit != status.commit;
                (has_new_source || may_have_moved)
                    && (self.poll_at_write.as_deref() == Some(latest) || has_found_another)
            }
        }
    }
}

/// Empty on a Fleet that does not show it.
fn latest_poll(snapshot: &FleetSnapshot) -> &str {
    snapshot.fleet_object.status.last_polling_triggered.as_deref().unwrap_or_default()
}
