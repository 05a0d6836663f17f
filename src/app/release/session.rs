//! One resource's work on releases, and what it shares with the other resources of the run.

use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::app::runner::local::LocalRunner;
use crate::app::runner::{Capabilities, PodRunner, Runner, RunnerKind};
use crate::ownership::ObjectName;
use crate::ownership::lock::lock_object;
use crate::shared::{PerKey, lock};
use crate::wait::{Failure, Waiter};

/// A CRD chart in a cluster. CRDs are cluster-wide, so apps in different namespaces share one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CrdChartId {
    pub cluster: String,
    pub chart: String,
}

#[derive(Default)]
struct Shared {
    /// By cluster.
    operations: PerKey<String, Semaphore>,
    /// For each CRD chart, a token of which every app that is being installed with it holds a clone.
    crd_chart_users: PerKey<CrdChartId, Arc<()>>,
}

pub struct Session {
    pub waiter: Waiter,
    pub(super) local: LocalRunner,
    shared: Arc<Shared>,
    crd_charts_in_use: Mutex<Vec<Arc<()>>>,
}

impl Session {
    pub fn new(waiter: Waiter, helm_binary: &str) -> Self {
        let local = LocalRunner::new(helm_binary);
        Self { local, shared: waiter.server.shared(), waiter, crd_charts_in_use: Mutex::default() }
    }

    pub(super) fn runner(&self, kind: RunnerKind) -> &dyn Runner {
        match kind {
            RunnerKind::Pod => &PodRunner,
            RunnerKind::Local => &self.local,
        }
    }

    pub(super) async fn capabilities(&self, kind: RunnerKind) -> Result<Capabilities, Failure> {
        Ok(self.runner(kind).capabilities(&self.waiter.settings().await?.version))
    }

    /// One of the cluster's `max_operations_per_cluster` places.
    pub(super) async fn operation_slot(&self) -> Result<Option<OwnedSemaphorePermit>, Failure> {
        let places = self.waiter.server.limits.operations_per_cluster.min(Semaphore::MAX_PERMITS);
        let slots = self.shared.operations.get_or(self.waiter.api().id.to_owned(), || Semaphore::new(places));
        let why = "as many operations are running as `max_operations_per_cluster` allows";
        self.waiter.queue("its turn to run Helm", why, async { slots.acquire_owned().await.ok() }).await
    }

    pub(super) async fn lock_crd_chart(&self, crds: &CrdChartId) -> Result<OwnedMutexGuard<()>, Failure> {
        lock_object(&self.waiter, &ObjectName { kind: "chart", id: format!("{}.{}", crds.cluster, crds.chart) }).await
    }

    /// Keeps `crds` from being uninstalled until this session ends. By then the app's own release shows the need.
    pub(super) fn use_crd_chart(&self, crds: CrdChartId) {
        lock(&self.crd_charts_in_use).push(Arc::clone(&self.shared.crd_chart_users.get(crds)));
    }

    pub(super) fn is_crd_chart_in_use(&self, crds: &CrdChartId) -> bool {
        Arc::strong_count(&*self.shared.crd_chart_users.get(crds.clone())) > 1
    }
}
