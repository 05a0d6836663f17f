//! Rate limits and pull secrets.

use std::time::Duration;

use sandbox::Outcome::Succeeded;
use sandbox::{Chart, RateLimit, Sandbox, Token, Version};
use serde_json::json;

use crate::client::{Client, assert_ends};

#[test]
fn a_throttled_download_goes_on_from_its_partial_index() {
    let sandbox = Sandbox::start(Version::V2_15);
    let oci = sandbox.oci_repo();
    oci.publish(Chart::new("gadgets", "1.0.0"));
    // A whole download takes eight requests, and one that already has the first chart takes six.
    oci.set_rate_limit(Some(RateLimit { requests: 6, window: Duration::from_secs(3), is_announced: true }));
    sandbox.add_basic_auth_secret("default", "login", &oci.username, &oci.password);
    let secret = json!({"namespace": "default", "name": "login"});
    sandbox.create_catalog_with("oci", json!({"url": oci.url(), "insecurePlainHttp": true, "clientSecret": secret}));
    assert_eq!(oci.downloads(), 2);
    let index = Client::new(&sandbox, Token::Admin).json("/v1/catalog.cattle.io.clusterrepos/oci?link=index");
    assert_eq!(index["entries"].as_object().unwrap().keys().collect::<Vec<_>>(), ["gadgets", "web"]);
}

#[test]
fn pull_secrets_fill_only_the_empty_lists_that_a_chart_declares() {
    let sandbox = Sandbox::start(Version::V2_15);
    let (repo, client) = (sandbox.repo("stable"), Client::new(&sandbox, Token::Admin));
    let defaults = "{imagePullSecrets: [], global: {imagePullSecrets: []}}";
    repo.publish(Chart::new("web", "1.0.0").file("values.yaml", defaults));
    sandbox.create_catalog("rancher-charts", &repo.url());
    sandbox.add_default_pull_secret("login", "registry.example.com");

    let mut values = json!({
        "imagePullSecrets": [{"name": "own"}],
        "global": {"imagePullSecrets": [], "cattle": {"systemDefaultRegistry": "registry.example.com"}},
    });
    assert_ends(&client.install("rancher-charts", "web", "web", values.clone()), Succeeded, "deployed");
    values["global"]["imagePullSecrets"] = json!([{"name": "web-login"}]);
    assert_eq!(sandbox.release("shop", "web").unwrap().values, values);
    let copy = || sandbox.kube().get("/api/v1/namespaces/shop/secrets/web-login");
    assert!(copy().is_some());
    assert_ends(&client.uninstall("web"), Succeeded, "uninstalled");
    assert_eq!(copy(), None);
}
