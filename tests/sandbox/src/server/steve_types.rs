//! The types that Steve serves, and what it adds to their objects.

use serde_json::{Value, json};

use crate::kube::{elements, name, namespace, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Repo,
    App,
    Operation,
    Setting,
    Feature,
    ProvisioningCluster,
    FleetCluster,
}

impl Type {
    /// The types on a cluster. Only `local` has Rancher's own.
    pub fn on(cluster: &str) -> &'static [Self] {
        use Type::*;
        match cluster {
            "local" => &[Repo, App, Operation, Setting, Feature, ProvisioningCluster, FleetCluster],
            _ => &[Repo, App, Operation],
        }
    }

    fn group_version_kind(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Repo => ("catalog.cattle.io", "v1", "ClusterRepo"),
            Self::App => ("catalog.cattle.io", "v1", "App"),
            Self::Operation => ("catalog.cattle.io", "v1", "Operation"),
            Self::Setting => ("management.cattle.io", "v3", "Setting"),
            Self::Feature => ("management.cattle.io", "v3", "Feature"),
            Self::ProvisioningCluster => ("provisioning.cattle.io", "v1", "Cluster"),
            Self::FleetCluster => ("fleet.cattle.io", "v1alpha1", "Cluster"),
        }
    }

    pub fn id(self) -> String {
        let (group, _, kind) = self.group_version_kind();
        format!("{group}.{}", kind.to_lowercase())
    }

    pub fn is_named(self, segment: &str) -> bool {
        segment.strip_suffix('s').unwrap_or(segment) == self.id()
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Repo | Self::Setting | Self::Feature)
    }

    /// The path of the collection in Kubernetes; an empty `namespace` means all.
    pub fn collection(self, namespace: &str) -> String {
        let (group, version, kind) = self.group_version_kind();
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        format!("/apis/{group}/{version}{scope}/{}s", kind.to_lowercase())
    }

    /// Sets `apiVersion` and `kind`, which Steve's clients may leave out.
    pub fn stamp(self, object: &mut Value) {
        let (group, version, kind) = self.group_version_kind();
        object["apiVersion"] = json!(format!("{group}/{version}"));
        object["kind"] = json!(kind);
    }

    pub fn schema(self, root: &str) -> Value {
        let (id, (group, version, kind)) = (self.id(), self.group_version_kind());
        json!({
            "id": id, "type": "schema", "pluralName": format!("{id}s"),
            "collectionMethods": ["GET", "POST"], "resourceMethods": ["GET", "DELETE", "PUT", "PATCH"],
            "links": {"self": format!("{root}/schemas/{id}"), "collection": format!("{root}/{id}s")},
            "attributes": {"group": group, "version": version, "kind": kind, "namespaced": self.is_namespaced()},
        })
    }

    /// Adds `id`, `type`, `links`, `actions` and `metadata.state`.
    pub fn present(self, root: &str, mut object: Value) -> Value {
        let id = if self.is_namespaced() {
            format!("{}/{}", namespace(&object), name(&object))
        } else {
            name(&object).into()
        };
        let url = format!("{root}/{}s/{id}", self.id());
        let (links, actions): (&[&str], &[&str]) = match self {
            Self::Repo => (&["index", "info", "chart"], &["install", "upgrade"]),
            Self::App => (&[], &["uninstall"]),
            Self::Operation if object["status"]["podCreated"] == true => (&["logs"], &[]),
            _ => (&[], &[]),
        };
        object["links"] = json!({"self": url, "update": url, "remove": url});
        for link in links {
            object["links"][link] =
                json!(if *link == "logs" { format!("{url}/logs") } else { format!("{url}?link={link}") });
        }
        for action in actions {
            object["actions"][action] = json!(format!("{url}?action={action}"));
        }
        self.stamp(&mut object);
        object["id"] = json!(id);
        object["type"] = json!(self.id());
        object["metadata"]["state"] = summarize(&object);
        object
    }
}

fn summarize(object: &Value) -> Value {
    let status = &object["status"];
    let condition = |kind: &str, value: &str| {
        let mut conditions = elements(&status["conditions"]).iter();
        conditions.find(|it| it["type"] == kind && it["status"] == value).map(|it| text(it, "/message").trim())
    };
    let failure =
        condition("Stalled", "True").or(condition("Downloaded", "False")).or(condition("OCIDownloaded", "False"));
    let (name, error, transitioning, message) = if let Some(state) = status["summary"]["state"].as_str() {
        (state, status["summary"]["error"] == true, status["summary"]["transitioning"] == true, "")
    } else if let Some(message) = failure {
        ("error", true, false, message)
    } else if let Some(message) = condition("Reconciling", "True") {
        ("reconciling", false, true, message)
    } else if status.get("observedGeneration").is_some_and(|seen| *seen != object["metadata"]["generation"]) {
        ("in-progress", false, true, "")
    } else {
        ("active", false, false, "Resource is current")
    };
    json!({"name": name, "error": error, "transitioning": transitioning, "message": message})
}
