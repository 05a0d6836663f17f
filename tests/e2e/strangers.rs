//! No import, adoption, old state, saved plan or killed run leads to harm to what is someone else's.

use sandbox::{CLUSTER, Cli, Fault, Rule, Token, Version};
use serde_json::{Value, json};

use crate::manifests::{config_map, data, manifest, path};
use crate::scene::*;

const MAPS: &str = "/api/v1/namespaces/shop/configmaps";

/// The app `web`, the catalog `mine` and the ConfigMap `map`, whose content follows `generation`.
fn three(scene: &Scene, generation: u8) -> String {
    web(&format!("replicas = {generation}"), "")
        + &catalog_at("mine", &scene.repo("stable").url(), &format!("refresh_interval = {generation}000"))
        + &manifest("main", &config_map("map", &format!("generation: '{generation}'")), "")
}

fn uids(scene: &Scene) -> [Option<Value>; 3] {
    [scene.workload("web"), scene.catalog("mine").map(|it| it["metadata"]["uid"].clone()), scene.workload("map")]
}

#[test]
fn an_importer_becomes_the_only_holder() {
    let scene = Scene::new();
    scene.create_shop();
    scene.apply(three(&scene, 1)).ok();
    let (before, other) = (uids(&scene), scene.workspace(Cli::Terraform, PROVIDER));
    let imports = import(WEB, &format!("{CLUSTER}.shop/web"))
        + &import("rancherapps_catalog.mine", &format!("{CLUSTER}.mine"))
        + &import("rancherapps_manifest.main", &format!("{CLUSTER}.v1/ConfigMap/shop/map"));
    other.write(three(&scene, 1) + &imports).apply().ok();
    scene.tf.destroy().ok().says(&["Release left in place", "Catalog left in place", "Object left in place"]);
    assert_eq!((uids(&scene), scene.runs().len()), (before, 1));
    other.plan().unchanged().never_says(&["Warning"]);
    other.destroy().ok();
    assert_eq!(uids(&scene), [None, None, None]);
}

#[test]
fn an_import_or_an_adoption_deletes_no_object_and_no_key_of_a_secret() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    let secret = |fields: &str| format!("---\n{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, {fields}}}\n");
    scene.workspace(Cli::Tofu, PROVIDER).write(manifest("lost", &secret("data: {key: YQ==}"), "")).apply().ok();
    for name in ["listed", "unlisted", "adopted"] {
        scene.kube().create(MAPS, json!({"metadata": {"name": name}}));
    }
    let id = format!("{CLUSTER}.v1/ConfigMap/shop/listed,v1/ConfigMap/shop/unlisted,v1/Secret/shop/login");
    let imported = manifest("main", &(config_map("listed", "a: b") + &secret("type: Opaque")), "");
    let adopted = manifest("guest", &config_map("adopted", "a: b"), "adopt_existing = true");
    scene.converge(import("rancherapps_manifest.main", &id) + &imported + &adopted);
    assert_eq!(scene.kube().get("/api/v1/namespaces/shop/secrets/login").unwrap()["data"], json!({"key": "YQ=="}));

    scene.tf.destroy().ok();
    assert_eq!(["listed", "unlisted", "adopted"].map(|name| scene.workload(name).is_some()), [false, true, true]);
}

#[test]
fn what_someone_has_made_again_is_neither_changed_nor_deleted() {
    let scene = Scene::new();
    scene.create_shop();
    scene.apply(three(&scene, 1)).ok();
    scene.tf.run(&["plan", "-destroy", "-out=destroy"]).ok();
    let state = std::fs::read(scene.tf.dir().join("terraform.tfstate")).unwrap();
    scene.tf.write(three(&scene, 2)).run(&["plan", "-out=update"]).ok();

    scene.helm(&["uninstall", "-n", "shop", "web"]).ok();
    assert!(scene.by_hand("web", "1.0.0", &["--set", "replicas=7"]));
    scene.kube().delete(&format!("{REPOS}/mine"));
    scene.create_catalog("mine", &scene.repo("other").url());
    scene.kube().delete(&path("map"));
    scene.kube().create(MAPS, json!({"metadata": {"name": "map"}, "data": {"by": "hand"}}));
    let theirs =
        || (uids(&scene), scene.values("web"), scene.catalog("mine").unwrap()["spec"].clone(), data(&scene, "map"));
    let before = theirs();

    let refusals = ["Release was made again", "Catalog was made again", "Object was made again"];
    scene.tf.run(&["apply", "update"]).fails_with(&refusals);
    scene.tf.apply().fails_with(&refusals);
    std::fs::write(scene.tf.dir().join("terraform.tfstate"), state).unwrap();
    scene.tf.run(&["apply", "destroy"]).ok().says(&["Release left in place", "Catalog left in place"]);
    assert_eq!(theirs(), before);
}

#[test]
fn a_create_that_was_killed_before_its_last_write_holds_nothing() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    let names = ["a", "b", "c"];
    let config = manifest("main", &names.map(|name| config_map(name, "")).concat(), "");
    // A dry run, the write and the confirmation come for each object.
    scene.tf.write(&config).run(&["plan", "-out=plan"]).ok();
    let mut writes = 0;
    scene.on_request(move |request| {
        writes += usize::from(request.is("PATCH", "/configmaps/") && !request.target.contains("dryRun"));
        (writes == 2 * names.len()).then_some(Fault::Hang)
    });
    let apply = scene.tf.spawn(&["apply", "plan"]);
    let is_confirmed = |name: &&str| {
        scene.kube().get(&path(name)).is_some_and(|map| map.to_string().contains(r#"\"confirmed\":true"#))
    };
    scene.wait_until("all but the last write", || names.into_iter().filter(is_confirmed).count() == 2);
    scene.wait_until("the last write", || scene.requests().iter().any(|request| request.fault.is_some()));
    apply.kill();
    apply.wait();
    scene.clear_faults();

    scene.converge(config).never_says(&["is shared"]);
    scene.tf.destroy().ok();
    assert_eq!(names.map(|name| scene.workload(name)), [None, None, None]);
}

#[test]
fn another_rancher_fails_the_refresh_and_keeps_the_state() {
    let (scene, wrong) = (Scene::new(), Scene::new());
    let scoped = scene.workspace(Cli::Terraform, PROVIDER);
    scoped.env("RANCHER_TOKEN_KEY", scene.token(Token::ClusterScoped)).write(app("api", "")).apply().ok();
    scene.apply(web("", "")).ok();
    scene.set_setting("install-uuid", "installed-again");
    scene.tf.plan().unchanged();

    for tf in [&scene.tf, &scoped] {
        let before = tf.state()["resources"].clone();
        tf.env("RANCHER_URL", wrong.url()).env("RANCHER_CA_CERTS", wrong.ca_pem());
        tf.run(&["apply", "-auto-approve", "-refresh-only"]).fails_with(&["State belongs to another Rancher"]);
        tf.run(&["destroy", "-auto-approve", "-refresh=false"]).fails_with(&["State belongs to another Rancher"]);
        assert_eq!(tf.state()["resources"][0]["instances"][0]["attributes"], before[0]["instances"][0]["attributes"]);
    }
    assert_eq!(wrong.runs(), [""; 0]);
}

#[test]
fn a_write_that_never_shows_fails_after_a_few_tries() {
    let scene = Scene::new();
    // As under an admission policy that takes the provider's annotation off again.
    let (status, content_type) = (200, "application/json".to_owned());
    let unchanged = Fault::Reply { status, content_type, body: scene.catalog("stable").unwrap().to_string() };
    scene.inject(Rule::on("PATCH", "/clusterrepos/stable").times(usize::MAX).then(unchanged));
    let config = catalog_at("stable", &scene.repo("stable").url(), r#"timeouts { create = "30s" }"#);
    scene.apply(config).fails_with(&["Change does not stay", "`rancherapps/holders`"]);
    assert!(scene.count("PATCH", "/clusterrepos/stable") <= 4);
}
