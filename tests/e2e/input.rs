//! Input as people really type it: the same result as the clean form, or an error at plan time.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sandbox::{Cli, Token, Version, Workspace};
use serde_json::json;

use crate::scene::*;

#[test]
fn provider_settings_in_every_spelling() {
    let scene = Scene::new();
    scene.converge(web("", ""));
    let (url, token, pem) = (scene.url(), scene.token(Token::Admin), scene.ca_pem());
    let (access, secret) = token.split_once(':').unwrap();
    let spellings = [
        format!("api_url = {:?}; token_key = \"Bearer {token}\\n\"", url.trim_start_matches("https://")),
        format!("api_url = \"{url}/\"; ca_certs = {:?}", pem.replace('\n', "\r\n")),
        format!("api_url = \"{url}/v3\"; ca_certs = {:?}", STANDARD.encode(&pem)),
        format!("api_url = \"{url}/dashboard/c/local/apps\"; access_key = {access:?}; secret_key = {secret:?}"),
        r#"api_url = ""; token_key = ""; ca_certs = ""; timeout = ""; access_key = """#.to_owned(),
    ];
    for spelling in spellings {
        scene.plan(provider(&format!("strict_refresh = true; {spelling}")) + &web("", "")).unchanged();
    }
    scene.tf.unset_env("RANCHER_CA_CERTS");
    scene.plan(web("", "")).fails_with(&["Certificate not trusted"]);
    scene.tf.env("RANCHER_INSECURE", "true").env("TF_APPEND_USER_AGENT", "pipeline/7").plan().unchanged();
    let agent = scene.requests().pop().unwrap().user_agent;
    assert!(agent.starts_with("terraform-provider-rancherapps/") && agent.ends_with(" pipeline/7"), "{agent}");
    scene.tf.unset_env("RANCHER_TOKEN_KEY").plan().fails_with(&["Missing token_key"]);
}

/// A CONNECT proxy that leads only to `target`, and counts its tunnels.
fn proxy(target: String) -> (String, Arc<AtomicUsize>) {
    let (listener, tunnels) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (address, count) = (format!("http://{}", listener.local_addr().unwrap()), tunnels.clone());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            count.fetch_add(1, Ordering::SeqCst);
            let server = TcpStream::connect(&target).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    (address, tunnels)
}

#[test]
fn proxy_variables_are_honoured() {
    let scene = Scene::new();
    let (address, tunnels) = proxy(scene.url().trim_start_matches("https://").to_owned());
    scene.tf.env("HTTPS_PROXY", address).env("NO_PROXY", "example.com, 127.0.0.1,localhost");
    scene.converge(web("", ""));
    assert_eq!(tunnels.load(Ordering::SeqCst), 0);
    scene.tf.unset_env("NO_PROXY");
    scene.converge(web("replicas = 2", ""));
    assert!(tunnels.load(Ordering::SeqCst) > 0);
}

#[test]
fn resource_arguments_in_every_spelling() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    let (url, pem) = (scene.repo("stable").url(), scene.ca_pem());
    let der: String = pem.lines().filter(|line| !line.starts_with("-----")).collect();
    let config = |ca: &str, version: &str, project: &str, values: &str| {
        let empties = r#"git_repo = ""; git_branch = ""; secret_name = ""; service_account = """#;
        let app_body = format!(
            "chart_version = {version:?}; project_id = {project:?}; values = {}; system_default_registry = \"\"",
            json!(values)
        );
        let blank = app("blank", r#"chart_version = ""; project_id = ""; values = ""; sensitive_values = """#);
        catalog_at("stable", &url, &format!("ca_bundle = {ca:?}; {empties}")) + &app("web", &app_body) + &blank
    };
    scene.converge(config(&pem, "2.0.0+up0.3.0", "c-m-sandbox1:p-default", "a: {b: 1}"));
    assert_eq!(scene.catalog("stable").unwrap()["spec"], json!({"url": url, "caBundle": der, "enabled": true}));
    scene.plan(config(&der, "v2.0.0", "p-default", "\u{feff}a:\r\n  b: 1\r\n")).unchanged();
    scene.plan(config(&pem.replace('\n', "\r\n"), "2.00.000", "p-default", "    a:\n      b: 1.0 # one\n")).unchanged();
    scene.plan(config(&STANDARD.encode(&pem), "2", "p-default", "{\n\t\"a\": {\"b\": 1}\n}")).unchanged();
    scene
        .converge(config(&pem, "2", "p-system", "a: {b: 1}"))
        .says(&["The namespace shop already exists in", "It is not moved"]);
    assert_eq!(scene.runs().len(), 2);
}

#[test]
fn bad_input_is_refused_at_plan_time_by_attribute_and_cause() {
    let pem = rcgen::generate_simple_self_signed(["ca".to_owned()]).unwrap().cert.pem();
    let cases = [
        (app("a", r#"name = "Web""#), "`name`: \"Web\" has capitals, which Kubernetes refuses; write \"web\""),
        (app("b", &format!("name = {:?}", "x".repeat(54))), "has 54 characters, and the limit is 53"),
        (app("c", r#"namespace = "a/b""#), "`namespace`: \"a/b\" must be lower-case"),
        (app("d", r#"values = "a:\n\tb: 1""#), "`values`: line 2, column 1: a tab"),
        (app("e", r#"values = "a: 1\n---\nb: 2""#), "`values`: line 3, column 1: a second YAML document"),
        (app("f", r#"sensitive_values = "- a""#), "`sensitive_values`: line 1, column 1: the top level must be a map"),
        (app("g", r#"chart_version = "latest""#), "`chart_version`: \"latest\" is neither a version"),
        (app("h", r#"timeouts { create = "1d" }"#), "`timeouts.create`: \"1d\" is not a duration"),
        (app("i", r#"project_id = "c-other:p-abcde""#), "`project_id`: it is in cluster \"c-other\""),
        (app("j", "max_history = 1.5"), "`max_history`: 1.5 is not a whole number"),
        (
            app("k", r#"wait_for { api_resources = ["Feature"] }"#),
            "`wait_for.api_resources`: \"Feature\" is not of the form",
        ),
        (
            app("l", r#"wait_for { apps = ["web"] }"#),
            "`wait_for.apps`: \"web\" is not an id of the form NAMESPACE/NAME",
        ),
        (app("m", r#"values = format("a: %1100000s", "x")"#), "larger than 1024 KiB"),
        (app("n", r#"cluster_id = """#), "`cluster_id`: it must not be empty"),
        (catalog("a", ""), "`url`: set either `url` or `git_repo`."),
        (catalog_at("b", "https://a.example", r#"git_repo = "https://b.example""#), "not both"),
        (catalog_at("c", "charts.example", ""), "`url`: it must start with https://"),
        (
            catalog_at("d", "https://a.example", &format!("ca_bundle = {:?}", pem.repeat(2))),
            "2 certificates, but Rancher takes only one",
        ),
    ];
    let tf = Workspace::new(Cli::Terraform, PROVIDER);
    let run = tf.write(cases.iter().map(|(hcl, _)| hcl.as_str()).collect::<String>()).run(&["validate"]);
    run.fails_with(&cases.each_ref().map(|(_, phrase)| *phrase));
    let impatient = provider(r#"timeout = "120""#) + &app("a", "");
    tf.write(impatient).run(&["validate"]).fails_with(&["`timeout`: \"120\" is not a duration"]);
}
