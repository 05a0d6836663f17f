//! Moving over from the real helm provider without reinstalling.

use sandbox::tools::HELM_PROVIDER_VERSIONS;
use sandbox::{CLUSTER, Cli, Version, Workspace};

use crate::scene::*;

const SECRET: &str = "marker-hunter2";
const MOVED: &str = "moved {\nfrom = helm_release.web\nto = rancherapps_app.web\n}\n";

/// A workspace in which this version of the helm provider has installed `shop/NAME`.
fn installed_by_helm(scene: &Scene, cli: Cli, version: &'static str, name: &str) -> Workspace {
    let settings =
        [("set", vec![("replicas", "2")]), ("set_sensitive", vec![("password", SECRET), ("env[0].value", SECRET)])];
    let setting = |(kind, entries): (&str, Vec<(&str, &str)>)| {
        let bodies = entries.into_iter().map(|(name, value)| format!("{{\nname = {name:?}\nvalue = {value:?}\n}}"));
        if version.starts_with('2') {
            bodies.map(|body| format!("{kind} {body}\n")).collect()
        } else {
            format!("{kind} = [{}]\n", bodies.collect::<Vec<_>>().join(", "))
        }
    };
    let (url, settings) = (scene.repo("stable").url(), settings.map(setting).concat());
    let tf = scene.workspace(cli, PROVIDER).with_helm_provider(version);
    tf.env("KUBE_CONFIG_PATH", scene.kubeconfig().to_str().unwrap()).env("TF_VAR_secret", SECRET);
    tf.write(format!(
        r#"# The rancherapps provider comes later.
        resource "helm_release" "web" {{
          name             = {name:?}
          namespace        = "shop"
          create_namespace = true
          repository       = {url:?}
          chart            = "web"
          version          = "1.0.0"
          values           = ["image: {{tag: one, repository: shop}}", "image: {{tag: two}}"]
          {settings}
        }}"#
    ));
    tf.apply().ok();
    tf.unset_env("KUBE_CONFIG_PATH");
    tf
}

/// The same release as an app, from a catalog that the same apply creates.
fn as_app(scene: &Scene, name: &str, body: &str) -> String {
    let layers = r#""image: {tag: one, repository: shop}", "image: {tag: two}", "replicas: 2""#;
    let secrets = "yamlencode({password = var.secret, env = [{value = var.secret}]})";
    let arguments = format!(
        "name = {name:?}; repo_name = rancherapps_catalog.{name}.name; chart_version = \"1.0.0\"; \
         values = provider::rancherapps::merge_values({layers}); values_wo = {secrets}; {body}"
    );
    let resources = catalog_at(name, &scene.repo("stable").url(), "") + &app("web", &arguments);
    format!("variable \"secret\" {{ ephemeral = true }}\n{MOVED}{resources}")
}

#[track_caller]
fn moves_without_helm(scene: &Scene, tf: &Workspace, name: &str) {
    let (runs, workload) = (scene.runs(), scene.workload(name));
    let apply = tf.write(as_app(scene, name, "")).apply().ok();
    apply.says(&["1 added, 1 changed, 0 destroyed"]).never_says(&[SECRET, "Helm will upgrade"]);
    tf.plan().unchanged();
    assert_eq!((scene.runs(), scene.workload(name)), (runs, workload));
    assert_eq!(scene.statuses(name), ["deployed"]);
    assert_eq!(tf.attributes(WEB).unwrap()["id"], format!("{CLUSTER}.shop/{name}"));
    assert!(!tf.state().to_string().contains(SECRET));
}

#[test]
fn moved_under_tofu() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    let [version_2, version_3] = HELM_PROVIDER_VERSIONS;
    let tf = installed_by_helm(&scene, Cli::Tofu, version_2, "two");
    tf.write(as_app(&scene, "two", r#"namespace = "other""#)).plan().fails_with(&["Move is not finished"]);
    moves_without_helm(&scene, &tf, "two");

    let tf = installed_by_helm(&scene, Cli::Tofu, version_3, "three");
    moves_without_helm(&scene, &tf, "three");
    tf.write(as_app(&scene, "three", "").replace("replicas: 2", "replicas: 3")).apply().ok();
    let values = scene.values("three");
    assert!(values["replicas"] == 3 && values["password"] == SECRET, "{values}");
    tf.destroy().ok();
    assert_eq!(scene.runs(), ["upgrade three", "uninstall three"]);
}

#[test]
fn moved_under_terraform() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    let [version_2, version_3] = HELM_PROVIDER_VERSIONS;
    moves_without_helm(&scene, &installed_by_helm(&scene, Cli::Terraform, version_2, "two"), "two");

    // A release of the same name that the helm provider did not install is never taken for the moved one.
    let tf = installed_by_helm(&scene, Cli::Terraform, version_3, "three");
    let plan = tf.write(provider("strict_plan = true") + &as_app(&scene, "three", "")).plan().changed();
    plan.says(&["No Helm run is needed"]).never_says(&[SECRET]);
    let before_the_move = tf.state().to_string();
    moves_without_helm(&scene, &tf, "three");
    scene.helm(&["uninstall", "-n", "shop", "three"]).ok();
    assert!(scene.by_hand("three", "1.1.0", &[]));
    std::fs::write(tf.dir().join("terraform.tfstate"), before_the_move).unwrap();
    tf.apply().fails_with(&["Moved release is not in this cluster"]).never_says(&[SECRET]);
    assert_eq!(scene.runs(), Vec::<String>::new());
}

#[test]
fn a_local_chart_with_a_post_renderer_is_moved_and_a_large_number_is_named() {
    with_local_helm(Version::V2_9, || {
        let scene = Scene::bare(Version::V2_15, Cli::Tofu);
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sandbox/charts/web");
        let tf = scene.workspace(Cli::Tofu, PROVIDER).with_helm_provider(HELM_PROVIDER_VERSIONS[1]);
        tf.env("KUBE_CONFIG_PATH", scene.kubeconfig().to_str().unwrap()).write(format!(
            "# The rancherapps provider comes later.\nresource \"helm_release\" \"web\" {{\nname = \"web\"\nchart = {chart:?}\n\
             skip_crds = true\nset = [{{name = \"limit\", value = \"10485760\"}}]\n\
             postrender = {{binary_path = \"sed\", args = [\"s/version:/renamed:/\"]}}\n}}\n"
        ));
        tf.apply().ok();
        let object = || scene.kube().get("/api/v1/namespaces/default/configmaps/web").unwrap();
        let uid = object()["metadata"]["uid"].take();
        let moved = |body: &str| {
            let place = [("cluster_id", CLUSTER), ("name", "web"), ("namespace", "default"), ("chart_path", chart)];
            MOVED.to_owned() + &block("app", "web", &place, &format!("skip_crds = true; {body}"))
        };
        let slips = ["Post-renderer is not carried over", "Numbers may change their spelling", "limit"];
        tf.write(moved(r#"values = "limit: 10485760""#)).plan().says(&slips);
        let right = moved(r#"values = "limit: '10485760'"; post_renderer = ["sed", "s/version:/renamed:/"]"#);
        tf.write(right).apply().ok().never_says(&slips[..2]);
        tf.plan().unchanged();
        assert!(object()["metadata"]["uid"] == uid && object()["data"]["renamed"].is_string());
    });
}
