//! The name of an object, with its kind and its namespace.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const CLAIM: &str = "PersistentVolumeClaim";

/// The API groups that are part of Kubernetes itself, apart from those without a dot in their name.
const BUILT_IN: [&str; 15] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "scheduling",
    "storage",
];

/// Whether Kubernetes itself defines the API. Other groups that end in `k8s.io` come from CRDs.
pub fn is_built_in(api_version: &str) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.contains(&name))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// Empty where the manifest names none.
    pub namespace: String,
}

impl ObjectRef {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let [api_version, kind, namespace, name] = [api_version, kind, namespace, name].map(str::to_owned);
        Self { api_version, kind, name, namespace }
    }

    /// The API group, which is empty for the core kinds.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Placed in `namespace` if it names none.
    pub fn or_in(&self, namespace: &str) -> Self {
        let namespace = if self.namespace.is_empty() { namespace } else { &self.namespace };
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group() == group && self.kind == kind
    }

    /// Whether both name one object, in any API version. An empty namespace stands for a kind that has none.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let is_in_same_place =
            self.namespace == other.namespace || self.namespace.is_empty() || other.namespace.is_empty();
        self.name == other.name && self.is(other.group(), &other.kind) && is_in_same_place
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    pub fn is_claim(&self) -> bool {
        self.is("", CLAIM)
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_custom(&self) -> bool {
        !is_built_in(&self.api_version)
    }

    /// Whether other objects need it to exist, and are deleted with it.
    pub fn contains_others(&self) -> bool {
        self.is_namespace() || self.is_crd()
    }
}

/// `Kind NAMESPACE/NAME`, or `Kind NAME` without a namespace.
impl fmt::Display for ObjectRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(out, "{} {}", self.kind, self.name),
            namespace => write!(out, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}
