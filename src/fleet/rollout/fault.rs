//! The ways in which Fleet fails for good.

use crate::plugin::{Headline, Reportable, headline};
use crate::wait::{Cause, Failure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FleetFault {
    NoHelmOps,
    OtherWorkspace,
    CredentialsRefused,
    SourceNotFound,
    SpecRefused,
    JobFailed,
    HelmFailed,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}\n\n{}", fault.advice())]
pub struct FleetError {
    fault: FleetFault,
    message: String,
}

impl FleetFault {
    fn advice(self) -> &'static str {
        match self {
            Self::NoHelmOps => "Upgrade Rancher, or put the chart into git and use `rancherapps_fleet_repo`.",
            Self::OtherWorkspace => "Take the cluster out of `targets`, and use a second resource for that workspace.",
            Self::CredentialsRefused => "Correct the credentials, and change `credentials_wo_version` to send them.",
            Self::SourceNotFound => {
                "Check the repository's address, and the names of the chart, version, branch or revision. A private \
                 repository can give this answer when the credentials are missing."
            }
            Self::SpecRefused => "Correct the setting that the message names, and apply again.",
            Self::JobFailed => "Check `paths`, `git_revision` and the `fleet.yaml` files, and apply again.",
            Self::HelmFailed => {
                "Fleet does not roll back. Correct the chart or its values, or go back to the earlier configuration, \
                 and apply again."
            }
        }
    }

    pub fn with(self, message: impl Into<String>) -> Failure {
        FleetError { fault: self, message: message.into() }.into()
    }
}

impl Cause for FleetError {}

impl Reportable for FleetError {
    fn headline(&self) -> Headline {
        match self.fault {
            FleetFault::NoHelmOps => headline!("Fleet has no HelmOps"),
            FleetFault::OtherWorkspace => headline!("Cluster is in another workspace").on("targets"),
            FleetFault::CredentialsRefused => headline!("Fleet's credentials refused"),
            FleetFault::SourceNotFound => headline!("Fleet cannot find the source"),
            FleetFault::SpecRefused => headline!("Fleet refused the settings"),
            FleetFault::JobFailed => headline!("Fleet cannot read the repository"),
            FleetFault::HelmFailed => headline!("Rollout failed"),
        }
    }
}
