//! A request as the handlers see it.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use hyper::http::request::Parts;

use super::Token;
use crate::Version;
use crate::kube::client::Client;
use crate::world::World;

/// The default of the setting `public-api-body-limit`, which 2.6.11 and 2.9.3 do not have.
const BODY_LIMIT: usize = 1 << 20;

/// Which of Rancher's APIs a path belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Api {
    Norman,
    Steve,
    Raw,
    Other,
}

pub(super) struct Call {
    pub world: Arc<World>,
    pub head: Parts,
    pub body: Bytes,
}

impl Call {
    /// A request for the shared API server of `world`, unless its path names a cluster that has its own.
    pub fn new(world: Arc<World>, head: Parts, body: Bytes) -> Self {
        let call = Self { world, head, body };
        let separate = call.world.state().separate_clusters.get(call.cluster()).and_then(Weak::upgrade);
        Self { world: separate.unwrap_or(call.world), ..call }
    }

    pub fn method(&self) -> &str {
        self.head.method.as_str()
    }

    pub fn header(&self, name: &str) -> &str {
        self.head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn query(&self, key: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.head.uri.query()?.as_bytes());
        pairs.find(|(name, _)| name == key).map(|(_, value)| value.into_owned())
    }

    /// The cluster in a `/k8s/clusters/ID` prefix, or else `local`.
    pub fn cluster(&self) -> &str {
        self.split().0
    }

    /// The path after any cluster prefix.
    pub fn path(&self) -> &str {
        self.split().1
    }

    /// [`Call::path`] with the query.
    pub fn target(&self) -> String {
        self.head.uri.query().map_or_else(|| self.path().to_owned(), |query| format!("{}?{query}", self.path()))
    }

    pub fn segments(&self) -> Vec<&str> {
        self.path().split('/').filter(|segment| !segment.is_empty()).collect()
    }

    pub fn api(&self) -> Api {
        match self.segments().first() {
            Some(&"v1") => Api::Steve,
            _ if self.head.uri.path().starts_with("/k8s/clusters/") => Api::Raw,
            Some(&"v3") => Api::Norman,
            Some(&"api" | &"apis") => Api::Raw,
            _ => Api::Other,
        }
    }

    /// Whether the body is over the server's limit. That applies everywhere but on a downstream cluster's Steve.
    pub fn is_too_large(&self) -> bool {
        self.world.version == Version::V2_15 && self.body.len() > BODY_LIMIT
    }

    /// The scheme and host that links start with.
    pub fn origin(&self) -> String {
        format!("https://{}", self.header("host"))
    }

    /// The root of this cluster's Steve. Links on `local` lack the prefix.
    pub fn steve_root(&self) -> String {
        match self.cluster() {
            "local" => format!("{}/v1", self.origin()),
            id => format!("{}/k8s/clusters/{id}/v1", self.origin()),
        }
    }

    /// Keeps the sandbox from counting as idle for as long as it is held, if this request is a write.
    pub fn write_in_flight(&self) -> Option<Arc<()>> {
        (self.method() != "GET").then(|| self.world.cluster_work.clone())
    }

    /// Kubernetes, with the rights of the token's user.
    pub fn kube(&self, token: Token) -> Client {
        self.world.kube.acting_as(token.user())
    }

    fn split(&self) -> (&str, &str) {
        let path = self.head.uri.path();
        match path.strip_prefix("/k8s/clusters/") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("local", path),
        }
    }
}
