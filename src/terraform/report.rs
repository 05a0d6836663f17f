//! Typed failures and notices as diagnostics: a summary for each, and the attribute that it is about.

use tf_provider::Diagnostics;

use crate::app::release::{Error, Notice};
use crate::catalog::index::download::Fault;
use crate::fleet::rollout::installed::FleetFault;
use crate::kube::wait::Unhealthy;
use crate::plugin::{Headline, Report, headline};
use crate::rancher::server_version::IgnoredOption;
use crate::wait::{Failure, Obstacle, Warning};

pub use crate::plugin::{Reportable, list};

pub trait Explain<T> {
    /// Reports the error, if there is one.
    fn explain(self, diags: &mut Diagnostics) -> Option<T>;
}

impl<T, E: Reportable> Explain<T> for Result<T, E> {
    fn explain(self, diags: &mut Diagnostics) -> Option<T> {
        self.map_err(|error| fail(diags, error)).ok()
    }
}

pub fn fail(diags: &mut Diagnostics, error: impl Reportable) {
    diags.fail(error.headline(), error);
}

pub fn warn(diags: &mut Diagnostics, warnings: impl IntoIterator<Item = impl Reportable>) {
    warnings.into_iter().for_each(|warning| diags.warn(warning.headline(), warning));
}

/// Ends a destroy that met `failure`. `Some` if the cluster is proven deleted, and so has taken its objects along.
pub fn end_destroy(diags: &mut Diagnostics, failure: Failure) -> Option<()> {
    match &failure {
        Failure::UnknownCluster(_) => return Some(()),
        Failure::TimedOut(report) if report.obstacle == Obstacle::Cluster => {
            let advice = "If the cluster no longer exists, remove the resource with `state rm`.";
            diags.fail(failure.headline(), format!("{report}\n\n{advice}"));
        }
        _ => fail(diags, failure),
    }
    None
}

impl Reportable for Failure {
    fn headline(&self) -> Headline {
        match self {
            Self::TimedOut(report) if report.obstacle == Obstacle::Rights => headline!("Permission denied"),
            Self::TimedOut(_) => headline!("Timed out"),
            Self::Interrupted(_) => headline!("Interrupted"),
            Self::TokenRefused(_) => headline!("Token refused"),
            Self::Untrusted(_) => headline!("Certificate not trusted"),
            Self::UnknownCluster(_) | Self::ClusterName { .. } => headline!("Unknown cluster").on("cluster_id"),
            Self::UnknownProject { .. } => headline!("Unknown project").on("project_id"),
            Self::Rejected(_) => headline!("Request failed"),
            Self::NotStored { .. } => headline!("Change does not stay"),
            Self::Cause(cause) => cause.headline(),
            Self::CatalogMissing { .. } => headline!("Catalog not found").on("repo_name"),
            Self::RepoDisabled(_) => headline!("Catalog is disabled").on("repo_name"),
            Self::Download { fault, .. } | Self::Archive { fault, .. } => fault_headline(*fault),
            Self::IndexTooLarge { .. } => headline!("Catalog index is too large"),
            Self::IndexOfOtherKind(_) => headline!("Catalog keeps its old index"),
            Self::IndexDisagrees { .. } => headline!("Index and chart disagree").on("chart_version"),
            Self::MayNotListClusters(_) => headline!("Token may not list clusters"),
            Self::NeedsPrime(_) => headline!("Feature needs Rancher Prime").on("value"),
            Self::ChartMissing { .. } => headline!("Chart not found").on("chart_name"),
            Self::VersionMissing { .. } => headline!("Chart version not found").on("chart_version"),
            Self::Incompatible { .. } => headline!("Chart does not fit this cluster").on("chart_name"),
            Self::OutOfScope(_) => headline!("Token is scoped to a cluster"),
            Self::FeatureLocked { .. } => headline!("Feature is locked").on("value"),
            Self::WouldBreakRancher { .. } => headline!("Rancher would not start again"),
            Self::Fleet { fault, .. } => fleet_headline(*fault),
        }
    }
}

fn fault_headline(fault: Fault) -> Headline {
    match fault {
        Fault::CredentialsRefused | Fault::ProbablyCredentials => headline!("Catalog credentials refused"),
        Fault::NoSuchBranchOrTag => headline!("Branch or tag not found"),
        Fault::Misconfigured => headline!("Catalog settings do not work"),
        Fault::RateLimited => headline!("Registry limits requests"),
        Fault::Unavailable => headline!("Repository is not available"),
    }
}

fn fleet_headline(fault: FleetFault) -> Headline {
    match fault {
        FleetFault::NoHelmOps => headline!("Fleet has no HelmOps"),
        FleetFault::OtherWorkspace => headline!("Cluster is in another workspace").on("targets"),
        FleetFault::CredentialsRefused => headline!("Fleet's credentials refused"),
        FleetFault::SourceNotFound => headline!("Fleet cannot find the source"),
        FleetFault::SpecRefused => headline!("Fleet refused the settings"),
        FleetFault::JobFailed => headline!("Fleet cannot read the repository"),
        FleetFault::HelmFailed => headline!("Rollout failed"),
    }
}

impl Reportable for Warning {
    fn headline(&self) -> Headline {
        match self {
            Self::OldIndex { .. } => headline!("Catalog index may be out of date"),
        }
    }
}

impl Reportable for Error {
    fn headline(&self) -> Headline {
        match self {
            Self::Wait(failure) | Self::Unfinished { failure, .. } => failure.headline(),
            Self::Unhealthy(unhealthy) => unhealthy.headline(),
            Self::UnreadableManifest { .. } => headline!("Manifest cannot be read").on("wait_for_objects"),
            Self::NotRestored { .. } => headline!("Objects not restored"),
            Self::ChangedSincePlan { .. } => headline!("Release changed since the plan"),
            Self::MissingOwnCrd { .. } => headline!("Upgrade needs a new CRD"),
            Self::CrdRefused { .. } | Self::Archive { .. } => headline!("CRD not applied").on("upgrade_crds"),
            Self::TooLate { .. } => headline!("Timed out"),
            Self::TooLarge { .. } => headline!("Chart and values are too large"),
            Self::NothingToKeep { .. } => headline!("No installed value to keep"),
            Self::AppMissing { .. } => headline!("Release has no App"),
            Self::Internal => headline!("Internal error"),
            Self::Helm { .. } | Self::Uninstall { .. } | Self::NoGoodRevision => headline!("Helm failed"),
            Self::MissingPrerequisite { .. } => headline!("Helm lacks a prerequisite"),
            Self::NeverRan { .. } => headline!("Helm did not finish"),
            Self::Uninstalling { .. } | Self::CannotRepair { .. } => headline!("Release is stuck"),
            Self::FixedElsewhere { .. } => headline!("Chart forces its own names").on("chart_name"),
            Self::ForceAndOwnership(_) => headline!("Conflicting options").on("force_upgrade"),
        }
    }
}

impl Reportable for Unhealthy {
    fn headline(&self) -> Headline {
        match self {
            Self::Failed { .. } => headline!("Objects are not ready"),
            Self::Wait { failure, .. } => failure.headline(),
        }
    }
}

impl Reportable for Notice {
    fn headline(&self) -> Headline {
        match self {
            Self::FixedNames(_) => headline!("Chart forces its own names").on("name"),
            Self::Reinstalled(_) | Self::Unlocked(..) => headline!("Release repaired"),
            Self::MayBeUntracked(_) => headline!("Repair was interrupted"),
            Self::Ownership(notice) => notice.headline(),
            Self::Data(notice) => notice.headline(),
            Self::RegistryNotSent(..) => headline!("Registry not given to the chart").on("values"),
            Self::RemovedKinds(..) => headline!("Removed kinds corrected"),
            Self::NotMoved(_) => headline!("Release keeps its names").on("name"),
            Self::Unfinished(_) => headline!("Operation not finished"),
            Self::DriftNotChecked(..) => headline!("Drift not checked").on("repair_drift"),
            Self::Cancelled(..) => headline!("Operation cancelled"),
            Self::MarksRefused(_) => headline!("Holders not recorded"),
            Self::CompanionUpgraded(..) => headline!("CRD chart upgraded"),
            Self::NoSecrets(_) => headline!("Token may not read Secrets"),
            Self::Ignored(option) => option.headline(),
            Self::NoRegistry => headline!("Default registry unknown"),
            Self::OtherProject { .. } => headline!("Namespace is not in this project").on("project_id"),
            Self::RolledBack(..) | Self::Removed(_) => headline!("Failure undone").on("atomic"),
            Self::NotUndone(..) => headline!("Failure not undone").on("atomic"),
            Self::JobGone(_) => headline!("Result of a Job is not known").on("wait_for_objects"),
            Self::HooksSkipped(_) => headline!("Hooks skipped"),
            Self::UninstalledWithErrors(..) => headline!("Uninstalled with errors"),
            Self::CompanionKept(..) => headline!("CRD chart kept"),
        }
    }
}

impl Reportable for IgnoredOption {
    fn headline(&self) -> Headline {
        headline!("Option is ignored").on(self.argument)
    }
}
