//! Feature flags.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Collection;
use crate::helm::or_default;
use crate::rancher::kube::{Edits, Metadata, Object, Strings};
use crate::rancher::{ApiError, Client, ErrorKind, Optional};

const MANAGEMENT_API: &str = "management.cattle.io/v3";
const FEATURE_TYPE: &str = "management.cattle.io.features";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FeatureStatus {
    pub default: bool,
    pub dynamic: bool,
    pub description: String,
    pub locked_value: Option<bool>,
    /// The flag needs Rancher Prime, and this server is not one.
    #[serde(rename = "prime")]
    pub lacks_prime: bool,
}

impl FeatureStatus {
    fn effective(&self, value: Option<bool>) -> bool {
        !self.lacks_prime && self.locked_value.or(value).unwrap_or(self.default)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Feature {
    pub id: String,
    /// As stored; `None` while the flag follows its default.
    pub value: Option<bool>,
    pub status: FeatureStatus,
    pub annotations: Strings,
}

impl Feature {
    pub fn effective(&self) -> bool {
        self.status.effective(self.value)
    }
}

impl Client {
    async fn is_prime(&self) -> Result<bool, ApiError> {
        Ok(self.public_version().await?.is_some_and(|public| public.rancher_prime == "true"))
    }

    /// Whether each flag that has an object is on.
    pub async fn effective_features(&self) -> Result<BTreeMap<String, bool>, ApiError> {
        #[derive(Deserialize)]
        struct Listed {
            id: String,
            value: Option<bool>,
            #[serde(default, deserialize_with = "or_default")]
            status: FeatureStatus,
        }
        let mut listed = self.get(&["v3", "features"]).json::<Collection<Listed>>().await?.data;
        if listed.iter().any(|feature| feature.status.lacks_prime) && self.is_prime().await? {
            listed.iter_mut().for_each(|feature| feature.status.lacks_prime = false);
        }
        Ok(listed.into_iter().map(|feature| (feature.id, feature.status.effective(feature.value))).collect())
    }

    /// Read through `/v1`, because `/v3` puts the default in the place of an unset value.
    pub async fn feature(&self, name: &str) -> Result<Option<Feature>, ApiError> {
        #[derive(Default, Deserialize)]
        struct Spec {
            value: Option<bool>,
        }
        let found = self.cluster("local").steve(&[FEATURE_TYPE, name]).json().await.optional()?;
        let Some(Object::<Spec, FeatureStatus> { metadata, spec, mut status }) = found else { return Ok(None) };
        status.lacks_prime = status.lacks_prime && !self.is_prime().await?;
        Ok(Some(Feature { id: name.to_owned(), value: spec.value, status, annotations: metadata.annotations }))
    }

    /// Writes `feature`'s value, creating its object if there is none.
    ///
    /// Fails with a conflict if someone else has changed one of `annotations` since `feature` was read.
    pub async fn write_feature(&self, feature: &Feature, annotations: &Edits) -> Result<(), ApiError> {
        let local = self.cluster("local");
        let call = local.steve(&[FEATURE_TYPE, &feature.id]);
        // The whole object goes back: there is no status subresource, so a missing status would be erased.
        let stored = call.clone().json::<Value>().await.optional()?.filter(Value::is_object);
        let FeatureStatus { default, dynamic, description, .. } = &feature.status;
        let status = json!({"default": default, "dynamic": dynamic, "description": description});
        let fresh = json!({"apiVersion": MANAGEMENT_API, "kind": "Feature", "metadata": {"name": feature.id}, "status": status});
        let mut object = stored.clone().filter(|stored| stored["metadata"].is_object()).unwrap_or(fresh);
        let mut kept: Strings = serde_json::from_value(object["metadata"]["annotations"].take()).unwrap_or_default();
        let is_foreign = |(key, new): (&String, &Option<String>)| {
            ![feature.annotations.get(key), new.as_ref()].contains(&kept.get(key))
        };
        if annotations.iter().any(is_foreign) {
            return Err(ApiError::new(ErrorKind::Conflict, "the feature has changed since it was read"));
        }
        kept.retain(|key, _| !annotations.contains_key(key));
        kept.extend(annotations.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
        object["metadata"]["annotations"] = json!(kept);
        object["spec"] = json!({"value": feature.value});
        match stored {
            Some(_) => call.write(Method::PUT, &object).done().await,
            None => local.kube(MANAGEMENT_API, &["features"]).write(Method::POST, &object).done().await,
        }
    }

    pub async fn delete_feature(&self, name: &str) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Stored {
            metadata: Metadata,
        }
        let call = self.cluster("local").kube(MANAGEMENT_API, &["features", name]);
        match call.clone().json::<Stored>().await.optional()? {
            Some(stored) => call.delete(&stored.metadata).await,
            None => Ok(()),
        }
    }
}
