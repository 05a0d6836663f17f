//! The values that the provider injects, and above all the registry of an air-gapped cluster.

use sandbox::{CLUSTER, Chart, Cli, Token, Version};
use serde_json::{Value, json};

use crate::scene::*;

const MIRROR: &str = "mirror.example.com";
const STRICT_SCHEMA: &str =
    r#"{"properties": {"global": {"properties": {"zone": {}}, "additionalProperties": false}}}"#;

fn registries(scene: &Scene, name: &str) -> Value {
    let global = &scene.values(name)["global"];
    json!([global["cattle"]["systemDefaultRegistry"], global["systemDefaultRegistry"]])
}

#[test]
fn blanks_from_a_charts_defaults_keep_the_registry() {
    let scene = Scene::new();
    scene.set_setting("system-default-registry", MIRROR);
    let copied =
        app("copied", r#"values = yamlencode({global = {cattle = {systemDefaultRegistry = "", clusterId = ""}}})"#);
    let bare = app("bare", r#"values = "global:\n  # imageRegistry: x\ngreeting: hi\n""#);
    let own = app("own", r#"values = yamlencode({global = {cattle = {systemDefaultRegistry = "own.example"}}})"#);
    scene.converge(copied + &bare + &own).never_says(&["Warning"]);
    assert_eq!(
        [registries(&scene, "copied"), registries(&scene, "bare")],
        [json!([MIRROR, MIRROR]), json!([MIRROR, MIRROR])]
    );
    assert_eq!(scene.values("copied")["global"]["cattle"]["clusterId"], CLUSTER);
    assert_eq!(registries(&scene, "own")[0], "own.example");
}

#[test]
fn an_upgrade_keeps_a_registry_from_elsewhere_or_one_that_the_token_cannot_read() {
    for version in [Version::V2_9, Version::V2_15] {
        let scene = Scene::on(version, Cli::Tofu);
        scene.set_setting("system-default-registry", MIRROR);
        assert!(scene.by_hand("theirs", "1.0.0", &["--set", "global.cattle.systemDefaultRegistry=ui.example"]));
        let config = |replicas: u8, body: &str| {
            let values = format!("values = \"replicas: {replicas}\"");
            app("ours", &values) + &app("theirs", &format!("{values}; adopt_existing = true; {body}"))
        };
        let both = || [registries(&scene, "ours")[0].clone(), registries(&scene, "theirs")[0].clone()];
        scene.apply(config(1, "")).ok();
        scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::ClusterScoped));
        scene.converge(config(2, "")).never_says(&["Warning"]);
        assert_eq!(both(), [MIRROR, "ui.example"]);

        scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::Admin));
        scene.set_setting("system-default-registry", "new.example");
        scene.apply(config(3, "")).ok();
        assert_eq!(both(), ["new.example", "ui.example"]);
        scene.converge(config(3, r#"system_default_registry = "chosen.example""#));
        assert_eq!(both()[1], "chosen.example");
    }
}

#[test]
fn a_schema_that_refuses_the_injected_values_has_two_ways_past() {
    for version in [Version::V2_9, Version::V2_15] {
        let scene = Scene::bare(version, Cli::Tofu);
        scene.repo("stable").publish(Chart::new("web", "4.0.0").file("values.schema.json", STRICT_SCHEMA));
        scene.create_catalog("stable", &scene.repo("stable").url());
        scene.set_setting("system-default-registry", MIRROR);
        scene.apply(app("web", "")).fails_with(&["this provider added", "`inject_globals = false`"]);
        let nulled = app("nulled", r#"values = "global: null""#);
        scene.converge(app("web", "inject_globals = false") + &nulled).says(&["Registry not given to the chart"]);
        assert_eq!(scene.values("web").get("global"), None);
    }
}

#[test]
fn pull_secrets_that_rancher_fills_in_are_no_drift() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let defaults = "global:\n  imagePullSecrets: []\n";
    scene.repo("stable").publish(Chart::new("web", "4.0.0").file("values.yaml", defaults));
    scene.create_catalog("rancher-charts", &scene.repo("stable").url());
    scene.set_setting("system-default-registry", MIRROR);
    scene.add_default_pull_secret("pull", MIRROR);
    scene.converge(app("web", &format!("repo_name = \"rancher-charts\"; values = {defaults:?}")));
    assert_ne!(scene.values("web")["global"]["imagePullSecrets"], json!([]));
}

mod portable {
    use sandbox::{Cli, Version};

    use crate::portable::Target;
    use crate::scene::WEB;

    #[test]
    fn globals_fill_blanks_and_can_be_turned_off_and_on() {
        let target = Target::start(Version::V2_6, Cli::Terraform);
        let deployed = || target.state(WEB)["deployment_values"].as_str().unwrap().to_owned();
        let registry = r#"values = "global:"; system_default_registry = "mirror.example.com""#;
        target.converge(target.web(registry));
        assert!(deployed().contains("systemDefaultRegistry: mirror.example.com"), "{}", deployed());
        target.converge(target.web("inject_globals = false"));
        assert!(!deployed().contains("global"), "{}", deployed());
        target.converge(target.web(""));
        assert!(deployed().contains("clusterId"), "{}", deployed());
        target
            .tf
            .write(target.web(&format!("{registry}; inject_globals = false")))
            .plan()
            .fails_with(&["in `values` instead"]);
    }
}
