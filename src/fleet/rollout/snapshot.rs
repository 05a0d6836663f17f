//! One look at a Fleet object and its Bundles, and whether those Bundles come from the Fleet object's present spec.

use serde_json::Value;

use super::spec::{self, FORCE, WRITE_LABEL, canonical, field};
use super::targets::Targets;
use crate::helm::constraint::Requirement;
use crate::helm::values::{KeyPath, Values};
use crate::helm::version::Version;
use crate::rancher::fleet::{Bundle, ClusterReport, FleetKind, FleetObject, GitJob};
use crate::rancher::{ApiError, ClusterApi};

const COMMIT_LABEL: &str = "fleet.cattle.io/commit";
const VERSION: &str = "helm.version";
/// What a HelmOp copies to its Bundle as it is, apart from the chart's version.
const COPIED: [&str; 13] = [
    "correctDrift",
    "defaultNamespace",
    "dependsOn",
    "diff",
    "downstreamResources",
    "helm",
    "keepResources",
    "namespace",
    "namespaceAnnotations",
    "namespaceLabels",
    "paused",
    "rolloutStrategy",
    "valuesHash",
];

/// The Job of a GitRepo. The GitRepo itself says `Current` while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    Ended,
    NotEnded,
    Unknown,
}

impl JobState {
    pub fn among(jobs: &[GitJob], fleet_object: &FleetObject) -> Self {
        if jobs.iter().any(|job| job.holds_up(fleet_object)) { Self::NotEnded } else { Self::Ended }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub ready: i64,
    pub desired: i64,
}

#[derive(Clone, Debug)]
pub struct FleetSnapshot {
    pub fleet_object: FleetObject,
    pub job: JobState,
    pub bundles: Vec<Bundle>,
    /// The clusters that the targets name by id, and that Fleet does not know yet.
    pub absent_clusters: Vec<String>,
}

impl FleetSnapshot {
    /// Reads the rest of it, in a number of requests that does not depend on the number of clusters.
    ///
    /// The order matters: each answer is at least as new as the one whose effect it must show.
    pub async fn read(api: ClusterApi<'_>, fleet_object: FleetObject) -> Result<Self, ApiError> {
        let id = fleet_object.id();
        let absent_clusters = api.absent_from_fleet(&id.workspace, &Targets::of(&fleet_object.spec).ids()).await?;
        let job = match fleet_object.kind {
            FleetKind::HelmOp => JobState::Ended,
            FleetKind::GitRepo => api
                .git_jobs(&id.workspace)
                .await?
                .map_or(JobState::Unknown, |jobs| JobState::among(&jobs, &fleet_object)),
        };
        Ok(Self { job, absent_clusters, ..Self::read_bundles(api, fleet_object).await? })
    }

    /// Enough for the counts and the version, but not for a verdict.
    pub async fn read_bundles(api: ClusterApi<'_>, fleet_object: FleetObject) -> Result<Self, ApiError> {
        let bundles = api.bundles_of(&fleet_object.id()).await?;
        Ok(Self { fleet_object, job: JobState::Unknown, bundles, absent_clusters: Vec::new() })
    }

    /// What the Bundles say of their first unready clusters.
    pub fn reports(&self) -> impl Iterator<Item = &ClusterReport> {
        self.bundles.iter().flat_map(|bundle| &bundle.status.summary.unready)
    }

    /// Why the statuses of the Bundles say nothing about the Fleet object's present spec, if they do not.
    pub fn lag(&self) -> Option<&'static str> {
        let FleetObject { kind, metadata, status, .. } = &self.fleet_object;
        if metadata.deletion_timestamp.is_some() {
            return Some("it is being deleted");
        }
        if *kind == FleetKind::GitRepo {
            if status.observed_generation != metadata.generation {
                return Some("Fleet has not started to read the repository");
            }
            if status.git_job_status != "Current" || self.job == JobState::NotEnded {
                return Some("Fleet's Job is reading the repository");
            }
        }
        if self.bundles.is_empty() {
            return Some("Fleet has not made a Bundle");
        }
        self.bundles.iter().find_map(|bundle| {
            if bundle.metadata.deletion_timestamp.is_some() {
                Some("an earlier Bundle is being deleted")
            } else if !self.has_made(bundle) {
                Some("Fleet has not passed this change on to the Bundle")
            } else if bundle.status.observed_generation != bundle.metadata.generation {
                Some("Fleet has not started to roll out the Bundle")
            } else {
                None
            }
        })
    }

    /// Whether Fleet could be working on the present spec without any sign of it.
    pub(super) fn has_unseen_step(&self) -> bool {
        let spec = &self.fleet_object.spec;
        match self.fleet_object.kind {
            FleetKind::GitRepo => self.job == JobState::Unknown || spec::write_id(&self.fleet_object).is_none(),
            // The version that was chosen for an earlier range may fit this one too.
            FleetKind::HelmOp => {
                spec::write_id(&self.fleet_object).is_none()
                    && self.resolved().unwrap_or_default() != spec::text(spec, VERSION)
            }
        }
    }

    /// Whether `bundle` was made from the Fleet object as it is now.
    fn has_made(&self, bundle: &Bundle) -> bool {
        let label = |key: &str| bundle.metadata.labels.get(key).map(String::as_str);
        let write_id = spec::write_id(&self.fleet_object);
        if write_id.is_some() && write_id != label(WRITE_LABEL) {
            return false;
        }
        match self.fleet_object.kind {
            FleetKind::GitRepo => label(COMMIT_LABEL) == Some(&self.fleet_object.status.commit),
            FleetKind::HelmOp => {
                self.has_wanted_version(bundle) && (write_id.is_some() || is_copy(&self.fleet_object.spec, bundle))
            }
        }
    }

    fn has_wanted_version(&self, bundle: &Bundle) -> bool {
        let (wanted, found) = (spec::text(&self.fleet_object.spec, VERSION), spec::text(&bundle.spec.options, VERSION));
        // While Fleet polls, the Bundle holds the range itself between an edit and the next poll.
        let is_resolved = found.parse::<Version>().is_ok();
        wanted.is_empty() || (is_resolved && wanted.parse::<Requirement>().is_ok_and(|wanted| wanted.is_met_by(found)))
    }

    /// The Bundles of one repository can have different targets, and their statuses do not name the ready clusters.
    pub fn counts(&self) -> Counts {
        let statuses = || self.bundles.iter().map(|bundle| &bundle.status);
        let desired = statuses().map(|status| status.summary.desired_ready).max().unwrap_or(0);
        let unready = statuses()
            .map(|status| status.summary.desired_ready.saturating_sub(status.summary.healthy()).max(status.unavailable))
            .max();
        let ready = if self.lag().is_some() { 0 } else { desired.saturating_sub(unready.unwrap_or(0)).max(0) };
        Counts { ready, desired }
    }

    /// The chart's version or the commit that Fleet rolls out for the present spec, if it has got that far.
    pub fn resolved(&self) -> Option<&str> {
        let bundle = self.bundles.iter().find(|bundle| self.has_made(bundle))?;
        // Fleet can deploy a new revision and name the old commit until its next poll.
        self.pinned_commit().or_else(|| self.source_of(bundle))
    }

    /// As [`Self::resolved`], or else what the Bundles still have, as after a commit that Fleet cannot read.
    pub fn running(&self) -> Option<&str> {
        self.resolved().or_else(|| self.bundles.iter().find_map(|bundle| self.source_of(bundle)))
    }

    fn source_of<'a>(&self, bundle: &'a Bundle) -> Option<&'a str> {
        let found = match self.fleet_object.kind {
            FleetKind::HelmOp => spec::text(&bundle.spec.options, VERSION),
            FleetKind::GitRepo => bundle.metadata.labels.get(COMMIT_LABEL)?,
        };
        Some(found).filter(|found| !found.is_empty())
    }

    pub(super) fn pinned_commit(&self) -> Option<&str> {
        let is_hash = |text: &&str| text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        Some(spec::text(&self.fleet_object.spec, "revision")).filter(is_hash)
    }
}

/// For a HelmOp without the write label, such as one in a manifest.
fn is_copy(helm_op: &Values, bundle: &Bundle) -> bool {
    let comparable = |spec: &Values| {
        let mut spec = spec.clone();
        spec.remove(&KeyPath::dotted(VERSION));
        canonical(&spec)
    };
    let force = |spec: &Values| field(spec, FORCE).as_i64().unwrap_or(0);
    let (wanted, found) = (comparable(helm_op), comparable(&bundle.spec.options));
    COPIED.iter().all(|name| field(&wanted, name) == field(&found, name))
        && force(helm_op) == force(&bundle.spec.options)
        && is_within(field(&wanted, "labels"), &serde_json::json!(bundle.metadata.labels))
        // Fleet names each target, and fills in the chart where a target has Helm options.
        && is_within(field(&wanted, "targets"), field(&found, "targets"))
}

fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Null, _) => true,
        (Value::Object(members), _) => members.iter().all(|(key, member)| match key.as_str() {
            "clusterSelector" | "values" => *member == whole[key],
            _ => is_within(member, &whole[key]),
        }),
        (Value::Array(part), Value::Array(whole)) => {
            part.len() == whole.len() && part.iter().zip(whole).all(|(part, whole)| is_within(part, whole))
        }
        _ => part == whole,
    }
}
