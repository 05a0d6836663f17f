//! `repair_drift`: objects that were changed or deleted by hand.

use sandbox::{Fault, Rule, Version};
use serde_json::{Value, json};

use crate::scene::*;

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/shop/deployments/web";
const CONFIG_MAP: &str = "/api/v1/namespaces/shop/configmaps/web";
const SECRET: &str = "/api/v1/namespaces/shop/secrets/web";
const SERVICE: &str = "/api/v1/namespaces/shop/services/web";
const COG: &str = "/apis/example.com/v1/namespaces/shop/cogs/web";

/// The values change with `size`, in the Deployment and in the custom resource.
fn config(size: u32, body: &str) -> String {
    let values = format!(
        r#"replicas = {size}, resources = {{requests = {{cpu = "1000m"}}}}, service = "ClusterIP",
        secret = {{password = "from-the-chart"}}, config = {{greeting = "hello", tuned = "no"}},
        customResource = {{apiVersion = "example.com/v1", kind = "Cog", spec = {{teeth = {size}, metal = "brass"}}}},
        hooks = {{post-install = {{}}, post-upgrade = {{}}}}"#
    );
    workload("web", &values, body)
}

fn field(scene: &Scene, path: &str, pointer: &str) -> Value {
    scene.kube().get(path).and_then(|object| object.pointer(pointer).cloned()).unwrap_or_default()
}

fn shows_and_repairs_drift(version: Version) {
    let scene = Scene::with_pods(version);
    let kube = scene.kube();
    scene.install_crd("example.com/v1", "Cog", true);
    let repairing = r#"repair_drift = true; drift_ignore = [{kind = "ConfigMap", paths = ["/data/tuned"]}]"#;
    scene.converge(config(1, repairing));

    // Hooks, ignored fields, and what others add are no drift.
    kube.delete("/apis/batch/v1/namespaces/shop/jobs/web-post-install");
    kube.patch(CONFIG_MAP, json!({"data": {"tuned": "yes", "added": "kept"}}));
    kube.patch(DEPLOYMENT, json!({"metadata": {"labels": {"team": "a"}}, "spec": {"minReadySeconds": 1}}));
    scene.tf.plan().unchanged();

    kube.patch(DEPLOYMENT, json!({"spec": {"replicas": 3}}));
    kube.patch(CONFIG_MAP, json!({"data": {"greeting": null}}));
    kube.patch(SECRET, json!({"stringData": {"password": "set-by-hand"}}));
    kube.patch(COG, json!({"spec": {"teeth": 9}}));
    kube.delete(SERVICE);
    let plan = scene.tf.plan().changed().says(&[
        r#"- "Deployment shop/web differs in /spec/replicas","#,
        r#"- "ConfigMap shop/web differs in /data/greeting","#,
        r#"- "Secret shop/web differs in /data/password","#,
        r#"- "Cog shop/web differs in /spec/teeth","#,
        r#"- "Service shop/web is missing","#,
    ]);
    plan.never_says(&["set-by-hand", "c2V0LWJ5LWhhbmQ", "known after apply"]);
    assert_eq!(field(&scene, DEPLOYMENT, "/spec/replicas"), 3, "a plan changes nothing");

    scene.converge(config(1, repairing));
    assert_eq!(field(&scene, DEPLOYMENT, "/status/replicas"), 1, "it was restored, and waited for");
    assert_eq!(field(&scene, CONFIG_MAP, "/data"), json!({"greeting": "hello", "tuned": "yes", "added": "kept"}));
    assert_eq!(field(&scene, SECRET, "/data/password"), "ZnJvbS10aGUtY2hhcnQ=");
    assert_eq!(field(&scene, COG, "/spec/teeth"), 1);
    assert_eq!(field(&scene, SERVICE, "/metadata/annotations/meta.helm.sh~1release-name"), "web");
    assert_eq!(scene.runs(), ["install web"]);
    assert_eq!(kube.get("/apis/batch/v1/namespaces/shop/jobs/web-post-install"), None, "no hook runs");

    // Neither the repaired fields nor fresh drift make an upgrade conflict, and no old value comes back before it.
    kube.patch(CONFIG_MAP, json!({"data": {"tuned": "no"}}));
    kube.patch(DEPLOYMENT, json!({"spec": {"replicas": 3}}));
    kube.patch(COG, json!({"spec": {"metal": "tin"}}));
    let generation = field(&scene, DEPLOYMENT, "/metadata/generation").as_i64().unwrap();
    scene.converge(config(2, repairing));
    assert_eq!(field(&scene, DEPLOYMENT, "/spec/replicas"), 2);
    assert_eq!(field(&scene, DEPLOYMENT, "/metadata/generation"), generation + 1);
    assert_eq!(field(&scene, COG, "/spec"), json!({"teeth": 2, "metal": "brass"}));
    assert_eq!(scene.runs(), ["install web", "upgrade web"]);

    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 4, "maxReplicas": 4});
    let autoscalers = "/apis/autoscaling/v2/namespaces/shop/horizontalpodautoscalers";
    kube.create(autoscalers, json!({"metadata": {"name": "web"}, "spec": spec}));
    scene.wait_until("the autoscaler", || field(&scene, DEPLOYMENT, "/spec/replicas") == 4);
    scene.tf.plan().unchanged();
    kube.patch(DEPLOYMENT, json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}));
    scene.tf.apply().ok().says(&["differs in /spec/strategy/rollingUpdate/maxUnavailable\""]);
    let repair = scene.requests().into_iter().rfind(|request| request.is("PATCH", "/deployments/web")).unwrap();
    assert!(repair.body.contains(r#""replicas":4"#), "{}", repair.body);
}

#[test]
fn with_helm_3() {
    shows_and_repairs_drift(Version::V2_9);
}

#[test]
fn with_helm_4() {
    shows_and_repairs_drift(Version::V2_15);
}

#[test]
fn it_is_off_by_default_and_says_what_it_cannot_do() {
    let scene = Scene::new();
    let config = |greeting: &str, body| web(&format!("deployment = true, greeting = {greeting:?}"), body);
    scene.apply(config("first", "")).ok();
    scene.kube().patch(DEPLOYMENT, json!({"spec": {"replicas": 3}}));
    let before = scene.requests().len();
    scene.tf.plan().unchanged();
    assert_eq!(scene.requests().len() - before, 2, "one for the server's identity, and one for the app");

    // The refresh goes by the state, so it is the plan's own check that shows what turning it on will do.
    let turning_on = scene.plan(config("first", "repair_drift = true")).changed();
    turning_on.says(&["Objects will be restored", "Deployment shop/web differs in /spec/replicas"]);

    scene.converge(config("second", "repair_drift = true"));
    assert_eq!(field(&scene, DEPLOYMENT, "/spec/replicas"), 1);

    scene.kube().patch(CONFIG_MAP, json!({"immutable": true, "data": {"version": "0"}}));
    scene.kube().delete(DEPLOYMENT);
    scene.tf.apply().fails_with(&["Objects not restored", "ConfigMap shop/web: HTTP 422", "immutable"]);
    assert_eq!(field(&scene, DEPLOYMENT, "/spec/replicas"), 1, "the others are restored");

    scene.inject(Rule::on("GET", "/deployments/web").then(Fault::Forbidden));
    let plan = scene.tf.plan().changed();
    plan.says(&["ConfigMap shop/web differs", "Drift not checked", "Deployment shop/web: the token may not read it"]);
    scene.clear_faults();

    scene.converge(config("second", r#"repair_drift = true; drift_ignore = [{kind = "ConfigMap", name = "web"}]"#));
    let mistyped = r#"drift_ignore = [{kind = "Deployment", paths = ["spec.replicas"]}]"#;
    scene.plan(config("second", mistyped)).fails_with(&["Invalid drift_ignore", "is not a JSON pointer"]);
    scene.converge(config("second", ""));
    assert_eq!(scene.state(WEB)["drifted_objects"], Value::Null);
}

/// Each reply is held back, so requests that arrive within that time are in flight together.
#[test]
fn a_refresh_of_many_apps_keeps_to_eight_requests_at_a_time() {
    let scene = Scene::new();
    let objects = (0..6).map(|n| {
        format!(r#"{{apiVersion = "v1", kind = "ConfigMap", metadata = {{name = "a${{count.index}}-{n}"}}}}"#)
    });
    let values = format!("extraObjects = [{}]", objects.collect::<Vec<_>>().join(", "));
    scene
        .apply(workload("web", &values, r#"count = 3; name = "a${count.index}"; wait = false; repair_drift = true"#))
        .ok();

    let before = scene.requests().len();
    scene.inject(Rule::on("GET", "/").times(usize::MAX).then(Fault::Delay(seconds(1))));
    scene.tf.plan().unchanged();
    let mut times: Vec<_> = scene.requests()[before..]
        .iter()
        .filter(|request| request.is("GET", "/shop/"))
        .map(|request| request.at)
        .collect();
    times.sort();
    assert_eq!(times.len(), 3 + 3 * 8, "one for each release, and one for each object");
    assert!(times.windows(9).all(|nine| nine[8] - nine[0] >= seconds(1)));
}

mod portable {
    use sandbox::{Cli, Version};
    use serde_json::json;

    use crate::portable::Target;
    use crate::scene::WEB;

    #[test]
    fn healthy_objects_are_waited_for_and_show_no_drift() {
        let target = Target::start(Version::V2_15, Cli::Terraform);
        let options = "repair_drift = true; wait_for_objects = true; upgrade_crds = true";
        // With no replicas, a real cluster needs no image.
        let values = r#"values = "{deployment: true, replicas: 0}""#;
        for (version, revision) in [("1.0.0", 1), ("1.1.0", 2)] {
            let config = target.web(&format!("chart_version = {version:?}; {values}; {options}"));
            target.tf.write(config).apply().ok().never_says(&["Drift not checked"]);
            target.tf.plan().unchanged().never_says(&["Drift not checked"]);
            let state = target.state(WEB);
            assert_eq!((&state["drifted_objects"], &state["revision"]), (&json!([]), &json!(revision)));
        }
        target.tf.destroy().ok();
    }
}
