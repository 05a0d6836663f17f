//! What each released version wrote, in the state and in the cluster, must keep working in every later one.
//!
//! A release adds a folder under `tests/fixtures/` with a `main.tf`, adds a test for it at the end of this file, and
//! runs that with `RECORD_FIXTURES` set to its binary. That writes `state.json` and `applied.json`, and no file is ever
//! changed again. Where they exist already, the variable makes the test use that binary's live work instead.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox::{Cli, Fleet, LocalHelm, Run, Version, Workspace};
use serde_json::{Value, json};

use crate::scene::*;

/// These stand in the files for the repositories' addresses, whose ports differ from run to run. Rancher's address stays
/// as it was: it is also inside Helm's compressed records, so a change to the objects alone would be drift.
const REPOSITORY: &str = "http://charts.example/stable";
const GIT_REPOSITORY: &str = "http://git.example/site";
const EDGE: &str = "c-m-edge";
const CREDENTIALS: &str = "/api/v1/secrets?labelSelector=rancherapps%2Fcredentials-of-kind";
const FEATURE: &str = "/apis/management.cattle.io/v3/features/legacy";
/// The objects that a fixture's patch changes, with what they hold before it.
const PATCHED: [(&str, &str); 2] =
    [("/api/v1/namespaces/theirs/configmaps", "first"), ("/api/v1/namespaces/theirs/secrets", "Zmlyc3Q=")];
/// What a fixture's configuration may read.
const FILES: [&str; 3] = ["chart/Chart.yaml", "chart/templates/banner.yaml", "limits.yaml"];

/// Where the configuration's objects are, in an order in which they can be created.
const COLLECTIONS: [&str; 14] = [
    "/api/v1/namespaces?labelSelector=kubernetes.io/metadata.name%20in%20(shop,widgets-system,theirs)",
    PATCHED[0].0,
    PATCHED[1].0,
    "/api/v1/namespaces/cattle-system/secrets?labelSelector=rancherapps%2Fcredentials-of-kind",
    "/api/v1/namespaces/fleet-default/secrets?labelSelector=rancherapps%2Fcredentials-of-kind",
    "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default/helmops",
    "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default/gitrepos",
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

/// The same for the resources that came with 0.2.0.
const UPGRADE_SINCE_0_2: &str = r#"
resource "rancherapps_catalog" "private" { credentials_wo_version = 2 }
resource "rancherapps_manifest" "settings" { yaml = "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}" }
resource "rancherapps_fleet_app" "web" { values = "greeting: two" }
resource "rancherapps_fleet_repo" "site" { git_revision = "v2" }
"#;

/// The same for what came with 0.3.0.
const UPGRADE_SINCE_0_3: &str = r#"
resource "rancherapps_app" "banner" { values = "text: two" }
resource "rancherapps_patch" "theirs" {
  yaml = "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {mode: again}}"
}
"#;

/// A release's configuration, with the files that it reads.
struct Configuration<'a> {
    folder: &'a Path,
    text: String,
}

impl Configuration<'_> {
    fn has_patch(&self) -> bool {
        self.text.contains("rancherapps_patch")
    }

    fn workspace(&self, scene: &Scene, cli: Cli, binary: impl AsRef<Path>) -> Workspace {
        let tf = scene.workspace(cli, binary);
        tf.write(&self.text);
        for name in FILES.into_iter().filter(|name| self.folder.join(name).exists()) {
            fs::create_dir_all(tf.dir().join(name).parent().unwrap()).unwrap();
            fs::copy(self.folder.join(name), tf.dir().join(name)).unwrap();
        }
        tf
    }
}

/// Applies `config` with a released binary, and returns its state with the objects that belong to it.
fn record(scene: &Scene, binary: &Path, config: &Configuration) -> Value {
    if config.has_patch() {
        scene.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "theirs"}}));
        for (collection, mode) in PATCHED {
            scene.kube().create(collection, json!({"metadata": {"name": "theirs"}, "data": {"mode": mode}}));
        }
    }
    let tf = config.workspace(scene, Cli::Terraform, binary);
    tf.apply().ok();
    let mut objects = Vec::new();
    for query in COLLECTIONS {
        let list = scene.kube().get(query).unwrap_or_default();
        for mut object in list["items"].as_array().cloned().unwrap_or_default() {
            object.as_object_mut().unwrap().remove("status");
            let uid = object["metadata"]["uid"].clone();
            let assigned = ["uid", "resourceVersion", "creationTimestamp", "generation"];
            object["metadata"].as_object_mut().unwrap().retain(|key, _| !assigned.contains(&key.as_str()));
            objects.push(json!({"collection": query.split('?').next(), "object": object, "uid": uid}));
        }
    }
    let flag = scene.kube().get(FEATURE).unwrap();
    let feature = json!({"metadata": {"annotations": flag["metadata"]["annotations"]}, "spec": flag["spec"]});
    json!({"state": tf.state(), "objects": objects, "feature": feature})
}

/// The cluster draws the uid of each object, so the state must name the new one, also in its private parts.
fn replace_uid(state: &mut Value, old: &str, new: &str) {
    *state = serde_json::from_str(&state.to_string().replace(old, new)).unwrap();
    for resource in state["resources"].as_array_mut().unwrap() {
        if let Some(Value::String(private)) = resource["instances"][0].get_mut("private") {
            let text = String::from_utf8(BASE64_STANDARD.decode(&private).unwrap()).unwrap();
            *private = BASE64_STANDARD.encode(text.replace(old, new));
        }
    }
}

/// Makes the recorded objects again, and returns the state that belongs to them.
fn restore(scene: &Scene, applied: &Value) -> Value {
    let mut state = applied["state"].clone();
    for recorded in applied["objects"].as_array().unwrap() {
        let (collection, object) = (recorded["collection"].as_str().unwrap(), &recorded["object"]);
        scene.wait_until(collection, || scene.kube().get(collection).is_some());
        scene.kube().create(collection, object.clone());
        // The create made this test the manager of every field, and Helm 4 would report conflicts.
        let managers = json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}});
        let path = format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap());
        scene.kube().patch(&path, managers);
        if let Some(old) = recorded["uid"].as_str() {
            replace_uid(&mut state, old, scene.kube().get(&path).unwrap()["metadata"]["uid"].as_str().unwrap());
        }
    }
    scene.kube().patch(FEATURE, applied["feature"].clone());
    scene.wait_idle();
    state
}

fn workspace_with(scene: &Scene, cli: Cli, config: &Configuration, state: &Value) -> Workspace {
    let tf = config.workspace(scene, cli, PROVIDER);
    fs::write(tf.dir().join("terraform.tfstate"), state.to_string()).unwrap();
    if cli == Cli::Tofu {
        let (from, to) = ("registry.terraform.io/rancherapps/rancherapps", "rancherapps/rancherapps");
        tf.run(&["state", "replace-provider", "-auto-approve", from, to]).ok();
    }
    tf
}

/// `state` as if it came from the same apply as `other`. Only the ids and times of that apply differ.
fn with_owners_of(mut state: Value, other: &Value) -> Value {
    let others = other["resources"].as_array().unwrap();
    let has_uids = others.iter().any(|resource| resource["instances"][0]["attributes"].get("uid").is_some());
    for (resource, other) in state["resources"].as_array_mut().unwrap().iter_mut().zip(others) {
        let (instance, other) = (&mut resource["instances"][0], &other["instances"][0]);
        for name in ["owner_id", "uid", "first_deployed"] {
            if let Some(value) = instance["attributes"].get_mut(name) {
                *value = other["attributes"][name].clone();
            }
        }
        // A state that has `uid` anywhere also names its objects by uid in the private parts.
        if has_uids {
            instance["private"] = other["private"].clone();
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

fn newer_resources_upgrade(scene: &Scene, tf: &Workspace, fleet: &Fleet, second_commit: &str) {
    fs::write(tf.dir().join("newer_override.tf"), UPGRADE_SINCE_0_2).unwrap();
    assert_no_warning(&tf.apply().ok().says(&["0 added, 4 changed, 0 destroyed"]));
    let exists = |path: &str| scene.kube().get(&format!("/api/v1/namespaces/shop/{path}")).is_some();
    assert_eq!(["configmaps/settings", "configmaps/other", "secrets/login"].map(exists), [false, true, true]);
    assert_eq!(fleet.installed(EDGE, "web").unwrap().values["greeting"], "two");
    assert_eq!(tf.attributes("rancherapps_fleet_repo.site").unwrap()["commit"], second_commit);
}

fn patched_values(scene: &Scene) -> [Value; 2] {
    PATCHED.map(|(collection, _)| scene.kube().get(&format!("{collection}/theirs")).unwrap()["data"]["mode"].take())
}

fn a_patch_and_a_local_chart_upgrade(scene: &Scene, tf: &Workspace) {
    fs::write(tf.dir().join("patch_override.tf"), UPGRADE_SINCE_0_3).unwrap();
    assert_no_warning(&tf.apply().ok().says(&["0 added, 2 changed, 0 destroyed"]));
    let banner = scene.kube().get("/api/v1/namespaces/shop/configmaps/banner").unwrap();
    assert_eq!(banner["data"], json!({"text": "two", "colour": "red"}));
    assert_eq!(patched_values(scene), ["again".to_owned(), BASE64_STANDARD.encode("fixture-patch-key")]);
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
    assert_eq!(scene.kube().get(CREDENTIALS).unwrap()["items"], json!([]));
    assert_eq!(scene.kube().get("/api/v1/namespaces/shop/secrets").unwrap()["items"], json!([]));
    let flag = scene.feature("legacy").unwrap();
    assert_ne!(flag["spec"]["value"], true);
    assert!(!flag["metadata"]["annotations"].to_string().contains("rancherapps"), "{flag}");
}

fn plans_empty_upgrades_and_is_destroyed(release: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(release);
    let mut scene = Scene::bare(Version::V2_15, Cli::Terraform);
    scene.set_setting("install-uuid", "fixture");
    scene.local_helm = Some(LocalHelm::new(Version::V2_15));
    let (url, git) = (scene.repo("stable").url(), scene.git_repo("site"));
    let commit = |tag: &str| {
        let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {tag}}}}}");
        git.commit_files(&[("site/app.yaml", &object)], tag)
    };
    let [_, second_commit] = ["v1", "v2"].map(commit);
    let read = |name| {
        fs::read_to_string(folder.join(name)).unwrap().replace(REPOSITORY, &url).replace(GIT_REPOSITORY, &git.url())
    };
    let config = Configuration { folder: &folder, text: read("main.tf") };
    let fleet = config.text.contains("rancherapps_fleet_app").then(|| {
        scene.add_fleet_cluster(EDGE, "edge", "dev");
        scene.start_fleet()
    });
    let applied_state = if let Some(binary) = std::env::var_os("RECORD_FIXTURES") {
        let applied = record(&scene, binary.as_ref(), &config);
        for (name, content) in [("state.json", &applied["state"]), ("applied.json", &applied)] {
            if !folder.join(name).exists() {
                let text = format!("{content:#}\n").replace(&url, REPOSITORY).replace(&git.url(), GIT_REPOSITORY);
                fs::write(folder.join(name), text).unwrap();
            }
        }
        applied["state"].clone()
    } else {
        restore(&scene, &serde_json::from_str(&read("applied.json")).unwrap())
    };

    let state = with_owners_of(serde_json::from_str(&read("state.json")).unwrap(), &applied_state);
    for cli in Cli::ALL {
        loads_and_plans_empty(&workspace_with(&scene, cli, &config, &state), &state);
    }
    let tf = workspace_with(&scene, Cli::Terraform, &config, &applied_state);
    if let Some(fleet) = &fleet {
        newer_resources_upgrade(&scene, &tf, fleet, &second_commit);
    }
    if config.has_patch() {
        a_patch_and_a_local_chart_upgrade(&scene, &tf);
    }
    upgrades_and_is_destroyed(&scene, &tf);
    if config.has_patch() {
        assert_eq!(patched_values(&scene), PATCHED.map(|(_, mode)| mode));
    }
    if let Some(fleet) = &fleet {
        scene.wait_until("Fleet to uninstall", || fleet.installed(EDGE, "web").is_none());
    }
}

#[test]
fn what_0_1_0_wrote_plans_empty_upgrades_and_is_destroyed() {
    plans_empty_upgrades_and_is_destroyed("0.1.0");
}

#[test]
fn what_0_2_0_wrote_plans_empty_upgrades_and_is_destroyed() {
    plans_empty_upgrades_and_is_destroyed("0.2.0");
}

#[test]
fn what_0_3_0_wrote_plans_empty_upgrades_and_is_destroyed() {
    plans_empty_upgrades_and_is_destroyed("0.3.0");
}
