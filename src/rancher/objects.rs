//! Any Kubernetes object by its kind, with discovery cached for each cluster.

use std::sync::Arc;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::client::Call;
use super::kube::{Conditions, Deleted, Edits, FirstPage, Metadata, ServedKind};
use super::{ApiError, ClusterApi, ErrorKind, Feed, Optional};
use crate::object::ObjectRef;
use crate::plugin::remarks;
use crate::redact;
use crate::shared::PerKey;

/// Requests for objects that may be in flight on one cluster. They all pass through the one tunnel of its agent.
pub const MAX_IN_FLIGHT: usize = 8;

/// What the resources of one run share about a cluster's objects.
struct ObjectAccess {
    /// By API version.
    discovery: PerKey<String, Mutex<Vec<ServedKind>>>,
    in_flight: Arc<Semaphore>,
}

impl Default for ObjectAccess {
    fn default() -> Self {
        Self { discovery: PerKey::default(), in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)) }
    }
}

/// An object of any kind, as the cluster holds it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct AnyObject {
    pub metadata: Metadata,
    /// The whole object, `metadata` included.
    pub json: Value,
}

impl TryFrom<Value> for AnyObject {
    type Error = serde_json::Error;

    fn try_from(json: Value) -> Result<Self, Self::Error> {
        Ok(Self { metadata: Metadata::deserialize(&json["metadata"])?, json })
    }
}

impl AnyObject {
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(self.text("/apiVersion"), self.text("/kind"), &self.metadata.namespace, &self.metadata.name)
    }

    /// The text at a JSON pointer, or an empty one.
    pub fn text(&self, pointer: &str) -> &str {
        self.json.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn number(&self, pointer: &str) -> Option<i64> {
        self.json.pointer(pointer)?.as_i64()
    }

    /// The list at a JSON pointer, or an empty one.
    pub fn items(&self, pointer: &str) -> &[Value] {
        self.json.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// Empty if the kind's conditions do not have the usual form.
    pub fn conditions(&self) -> Conditions {
        Conditions::deserialize(&self.json["status"]["conditions"]).unwrap_or_default()
    }
}

/// The objects of one served kind in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collection {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    /// Empty for a kind that has no namespaces, or for all namespaces.
    pub namespace: String,
}

impl Collection {
    /// For a kind that needs no discovery.
    pub fn new(api_version: &str, kind: &str, plural: &str, namespace: &str) -> Self {
        let [api_version, kind, plural, namespace] = [api_version, kind, plural, namespace].map(str::to_owned);
        Self { api_version, kind, plural, namespace }
    }

    pub fn core(kind: &str, plural: &str, namespace: &str) -> Self {
        Self::new("v1", kind, plural, namespace)
    }

    pub fn member(&self, name: &str) -> ObjectPath {
        ObjectPath { collection: self.clone(), name: name.to_owned() }
    }

    /// The items of a built-in kind's list do not say what they are.
    fn label(&self, mut item: AnyObject) -> AnyObject {
        if let Some(members) = item.json.as_object_mut() {
            members.insert("apiVersion".to_owned(), self.api_version.as_str().into());
            members.insert("kind".to_owned(), self.kind.as_str().into());
        }
        item
    }
}

/// Where one object is, or would be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectPath {
    pub collection: Collection,
    pub name: String,
}

impl ObjectPath {
    /// With the namespace that the object really has.
    pub fn reference(&self) -> ObjectRef {
        let Collection { api_version, kind, namespace, .. } = self.collection.clone();
        ObjectRef { api_version, kind, name: self.name.clone(), namespace }
    }
}

/// How to make a server-side apply.
#[derive(Clone, Copy, Debug)]
pub struct Apply<'a> {
    pub field_manager: &'a str,
    /// Takes fields from their other managers, where the apply would otherwise fail with a conflict.
    pub force: bool,
    /// Returns what the object would become, and stores nothing.
    pub dry_run: bool,
}

/// How to make a create or a merge patch.
#[derive(Clone, Copy, Debug)]
pub struct PlainWrite<'a> {
    pub field_manager: &'a str,
    /// Otherwise a field that the cluster does not know is dropped.
    pub is_strict: bool,
    pub dry_run: bool,
}

impl PlainWrite<'_> {
    fn shape<'c>(self, call: Call<'c>) -> Call<'c> {
        let validation = if self.is_strict { "Strict" } else { "Ignore" };
        let call = call.query("fieldManager", self.field_manager).query("fieldValidation", validation);
        if self.dry_run { call.query("dryRun", "All") } else { call }
    }
}

impl<'a> ClusterApi<'a> {
    fn access(self) -> Arc<ObjectAccess> {
        self.client.shared.get::<PerKey<String, ObjectAccess>>().get(self.id.to_owned())
    }

    /// One of the cluster's [`MAX_IN_FLIGHT`] places. The methods of this module take their own.
    pub async fn request_slot(self) -> Option<OwnedSemaphorePermit> {
        self.access().in_flight.clone().acquire_owned().await.ok()
    }

    /// `None` if the kind is not served. A kind that was found is remembered; one that was not is asked for again.
    pub async fn collection(
        self,
        api_version: &str,
        kind: &str,
        namespace: &str,
    ) -> Result<Option<Collection>, ApiError> {
        let cached = self.access().discovery.get(api_version.to_owned());
        let mut known = cached.lock().await;
        if !known.iter().any(|served| served.kind == kind) {
            let _slot = self.request_slot().await;
            *known = self.kinds(api_version).await?;
        }
        Ok(known.iter().find(|served| served.kind == kind).map(|served| Collection {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            plural: served.name.clone(),
            namespace: if served.namespaced { namespace.to_owned() } else { String::new() },
        }))
    }

    /// `None` if the kind is not served. An object that names no namespace is placed in `default_namespace`.
    pub async fn locate(self, object: &ObjectRef, default_namespace: &str) -> Result<Option<ObjectPath>, ApiError> {
        let namespace = if object.namespace.is_empty() { default_namespace } else { &object.namespace };
        let collection = self.collection(&object.api_version, &object.kind, namespace).await?;
        Ok(collection.map(|collection| collection.member(&object.name)))
    }

    /// As [`Self::locate`], but falls back on any other version of the object's group that serves its kind.
    pub async fn locate_in_any_version(
        self,
        object: &ObjectRef,
        namespace: &str,
    ) -> Result<Option<ObjectPath>, ApiError> {
        if let Some(location) = self.locate(object, namespace).await? {
            return Ok(Some(location));
        }
        for api_version in self.api_versions().await? {
            let other = ObjectRef { api_version, ..object.clone() };
            if other != *object
                && other.group() == object.group()
                && let Some(location) = self.locate(&other, namespace).await?
            {
                return Ok(Some(location));
            }
        }
        Ok(None)
    }

    fn call(self, collection: &Collection, name: Option<&str>) -> Call<'a> {
        let mut path = match collection.namespace.as_str() {
            "" => vec![collection.plural.as_str()],
            namespace => vec!["namespaces", namespace, &collection.plural],
        };
        path.extend(name);
        self.kube(&collection.api_version, &path)
    }

    /// Sends `request` in its turn. A path that is gone means that the kind's definition was deleted since discovery.
    async fn in_turn<T>(
        self,
        collection: &Collection,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let slot = self.request_slot().await;
        let result = request.await;
        drop(slot);
        if result.as_ref().is_err_and(|error| error.kind == ErrorKind::NoRoute) {
            self.access().discovery.get(collection.api_version.clone()).lock().await.clear();
        }
        result
    }

    pub async fn object(self, at: &ObjectPath) -> Result<Option<AnyObject>, ApiError> {
        self.in_turn(&at.collection, self.call(&at.collection, Some(&at.name)).json()).await.optional()
    }

    /// `None` if the object does not exist, or its kind is not served.
    pub async fn find(self, object: &ObjectRef, default_namespace: &str) -> Result<Option<AnyObject>, ApiError> {
        let Some(at) = self.locate(object, default_namespace).await? else { return Ok(None) };
        match self.object(&at).await {
            // Discovery has been forgotten by now, so this asks whether the kind is still served.
            Err(error)
                if error.kind == ErrorKind::NoRoute && self.locate(object, default_namespace).await?.is_none() =>
            {
                Ok(None)
            }
            found => found,
        }
    }

    /// Every object that matches `label_selector`, which may be empty, each passed through `keep` as its page arrives.
    pub async fn objects<Kept>(
        self,
        collection: &Collection,
        label_selector: &str,
        keep: impl Fn(AnyObject) -> Kept,
    ) -> Result<Vec<Kept>, ApiError> {
        self.try_objects(collection, label_selector, |object| Ok(keep(object))).await
    }

    /// As [`Self::objects`], but an error of `keep` ends the list.
    pub async fn try_objects<Kept>(
        self,
        collection: &Collection,
        label_selector: &str,
        keep: impl Fn(AnyObject) -> Result<Kept, ApiError>,
    ) -> Result<Vec<Kept>, ApiError> {
        let call = self.call(collection, None).query("labelSelector", label_selector);
        self.in_turn(collection, call.list_with(100, |item| keep(collection.label(item)))).await
    }

    /// As [`Self::objects`], for all of them, and with only their metadata.
    pub async fn metadata_of<Kept>(
        self,
        collection: &Collection,
        keep: impl Fn(AnyObject) -> Kept,
    ) -> Result<Vec<Kept>, ApiError> {
        let call = self.call(collection, None).metadata_only();
        self.in_turn(collection, call.list_with(500, |item| Ok(keep(collection.label(item))))).await
    }

    /// At most `limit` of the objects that match `label_selector`, in one request.
    pub async fn first_objects(
        self,
        collection: &Collection,
        label_selector: &str,
        limit: usize,
    ) -> Result<FirstPage<AnyObject>, ApiError> {
        let call = self.call(collection, None).query("labelSelector", label_selector);
        let FirstPage { items, is_whole } = self.in_turn(collection, call.first_page(limit)).await?;
        Ok(FirstPage { items: items.into_iter().map(|item| collection.label(item)).collect(), is_whole })
    }

    /// A server-side apply, which creates the object if it is absent. It is safe to repeat.
    pub async fn apply_object(self, at: &ObjectPath, body: &Value, how: Apply<'_>) -> Result<AnyObject, ApiError> {
        let mut call = self.call(&at.collection, Some(&at.name)).query("fieldManager", how.field_manager);
        if how.force {
            call = call.query("force", "true");
        }
        if how.dry_run {
            call = call.query("dryRun", "All");
        }
        self.write_object(at, call.apply(body)).await
    }

    pub async fn create_object(
        self,
        at: &ObjectPath,
        body: &Value,
        how: PlainWrite<'_>,
    ) -> Result<AnyObject, ApiError> {
        self.write_object(at, how.shape(self.call(&at.collection, None)).write(Method::POST, body)).await
    }

    /// A JSON merge patch with a user's content.
    pub async fn merge_object(
        self,
        at: &ObjectPath,
        patch: &Value,
        how: PlainWrite<'_>,
    ) -> Result<AnyObject, ApiError> {
        self.write_object(at, how.shape(self.call(&at.collection, Some(&at.name))).write(Method::PATCH, patch)).await
    }

    /// Passes the cluster's warnings on to the user.
    async fn write_object(self, at: &ObjectPath, call: Call<'a>) -> Result<AnyObject, ApiError> {
        let write = async {
            let reply = call.send().await?;
            let (warnings, object) = (reply.warnings(), reply.json::<AnyObject>().await?);
            for text in warnings {
                let data = if at.reference().is("", "Secret") { redact::data_of(&object.json) } else { Vec::new() };
                remarks::note(at.reference(), redact::mask(&text, &data));
            }
            Ok(object)
        };
        self.in_turn(&at.collection, write).await
    }

    /// Changes annotations only. Fails with a conflict if the object has changed since `seen`.
    pub async fn annotate_object(self, at: &ObjectPath, seen: &Metadata, edits: &Edits) -> Result<AnyObject, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": seen.resource_version, "annotations": edits}});
        self.patch_object(at, &patch).await
    }

    /// A JSON merge patch.
    pub async fn patch_object(self, at: &ObjectPath, patch: &Value) -> Result<AnyObject, ApiError> {
        let call = self.call(&at.collection, Some(&at.name)).write(Method::PATCH, patch);
        self.in_turn(&at.collection, call.json()).await
    }

    /// Deletes the object, and what it owns, only if it is still the one that `seen` describes. It may linger.
    pub async fn delete_object(self, at: &ObjectPath, seen: &Metadata) -> Result<Deleted, ApiError> {
        self.in_turn(&at.collection, self.call(&at.collection, Some(&at.name)).delete_and_tell(seen)).await
    }

    /// The changes of a namespace's Jobs after the resource version `after`, or from now on if that is empty.
    pub async fn job_feed(self, namespace: &str, after: &str) -> Result<Feed, ApiError> {
        self.kube("batch/v1", &["namespaces", namespace, "jobs"]).query("resourceVersion", after).feed().await
    }
}
