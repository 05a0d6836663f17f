//! The gate behind `rancherapps_cluster_sync`.

use std::time::Duration;

use crate::catalog::index::repository::{self, Accept};
use crate::kube::prerequisites::{Prerequisites, Unmet, Unreachable};
use crate::object::ObjectRef;
use crate::rancher::kube::timestamp;
use crate::rancher::management::FleetAgent;
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::wait::{Failure, NotReady, Pending, Probe, Waiter};

/// Between the checks that `state_confirm` asks for, as in rancher2.
const CONFIRM_INTERVAL: Duration = Duration::from_secs(5);

/// Fleet's agents check in every 15 minutes.
const MISSED_CHECK_INS: Duration = Duration::from_secs(35 * 60);

pub struct Goal {
    pub confirmations: i64,
    pub catalogs: bool,
    pub fleet_agent: bool,
    pub ready_nodes: usize,
    pub prerequisites: Prerequisites,
}

impl Goal {
    /// Waits until everything holds at once, as many times in a row as asked.
    pub async fn wait(&self, waiter: &Waiter) -> Result<(), Failure> {
        let mut wait = waiter.wait_for(format!("cluster {}", waiter.api().id));
        let mut streak = 0;
        loop {
            // A closed gate skips the probe, and so ends the streak too.
            let earlier = std::mem::take(&mut streak);
            let confirm = async {
                self.probe(waiter).await?;
                streak = earlier + 1;
                if streak >= self.confirmations {
                    return Ok(());
                }
                Pending::expected(format!("ready {streak} of {} times in a row", self.confirmations))
                    .after(CONFIRM_INTERVAL)
                    .not_ready()
            };
            if wait.step(confirm).await?.is_some() {
                return Ok(());
            }
        }
    }

    async fn probe(&self, waiter: &Waiter) -> Probe<()> {
        let api = waiter.api();
        // The shared gate remembers an earlier success; a sync must see one of its own.
        api.ask_agent().await?;
        let mut unmet = Unmet::default();
        if self.catalogs {
            let server = &waiter.settings().await?.version;
            for repo in api.repos().await? {
                match repository::probe(waiter, &repo, server, Accept::Served).await {
                    Err(NotReady::Pending(pending)) if !pending.outage => unmet.add(*pending),
                    other => other?,
                }
            }
        }
        if self.fleet_agent {
            let info = waiter.server.cluster_info(api.id).await?;
            let status = match api.client.fleet_status(&info).await.none_on(&[ErrorKind::TokenRefused]) {
                Ok(None) => {
                    return Err(Unreachable::OutOfScope("Fleet's status, which `wait_fleet_agent` needs").into());
                }
                found => found.map(Option::flatten),
            };
            // Fleet's `Ready` is about bundles, which may themselves wait for apps behind this gate.
            let obstacle = match status {
                Ok(status) => why_agent_is_down(api, status.map(|status| status.agent).unwrap_or_default()).await,
                Err(error) => Err(error),
            };
            unmet.check("Fleet's agent".to_owned(), obstacle)?;
        }
        if self.ready_nodes > 0 {
            let shortfall =
                |ready| (ready < self.ready_nodes).then(|| format!("ready: {ready} of {}", self.ready_nodes));
            unmet.check("nodes".to_owned(), api.ready_nodes().await.map(shortfall))?;
        }
        self.prerequisites.check(waiter, &mut unmet).await?;
        unmet.verdict()
    }
}

/// A check-in stays in Fleet's status when the agent stops, so its workload decides. A token that may not read that can
/// go only by the age of the check-in.
async fn why_agent_is_down(api: ClusterApi<'_>, agent: FleetAgent) -> Result<Option<String>, ApiError> {
    let Some(last_seen) = timestamp(&agent.last_seen) else { return Ok(Some("has not checked in".to_owned())) };
    for kind in ["Deployment", "StatefulSet"] {
        let workload = ObjectRef::new("apps/v1", kind, &agent.namespace, "fleet-agent");
        match api.find(&workload, "cattle-fleet-system").await.none_on(&[ErrorKind::Forbidden])? {
            Some(Some(found)) if found.number("/status/readyReplicas") > Some(0) => return Ok(None),
            Some(Some(_)) => return Ok(Some(format!("{workload} has no ready pod"))),
            Some(None) => {}
            None => {
                let is_overdue = api.client.now() - last_seen > MISSED_CHECK_INS;
                return Ok(is_overdue.then(|| "has not checked in for more than half an hour".to_owned()));
            }
        }
    }
    Ok(Some("has no workload in the cluster".to_owned()))
}
