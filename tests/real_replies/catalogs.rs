//! The recorded ClusterRepos and their links.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox::{Chart, RateLimit};
use serde_json::{Value, json};

use crate::recording;
use crate::replay::{Replay, chart};

const REPOS: &str = "/apis/catalog.cattle.io/v1/clusterrepos";

pub fn replay(replay: &mut Replay) {
    replay.sandbox.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "c-sec"}}));
    let oci = replay.sandbox.oci_repo();
    replay.sandbox.add_basic_auth_secret("c-sec", "good", &oci.username, &oci.password);
    replay.sandbox.add_basic_auth_secret("c-sec", "bad", &oci.username, "wrong");
    http(replay);
    git(replay);
    registry(replay);
    changes_of_kind(replay);
}

fn http(replay: &mut Replay) {
    let [stable, private, empty, zero, failing] =
        ["stable", "private", "c-empty", "c-noentries", "c-a2"].map(|name| replay.sandbox.repo(name));
    stable.clear();
    charts_in("link-index-http").into_iter().for_each(|chart| stable.publish(chart));
    stable.publish(chart_in("link-info"));
    for name in ["repo-http-ok", "repo-http-not-found", "repo-disabled-new"] {
        check(replay, name, &stable.url(), json!({}));
    }
    replay.check("link-index-http");
    replay.check("link-info");
    let pem = BASE64_STANDARD.encode(replay.sandbox.ca_pem());
    check(replay, "repo-ca-pem", &stable.url(), json!({"caBundle": pem}));

    let oci = replay.sandbox.oci_repo();
    private.require_auth(&oci.username, &oci.password);
    for name in ["repo-basic-auth-ok", "repo-http-wrong-password", "repo-secret-absent"] {
        check(replay, name, &private.url(), json!({}));
    }
    empty.clear();
    check(replay, "repo-http-no-entries", &empty.url(), json!({}));
    replay.check("link-index-empty");
    zero.replace_index("");
    check(replay, "repo-http-zero-byte-index", &zero.url(), json!({}));
    replay.sandbox.create_catalog("c-a2", &failing.url());
    failing.set_broken(true);
    check(replay, "repo-refresh-failed", &failing.url(), json!({}));

    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    check(replay, "repo-http-refused", &format!("http://{}", not_listening.local_addr().unwrap()), json!({}));

    let odd = replay.sandbox.repo("c-odd");
    let untyped = ["link-info-untyped", "link-info-untyped-annotation"];
    untyped.into_iter().for_each(|name| odd.publish(chart_in(name)));
    replay.sandbox.create_catalog("c-odd", &odd.url());
    untyped.into_iter().for_each(|name| _ = replay.check(name));
}

fn git(replay: &mut Replay) {
    let repo = replay.sandbox.git_repo("git/charts");
    repo.clear();
    charts_in("link-index-git").into_iter().for_each(|chart| repo.publish(chart));
    repo.branch("main");
    for name in ["repo-git-ok", "repo-git-not-found", "repo-git-wrong-branch"] {
        check(replay, name, &repo.url(), json!({}));
    }
    replay.check("link-index-git");
}

fn login() -> Value {
    json!({"clientSecret": {"namespace": "c-sec", "name": "good"}})
}

fn registry(replay: &mut Replay) {
    let oci = replay.sandbox.oci_repo();
    for name in
        ["repo-oci-ok", "repo-oci-needs-plain-http", "repo-oci-no-charts", "repo-oci-wrong-tag", "repo-disabled-oci"]
    {
        check(replay, name, &oci.url(), login());
    }
    check(replay, "repo-oci-wrong-password", &oci.url(), json!({}));
    oci.set_rate_limit(Some(RateLimit { requests: 0, window: Duration::from_secs(20), is_announced: true }));
    check(replay, "repo-oci-429", &oci.url(), login());
    oci.set_rate_limit(None);

    for (index, catalog) in [("link-index-oci", "c-oci"), ("link-index-oci-plus", "c-plus")] {
        let namespace = oci.namespace(catalog);
        charts_in(index).into_iter().for_each(|chart| namespace.publish(chart));
        if catalog == "c-oci" {
            namespace.publish(chart_in("link-info-oci-older-tag"));
        }
        write(replay, catalog, merged(json!({"url": namespace.url(), "insecurePlainHttp": true}), login()));
        replay.check(index);
    }
    replay.check("link-info-oci-older-tag");
}

/// One catalog, edited in the order of the recorded generations.
fn changes_of_kind(replay: &mut Replay) {
    let (stable, git, oci) =
        (replay.sandbox.repo("stable"), replay.sandbox.git_repo("git/c-two"), replay.sandbox.oci_repo());
    git.branch("dev");
    git.branch("main");
    let on_branch = |branch: &str| json!({"gitRepo": git.url(), "gitBranch": branch});
    write(replay, "c-mv", on_branch("dev"));
    check(replay, "repo-changed-to-wrong-branch", &git.url(), json!({}));

    write(replay, "c-mv", on_branch("main"));
    let one_chart = format!("{}/web", oci.namespace("c-plus").url());
    write(replay, "c-mv", merged(json!({"url": one_chart, "insecurePlainHttp": true}), login()));
    check(replay, "repo-disabled-with-new-url", &stable.url(), json!({}));

    write(replay, "c-mv", json!({"url": stable.url()}));
    check(replay, "repo-https-unknown-ca", &stable.url(), json!({}));
    let der: String = replay.sandbox.ca_pem().lines().filter(|line| !line.starts_with("-----")).collect();
    check(replay, "repo-https-ok", &stable.url(), json!({"caBundle": der}));

    write(replay, "c-mv", on_branch("main"));
    check(replay, "repo-changed-git-to-oci", &oci.url(), login());
    check(replay, "repo-changed-back-to-git", &git.url(), json!({}));
    // The OCI index has this version as 2.0.0+up0.3.0 here.
    let mut reply = replay.send(replay.request(&recording::load("link-info-stale-index").request));
    reply.body_text = reply.body_text.replace("2.0.0+up0.3.0", "2.0.0");
    replay.compare("link-info-stale-index", &reply, &[]);
}

/// Writes the recorded spec, with the host of `server` and the fields of `changes`, and compares the status.
fn check(replay: &mut Replay, name: &str, server: &str, changes: Value) {
    let recording = recording::load(name);
    let mut spec = merged(recording.reply.body["spec"].clone(), changes);
    let key = if spec["gitRepo"].is_string() { "gitRepo" } else { "url" };
    let address = spec[key].as_str().unwrap();
    let host = |url: &str| url.split('/').nth(2).unwrap().to_owned();
    spec[key] = address.replace(&host(address), &host(server)).into();
    write(replay, recording.reply.body["metadata"]["name"].as_str().unwrap(), spec);
    let reply = replay.send(replay.request(&recording.request));
    // The recorded objects went through other numbers of edits. `write` has seen the two generations agree.
    replay.compare(
        name,
        &reply,
        &["/spec", "/metadata/annotations", "/metadata/generation", "/status/observedGeneration"],
    );
}

/// Creates the catalog or replaces its spec, and waits for the download to end.
fn write(replay: &Replay, name: &str, spec: Value) {
    let sandbox = &replay.sandbox;
    match sandbox.catalog(name) {
        Some(mut old) => {
            old["spec"].as_object_mut().unwrap().values_mut().for_each(|value| *value = Value::Null);
            sandbox.kube().patch(&format!("{REPOS}/{name}"), json!({"spec": merged(old["spec"].take(), spec)}))
        }
        None => sandbox.kube().create(
            REPOS,
            json!({"apiVersion": "catalog.cattle.io/v1", "kind": "ClusterRepo", "metadata": {"name": name}, "spec": spec}),
        ),
    };
    sandbox.wait_until(&format!("the download of {name}"), || {
        sandbox.catalog(name).is_some_and(|repo| repo["status"]["observedGeneration"] == repo["metadata"]["generation"])
    });
}

fn merged(mut object: Value, changes: Value) -> Value {
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}

/// The charts of a recorded index.
fn charts_in(name: &str) -> Vec<Chart> {
    let index = recording::load(name).reply.body;
    index["entries"]
        .as_object()
        .unwrap()
        .values()
        .flat_map(|versions| versions.as_array().unwrap())
        .map(chart)
        .collect()
}

/// The chart of a recorded `link=info`.
fn chart_in(name: &str) -> Chart {
    let info = recording::load(name).reply.body;
    chart(&info["chart"]).file("values.yaml", &info["values"].to_string())
}
