//! The repository gate: open when Rancher's index is for the catalog's current spec.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::time::Instant;

use super::pace::Pace;
use super::probe::Clock;
use super::{Failure, Pending, Probe, Waiter};
use crate::helm::index::Index;
use crate::rancher::kube::timestamp;
use crate::rancher::repo::Repo;
use crate::rancher::server_version::{self, ServerVersion};
use crate::rancher::{Kind, Optional};
use crate::shared::lock;

const ABSENT_ADVICE: &str = "If this run creates the catalog, refer to it (repo_name = rancherapps_catalog.NAME.name) so that \
     Terraform creates it first. Apps that name it by a literal string can fill every slot of -parallelism.";

/// What a run remembers about one repository.
#[derive(Default)]
pub(super) struct RepoMemory {
    /// Filtered and unfiltered.
    indexes: [tokio::sync::Mutex<Option<Fetched>>; 2],
    /// Whether the run's one forced refresh was permitted, once it is done.
    refreshed: tokio::sync::OnceCell<bool>,
    /// When a failed download may next be nudged.
    nudges: Mutex<Option<(Instant, Pace)>>,
    /// How many resources of this run are about to write it.
    creators: AtomicUsize,
}

/// While one is held, the catalog is on its way, so those that wait for it do so on their own `timeouts`.
pub struct Expected(Arc<RepoMemory>);

impl Expected {
    pub fn announce(waiter: &Waiter, name: &str) -> Self {
        let memory = waiter.cluster.repos.get(name.to_owned());
        memory.creators.fetch_add(1, Ordering::Relaxed);
        Self(memory)
    }
}

impl Drop for Expected {
    fn drop(&mut self) {
        self.0.creators.fetch_sub(1, Ordering::Relaxed);
    }
}

struct Fetched {
    /// Identifies the download that it came from.
    download: String,
    index: Arc<Index>,
}

#[derive(Debug, PartialEq)]
pub enum Indexing {
    Current,
    Disabled,
    Running,
    Failed(String),
}

/// Judges whether `repo` is indexed. `now` is the server's time.
pub fn indexing(repo: &Repo, server: &ServerVersion, now: OffsetDateTime) -> Indexing {
    let (settings, status) = (&repo.spec.settings, &repo.status);
    if !settings.enabled && server.has(server_version::REPO_SCHEDULING) {
        return Indexing::Disabled;
    }
    let by_generation = settings.is_oci() || server.has(server_version::REPO_GENERATIONS);
    if by_generation && status.observed_generation != repo.metadata.generation {
        return Indexing::Running;
    }
    let source = if settings.git_repo.is_empty() { &settings.url } else { &settings.git_repo };
    // Older servers act on `forceUpdate` only once their clock has passed it.
    let forced = timestamp(&repo.spec.force_update).filter(|forced| *forced <= now + time::Duration::SECOND);
    let same_branch = settings.git_repo.is_empty() || status.branch == settings.git_branch;
    let caught_up =
        by_generation || (status.url == *source && same_branch && timestamp(&status.download_time) >= forced);
    match status.conditions.get(if settings.is_oci() { "OCIDownloaded" } else { "Downloaded" }) {
        Some(condition) if condition.status == "False" => Indexing::Failed(condition.message.clone()),
        Some(condition) if condition.status == "True" && caught_up && !status.index_config_map_name.is_empty() => {
            Indexing::Current
        }
        _ => Indexing::Running,
    }
}

/// A `forceUpdate` that every server version acts on: new, after the last download, and not in its future.
fn force_time(repo: &Repo, now: OffsetDateTime) -> Option<String> {
    let now = now.replace_nanosecond(0).ok()?;
    let used = [timestamp(&repo.status.download_time), timestamp(&repo.spec.force_update)].contains(&Some(now));
    if used { None } else { now.format(&Rfc3339).ok() }
}

/// Ready when `repo` needs no more waiting. Nudges a failed download, since Rancher would wait minutes.
pub(super) async fn probe(waiter: &Waiter, repo: &Repo, server: &ServerVersion) -> Probe<()> {
    let (name, now) = (&repo.metadata.name, waiter.server.client.now());
    match indexing(repo, server, now) {
        Indexing::Current | Indexing::Disabled => Ok(()),
        Indexing::Running => Pending::new(Clock::Retry, format!("Rancher is downloading the index of {name}")).hold(),
        Indexing::Failed(message) => {
            if let Some(time) = force_time(repo, now).filter(|_| nudge_is_due(&waiter.cluster.repos.get(name.clone())))
            {
                waiter.api().force_update(name, &time).await.unless(&[Kind::Forbidden, Kind::NotFound])?;
            }
            let message = message.split(". Will retry").next().unwrap_or_default();
            Pending::doubtful(format!("the download of {name} fails: {message}"))
                .advising("Check the catalog's address, credentials and CA, and that the cluster can reach it.")
                .hold()
        }
    }
}

fn nudge_is_due(memory: &RepoMemory) -> bool {
    let mut nudges = lock(&memory.nudges);
    let (next, pace) = nudges.get_or_insert_with(|| (Instant::now(), Pace::from(Duration::from_secs(1))));
    let due = *next <= Instant::now();
    if due {
        *next = Instant::now() + pace.next(Duration::from_secs(10));
    }
    due
}

async fn present(waiter: &Waiter, name: &str) -> Probe<Repo> {
    let expected = waiter.cluster.repos.get(name.to_owned()).creators.load(Ordering::Relaxed) > 0;
    match waiter.api().repo(name).await? {
        Some(repo) => Ok(repo),
        None if expected => Pending::coming("it does not exist yet, but this run is creating it").hold(),
        None => Pending::doubtful("it does not exist").advising(ABSENT_ADVICE).hold(),
    }
}

/// Waits until the catalog exists and is indexed, or disabled.
pub async fn settled(waiter: &Waiter, name: &str) -> Result<Repo, Failure> {
    let server = &waiter.settings().await?.version;
    let look = || async {
        let repo = present(waiter, name).await?;
        probe(waiter, &repo, server).await.map(|()| repo)
    };
    waiter.wait_for(format!("catalog {name}")).woken_by(waiter.api().watch_repo(name)).until(look).await
}

/// Has Rancher download the index again, once in a run. `false` if the token may not ask for that.
pub(super) async fn refresh_once(waiter: &Waiter, name: &str) -> Result<bool, Failure> {
    let request = || async {
        let Some(time) = force_time(&present(waiter, name).await?, waiter.server.client.now()) else {
            return Pending::coming("it was downloaded within this second").hold();
        };
        Ok(waiter.api().force_update(name, &time).await.unless(&[Kind::Forbidden])?.is_some())
    };
    let gate = format!("a fresh index of catalog {name}");
    let memory = waiter.cluster.repos.get(name.to_owned());
    let refresh = memory.refreshed.get_or_try_init(|| waiter.until(&gate, request));
    waiter.queue(&gate, "the chart or version is not in the present one", refresh).await?.copied()
}

/// The index of `repo`, fetched once for each download. `again` ignores the copy.
pub async fn index(waiter: &Waiter, repo: &Repo, unfiltered: bool, again: bool) -> Probe<Arc<Index>> {
    let status = &repo.status;
    let download =
        format!("{:?}", (&repo.metadata.uid, &status.download_time, &status.index_config_map_resource_version));
    let memory = waiter.cluster.repos.get(repo.metadata.name.clone());
    let mut slot = memory.indexes[usize::from(unfiltered)].lock().await;
    if let Some(fetched) = slot.as_ref().filter(|fetched| fetched.download == download && !again) {
        return Ok(fetched.index.clone());
    }
    *slot = None;
    let index = Arc::new(waiter.api().index(&repo.metadata.name, unfiltered).await?);
    *slot = Some(Fetched { download, index: index.clone() });
    Ok(index)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn judged(server: &str, spec: Value, status: Value) -> Indexing {
        let mut whole = json!({
            "observedGeneration": 2, "indexConfigMapName": "index", "url": "https://a", "downloadTime": "2026-01-01T10:00:00Z",
            "conditions": [{"type": "Downloaded", "status": "True"}],
        });
        whole.as_object_mut().unwrap().extend(status.as_object().unwrap().clone());
        let repo =
            serde_json::from_value(json!({"metadata": {"generation": 2}, "spec": spec, "status": whole})).unwrap();
        indexing(&repo, &ServerVersion::parse(server), time::macros::datetime!(2026-01-01 11:00 UTC))
    }

    #[test]
    fn new_servers_are_judged_by_generation() {
        assert_eq!(judged("v2.9.3", json!({"url": "https://a"}), json!({})), Indexing::Current);
        assert_eq!(judged("v2.9.3", json!({"url": "https://a"}), json!({"observedGeneration": 1})), Indexing::Running);
        assert_eq!(judged("v2.9.0", json!({"url": "oci://a"}), json!({})), Indexing::Running);
        assert_eq!(judged("v2.10.0", json!({"url": "https://a", "enabled": false}), json!({})), Indexing::Disabled);
    }

    #[test]
    fn old_servers_are_judged_by_address_and_time() {
        let forced = |time: &str| json!({"url": "https://a", "forceUpdate": time});
        assert_eq!(judged("v2.6.11", json!({"url": "https://a"}), json!({"observedGeneration": 1})), Indexing::Current);
        assert_eq!(judged("v2.6.11", json!({"url": "https://b"}), json!({})), Indexing::Running);
        assert_eq!(judged("v2.6.11", forced("2026-01-01T10:30:00Z"), json!({})), Indexing::Running);
        assert_eq!(judged("v2.6.11", forced("2030-01-01T00:00:00Z"), json!({})), Indexing::Current);
    }
}
