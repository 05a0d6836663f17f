//! The health of Fleet objects that a manifest or a chart has written, with no label to tie their Bundles to the write.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::Deserialize;
use tokio::time::Instant;

use super::verdict::is_rolled_out;
use super::{Before, History, Snapshot, Verdict, lagging};
use crate::kube::health::Health;
use crate::rancher::fleet::{Bundle, Parent};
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

impl Rollouts {
    /// `None` if `object` is no HelmOp or GitRepo. Errors at the first look may be about an earlier spec.
    pub async fn health(&self, api: ClusterApi<'_>, object: &AnyObject) -> Result<Option<Health>, ApiError> {
        let Ok(parent) = Parent::deserialize(&object.json) else { return Ok(None) };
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

/// What an object of Fleet's says about itself, without its `Ready` message, which can hold a Secret's data.
///
/// For a parent this is enough to explain a failure, but only [`Rollouts::health`] can prove it ready.
pub fn own_health(object: &AnyObject) -> Health {
    if object.text("/kind") == "Bundle" {
        return match Bundle::deserialize(&object.json) {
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
        };
    }
    if object.conditions().is("Ready", "False") {
        return Health::Pending("Fleet says that it is not ready".to_owned());
    }
    Health::Ready
}
