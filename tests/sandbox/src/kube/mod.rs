//! The real Kubernetes behind the sandbox.

pub(crate) mod client;
pub(crate) mod control_plane;
pub(crate) mod seed;

use client::{ApiError, Client};
use serde_json::Value;

use crate::Sandbox;

/// The API server as an administrator, past Rancher and its faults. Paths start with `/api` or `/apis`.
#[derive(Clone, Copy)]
pub struct Kube<'a>(pub(crate) &'a Sandbox);

impl Kube<'_> {
    /// Reads an object or a list; `None` for a 404.
    pub fn get(&self, path: &str) -> Option<Value> {
        self.finish("GET", path, self.client().find(path))
    }

    /// Posts an object to a collection.
    pub fn create(&self, path: &str, object: Value) -> Value {
        self.finish("POST", path, self.client().create(path, &object))
    }

    /// Applies a JSON merge patch.
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.finish("PATCH", path, self.client().patch(path, &patch))
    }

    /// Deletes an object, if it exists.
    pub fn delete(&self, path: &str) {
        self.finish("DELETE", path, self.client().delete(path));
    }

    fn client(&self) -> &Client {
        &self.0.world.kube
    }

    fn finish<T>(&self, method: &str, path: &str, call: impl Future<Output = Result<T, ApiError>>) -> T {
        self.0.block_on(call).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }
}

/// The string at a JSON pointer, or else the empty one.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub(crate) fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub(crate) fn namespace(object: &Value) -> &str {
    text(object, "/metadata/namespace")
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// The elements of an array; none for anything else.
pub(crate) fn elements(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// The time as Kubernetes writes it, in whole seconds.
pub(crate) fn timestamp(at: time::OffsetDateTime) -> String {
    let at = at.replace_nanosecond(0).expect("zero is a valid nanosecond");
    at.format(&time::format_description::well_known::Rfc3339).expect("a time of this era")
}

pub(crate) fn now() -> String {
    timestamp(time::OffsetDateTime::now_utc())
}
