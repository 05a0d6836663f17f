//! Brings the sandbox's Fleet into each recorded state, and compares the parts of the statuses that the provider reads.

use sandbox::{Fleet, GitRepo, Sandbox};
use serde_json::{Map, Value, json};

use crate::recording;
use crate::replay::Replay;

const FLEET: &str = "/apis/fleet.cattle.io/v1alpha1/namespaces";
const CLUSTERS: [&str; 2] = ["c-q2tmt", "c-pph5m"];
const BAD_FLEET_YAML: (&str, &str) = ("a/fleet.yaml", "[");

/// Kubernetes, Go and Rust each put these parts of a message in their own words.
fn in_common_words(message: &str) -> String {
    let ends = ["Invalid value: ", "Forbidden: spec is immutable", "error converting YAML to JSON"];
    let end = ends.iter().filter_map(|end| Some(message.find(end)? + end.len())).min().unwrap_or(message.len());
    format!("{} (immutable: {})", &message[..end], message.contains("immutable"))
}

/// Without the counts that are zero, which Go leaves out, and in the order of the recordings' names.
fn normalised(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let kept = members.iter().filter(|(key, member)| **member != 0 && **member != false && *key != "createdAt");
            let entry = |(key, member): (&String, &Value)| match member.as_str().filter(|_| key == "message") {
                Some(message) => (key.clone(), normalised(&in_common_words(message).into())),
                None => (key.clone(), normalised(member)),
            };
            Value::Object(kept.map(entry).collect())
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(normalised).collect();
            items.sort_by_key(Value::to_string);
            items.into()
        }
        Value::String(text) => text.replace("-prov", "").into(),
        other => other.clone(),
    }
}

fn essence(object: &Value) -> Value {
    if let Some(items) = object["items"].as_array() {
        return normalised(&items.iter().map(essence).collect());
    }
    let (status, spec) = (&object["status"], &object["spec"]);
    let is_deployment = spec["deploymentID"].is_string();
    let is_read = |condition: &&Value| match condition["type"].as_str() {
        Some("Ready") => !is_deployment,
        Some("Stalled" | "Failed") => condition["status"] == "True",
        other => matches!(other, Some("Accepted" | "GitPolling" | "Deployed" | "Installed")),
    };
    let conditions = status["conditions"].as_array().into_iter().flatten().filter(is_read);
    let conditions: Map<_, _> = conditions
        .map(|it| (it["type"].to_string(), json!({"status": it["status"], "message": it["message"]})))
        .collect();
    let mut essence = json!({
        "conditions": conditions,
        "is_observed": status["observedGeneration"] == object["metadata"]["generation"],
        "is_applied": is_deployment && status["appliedDeploymentID"] == spec["deploymentID"],
        "has_polled_its_commit": status["commit"].is_string() && status["commit"] == status["pollingCommit"],
        "names_its_run": (["commit", "generation"].map(|key| object["metadata"]["annotations"][key].is_string())),
    });
    for field in ["summary", "unavailable", "resources", "gitJobStatus", "readyClusters", "ready", "modifiedStatus"] {
        essence[field] = status[field].clone();
    }
    normalised(&essence)
}

fn on(clusters: &[&str]) -> Value {
    clusters
        .iter()
        .map(|id| json!({"clusterSelector": {"matchLabels": {"management.cattle.io/cluster-name": id}}}))
        .collect()
}

struct Scenario<'a> {
    replay: &'a mut Replay,
    fleet: Fleet,
}

impl Scenario<'_> {
    fn sandbox(&self) -> &Sandbox {
        &self.replay.sandbox
    }

    fn settle(&mut self, name: &str) {
        self.replay.settle(&format!("more/{name}"), essence);
    }

    fn create(&self, workspace: &str, kind: &str, name: &str, spec: Value) {
        let object =
            json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.sandbox().kube().create(&format!("{FLEET}/{workspace}/{}s", kind.to_lowercase()), object);
    }

    fn change(&self, path: &str, spec: Value) {
        self.sandbox().kube().patch(&format!("{FLEET}/fleet-default/{path}"), json!({"spec": spec}));
    }

    fn until_ready(&self, bundle: &str) {
        let status =
            || self.sandbox().kube().get(&format!("{FLEET}/fleet-default/bundles/{bundle}")).unwrap_or_default();
        self.sandbox().wait_until(bundle, || status()["status"]["summary"]["ready"].as_u64() > Some(0));
    }

    /// A HelmOp with the chart `workload`, in a namespace of its name.
    fn install(&self, name: &str, values: Value, more: Value) {
        let helm = json!({"repo": self.sandbox().repo("stable").url(), "chart": "workload", "version": "1.0.0", "values": values});
        let mut spec = json!({"helm": helm, "defaultNamespace": name, "targets": on(&CLUSTERS[..1])});
        spec.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.create("fleet-default", "HelmOp", name, spec);
        self.until_ready(name);
    }

    fn edited_objects(&mut self) {
        self.install("fl-p1", json!({"config": {"g": "3"}}), Value::Null);
        self.change("helmops/fl-p1", json!({"rolloutStrategy": {"maxUnavailable": "abc"}}));
        self.settle("bundle-bad-partitions");
        self.change("helmops/fl-p1", json!({"rolloutStrategy": null}));

        self.sandbox().kube().delete("/apis/apps/v1/namespaces/fl-p1/deployments/fl-p1");
        self.settle("bundle-object-missing");
        self.change("helmops/fl-p1", json!({"forceSyncGeneration": 1}));
        self.until_ready("fl-p1");

        self.sandbox()
            .kube()
            .patch("/api/v1/namespaces/fl-p1/configmaps/fl-p1?fieldManager=kubectl", json!({"data": {"g": "x"}}));
        let bundle = || self.sandbox().kube().get(&format!("{FLEET}/fleet-default/bundles/fl-p1")).unwrap();
        self.sandbox().wait_until("the edit to show", || bundle()["status"]["summary"]["modified"] == 1);
        self.change("helmops/fl-p1", json!({"helm": {"values": {"config": {"g": "4"}}}}));
        self.sandbox().wait_until("Helm to fail", || self.fleet.helm_runs(CLUSTERS[0], "fl-p1") == 3);
        self.settle("bundle-apply-conflict");
        self.settle("bundledeployments-apply-conflict");
        self.sandbox().kube().delete(&format!("{FLEET}/fleet-default/helmops/fl-p1"));
    }

    fn jobs(&mut self) {
        self.install("fl-j7932", json!({"job": {"hold": "never"}}), Value::Null);
        self.settle("bundle-job-running");
        self.install("fl-f1", json!({"job": {"image": "ex/job:1"}}), Value::Null);
        self.change("helmops/fl-f1", json!({"helm": {"values": {"job": {"image": "ex/job:2"}}}}));
        self.settle("bundle-immutable");
    }

    fn claims(&mut self) {
        self.install("fl-d1", json!({"storageClass": "fl"}), json!({"targets": on(&CLUSTERS)}));
        ["helmop-with-claim", "bundle-with-claim", "bundledeployments-with-claim"]
            .iter()
            .for_each(|name| self.settle(name));
        self.install("fl-y1", json!({"storageClass": "fl"}), Value::Null);
        self.change("helmops/fl-y1", json!({"helm": {"values": {"storageClass": "other"}}}));
        self.settle("helmop-claim-after-failed-upgrade");
    }

    fn unnoticed_faults(&mut self) {
        self.install("fl-x1", json!({}), Value::Null);
        self.sandbox().kube().delete(&format!("{FLEET}/fleet-default/bundles/fl-x1"));
        self.settle("helmop-without-bundle");

        self.sandbox().repo("stable").require_auth("robot", "right");
        for password in ["right", "wrong"] {
            self.sandbox().add_basic_auth_secret("fleet-default", password, "robot", password);
        }
        self.install("fl-c2", json!({}), json!({"helmSecretName": "right"}));
        self.change("helmops/fl-c2", json!({"helmSecretName": "wrong"}));
        let bundle = || self.sandbox().kube().get(&format!("{FLEET}/fleet-default/bundles/fl-c2")).unwrap();
        self.sandbox()
            .wait_until("the new Secret", || bundle()["spec"]["helmOpOptions"]["helmOpSecretName"] == "wrong");
        self.settle("helmop-wrong-password-after-rotation");
    }

    /// A repository with the objects that the recorded GitRepo lists.
    fn deploy_git(&self, recording: &str, more: Value) -> GitRepo {
        let recorded = recording::load(&format!("more/{recording}")).reply.body;
        let name = recorded["metadata"]["name"].as_str().unwrap();
        let object = |listed: &Value| {
            let mut object = json!({"apiVersion": "v1", "kind": listed["kind"], "metadata": {"name": listed["name"]}});
            if listed["kind"] == "PersistentVolumeClaim" {
                object["spec"] =
                    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            }
            format!("---\n{object}\n")
        };
        let resources = recorded["status"]["resources"].as_array().unwrap();
        let git = self.sandbox().git_repo(name);
        // The ConfigMap `b` has a path of its own.
        let (second, first): (Vec<_>, Vec<_>) = resources.iter().partition(|listed| listed["name"] == "b");
        let paths = if second.is_empty() { &["a"][..] } else { &["a", "b"] };
        let [first, second] = [first, second].map(|listed| listed.into_iter().map(object).collect::<String>());
        git.commit_files(&[("a/objects.yaml", &first), ("b/objects.yaml", &second)], "good");
        let mut spec = json!({
            "repo": git.url(), "paths": paths, "targetNamespace": resources[0]["namespace"], "targets": recorded["spec"]["targets"],
        });
        spec.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.create("fleet-default", "GitRepo", name, spec);
        self.until_ready(&format!("{name}-a"));
        git
    }

    fn git(&mut self) {
        let git = self.deploy_git("gitrepo-job-failed", json!({"revision": "good"}));
        git.commit_files(&[BAD_FLEET_YAML], "bad");
        self.change("gitrepos/fl-u2", json!({"revision": "bad"}));
        self.settle("gitrepo-job-failed");
        self.change("gitrepos/fl-u2", json!({"repo": git.url().replace("fl-u2", "mistyped")}));
        self.settle("jobs-old-address");

        self.deploy_git("gitrepo-bad-commit-between-applies", Value::Null).commit_files(&[BAD_FLEET_YAML], "bad");
        self.settle("gitrepo-bad-commit-between-applies");
        self.deploy_git("gitrepo-with-claim", Value::Null);
        self.settle("gitrepo-with-claim");

        self.sandbox().kube().create("/api/v1/namespaces", json!({"metadata": {"name": "fl-ws"}}));
        let restriction = json!({
            "apiVersion": "fleet.cattle.io/v1alpha1", "kind": "GitRepoRestriction", "metadata": {"name": "only"},
            "allowedTargetNamespaces": ["shop"],
        });
        self.sandbox().kube().create(&format!("{FLEET}/fl-ws/gitreporestrictions"), restriction);
        self.create("fl-ws", "GitRepo", "fl-x2", json!({"repo": git.url()}));
        self.settle("gitrepo-restricted");
    }
}

pub fn replay(replay: &mut Replay) {
    CLUSTERS.iter().for_each(|id| replay.sandbox.add_fleet_cluster(id, id, "recorded"));
    replay.sandbox.bind_all_claims();
    let mut scenario = Scenario { fleet: replay.sandbox.start_fleet(), replay };
    scenario.git();
    scenario.edited_objects();
    scenario.jobs();
    scenario.claims();
    scenario.unnoticed_faults();
}
