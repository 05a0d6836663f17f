//! The objects of one kind, as watched and as last written.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;

use super::API;
use crate::kube::client::{Client, Event, send};
use crate::kube::{name, namespace, text};

pub struct Store {
    kube: Client,
    plural: &'static str,
    events: UnboundedReceiver<Event>,
    /// By path.
    objects: BTreeMap<String, Arc<Value>>,
}

fn resource_version(object: &Value) -> u64 {
    text(object, "/metadata/resourceVersion").parse().unwrap_or(0)
}

pub fn uid(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

pub fn generation(object: &Value) -> i64 {
    object["metadata"]["generation"].as_i64().unwrap_or(0)
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

impl Store {
    pub fn watch(kube: &Client, plural: &'static str) -> Self {
        Self { kube: kube.clone(), plural, events: kube.watch(&format!("{API}/{plural}")), objects: BTreeMap::new() }
    }

    fn path(&self, object: &Value) -> String {
        format!("{API}/namespaces/{}/{}/{}", namespace(object), self.plural, name(object))
    }

    pub fn catch_up(&mut self) {
        while let Ok(event) = self.events.try_recv() {
            match event {
                Event::Applied(object) => self.remember(object),
                Event::Deleted(object) => {
                    let path = self.path(&object);
                    self.objects.retain(|at, known| *at != path || uid(known) != uid(&object));
                }
            }
        }
    }

    fn remember(&mut self, object: Value) {
        let path = self.path(&object);
        if self.objects.get(&path).is_none_or(|known| resource_version(known) < resource_version(&object)) {
            self.objects.insert(path, Arc::new(object));
        }
    }

    pub fn all(&self) -> Vec<Arc<Value>> {
        self.objects.values().cloned().collect()
    }

    /// The newest known state of `object`.
    pub fn current(&self, object: &Value) -> Option<Arc<Value>> {
        self.objects.get(&self.path(object)).cloned()
    }

    pub async fn create(&mut self, object: &Value) -> Result<()> {
        let created =
            self.kube.create(&format!("{API}/namespaces/{}/{}", namespace(object), self.plural), object).await?;
        self.remember(created);
        Ok(())
    }

    pub async fn update(&mut self, object: &Value) -> Result<()> {
        self.put(&self.path(object), object).await
    }

    /// Writes only what has changed.
    pub async fn set_status(&mut self, object: &Value, status: Value) -> Result<()> {
        if object["status"] == status {
            return Ok(());
        }
        let mut changed = object.clone();
        changed["status"] = status;
        self.put(&format!("{}/status", self.path(object)), &changed).await
    }

    async fn put(&mut self, path: &str, object: &Value) -> Result<()> {
        let stored = send(self.kube.request(Method::PUT, path).json(object)).await?;
        self.remember(stored);
        Ok(())
    }

    pub async fn delete(&self, object: &Value) -> Result<()> {
        Ok(self.kube.delete(&self.path(object)).await?)
    }

    pub async fn drop_finalizers(&mut self, object: &Value) -> Result<()> {
        let mut released = object.clone();
        released["metadata"]["finalizers"] = Value::Null;
        self.update(&released).await
    }
}
