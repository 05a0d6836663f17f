//! The controller of HelmOps.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::controller::Controller;
use super::parents::{condition, remote, with_finalizer};
use super::store::{generation, is_terminating, uid};
use super::{FleetStep, charts};
use crate::kube::{name, namespace, text};

const BUNDLE_LABEL: &str = "fleet.cattle.io/fleet-helm-name";
const OWN_FIELDS: [&str; 4] = ["labels", "helmSecretName", "insecureSkipTLSVerify", "pollingInterval"];

const RETRY: Duration = Duration::from_secs(1);

/// A HelmOp is acted on once for each generation, unless that fails. So one that loses its Bundle does not make another.
#[derive(Clone, Default)]
pub struct HelmOpState {
    generation: i64,
    version: String,
    error: Option<String>,
    failed_at: Option<Instant>,
}

impl Controller {
    pub async fn reconcile_helm_op(&mut self, helm_op: &Value) -> Result<()> {
        if is_terminating(helm_op) {
            for bundle in self.bundles_of(helm_op, BUNDLE_LABEL) {
                self.bundles.delete(&bundle).await?;
            }
            return self.helm_ops.drop_finalizers(helm_op).await;
        }
        if helm_op["metadata"]["finalizers"].is_null() {
            let mut stored = with_finalizer(helm_op, "fleet.cattle.io/helmop-finalizer");
            stored["spec"]["targetCustomizationMode"] = json!("FirstMatch");
            return self.helm_ops.update(&stored).await;
        }
        let mut state = self.helm_op_states.get(uid(helm_op)).cloned().unwrap_or_default();
        let work = format!("{} {}", uid(helm_op), generation(helm_op));
        let is_due = state.generation != generation(helm_op) || state.failed_at.is_some_and(|at| at.elapsed() >= RETRY);
        if is_due && self.steps.has_ended(FleetStep::Source, work) {
            state.generation = generation(helm_op);
            match self.resolve(helm_op).await {
                Ok(version) => {
                    self.write_helm_op_bundle(helm_op, &version).await?;
                    (state.version, state.error) = (version, None);
                }
                Err(error) => state.error = Some(format!("{error:#}")),
            }
            state.failed_at = state.error.is_some().then(Instant::now);
            self.helm_op_states.insert(uid(helm_op).to_owned(), state.clone());
        }
        let accepted = (state.generation > 0).then(|| condition("Accepted", state.error.as_deref()));
        let mut status = self.parent_status(&self.bundles_of(helm_op, BUNDLE_LABEL), Vec::from_iter(accepted));
        status["version"] = json!(state.version);
        self.helm_ops.set_status(helm_op, status).await
    }

    async fn resolve(&self, helm_op: &Value) -> Result<String> {
        let helm = &helm_op["spec"]["helm"];
        if text(helm, "/repo").starts_with("oci://") && !text(helm, "/chart").is_empty() {
            bail!("helm options invalid: OCI repository with a non-empty chart field");
        }
        // So new credentials are not tried here, unless the chart changes with them.
        let is_same =
            |bundle: &Value| ["repo", "chart", "version"].iter().all(|key| bundle["spec"]["helm"][key] == helm[key]);
        if self.bundles_of(helm_op, BUNDLE_LABEL).iter().any(|bundle| is_same(bundle)) {
            return Ok(text(helm, "/version").to_owned());
        }
        let remote = remote(&self.world, namespace(helm_op), text(helm_op, "/spec/helmSecretName")).await?;
        let entry =
            charts::find(&remote, helm).await.map_err(|error| error.context("could not get a chart version"))?;
        Ok(text(&entry, "/version").to_owned())
    }

    async fn write_helm_op_bundle(&mut self, helm_op: &Value, version: &str) -> Result<()> {
        let (mut spec, mut labels) = (helm_op["spec"].clone(), helm_op["spec"]["labels"].clone());
        labels[BUNDLE_LABEL] = json!(name(helm_op));
        spec["helm"]["version"] = json!(version);
        spec["helmOpOptions"] = json!({"helmOpSecretName": text(helm_op, "/spec/helmSecretName")});
        OWN_FIELDS.into_iter().for_each(|field| spec[field] = Value::Null);
        for (index, target) in spec["targets"].as_array_mut().into_iter().flatten().enumerate() {
            if target["name"].is_null() {
                target["name"] = json!(format!("target{index:03}"));
            }
        }
        self.write_bundle(helm_op, name(helm_op), labels, spec).await
    }
}
