//! What can go wrong with a release, and what the user should hear of even when nothing did.

use super::Location;
use crate::rancher::server_version::{ServerVersion, Since};
use crate::readiness::Failure;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Gate(#[from] Failure),
    #[error("Helm failed on {at}:\n\n{log}")]
    Helm { at: Location, log: String },
    #[error("{wait}\n\nHelm's last run on {at} said:\n\n{log}")]
    Lacking { at: Location, wait: String, log: String },
    #[error("Helm was started {attempts} times for {at} and never ran to its end. The last time, {why}.")]
    NeverRan { at: Location, attempts: u32, why: &'static str },
    #[error(
        "The release exists ({found}) and was not installed by this provider. Nothing was changed. Import it with \
         the id \"{at}\", or set `adopt_existing = true` to upgrade it to this configuration."
    )]
    NotOurs { at: Location, found: String },
    #[error(
        "The release is already deployed ({found}) but differs from this configuration, and is not in this \
         resource's state. Nothing was changed. If the resource was renamed, add a `moved` block. Otherwise import \
         it with the id \"{at}\", or set `adopt_existing = true`."
    )]
    Differs { at: Location, found: String },
    #[error(
        "{at} is stuck in `uninstalling`: a pre-delete hook failed, and such hooks often guard data. Remove what \
         stops the hook and destroy again. Or set `force_destroy = true`: an apply then restores the release, and a \
         destroy skips the hook."
    )]
    Uninstalling { at: Location },
    #[error(
        "Helm could not uninstall {at}:\n\n{log}\n\nHooks that run on deletion often guard data. To skip them, apply \
         `force_destroy = true` (after `untaint`, if the resource is tainted) and destroy again."
    )]
    Uninstall { at: Location, log: String },
    #[error(
        "{at} is stuck in `{status}`. Repairing it needs a token that may read and write Secrets in its namespace."
    )]
    CannotRepair { at: Location, status: &'static str },
    #[error(
        "Another resource in this run is for the same release, {at}, and could not take it over. It was left \
         installed. If the resource was renamed, add a `moved` block."
    )]
    Contested { at: Location },
    #[error(
        "The chart {chart:?} must be installed as {fixed}, but this release is {at}. Replace the resource (-replace)."
    )]
    FixedElsewhere { at: Location, chart: String, fixed: Location },
    #[error("Helm 4, which Rancher {0} runs, cannot combine `force_upgrade` with `take_ownership`. Set only one.")]
    ForceAndOwnership(String),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Notice {
    #[error("This chart is certified by Rancher and fixes its name or namespace, so the release is {0}.")]
    FixedNames(Location),
    #[error(
        "An earlier install of {0} never completed. Helm's records of it were deleted so that it could be installed afresh."
    )]
    Reinstalled(Location),
    #[error(
        "Helm may have no record of the objects of {0} now. They keep running, and the next install takes them over."
    )]
    MayBeUntracked(Location),
    #[error("The newest revision of {0} was stuck in `{1}` with no Helm running. It was marked failed and upgraded.")]
    Unlocked(Location, &'static str),
    #[error("{0} was already deployed as configured, probably by an apply that was cut short. It is now in the state.")]
    PickedUp(Location),
    #[error(
        "The token may not read Secrets where {0} is, so Helm's records are out of reach. Changes to its values may \
         go unseen, a stuck release cannot be repaired, and `atomic` may be unable to roll back."
    )]
    NoSecrets(Location),
    #[error("`{argument}` needs Rancher {since} or later. This server runs {server} and ignores it.")]
    Ignored { argument: &'static str, since: Since, server: String },
    #[error(
        "The token may not read Rancher's settings, so charts get no default registry. If the cluster needs one, set \
         `system_default_registry`."
    )]
    NoRegistry,
    #[error("The namespace {namespace} already exists in {found}. It is not moved to {wanted}.")]
    OtherProject { namespace: String, found: String, wanted: String },
    #[error("Because of `atomic`, {0} was rolled back to the chart and values of revision {1}.")]
    RolledBack(Location, u32),
    #[error("Because of `atomic`, the failed install of {0} was removed.")]
    Removed(Location),
    #[error("`atomic` could not undo the failure of {0}: {1}")]
    NotUndone(Location, String),
    #[error("{0} was uninstalled without its hooks, which could not pass.")]
    HooksSkipped(Location),
    #[error("{0} is uninstalled, but Helm reported:\n\n{1}")]
    UninstalledWithErrors(Location, String),
    #[error("{0} now belongs to another resource, so it was left installed and only removed from this one's state.")]
    OwnedByAnother(Location),
    #[error("`delete_crd_charts` left {0} installed: {1}.")]
    CompanionKept(Location, String),
}

impl Notice {
    /// For each option, given as its argument, whether it is set and its first release, that `server` is too old for.
    pub fn for_ignored<const N: usize>(options: [(&'static str, bool, Since); N], server: &ServerVersion) -> Vec<Self> {
        let ignored = options.into_iter().filter(|(_, set, since)| *set && !server.has(*since));
        ignored.map(|(argument, _, since)| Self::Ignored { argument, since, server: server.to_string() }).collect()
    }
}
