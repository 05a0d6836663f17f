//! The decision: from what was found to what is done. `docs/guides/recovery.md` has it as a table.

use crate::helm::record::Status;

/// What is known about a release that has records.
#[derive(Clone, Copy, Debug, Default)]
pub struct Found {
    /// Of the newest revision.
    pub status: Status,
    /// The newest revision carries this provider's marker.
    pub marked: bool,
    /// Helm may still be working on the newest revision, though no operation shows it.
    pub maybe_running: bool,
    /// Some revision is `deployed` or `superseded`.
    pub has_served: bool,
    /// It never served, and none of its objects exists.
    pub empty: bool,
    pub same_chart: bool,
    /// Whether it equals the configuration; `None` if only its hidden values could tell.
    pub equal: Option<bool>,
}

/// What the resource brings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Intent {
    /// The app is in the state, or may be adopted.
    pub entitled: bool,
    pub force_destroy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Wait,
    Install,
    /// Delete Helm's records only, and install afresh so that install hooks run.
    Reinstall,
    RefuseNotOurs,
    RefuseUninstalling,
    RefuseDiffers,
    /// Take into the state as it is.
    PickUp,
    Keep,
    Upgrade,
    /// Mark the newest revision failed, then upgrade.
    UnlockAndUpgrade,
}

/// The first matching row decides. An operation that is alive has been waited for before this.
pub fn decide(found: Option<Found>, intent: Intent) -> Decision {
    let Some(found) = found else { return Decision::Install };
    let ours = found.marked || intent.entitled;
    match found.status {
        _ if found.maybe_running => Decision::Wait,
        Status::Uninstalled => Decision::Install,
        _ if found.empty && found.same_chart => Decision::Reinstall,
        Status::Failed | Status::PendingInstall if ours && !found.has_served => Decision::Reinstall,
        _ if !ours => Decision::RefuseNotOurs,
        Status::Uninstalling if !intent.force_destroy => Decision::RefuseUninstalling,
        Status::Deployed => match (found.equal, intent.entitled) {
            (Some(true), true) => Decision::Keep,
            (Some(true), false) => Decision::PickUp,
            (Some(false), false) => Decision::RefuseDiffers,
            (Some(false), true) | (None, _) => Decision::Upgrade,
        },
        Status::Failed | Status::Superseded => Decision::Upgrade,
        _ => Decision::UnlockAndUpgrade,
    }
}

#[cfg(test)]
mod tests {
    use super::Decision::*;
    use super::*;

    const NEW: Intent = Intent { entitled: false, force_destroy: false };
    const IN_STATE: Intent = Intent { entitled: true, force_destroy: false };

    fn ours(status: Status) -> Found {
        Found { status, marked: true, has_served: true, same_chart: true, equal: Some(true), ..Found::default() }
    }

    #[test]
    fn a_run_that_may_be_alive_is_waited_for() {
        let found = Found { maybe_running: true, empty: true, ..ours(Status::PendingInstall) };
        assert_eq!(decide(Some(found), IN_STATE), Wait);
    }

    #[test]
    fn nothing_or_uninstalled_is_installed() {
        assert_eq!(decide(None, NEW), Install);
        assert_eq!(decide(Some(Found { marked: false, ..ours(Status::Uninstalled) }), NEW), Install);
    }

    #[test]
    fn an_empty_release_or_our_failed_first_install_starts_afresh() {
        let empty = Found { marked: false, has_served: false, empty: true, ..ours(Status::Uninstalling) };
        assert_eq!(decide(Some(empty), NEW), Reinstall);
        assert_eq!(decide(Some(Found { same_chart: false, ..empty }), NEW), RefuseNotOurs);
        for status in [Status::Failed, Status::PendingInstall] {
            assert_eq!(decide(Some(Found { has_served: false, ..ours(status) }), NEW), Reinstall);
        }
    }

    #[test]
    fn a_strangers_release_is_refused() {
        for status in [Status::Deployed, Status::Failed] {
            assert_eq!(decide(Some(Found { marked: false, has_served: false, ..ours(status) }), NEW), RefuseNotOurs);
        }
    }

    #[test]
    fn uninstalling_needs_force_destroy() {
        let stuck = Some(ours(Status::Uninstalling));
        assert_eq!(decide(stuck, IN_STATE), RefuseUninstalling);
        assert_eq!(decide(stuck, Intent { force_destroy: true, ..IN_STATE }), UnlockAndUpgrade);
    }

    #[test]
    fn deployed_without_state_is_picked_up_only_if_equal() {
        assert_eq!(decide(Some(ours(Status::Deployed)), NEW), PickUp);
        assert_eq!(decide(Some(Found { equal: Some(false), ..ours(Status::Deployed) }), NEW), RefuseDiffers);
    }

    #[test]
    fn deployed_is_upgraded_if_anything_differs() {
        for (equal, decision) in [(Some(true), Keep), (Some(false), Upgrade), (None, Upgrade)] {
            assert_eq!(decide(Some(Found { equal, marked: false, ..ours(Status::Deployed) }), IN_STATE), decision);
        }
    }

    #[test]
    fn failed_and_pending_are_upgraded() {
        assert_eq!(decide(Some(ours(Status::Failed)), IN_STATE), Upgrade);
        assert_eq!(decide(Some(ours(Status::PendingUpgrade)), IN_STATE), UnlockAndUpgrade);
    }
}
