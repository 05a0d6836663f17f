//! One download of a ClusterRepo, and what it leaves in the status.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reqwest::StatusCode;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::download::{self, Remote, is_oci};
use super::index::{Index, Source};
use super::oci::{Refusal, Registry};
use crate::Version;
use crate::kube::client::ApiError;
use crate::kube::{elements, name, now, text, timestamp};
use crate::world::World;

/// When the next download is due, unless the spec changes first.
pub(super) enum Next {
    After(Duration),
    /// At the pace of a controller that keeps returning an error.
    Soon,
}

/// The name of the index, which differs between two repositories of one name.
pub(super) fn config_map(repo: &Value) -> String {
    format!("{}-0-{}", name(repo), text(repo, "/metadata/uid"))
}

/// Downloads the repository. Returns a patch for its status.
pub(super) async fn attempt(world: &World, repo: &Value) -> (Value, Next) {
    let mut attempt = Attempt::new(world, repo);
    let next = attempt.run().await;
    (attempt.status, next)
}

struct Attempt<'a> {
    world: &'a World,
    repo: &'a Value,
    is_oci: bool,
    started: String,
    status: Value,
}

impl<'a> Attempt<'a> {
    fn new(world: &'a World, repo: &'a Value) -> Self {
        let status = json!({"numberOfRetries": null, "nextRetryAt": null, "shouldNotSkip": null});
        Self { world, repo, is_oci: is_oci(world.version, repo), started: now(), status }
    }

    async fn run(&mut self) -> Next {
        if self.world.version == Version::V2_15 && self.repo["spec"]["enabled"] == false {
            return self.succeed();
        }
        let result = match text(self.repo, "/spec/gitRepo") {
            _ if self.is_oci => self.download_oci().await,
            "" => self.download_http().await,
            _ => self.download_git().await,
        };
        match result {
            Ok(()) => self.succeed(),
            Err(error) => self.fail(&error),
        }
    }

    async fn download_http(&mut self) -> Result<()> {
        let remote = Remote::of(self.world, self.repo).await;
        if !remote.as_ref().is_err_and(anyhow::Error::is::<ApiError>) && self.world.version > Version::V2_6 {
            self.set_source(&self.repo["spec"]["url"], &Value::Null);
        }
        let index = self.slowly(download::http_index(&remote?, self.repo)).await?;
        self.set_source(&self.repo["spec"]["url"], &Value::Null);
        self.status["commit"] = Value::Null;
        self.store(index);
        Ok(())
    }

    async fn download_git(&mut self) -> Result<()> {
        let remote = Remote::of(self.world, self.repo).await?;
        let (index, commit) = self.slowly(download::git_index(self.world, &remote, self.repo)).await?;
        self.set_source(&self.repo["spec"]["gitRepo"], &self.repo["spec"]["gitBranch"]);
        self.status["downloadTime"] = json!(self.started);
        // An OCI download leaves the commit in the status, so the same commit then keeps the OCI index.
        if commit != text(self.repo, "/status/commit") {
            self.status["commit"] = json!(commit);
            self.store(index);
        }
        Ok(())
    }

    async fn download_oci(&mut self) -> Result<()> {
        let url = &self.repo["spec"]["url"];
        let registry = Registry::at(self.world, self.repo, text(url, "")).await?;
        let stored = self.world.state().indexes.get(&config_map(self.repo)).cloned();
        let known =
            stored.filter(|_| *url == self.repo["status"]["url"]).map(|it| it.entries.clone()).unwrap_or_default();
        let mut entries = known.clone();
        let result = self.slowly(registry.index(&mut entries)).await;
        let index = Index::new(entries, Source::Oci);
        match result {
            Ok(()) if index.entries.is_empty() => return Err(NoCharts.into()),
            Ok(()) if index.entries != known => {
                self.status["url"] = url.clone();
                self.store(index);
            }
            // The next download goes on from this part.
            Err(ref error) if is_throttled(error) && !index.entries.is_empty() => {
                self.status["url"] = url.clone();
                self.world.state().indexes.insert(config_map(self.repo), Arc::new(index));
            }
            _ => {}
        }
        result
    }

    async fn slowly<T>(&self, download: impl Future<Output = T>) -> T {
        let delay = self.world.state().download_time;
        let result = download.await;
        tokio::time::sleep(delay).await;
        result
    }

    fn set_source(&mut self, url: &Value, branch: &Value) {
        self.status["url"] = url.clone();
        self.status["branch"] = branch.clone();
    }

    fn store(&mut self, index: Index) {
        self.status["indexConfigMapName"] = json!(config_map(self.repo));
        self.status["indexConfigMapNamespace"] = json!("cattle-system");
        self.status["downloadTime"] = json!(self.started);
        self.world.state().indexes.insert(config_map(self.repo), Arc::new(index));
    }

    fn succeed(&mut self) -> Next {
        self.status["observedGeneration"] = self.repo["metadata"]["generation"].clone();
        self.set_condition(None);
        Next::After(self.interval())
    }

    fn fail(&mut self, error: &anyhow::Error) -> Next {
        let message = format!("{error:#}");
        if self.world.version == Version::V2_6 {
            self.status = json!({});
            self.set_condition(Some(message));
            return Next::Soon;
        }
        self.status["observedGeneration"] = self.repo["metadata"]["generation"].clone();
        let (message, next) = match (error.downcast_ref::<ApiError>(), error.downcast_ref::<Refusal>()) {
            (Some(secret), _) if self.is_oci => (format!("failed to fetch secret: {}", secret.reason), Next::Soon),
            (Some(_), _) => (message, Next::Soon),
            (_, Some(refusal)) if is_throttled(error) => self.back_off(&format!("error {refusal}"), refusal.wait),
            (_, Some(refusal)) => (format!("error {refusal}"), Next::After(self.interval())),
            _ if error.is::<NoCharts>() => (message, Next::Soon),
            _ if self.is_oci => (message, Next::After(self.interval())),
            _ => self.back_off(&message, None),
        };
        if matches!(next, Next::Soon) {
            self.status["shouldNotSkip"] = json!(true);
        }
        self.set_condition(Some(message));
        let is_unindexed = text(self.repo, "/status/indexConfigMapName").is_empty();
        let skips_wait = self.world.version == Version::V2_9 && !self.is_oci && is_unindexed;
        if skips_wait && !self.status["nextRetryAt"].is_null() { Next::Soon } else { next }
    }

    /// Schedules a retry, and returns the message that announces it. A new generation starts the count again.
    fn back_off(&mut self, message: &str, demanded: Option<Duration>) -> (String, Next) {
        let (spec, status) = (&self.repo["spec"], &self.repo["status"]);
        let option = |key: &str, for_oci: u64, otherwise: u64| {
            let given = spec["exponentialBackOffValues"][key].as_u64().filter(|value| *value > 0);
            given.unwrap_or(if self.is_oci { for_oci } else { otherwise })
        };
        let is_current = status["observedGeneration"] == self.repo["metadata"]["generation"];
        let retries = status["numberOfRetries"].as_u64().filter(|_| is_current).unwrap_or(0);
        let seconds = (option("minWait", 1, 300) << retries.min(16)).min(option("maxWait", 5, 1200));
        let retry_wait = demanded.or((retries < option("maxRetries", 5, 3)).then_some(Duration::from_secs(seconds)));
        if let Some(wait) = retry_wait {
            self.status["nextRetryAt"] = json!(timestamp(OffsetDateTime::now_utc() + wait));
            match demanded {
                Some(_) => self.status["shouldNotSkip"] = json!(true),
                None => self.status["numberOfRetries"] = json!(retries + 1),
            }
        }
        let wait = retry_wait.unwrap_or(self.interval());
        (format!("{message}. Will retry after {}", crate::duration::print(wait)), Next::After(wait))
    }

    fn interval(&self) -> Duration {
        Duration::from_secs(match self.repo["spec"]["refreshInterval"].as_u64() {
            Some(seconds @ 1..) => seconds,
            _ if self.world.version == Version::V2_6 => 300,
            _ if self.is_oci => 24 * 3600,
            _ => 3600,
        })
    }

    /// Sets the condition of this kind of repository. That of an earlier kind stays as it was.
    fn set_condition(&mut self, error: Option<String>) {
        let kind = if self.is_oci { "OCIDownloaded" } else { "Downloaded" };
        let mut condition = json!({"type": kind, "status": "True", "lastUpdateTime": now()});
        if let Some(message) = error {
            condition["status"] = json!("False");
            condition["reason"] = json!("Error");
            condition["message"] = json!(message);
        }
        let mut conditions = elements(&self.repo["status"]["conditions"]).to_vec();
        if conditions.is_empty() && self.world.version < Version::V2_15 {
            conditions.push(json!({"type": "FollowerDownloaded", "status": "True"}));
        }
        match conditions.iter_mut().find(|other| other["type"] == kind) {
            Some(earlier) => *earlier = condition,
            None => conditions.push(condition),
        }
        self.status["conditions"] = json!(conditions);
    }
}

fn is_throttled(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.status == StatusCode::TOO_MANY_REQUESTS)
}

#[derive(Debug)]
struct NoCharts;

impl std::fmt::Display for NoCharts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("there are no helm charts in the repository specified")
    }
}

impl std::error::Error for NoCharts {}
