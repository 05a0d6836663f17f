//! Importing what another tool made, which may hold secrets.

use std::fs;

use sandbox::{CLUSTER, Cli, Version};
use serde_json::json;

use crate::scene::*;

const SECRET: &str = "marker-hunter2";

#[test]
fn an_import_prints_no_secret_and_its_generated_configuration_plans() {
    let scene = Scene::on(Version::V2_15, Cli::Tofu);
    scene.create_catalog("twin", &scene.repo("stable").url());
    assert!(scene.by_hand("web", "1.0.0", &["--set", &format!("replicas=2,greeting=hi,password={SECRET}")]));
    let import = format!("import {{\nto = {WEB}\nid = \"{CLUSTER}.shop/web\"\n}}\n");
    let generate = |cli| {
        let tf = scene.workspace(cli, PROVIDER);
        let plan = tf.write(provider("") + &import).run(&["plan", "-generate-config-out=generated.tf"]).ok();
        let generated = fs::read_to_string(tf.dir().join("generated.tf")).unwrap();
        assert!(generated.contains("replicas: 2") && !generated.contains(SECRET), "{generated}");
        (tf, plan.says(&["1 to import, 0 to add, 0 to change"]).never_says(&[SECRET, "greeting: hi"]), generated)
    };
    generate(Cli::Tofu).1.says(&["several catalogs have it: stable, twin"]);

    // An upgrade from the generated configuration keeps the hidden values, and they stay hidden afterwards.
    let (tf, _, generated) = generate(Cli::Terraform);
    let edited = generated.replace("replicas: 2", "replicas: 3");
    fs::write(tf.dir().join("generated.tf"), &edited).unwrap();
    tf.apply().ok().never_says(&[SECRET]);
    tf.plan().unchanged();
    let values = scene.values("web");
    assert!(values["replicas"] == 3 && values["password"] == SECRET && values["greeting"] == "hi", "{values}");
    assert!(!tf.state().to_string().contains(SECRET));
    scene.apply(app("copy", "values = \"password: (kept as installed)\"")).fails_with(&["No installed value to keep"]);

    assert!(scene.by_hand("api", "1.0.0", &["--set", &format!("greeting=hi,password={SECRET}")]));
    let written = |name: &str, greeting: &str| {
        let values = format!("values = \"greeting: {greeting}\"; values_wo = \"password: ${{var.secret}}\"");
        let import = import.replace("web", name);
        format!("variable \"secret\" {{ ephemeral = true }}\n{import}{}", app(name, &values))
    };
    scene.tf.env("TF_VAR_secret", SECRET);
    let plan = scene.plan(provider("strict_plan = true") + &written("web", "hello")).changed().never_says(&[SECRET]);
    plan.says(&["Helm will upgrade the release", "~ greeting (changed)", "- replicas (dropped)"]);
    let apply = scene.converge(provider("strict_plan = true") + &written("api", "hi"));
    apply.says(&["No Helm run is needed"]).never_says(&[SECRET]);
    assert!(!scene.tf.state().to_string().contains(SECRET));

    // A first install that failed is repaired by installing afresh, which would lose the kept values.
    let failing = "password=first,hooks.pre-install.outcome=fail";
    assert!(!scene.by_hand("broken", "1.0.0", &["--set", failing]));
    let broken = import.replace("web", "broken") + &app("broken", "values = \"password: (kept as installed)\"");
    scene.workspace(Cli::Tofu, PROVIDER).write(broken).apply().fails_with(&["No installed value to keep"]);
    assert_eq!(scene.runs(), ["upgrade web"]);
}

#[test]
fn the_import_of_a_catalog_prints_no_password_from_its_address() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let address = |credentials: &str| scene.repo("stable").url().replace("://", &format!("://{credentials}@"));
    let private = address(&format!("ci:{SECRET}"));
    scene.create_catalog("mine", &private);
    let import = format!("import {{\nto = rancherapps_catalog.mine\nid = \"{CLUSTER}.mine\"\n}}\n");
    let config = catalog_at("mine", &address("kept-as-installed"), "refresh_interval = 600");
    scene.converge(import + &config).says(&["1 imported, 0 added, 1 changed"]).never_says(&[SECRET]);
    let spec = &scene.catalog("mine").unwrap()["spec"];
    assert!(spec["url"] == private && spec["refreshInterval"] == 600, "{spec}");
    assert!(!scene.tf.state().to_string().contains(SECRET));
}

#[test]
fn a_release_of_a_helm_chart_object_is_recognised() {
    let scene = Scene::new();
    scene.install_crd("helm.cattle.io/v1", "HelmChart", true);
    let chart = json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": {"name": "web"}, "spec": {"targetNamespace": "shop"}});
    scene.kube().create("/apis/helm.cattle.io/v1/namespaces/default/helmcharts", chart);
    assert!(scene.by_hand("web", "1.0.0", &[]));

    let list = format!("data \"rancherapps_apps\" \"all\" {{ cluster_id = {CLUSTER:?} }}\n");
    scene
        .apply(list + "output \"by\" { value = data.rancherapps_apps.all.apps[0].managed_by }\n")
        .ok()
        .says(&["by = \"rancher\""]);
    let warning = ["A controller also manages the release", "HelmChart default/web"];
    scene.plan(import(WEB, &format!("{CLUSTER}.shop/web")) + &web("", "")).says(&warning);
    scene.apply(web("", "adopt_existing = true")).ok().says(&warning);
}
