//! Changing a feature flag, and waiting out the restart that this may cause.

use std::time::Duration;

use tokio::time::Instant;

use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::kube::Edits;
use crate::rancher::management::{Feature, FeatureStatus};
use crate::rancher::server_version::{EMBEDDED_CLUSTER_API, Since, default_without_object};
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Cause, Failure, Pending, Waiter};

/// Rancher exits about 3 seconds after the write. If it has not within this time, it is not going to.
const QUIET: Duration = Duration::from_secs(30);
const CLUSTER_API_GROUP: &str = "cluster.x-k8s.io/";
/// The kinds whose caches Rancher waits for as it starts.
const CLUSTER_API_KINDS: [&str; 4] = ["Cluster", "Machine", "MachineDeployment", "MachineSet"];

#[derive(Debug, thiserror::Error)]
enum FlagError {
    #[error(
        "Rancher has locked the feature {name:?} at {value}: it cannot be changed once in use. Set `value = {value}`."
    )]
    Locked { name: String, value: bool },
    #[error(
        "The feature {0:?} is always off on this server, because it needs Rancher Prime. Set `value = false`, or \
         remove the resource."
    )]
    NeedsPrime(String),
    #[error(
        "With `embedded-cluster-api` off, Rancher {version} needs the Cluster API CRDs from elsewhere and does not \
         start again without them. Not found on the local cluster: {missing}. Install them first (Rancher Turtles \
         does), or set `force = true`."
    )]
    WouldBreakRancher { version: String, missing: String },
}

impl Cause for FlagError {}

impl Reportable for FlagError {
    fn headline(&self) -> Headline {
        match self {
            Self::Locked { .. } => headline!("Feature is locked").on("value"),
            Self::NeedsPrime(_) => headline!("Feature needs Rancher Prime").on("value"),
            Self::WouldBreakRancher { .. } => headline!("Rancher would not start again"),
        }
    }
}

/// A flag as it stands.
pub struct Flag {
    pub feature: Feature,
    pub has_object: bool,
    /// The other flags' names, if Rancher does not seem to know this one.
    pub known_instead: Option<Vec<String>>,
}

pub async fn read(waiter: &Waiter, name: &str) -> Result<Flag, Failure> {
    let client = &waiter.server.client;
    let found = waiter.ask(format!("feature {name}"), || client.feature(name)).await?;
    let has_object = found.is_some();
    let mut feature = found.unwrap_or_else(|| Feature { id: name.to_owned(), ..Feature::default() });
    let mut known_instead = None;
    // Rancher fills in the status of an object that someone else made only at its next start.
    if feature.status.description.is_empty() {
        match default_without_object(name, &waiter.settings().await?.version) {
            Some(default) => feature.status = FeatureStatus { default, dynamic: false, ..feature.status },
            None if !has_object => {
                known_instead =
                    Some(waiter.ask("Rancher's features", || client.effective_features()).await?.into_keys().collect());
            }
            None => {}
        }
    }
    Ok(Flag { feature, has_object, known_instead })
}

/// Sets `flag` to `value`, and returns once Rancher runs with it. `None` if its `marks` have changed since it was read.
pub async fn set(
    waiter: &Waiter,
    flag: &Flag,
    value: Option<bool>,
    marks: &Edits,
    force: bool,
) -> Result<Option<()>, Failure> {
    let before = &flag.feature;
    let after = Feature { value, ..before.clone() };
    if let Some(locked) = before.status.locked_value.filter(|locked| value.is_some_and(|value| value != *locked)) {
        return Err(FlagError::Locked { name: before.id.clone(), value: locked }.into());
    }
    if before.status.lacks_prime && value == Some(true) {
        return Err(FlagError::NeedsPrime(before.id.clone()).into());
    }
    let changes = after.effective() != before.effective();
    if changes && !after.effective() && after.id == EMBEDDED_CLUSTER_API && !force {
        guard_cluster_api(waiter).await?;
    }
    let client = &waiter.server.client;
    let write = || async { Ok(client.write_feature(&after, marks).await.none_on(&[ErrorKind::Conflict])?) };
    let written = waiter.until(format!("feature {}", after.id), write).await?;
    if written.is_some() && changes && !before.status.dynamic {
        restart(waiter).await?;
    }
    Ok(written)
}

async fn guard_cluster_api(waiter: &Waiter) -> Result<(), Failure> {
    let server = &waiter.settings().await?.version;
    if !server.has(Since(7, 3)) || server.has(Since(13, 0)) {
        return Ok(());
    }
    let served = || async {
        let mut kinds = Vec::new();
        for version in waiter.api().api_versions().await?.iter().filter(|each| each.starts_with(CLUSTER_API_GROUP)) {
            kinds.extend(waiter.api().kinds(version).await?.into_iter().map(|served| served.kind));
        }
        Ok(kinds)
    };
    let served = waiter.until("the local cluster's API list", served).await?;
    let missing: Vec<_> =
        CLUSTER_API_KINDS.into_iter().filter(|kind| !served.iter().any(|have| have == kind)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(FlagError::WouldBreakRancher { version: server.to_string(), missing: missing.join(", ") }.into())
}

/// The write succeeds and `/ping` still answers before Rancher exits, so the outage itself must be seen.
async fn restart(waiter: &Waiter) -> Result<(), Failure> {
    let (client, written) = (&waiter.server.client, Instant::now());
    let gone_down = || async {
        match client.ping().await {
            Err(error) if error.kind != ErrorKind::Throttled => Ok(()),
            _ if written.elapsed() >= QUIET => Ok(()),
            _ => Pending::expected("it has not stopped yet").not_ready(),
        }
    };
    waiter.until("Rancher to restart", gone_down).await?;
    let serving = || async {
        client.effective_features().await?;
        Ok(waiter.api().ask_agent().await.none_on(&[ErrorKind::Forbidden]).map(drop)?)
    };
    waiter.until("Rancher to answer again", serving).await
}
