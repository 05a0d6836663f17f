//! `moved` from `kubectl_manifest` and `kubernetes_manifest`.
//!
//! Their states name no cluster, and a move does not see the configuration. So the moved state has a null `cluster_id`,
//! and nothing is read until the first update supplies one. The old text may be secret, so only its outline is kept.

use serde::Deserialize;
use serde_json::Value as Json;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::objects::DEFAULT_NAMESPACE;
use super::state::{Entry, Private};
use super::{Manifest, documents, files};
use crate::object::ObjectRef;
use crate::plugin::{Report, codec, headline};
use crate::terraform::holding;
use crate::terraform::input::texts;
use crate::terraform::report::Explain;
use crate::wait::Waiter;

pub const TYPE_NAMES: [&str; 2] = ["kubectl_manifest", "kubernetes_manifest"];

/// The attributes of both types that carry over.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    /// The path of a `kubectl_manifest`'s object in the API.
    id: Option<String>,
    yaml_body: Option<String>,
    uid: Option<String>,
    /// Of a `kubernetes_manifest`: its `value` beside its `type`.
    manifest: Json,
}

impl Source {
    fn namespace(&self) -> Option<&str> {
        let (_, rest) = self.id.as_deref()?.split_once("/namespaces/")?;
        Some(rest.split_once('/')?.0)
    }
}

pub fn state(diags: &mut Diagnostics, json: &[u8]) -> Option<(Manifest, Private)> {
    let source: Source = codec::from_json(diags, json)?;
    let text = source.yaml_body.clone().unwrap_or_else(|| source.manifest["value"].to_string());
    // `kubectl_manifest` applies only the first document of its text.
    let Some(mut declared) = documents::read(&text).ok().and_then(|objects| objects.into_iter().next()) else {
        diags.fail(headline!("Unsupported move"), "The object in the old state cannot be read. Import it instead.");
        return None;
    };
    let mut object = declared.reference.clone();
    if source.id.is_some() {
        object.namespace = source.namespace().unwrap_or_default().to_owned();
    }
    if object.is("", "Secret") {
        // As after an import, the Secret keeps the keys that the new text lacks.
        declared.body.as_object_mut()?.retain(|key, _| key != "data" && key != "stringData");
    }
    let private = Private {
        is_imported: true,
        outlines: [(object.to_string(), files::outline(&declared))].into(),
        uids: source.uid.into_iter().filter(|uid| !uid.is_empty()).map(|uid| (object.to_string(), uid)).collect(),
        ..Private::default()
    };
    let state = Manifest {
        objects: Value::Value(vec![Entry::new(&object, false)]),
        wait: Value::Value(true),
        owner_id: holding::pending_id(),
        drifted_objects: texts([]),
        ..Manifest::default()
    };
    Some((state, private))
}

/// Fails unless the cluster of `waiter` has the object that was moved.
pub async fn find(waiter: &Waiter, prior: &Manifest, private: &Private, diags: &mut Diagnostics) -> Option<()> {
    for object in prior.references() {
        let live =
            waiter.ask(object.to_string(), || waiter.api().find(&object, DEFAULT_NAMESPACE)).await.explain(diags)?;
        if live.is_none_or(|live| private.uids.get(&object.to_string()).is_some_and(|uid| *uid != live.metadata.uid)) {
            diags.fail(headline!("Moved object is not in this cluster").on("cluster_id"), elsewhere(waiter, &object));
            return None;
        }
    }
    Some(())
}

fn elsewhere(waiter: &Waiter, object: &ObjectRef) -> String {
    format!(
        "The cluster {} does not have the {object} that the old resource managed. Nothing was changed.\n\nSet \
         `cluster_id` to the cluster of the old resource. If the object has been deleted, remove this resource with \
         `state rm`, and apply again.",
        waiter.api().id
    )
}

pub fn refuse_destroy(diags: &mut Diagnostics) {
    let detail = "The old resource did not record its cluster, so the provider does not know where the object is. First \
         apply the `moved` block with the `cluster_id` and the text of the object. Then destroy it.";
    diags.fail(headline!("Move is not finished"), detail);
}
