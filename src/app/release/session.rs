//! One resource's work on releases, and what it shares with the other resources of the run.

use std::sync::{Arc, Mutex};

use tokio::sync::OwnedMutexGuard;

use super::{Location, Notice};
use crate::shared::{PerKey, lock};
use crate::wait::{Failure, Waiter};

/// A CRD chart in a cluster. CRDs are cluster-wide, so apps in different namespaces share one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CrdChart {
    pub cluster: String,
    pub chart: String,
}

#[derive(Default)]
struct Shared {
    releases: PerKey<Location, tokio::sync::Mutex<()>>,
    crd_charts: PerKey<CrdChart, tokio::sync::Mutex<()>>,
    /// For each CRD chart, a token of which every app that is being installed with it holds a clone.
    crd_chart_users: PerKey<CrdChart, Arc<()>>,
}

pub struct Session {
    pub waiter: Waiter,
    shared: Arc<Shared>,
    notices: Mutex<Vec<Notice>>,
    crd_charts_in_use: Mutex<Vec<Arc<()>>>,
}

impl Session {
    pub fn new(waiter: Waiter) -> Self {
        Self { shared: waiter.server.shared(), waiter, notices: Mutex::default(), crd_charts_in_use: Mutex::default() }
    }

    pub fn notice(&self, notice: impl Into<Notice>) {
        let (mut notices, notice) = (lock(&self.notices), notice.into());
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut lock(&self.notices))
    }

    /// Keeps the other resources of this run away from a release.
    pub(super) async fn lock_release(&self, at: &Location) -> Result<OwnedMutexGuard<()>, Failure> {
        let turn = self.shared.releases.get(at.clone()).lock_owned();
        self.waiter.queue(&at.gate(), "another resource is working on it", turn).await
    }

    pub(super) async fn lock_crd_chart(&self, crds: &CrdChart) -> Result<OwnedMutexGuard<()>, Failure> {
        let turn = self.shared.crd_charts.get(crds.clone()).lock_owned();
        self.waiter.queue(&format!("chart {}", crds.chart), "another resource is working on it", turn).await
    }

    /// Keeps `crds` from being uninstalled until this session ends. By then the app's own release shows the need.
    pub(super) fn use_crd_chart(&self, crds: CrdChart) {
        lock(&self.crd_charts_in_use).push(Arc::clone(&self.shared.crd_chart_users.get(crds)));
    }

    pub(super) fn is_crd_chart_in_use(&self, crds: &CrdChart) -> bool {
        Arc::strong_count(&*self.shared.crd_chart_users.get(crds.clone())) > 1
    }
}
