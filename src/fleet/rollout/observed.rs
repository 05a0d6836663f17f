//! The health of Fleet objects that a manifest or a chart has written, with no label to tie their Bundles to the write.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::Deserialize;
use tokio::time::Instant;

use super::verdict::is_rolled_out;
use super::{Before, History, Snapshot, Verdict, lagging};
use crate::kube::health::{Health, HealthRule};
use crate::rancher::fleet::{Bundle, GROUP, Parent};
use crate::rancher::objects::AnyObject;
use crate::rancher::{ApiError, ClusterApi};
use crate::shared::lock;

/// The parents that one wait has looked at, by uid.
#[derive(Default)]
pub struct Rollouts(Mutex<HashMap<String, Rollout>>);

struct Rollout {
    started: Instant,
    history: History,
}

#[async_trait::async_trait]
impl HealthRule for Rollouts {
    /// Errors at the first look may be about an earlier spec.
    async fn health(&self, api: ClusterApi<'_>, object: &AnyObject) -> Result<Option<Health>, ApiError> {
        if object.reference().is(GROUP, "Bundle") && object.metadata.deletion_timestamp.is_none() {
            return Ok(Some(bundle_health(object)));
        }
        let parent = Parent::deserialize(&object.json).ok().filter(|_| object.reference().group() == GROUP);
        let Some(parent) = parent else { return Ok(None) };
        let snapshot = Snapshot::read(api, parent).await?;
        let mut rollouts = lock(&self.0);
        let first_look = || Rollout { started: Instant::now(), history: History::new(Before::after(&snapshot), 1) };
        let rollout = rollouts.entry(object.metadata.uid.clone()).or_insert_with(first_look);
        Ok(Some(match rollout.history.judge(&snapshot, rollout.started.elapsed()) {
            Verdict::Ready => Health::Ready,
            Verdict::Pending(why) => Health::Pending(why.trim_end_matches('.').to_owned()),
            Verdict::Failed(_, why) => Health::Failed(why),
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
