//! The record that each patch keeps on an object, so that one write changes the fields and says what they were.
//!
//! A Secret's annotation has no values. It names a second Secret that has them, and that is written first. Two names
//! take turns, so the one in use is never changed.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::fields::{Changes, Path};
use crate::kube::write::outline::digest;
use crate::object::ObjectRef;
use crate::rancher::objects::{AnyObject, Apply, Collection, ObjectPath};
use crate::rancher::{ApiError, ClusterApi};

const PREFIX: &str = "rancherapps/patch-";
pub const FIELD_MANAGER: &str = "rancherapps-patch";

/// A create holds all of its objects or none, so one write must decide.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Unconfirmed,
    /// It counts once the patch is confirmed on this object.
    With(ObjectRef),
    Confirmed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    #[serde(skip)]
    pub id: String,
    pub standing: Standing,
    pub paths: Vec<Path>,
    /// The fields are from `yaml_wo`, so nothing may read the object into a state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_write_only: bool,
    /// `yaml_wo_version`, if the fields are from `yaml_wo`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    /// The Secret that has `changes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_in: Option<String>,
}

pub fn annotation(id: &str) -> String {
    format!("{PREFIX}{id}")
}

pub fn all_on(live: &AnyObject) -> impl Iterator<Item = Record> {
    live.metadata.annotations.iter().filter_map(|(key, text)| {
        Some(Record { id: key.strip_prefix(PREFIX)?.to_owned(), ..serde_json::from_str(text).ok()? })
    })
}

fn secret_beside(live: &AnyObject, name: &str) -> ObjectPath {
    Collection::core("Secret", "secrets", &live.metadata.namespace).member(name)
}

fn secret_names(id: &str, live: &AnyObject) -> [String; 2] {
    ["a", "b"].map(|turn| format!("rancherapps.patch.{id}.{}.{turn}", digest(&json!(live.metadata.uid), 8)))
}

impl Record {
    /// Reads the `changes` of a Secret. They stay `None` if someone has deleted them.
    pub async fn complete(mut self, api: ClusterApi<'_>, live: &AnyObject) -> Result<Self, ApiError> {
        if let Some(name) = &self.kept_in {
            let secret = api.object(&secret_beside(live, name)).await?;
            let bytes = secret.and_then(|secret| BASE64_STANDARD.decode(secret.text("/data/changes")).ok());
            self.changes = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        }
        Ok(self)
    }

    /// The text of the annotation. `replaced` is this patch's present record on `live`.
    pub async fn store(
        mut self,
        api: ClusterApi<'_>,
        live: &AnyObject,
        replaced: Option<&Self>,
    ) -> Result<String, ApiError> {
        if live.reference().is("", "Secret") {
            let [first, second] = secret_names(&self.id, live);
            let name = if replaced.is_some_and(|it| it.kept_in.as_ref() == Some(&first)) { second } else { first };
            let owner =
                json!({"apiVersion": "v1", "kind": "Secret", "name": live.metadata.name, "uid": live.metadata.uid});
            let secret = json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "ownerReferences": [owner]},
                "data": {"changes": BASE64_STANDARD.encode(json!(self.changes.take()).to_string())},
            });
            let how = Apply { field_manager: FIELD_MANAGER, force: true, dry_run: false };
            api.apply_object(&secret_beside(live, &name), &secret, how).await?;
            self.kept_in = Some(name);
        }
        Ok(json!(self).to_string())
    }
}

/// Deletes the Secrets of the patch `id` that no record on `live` names.
pub async fn clean_up(api: ClusterApi<'_>, live: &AnyObject, id: &str) -> Result<(), ApiError> {
    let in_use: Vec<_> = all_on(live).filter_map(|record| record.kept_in).collect();
    for name in secret_names(id, live).iter().filter(|name| live.reference().is("", "Secret") && !in_use.contains(name))
    {
        let at = secret_beside(live, name);
        if let Some(secret) = api.object(&at).await? {
            api.delete_object(&at, &secret.metadata).await?;
        }
    }
    Ok(())
}
