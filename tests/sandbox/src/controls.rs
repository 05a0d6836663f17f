//! Switches that never block, for use inside fault hooks and timers.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::world::World;
use crate::{Agent, PodFault};

/// A handle on a running sandbox. Every method returns at once.
#[derive(Clone)]
pub struct Controls(pub(crate) Arc<World>);

impl Controls {
    /// Changes the state of a downstream cluster's agent.
    pub fn set_agent(&self, id: &str, agent: Agent) {
        let mut state = self.0.state();
        let cluster = state.clusters.get_mut(id).unwrap_or_else(|| panic!("there is no cluster {id}"));
        cluster.agent = agent;
        if !agent.has_tunnel() {
            std::mem::take(&mut cluster.tunnel).cancel();
        }
    }

    /// Sets a cluster's `Provisioned` condition. While it is false, neither API serves the cluster.
    pub fn set_provisioned(&self, id: &str, provisioned: bool) {
        let mut state = self.0.state();
        state.clusters.get_mut(id).unwrap_or_else(|| panic!("there is no cluster {id}")).provisioned = provisioned;
    }

    /// Stops the server and starts it again after `down`. Helm keeps running meanwhile.
    pub fn restart_server(&self, down: Duration) {
        self.stop_server();
        let stop = {
            let mut state = self.0.state();
            state.restarts += 1;
            state.stops
        };
        self.after(down, move |controls| {
            let is_latest = controls.0.state().stops == stop;
            if is_latest {
                controls.start_server();
            }
        });
    }

    /// Closes the port, cuts every connection and pauses the controllers.
    pub fn stop_server(&self) {
        let mut state = self.0.state();
        state.stops += 1;
        state.life.cancel();
        self.0.up.send_replace(false);
    }

    /// Undoes [`Controls::stop_server`].
    pub fn start_server(&self) {
        let mut state = self.0.state();
        if state.life.is_cancelled() {
            state.life = CancellationToken::new();
        }
        self.0.up.send_replace(true);
    }

    /// Deletes every operation pod that has not ended, which kills its Helm.
    pub fn delete_running_pods(&self) {
        self.0.state().pods.values().filter(|pod| !pod.has_ended()).for_each(|pod| pod.deleted.cancel());
    }

    /// Lets every operation pod start that is unschedulable or cannot pull its image now, as if the cause was mended.
    pub fn start_stuck_pods(&self) {
        self.0.state().pods.values().for_each(|pod| pod.mended.cancel());
    }

    /// From now on, no Operation shows that its pod has ended, as when Rancher has no leader.
    pub fn freeze_operations(&self) {
        self.0.state().are_operations_frozen = true;
    }

    /// Makes the next `count` operation pods fail in this way.
    pub fn next_pods(&self, fault: PodFault, count: usize) {
        self.0.state().pod_faults.extend(std::iter::repeat_n(fault, count));
    }

    /// Lets Jobs annotated `sandbox/hold=NAME` end, now and later.
    pub fn release_hold(&self, name: &str) {
        self.0.released_holds.send_modify(|holds| _ = holds.insert(name.to_owned()));
    }

    /// Runs `action` after `delay`. It must not block.
    pub fn after(&self, delay: Duration, action: impl FnOnce(&Controls) + Send + 'static) {
        let controls = self.clone();
        self.0.runtime.spawn(async move {
            tokio::time::sleep(delay).await;
            action(&controls);
        });
    }
}
