//! Decides when a ClusterRepo is downloaded, and writes its status.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::download::{download, is_oci};
use super::index::{Index, Source};
use crate::Version;
use crate::kube::client::{ApiError, Event};
use crate::kube::seed::REPOS;
use crate::kube::{name, now, text, timestamp};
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

/// The name of the index, which differs between two repositories of one name.
fn config_map(repo: &Value) -> String {
    format!("{}-0-{}", name(repo), text(repo, "/metadata/uid"))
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
        if Instant::now() >= next_attempt || is_edited && (failures > 0 || is_outdated(world.version, &repo)) {
            failures = if is_edited { 0 } else { failures };
            let Attempt { mut status, error, wait } = attempt(&world, &repo, &mut failures).await;
            status["conditions"] = conditions(world.version, &repo, error);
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

/// The result of one download.
struct Attempt {
    /// A patch for the status, without conditions.
    status: Value,
    error: Option<String>,
    /// The time until the next download.
    wait: Duration,
}

async fn attempt(world: &World, repo: &Value, failures: &mut u32) -> Attempt {
    let generation = &repo["metadata"]["generation"];
    let interval = match (world.version, repo["spec"]["refreshInterval"].as_i64()) {
        (_, Some(seconds @ 1..)) => Duration::from_secs(seconds.unsigned_abs()),
        (Version::V2_6, _) => Duration::from_secs(300),
        _ => Duration::from_secs(3600),
    };
    if world.version == Version::V2_15 && repo["spec"]["enabled"] == false {
        return Attempt { status: json!({"observedGeneration": generation}), error: None, wait: interval };
    }
    let (started, delay) = (now(), world.state().download_time);
    let result = download(world, repo).await;
    sleep(delay).await;
    match result {
        Ok(index) => {
            *failures = 0;
            Attempt { status: store(world, repo, index, &started), error: None, wait: interval }
        }
        Err(error) => {
            *failures += 1;
            failure(world.version, repo, &error, *failures, interval)
        }
    }
}

fn store(world: &World, repo: &Value, index: Index, started: &str) -> Value {
    let mut status = json!({
        "observedGeneration": repo["metadata"]["generation"], "url": source_url(repo),
        "branch": repo["spec"]["gitBranch"],
        "indexConfigMapName": config_map(repo), "indexConfigMapNamespace": "cattle-system",
        "commit": null, "numberOfRetries": null, "nextRetryAt": null,
    });
    if let Source::Git { commit, .. } = &index.source {
        status["commit"] = json!(commit);
    }
    let indexes = &mut world.state().indexes;
    let is_changed = indexes.get(&config_map(repo)).is_none_or(|old| old.entries != index.entries);
    if is_changed {
        let previous = text(repo, "/status/indexConfigMapResourceVersion").parse().unwrap_or(1000_u64);
        status["indexConfigMapResourceVersion"] = json!((previous + 1).to_string());
    }
    if is_changed || !is_oci(world.version, repo) {
        status["downloadTime"] = json!(started);
    }
    indexes.insert(config_map(repo), Arc::new(index));
    status
}

fn failure(version: Version, repo: &Value, error: &anyhow::Error, failures: u32, interval: Duration) -> Attempt {
    let message = format!("{error:#}");
    let soon = Duration::from_millis(100 << failures.min(8));
    if version == Version::V2_6 {
        return Attempt { status: json!({}), error: Some(message), wait: soon };
    }
    let mut status = json!({"observedGeneration": repo["metadata"]["generation"]});
    if error.is::<ApiError>() {
        return Attempt { status, error: Some(message), wait: soon };
    }
    let option = |key: &str, default| {
        repo["spec"]["exponentialBackOffValues"][key].as_u64().filter(|it| *it > 0).unwrap_or(default)
    };
    if is_oci(version, repo) || u64::from(failures) > option("maxRetries", 3) {
        return Attempt { status, error: Some(message), wait: interval };
    }
    let seconds = (option("minWait", 300) << (failures - 1).min(16)).min(option("maxWait", 1200));
    let wait = Duration::from_secs(seconds);
    let shown = if seconds < 60 { format!("{seconds}s") } else { format!("{}m{}s", seconds / 60, seconds % 60) };
    let error = Some(format!("{message}. Will retry after {shown}"));
    status["url"] = json!(source_url(repo));
    status["numberOfRetries"] = json!(failures);
    status["nextRetryAt"] = json!(timestamp(OffsetDateTime::now_utc() + wait));
    let skips_wait = version == Version::V2_9 && text(repo, "/status/indexConfigMapName").is_empty();
    Attempt { status, error, wait: if skips_wait { soon } else { wait } }
}

fn conditions(version: Version, repo: &Value, error: Option<String>) -> Value {
    let kind = if is_oci(version, repo) { "OCIDownloaded" } else { "Downloaded" };
    let downloaded = match error {
        None => json!({"type": kind, "status": "True", "lastUpdateTime": now()}),
        Some(message) => {
            json!({"type": kind, "status": "False", "reason": "Error", "message": message, "lastUpdateTime": now()})
        }
    };
    let follower = (version < Version::V2_15).then(|| json!({"type": "FollowerDownloaded", "status": "True"}));
    follower.into_iter().chain([downloaded]).collect()
}
