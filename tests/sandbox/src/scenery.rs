//! Clusters, nodes, Fleet, features and accounts for tests to find.

use serde_json::{Value, json};

use crate::controllers::features;
use crate::kube::seed::{self, CRDS, FEATURES, RBAC};
use crate::kube::{elements, name, now};
use crate::world::{Cluster, new_uuid};
use crate::{Agent, Sandbox, Version, tools};

impl Sandbox {
    /// Adds a ready cluster with a checked-in Fleet agent. Its provisioning name is `DISPLAY_NAME-prov`.
    pub fn add_cluster(&self, id: &str, display_name: &str) {
        let cluster = Cluster {
            id: id.into(),
            uuid: new_uuid(),
            display_name: display_name.into(),
            labels: Default::default(),
            annotations: Default::default(),
            provisioned: true,
            agent: Agent::Ready,
            tunnel: Default::default(),
        };
        self.world.state().clusters.insert(id.into(), cluster);
        self.set_fleet_agent(id, true);
    }

    /// Sets a label on Rancher's own object for a cluster.
    pub fn label_cluster(&self, id: &str, key: &str, value: &str) {
        self.world.state().clusters.get_mut(id).expect("the cluster exists").labels.insert(key.into(), value.into());
    }

    /// Sets an annotation on Rancher's own object for a cluster.
    pub fn annotate_cluster(&self, id: &str, key: &str, value: &str) {
        let mut state = self.world.state();
        state.clusters.get_mut(id).expect("the cluster exists").annotations.insert(key.into(), value.into());
    }

    /// Removes a cluster from Rancher. What was installed through it stays in the shared API server.
    pub fn delete_cluster(&self, id: &str) {
        let cluster = self.world.state().clusters.remove(id).unwrap_or_else(|| panic!("there is no cluster {id}"));
        cluster.tunnel.cancel();
        self.kube().delete(&fleet_path(&cluster));
    }

    /// Deletes a namespace, and returns once it is gone with all that was in it, the members' rights included.
    pub fn delete_namespace(&self, name: &str) {
        let path = format!("/api/v1/namespaces/{name}");
        self.kube().delete(&path);
        self.wait_until("the namespace to go", || self.kube().get(&path).is_none());
    }

    /// Adds a node, or changes its readiness. A sandbox starts with none.
    pub fn add_node(&self, name: &str, ready: bool) {
        let path = format!("/api/v1/nodes/{name}");
        self.apply(&path, &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}));
        let status = json!({
            "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}],
            "nodeInfo": {"kubeletVersion": format!("v{}", tools::KUBERNETES_VERSION), "operatingSystem": "linux"},
        });
        self.kube().patch(&format!("{path}/status"), json!({"status": status}));
    }

    /// Writes a cluster's Fleet object. On Rancher 2.6 it also counts the nodes that exist now.
    pub fn set_fleet_agent(&self, id: &str, checked_in: bool) {
        let cluster = self.world.cluster(id).unwrap_or_else(|| panic!("there is no cluster {id}"));
        let ready = u8::from(checked_in);
        let mut status = json!({
            "agent": {},
            "conditions": [{"type": "Ready", "status": if checked_in { "True" } else { "False" }}],
            "summary": {"ready": ready, "desiredReady": 1},
            "display": {"readyBundles": format!("{ready}/1")},
        });
        if checked_in {
            status["agent"] = json!({"lastSeen": now(), "namespace": "cattle-fleet-system"});
        } else {
            status["display"]["state"] = json!("WaitCheckIn");
        }
        if self.version() == Version::V2_6 {
            let nodes = self.kube().get("/api/v1/nodes").filter(|_| checked_in).unwrap_or_default();
            let nodes = elements(&nodes["items"]);
            let ready = nodes.iter().filter(|node| node["status"]["conditions"][0]["status"] == "True").count();
            status["agent"]["readyNodes"] = json!(ready);
            status["agent"]["nonReadyNodes"] = json!(nodes.len() - ready);
            status["display"]["readyNodes"] = json!(format!("{ready}/{}", nodes.len()));
        }
        let metadata = json!({"name": cluster.provisioning().1, "labels": {"management.cattle.io/cluster-name": id}});
        let object = json!({
            "apiVersion": "fleet.cattle.io/v1alpha1", "kind": "Cluster", "metadata": metadata, "spec": {},
            "status": status,
        });
        self.apply(&fleet_path(&cluster), &object);
    }

    /// Installs the Feature CRD and Rancher's own Feature objects. A sandbox starts with them.
    pub fn install_feature_crd(&self) {
        self.install_crd("management.cattle.io/v3", "Feature", false);
        for feature in features::objects(self.version()) {
            self.apply(&format!("{FEATURES}/{}", name(&feature)), &feature);
        }
    }

    /// Removes the Feature CRD, as on a Rancher that is still starting.
    pub fn remove_feature_crd(&self) {
        let path = format!("{CRDS}/features.management.cattle.io");
        self.kube().delete(&path);
        self.wait_until("the Feature CRD to go", || {
            self.kube().get(&path).is_none() && self.kube().get("/apis/management.cattle.io/v3").is_none()
        });
    }

    /// Installs the four core Cluster API CRDs.
    pub fn install_capi_crds(&self) {
        for kind in features::CAPI_KINDS {
            self.install_crd("cluster.x-k8s.io/v1beta1", kind, true);
        }
    }

    /// Installs a CRD that accepts any fields, and waits until it is served. Its plural is the kind plus `s`.
    pub fn install_crd(&self, api_version: &str, kind: &str, namespaced: bool) {
        self.block_on(seed::install_crd(&self.world.kube, &seed::crd(api_version, kind, namespaced)))
            .unwrap_or_else(|error| panic!("cannot install the CRD of {kind}: {error:#}"));
    }

    /// Sets `status.lockedValue` on an existing feature.
    pub fn lock_feature(&self, name: &str, value: bool) {
        self.kube().patch(&format!("{FEATURES}/{name}"), json!({"status": {"lockedValue": value}}));
    }

    /// A Feature object.
    pub fn feature(&self, name: &str) -> Option<Value> {
        self.kube().get(&format!("{FEATURES}/{name}"))
    }

    /// Creates a service account with `cluster-admin` in an existing namespace, for a catalog to run Helm as.
    pub fn add_service_account(&self, namespace: &str, name: &str) {
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        self.kube().create(&accounts, json!({"metadata": {"name": name}}));
        let user = format!("system:serviceaccount:{namespace}:{name}");
        let binding =
            seed::binding("ClusterRoleBinding", &format!("{namespace}-{name}"), "ClusterRole", "cluster-admin", &user);
        self.kube().create(&format!("{RBAC}/clusterrolebindings"), binding);
    }

    /// Creates a Secret of type `kubernetes.io/basic-auth` in an existing namespace.
    pub fn add_basic_auth_secret(&self, namespace: &str, name: &str, username: &str, password: &str) {
        let secret = json!({
            "metadata": {"name": name}, "type": "kubernetes.io/basic-auth",
            "stringData": {"username": username, "password": password},
        });
        self.kube().create(&format!("/api/v1/namespaces/{namespace}/secrets"), secret);
    }

    fn apply(&self, path: &str, object: &Value) {
        self.block_on(self.world.kube.apply(path, object)).unwrap_or_else(|error| panic!("apply {path}: {error}"));
    }
}

fn fleet_path(cluster: &Cluster) -> String {
    let (namespace, name) = cluster.provisioning();
    format!("/apis/fleet.cattle.io/v1alpha1/namespaces/{namespace}/clusters/{name}")
}
