//! The controller of GitRepos, and their Jobs.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::controller::Controller;
use super::parents::{condition, with_finalizer};
use super::store::{generation, is_terminating, uid};
use super::{API_VERSION, FleetStep};
use crate::Version;
use crate::controllers::download::base_url;
use crate::kube::{elements, name, namespace, text};

const BUNDLE_LABEL: &str = "fleet.cattle.io/repo-name";
const POLLING_INTERVAL: Duration = Duration::from_millis(500);
const PASSING_COMPLAINT: &str = "error creating git job: Secret \"rancher-cabundle\" not found";

#[derive(Clone, Default)]
pub struct GitState {
    /// When the latest poll ran, and for which generation.
    polled: Option<(Instant, i64)>,
    polling_error: Option<String>,
    polled_commit: String,
    /// What the latest Job was started for.
    generation: i64,
    commit: String,
    job: Option<Job>,
    jobs_started: usize,
}

#[derive(Clone)]
struct Job {
    path: String,
    /// The GitRepo as it was at the start.
    git_repo: Value,
    /// `None` until it has cloned.
    bundles_to_write: Option<Vec<Folder>>,
    error: Option<String>,
}

#[derive(Clone)]
struct Folder {
    bundle: String,
    files: Vec<Value>,
}

fn reference(git_repo: &Value) -> (&'static str, &str) {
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
            self.delete_job(&mut state).await?;
            let bundles = self.bundles_of(git_repo, BUNDLE_LABEL);
            for bundle in bundles.iter().filter(|bundle| !is_terminating(bundle)) {
                self.bundles.delete(bundle).await?;
            }
            return if bundles.is_empty() { self.git_repos.drop_finalizers(git_repo).await } else { Ok(()) };
        }
        if git_repo["metadata"]["finalizers"].is_null() {
            return self.git_repos.update(&with_finalizer(git_repo, "fleet.cattle.io/gitrepo-finalizer")).await;
        }
        self.poll(git_repo, &mut state).await;
        let is_due = !state.polled_commit.is_empty()
            && state.polling_error.is_none()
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
        if state.generation > 0 {
            status["commit"] = json!(state.commit);
            status["gitJobStatus"] = json!(if failure.is_some() { "Failed" } else { "Current" });
        }
        self.git_repos.set_status(git_repo, status).await
    }

    /// The first poll runs at once. After a change of the spec, the next one comes in its own time.
    async fn poll(&mut self, git_repo: &Value, state: &mut GitState) {
        let is_due = match state.polled {
            None => true,
            Some((at, polled)) if polled == generation(git_repo) => at.elapsed() >= POLLING_INTERVAL,
            Some(_) => self.steps.has_ended(FleetStep::Poll, format!("{} {}", uid(git_repo), generation(git_repo))),
        };
        if is_due {
            state.polled = Some((Instant::now(), generation(git_repo)));
            match self.find_commit(git_repo).await {
                Ok(commit) => (state.polled_commit, state.polling_error) = (commit, None),
                Err(error) => state.polling_error = Some(format!("{error:#}")),
            }
        }
    }

    async fn find_commit(&self, git_repo: &Value) -> Result<String> {
        let remote = self.remote(namespace(git_repo), text(git_repo, "/spec/clientSecretName")).await?;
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

    async fn delete_job(&self, state: &mut GitState) -> Result<()> {
        if let Some(job) = &state.job {
            self.world.kube.delete(&format!("{}?propagationPolicy=Background", job.path)).await?;
        }
        state.job = None;
        Ok(())
    }

    async fn start_job(&self, git_repo: &Value, state: &mut GitState) -> Result<()> {
        self.delete_job(state).await?;
        state.jobs_started += 1;
        let job_name = format!("git-{}-{}", &uid(git_repo)[..8], state.jobs_started);
        let owner = json!({"apiVersion": API_VERSION, "kind": "GitRepo", "name": name(git_repo), "uid": uid(git_repo)});
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "fleet", "image": "rancher/fleet"}]});
        // The hold keeps the stand-in for Kubernetes' own controller from ending it.
        let metadata = json!({"name": job_name, "ownerReferences": [owner], "annotations": {"sandbox/hold": "fleet"}});
        let jobs = format!("/apis/batch/v1/namespaces/{}/jobs", namespace(git_repo));
        self.world.kube.create(&jobs, &json!({"metadata": metadata, "spec": {"template": {"spec": pod}}})).await?;
        let path = format!("{jobs}/{job_name}");
        state.job = Some(Job { path, git_repo: git_repo.clone(), bundles_to_write: None, error: None });
        (state.generation, state.commit) = (generation(git_repo), state.polled_commit.clone());
        Ok(())
    }

    /// A Job writes its Bundles one by one. One that succeeds is deleted, and one that fails stays.
    async fn advance_job(&mut self, state: &mut GitState) -> Result<()> {
        let Some(job) = state.job.as_mut().filter(|job| job.error.is_none()) else { return Ok(()) };
        let work = format!("{} {:?}", job.path, job.bundles_to_write.as_ref().map(Vec::len));
        if !self.steps.has_ended(FleetStep::Job, work) {
            return Ok(());
        }
        let Some(folders) = &mut job.bundles_to_write else {
            match self.read_repository(&job.git_repo).await {
                Ok(folders) => job.bundles_to_write = Some(folders),
                Err(error) => job.error = Some(format!("{error:#}")),
            }
            return Ok(());
        };
        let Some(Folder { bundle, files }) = folders.first() else { return self.delete_job(state).await };
        let (git_repo, own) = (&job.git_repo, &job.git_repo["spec"]);
        // Fleet passes them on from 0.6, which came with Rancher 2.7.2.
        let passes_labels_on = self.world.version > Version::V2_6;
        let mut labels = if passes_labels_on { git_repo["metadata"]["labels"].clone() } else { Value::Null };
        (labels[BUNDLE_LABEL], labels["fleet.cattle.io/commit"]) = (json!(name(git_repo)), json!(state.commit));
        let mut spec = json!({"resources": files, "namespace": own["targetNamespace"]});
        for field in ["targets", "paused", "keepResources", "forceSyncGeneration"] {
            spec[field] = own[field].clone();
        }
        self.write_bundle(git_repo, bundle, labels, spec).await?;
        folders.remove(0);
        Ok(())
    }

    /// Deletes the Bundles that it no longer finds, even if it then fails for finding none.
    async fn read_repository(&self, git_repo: &Value) -> Result<Vec<Folder>> {
        let checkout = tempfile::tempdir_in(&self.world.dir)?;
        let remote = self.remote(namespace(git_repo), text(git_repo, "/spec/clientSecretName")).await?;
        let cloned = remote.check_out(text(git_repo, "/spec/repo"), reference(git_repo).1, checkout.path()).await;
        cloned.context("failed to clone repo")?;
        let mut paths: Vec<_> = elements(&git_repo["spec"]["paths"]).iter().filter_map(Value::as_str).collect();
        if paths.is_empty() {
            paths.push(".");
        }
        let mut folders = Vec::new();
        for path in paths.iter().filter(|path| !path.contains("..") && !path.starts_with('/')) {
            let bundle = format!("{}-{path}", name(git_repo)).replace(['/', '.'], "-").trim_end_matches('-').to_owned();
            let files = manifests(&checkout.path().join(path));
            folders.extend((!files.is_empty()).then_some(Folder { bundle, files }));
        }
        for bundle in self.bundles_of(git_repo, BUNDLE_LABEL) {
            if folders.iter().all(|folder| folder.bundle != name(&bundle)) {
                self.bundles.delete(&bundle).await?;
            }
        }
        if folders.is_empty() {
            bail!("no resource found at the following paths to deploy: [{}]", paths.join(" "));
        }
        Ok(folders)
    }
}

fn manifests(folder: &Path) -> Vec<Value> {
    let mut paths: Vec<_> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    paths.sort();
    let file = |path: &std::path::PathBuf| {
        Some(json!({"name": path.file_name()?.to_str()?, "content": std::fs::read_to_string(path).ok()?}))
    };
    paths.iter().filter_map(file).collect()
}
