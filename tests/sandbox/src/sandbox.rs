//! Steering a sandbox's server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::launch::Resources;
use crate::world::{World, lock};
use crate::{Agent, Certificate, Controls, Fault, Kube, PodFault, Request, Rule, Token, Version};

const WAIT_LIMIT: Duration = Duration::from_secs(120);

/// A Rancher with its own Kubernetes. Dropping it ends every process that it started.
pub struct Sandbox {
    pub(crate) resources: Arc<Resources>,
    pub(crate) world: Arc<World>,
}

impl Sandbox {
    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.resources.runtime.block_on(future)
    }

    /// The Rancher version being played.
    pub fn version(&self) -> Version {
        self.world.version
    }

    /// The server's URL, without a trailing slash.
    pub fn url(&self) -> String {
        self.world.url()
    }

    /// The authority that signed the server's certificate.
    pub fn ca_pem(&self) -> String {
        self.world.pki.ca_pem()
    }

    /// A bearer token, as `NAME:SECRET`.
    pub fn token(&self, token: Token) -> String {
        token.bearer().to_owned()
    }

    /// A handle for hooks, timers and other threads.
    pub fn controls(&self) -> Controls {
        Controls(self.world.clone())
    }

    /// The API server itself.
    pub fn kube(&self) -> Kube<'_> {
        Kube(self)
    }

    /// See [`Controls::set_agent`].
    pub fn set_agent(&self, id: &str, agent: Agent) {
        self.controls().set_agent(id, agent);
    }

    /// See [`Controls::set_provisioned`].
    pub fn set_provisioned(&self, id: &str, provisioned: bool) {
        self.controls().set_provisioned(id, provisioned);
    }

    /// See [`Controls::restart_server`].
    pub fn restart_server(&self, down: Duration) {
        self.controls().restart_server(down);
    }

    /// Stops the server, and returns once its port is closed.
    pub fn stop_server(&self) {
        self.controls().stop_server();
        self.wait_until("the port to close", || !self.is_serving());
    }

    /// Starts the server, and returns once its port is open.
    pub fn start_server(&self) {
        self.controls().start_server();
        self.wait_until("the port to open", || self.is_serving());
    }

    /// Whether the server's port is open.
    pub fn is_serving(&self) -> bool {
        self.world.state().listening
    }

    /// How many restarts have begun, whether scripted or caused by a feature.
    pub fn restarts(&self) -> usize {
        self.world.state().restarts
    }

    /// Chooses the certificate for new connections.
    pub fn set_certificate(&self, certificate: Certificate) {
        self.world.state().certificate = certificate;
    }

    /// Sets the value of a Rancher setting.
    pub fn set_setting(&self, name: &str, value: &str) {
        self.world.state().settings.entry(name.into()).or_default().value = value.into();
    }

    /// Adds a rule. Rules and hooks are asked in order, until one gives a fault.
    pub fn inject(&self, rule: Rule) {
        self.on_request(rule.into_hook());
    }

    /// Adds a hook that sees requests before they are processed. It may use [`Controls`], but must not block.
    pub fn on_request(&self, hook: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        lock(&self.world.faults).0.push(Box::new(hook));
    }

    /// Removes all rules, hooks and queued pod faults. Agents, lags and the server stay as they are.
    pub fn clear_faults(&self) {
        lock(&self.world.faults).0.clear();
        self.world.state().pod_faults.clear();
    }

    /// Makes Apps follow their releases this much later.
    pub fn set_app_lag(&self, lag: Duration) {
        self.world.state().app_lag = lag;
    }

    /// Makes each pod wait this long before it runs Helm.
    pub fn set_operation_time(&self, time: Duration) {
        self.world.state().operation_time = time;
    }

    /// Makes each download of an index take this much longer.
    pub fn set_download_time(&self, time: Duration) {
        self.world.state().download_time = time;
    }

    /// See [`Controls::next_pods`].
    pub fn next_pods(&self, fault: PodFault, count: usize) {
        self.controls().next_pods(fault, count);
    }

    /// See [`Controls::start_stuck_pods`].
    pub fn start_stuck_pods(&self) {
        self.controls().start_stuck_pods();
    }

    /// Deletes every operation pod that has not ended, and returns once their Helms are dead.
    pub fn delete_running_pods(&self) {
        self.controls().delete_running_pods();
        self.wait_until("the pods to go", || {
            self.world.state().pods.values().all(|pod| pod.has_ended() || !pod.deleted.is_cancelled())
        });
    }

    /// See [`Controls::release_hold`].
    pub fn release_hold(&self, name: &str) {
        self.controls().release_hold(name);
    }

    /// Polls until `condition` holds, and panics after two minutes.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let started = Instant::now();
        while !condition() {
            assert!(started.elapsed() < WAIT_LIMIT, "gave up waiting for {what} after {WAIT_LIMIT:?}");
            std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(50)));
        }
    }
}
