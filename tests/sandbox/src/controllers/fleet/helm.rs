//! An agent's runs of real Helm, with the options that Fleet gives it.

use std::path::Path;
use std::sync::Arc;

use crate::release::documents;
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::rollout::merge;
use super::{FleetVersion, Installed, charts};
use crate::controllers::pod::helm_command;
use crate::kube::{elements, text};
use crate::world::World;
use crate::{Revision, Version, release, tools};

const DEFAULT_HISTORY: u64 = 2;

/// The Helm of one cluster's agent.
#[derive(Clone)]
pub struct Helm {
    pub fleet: FleetVersion,
    pub cluster: Arc<World>,
}

/// One try to deploy a Bundle.
pub struct Task {
    /// Where the Bundle and its Secrets are.
    pub upstream: Arc<World>,
    pub bundle: Arc<Value>,
    /// The cluster's own part of the Bundle's spec.
    pub options: Value,
}

pub struct Outcome {
    pub error: Option<String>,
    /// The newest revision afterwards, which a failure can leave too.
    pub release: Option<Arc<Installed>>,
}

impl Task {
    fn namespace(&self) -> &str {
        let choices = ["/namespace", "/defaultNamespace"].map(|pointer| text(&self.options, pointer));
        choices.into_iter().find(|namespace| !namespace.is_empty()).unwrap_or("default")
    }

    fn release(&self) -> &str {
        self.options["helm"]["releaseName"].as_str().unwrap_or(crate::kube::name(&self.bundle))
    }
}

impl Helm {
    pub async fn deploy(self, task: Task) -> Outcome {
        let error = self.install_or_upgrade(&task).await.err().map(|error| format!("{error:#}"));
        let release = self.newest(task.namespace(), task.release()).await.ok().flatten();
        Outcome { error, release: release.map(Arc::new) }
    }

    async fn install_or_upgrade(&self, task: &Task) -> Result<()> {
        let home = tempfile::tempdir_in(&self.cluster.dir)?;
        std::fs::write(home.path().join("chart.tgz"), charts::for_bundle(task).await?.pack()?)?;
        std::fs::write(home.path().join("values.json"), self.values(task).await?.to_string())?;
        let operands = [task.release(), "chart.tgz", "--values=values.json", "--namespace", task.namespace()];
        if !text(&task.options, "/namespace").is_empty() {
            let rendered = documents(&self.run(home.path(), &[&["template"], &operands[..]].concat()).await?)?;
            if let Some(role) = rendered.iter().find(|object| object["kind"] == "ClusterRole") {
                bail!("invalid cluster scoped object [name={} kind=ClusterRole] found", crate::kube::name(role));
            }
        }
        let is_install = self.newest(task.namespace(), task.release()).await?.is_none();
        let flags = if is_install { self.install_flags(task) } else { self.upgrade_flags(task) };
        let arguments: Vec<_> = flags.iter().map(String::as_str).chain(operands).collect();
        self.run(home.path(), &arguments).await.map(drop)
    }

    fn has_helm_4(&self) -> bool {
        self.fleet == FleetVersion::V0_16
    }

    fn install_flags(&self, task: &Task) -> Vec<String> {
        let helm = &task.options["helm"];
        let mut flags = ["install", "--replace", "--create-namespace"].map(String::from).to_vec();
        flags.push(format!("--take-ownership={}", helm["takeOwnership"] == true));
        if self.has_helm_4() {
            flags.push(format!("--server-side={}", helm["takeOwnership"] != true && helm["force"] != true));
        }
        [flags, self.common_flags(helm)].concat()
    }

    /// No flag resets the values, so Helm reuses the earlier ones when it is given none.
    fn upgrade_flags(&self, task: &Task) -> Vec<String> {
        let helm = &task.options["helm"];
        let history = helm["maxHistory"].as_u64().unwrap_or(DEFAULT_HISTORY);
        let mut flags = vec!["upgrade".to_owned(), "--take-ownership".to_owned(), format!("--history-max={history}")];
        match helm["force"] == true {
            true if self.has_helm_4() => flags.extend(["--force-replace", "--server-side=false"].map(String::from)),
            true => flags.push("--force".to_owned()),
            false => {}
        }
        [flags, self.common_flags(helm)].concat()
    }

    fn common_flags(&self, helm: &Value) -> Vec<String> {
        let timeout = helm["timeoutSeconds"].as_u64().unwrap_or(0);
        let switches = [
            ("--wait", timeout > 0),
            ("--wait-for-jobs", helm["waitForJobs"] == true),
            ("--skip-schema-validation", helm["skipSchemaValidation"] == true),
            (if self.has_helm_4() { "--rollback-on-failure" } else { "--atomic" }, helm["atomic"] == true),
        ];
        let set = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned());
        set.chain([format!("--timeout={timeout}s")]).collect()
    }

    async fn values(&self, task: &Task) -> Result<Value> {
        let mut values = json!({});
        merge(&mut values, &task.options["helm"]["values"]);
        for source in elements(&task.options["helm"]["valuesFrom"]) {
            for (field, plural) in [("configMapKeyRef", "configmaps"), ("secretKeyRef", "secrets")] {
                if source[field].is_object() {
                    merge(&mut values, &self.values_from(task, plural, &source[field]).await?);
                }
            }
        }
        Ok(values)
    }

    async fn values_from(&self, task: &Task, plural: &str, reference: &Value) -> Result<Value> {
        let (name, key) = (text(reference, "/name"), reference["key"].as_str().unwrap_or("values.yaml"));
        let is_copied = elements(&task.options["downstreamResources"]).iter().any(|copied| copied["name"] == name);
        let (kube, namespace) = match is_copied {
            true => (&task.upstream.kube, crate::kube::namespace(&task.bundle)),
            false => (&self.cluster.kube, reference["namespace"].as_str().unwrap_or(task.namespace())),
        };
        let object = kube.find(&format!("/api/v1/namespaces/{namespace}/{plural}/{name}")).await?;
        let object = object.with_context(|| format!("{plural} {name:?} not found"))?;
        let data = object["data"][key].as_str().with_context(|| format!("key {key} is missing from {name}"))?;
        let yaml = if plural == "secrets" { BASE64_STANDARD.decode(data)? } else { data.into() };
        Ok(serde_norway::from_slice(&yaml)?)
    }

    /// With `keepResources`, only the records go, and only if the release has its Bundle's name.
    pub async fn uninstall(self, bundle: String, release: Arc<Installed>) -> Result<()> {
        let Installed { namespace, name, .. } = &*release;
        let newest = self.newest(namespace, name).await?;
        let Some(newest) = newest.filter(|newest| newest.annotation(charts::BUNDLE_ID) == bundle) else {
            return Ok(());
        };
        if !newest.keeps_resources() {
            let home = tempfile::tempdir_in(&self.cluster.dir)?;
            self.run(home.path(), &["uninstall", name, "--namespace", namespace]).await?;
        } else if *name == bundle {
            self.cluster.kube.delete(&release::records_path(namespace, name)).await?;
        }
        Ok(())
    }

    async fn newest(&self, namespace: &str, name: &str) -> Result<Option<Installed>> {
        let secrets = self.cluster.kube.get(&release::records_path(namespace, name)).await?;
        let records = elements(&secrets["items"]).iter().map(release::decode).collect::<Result<Vec<_>>>()?;
        let Some(record) = records.iter().max_by_key(|record| record["version"].as_u64()) else { return Ok(None) };
        let Revision { version, values, objects, annotations, .. } = Revision::from_record(record);
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        Ok(Some(Installed { namespace, name, version, values, objects, annotations }))
    }

    /// Returns the output, or fails with the error as Helm's library gives it.
    async fn run(&self, home: &Path, arguments: &[&str]) -> Result<String> {
        let program = tools::helm(if self.has_helm_4() { Version::V2_15 } else { Version::V2_9 });
        let mut command = helm_command(&self.cluster, &program, &self.cluster.kube, home)?;
        command.current_dir(home).args(arguments);
        let output = tokio::process::Command::from(command).kill_on_drop(true).output().await?;
        let log = format!("\n{}", String::from_utf8_lossy(&output.stderr));
        let error = log.split_once("\nError: ").map_or(log.as_str(), |(_, error)| error);
        let error = error.trim_start_matches("INSTALLATION FAILED: ").trim_start_matches("UPGRADE FAILED: ");
        ensure!(output.status.success(), "{}", error.split("\n\nUse --debug").next().unwrap_or_default().trim());
        Ok(String::from_utf8(output.stdout)?)
    }
}
