//! What every way to run Helm provides.

use async_trait::async_trait;

use crate::rancher::ApiError;
use crate::rancher::action::Action;
use crate::rancher::server_version::ServerVersion;
use crate::wait::{Failure, Probe, Waiter};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RunnerKind {
    #[default]
    Pod,
    Local,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    /// Its Helm can upgrade over an `uninstalled` record.
    pub upgrades_uninstalled: bool,
    /// It uninstalls what Rancher's App shows, as the service account that the App names.
    pub uninstalls_through_app: bool,
}

/// One run of Helm that has begun.
#[derive(Clone)]
pub struct HelmProcess {
    pub namespace: String,
    pub id: String,
}

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub chart: usize,
    pub values: usize,
}

pub enum Start {
    Started(HelmProcess),
    /// There was no clear answer, so something may have started.
    Unclear(ApiError),
    /// Only where [`Capabilities::uninstalls_through_app`].
    AppMissing,
    /// The chart and the values cannot be passed to Helm.
    TooLarge(Sizes),
}

/// What is known of a start that was unclear.
pub enum Search {
    Found(HelmProcess),
    /// Something is being set up that may turn out to be it.
    Undecided,
    NoTrace,
}

/// What a run has left behind.
#[derive(Clone, Default)]
pub struct Output {
    pub log: Option<String>,
    /// It began, and ended before Helm could say anything. Otherwise a run without a verdict was removed.
    pub has_died: bool,
    /// If it has failed, that may be only because the cluster was out of reach.
    pub has_lost_connection: bool,
}

#[async_trait]
pub trait Runner: Send + Sync {
    fn capabilities(&self, server: &ServerVersion) -> Capabilities;

    /// Whether Helm has ended whenever [`Self::follow`] returns, even with an error.
    fn ends_with_provider(&self) -> bool {
        false
    }

    /// One try. After an error, nothing has started.
    async fn start(&self, waiter: &Waiter, action: &Action<'_>) -> Probe<Start>;

    async fn search(&self, waiter: &Waiter, namespace: &str, marker: &str) -> Probe<Search>;

    /// Waits for the end. Returns how the run ended, if it is known to have ended with an error.
    async fn follow(
        &self,
        waiter: &Waiter,
        process: &HelmProcess,
        waiting_for: String,
    ) -> Result<Option<String>, Failure>;

    /// Stops a running Helm, whose revision may then stay pending. Tells whether the token may.
    async fn stop(&self, waiter: &Waiter, process: &HelmProcess) -> Result<bool, Failure>;

    async fn output(&self, waiter: &Waiter, process: &HelmProcess) -> Result<Output, Failure>;
}
