//! Seeded edits, applied with `kubectl apply` in one namespace and with a manifest in another, give the same objects.

use fastrand::Rng;
use sandbox::{Cli, Version};
use serde_json::{Value, json};

use crate::scene::*;

const SEEDS: u64 = 4;
const ROUNDS: usize = 7;
const OBJECTS: [&str; 4] =
    ["api/v1/@/configmaps", "api/v1/@/secrets", "api/v1/@/services", "apis/apps/v1/@/deployments"];

/// The members for which `rng` decides, each with one of its values.
fn some(rng: &mut Rng, choices: Value) -> Value {
    let mut chosen = json!({});
    for (key, values) in choices.as_object().unwrap() {
        if rng.u8(..3) > 0 {
            chosen[key] = rng.choice(values.as_array().unwrap()).unwrap().clone();
        }
    }
    chosen
}

fn draw(rng: &mut Rng) -> [Value; 4] {
    let object = |rng: &mut Rng, api_version: &str, kind: &str, mut fields: Value| {
        let mut labels = some(rng, json!({"team": ["a", "b"], "tier": ["x", null]}));
        labels["app"] = json!("web");
        (fields["apiVersion"], fields["kind"]) = (json!(api_version), json!(kind));
        fields["metadata"] = json!({"name": "web", "labels": labels});
        fields
    };
    let from = json!({"fieldRef": {"fieldPath": "metadata.name"}});
    let mut container = some(
        rng,
        json!({
            "env": [
                [{"name": "A", "value": "1"}], [{"name": "A", "valueFrom": from}, {"name": "B", "value": "2"}],
                [{"name": "A", "value": "3"}, {"name": "B", "value": "2"}],
            ],
            "args": [["one"], ["one", "two"]],
            "ports": [[{"name": "http", "containerPort": 80}], [{"name": "http", "containerPort": 81}]],
            "securityContext": [{"privileged": true}, {}, {"runAsUser": 5}],
            "resources": [{}, {"limits": {"cpu": "1000m"}}, {"limits": {"memory": "1Gi"}}],
            "livenessProbe": [{"httpGet": {"port": 80}}, {"exec": {"command": ["true"]}}, {"tcpSocket": {"port": 80}, "periodSeconds": 3}],
        }),
    );
    (container["name"], container["image"]) = (json!("app"), json!(format!("app:{}", rng.u8(..2))));
    let mut pod = some(
        rng,
        json!({
            "nodeSelector": [{"disk": "ssd"}, {"zone": "a"}],
            "tolerations": [[{"operator": "Exists"}]],
            "volumes": [[{"name": "v", "emptyDir": {}}], [{"name": "v", "configMap": {"name": "web"}}]],
        }),
    );
    pod["containers"] = json!([container]);
    let mut deployment =
        some(rng, json!({"replicas": [2, 3], "strategy": [{"type": "Recreate"}, {"type": "RollingUpdate"}]}));
    deployment["selector"] = json!({"matchLabels": {"app": "web"}});
    deployment["template"] = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod});
    let mut service = some(rng, json!({"selector": [{"app": "web"}, {"app": "web", "tier": "x"}]}));
    let ports = [json!([{"name": "a", "port": 80}]), json!([{"name": "a", "port": 81}, {"name": "b", "port": 82}])];
    service["ports"] = ports[rng.usize(..2)].clone();
    let [mut data, mut secret] = [(); 2].map(|()| some(rng, json!({"a": ["MQ==", "Mg=="], "b": ["Mw==", null]})));
    (data["always"], secret["always"]) = (json!("MQ=="), json!("MQ=="));
    [
        object(rng, "v1", "ConfigMap", json!({"data": data})),
        object(rng, "v1", "Secret", json!({"data": secret})),
        object(rng, "v1", "Service", json!({"spec": service})),
        object(rng, "apps/v1", "Deployment", json!({"spec": deployment})),
    ]
}

/// The kind, and a strategic merge patch.
fn draw_hand_edit(rng: &mut Rng) -> (&'static str, Value) {
    let container = |mut fields: Value| {
        fields["name"] = json!("app");
        json!({"spec": {"template": {"spec": {"containers": [fields]}}}})
    };
    let edits = [
        ("configmap", json!({"data": {"a": "by hand", "theirs": "1"}})),
        ("secret", json!({"data": {"a": "OQ=="}})),
        ("service", json!({"metadata": {"labels": {"team": "by-hand", "theirs": "1"}}})),
        ("deployment", json!({"spec": {"replicas": 7}})),
        ("deployment", container(json!({"image": "by-hand", "args": ["by hand"]}))),
        ("deployment", container(json!({"securityContext": {"privileged": false}}))),
        ("deployment", container(json!({"workingDir": "/theirs"}))),
    ];
    edits[rng.usize(..edits.len())].clone()
}

/// Without what each tool records for itself, and what the cluster chooses.
fn content(scene: &Scene, collection: &str, namespace: &str) -> Value {
    let mut object =
        scene.kube().get(&format!("/{}/web", collection.replace('@', &format!("namespaces/{namespace}")))).unwrap();
    for chosen in ["/status", "/spec/clusterIP", "/spec/clusterIPs"] {
        object.pointer_mut(chosen).map(Value::take);
    }
    object["metadata"] = object["metadata"]["labels"].take();
    // An empty map means the same as none.
    if let Some(Value::Object(container)) = object.pointer_mut("/spec/template/spec/containers/0") {
        container.retain(|_, value| *value != json!({}));
    }
    object
}

#[test]
fn a_manifest_gives_the_objects_that_kubectl_gives() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let kubectl = |arguments: &[&str]| {
        let output = scene.kubectl(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    };
    let mut rngs: Vec<_> = (0..SEEDS).map(Rng::with_seed).collect();
    for (seed, side) in (0..SEEDS).flat_map(|seed| [(seed, "ours"), (seed, "theirs")]) {
        scene.kube().create("/api/v1/namespaces", json!({"metadata": {"name": format!("{side}{seed}")}}));
    }
    for round in 0..ROUNDS {
        let (mut config, mut texts) = (String::new(), Vec::new());
        for (seed, rng) in rngs.iter_mut().enumerate() {
            for (kind, patch) in (0..2).filter(|_| round > 0).map(|_| draw_hand_edit(rng)) {
                for side in ["ours", "theirs"] {
                    kubectl(&["patch", kind, "web", "-n", &format!("{side}{seed}"), "-p", &patch.to_string()]);
                }
            }
            let text: String = draw(rng).iter().map(|object| format!("---\n{object}\n")).collect();
            let file = scene.tf.dir().join(format!("{seed}.yaml"));
            std::fs::write(&file, &text).unwrap();
            kubectl(&["apply", "--validate=false", "-n", &format!("theirs{seed}"), "-f", file.to_str().unwrap()]);
            let body = format!("namespace = \"ours{seed}\"; wait = false; yaml = file(\"{seed}.yaml\")");
            config += &block("manifest", &format!("seed{seed}"), &[("cluster_id", sandbox::CLUSTER)], &body);
            texts.push(text);
        }
        scene.apply(config).ok();
        for (seed, collection) in (0..texts.len()).flat_map(|seed| OBJECTS.map(|collection| (seed, collection))) {
            let [ours, theirs] =
                ["ours", "theirs"].map(|side| content(&scene, collection, &format!("{side}{seed}")).to_string());
            assert_eq!(ours, theirs, "seed {seed}, round {round}:\n{}", texts[seed]);
        }
    }
    scene.tf.plan().unchanged();
}
