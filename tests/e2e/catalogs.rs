//! HTTP, git and OCI catalogs.

use sandbox::{Chart, Cli, Version};
use serde_json::json;

use crate::scene::*;

const MINE: &str = "rancherapps_catalog.mine";

fn from_mine(version: &str) -> String {
    app("web", &format!("repo_name = rancherapps_catalog.mine.name; chart_version = {version:?}"))
}

#[test]
fn a_git_catalog_with_credentials() {
    let scene = Scene::bare(Version::V2_6, Cli::Tofu);
    let git = scene.git_repo("charts");
    git.require_auth("reader", "letmein");
    scene.add_basic_auth_secret("default", "git", "reader", "letmein");
    let mine =
        catalog("mine", &format!("git_repo = {:?}; secret_name = \"git\"; secret_namespace = \"default\"", git.url()));
    scene.converge(mine.clone() + &from_mine("1.0.0"));
    assert_eq!(scene.state(MINE)["git_branch"], "master");
    git.publish(Chart::new("web", "4.0.0"));
    scene.converge(mine + &from_mine("4.0.0"));
    assert_eq!(scene.release("shop", "web").unwrap().version, "4.0.0");
}

#[test]
fn an_oci_catalog_with_credentials() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    let registry = scene.oci_repo();
    let mine = |body: &str| catalog_at("mine", &registry.url(), &format!("insecure_plain_http = true; {body}"));
    scene.apply(impatient() + &mine("")).fails_with(&["the download of mine fails", "401"]);
    scene.add_basic_auth_secret("default", "oci", &registry.username, &registry.password);
    scene.converge(mine(r#"secret_name = "oci"; secret_namespace = "default""#) + &from_mine("2"));
    assert_eq!(scene.release("shop", "web").unwrap().version, "2.0.0+up0.3.0");
}

#[test]
fn a_failed_download_is_nudged() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let repo = scene.repo("stable");
    repo.set_broken(true);
    let apply = scene.begin(catalog_at("mine", &repo.url(), ""));
    scene.wait_until("two failed downloads", || repo.downloads() >= 2);
    repo.set_broken(false);
    apply.wait().ok().says(&["the download of mine fails"]);
    assert!(scene.catalog("mine").unwrap()["spec"]["forceUpdate"].is_string());
    scene.tf.plan().unchanged();
}

#[test]
fn a_catalog_is_ready_only_for_its_current_spec() {
    for version in [Version::V2_6, Version::V2_9] {
        let scene = Scene::bare(version, Cli::Tofu);
        let (old, new) = (scene.repo("old"), scene.repo("new"));
        scene.converge(catalog_at("mine", &old.url(), ""));
        new.set_broken(true);
        scene.apply(impatient() + &catalog_at("mine", &new.url(), "")).fails_with(&["the download of mine fails"]);
        scene.tf.plan().changed();
        new.set_broken(false);
        scene.set_download_time(seconds(2));
        scene.apply(catalog_at("mine", &new.url(), "")).ok();
        let status = scene.catalog("mine").unwrap()["status"].clone();
        let downloaded =
            status["conditions"].as_array().unwrap().iter().find(|condition| condition["type"] == "Downloaded");
        assert_eq!((&status["url"], &downloaded.unwrap()["status"]), (&json!(new.url()), &json!("True")));
    }
}

#[test]
fn every_argument_is_written_read_and_unset() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    let url = scene.repo("stable").url();
    let all = r#"insecure = true; refresh_interval = 600; exponential_backoff_min_wait = 1; exponential_backoff_max_wait = 5; exponential_backoff_max_retries = 3; service_account = "helm"; service_account_namespace = "default"; labels = { a = "1", b = "2" }; annotations = { note = "x" }"#;
    scene.converge(catalog_at("mine", &url, all));
    let spec = json!({
        "url": url, "enabled": true, "insecureSkipTLSVerify": true, "refreshInterval": 600, "serviceAccount": "helm",
        "serviceAccountNamespace": "default", "exponentialBackOffValues": {"minWait": 1, "maxWait": 5, "maxRetries": 3},
    });
    assert_eq!(scene.catalog("mine").unwrap()["spec"], spec);

    let path = format!("{REPOS}/mine");
    scene.kube().patch(&path, json!({"metadata": {"labels": {"theirs": "1"}, "annotations": {"theirs": "1"}}}));
    scene.tf.plan().unchanged();
    scene.kube().patch(&path, json!({"metadata": {"labels": {"a": "9"}}, "spec": {"refreshInterval": 5}}));
    scene.tf.plan().changed().says(&["refresh_interval = 5 -> 600", r#""a" = "9" -> "1""#]);

    scene.converge(catalog_at("mine", &url, r#"labels = { a = "1" }; enabled = false"#));
    let object = scene.catalog("mine").unwrap();
    assert_eq!(object["spec"], json!({"url": url, "enabled": false}));
    assert_eq!(object["metadata"]["labels"], json!({"a": "1", "theirs": "1"}));
    assert_eq!(
        (&object["metadata"]["annotations"]["theirs"], object["metadata"]["annotations"].get("note")),
        (&json!("1"), None)
    );
    scene.apply(catalog_at("mine", &url, "enabled = false") + &from_mine("")).fails_with(&["is disabled"]);
}

#[test]
fn an_existing_catalog_is_taken_or_refused_and_never_deleted() {
    let scene = Scene::new();
    let url = scene.repo("stable").url();
    scene
        .apply(catalog_at("stable", &scene.repo("other").url(), ""))
        .fails_with(&["other settings: `url`", "\"c-m-sandbox1.stable\""]);
    let both = catalog_at("stable", &url, "") + &catalog_at("rancher-charts", &url, "");
    scene.converge(both).says(&["was already there, and this provider did not create it"]);
    scene.tf.destroy().ok().says(&["Catalog left in place"]);
    assert!(scene.catalog("stable").is_some() && scene.catalog("rancher-charts").is_some());
}
