//! No secret input reaches an error, a log, a diff or, if write-only, a plan file or the state.

use std::io::Read;

use sandbox::{Cli, Fault, Rule, Run, Token, Version};
use serde_json::{Value, json};

use crate::scene::*;

const SENSITIVE: &str = "marker-sensitive-4f1c";
const WRITE_ONLY: &str = "marker-writeonly-9b2e";

/// The chart repeats `password` in its notes and in its template error.
fn config(values: &str, version: u8) -> String {
    let variables = "variable \"sensitive\" { sensitive = true }\nvariable \"write_only\" { ephemeral = true }\n";
    let secrets = "sensitive_values = yamlencode({db = {key = var.sensitive}}); values_wo = yamlencode({password = var.write_only})";
    variables.to_owned() + &web(values, &format!("{secrets}; values_wo_version = {version}"))
}

/// The state with its private parts decoded, and every member of the plan file.
fn stored(scene: &Scene) -> String {
    use base64::Engine;
    let mut all = scene.tf.state().to_string();
    for resource in scene.tf.state()["resources"].as_array().into_iter().flatten() {
        let private = resource["instances"][0]["private"].as_str().unwrap_or_default();
        all += &String::from_utf8_lossy(&base64::engine::general_purpose::STANDARD.decode(private).unwrap());
    }
    let mut plan = zip::ZipArchive::new(std::fs::File::open(scene.tf.dir().join("plan")).unwrap()).unwrap();
    for member in 0..plan.len() {
        let mut bytes = Vec::new();
        plan.by_index(member).unwrap().read_to_end(&mut bytes).unwrap();
        all += &String::from_utf8_lossy(&bytes);
    }
    all
}

fn a_marker_is_found_nowhere(version: Version, cli: Cli) {
    let scene = Scene::on(version, cli);
    let token = scene.token(Token::Admin);
    let hidden = [SENSITIVE, WRITE_ONLY, token.split_once(':').unwrap().1];
    scene.tf.env("TF_VAR_sensitive", SENSITIVE).env("TF_VAR_write_only", WRITE_ONLY).env("TF_LOG", "trace");
    let step = |hcl: &str, mode: &str| -> (Run, Run) {
        let plan = scene.tf.write(hcl).run(&["plan", "-out=plan", mode]).ok().never_says(&hidden);
        let apply = scene.tf.run(&["apply", "plan"]).never_says(&hidden);
        let stored = stored(&scene);
        assert!(!stored.contains(WRITE_ONLY) && !stored.contains(hidden[2]), "{stored}");
        (plan, apply)
    };
    let normal = |hcl: &str| step(hcl, "-refresh=true");

    let (plan, apply) = normal(&config("greeting = \"readable\"", 1));
    plan.says(&["readable"]);
    apply.ok().says(&[if is_local() { "/version: 200" } else { "action=install: 201" }]);
    assert_eq!(
        json!([scene.values("web")["password"], scene.values("web")["db"]["key"]]),
        json!([WRITE_ONLY, SENSITIVE])
    );
    assert_eq!(scene.state(WEB)["notes"], Value::Null);
    scene.wait_idle();
    let app = scene.kube().get("/apis/catalog.cattle.io/v1/namespaces/shop/apps/web").unwrap();
    assert!(app["spec"]["info"]["notes"].as_str().unwrap().contains("the password (sensitive)."), "{app}");
    assert!(scene.state(WEB)["deployment_values"].as_str().unwrap().contains(SENSITIVE));

    scene.tf.env("TF_VAR_write_only", format!("{WRITE_ONLY}-second"));
    normal(&config("greeting = \"readable\"", 1)).0.says(&["No changes"]);
    normal(&config("", 2)).1.ok();
    assert_eq!(scene.values("web")["password"], format!("{WRITE_ONLY}-second"));

    // Drift in each secret, and a secret copied to a new key.
    for edit in
        [format!("password={WRITE_ONLY}-third"), format!("db.key={SENSITIVE}-edited"), format!("copy={WRITE_ONLY}")]
    {
        assert!(scene.by_hand("web", "1.0.0", &["--reuse-values", "--set", &edit]));
        step(&config("", 2), "-refresh-only").1.ok();
        normal(&config("", 2)).1.ok().says(&["1 changed"]);
    }

    normal(&config("fail = \"on purpose\"", 2)).1.fails_with(&["on purpose (password: (sensitive))"]);
    if !is_local() {
        assert!(scene.helm_runs().pop().unwrap().log.contains(WRITE_ONLY), "the pod did print it");
    }
    step(&config("", 2), "-destroy").1.ok();
    assert_eq!(scene.release("shop", "web"), None);
}

#[test]
fn a_marker_is_found_nowhere_under_tofu() {
    a_marker_is_found_nowhere(Version::V2_15, Cli::Tofu);
}

#[test]
fn a_marker_is_found_nowhere_under_terraform() {
    a_marker_is_found_nowhere(Version::V2_9, Cli::Terraform);
}

#[test]
fn old_secrets_stay_out_after_a_rollback_an_import_and_a_lookup() {
    let scene = Scene::new();
    scene.tf.env("TF_VAR_sensitive", SENSITIVE).env("TF_VAR_write_only", WRITE_ONLY);
    scene.converge(config("", 1));
    let public = web(r#"password = "public""#, "");
    scene.converge(&public);
    assert!(scene.state(WEB)["notes"].as_str().unwrap().contains("public"));
    scene.helm(&["rollback", "-n", "shop", "web", "1"]).ok();
    scene.tf.run(&["apply", "-auto-approve", "-refresh-only"]).ok().never_says(&[SENSITIVE, WRITE_ONLY]);
    scene.tf.plan().changed().says(&["(changed outside Terraform)"]).never_says(&[SENSITIVE, WRITE_ONLY]);

    let other = scene.workspace(Cli::Terraform, PROVIDER);
    other.write(public + LOOKUP).run(&["import", WEB, "c-m-sandbox1.shop/web"]).ok().says(&["(hidden key)"]);
    other.run(&["apply", "-auto-approve", "-refresh-only"]).ok();
    for state in [scene.tf.state(), other.state()] {
        assert!(!state.to_string().contains("marker-"), "{state}");
    }
}

#[test]
fn the_token_follows_no_redirect_to_another_origin() {
    let scene = Scene::new();
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    elsewhere.set_nonblocking(true).unwrap();
    let target = format!("https://{}/v3", elsewhere.local_addr().unwrap());
    scene.inject(Rule::on("GET", "/v3/clusters").times(100).then(Fault::Redirect(target)));
    scene.apply(web("", "")).fails_with(&["sent a redirect", "api_url"]);
    assert!(elsewhere.accept().is_err(), "nothing may connect there");
}

const LOOKUP: &str =
    "data \"rancherapps_app\" \"web\" {\ncluster_id = \"c-m-sandbox1\"\nnamespace = \"shop\"\nname = \"web\"\n}\n";

/// The state of another workspace that imports the release and looks it up.
fn seen_from_elsewhere(scene: &Scene) -> String {
    let other = scene.workspace(Cli::Tofu, PROVIDER);
    other.write(web("", "") + LOOKUP).run(&["import", WEB, "c-m-sandbox1.shop/web"]).ok();
    other.run(&["apply", "-auto-approve", "-refresh-only"]).ok();
    assert_eq!(other.attributes("data.rancherapps_app.web").unwrap()["status"], "deployed");
    other.state().to_string()
}

#[test]
fn a_secret_that_becomes_write_only_is_hidden_from_then_on() {
    let scene = Scene::new();
    scene.converge(web("", &format!("sensitive_values = \"password: {WRITE_ONLY}\"")));
    scene.converge(web("", &format!("values_wo = \"password: {WRITE_ONLY}\"")));
    assert!(!seen_from_elsewhere(&scene).contains(WRITE_ONLY));
    assert!(!scene.tf.state().to_string().contains(WRITE_ONLY));
}

#[test]
fn a_secret_stays_hidden_when_its_revisions_are_pruned_or_it_is_copied() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    scene.converge(web("greeting = \"readable\"", &format!("values_wo = \"password: {WRITE_ONLY}\"")));
    for _ in 0..2 {
        let copy = format!("url=db://user:{WRITE_ONLY}@host");
        assert!(scene.by_hand("web", "1.0.0", &["--reuse-values", "--history-max", "1", "--set", &copy]));
    }
    assert_eq!(scene.revisions("shop", "web")[0].number, 2);
    let state = seen_from_elsewhere(&scene);
    assert!(state.contains("readable") && !state.contains(WRITE_ONLY), "{state}");
}

on_local_helms!(
    a_marker_is_found_nowhere_under_tofu,
    old_secrets_stay_out_after_a_rollback_an_import_and_a_lookup,
    a_secret_that_becomes_write_only_is_hidden_from_then_on
);
