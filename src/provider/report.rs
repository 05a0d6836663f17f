//! Typed failures and notices as diagnostics: a summary for each, and the attribute that it is about.

use std::borrow::Cow;
use std::fmt::Display;

use tf_provider::Diagnostics;

use crate::objects::ownership::{self, Refusal, held};
use crate::objects::wait::Unhealthy;
use crate::plugin::Report;
use crate::readiness::fleet::FleetFault;
use crate::readiness::{Failure, Fault, Obstacle, Warning};
use crate::release::{Error, Notice};

const ITEMS_SHOWN: usize = 30;

pub trait Headline: Display {
    /// The attribute and the summary.
    fn headline(&self) -> (&'static str, Cow<'static, str>);
}

pub trait Explain<T> {
    /// Reports the error, if there is one.
    fn explain(self, diags: &mut Diagnostics) -> Option<T>;
}

impl<T, E: Headline> Explain<T> for Result<T, E> {
    fn explain(self, diags: &mut Diagnostics) -> Option<T> {
        self.map_err(|error| diags.fail(error.headline().0, &error.headline().1, error)).ok()
    }
}

pub fn warn(diags: &mut Diagnostics, warnings: impl IntoIterator<Item = impl Headline>) {
    warnings.into_iter().for_each(|warning| diags.warn(warning.headline().0, &warning.headline().1, warning));
}

/// One indented line for each item, which the CLIs do not wrap.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut lines: Vec<_> = items.into_iter().map(|item| format!("\n  {item}")).collect();
    if lines.len() > ITEMS_SHOWN {
        let more = lines.split_off(ITEMS_SHOWN).len();
        lines.push(format!("\n  and {more} more"));
    }
    lines.concat()
}

/// The end of a destroy. A cluster that is proven deleted has taken its objects along.
pub fn destroyed(diags: &mut Diagnostics, result: Result<(), Error>) -> Option<()> {
    match result {
        Err(Error::Wait(Failure::UnknownCluster(_))) => Some(()),
        Err(Error::Wait(Failure::TimedOut(report))) if report.obstacle == Obstacle::Cluster => {
            let advice = "If the cluster is gone for good, remove the resource with `state rm`.";
            diags.fail("", "Timed out", format!("{report}\n\n{advice}"));
            None
        }
        other => other.explain(diags),
    }
}

impl Headline for Failure {
    fn headline(&self) -> (&'static str, Cow<'static, str>) {
        let (attribute, summary) = match self {
            Self::TimedOut(report) if report.obstacle == Obstacle::Rights => ("", "Permission denied"),
            Self::TimedOut(_) => ("", "Timed out"),
            Self::Interrupted(_) => ("", "Interrupted"),
            Self::TokenRefused(_) => ("", "Token refused"),
            Self::Untrusted(_) => ("", "Certificate not trusted"),
            Self::UnknownCluster(_) | Self::ClusterName { .. } => ("cluster_id", "Unknown cluster"),
            Self::UnknownProject { .. } => ("project_id", "Unknown project"),
            Self::Rejected(_) => ("", "Request failed"),
            Self::CatalogMissing { .. } => ("repo_name", "Catalog not found"),
            Self::RepoDisabled(_) => ("repo_name", "Catalog is disabled"),
            Self::Download { fault, .. } | Self::Archive { fault, .. } => ("", fault_headline(*fault)),
            Self::IndexTooLarge { .. } => ("", "Catalog index is too large"),
            Self::IndexOfOtherKind(_) => ("", "Catalog keeps its old index"),
            Self::IndexDisagrees { .. } => ("chart_version", "Index and chart disagree"),
            Self::MayNotListClusters(_) => ("name", "Token may not list clusters"),
            Self::NeedsPrime(_) => ("value", "Feature needs Rancher Prime"),
            Self::ChartMissing { .. } => ("chart_name", "Chart not found"),
            Self::VersionMissing { .. } => ("chart_version", "Chart version not found"),
            Self::Incompatible { .. } => ("chart_name", "Chart does not fit this cluster"),
            Self::OutOfScope(_) => ("", "Token is scoped to a cluster"),
            Self::FeatureLocked { .. } => ("value", "Feature is locked"),
            Self::WouldBreakRancher { .. } => ("", "Rancher would not start again"),
            Self::Fleet { fault, .. } => fleet_headline(*fault),
        };
        (attribute, summary.into())
    }
}

fn fault_headline(fault: Fault) -> &'static str {
    match fault {
        Fault::CredentialsRefused | Fault::ProbablyCredentials => "Catalog credentials refused",
        Fault::NoSuchBranchOrTag => "Branch or tag not found",
        Fault::Misconfigured => "Catalog settings do not work",
        Fault::RateLimited => "Registry limits requests",
        Fault::Unavailable => "Repository is not available",
    }
}

fn fleet_headline(fault: FleetFault) -> (&'static str, &'static str) {
    match fault {
        FleetFault::NoHelmOps => ("", "Fleet has no HelmOps"),
        FleetFault::OtherWorkspace => ("targets", "Cluster is in another workspace"),
        FleetFault::CredentialsRefused => ("", "Fleet's credentials refused"),
        FleetFault::SourceNotFound => ("", "Fleet cannot find the source"),
        FleetFault::SpecRefused => ("", "Fleet refused the settings"),
        FleetFault::JobFailed => ("", "Fleet cannot read the repository"),
        FleetFault::HelmFailed => ("", "Rollout failed"),
    }
}

impl Headline for Warning {
    fn headline(&self) -> (&'static str, Cow<'static, str>) {
        match self {
            Self::OldIndex { .. } => ("", "Catalog index may be out of date".into()),
        }
    }
}

impl Headline for Error {
    fn headline(&self) -> (&'static str, Cow<'static, str>) {
        let (attribute, summary) = match self {
            Self::Wait(failure) | Self::Unfinished { failure, .. } => return failure.headline(),
            Self::Refused(refusal) => return refusal.headline(),
            Self::Unhealthy(unhealthy) => return unhealthy.headline(),
            Self::UnreadableManifest { .. } => ("wait_for_objects", "Manifest cannot be read"),
            Self::NotRestored { .. } => ("", "Objects not restored"),
            Self::ChangedSincePlan { .. } => ("", "Release changed since the plan"),
            Self::MissingOwnCrd { .. } => ("", "Upgrade needs a new CRD"),
            Self::CrdRefused { .. } | Self::Archive { .. } => ("upgrade_crds", "CRD not applied"),
            Self::TooLate { .. } => ("", "Timed out"),
            Self::TooLarge { .. } => ("", "Chart and values are too large"),
            Self::NothingToKeep { .. } => ("", "No installed value to keep"),
            Self::AppMissing { .. } => ("", "Release has no App"),
            Self::Internal => ("", "Internal error"),
            Self::Helm { .. } | Self::Uninstall { .. } | Self::NoGoodRevision => ("", "Helm failed"),
            Self::MissingPrerequisite { .. } => ("", "Helm lacks a prerequisite"),
            Self::NeverRan { .. } => ("", "Helm did not finish"),
            Self::Uninstalling { .. } | Self::CannotRepair { .. } => ("", "Release is stuck"),
            Self::FixedElsewhere { .. } => ("chart_name", "Chart fixes its names"),
            Self::ForceAndOwnership(_) => ("force_upgrade", "Conflicting options"),
        };
        (attribute, summary.into())
    }
}

impl Headline for Unhealthy {
    fn headline(&self) -> (&'static str, Cow<'static, str>) {
        match self {
            Self::Failed { .. } => ("", "Objects are not ready".into()),
            Self::Wait { failure, .. } => failure.headline(),
        }
    }
}

impl Headline for Notice {
    fn headline(&self) -> (&'static str, Cow<'static, str>) {
        let (attribute, summary) = match self {
            Self::FixedNames(_) => ("name", "Chart fixes its names"),
            Self::Reinstalled(_) | Self::Unlocked(..) => ("", "Release repaired"),
            Self::MayBeUntracked(_) => ("", "Repair cut short"),
            Self::Ownership(notice) => return notice.headline(),
            Self::RegistryNotSent(..) => ("values", "Registry not given to the chart"),
            Self::RemovedKinds(..) => ("", "Removed kinds corrected"),
            Self::NotMoved(_) => ("name", "Release keeps its names"),
            Self::Unfinished(_) => ("", "Operation not finished"),
            Self::DriftNotChecked(..) => ("repair_drift", "Drift not checked"),
            Self::Cancelled(..) => ("", "Operation cancelled"),
            Self::MarksRefused(_) => ("", "Holders not recorded"),
            Self::CompanionUpgraded(..) => ("", "CRD chart upgraded"),
            Self::NoSecrets(_) => ("", "Token may not read Secrets"),
            Self::Ignored { argument, .. } => (*argument, "Option is ignored"),
            Self::NoRegistry => ("", "Default registry unknown"),
            Self::OtherProject { .. } => ("project_id", "Namespace is not in this project"),
            Self::RolledBack(..) | Self::Removed(_) => ("atomic", "Failure undone"),
            Self::NotUndone(..) => ("atomic", "Failure not undone"),
            Self::HooksSkipped(_) => ("", "Hooks skipped"),
            Self::UninstalledWithErrors(..) => ("", "Uninstalled with errors"),
            Self::CompanionKept(..) => ("", "CRD chart kept"),
        };
        (attribute, summary.into())
    }
}

impl Headline for Refusal {
    fn headline(&self) -> (&'static str, Cow<'static, str>) {
        match self {
            Self::Exists { subject, .. } => ("", format!("{} already exists", subject.title()).into()),
            Self::HeldByAnother(subject) => ("", format!("{} is held by another resource", subject.title()).into()),
        }
    }
}

impl Headline for held::Error {
    fn headline(&self) -> (&'static str, Cow<'static, str>) {
        match self {
            Self::Wait(failure) => failure.headline(),
            Self::Refused(refusal) => refusal.headline(),
        }
    }
}

impl Headline for ownership::Notice {
    fn headline(&self) -> (&'static str, Cow<'static, str>) {
        let (subject, predicate) = match self {
            Self::PickedUp(subject) | Self::Found(subject) => (subject, "picked up"),
            Self::Shared(subject) => (subject, "is shared"),
            Self::NotHeld(subject) => (subject, "is no longer held"),
            Self::ImportedFromResource(subject) => (subject, "may be in another state"),
            Self::Left(subject, _) => (subject, "left in place"),
        };
        ("", format!("{} {predicate}", subject.title()).into())
    }
}
