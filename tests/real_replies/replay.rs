//! Sends recorded requests to a sandbox, and collects how its replies differ.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use reqwest::{RequestBuilder, Response};
use sandbox::{Chart, Sandbox, Token, Version};
use serde_json::Value;

use crate::compare;
use crate::recording::{self, Recording, Reply, Request};

/// The id of the recorded cluster.
const CLUSTER: &str = "c-wfwv2";

pub struct Replay {
    pub sandbox: Sandbox,
    pub token: String,
    pub compared: BTreeSet<String>,
    pub differences: Vec<String>,
    http: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl Replay {
    pub fn start() -> Self {
        let sandbox = Sandbox::start(Version::V2_15);
        sandbox.add_cluster(CLUSTER, "recorded");
        let authority = reqwest::Certificate::from_pem(sandbox.ca_pem().as_bytes()).unwrap();
        let builder =
            reqwest::Client::builder().tls_certs_only([authority]).no_proxy().timeout(Duration::from_secs(120));
        Self {
            token: sandbox.token(Token::Admin),
            sandbox,
            compared: BTreeSet::new(),
            differences: Vec::new(),
            http: builder.redirect(reqwest::redirect::Policy::none()).build().unwrap(),
            runtime: tokio::runtime::Runtime::new().unwrap(),
        }
    }

    /// Sends the recorded request as it is, and compares the whole reply.
    pub fn check(&mut self, name: &str) -> Reply {
        let reply = self.send(self.request(&recording::load(name).request));
        self.compare(name, &reply, &[]);
        reply
    }

    /// Repeats the recorded request until the controllers have got to the recorded state, or half a minute has passed.
    /// Compares what `essence` leaves of each body.
    pub fn settle(&mut self, name: &str, essence: impl Fn(&Value) -> Value) {
        let Recording { request, reply } = recording::load(name);
        let reduced =
            |reply: &Reply| Reply { status: reply.status, body: essence(&reply.content()), ..Reply::default() };
        let started = Instant::now();
        let differences = loop {
            let differences = compare::differences(&reduced(&reply), &reduced(&self.send(self.request(&request))), &[]);
            if differences.is_empty() || started.elapsed() > Duration::from_secs(30) {
                break differences;
            }
            std::thread::sleep(Duration::from_millis(100));
        };
        self.differences.extend(differences.into_iter().map(|difference| format!("{name}: {difference}")));
        self.compared.insert(name.into());
    }

    /// See [`compare::differences`] for `except`.
    pub fn compare(&mut self, name: &str, played: &Reply, except: &[&str]) {
        let differences = compare::differences(&recording::load(name).reply, played, except);
        self.differences.extend(differences.into_iter().map(|difference| format!("{name}: {difference}")));
        self.compared.insert(name.into());
    }

    pub fn request(&self, request: &Request) -> RequestBuilder {
        let url = format!("{}{}", self.sandbox.url(), request.path);
        let builder = self.http.request(request.method.parse().unwrap(), url).bearer_auth(&self.token);
        match &request.body {
            Some(body) => builder.header("content-type", "application/json").body(body.to_string()),
            None => builder,
        }
    }

    /// Posts to a path of the recorded cluster.
    pub fn post(&self, path: &str, body: Value) -> Reply {
        let path = format!("/k8s/clusters/{CLUSTER}{path}");
        self.send(self.request(&Request { method: "POST".into(), path, body: Some(body) }))
    }

    pub fn send(&self, request: RequestBuilder) -> Reply {
        let response = self.open(request);
        let head = head(&response);
        Reply { body_text: self.runtime.block_on(response.text()).unwrap(), ..head }
    }

    /// Returns once the headers have come.
    pub fn open(&self, request: RequestBuilder) -> Response {
        self.runtime.block_on(async { request.send().await }).unwrap()
    }

    /// Reads the events of a watch, up to the first one that `is_last`.
    pub fn events(&self, mut watch: Response, is_last: impl Fn(&Value) -> bool) -> Reply {
        let (mut events, mut buffer) = (Vec::new(), Vec::new());
        while !events.last().is_some_and(&is_last) {
            match buffer.iter().position(|&byte| byte == b'\n') {
                Some(end) => events.push(serde_json::from_slice(buffer.drain(..=end).as_slice()).unwrap()),
                None => buffer.extend(self.runtime.block_on(watch.chunk()).unwrap().expect("another event")),
            }
        }
        Reply { body: events.into(), ..head(&watch) }
    }
}

fn head(response: &Response) -> Reply {
    let headers = response.headers().iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()));
    let mut reply = Reply { status: response.status().as_u16(), headers: headers.collect(), ..Reply::default() };
    reply.content_type = reply.headers.get("content-type").cloned();
    reply
}

/// The test's chart, with the metadata of an index entry or of a `Chart.yaml`.
pub fn chart(metadata: &Value) -> Chart {
    let chart = Chart::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real_replies/chart"));
    let is_of_chart = |(key, _): &(&String, &Value)| !["urls", "created", "digest"].contains(&key.as_str());
    let fields = metadata.as_object().unwrap().iter().filter(is_of_chart);
    fields.fold(chart.field("appVersion", Value::Null), |chart, (key, value)| chart.field(key, value.clone()))
}
