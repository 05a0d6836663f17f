//! The controller of GitRepos.
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::controller::Controller;
use super::git_jobs::Job;
use super::parents::{condition, remote, with_finalizer};
use super::store::{generation, is_terminating, uid};
use super::{FleetStep, FleetVersion};
use crate::controllers::download::base_url;
use crate::kube::{elements, namespace, now, text};
use crate::world::lock;

pub const BUNDLE_LABEL: &str = "fleet.cattle.io/repo-name";
const POLLING_INTERVAL: Duration = Duration::from_millis(500);
const PASSING_COMPLAINT: &str = "error creating git job: Secret \"rancher-cabundle\" not found";

#[derive(Clone, Default)]
pub struct GitState {
    /// When the latest poll ran, and for which generation.
    polled: Option<(Instant, i64)>,
    polling_error: Option<String>,
    polled_at: String,
    pub polled_commit: String,
    /// What the latest Job was started for.
    pub generation: i64,
    pub commit: String,
    pub job: Option<Job>,
    pub jobs_started: usize,
}

pub fn reference(git_repo: &Value) -> (&'static str, &str) {
    match (text(git_repo, "/spec/revision"), text(git_repo, "/spec/branch")) {
        ("", "") => ("branch", "master"),
        ("", branch) => ("branch", branch),
        (revision, _) => ("revision", revision),
    }
}

impl Controller {
    pub async fn reconcile_git_repo(&mut self, git_repo: &Value) -> Result<()> {
        let mut state = self.git_states.get(uid(git_repo)).cloned().unwrap_or_default();
        if is_terminating(git_repo) {
            self.delete_jobs(git_repo).await?;
            let bundles = self.bundles_of(git_repo, BUNDLE_LABEL);
            for bundle in bundles.iter().filter(|bundle| !is_terminating(bundle)) {
                self.bundles.delete(bundle).await?;
            }
            return if bundles.is_empty() { self.git_repos.drop_finalizers(git_repo).await } else { Ok(()) };
        }
        if let Some(breach) = self.breach_of_restrictions(git_repo) {
            let conditions = [condition("Accepted", Some(breach))];
            let status =
                json!({"conditions": conditions, "observedGeneration": 0, "summary": {"desiredReady": 0, "ready": 0}});
            return self.git_repos.set_status(git_repo, status).await;
        }
        if git_repo["metadata"]["finalizers"].is_null() {
            return self.git_repos.update(&with_finalizer(git_repo, "fleet.cattle.io/gitrepo-finalizer")).await;
        }
        self.poll(git_repo, &mut state).await;
        // A failed poll does not hold the Job back.
        let is_due = !state.polled_commit.is_empty()
            && (state.generation, &state.commit) != (generation(git_repo), &state.polled_commit);
        let work = format!("{} {}", uid(git_repo), state.jobs_started);
        let result = if is_due && self.steps.has_ended(FleetStep::Source, work) {
            self.start_job(git_repo, &mut state).await
        } else {
            self.advance_job(&mut state).await
        };
        self.git_states.insert(uid(git_repo).to_owned(), state.clone());
        result?;

        let failure = state.job.as_ref().and_then(|job| job.error.as_deref());
        let stalled = failure.map(|message| json!({"type": "Stalled", "status": "True", "message": message}));
        let is_starting = is_due && state.generation != generation(git_repo);
        let conditions = [
            condition("GitPolling", state.polling_error.as_deref()),
            condition("Accepted", is_starting.then_some(PASSING_COMPLAINT)),
        ];
        let conditions = conditions.into_iter().chain(stalled).collect();
        let mut status = self.parent_status(&self.bundles_of(git_repo, BUNDLE_LABEL), conditions);
        status["observedGeneration"] = json!(state.generation);
        if self.version >= FleetVersion::V0_10 && !state.polled_at.is_empty() {
            status["lastPollingTriggered"] = json!(state.polled_at);
        }
        if self.version > FleetVersion::V0_13 && !state.polled_commit.is_empty() {
            status["pollingCommit"] = json!(state.polled_commit);
        }
        if state.generation > 0 {
            status["commit"] = json!(state.commit);
            status["gitJobStatus"] = json!(if failure.is_some() { "Failed" } else { "Current" });
        }
        self.git_repos.set_status(git_repo, status).await
    }

    fn breach_of_restrictions(&self, git_repo: &Value) -> Option<&'static str> {
        let limits_namespaces = |restriction: &Value| {
            namespace(restriction) == namespace(git_repo)
                && !elements(&restriction["allowedTargetNamespaces"]).is_empty()
        };
        (text(git_repo, "/spec/targetNamespace").is_empty()
            && self.restrictions.all().iter().any(|it| limits_namespaces(it)))
        .then_some("empty targetNamespace denied, because allowedTargetNamespaces restriction is present")
    }

    /// The first poll runs at once. After a change of the spec, the next one comes in its own time.
    async fn poll(&mut self, git_repo: &Value, state: &mut GitState) {
        let is_due = match state.polled {
            None => true,
            Some(_) if lock(&self.shared).held.contains(&FleetStep::Poll) => false,
            Some((at, polled)) if polled == generation(git_repo) => at.elapsed() >= POLLING_INTERVAL,
            Some(_) => self.steps.has_ended(FleetStep::Poll, format!("{} {}", uid(git_repo), generation(git_repo))),
        };
        if is_due {
            (state.polled, state.polled_at) = (Some((Instant::now(), generation(git_repo))), now());
            match self.find_commit(git_repo).await {
                Ok(commit) => (state.polled_commit, state.polling_error) = (commit, None),
                Err(error) => state.polling_error = Some(format!("{error:#}")),
            }
        }
    }

    async fn find_commit(&self, git_repo: &Value) -> Result<String> {
        let remote = remote(&self.world, namespace(git_repo), text(git_repo, "/spec/clientSecretName")).await?;
        let (status, body) = remote.get(&base_url(text(git_repo, "/spec/repo"))?.join("info/refs")?).await?;
        match status.as_u16() {
            200 => {}
            401 => bail!("authentication required: "),
            404 => bail!("repository not found: "),
            other => bail!("unexpected client error: status code: {other}"),
        }
        let (kind, wanted) = reference(git_repo);
        if kind == "revision" && wanted.len() == 40 {
            return Ok(wanted.to_owned());
        }
        let full_name = format!("\trefs/{}/{wanted}", if kind == "branch" { "heads" } else { "tags" });
        let commit = std::str::from_utf8(&body)?.lines().find_map(|line| line.strip_suffix(&full_name));
        Ok(commit.with_context(|| format!("commit not found for {kind}: {wanted}"))?.to_owned())
    }
}
