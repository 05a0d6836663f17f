//! Having Rancher run Helm in the pod of an Operation.

use std::sync::atomic::{AtomicU32, Ordering};

use async_trait::async_trait;

use super::description::marker_of;
use super::{Capabilities, HelmProcess, Output, Runner, Search, Sizes, Start, follower, liveness};
use crate::helm::log::{self, Ending};
use crate::rancher::action::{Action, Verb};
use crate::rancher::kube::Metadata;
use crate::rancher::server_version::{self, ServerVersion};
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, Pending, Probe, Waiter, Written};

/// What Rancher can pass to its pod, in one Secret.
pub const POD_LIMIT: usize = 1 << 20;
const LOG_ATTEMPTS: u32 = 5;

pub struct PodRunner;

#[async_trait]
impl Runner for PodRunner {
    fn capabilities(&self, server: &ServerVersion) -> Capabilities {
        let upgrades_uninstalled = server.has(server_version::UPGRADE_AFTER_UNINSTALL);
        Capabilities { upgrades_uninstalled, uninstalls_through_app: true }
    }

    async fn start(&self, waiter: &Waiter, action: &Action<'_>) -> Probe<Start> {
        let api = waiter.api();
        let error = match api.start(action, &waiter.settings().await?.version).await {
            Ok(id) => return Ok(Start::Started(HelmProcess { namespace: action.namespace.to_owned(), id })),
            Err(error) if error.may_have_acted() => return Ok(Start::Unclear(error)),
            Err(error) => error,
        };
        match &action.verb {
            Verb::Install { content, .. } | Verb::Upgrade { content } if error.is_request_too_large() => {
                let archive = api.packed_chart(content).await?;
                Ok(Start::TooLarge(Sizes { chart: archive.len(), values: content.values.size() }))
            }
            Verb::Uninstall if matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotStarted) => {
                let app = api.app(action.namespace, action.release).await?;
                app.map_or(Ok(Start::AppMissing), |_| Err(error.into()))
            }
            _ => Err(error.into()),
        }
    }

    async fn search(&self, waiter: &Waiter, namespace: &str, marker: &str) -> Probe<Search> {
        let mut search = Search::NoTrace;
        for operation in waiter.api().operations(namespace).await.none_on(&[ErrorKind::Forbidden])?.unwrap_or_default()
        {
            if marker_of(&operation) == Some(marker) {
                return Ok(Search::Found(HelmProcess { namespace: namespace.to_owned(), id: operation.metadata.name }));
            }
            if operation.status.command.is_empty() && liveness::activity(waiter.api(), &operation).await?.is_some() {
                search = Search::Undecided;
            }
        }
        Ok(search)
    }

    async fn follow(
        &self,
        waiter: &Waiter,
        process: &HelmProcess,
        waiting_for: String,
    ) -> Result<Option<String>, Failure> {
        let operation = follower::follow(waiter, &process.namespace, &process.id, waiting_for).await?;
        let stalled = operation.as_ref().and_then(|operation| operation.status.conditions.get("Stalled"));
        let stalled = stalled.filter(|condition| condition.status == "True");
        Ok(stalled.map(|stalled| format!("The pod ended with {}", stalled.message.trim())))
    }

    async fn stop(&self, waiter: &Waiter, HelmProcess { namespace, id }: &HelmProcess) -> Result<bool, Failure> {
        let api = waiter.api();
        let delete = || async {
            let Some(operation) = api.operation(namespace, id).await? else { return Ok(true) };
            let Some(pod) = api.operation_pod(&operation.status).await.none_on(&[ErrorKind::Forbidden])? else {
                return Ok(false);
            };
            let Some(pod) = pod else { return Ok(true) };
            match api.delete_operation_pod(&pod.metadata).await.optional() {
                Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Rejected) => Ok(false),
                result => {
                    result.none_on(&[ErrorKind::Conflict])?;
                    Pending::expected("it is being deleted").not_ready()
                }
            }
        };
        waiter.until(format!("the end of the pod of operation {id}"), delete).await
    }

    async fn output(&self, waiter: &Waiter, HelmProcess { namespace, id }: &HelmProcess) -> Result<Output, Failure> {
        let (api, attempts) = (waiter.api(), AtomicU32::new(1));
        let read = || async {
            let is_last = || attempts.fetch_add(1, Ordering::Relaxed) >= LOG_ATTEMPTS;
            let log = match api.operation_log(namespace, id).await {
                Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::ServerError) && is_last() => None,
                other => other.none_on(&[ErrorKind::Rejected])?.flatten(),
            };
            let mut has_died = false;
            if log.as_deref().is_none_or(|log| log::ending(log) == Ending::Open)
                && let Some(operation) = api.operation(namespace, id).await?
            {
                has_died =
                    api.operation_pod(&operation.status).await.none_on(&[ErrorKind::Forbidden])?.flatten().is_some();
            }
            Ok(Output { log, has_died, has_lost_connection: false })
        };
        waiter.until(format!("the log of operation {id}"), read).await
    }
}

impl PodRunner {
    /// Stops a run only if its `pod` is still as it was seen, so never once Helm is known to have started. `None` if
    /// the token may not.
    pub async fn cancel(waiter: &Waiter, pod: &Metadata) -> Result<Option<Written>, Failure> {
        let delete = || async {
            match waiter.api().delete_operation_pod(pod).await {
                Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Rejected) => Ok(None),
                other => Ok(Some(Written::from(other.none_on(&[ErrorKind::Conflict])?))),
            }
        };
        waiter.until(format!("the deletion of pod {}", pod.name), delete).await
    }
}
