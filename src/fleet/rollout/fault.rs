//! The ways in which Fleet fails for good.

use crate::plugin::{Headline, Reportable, headline};
use crate::wait::{Cause, Failure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FleetFault {
    NoHelmOps,
    OtherWorkspace,
    CredentialsRefused,
    CertificateUntrusted,
    HostKeyUnknown,
    SourceNotFound,
    RevisionNotFetched,
    SpecRefused,
    /// The Job that clones could not reach the git server.
    RepositoryAway,
    RepositoryUnreadable,
    HelmFailed,
    Immutable,
    /// A Job of the release.
    JobFailed,
    BlockedByEdit,
    ValuesNotResettable,
    OldValuesInGit,
    /// An error that is on no list has lasted.
    Unchanging,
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
            Self::CertificateUntrusted => {
                "Give Fleet the certificate of the repository's CA. For git, set `caBundle` in `extra_spec`. For a chart, \
                 put it under `cacerts` into a Secret, and name that as `helmSecretName` in `extra_spec`."
            }
            Self::HostKeyUnknown => {
                "Set `ssh_known_hosts` to the key of the git server. The command `ssh-keyscan HOST` prints it."
            }
            Self::SourceNotFound => {
                "Check the repository's address, and the names of the chart, version, branch or revision. A private \
                 repository can give this answer when the credentials are missing."
            }
            Self::RevisionNotFetched => {
                "Fleet says this when it cannot fetch `git_revision`. Set it to a tag that exists, or to a commit's whole \
                 hash of 40 characters. A hash works only if the git server allows it to be fetched, so prefer a tag."
            }
            Self::SpecRefused => "Correct the setting that the message names, and apply again.",
            Self::RepositoryAway => {
                "The provider had Fleet try again for the provider's `timeout`. Check `git_repo`, and that Rancher's \
                 cluster can reach the git server."
            }
            Self::RepositoryUnreadable => "Check `paths` and the `fleet.yaml` files, and apply again.",
            Self::HelmFailed => {
                "Fleet does not roll back. Correct the chart or its values, or go back to the earlier configuration, \
                 and apply again."
            }
            Self::Immutable => {
                "Kubernetes does not allow this change to an existing object. Go back to the earlier value, or give the \
                 object a new name. If it is a Job, you can also delete it on each cluster and apply again."
            }
            Self::JobFailed => {
                "A Job cannot be changed, and does not run a second time. Correct the cause, delete the Job on each \
                 cluster where it failed, and apply again."
            }
            Self::BlockedByEdit => {
                "Fleet's Helm refuses to change a field that someone else has edited, and reports that only in the log of \
                 its agent. The provider gets past this by itself if its token may read and update the Secrets in the \
                 release's namespace on that cluster. Apply again with such a token, for example that of a cluster \
                 owner. Do not set `helm.force`, which fails if the chart has a claim."
            }
            Self::ValuesNotResettable => {
                "Helm keeps a release's old values unless it gets at least one new value. So the provider sent \
                 `global: {}`, which this chart's schema refuses. Set one of the chart's own values in `values`, even if \
                 only to its default, and apply again."
            }
            Self::OldValuesInGit => {
                "Helm keeps a release's old values unless it gets at least one new value. In the `fleet.yaml` of each such \
                 Bundle, set one value under `helm.values`, such as `global: {}` or one of the chart's defaults. Then \
                 apply again with that commit."
            }
            Self::Unchanging => {
                "This error has stayed the same for the provider's `timeout`, and Fleet keeps trying. Correct its cause and \
                 apply again. If it only needs more time, increase `timeout`."
            }
        }
    }

    pub fn with(self, message: impl Into<String>) -> Failure {
        FleetError { fault: self, message: message.into() }.into()
    }

    pub fn of(failure: &Failure) -> Option<Self> {
        failure.cause::<FleetError>().map(|error| error.fault)
    }
}

impl Cause for FleetError {}

impl Reportable for FleetError {
    fn headline(&self) -> Headline {
        use FleetFault::*;
        match self.fault {
            NoHelmOps => headline!("Fleet has no HelmOps"),
            OtherWorkspace => headline!("Cluster is in another workspace").on("targets"),
            CredentialsRefused => headline!("Fleet's credentials refused"),
            CertificateUntrusted | HostKeyUnknown => headline!("Fleet does not trust the repository"),
            SourceNotFound | RevisionNotFetched => headline!("Fleet cannot find the source"),
            SpecRefused => headline!("Fleet refused the settings"),
            RepositoryAway | RepositoryUnreadable => headline!("Fleet cannot read the repository"),
            HelmFailed | Immutable | JobFailed | Unchanging => headline!("Rollout failed"),
            BlockedByEdit => headline!("An edit blocks the rollout"),
            ValuesNotResettable | OldValuesInGit => headline!("Old values are still in use"),
        }
    }
}
