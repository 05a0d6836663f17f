//! Catalogs whose credentials the provider keeps in a Secret.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox::{CLUSTER, Cli, Fault, Rule, Version};
use serde_json::{Value, json};

use crate::scene::*;

const SECRETS: &str = "/api/v1/namespaces/cattle-system/secrets";
const VARIABLE: &str = "variable \"secret\" { ephemeral = true }\n";

fn login(username: &str, version: u8) -> String {
    format!("username = {username:?}; password_wo = var.secret; credentials_wo_version = {version}")
}

/// The Secrets that the provider keeps, in all namespaces.
fn kept(scene: &Scene) -> Vec<Value> {
    let list = scene.kube().get("/api/v1/secrets?labelSelector=rancherapps%2Fcredentials-of-kind").unwrap();
    list["items"].as_array().cloned().unwrap_or_default()
}

/// The one Secret that the provider keeps, which must be the one that the catalog `mine` names.
#[track_caller]
fn only_secret(scene: &Scene) -> Value {
    let [secret] = &kept(scene)[..] else { panic!("{} Secrets are kept", kept(scene).len()) };
    let (metadata, catalog) = (&secret["metadata"], scene.catalog("mine").unwrap());
    assert_eq!(catalog["spec"]["clientSecret"], json!({"name": metadata["name"], "namespace": metadata["namespace"]}));
    assert_eq!(metadata["ownerReferences"][0]["uid"], catalog["metadata"]["uid"]);
    secret.clone()
}

/// Rancher 2.6 does not download a catalog again when only its credentials change.
#[test]
fn a_rotation_is_confirmed_by_a_download_and_leaves_one_secret() {
    let scene = Scene::bare(Version::V2_6, Cli::Tofu);
    let git = scene.git_repo("charts");
    let config = |version| {
        VARIABLE.to_owned() + &catalog("mine", &format!("git_repo = {:?}; {}", git.url(), login("ci", version)))
    };
    git.require_auth("ci", "marker-first");
    scene.tf.env("TF_VAR_secret", "marker-first\r\n").env("TF_LOG_PROVIDER", "trace");
    scene.converge(config(1)).never_says(&["marker-"]);
    let first = only_secret(&scene);

    git.require_auth("ci", "marker-second");
    scene.tf.env("TF_VAR_secret", "marker-wrong").plan().unchanged();
    let refused = scene.apply(provider(r#"timeout = "8s""#) + &config(2));
    refused.fails_with(&["Catalog credentials refused", "`password_wo`"]).never_says(&["marker-"]);
    only_secret(&scene);
    scene.tf.env("TF_VAR_secret", "marker-second");
    scene.converge(config(2));
    let second = only_secret(&scene);
    assert_ne!(second["metadata"]["name"], first["metadata"]["name"]);
    assert_eq!(second["data"]["password"], BASE64_STANDARD.encode("marker-second"));
    assert!(!scene.tf.state().to_string().contains("marker-"));

    scene.kube().delete(&format!("{SECRETS}/{}", second["metadata"]["name"].as_str().unwrap()));
    scene.converge(config(2)).says(&["Catalog has lost its credentials", "1 changed"]);
    only_secret(&scene);
    scene.tf.destroy().ok();
    assert_eq!((kept(&scene), scene.catalog("mine")), (vec![], None));
}

#[test]
fn the_secret_follows_its_catalog_and_no_other_secret_is_touched() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    let (registry, repo) = (scene.oci_repo(), scene.repo("private"));
    repo.require_auth(&registry.username, &registry.password);
    let named = |label, body: String| VARIABLE.to_owned() + &catalog(label, &format!("name = \"mine\"; {body}"));
    let login = login(&registry.username, 1);
    let oci = |label| named(label, format!("url = {:?}; insecure_plain_http = true; {login}", registry.url()));
    scene.tf.env("TF_VAR_secret", &registry.password);
    scene.apply(oci("first") + &app("web", "repo_name = rancherapps_catalog.first.name")).ok();
    let secret = only_secret(&scene);

    // Another workspace with other credentials is refused, and its generated configuration keeps the Secret.
    let other = scene.workspace(Cli::Terraform, PROVIDER);
    other.env("TF_VAR_secret", "marker-other").write(oci("copy")).apply().fails_with(&["settings: the credentials"]);
    other.write(format!("import {{\nto = rancherapps_catalog.found\nid = \"{CLUSTER}.mine\"\n}}\n"));
    other
        .run(&["plan", "-generate-config-out=found.tf"])
        .ok()
        .says(&["Catalog will be taken over"])
        .never_says(&["- secret_name"]);
    let moved = "moved {\nfrom = rancherapps_catalog.first\nto = rancherapps_catalog.renamed\n}\n";
    scene.apply(oci("renamed") + moved).ok();
    assert_eq!(only_secret(&scene), secret);

    let http = |body: &str| named("renamed", format!("url = {:?}; {body}", repo.url()));
    scene.converge(http(&format!("{login}; secret_namespace = \"default\"")));
    assert_eq!(only_secret(&scene)["metadata"]["namespace"], "default");
    let theirs = "rancherapps-auth-mine-0123abcd";
    scene.add_basic_auth_secret("default", theirs, &registry.username, &registry.password);
    let by_name = format!("secret_name = {theirs:?}; secret_namespace = \"default\"");
    scene.plan(http(&format!("{login}; {by_name}"))).fails_with(&["Invalid secret_name"]);
    scene.apply(http(&by_name)).ok();
    assert_eq!(kept(&scene), Vec::<Value>::new());

    // The sandbox has no SSH server, so this catalog is disabled.
    let key = format!("-----BEGIN {0}-----\nbWFya2VyLWtleQ==\n-----END {0}-----\n", "PRIVATE KEY");
    let ssh = r#"git_repo = "git@localhost:team/charts.git"; enabled = false; ssh_private_key_wo = var.secret"#;
    scene.tf.env("TF_VAR_secret", &key);
    scene.converge(named("renamed", format!("{ssh}; ssh_known_hosts = \"localhost ssh-ed25519 AAAA\"")));
    let secret = only_secret(&scene);
    let hosts = BASE64_STANDARD.encode("localhost ssh-ed25519 AAAA\n");
    assert_eq!(secret["type"], "kubernetes.io/ssh-auth");
    assert_eq!(secret["data"], json!({"ssh-privatekey": BASE64_STANDARD.encode(key), "known_hosts": hosts}));
    scene.tf.destroy().ok();
    assert_eq!(kept(&scene), Vec::<Value>::new());
    assert!(scene.kube().get(&format!("/api/v1/namespaces/default/secrets/{theirs}")).is_some());
}

#[test]
fn a_catalog_that_is_deleted_while_its_credentials_are_compared_is_created() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let login = r#"username = "ci"; password_wo = "marker"; credentials_wo_version = 1"#;
    let config = catalog("mine", &format!("url = {:?}; {login}", scene.repo("own").url()));
    scene.workspace(Cli::Tofu, PROVIDER).write(&config).apply().ok();
    let secret = only_secret(&scene)["metadata"]["name"].as_str().unwrap().to_owned();
    scene.tf.write(&config).run(&["plan", "-out=plan"]).ok();

    let earlier = scene.requests().len();
    scene.inject(Rule::on("GET", &secret).then(Fault::Delay(Duration::from_secs(2))));
    let apply = scene.tf.spawn(&["apply", "plan"]);
    scene.wait_until("the read of the Secret", || scene.requests()[earlier..].iter().any(|it| it.is("GET", &secret)));
    scene.kube().delete("/apis/catalog.cattle.io/v1/clusterrepos/mine");
    scene.kube().delete(&format!("{SECRETS}/{secret}"));
    apply.wait().ok();
    only_secret(&scene);
}
