//! What a resource asks of Fleet, and what it allows Fleet to destroy.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::guard::{self, Danger};
use super::spec;
use crate::helm::values::Values;
use crate::kube::credentials::Credentials;
use crate::kube::guard::DeletionPolicy;
use crate::rancher::fleet::FleetObject;
use crate::wait::{Failure, Waiter};

/// What a create or an update asks for. The default is enough for a destroy.
#[derive(Default)]
pub struct FleetRequest {
    /// Without the name of the Secret for `credentials`.
    pub spec: Values,
    pub credentials: Option<Credentials>,
    /// The fewest clusters that must become ready, or `None` not to wait for the rollout.
    pub min_clusters: Option<i64>,
    pub permissions: Permissions,
    pub repairs: Repairs,
    pub follows_failed_update: bool,
}

/// What a refresh or an earlier apply has found to be wrong on the clusters, although the spec is right.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Repairs {
    /// As when a Bundle or an object has gone.
    pub needs_helm: bool,
    /// The Bundles whose releases still have values that were removed.
    pub old_values: BTreeSet<String>,
}

impl Repairs {
    pub fn are_needed(&self) -> bool {
        self.needs_helm || !self.old_values.is_empty()
    }
}

/// What Fleet may be allowed to destroy.
#[derive(Clone, Copy, Default)]
pub struct Permissions {
    pub policy: DeletionPolicy,
    pub take_over_releases: bool,
    /// The spec in the cluster may not have reached the agents, so its `keepResources` does not count.
    pub doubts_live_spec: bool,
}

impl Permissions {
    /// Fails if Fleet would delete a claim when `fleet_object` gets the spec `next`, or without one when it is deleted.
    pub async fn check_claims(
        self,
        waiter: &Waiter,
        fleet_object: &FleetObject,
        next: Option<&Values>,
    ) -> Result<(), Failure> {
        if self.policy == DeletionPolicy::Delete
            || (spec::field(&fleet_object.spec, "keepResources") == true && !self.doubts_live_spec)
        {
            return Ok(());
        }
        let claims = guard::claims_at_risk(waiter, fleet_object, next).await?;
        if claims.is_empty() { Ok(()) } else { Err(Danger::DeletesClaims { id: fleet_object.id(), claims }.into()) }
    }
}
