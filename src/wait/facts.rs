//! Rancher's settings and a cluster's details, read once in a run.

use std::time::Duration;

use tokio::time::Instant;

use super::{Clock, Facts, Failure, NotReady, Pending, Probe, Waiter};
use crate::rancher::management::Settings;

/// A token that is scoped to a cluster is always refused the settings, and any token can be for a moment. A change
/// goes on without them only after this many refusals, since it would install without the default registry.
const REFUSALS_TO_BELIEVE: u32 = 3;
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(400);
/// Even then, Rancher is asked again after this time.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(20);

impl Waiter {
    pub async fn settings(&self) -> Result<&Settings, Failure> {
        self.until("Rancher's settings", || self.read_settings()).await
    }

    async fn read_settings(&self) -> Probe<&Settings> {
        let cache = &self.server.settings;
        let mut refusals = cache.refusals.lock().await;
        if let Some(complete) = cache.complete.get() {
            return Ok(complete);
        }
        let believes = |count| count >= REFUSALS_TO_BELIEVE || self.only_reads();
        let lifetime = if believes(refusals.count) { REFUSAL_LIFETIME } else { PAUSE_AFTER_REFUSAL };
        if refusals.latest.is_none_or(|latest| latest.elapsed() >= lifetime) {
            let read = self.server.client.settings().await?;
            if !read.refused {
                return Ok(cache.complete.get_or_init(|| read.settings));
            }
            cache.partial.get_or_init(|| read.settings);
            refusals.count += 1;
            refusals.latest = Some(Instant::now());
        }
        match cache.partial.get() {
            Some(partial) if believes(refusals.count) => Ok(partial),
            _ => Pending::expected("Rancher refused them to this token").after(PAUSE_AFTER_REFUSAL).not_ready(),
        }
    }

    /// As [`Self::facts`], but takes Rancher's first word that it has no such cluster.
    pub async fn facts_for_plan(&self) -> Result<Facts, Failure> {
        let observe = || async {
            match self.server.cluster_info(&self.cluster.id).await {
                Err(NotReady::Pending(pending)) => match pending.clock {
                    Clock::Confirming(failure @ Failure::UnknownCluster(_)) => Err(failure.into()),
                    _ => Err(NotReady::Pending(pending)),
                },
                other => other,
            }
        };
        if !self.cluster.facts.initialized() {
            self.until(format!("cluster {}", self.cluster.id), observe).await?;
        }
        self.facts().await.cloned()
    }

    pub async fn facts(&self) -> Result<&Facts, Failure> {
        let settings = self.settings().await?;
        let client = &self.server.client;
        let gather = || async {
            let cluster = self.cluster.health.look_up(client).await?;
            let (projects, registry) =
                tokio::try_join!(client.projects(&cluster.id), client.cluster_registry(&cluster))?;
            let registry = registry.or_else(|| settings.registry.clone());
            Ok(Facts { cluster, projects, settings: settings.clone(), registry })
        };
        let is_complete = self.server.settings.complete.get().is_some_and(|complete| std::ptr::eq(complete, settings));
        let cell = if is_complete { &self.cluster.facts } else { &self.cluster.facts_without_settings };
        self.until("the cluster's details", || cell.get_or_try_init(gather)).await
    }
}
