//! Rancher 2.15 copies the default registry's pull secrets for a chart of `rancher-charts`, and names them in its values.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::kube::client::Client;
use crate::kube::seed::SOURCE_PULL_SECRET_LABEL;
use crate::kube::{elements, name, text};

const PATHS: [&[&str]; 3] =
    [&["global", "cattle", "imagePullSecrets"], &["global", "imagePullSecrets"], &["imagePullSecrets"]];
const MANAGED_LABEL: &str = "management.cattle.io/helm-op-pull-secret";
const RELEASE_LABEL: &str = "management.cattle.io/helm-op-release";

/// The copies that belong to one release.
pub(super) struct PullSecrets<'a> {
    pub kube: &'a Client,
    pub namespace: &'a str,
    pub release: &'a str,
}

impl PullSecrets<'_> {
    /// Fills each list that the chart's `defaults` declare, unless `values` has entries there and none is Rancher's.
    pub async fn inject(&self, repo: &Value, defaults: &Value, values: &mut Value) -> Result<()> {
        let sources = elements(&repo["spec"]["defaultImagePullSecrets"]);
        let mut managed = self.existing().await?;
        managed.extend(sources.iter().map(|source| self.copy_name(text(source, "/name"))));
        let is_managed = |entry: &Value| managed.iter().any(|name| entry == name || entry["name"] == *name);
        let list = |values: &Value, path| elements(at(values, path).unwrap_or(&Value::Null)).to_vec();
        let is_open = |path| {
            let entries = list(values, path);
            at(defaults, path).is_some() && (entries.is_empty() || entries.iter().any(is_managed))
        };
        let open: Vec<_> = PATHS.into_iter().filter(|path| is_open(*path)).collect();

        let mut copies = Vec::new();
        for source in sources.iter().filter(|_| !open.is_empty()) {
            copies
                .extend(self.copy(text(source, "/name"), text(values, "/global/cattle/systemDefaultRegistry")).await?);
        }
        self.delete_except(&copies).await?;
        for path in open {
            let entries = list(values, path);
            if entries.is_empty() && copies.is_empty() {
                continue;
            }
            let own = entries.into_iter().filter(|entry| !is_managed(entry));
            let own = own.map(|entry| if entry.is_string() { json!({"name": entry}) } else { entry });
            *make(values, path) = own.chain(copies.iter().map(|name| json!({"name": name}))).collect();
        }
        Ok(())
    }

    pub async fn delete_except(&self, kept: &[String]) -> Result<()> {
        for name in self.existing().await?.iter().filter(|name| !kept.contains(name)) {
            self.kube.delete(&format!("{}/{name}", self.collection())).await?;
        }
        Ok(())
    }

    /// Returns the copy's name; `None` if the source has no login for `registry`.
    async fn copy(&self, source: &str, registry: &str) -> Result<Option<String>> {
        let secret = self.kube.get(&format!("/api/v1/namespaces/cattle-system/secrets/{source}")).await?;
        let config = BASE64_STANDARD.decode(text(&secret, "/data/.dockerconfigjson"))?;
        let config: Value = serde_json::from_slice(&config).unwrap_or_default();
        let host = registry.split('/').next().unwrap_or_default();
        let login = &config["auths"][host];
        if login.is_null() || secret["metadata"]["labels"].get(SOURCE_PULL_SECRET_LABEL).is_none() {
            return Ok(None);
        }
        let name = self.copy_name(source);
        let copy = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/dockerconfigjson",
            "metadata": {"name": name, "labels": {MANAGED_LABEL: "true", RELEASE_LABEL: self.release}},
            "data": {".dockerconfigjson": BASE64_STANDARD.encode(json!({"auths": {host: login}}).to_string())},
        });
        self.kube.apply(&format!("{}/{name}", self.collection()), &copy).await?;
        Ok(Some(name))
    }

    async fn existing(&self) -> Result<Vec<String>> {
        let selector = format!("{MANAGED_LABEL}%3Dtrue,{RELEASE_LABEL}%3D{}", self.release);
        let list = self.kube.get(&format!("{}?labelSelector={selector}", self.collection())).await?;
        Ok(elements(&list["items"]).iter().map(|secret| name(secret).to_owned()).collect())
    }

    fn copy_name(&self, source: &str) -> String {
        format!("{}-{source}", self.release)
    }

    fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/secrets", self.namespace)
    }
}

fn at<'a>(values: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(values, |value, key| value.get(key))
}

/// The value at `path`, after replacing whatever is in the way with objects.
fn make<'a>(values: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(values, |value, key| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[key]
    })
}
