//! Decides when a ClusterRepo is downloaded.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::repo_status::{Next, attempt, config_map};
use crate::Version;
use crate::kube::client::Event;
use crate::kube::seed::REPOS;
use crate::kube::{name, text};
use crate::world::World;

pub(super) async fn reconcile_all(world: Arc<World>) {
    let mut workers: HashMap<String, watch::Sender<()>> = HashMap::new();
    let mut events = world.kube.watch(REPOS);
    while let Some(event) = events.recv().await {
        match event {
            Event::Applied(repo) => {
                let start = || {
                    let (wake, changes) = watch::channel(());
                    tokio::spawn(reconcile(
                        world.clone(),
                        format!("{REPOS}/{}", name(&repo)),
                        config_map(&repo),
                        changes,
                    ));
                    wake
                };
                workers.entry(config_map(&repo)).or_insert_with(start).send_replace(());
            }
            Event::Deleted(repo) => {
                workers.remove(&config_map(&repo));
                world.state().indexes.remove(&config_map(&repo));
            }
        }
    }
}

/// Looks after one repository until it is deleted.
async fn reconcile(world: Arc<World>, path: String, identity: String, mut changes: watch::Receiver<()>) -> Result<()> {
    let mut next_attempt = Instant::now();
    let mut last_spec = Value::Null;
    let mut failures = 0;
    loop {
        let work = world.controller_work.clone();
        world.running().await;
        changes.mark_unchanged();
        let repo = world.kube.get(&path).await?;
        if config_map(&repo) != identity {
            return Ok(());
        }
        let is_edited = repo["spec"] != last_spec;
        let is_unobserved = world.version >= Version::V2_9
            && repo["status"]["observedGeneration"].as_u64() < repo["metadata"]["generation"].as_u64();
        if Instant::now() >= next_attempt
            || is_unobserved
            || is_edited && (failures > 0 || is_outdated(world.version, &repo))
        {
            failures = if is_edited { 0 } else { failures };
            let (status, next) = attempt(&world, &repo).await;
            failures = if matches!(next, Next::Soon) { failures + 1 } else { 0 };
            let wait = match next {
                Next::After(wait) => wait,
                Next::Soon => Duration::from_millis(100 << failures.min(8)),
            };
            world.running().await;
            let patch = json!({"metadata": {"uid": repo["metadata"]["uid"]}, "status": status});
            world.kube.patch(&format!("{path}/status"), &patch).await?;
            next_attempt = Instant::now() + wait;
        }
        last_spec = repo["spec"].clone();
        drop(work);
        timeout_at(next_attempt, changes.changed()).await.unwrap_or(Ok(()))?;
    }
}

fn source_url(repo: &Value) -> &str {
    Some(text(repo, "/spec/gitRepo")).filter(|url| !url.is_empty()).unwrap_or(text(repo, "/spec/url"))
}

/// Whether an edit of the spec calls for a download.
fn is_outdated(version: Version, repo: &Value) -> bool {
    if version >= Version::V2_9 {
        return true;
    }
    let time = |pointer| OffsetDateTime::parse(text(repo, pointer), &Rfc3339).ok();
    let is_forced = time("/spec/forceUpdate")
        .is_some_and(|forced| Some(forced) > time("/status/downloadTime") && forced < OffsetDateTime::now_utc());
    is_forced
        || source_url(repo) != text(repo, "/status/url")
        || text(repo, "/spec/gitBranch") != text(repo, "/status/branch")
}
