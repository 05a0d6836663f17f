//! The provider's `preview`. It is advice: nothing that it finds enters the planned state.

use std::sync::Arc;

use tokio::sync::{OnceCell, Semaphore};

use super::values::Analysis;
use super::{Check, Deployment};
use crate::app::release::marks;
use crate::app::runner::local::find_helm;
use crate::helm::packing;
use crate::helm::preview::{self, PreviewRequest, Rendering};
use crate::helm::program::HelmError;
use crate::object::ObjectRef;
use crate::plugin::headline;
use crate::shared::PerKey;
use crate::wait::{Failure, Waiter};

/// Each preview runs Helm and holds a few whole manifests.
const AT_ONCE: usize = 2;
const LOOKUP_NOTE: &str = "\n\nThis chart uses `lookup` to read the cluster, which the preview cannot do. Where it \
     does, the apply may render something else.";

struct Capabilities {
    kubernetes_version: String,
    apis: Vec<String>,
}

struct Shared {
    /// By cluster.
    capabilities: PerKey<String, OnceCell<Arc<Capabilities>>>,
    turns: Semaphore,
}

impl Default for Shared {
    fn default() -> Self {
        Self { capabilities: PerKey::default(), turns: Semaphore::new(AT_ONCE) }
    }
}

impl Shared {
    async fn capabilities(&self, waiter: &Waiter, cluster: &str) -> Result<Arc<Capabilities>, Failure> {
        let slot = self.capabilities.get(cluster.to_owned());
        let read = || async {
            let (kubernetes_version, apis) =
                tokio::try_join!(waiter.api().kubernetes_version(), waiter.api().capabilities())?;
            Ok(Arc::new(Capabilities { kubernetes_version, apis }))
        };
        waiter.until("the cluster's list of APIs", || slot.get_or_try_init(read)).await.cloned()
    }
}

/// Why the installed objects cannot be compared with, if so.
fn obstacle(deployment: &Deployment) -> Option<&'static str> {
    if deployment.release.is_none() {
        return Some("The release's `name` or `namespace` is not known until apply.");
    }
    let is_hidden = deployment.installed().is_some_and(|newest| newest.manifest().is_none());
    is_hidden.then_some("The token may not read Secrets in the release's namespace, where Helm keeps the manifest.")
}

impl Check<'_> {
    /// Returns the objects that leave the release, if there is a preview.
    pub(super) async fn preview(
        &mut self,
        deployment: &Deployment,
        packed: &[u8],
        analysis: &Analysis,
    ) -> Option<Vec<ObjectRef>> {
        let provider = self.planning.provider;
        if !provider.plans.preview {
            return None;
        }
        let shared = provider.server.shared::<Shared>();
        let helm = find_helm(&provider.server, &provider.plans.helm_binary).await;
        let helm = &helm.inspect_err(|why| self.findings.warn_once(headline!("No preview without Helm"), why)).ok()?;
        let needs_schema = analysis.verdict.unusable.is_some() && !helm.can_skip_schema();
        let too_old = "This Helm would apply the chart's schema, and may fetch parts of it. Use Helm 3.16 or later.";
        if let Some(why) = obstacle(deployment).or(needs_schema.then_some(too_old)) {
            self.findings.warn(headline!("No preview"), why);
            return None;
        }
        let release = deployment.release.as_ref()?;
        let waiter = self.waiter();
        let cluster = shared.capabilities(&waiter, &release.cluster).await;
        let cluster = cluster.inspect_err(|failure| self.findings.could_not_check(failure)).ok()?;
        let next = deployment.installed().filter(|_| analysis.uses_revision).map(|newest| newest.number + 1);
        let numbered = next.and_then(|next| packing::with_revision(packed, next).ok());
        let request = PreviewRequest {
            rendering: Rendering {
                packed: numbered.as_deref().unwrap_or(packed),
                release: &release.name,
                namespace: &release.namespace,
                kubernetes_version: &cluster.kubernetes_version,
                apis: &cluster.apis,
                is_upgrade: deployment.installed().is_some(),
                post_render: &self.inputs.wanted.local.post_render,
            },
            values: &analysis.sent,
            secret_paths: &deployment.history.secrets().joined(&self.inputs.wanted.secrets).paths,
            installed: deployment.installed().and_then(|newest| newest.manifest()).unwrap_or_default(),
            installed_is_secret: self.may_hold_other_secrets(deployment),
            uses_time: analysis.uses_time,
        };
        let work = async {
            let _turn = shared.turns.acquire().await;
            preview::preview(helm, request).await
        };
        let note = if analysis.uses_lookup { LOOKUP_NOTE } else { "" };
        match provider.server.unless_interrupted(work).await? {
            Ok(diff) => {
                self.findings.warn(headline!("Preview"), format!("{diff}{note}"));
                return Some(diff.removed().cloned().collect());
            }
            // What the chart misses in the cluster may be there by the time of the apply.
            Err(HelmError::Template(error)) if analysis.uses_lookup || analysis.uses_api_list => {
                self.findings.warn(headline!("Chart does not render"), format!("{error}{note}"));
            }
            Err(HelmError::Template(error)) => self.findings.fault(headline!("Chart does not render"), error),
            Err(other) => self.findings.warn(headline!("No preview"), other),
        }
        None
    }

    /// Whether the installed revision has values that were secret and no longer are, or that no one has classified.
    fn may_hold_other_secrets(&self, deployment: &Deployment) -> bool {
        let Some(live) = deployment.installed().and_then(|newest| newest.values.as_ref()) else { return false };
        let mut dropped = deployment.history.secrets().paths;
        dropped.retain(|path| live.get(path).is_some() && !self.inputs.wanted.secrets.paths.contains(path));
        let is_foreign = deployment.installed().is_some_and(|newest| marks::get(newest, marks::REQUEST).is_none());
        is_foreign || !dropped.is_empty()
    }
}
