//! Typed failures and notices as diagnostics: a summary for each, and the attribute that it is about.

use tf_provider::Diagnostics;

use crate::plugin::Report;
use crate::readiness::Failure;
use crate::release::{Error, Notice};

pub trait Headline: std::fmt::Display {
    /// The attribute and the summary.
    fn headline(&self) -> (&'static str, &'static str);
}

pub trait Explain<T> {
    /// Reports the error, if there is one.
    fn explain(self, diags: &mut Diagnostics) -> Option<T>;
}

impl<T, E: Headline> Explain<T> for Result<T, E> {
    fn explain(self, diags: &mut Diagnostics) -> Option<T> {
        self.map_err(|error| diags.fail(error.headline().0, error.headline().1, error)).ok()
    }
}

pub fn warn(diags: &mut Diagnostics, warnings: impl IntoIterator<Item = impl Headline>) {
    warnings.into_iter().for_each(|warning| diags.warn(warning.headline().0, warning.headline().1, warning));
}

/// The end of a destroy. A cluster that is proven deleted has taken its objects along.
pub fn destroyed(diags: &mut Diagnostics, result: Result<(), Error>) -> Option<()> {
    match result {
        Err(Error::Gate(Failure::UnknownCluster(_))) => Some(()),
        Err(Error::Gate(Failure::TimedOut(standstill))) => {
            let advice = "If the cluster is gone for good, remove the resource with `state rm`.";
            diags.fail("", "Timed out", format!("{standstill}\n\n{advice}"));
            None
        }
        other => other.explain(diags),
    }
}

impl Headline for Failure {
    fn headline(&self) -> (&'static str, &'static str) {
        match self {
            Self::TimedOut(_) => ("", "Timed out"),
            Self::Interrupted(_) => ("", "Interrupted"),
            Self::TokenRefused(_) => ("", "Token refused"),
            Self::Untrusted(_) => ("", "Certificate not trusted"),
            Self::UnknownCluster(_) | Self::ClusterName { .. } => ("cluster_id", "Unknown cluster"),
            Self::Rejected(_) => ("", "Request failed"),
            Self::RepoDisabled(_) => ("repo_name", "Catalog is disabled"),
            Self::ChartMissing { .. } => ("chart_name", "Chart not found"),
            Self::VersionMissing { .. } => ("chart_version", "Chart version not found"),
            Self::Incompatible { .. } => ("chart_name", "Chart does not fit this cluster"),
            Self::OutOfScope(_) => ("", "Token is scoped to a cluster"),
            Self::FeatureLocked { .. } => ("value", "Feature is locked"),
            Self::WouldBreakRancher { .. } => ("", "Rancher would not start again"),
        }
    }
}

impl Headline for Error {
    fn headline(&self) -> (&'static str, &'static str) {
        match self {
            Self::Gate(failure) => failure.headline(),
            Self::Helm { .. } | Self::Uninstall { .. } => ("", "Helm failed"),
            Self::Lacking { .. } => ("", "Helm lacks a prerequisite"),
            Self::NeverRan { .. } => ("", "Helm did not finish"),
            Self::NotOurs { .. } | Self::Differs { .. } => ("name", "Release already exists"),
            Self::Uninstalling { .. } | Self::CannotRepair { .. } => ("", "Release is stuck"),
            Self::Contested { .. } => ("", "Two resources for one release"),
            Self::FixedElsewhere { .. } => ("chart_name", "Chart fixes its names"),
            Self::ForceAndOwnership(_) => ("force_upgrade", "Conflicting options"),
        }
    }
}

impl Headline for Notice {
    fn headline(&self) -> (&'static str, &'static str) {
        match self {
            Self::FixedNames(_) => ("name", "Chart fixes its names"),
            Self::Reinstalled(_) | Self::Unlocked(..) => ("", "Release repaired"),
            Self::MayBeUntracked(_) => ("", "Repair cut short"),
            Self::PickedUp(_) => ("", "Release picked up"),
            Self::NoSecrets(_) => ("", "Token may not read Secrets"),
            Self::Ignored { argument, .. } => (argument, "Option is ignored"),
            Self::NoRegistry => ("", "Default registry unknown"),
            Self::OtherProject { .. } => ("project_id", "Namespace is not in this project"),
            Self::RolledBack(..) | Self::Removed(_) => ("atomic", "Failure undone"),
            Self::NotUndone(..) => ("atomic", "Failure not undone"),
            Self::HooksSkipped(_) => ("", "Hooks skipped"),
            Self::UninstalledWithErrors(..) => ("", "Uninstalled with errors"),
            Self::OwnedByAnother(_) => ("", "Release left installed"),
            Self::CompanionKept(..) => ("", "CRD chart kept"),
        }
    }
}
