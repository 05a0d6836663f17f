//! What each released version wrote, in the state and in the cluster, must keep working in every later one.
//!
//! A release adds a folder under `tests/fixtures/` with a `main.tf`, and runs this with `RECORD_FIXTURES` set to its
//! binary. That writes `state.json` and `applied.json`, and no file is ever changed again. Where they exist already,
//! the variable makes the test use that binary's live work instead of the recording.

use std::fs;
use std::path::Path;

use sandbox::{Cli, Run, Version, Workspace};
use serde_json::{Value, json};

use crate::scene::*;

/// Stands in the files for the chart repository's address, whose port differs from run to run.
const REPOSITORY: &str = "http://charts.example/stable";
const FEATURE: &str = "/apis/management.cattle.io/v3/features/legacy";

/// Where the configuration's objects are, in an order in which they can be created.
const COLLECTIONS: [&str; 8] = [
    "/api/v1/namespaces?labelSelector=kubernetes.io/metadata.name%20in%20(shop,widgets-system)",
    REPOS,
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?fieldSelector=metadata.name%3Dwidgets.example.com",
    "/api/v1/namespaces/shop/configmaps",
    "/api/v1/namespaces/shop/secrets",
    "/api/v1/namespaces/widgets-system/configmaps",
    "/api/v1/namespaces/widgets-system/secrets",
    "/apis/example.com/v1/namespaces/widgets-system/widgets",
];

/// An override file that changes the catalog and both apps.
const UPGRADE: &str = r#"
resource "rancherapps_catalog" "stable" { refresh_interval = 900 }
resource "rancherapps_app" "web" { chart_version = "1.1.0" }
resource "rancherapps_app" "widgets" { values = "size: 2" }
"#;

/// Applies `config` with a released binary, and returns its state with the objects that belong to it.
fn record(scene: &Scene, binary: &Path, config: &str) -> Value {
    let tf = scene.workspace(Cli::Terraform, binary);
    tf.write(config).apply().ok();
    let mut objects = Vec::new();
    for query in COLLECTIONS {
        let list = scene.kube().get(query).unwrap();
        assert_ne!(list["items"], json!([]), "{query}");
        for mut object in list["items"].as_array().unwrap().clone() {
            object.as_object_mut().unwrap().remove("status");
            let assigned = ["uid", "resourceVersion", "creationTimestamp", "generation"];
            object["metadata"].as_object_mut().unwrap().retain(|key, _| !assigned.contains(&key.as_str()));
            objects.push(json!({"collection": query.split('?').next(), "object": object}));
        }
    }
    let flag = scene.kube().get(FEATURE).unwrap();
    let feature = json!({"metadata": {"annotations": flag["metadata"]["annotations"]}, "spec": flag["spec"]});
    json!({"state": tf.state(), "objects": objects, "feature": feature})
}

fn restore(scene: &Scene, applied: &Value) {
    for recorded in applied["objects"].as_array().unwrap() {
        let (collection, object) = (recorded["collection"].as_str().unwrap(), &recorded["object"]);
        scene.wait_until(collection, || scene.kube().get(collection).is_some());
        scene.kube().create(collection, object.clone());
        // The create made this test the manager of every field, and Helm 4 would report conflicts.
        let managers = json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}});
        scene.kube().patch(&format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap()), managers);
    }
    scene.kube().patch(FEATURE, applied["feature"].clone());
    scene.wait_idle();
}

fn workspace_with(scene: &Scene, cli: Cli, config: &str, state: &Value) -> Workspace {
    let tf = scene.workspace(cli, PROVIDER);
    fs::write(tf.write(config).dir().join("terraform.tfstate"), state.to_string()).unwrap();
    if cli == Cli::Tofu {
        let (from, to) = ("registry.terraform.io/rancherapps/rancherapps", "rancherapps/rancherapps");
        tf.run(&["state", "replace-provider", "-auto-approve", from, to]).ok();
    }
    tf
}

/// `state` as if it came from the same apply as `other`. Only the ids that the provider draws at random differ.
fn with_owners_of(mut state: Value, other: &Value) -> Value {
    let others = other["resources"].as_array().unwrap();
    for (resource, other) in state["resources"].as_array_mut().unwrap().iter_mut().zip(others) {
        if let Some(owner) = resource["instances"][0]["attributes"].get_mut("owner_id") {
            *owner = other["instances"][0]["attributes"]["owner_id"].clone();
        }
    }
    state
}

#[track_caller]
fn assert_no_warning(run: &Run) {
    assert!(!run.text.contains("\nWarning: "), "{}", run.text);
}

fn loads_and_plans_empty(tf: &Workspace, state: &Value) {
    tf.run(&["plan", "-detailed-exitcode", "-refresh=false"]).unchanged();
    assert_no_warning(&tf.plan().unchanged());
    // No attribute is lost on the way in.
    tf.run(&["apply", "-auto-approve", "-refresh=false"]).ok();
    for resource in state["resources"].as_array().unwrap() {
        let address = format!("{}.{}", resource["type"].as_str().unwrap(), resource["name"].as_str().unwrap());
        let loaded = tf.attributes(&address).unwrap();
        for (name, value) in resource["instances"][0]["attributes"].as_object().unwrap() {
            assert_eq!(&loaded[name], value, "{address}.{name}");
        }
    }
}

fn upgrades_and_is_destroyed(scene: &Scene, tf: &Workspace) {
    let (workload, earlier_runs) = (scene.workload("web"), scene.runs().len());
    assert_no_warning(&tf.plan().unchanged());
    fs::write(tf.dir().join("override.tf"), UPGRADE).unwrap();
    assert_no_warning(&tf.apply().ok().says(&["0 added, 3 changed, 0 destroyed"]));
    let web = scene.release("shop", "web").unwrap();
    assert_eq!((web.number, web.version.as_str()), (2, "1.1.0"));
    assert_eq!(web.values["password"], "fixture-write-only");
    assert_eq!(scene.release("widgets-system", "widgets").unwrap().values["size"], 2);
    assert_eq!((scene.workload("web"), scene.runs().len()), (workload, earlier_runs + 2));
    assert_eq!(scene.catalog("stable").unwrap()["spec"]["refreshInterval"], 900);
    assert_eq!(scene.feature("legacy").unwrap()["spec"]["value"], true);

    assert_no_warning(&tf.destroy().ok());
    assert_eq!((scene.release("shop", "web"), scene.release("widgets-system", "widgets")), (None, None));
    assert_eq!((scene.workload("web"), scene.catalog("stable")), (None, None));
    let flag = scene.feature("legacy").unwrap();
    assert_ne!(flag["spec"]["value"], true);
    assert!(!flag["metadata"]["annotations"].to_string().contains("rancherapps"), "{flag}");
}

#[test]
fn released_states_and_objects_plan_empty_upgrade_and_are_destroyed() {
    let folders: Vec<_> = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")).unwrap().collect();
    assert!(!folders.is_empty());
    for folder in folders.into_iter().map(|entry| entry.unwrap().path()) {
        let scene = Scene::bare(Version::V2_15, Cli::Terraform);
        let url = scene.repo("stable").url();
        let read = |name| fs::read_to_string(folder.join(name)).unwrap().replace(REPOSITORY, &url);
        let config = read("main.tf");
        let applied = if let Some(binary) = std::env::var_os("RECORD_FIXTURES") {
            let applied = record(&scene, binary.as_ref(), &config);
            for (name, content) in [("state.json", &applied["state"]), ("applied.json", &applied)] {
                if !folder.join(name).exists() {
                    let text = format!("{content:#}\n").replace(&url, REPOSITORY);
                    fs::write(folder.join(name), text.replace(&scene.url(), "https://rancher.example")).unwrap();
                }
            }
            applied
        } else {
            let applied = serde_json::from_str(&read("applied.json")).unwrap();
            restore(&scene, &applied);
            applied
        };

        let state = with_owners_of(serde_json::from_str(&read("state.json")).unwrap(), &applied["state"]);
        for cli in Cli::ALL {
            loads_and_plans_empty(&workspace_with(&scene, cli, &config, &state), &state);
        }
        upgrades_and_is_destroyed(&scene, &workspace_with(&scene, Cli::Terraform, &config, &applied["state"]));
    }
}
