//! What can go wrong with a release, and what the user should hear of even when nothing did.

use super::ReleaseId;
use super::dropped::{self, DroppedField};
use crate::app::runner::Sizes;
use crate::helm::archive::ArchiveError;
use crate::helm::placeholders::KEPT;
use crate::helm::values::KeyPaths;
use crate::kube::drift::Refused;
use crate::kube::wait::Unhealthy;
use crate::object::ObjectRef;
use crate::plugin::{Headline, Reportable, headline, list};
use crate::wait::Failure;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Wait(#[from] Failure),
    #[error(
        "{failure}\n\nHelm has not been stopped, and may still finish in the cluster. The next apply waits for it or \
         stops it, and then brings the release to the configuration.{waiting_for}"
    )]
    Unfinished { failure: Failure, waiting_for: String },
    #[error(
        "Waiting has used up nearly all of the time for {release}, so Helm was not started and nothing was changed. Apply \
         again, or increase {setting}."
    )]
    TooLate { release: ReleaseId, setting: &'static str },
    #[error("Helm failed on {release}:\n\n{log}")]
    Helm { release: ReleaseId, log: String },
    #[error(transparent)]
    Unhealthy(#[from] Box<Unhealthy>),
    #[error(
        "The manifest of {release} cannot be read, so its objects cannot be waited for. Remove `wait_for_objects`."
    )]
    UnreadableManifest { release: ReleaseId },
    #[error(
        "The cluster refused to restore these objects of {release}:\n{}\n\nIf a field cannot be changed back, put its new \
         value in `values`, name it in `drift_ignore`, or delete the object and apply again.",
        refused.iter().map(|refused| format!("\n  {refused}")).collect::<String>()
    )]
    NotRestored { release: ReleaseId, refused: Vec<Refused> },
    #[error(
        "{release} was deployed when the plan was made, and is not now. Nothing was changed. Plan and apply again."
    )]
    ChangedSincePlan { release: ReleaseId },
    #[error(
        "The upgrade of {release} needs {} from the chart's `crds/` folder, which Helm reads only for a first install. Set \
         `upgrade_crds = true`, and the provider applies that folder before each upgrade.",
        crds.join(", ")
    )]
    MissingOwnCrd { release: ReleaseId, crds: Vec<String> },
    #[error(
        "The cluster does not know these fields, so it has dropped them from the objects of {release}:\n{}\n\n{}",
        list(fields),
        dropped::advice(fields)
    )]
    UnknownFields { release: ReleaseId, fields: Vec<DroppedField> },
    #[error("The cluster refused a file of the chart's `crds/` folder, so {release} was not upgraded.\n\n{refused}")]
    CrdRefused { release: ReleaseId, refused: Box<Refused> },
    #[error("The provider cannot read the `crds/` folder of the chart {chart}: {error}.")]
    Archive { chart: String, error: ArchiveError },
    #[error("{wait}\n\nHelm's last run on {release} said:\n\n{log}")]
    MissingPrerequisite { release: ReleaseId, wait: String, log: String },
    #[error("Helm was started {attempts} times for {release} and never finished. The last time, {why}.")]
    NeverRan { release: ReleaseId, attempts: u32, why: &'static str },
    #[error(
        "Rancher passes the chart and its values to Helm in one Secret, whose limit is 1024 KiB. For {release}, the chart's \
         archive has {} KiB and the values have {} KiB. So the provider has to run Helm itself. {why}",
        sizes.chart.div_ceil(1024), sizes.values.div_ceil(1024)
    )]
    TooLarge { release: ReleaseId, sizes: Sizes, why: String },
    #[error(
        "A Helm on this machine keeps {release} in Secrets, and the token may not read Secrets in that namespace. Give its \
         user that right, or leave out the arguments that need a local Helm."
    )]
    LocalNeedsSecrets { release: ReleaseId },
    #[error(
        "The values say `{KEPT}` at these keys, but {release} has no value there, has never worked, is being replaced, or \
         hides its values from this token: {}.\n\nHelm cannot be started. Give the real values, or remove the keys.",
        paths.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    )]
    NothingToKeep { release: ReleaseId, paths: KeyPaths },
    #[error("A test of {release} has failed:\n\n{log}")]
    Test { release: ReleaseId, log: String },
    #[error("The catalog no longer has the chart {chart}, so only a local Helm can go back to it. {why}")]
    Withdrawn { chart: String, why: String },
    #[error("The provider cannot read an earlier revision that worked.")]
    NoGoodRevision,
    #[error(
        "Rancher has no App for {release}, but the release's objects are still there. This happens after someone deletes \
         Helm's newest record. The token may not read Secrets, so it sees the release only through the App.\n\nAsk an \
         administrator to run this, which makes Rancher publish the App again:\n\n    kubectl annotate secret \
         --namespace {} --selector owner=helm,name={},status=deployed --overwrite republish=1",
        release.namespace, release.name
    )]
    AppMissing { release: ReleaseId },
    #[error(
        "{release} is stuck in `uninstalling`. Either a pre-delete hook has failed, or a Helm outside Rancher has not \
         finished. Such hooks often protect data. Correct what makes the hook fail, and destroy again. Or, when no Helm is \
         running, set `force_destroy = true`: an apply then restores the release, and a destroy skips the hook."
    )]
    Uninstalling { release: ReleaseId },
    /// `hook` is the one that failed, if that was the cause.
    #[error("Helm could not uninstall {release}:\n\n{log}{}", hook.as_deref().map(hook_advice).unwrap_or_default())]
    Uninstall { release: ReleaseId, log: String, hook: Option<String> },
    #[error(
        "{release} is stuck in `{status}`. To repair it, apply with a token that may read and write Secrets in its \
         namespace."
    )]
    CannotRepair { release: ReleaseId, status: &'static str },
    #[error(
        "The chart {chart:?} must be installed as {fixed}, but this release is {release}. To reinstall it there, apply with \
         `-replace` for this resource."
    )]
    FixedElsewhere { release: ReleaseId, chart: String, fixed: Box<ReleaseId> },
    #[error("Helm 4, which Rancher {0} runs, cannot combine `force_upgrade` with `take_ownership`. Set only one.")]
    ForceAndOwnership(String),
    #[error("A step did not fit the state of the release. This is a bug in the rancherapps provider.")]
    Internal,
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
            Self::UnknownFields { .. } => headline!("Cluster does not know a field"),
            Self::TooLate { .. } => headline!("Timed out"),
            Self::TooLarge { .. } => headline!("Chart and values are too large"),
            Self::Test { .. } => headline!("Test failed"),
            Self::LocalNeedsSecrets { .. } | Self::Withdrawn { .. } => headline!("Helm cannot be run on this machine"),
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

fn hook_advice(hook: &str) -> String {
    format!(
        "\n\nThe hook {hook} failed. Hooks that run on deletion often protect data. To skip them, apply \
         `force_destroy = true` (after `untaint`, if the resource is tainted) and destroy again."
    )
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Notice {
    #[error(
        "A new pod of {0} is stuck, but the token may not delete the pod in which Rancher runs Helm. So Helm went on \
         waiting. With `local_helm = true`, `fail_after` needs no such right."
    )]
    CannotStop(ReleaseId),
    #[error(
        "An earlier apply had left Helm waiting for the objects of {0}. That run was stopped, since this one changes them."
    )]
    Replaced(ReleaseId),
    #[error(
        "The catalog cannot give the chart of {0}. Revision {1} has that chart and the configured values, so Helm rolls back to it."
    )]
    WentBack(ReleaseId, u32),
    #[error(
        "The earlier chart forced its own names on the release, and Helm cannot move a release. So the new chart was \
         installed at {0} too. To install it at the configured `name` and `namespace`, use `-replace`."
    )]
    NotMoved(ReleaseId),
    #[error(
        "An earlier apply started work on {0} and did not see it end, so the release may not be as the state shows \
         it. The next apply waits for that work, and then brings the release to the configuration."
    )]
    Unfinished(ReleaseId),
    #[error(
        "The values of {0} set `global` to null, and the chart's schema refuses the values that Rancher adds there. So \
         the chart was not told of the registry {1}. Set the chart's own value for the registry, and use \
         `inject_globals = false` in place of the null."
    )]
    RegistryNotSent(ReleaseId, String),
    #[error(
        "Helm's record of {0} had kinds that this cluster no longer serves, so Helm could neither upgrade nor uninstall \
         it. The record was corrected: {1}. No object was changed by this."
    )]
    RemovedKinds(ReleaseId, String),
    #[error("Objects of {0} could not be compared with the release, so their drift is neither shown nor repaired. {1}")]
    DriftNotChecked(ReleaseId, String),
    #[error(
        "The chart of {release} sets fields that the cluster does not know, so the cluster has dropped them:\n{}\n\nThey do \
         not come from your values. If the chart needs them, tell its authors.",
        list(fields)
    )]
    UnknownFields { release: ReleaseId, fields: Vec<DroppedField> },
    #[error("Helm's log for {0} cannot be read, so the provider could not check that the cluster knows every field.")]
    FieldsNotChecked(ReleaseId),
    #[error("An operation on {0} was cancelled before Helm ran, because {1}.")]
    Cancelled(ReleaseId, String),
    #[error(
        "The provider could not write the Secret that records which resources manage {0}. The token, a quota or an \
         admission policy does not allow it. Until it can, the release cannot be shared, and an interrupted operation may be \
         missing from the next plan."
    )]
    MarksRefused(ReleaseId),
    #[error(
        "The chart {1} needs a newer version of {0}, so that release was upgraded although a resource of its own holds \
         it. Raise `chart_version` in that resource too, or its next apply will downgrade the CRDs."
    )]
    CrdChartUpgraded(ReleaseId, String),
    #[error(
        "The chart prints a secret value in the notes of {0}, and the provider could not mask it in Helm's record. \
         Read-only members of the project can read it in Rancher. Give the token the right to update Secrets in that \
         namespace, and change the secret."
    )]
    NotesShowSecret(ReleaseId),
    #[error(
        "{0} is paused, has a partition, or has the strategy OnDelete, so Kubernetes keeps its pods for now. To restart \
         them, resume the rollout or delete them."
    )]
    PodsStay(ObjectRef),
    #[error(
        "A failed revision has changed {0}, and the provider could not undo that: {1}\n\nCorrect the object by hand."
    )]
    LeftoverStays(ObjectRef, String),
    #[error("This chart of Rancher's forces its own name or namespace, so the release is {0}.")]
    FixedNames(ReleaseId),
    #[error(
        "An earlier install of {0} never completed. Helm's records of it were deleted, so that it could be installed \
         again."
    )]
    Reinstalled(ReleaseId),
    #[error(
        "Helm may have no record of the objects of {0} now. They keep running, and the next install takes them over."
    )]
    MayBeUntracked(ReleaseId),
    #[error(
        "The newest revision of {0} was stuck in `{1}` with no Helm running. It was marked failed, so that Helm can upgrade it."
    )]
    Unlocked(ReleaseId, &'static str),
    #[error(
        "The token may not read Secrets in the namespace of {0}, where Helm keeps its records. So a plan may not show \
         changes to its values, a stuck release cannot be repaired, and `atomic` may be unable to roll back."
    )]
    NoSecrets(ReleaseId),
    #[error(
        "The token may not read Rancher's settings, so charts get no default registry. If the cluster needs one, set \
         `system_default_registry`."
    )]
    NoRegistry,
    #[error("The namespace {namespace} already exists in {found}. It is not moved to {wanted}.")]
    OtherProject { namespace: String, found: String, wanted: String },
    #[error("Because of `atomic`, {0} was rolled back to the chart and values of its last good revision.")]
    RolledBack(ReleaseId),
    #[error("Because of `atomic`, the failed install of {0} was removed.")]
    Removed(ReleaseId),
    #[error("`atomic` could not undo the failure of {0}: {1}")]
    NotUndone(ReleaseId, String),
    #[error(
        "{0} removed itself before this apply, so the provider cannot tell whether it succeeded. Helm runs it again at \
         the next upgrade."
    )]
    JobGone(ObjectRef),
    #[error("{0} was uninstalled without its hooks, because they failed.")]
    HooksSkipped(ReleaseId),
    #[error("{0} is uninstalled, but Helm reported:\n\n{1}")]
    UninstalledWithErrors(ReleaseId, String),
    #[error("`delete_crd_charts` left {0} installed: {1}.")]
    CrdChartKept(ReleaseId, String),
}

impl Reportable for Notice {
    fn headline(&self) -> Headline {
        match self {
            Self::LeftoverStays(..) => headline!("Change of a failed revision stays"),
            Self::PodsStay(_) => headline!("Pods were not restarted").on("restart_on"),
            Self::NotesShowSecret(_) => headline!("Notes show a secret"),
            Self::FixedNames(_) => headline!("Chart forces its own names").on("name"),
            Self::Reinstalled(_) | Self::Unlocked(..) => headline!("Release repaired"),
            Self::MayBeUntracked(_) => headline!("Repair was interrupted"),
            Self::RegistryNotSent(..) => headline!("Registry not given to the chart").on("values"),
            Self::RemovedKinds(..) => headline!("Removed kinds corrected"),
            Self::NotMoved(_) => headline!("Release keeps its names").on("name"),
            Self::Unfinished(_) => headline!("Operation not finished"),
            Self::DriftNotChecked(..) => headline!("Drift not checked").on("repair_drift"),
            Self::UnknownFields { .. } => headline!("Chart sets an unknown field"),
            Self::FieldsNotChecked(_) => headline!("Fields not checked"),
            Self::CannotStop(_) => headline!("Helm could not be stopped").on("fail_after"),
            Self::WentBack(..) => headline!("Rollback instead of an upgrade"),
            Self::Replaced(_) => headline!("Earlier Helm run stopped"),
            Self::Cancelled(..) => headline!("Operation cancelled"),
            Self::MarksRefused(_) => headline!("Holders not recorded"),
            Self::CrdChartUpgraded(..) => headline!("CRD chart upgraded"),
            Self::NoSecrets(_) => headline!("Token may not read Secrets"),
            Self::NoRegistry => headline!("Default registry unknown"),
            Self::OtherProject { .. } => headline!("Namespace is not in this project").on("project_id"),
            Self::RolledBack(..) => headline!("Upgrade was rolled back").on("atomic"),
            Self::Removed(_) => headline!("Failed install was removed").on("atomic"),
            Self::NotUndone(..) => headline!("Rollback failed").on("atomic"),
            Self::JobGone(_) => headline!("Result of a Job is not known").on("wait_for_objects"),
            Self::HooksSkipped(_) => headline!("Hooks skipped"),
            Self::UninstalledWithErrors(..) => headline!("Uninstalled with errors"),
            Self::CrdChartKept(..) => headline!("CRD chart kept"),
        }
    }
}
