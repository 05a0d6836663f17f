//! Catalogs that fail in ordinary ways: refused passwords, missing branches, rate limits and outages.

use sandbox::{Chart, Cli, Fault, RateLimit, Rule, Version};
use serde_json::json;

use crate::scene::*;

const LOGIN: &str = r#"secret_name = "login"; secret_namespace = "default""#;

fn set_password(scene: &Scene, password: &str) {
    scene.kube().patch("/api/v1/namespaces/default/secrets/login", json!({"stringData": {"password": password}}));
}

fn from_mine(body: &str) -> String {
    app("web", &format!("repo_name = rancherapps_catalog.mine.name; {body}"))
}

#[test]
fn an_app_installs_from_the_last_index_with_a_warning() {
    for version in [Version::V2_6, Version::V2_15] {
        let scene = Scene::bare(version, Cli::Tofu);
        let git = scene.git_repo("charts");
        scene.create_catalog("stable", &git.url());
        git.set_broken(true);
        scene.wait_until("a failed download", || {
            let now = time::OffsetDateTime::now_utc().replace_nanosecond(0).unwrap() - time::Duration::SECOND;
            let now = now.format(&time::format_description::well_known::Rfc3339).unwrap();
            let repo = scene.kube().patch(&format!("{REPOS}/stable"), json!({"spec": {"forceUpdate": now}}));
            let is_answered =
                version == Version::V2_6 || repo["status"]["observedGeneration"] == repo["metadata"]["generation"];
            is_answered && repo["status"]["conditions"].to_string().contains("False")
        });
        scene.converge(web("", "") + &sync("wait_catalogs = true")).says(&["Catalog index may be out of date"]);
        assert_eq!(scene.statuses("web"), ["deployed"]);
    }
}

#[test]
fn a_wrong_password_is_sent_twice_and_a_wrong_branch_or_tag_is_named() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let (registry, git) = (scene.oci_repo(), scene.git_repo("charts"));
    scene.add_basic_auth_secret("default", "login", &registry.username, "wrong");
    let oci = |path: &str, body: &str| catalog_at("mine", &(registry.url() + path), &format!("{LOGIN}; {body}"));
    let plain = "insecure_plain_http = true";
    scene.apply(oci("", plain)).fails_with(&["Catalog credentials refused", "401", "Correct the Secret"]);
    assert_eq!(registry.downloads(), 2);
    set_password(&scene, &registry.password);

    let branch = |name: &str| catalog("git", &format!("git_repo = {:?}; git_branch = {name:?}", git.url()));
    let no_tag = catalog_at("tag", &(registry.url() + "/web:9.9.9"), &format!("{LOGIN}; {plain}"));
    let failed = scene.apply(oci("", "") + &branch("nope") + &no_tag);
    let failed = failed.fails_with(&["Catalog settings do not work", plain]).never_says(&["Timed out"]);
    assert_eq!(failed.flat().matches("Error: Branch or tag not found").count(), 2);
    scene.converge(oci("", plain) + &branch("master") + &no_tag.replace("9.9.9", "1.0.0"));
}

#[test]
fn a_password_that_was_changed_after_indexing_is_reported_as_refused() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    let repo = scene.repo("stable");
    scene.add_basic_auth_secret("default", "login", "reader", "old");
    let secret = json!({"name": "login", "namespace": "default"});
    scene.create_catalog_with("stable", json!({"url": repo.url(), "clientSecret": secret}));
    repo.require_auth("reader", "new");
    let failed = scene.apply(provider(r#"timeout = "3s""#) + &web("", ""));
    failed.fails_with(&["Catalog credentials refused", "Correct the Secret"]).never_says(&["gzip"]);
    // Once by the apply, and at most once by each of the CLI's two plans.
    assert!((1..=3).contains(&repo.refused_logins()), "{}", repo.refused_logins());
    set_password(&scene, "new");
    scene.converge(web("", ""));
}

#[test]
fn a_rate_limit_is_waited_out_without_cancelling_the_back_off() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let registry = scene.oci_repo();
    scene.add_basic_auth_secret("default", "login", &registry.username, &registry.password);
    registry.set_rate_limit(Some(RateLimit { requests: 1, window: seconds(3), is_announced: true }));
    let mine = |body: &str| {
        impatient() + &catalog_at("mine", &registry.url(), &format!("{LOGIN}; insecure_plain_http = true; {body}"))
    };
    let apply = scene.begin(mine(""));
    scene.wait_until("Rancher's own retries", || registry.downloads() >= 3 || !apply.is_running());
    registry.set_rate_limit(None);
    apply.wait().ok().says(&["error 429"]);
    assert_eq!(scene.catalog("mine").unwrap()["spec"].get("forceUpdate"), None);
}

#[test]
fn a_rate_limit_that_outlasts_the_timeout_needs_only_more_time() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let registry = scene.oci_repo();
    scene.add_basic_auth_secret("default", "login", &registry.username, &registry.password);
    registry.set_rate_limit(Some(RateLimit { requests: 1, window: seconds(3), is_announced: true }));
    let mine = |time: &str| {
        let body = format!("{LOGIN}; insecure_plain_http = true; timeouts {{ create = {time:?} }}");
        catalog_at("mine", &registry.url(), &body)
    };
    scene.apply(mine("8s")).fails_with(&["increase the resource's `timeouts`", "`untaint` it"]);
    let uid = scene.catalog("mine").unwrap()["metadata"]["uid"].clone();

    scene.tf.run(&["untaint", "rancherapps_catalog.mine"]).ok();
    registry.set_rate_limit(None);
    scene.converge(mine("5m") + &from_mine(""));
    assert_eq!(scene.catalog("mine").unwrap()["metadata"]["uid"], uid);
}

#[test]
fn a_catalog_that_cannot_drop_its_oci_index_is_replaced() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let (git, registry) = (scene.git_repo("charts"), scene.oci_repo());
    git.publish(Chart::new("web", "4.0.0"));
    scene.add_basic_auth_secret("default", "login", &registry.username, &registry.password);
    let as_git = catalog("mine", &format!("git_repo = {:?}", git.url()));
    scene.apply(&as_git).ok();
    scene.apply(catalog_at("mine", &registry.url(), &format!("{LOGIN}; insecure_plain_http = true"))).ok();
    scene.inject(Rule::on("PATCH", "clusterrepos/mine/status").times(usize::MAX).then(Fault::Forbidden));
    scene.apply(&as_git).fails_with(&["Catalog keeps its old index", "-replace"]);

    scene.tf.write(as_git + &from_mine(r#"chart_version = "4.0.0""#));
    scene.tf.run(&["apply", "-auto-approve", "-replace=rancherapps_catalog.mine"]).ok();
    assert_eq!(scene.release("shop", "web").unwrap().version, "4.0.0");
}

#[test]
fn git_then_oci_then_the_same_commit_serves_the_git_index() {
    for version in [Version::V2_9, Version::V2_15] {
        let scene = Scene::bare(version, Cli::Tofu);
        let (git, registry) = (scene.git_repo("charts"), scene.oci_repo());
        git.publish(Chart::new("web", "4.0.0"));
        scene.add_basic_auth_secret("default", "login", &registry.username, &registry.password);
        let as_git = catalog("mine", &format!("git_repo = {:?}", git.url()));
        scene.apply(&as_git).ok();
        scene.apply(catalog_at("mine", &registry.url(), &format!("{LOGIN}; insecure_plain_http = true"))).ok();
        scene.converge(as_git + &from_mine(r#"chart_version = "4.0.0""#));
        assert_eq!(scene.release("shop", "web").unwrap().version, "4.0.0");
    }
}

#[test]
fn an_index_over_the_limit_is_refused_once_by_name() {
    let scene = Scene::new();
    scene.tf.write(app("a", "") + &app("b", "")).run(&["plan", "-out=plan"]).ok();
    // An error's body has a lower limit than an index, and is refused in the same way without being parsed.
    let huge = || Fault::Reply { status: 500, content_type: "text/plain".into(), body: " ".repeat(33 << 20) };
    scene.on_request(move |sent| sent.is("GET", "link=index").then(huge));
    let before = scene.count("GET", "link=index");
    let apply = scene.tf.run(&["apply", "-parallelism=1", "plan"]).fails_with(&["\"stable\"", "larger than the limit"]);
    assert_eq!(apply.flat().matches("Error: Catalog index is too large").count(), 2);
    // A plan's check that runs out of time leaves the download to the create.
    assert!(scene.count("GET", "link=index") - before <= 2);

    // The repository has been made smaller.
    scene.clear_faults();
    scene.tf.apply().ok();
}

#[test]
fn a_plan_that_changes_a_catalog_does_not_judge_charts_by_its_old_index() {
    let scene = Scene::bare(Version::V2_9, Cli::Tofu);
    let (old, new) = (scene.repo("old"), scene.repo("new"));
    new.publish(Chart::new("web", "4.0.0"));
    scene.apply(catalog_at("mine", &old.url(), "")).ok();
    let apply = scene.apply(catalog_at("mine", &new.url(), "") + &from_mine(r#"chart_version = "4.0.0""#));
    apply.ok().never_says(&["Warning"]);
}

#[test]
fn a_wrong_address_and_a_backoff_that_cannot_work_do_not_use_up_the_timeout() {
    let scene = Scene::new();
    let wrong = |url: String| url.replace("stable", "stabel");
    let git = catalog("git", &format!("git_repo = {:?}", wrong(scene.git_repo("stable").url())));
    let run = scene
        .apply(provider(r#"timeout = "60s""#) + &catalog_at("http", &wrong(scene.repo("stable").url()), "") + &git);
    run.fails_with(&["Repository not found", "The address does not give an index", "Check `url` or `git_repo`"]);

    let backoff = "exponential_backoff_min_wait = 9; exponential_backoff_max_wait = 3";
    scene.plan(catalog_at("http", &scene.repo("stable").url(), backoff)).fails_with(&["must not be more than"]);
}

#[test]
fn a_bare_status_from_a_repository_is_not_blamed_on_the_token() {
    let scene = Scene::new();
    let body = json!({"type": "error", "status": 403, "code": "", "message": ""}).to_string();
    let refusal = Fault::Reply { status: 403, content_type: "application/json".into(), body };
    scene
        .on_request(move |sent| (sent.is("GET", "link=info") || sent.is("GET", "link=chart")).then(|| refusal.clone()));
    scene.apply(web("", "")).fails_with(&["Catalog credentials refused"]).never_says(&["token"]);
}
