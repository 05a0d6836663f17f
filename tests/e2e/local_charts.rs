//! Local charts, patched charts and large charts.

use std::fs;

use sandbox::{CLUSTER, Chart, Cli, Version};
use serde_json::{Value, json};

use crate::examples::{copy, examples, load};
use crate::scene::*;

on_local_helms!(a_folder_is_installed_upgraded_undone_and_imported, patches_and_a_program_change_what_is_installed);

fn save(scene: &Scene, path: &str, text: &str) {
    let path = scene.tf.dir().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn save_chart(scene: &Scene, key: &str) {
    save(scene, "chart/Chart.yaml", "{apiVersion: v2, name: own, version: 0.1.0}");
    save(scene, "chart/.helmignore", "*.md");
    save(
        scene,
        "chart/templates/a.yaml",
        &format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: web\ndata:\n  key: {key}\n"),
    );
}

fn local(body: &str) -> String {
    block(
        "app",
        "web",
        &[("cluster_id", CLUSTER), ("name", "web"), ("namespace", "shop"), ("chart_path", "chart")],
        body,
    )
}

fn data(scene: &Scene) -> Value {
    scene.kube().get("/api/v1/namespaces/shop/configmaps/web").unwrap()["data"].take()
}

fn a_folder_is_installed_upgraded_undone_and_imported() {
    let scene = Scene::on(Version::V2_15, Cli::Terraform);
    let helm = scene.local_helm.as_ref().unwrap();
    scene.apply(local("")).fails_with(&["Invalid chart_path", "\"chart\""]);
    save_chart(&scene, "one");
    scene.apply(local("")).ok().never_says(&["Warning"]);
    save(&scene, "chart/notes.md", "Not part of the chart.");
    scene.tf.run(&["plan", "-out=chart/plan.out"]).ok();
    save(&scene, "chart/shown.json", &scene.tf.run(&["show", "-json", "chart/plan.out"]).ok().text);
    let (starts, uid) = (helm.starts().len(), scene.workload("web"));
    scene.tf.plan().unchanged();
    assert_eq!(helm.starts().len(), starts);

    save_chart(&scene, "two");
    scene
        .converge(provider("preview = true; strict_plan = true") + &local(""))
        .says(&["~ chart_digest", "~ ConfigMap web"]);
    save(&scene, "chart/templates/b.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid}}");
    save_chart(&scene, "three");
    scene.apply(local("atomic = true")).fails_with(&["Not_Valid", "was rolled back"]);
    assert_eq!(data(&scene), json!({"key": "two"}));
    fs::remove_file(scene.tf.dir().join("chart/templates/b.yaml")).unwrap();
    scene.converge(local(""));

    scene.tf.run(&["state", "rm", WEB]).ok();
    scene.converge(local("") + &import(WEB, &format!("{CLUSTER}.shop/web")));
    scene.converge(app("web", "local_helm = false"));
    scene.converge(local(""));
    let app = scene.kube().get("/apis/catalog.cattle.io/v1/namespaces/shop/apps/web").unwrap();
    assert_eq!(
        (&app["spec"]["chart"]["metadata"]["name"], &app["spec"]["info"]["status"]),
        (&json!("own"), &json!("deployed"))
    );
    assert_eq!((data(&scene), scene.workload("web")), (json!({"key": "three"}), uid));

    fs::remove_dir_all(scene.tf.dir().join("chart")).unwrap();
    scene.tf.destroy().ok();
    let local_runs = ["install web", "upgrade web", "upgrade web", "rollback web", "upgrade web", "upgrade web"];
    assert_eq!(scene.runs(), [&local_runs[..], &["upgrade web", "uninstall web"]].concat());
}

fn patches_and_a_program_change_what_is_installed() {
    let scene = Scene::new();
    let patched = |patch: &str, body: &str| {
        let patches = format!(r#"patches = [{{kind = "ConfigMap", patch = {patch:?}}}]"#);
        provider("preview = true")
            + &web("hooks = {pre-upgrade = {}}", &format!("local_helm = false; repair_drift = true; {patches}; {body}"))
    };
    scene.apply(web("hooks = {pre-upgrade = {}}", "local_helm = false")).ok();
    let uid = scene.workload("web");
    scene.converge(patched("data: {added: patch}", "")).says(&["~ ConfigMap web", "added"]);
    let script = r#"env | grep -qi 'token' && exit 3\nsed 's/patch/program/'"#;
    scene.converge(patched("data: {added: patch}", &format!(r#"post_renderer = ["sh", "-c", "{script}"]"#)));
    assert_eq!((&data(&scene)["added"], &data(&scene)["version"]), (&json!("program"), &json!("1.0.0")));

    let revisions = scene.statuses("web");
    scene.apply(patched("data: {a: b}", r#"post_renderer = ["true"]"#)).fails_with(&["printed no object"]);
    scene
        .apply(patched("data: {a: b}", r#"post_renderer = ["ls", "/absent"]"#))
        .fails_with(&["Helm failed", "No such file"]);
    scene.apply(patched("data: {a: b}", "").replace("ConfigMap", "Configmap")).fails_with(&["matches no object"]);
    assert_eq!(scene.statuses("web"), revisions);
    scene.apply(patched("dataa: {a: b}", "")).fails_with(&["Cluster does not know a field", "dataa"]);

    scene.converge(web("", "local_helm = false"));
    assert_eq!((&data(&scene)["added"], scene.workload("web")), (&Value::Null, uid));
}

#[test]
fn a_chart_can_be_written_during_the_apply_and_can_leave_out_its_crds() {
    with_local_helm(Version::V2_15, || {
        let scene = Scene::new();
        save_chart(&scene, "one");
        save(&scene, "chart/crds/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: crd, namespace: shop}}");
        fs::rename(scene.tf.dir().join("chart"), scene.tf.dir().join("draft")).unwrap();
        let writer = "resource \"terraform_data\" \"writer\" {\nprovisioner \"local-exec\" { command = \"mv draft chart\" }\n}\n";
        scene.converge(writer.to_owned() + &local("skip_crds = true; depends_on = [terraform_data.writer]"));
        assert_eq!((data(&scene), scene.uid("configmaps/crd")), (json!({"key": "one"}), None));
    });
}

#[test]
fn a_chart_that_is_too_large_for_the_pod_takes_the_local_helm() {
    with_local_helm(Version::V2_9, || {
        let scene = Scene::bare(Version::V2_15, Cli::Tofu);
        let mut random = fastrand::Rng::with_seed(1);
        let bulk: String = std::iter::repeat_with(|| random.alphanumeric()).take(1_600_000).collect();
        let chart = |name| Chart::new("web", "1.0.0").named(name);
        let in_subchart = chart("big").file("charts/a/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}");
        scene.repo("stable").publish(in_subchart.file("charts/a/bulk", &bulk));
        scene.repo("stable").publish(chart("huge").file("bulk", &bulk));
        scene.create_catalog("stable", &scene.repo("stable").url());
        let config = |name: &str| app(name, &format!("chart_name = {name:?}; local_helm = false"));

        let without_helm = provider(r#"helm_binary = "absent""#) + &config("big");
        scene.plan(&without_helm).changed().says(&["Helm cannot be run on this machine", "Install Helm", "1 MiB"]);
        scene.apply(&without_helm).fails_with(&["Chart and values are too large", "Install Helm"]);
        scene.converge(config("big")).says(&["A local Helm will install chart big"]);
        scene.apply(config("big") + &config("huge")).fails_with(&["one Secret, which holds 1 MiB"]);
        assert_eq!(scene.runs(), ["install big", "install huge"]);
    });
}

#[test]
fn the_examples_apply() {
    with_local_helm(Version::V2_15, || {
        let scene = Scene::new();
        scene.tf.env("TF_VAR_cluster_id", CLUSTER);
        load(&scene.tf, "local-chart");
        copy(&examples().join("patched-chart"), &scene.tf.dir().join("patched"));
        save(&scene, "more.tf", "module \"patched\" {\nsource = \"./patched\"\ncluster_id = var.cluster_id\n}\n");
        scene.tf.init().ok();
        scene.tf.apply().ok().never_says(&["Warning"]);
        let deployment = scene.kube().get("/apis/apps/v1/namespaces/shop/deployments/web").unwrap();
        assert_eq!(deployment["spec"]["template"]["spec"]["enableServiceLinks"], false);
        assert!(scene.uid("configmaps/settings").is_some());
    });
}
