//! The errors in Fleet's statuses, and what is known of each.
//!
//! Fleet retries nearly everything, and healthy writes show errors too. No list of its final errors is complete, so an
//! error that is on no list is given some time, and only one that is known to pass is given all of it.

use super::fault::FleetFault;
use super::lagging::describe_objects;
use super::{FleetSnapshot, spec, values};
use crate::kube::credentials;
use crate::rancher::fleet::{Bundle, ClusterReport, ClusterState, FleetKind, FleetObject};
use crate::rancher::kube::Conditions;

const PASSING: [&str; 8] = [
    // An agent can hear of a deployment before its content, and shows this until Helm has ended.
    "contents.fleet.cattle.io \"",
    "dependent bundle(s) are not ready",
    "hash mismatch between secret and bundledeployment",
    "this is likely temporary",
    "has not been synced in time",
    "status code 429",
    "status code: 429",
    "error code: 429",
];
/// What a server that is starting can cause, and a wrong address too.
const NETWORK: [&str; 11] = [
    "dial tcp",
    "connection refused",
    "connection reset",
    "no such host",
    "i/o timeout",
    "handshake timeout",
    "deadline exceeded",
    ": EOF",
    "status code 5",
    "status code: 5",
    "error code: 5",
];
/// The first entry that fits decides.
const FINAL: [(FleetFault, &[&str]); 8] = [
    (FleetFault::HostKeyUnknown, &["knownhosts: key", "strict host key checks are enforced"]),
    (FleetFault::CertificateUntrusted, &["x509:"]),
    (FleetFault::RevisionNotFetched, &["unlinkat //workspace", "failed to reset clone dir"]),
    (
        FleetFault::CredentialsRefused,
        &[
            "error code: 401",
            "error code: 403",
            "status code 401",
            "status code 403",
            "unexpected status 401",
            "unexpected status 403",
            "authentication required",
            "authorization failed",
            "unable to authenticate",
        ],
    ),
    (
        FleetFault::SourceNotFound,
        &[
            "no chart name found",
            "no chart version found",
            "could not find tag matching constraint",
            "error code: 404",
            "unexpected status 404",
            "repository not found",
            "commit not found for",
        ],
    ),
    (FleetFault::Immutable, &["is immutable", "Forbidden: updates to"]),
    (
        FleetFault::HelmFailed,
        &[
            "execution error at",
            "parse error at",
            "executing \"",
            SCHEMA,
            "invalid ownership metadata",
            "invalid cluster scoped object",
            " is invalid: ",
            "failed to create typed patch object",
            "error while running post render",
        ],
    ),
    (
        FleetFault::SpecRefused,
        &[
            "helm options invalid",
            "disallowed",
            "targetNamespace denied",
            "a non-helmops bundle already exists",
            "targeting error:",
            "invalid maxUnavailable",
            "failed to update partitions",
        ],
    ),
];
const SCHEMA: &str = "don't meet the specifications of the schema";
/// Helm has waited and given up. These can end with a text of [`NETWORK`].
const HELM_WAITS: [&str; 4] = ["failed pre-install", "failed post-install", "hooks failed", "not ready. status:"];
/// What a cluster's API server or webhook says while it starts, whatever Helm has made of it.
const CLUSTER_STARTING: [&str; 1] = ["failed calling webhook"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// The Fleet object's acceptance, or a Bundle's own condition.
    Controller,
    /// A poll of the repository. Polls run at any time, apart from changes of the spec.
    Poll,
    /// The Job of the Fleet object's present generation.
    Job,
    /// The name of a Fleet Cluster.
    Cluster(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prospect {
    Passes,
    /// It counts as final once it has stayed the same for the provider's `timeout`.
    Unknown,
    Final(FleetFault),
}

impl Prospect {
    fn of(text: &str) -> Self {
        let says = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        if says(&PASSING) {
            Self::Passes
        } else if says(&HELM_WAITS) && !says(&CLUSTER_STARTING) {
            Self::Final(FleetFault::HelmFailed)
        } else if says(&NETWORK) || says(&CLUSTER_STARTING) {
            Self::Unknown
        } else {
            FINAL.iter().find(|(_, signs)| says(signs)).map_or(Self::Unknown, |(fault, _)| Self::Final(*fault))
        }
    }

    /// For an error after which Fleet does not try again.
    fn or_final(self, otherwise: FleetFault) -> Self {
        if matches!(self, Self::Final(_)) { self } else { Self::Final(otherwise) }
    }

    /// The fault to fail with, once the error has had its time.
    pub fn fault(self) -> Option<FleetFault> {
        match self {
            Self::Passes => None,
            Self::Unknown => Some(FleetFault::Unchanging),
            Self::Final(fault) => Some(fault),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub place: Place,
    /// As Fleet wrote it. Print it only through [`super::quotation::printable`].
    pub text: String,
    pub prospect: Prospect,
}

impl Problem {
    /// Stays the same over Fleet's retries, whose errors name other ports and addresses.
    pub fn key(&self) -> String {
        match self.prospect {
            Prospect::Final(_) => self.text.clone(),
            Prospect::Passes | Prospect::Unknown => self.text.replace(|letter: char| letter.is_ascii_digit(), ""),
        }
    }
}

fn message<'a>(conditions: &'a Conditions, name: &str, status: &str) -> Option<&'a str> {
    let condition = conditions.get(name).filter(|condition| condition.status == status)?;
    Some(condition.message.as_str()).filter(|message| !message.is_empty())
}

/// Every error that the snapshot shows, in the order in which Fleet's steps would meet them.
pub fn problems(snapshot: &FleetSnapshot) -> Vec<Problem> {
    let FleetSnapshot { fleet_object, bundles, .. } = snapshot;
    of_object(fleet_object)
        .chain(of_job(fleet_object))
        .chain(bundles.iter().filter_map(|bundle| of_bundle(bundle, fleet_object)))
        .chain(snapshot.reports().filter_map(|report| of_cluster(report, fleet_object)))
        .collect()
}

fn of_object(fleet_object: &FleetObject) -> impl Iterator<Item = Problem> {
    let conditions = [("Accepted", Place::Controller), ("GitPolling", Place::Poll), ("Polled", Place::Poll)];
    conditions.into_iter().filter_map(|(name, place)| {
        let text = message(&fleet_object.status.conditions, name, "False")?;
        Some(Problem { place, text: text.to_owned(), prospect: Prospect::of(text) })
    })
}

fn of_job(fleet_object: &FleetObject) -> Option<Problem> {
    let FleetObject { kind, metadata, status, .. } = fleet_object;
    let is_current = *kind == FleetKind::GitRepo && status.observed_generation == metadata.generation;
    (is_current && status.git_job_status == "Failed").then(|| {
        let text = message(&status.conditions, "Stalled", "True").unwrap_or("Fleet gives no reason");
        let is_outage = NETWORK.iter().chain(&PASSING).any(|sign| text.contains(sign));
        let otherwise = if is_outage { FleetFault::RepositoryAway } else { FleetFault::RepositoryUnreadable };
        Problem { place: Place::Job, text: text.to_owned(), prospect: Prospect::of(text).or_final(otherwise) }
    })
}

fn of_bundle(bundle: &Bundle, fleet_object: &FleetObject) -> Option<Problem> {
    let text = message(&bundle.status.conditions, "Ready", "False")?;
    // A message such as `NotReady(2) [Cluster ...]` only repeats what the clusters report.
    if text.split_once('(').is_some_and(|(state, _)| state.chars().all(char::is_alphabetic)) {
        return None;
    }
    let prospect = match spec::text(&fleet_object.spec, "pollingInterval") {
        _ if !text.starts_with("chart version cannot be deployed") => Prospect::of(text),
        "" | "0s" => Prospect::Final(FleetFault::SpecRefused),
        _ => Prospect::Passes,
    };
    Some(Problem { place: Place::Controller, text: text.to_owned(), prospect })
}

/// An agent can hear of a deployment before it has its copy of the provider's Secret.
fn awaits_credentials(text: &str) -> bool {
    text.contains(&format!("secrets \"{}", credentials::NAME_PREFIX)) && text.contains("\" not found")
}

fn of_cluster(report: &ClusterReport, fleet_object: &FleetObject) -> Option<Problem> {
    let problem =
        |text: String, prospect| Problem { place: Place::Cluster(report.cluster().to_owned()), text, prospect };
    let text = report.message.as_str();
    // Before Fleet 0.16 a Bundle repeats the report on the previous spec, and the Fleet object's counts do not.
    let is_present = fleet_object.status.summary.not_ready > 0;
    let mut given_up = report.unready_objects.iter().filter(|object| object.summary.error).peekable();
    let prospect = match report.state {
        ClusterState::NotReady if text.starts_with("not installed") && is_present => {
            Prospect::of(text).or_final(FleetFault::HelmFailed)
        }
        ClusterState::NotReady if text.is_empty() && is_present && given_up.peek().is_some() => {
            let has_job = given_up.clone().any(|object| object.reference().is("batch", "Job"));
            let prospect = if has_job { Prospect::Final(FleetFault::JobFailed) } else { Prospect::Unknown };
            return Some(problem(describe_objects(given_up), prospect));
        }
        ClusterState::Modified if report.lost_objects().next().is_some() => {
            return Some(problem(describe_objects(report.lost_objects()), Prospect::Unknown));
        }
        _ if text.is_empty() => return None,
        ClusterState::ErrApplied
            if text.contains(SCHEMA) && text.contains("global") && values::is_reset(&fleet_object.spec) =>
        {
            Prospect::Final(FleetFault::ValuesNotResettable)
        }
        ClusterState::ErrApplied if awaits_credentials(text) => Prospect::Passes,
        ClusterState::ErrApplied => Prospect::of(text),
        _ => Prospect::Passes,
    };
    Some(problem(text.to_owned(), prospect))
}
