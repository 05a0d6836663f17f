//! The Job in which Fleet clones a repository and writes its Bundles.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::controller::Controller;
use super::git_repos::{BUNDLE_LABEL, GitState, reference};
use super::parents::remote;
use super::rollout::merge;
use super::store::{generation, uid};
use super::{API_VERSION, FleetStep, FleetVersion};
use crate::kube::{elements, name, namespace, now, text};
use crate::tools;

#[derive(Clone)]
pub struct Job {
    /// The GitRepo as it was at the start.
    git_repo: Value,
    commit: String,
    number: usize,
    /// `None` until it has cloned.
    bundles_to_write: Option<Vec<Folder>>,
    pub error: Option<String>,
}

#[derive(Clone)]
struct Folder {
    bundle: String,
    /// Its `fleet.yaml`, with the other files as `resources`.
    spec: Value,
}

fn jobs_of(git_repo: &Value) -> String {
    format!("/apis/batch/v1/namespaces/{}/jobs", namespace(git_repo))
}

/// A Job is named after the address and the commit, so Fleet loses sight of one when either changes.
fn job_name(git_repo: &Value, commit: &str) -> String {
    let mut hasher = DefaultHasher::new();
    (text(git_repo, "/spec/repo"), commit).hash(&mut hasher);
    format!("{}-{:05x}", name(git_repo), hasher.finish() % 0x10_0000)
}

impl Controller {
    async fn delete_job(&self, git_repo: &Value, commit: &str) -> Result<()> {
        let path = format!("{}/{}?propagationPolicy=Background", jobs_of(git_repo), job_name(git_repo, commit));
        Ok(self.world.kube.delete(&path).await?)
    }

    /// As Kubernetes does when their owner goes.
    pub async fn delete_jobs(&self, git_repo: &Value) -> Result<()> {
        let jobs = self.world.kube.get(&jobs_of(git_repo)).await?;
        for job in
            elements(&jobs["items"]).iter().filter(|job| text(job, "/metadata/ownerReferences/0/uid") == uid(git_repo))
        {
            self.world
                .kube
                .delete(&format!("{}/{}?propagationPolicy=Background", jobs_of(git_repo), name(job)))
                .await?;
        }
        Ok(())
    }

    pub async fn start_job(&self, git_repo: &Value, state: &mut GitState) -> Result<()> {
        if let Some(unfinished) = state.job.take().filter(|job| job.error.is_none()) {
            self.delete_job(&unfinished.git_repo, &unfinished.commit).await?;
        }
        if self.version > FleetVersion::V0_13 {
            self.delete_job(git_repo, &state.commit).await?;
        }
        let commit = state.polled_commit.clone();
        self.delete_job(git_repo, &commit).await?;
        state.jobs_started += 1;

        let owner = json!({"apiVersion": API_VERSION, "kind": "GitRepo", "name": name(git_repo), "uid": uid(git_repo)});
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "fleet", "image": "rancher/fleet"}]});
        // The hold keeps the stand-in for Kubernetes' own controller from ending it.
        let annotations =
            json!({"commit": commit, "generation": generation(git_repo).to_string(), "sandbox/hold": "fleet"});
        let metadata =
            json!({"name": job_name(git_repo, &commit), "ownerReferences": [owner], "annotations": annotations});
        let job = json!({"metadata": metadata, "spec": {"backoffLimit": 0, "template": {"spec": pod}}});
        self.world.kube.create(&jobs_of(git_repo), &job).await?;
        (state.generation, state.commit) = (generation(git_repo), commit.clone());
        let number = state.jobs_started;
        state.job = Some(Job { git_repo: git_repo.clone(), commit, number, bundles_to_write: None, error: None });
        Ok(())
    }

    /// A Job writes its Bundles one by one. One that succeeds is deleted, and one that fails stays.
    pub async fn advance_job(&mut self, state: &mut GitState) -> Result<()> {
        let Some(job) = state.job.as_mut().filter(|job| job.error.is_none()) else { return Ok(()) };
        let work = format!("{} {} {:?}", uid(&job.git_repo), job.number, job.bundles_to_write.as_ref().map(Vec::len));
        if !self.steps.has_ended(FleetStep::Job, work) {
            return Ok(());
        }
        let Some(folders) = &mut job.bundles_to_write else {
            match self.read_repository(&job.git_repo).await {
                Ok(folders) => job.bundles_to_write = Some(folders),
                Err(error) => self.fail_job(job, format!("{error:#}")).await?,
            }
            return Ok(());
        };
        let Some(Folder { bundle, spec }) = folders.first() else {
            self.delete_job(&job.git_repo, &job.commit).await?;
            state.job = None;
            return Ok(());
        };
        let (git_repo, own) = (&job.git_repo, &job.git_repo["spec"]);
        let passes_labels_on = self.version > FleetVersion::V0_3;
        let mut labels = if passes_labels_on { git_repo["metadata"]["labels"].clone() } else { Value::Null };
        (labels[BUNDLE_LABEL], labels["fleet.cattle.io/commit"]) = (json!(name(git_repo)), json!(job.commit));
        let mut spec = spec.clone();
        let mut overrides = json!({"namespace": own["targetNamespace"]});
        for field in ["targets", "paused", "keepResources", "forceSyncGeneration"] {
            overrides[field] = own[field].clone();
        }
        overrides.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        merge(&mut spec, &overrides);
        self.write_bundle(git_repo, bundle, labels, spec).await?;
        folders.remove(0);
        Ok(())
    }

    async fn fail_job(&self, job: &mut Job, error: String) -> Result<()> {
        job.error = Some(error);
        let message = "Job has reached the specified backoff limit";
        let failed = json!({"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded", "message": message});
        let path = format!("{}/{}", jobs_of(&job.git_repo), job_name(&job.git_repo, &job.commit));
        let status = json!({"startTime": now(), "failed": 1, "conditions": [failed]});
        Ok(self.world.kube.set_status(&path, status).await.map(drop)?)
    }

    /// Clones the branch as it is now, whatever commit the Job was started for. Deletes the Bundles that it no longer
    /// finds, even if it then fails for finding none.
    async fn read_repository(&self, git_repo: &Value) -> Result<Vec<Folder>> {
        let checkout = tempfile::tempdir_in(&self.world.dir)?;
        let remote = remote(&self.world, namespace(git_repo), text(git_repo, "/spec/clientSecretName")).await?;
        let cloned = remote.check_out(text(git_repo, "/spec/repo"), reference(git_repo).1, checkout.path()).await;
        cloned.map_err(|error| in_fleets_words(&error.to_string())).context("failed to clone repo")?;

        let mut paths: Vec<_> = elements(&git_repo["spec"]["paths"]).iter().filter_map(Value::as_str).collect();
        if paths.is_empty() {
            paths.push(".");
        }
        let mut folders = Vec::new();
        for path in paths.iter().filter(|path| !path.contains("..") && !path.starts_with('/')) {
            let bundle = format!("{}-{path}", name(git_repo)).replace(['/', '.'], "-").trim_end_matches('-').to_owned();
            let spec = read_folder(&checkout.path().join(path)).context("failed to process bundle")?;
            folders.extend(spec.map(|spec| Folder { bundle, spec }));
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

/// Fleet clones with a library, whose errors differ from those of the program git.
fn in_fleets_words(error: &str) -> anyhow::Error {
    anyhow::Error::msg(
        match error {
            _ if error.contains("error: 503") => "unexpected client error: status code: 503",
            _ if error.contains("could not read Username") => "authentication required",
            _ if error.contains("' not found") => "repository not found",
            _ if error.contains("invalid reference") => "unlinkat //workspace: device or resource busy",
            other => other.trim(),
        }
        .to_owned(),
    )
}

/// `None` if it has nothing to deploy.
fn read_folder(folder: &Path) -> Result<Option<Value>> {
    let (mut spec, mut files) = (json!({}), Vec::new());
    for path in if folder.is_dir() { tools::files_under(folder) } else { Vec::new() } {
        let name = path.strip_prefix(folder)?.display().to_string();
        if name == "fleet.yaml" {
            let parsed = serde_norway::from_slice(&std::fs::read(&path)?);
            merge(&mut spec, &parsed.context("reading fleet.yaml: error converting YAML to JSON")?);
        } else if name.ends_with(".yaml") {
            files.push(json!({"name": name, "content": std::fs::read_to_string(&path)?}));
        }
    }
    spec["resources"] = json!(files);
    Ok((!files.is_empty()).then_some(spec))
}
