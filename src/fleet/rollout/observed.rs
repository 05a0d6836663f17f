//! The health of Fleet objects that a manifest or a chart has written, with no label to tie their Bundles to the write.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::Deserialize;
use tokio::time::Instant;

use super::verdict::is_rolled_out;
use super::{FleetSnapshot, RolloutHistory, RolloutVerdict, StatusBeforeWrite, lagging};
use crate::kube::health::{Health, HealthRule};
use crate::rancher::fleet::{Bundle, FleetObject, GROUP};
use crate::rancher::objects::AnyObject;
use crate::rancher::{ApiError, ClusterApi};
use crate::shared::lock;

/// The Fleet objects that one wait has looked at, by uid.
#[derive(Default)]
pub struct Rollouts(Mutex<HashMap<String, Rollout>>);

struct Rollout {
    started: Instant,
    history: RolloutHistory,
}

#[async_trait::async_trait]
impl HealthRule for Rollouts {
    /// Errors at the first look may be about an earlier spec.
    async fn health(&self, api: ClusterApi<'_>, object: &AnyObject) -> Result<Option<Health>, ApiError> {
        if object.reference().is(GROUP, "Bundle") && object.metadata.deletion_timestamp.is_none() {
            return Ok(Some(bundle_health(object)));
        }
        let fleet_object = FleetObject::deserialize(&object.json).ok().filter(|_| object.reference().group() == GROUP);
        let Some(fleet_object) = fleet_object else { return Ok(None) };
        let snapshot = FleetSnapshot::read(api, fleet_object).await?;
        let mut rollouts = lock(&self.0);
        let first_look = || Rollout {
            started: Instant::now(),
            history: RolloutHistory::new(StatusBeforeWrite::after(&snapshot), 1, api.client.timeout()),
        };
        let rollout = rollouts.entry(object.metadata.uid.clone()).or_insert_with(first_look);
        Ok(Some(match rollout.history.classify(&snapshot, rollout.started.elapsed()) {
            RolloutVerdict::Ready => Health::Ready,
            RolloutVerdict::Pending(why) => Health::Pending(why.trim_end_matches('.').to_owned()),
            RolloutVerdict::Failed(_, why) => Health::Failed(why),
        }))
    }
}

fn bundle_health(object: &AnyObject) -> Health {
    match Bundle::deserialize(&object.json) {
        Ok(bundle) if bundle.status.observed_generation != bundle.metadata.generation => {
            Health::Pending("Fleet has not started to roll it out".to_owned())
        }
        Ok(bundle) if is_rolled_out(&bundle) => Health::Ready,
        Ok(bundle) => {
            let summary = &bundle.status.summary;
            let text = lagging::summary(summary.healthy(), summary.desired_ready, &summary.unready);
            Health::Pending(text.trim_end_matches('.').to_owned())
        }
        Err(_) => Health::Pending("its status cannot be read".to_owned()),
    }
}
