//! A blocking client for the downstream cluster.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use sandbox::{CLUSTER, HelmRun, Sandbox, Token};
use serde_json::{Value, json};

pub struct Client<'a> {
    sandbox: &'a Sandbox,
    token: Token,
    http: reqwest::Client,
    pub runtime: tokio::runtime::Runtime,
}

impl<'a> Client<'a> {
    pub fn new(sandbox: &'a Sandbox, token: Token) -> Self {
        let authority = reqwest::Certificate::from_pem(sandbox.ca_pem().as_bytes()).unwrap();
        let builder = reqwest::Client::builder().tls_certs_only([authority]).no_proxy().pool_max_idle_per_host(0);
        let http = builder.timeout(Duration::from_secs(60)).build().unwrap();
        Self { sandbox, token, http, runtime: tokio::runtime::Runtime::new().unwrap() }
    }

    /// Sends a GET, or a POST if there is a body.
    pub fn send(&self, path: &str, body: Option<Value>) -> reqwest::Result<(u16, String)> {
        self.finish(
            body.map_or_else(|| self.request(Method::GET, path), |body| self.request(Method::POST, path).json(&body)),
        )
    }

    /// Paths outside `/v3` and `/k8s` are on the downstream cluster.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let is_whole = path.starts_with("/v3") || path.starts_with("/k8s");
        let prefix = if is_whole { String::new() } else { format!("/k8s/clusters/{CLUSTER}") };
        self.http
            .request(method, format!("{}{prefix}{path}", self.sandbox.url()))
            .bearer_auth(self.sandbox.token(self.token))
    }

    pub fn finish(&self, request: RequestBuilder) -> reqwest::Result<(u16, String)> {
        self.runtime.block_on(async {
            let reply = request.send().await?;
            Ok((reply.status().as_u16(), reply.text().await?))
        })
    }

    pub fn json(&self, path: &str) -> Value {
        let (status, text) = self.get(path);
        assert_eq!(status, 200, "{path}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.send(path, None).unwrap()
    }

    pub fn start(&self, path: &str, body: Value) {
        let (status, text) = self.send(path, Some(body)).unwrap();
        assert_eq!(status, 201, "{text}");
    }

    pub fn start_install(&self, repo: &str, chart: &str, name: &str, values: Value) {
        let charts = json!([{"chartName": chart, "version": "1.0.0", "releaseName": name, "values": values}]);
        let body = json!({
            "namespace": "shop", "projectId": format!("{CLUSTER}:p-default"), "wait": true, "timeout": "60s",
            "charts": charts,
        });
        self.start(&format!("/v1/catalog.cattle.io.clusterrepos/{repo}?action=install"), body);
    }

    pub fn install(&self, repo: &str, chart: &str, name: &str, values: Value) -> HelmRun {
        self.start_install(repo, chart, name, values);
        self.last_run()
    }

    pub fn uninstall(&self, name: &str) -> HelmRun {
        self.start(&format!("/v1/catalog.cattle.io.apps/shop/{name}?action=uninstall"), json!({}));
        self.last_run()
    }

    pub fn last_run(&self) -> HelmRun {
        self.sandbox.wait_idle();
        self.sandbox.helm_runs().pop().expect("a Helm run")
    }
}

#[track_caller]
pub fn assert_ends(run: &HelmRun, outcome: sandbox::Outcome, phrase: &str) {
    assert!(run.outcome == outcome && run.log.contains(phrase), "expected {outcome:?} with {phrase:?}: {run:#?}");
}
