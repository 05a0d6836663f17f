//! The errors in Fleet's statuses, and which of them no retry will mend.
//!
//! Fleet retries nearly everything, and healthy writes show errors too. So only the texts named here are final.

use super::fault::FleetFault;
use super::{FleetSnapshot, spec};
use crate::rancher::fleet::{Bundle, ClusterReport, ClusterState, FleetKind, FleetObject};
use crate::rancher::kube::Conditions;

const NETWORK: [&str; 8] = [
    "dial tcp",
    "connection refused",
    "connection reset",
    "no such host",
    "i/o timeout",
    "handshake timeout",
    "deadline exceeded",
    "EOF",
];
const BUSY_REGISTRY: [&str; 2] = ["status code 429", "status code 5"];
const CREDENTIALS: [&str; 8] = [
    "error code: 401",
    "error code: 403",
    "status code 401",
    "status code 403",
    "authentication required",
    "authorization failed",
    "unable to authenticate",
    "knownhosts: key",
];
const NOT_FOUND: [&str; 6] = [
    "no chart name found",
    "no chart version found",
    "could not find tag matching constraint",
    "error code: 404",
    "repository not found",
    "commit not found for",
];
const REFUSED: [&str; 3] = ["helm options invalid", "disallowed", "a non-helmops bundle already exists"];
const HELM: [&str; 9] = [
    "execution error at",
    "parse error at",
    "executing \"",
    "don't meet the specifications of the schema",
    "invalid ownership metadata",
    "invalid cluster scoped object",
    "failed pre-install",
    "failed post-install",
    "hooks failed",
];
/// Each starts a quoted object, patch or web page.
const QUOTATIONS: [&str; 4] = ["{\"", "{\\\"", "map[", "<html"];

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

#[derive(Clone, Debug)]
pub struct Problem {
    pub place: Place,
    /// As Fleet wrote it. Print it only through [`printable`].
    pub text: String,
    /// `None` if it may pass.
    pub fault: Option<FleetFault>,
}

fn says(text: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| text.contains(sign))
}

/// A message up to the first object that it quotes. Fleet and Helm mask nothing, not even a Secret's data.
pub fn printable(text: &str) -> String {
    let cut = QUOTATIONS.iter().filter_map(|start| text.find(start)).min();
    let words = text[..cut.unwrap_or(text.len())].split_whitespace();
    words.chain(cut.map(|_| "(the rest is left out)")).collect::<Vec<_>>().join(" ")
}

fn message<'a>(conditions: &'a Conditions, name: &str, status: &str) -> Option<&'a str> {
    let condition = conditions.get(name).filter(|condition| condition.status == status)?;
    Some(condition.message.as_str()).filter(|message| !message.is_empty())
}

/// Every error that the snapshot shows, in the order in which Fleet's steps would meet them.
pub fn problems(snapshot: &FleetSnapshot) -> Vec<Problem> {
    let FleetSnapshot { fleet_object, bundles, .. } = snapshot;
    let on_clusters = bundles.iter().flat_map(|bundle| &bundle.status.summary.unready);
    of_object(fleet_object)
        .chain(of_job(fleet_object))
        .chain(bundles.iter().filter_map(|bundle| of_bundle(bundle, fleet_object)))
        .chain(on_clusters.filter_map(|report| of_cluster(report, fleet_object)))
        .collect()
}

fn of_object(fleet_object: &FleetObject) -> impl Iterator<Item = Problem> {
    let conditions = [("Accepted", Place::Controller), ("GitPolling", Place::Poll), ("Polled", Place::Poll)];
    conditions.into_iter().filter_map(|(name, place)| {
        let text = message(&fleet_object.status.conditions, name, "False")?;
        let fault = if says(text, &NETWORK) || says(text, &BUSY_REGISTRY) {
            None
        } else if says(text, &CREDENTIALS) {
            Some(FleetFault::CredentialsRefused)
        } else if says(text, &NOT_FOUND) {
            Some(FleetFault::SourceNotFound)
        } else {
            says(text, &REFUSED).then_some(FleetFault::SpecRefused)
        };
        Some(Problem { place, text: text.to_owned(), fault })
    })
}

fn of_job(fleet_object: &FleetObject) -> Option<Problem> {
    let FleetObject { kind, metadata, status, .. } = fleet_object;
    let is_current = *kind == FleetKind::GitRepo && status.observed_generation == metadata.generation;
    (is_current && status.git_job_status == "Failed").then(|| {
        let text = message(&status.conditions, "Stalled", "True").unwrap_or("Fleet gives no reason");
        let fault = if says(text, &CREDENTIALS) { FleetFault::CredentialsRefused } else { FleetFault::JobFailed };
        Problem { place: Place::Job, text: text.to_owned(), fault: Some(fault) }
    })
}

/// The other messages of a Bundle's `Ready` only repeat what its clusters report.
fn of_bundle(bundle: &Bundle, fleet_object: &FleetObject) -> Option<Problem> {
    let text = message(&bundle.status.conditions, "Ready", "False")?;
    let may_pass = if text.starts_with("targeting error:") {
        text.contains("hash mismatch between secret and bundledeployment")
    } else if text.starts_with("chart version cannot be deployed") {
        !matches!(spec::text(&fleet_object.spec, "pollingInterval"), "" | "0s")
    } else {
        return None;
    };
    Some(Problem {
        place: Place::Controller,
        text: text.to_owned(),
        fault: (!may_pass).then_some(FleetFault::SpecRefused),
    })
}

fn of_cluster(report: &ClusterReport, fleet_object: &FleetObject) -> Option<Problem> {
    let text = report.message.as_str();
    let has_timed_out = text.contains("not ready. status:") && text.contains("context deadline exceeded");
    let fault = match report.state {
        // Before Fleet 0.16 a Bundle repeats this from the previous spec, and the Fleet object's counts do not.
        ClusterState::NotReady if text.starts_with("not installed") => {
            (fleet_object.status.summary.not_ready > 0).then_some(FleetFault::HelmFailed)
        }
        ClusterState::ErrApplied if says(text, &HELM) || has_timed_out => Some(FleetFault::HelmFailed),
        ClusterState::ErrApplied => says(text, &CREDENTIALS).then_some(FleetFault::CredentialsRefused),
        _ if text.is_empty() => return None,
        _ => None,
    };
    Some(Problem { place: Place::Cluster(report.cluster().to_owned()), text: text.to_owned(), fault })
}
