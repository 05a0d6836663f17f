//! Objects, generated secrets and access to a cluster, for the next resource in the same apply.

use sandbox::{Agent, CLUSTER, Cli, Fault, Rule, Token, Version};
use serde_json::json;

use crate::scene::*;

const SERVICE: &str = "/api/v1/namespaces/shop/services/web";

fn reader(mode: &str, kind: &str, body: &str) -> String {
    block(kind, "it", &[("cluster_id", CLUSTER)], body).replacen("resource", mode, 1)
}

fn an_address_that_comes_late_reaches_the_next_resource(cli: Cli) {
    let scene = Scene::on(Version::V2_15, cli);
    let address = reader(
        "data",
        "object",
        r#"api_version = "v1"; kind = "Service"; namespace = "shop"; name = "web"; depends_on = [rancherapps_app.web]; until_fields = ["/status/loadBalancer/ingress/0/ip"]"#,
    );
    let record = "resource \"terraform_data\" \"record\" {\ninput = data.rancherapps_object.it.object.status.loadBalancer.ingress[0].ip\n}\n";
    let apply = scene.begin(
        workload("web", r#"service = "LoadBalancer", loadBalancerReady = false"#, "wait = false") + &address + record,
    );
    scene.until_it_says(&apply, "/status/loadBalancer/ingress/0/ip is not set, and /status/loadBalancer is {}");
    // The line on a terminal is due by then, so the wait has gone through all its stages.
    scene.until_it_says(&apply, "Still reading... [");
    scene.wait_until("20 seconds", || apply.text().contains("20s elapsed"));
    scene
        .kube()
        .patch(&format!("{SERVICE}/status"), json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}));
    apply.wait().ok();
    assert_eq!(scene.state("terraform_data.record")["output"]["value"], "192.0.2.7");
    assert!(!scene.tf.state().to_string().contains("managedFields"));
    scene.tf.plan().unchanged();
}

fn a_generated_password_reaches_another_cluster_and_no_file(cli: Cli) {
    let scene = Scene::on(Version::V2_15, cli);
    scene.bind_all_claims();
    let second = scene.add_separate_cluster("c-m-second", "second");
    second.create_catalog("stable", &scene.repo("stable").url());
    let password = reader(
        "ephemeral",
        "secret",
        r#"namespace = "shop"; name = "db"; until_keys = ["password"]; after = rancherapps_app.db.revision"#,
    );
    let user = |values: &str| {
        let secret = "values_wo = yamlencode({password = ephemeral.rancherapps_secret.it.data.password})";
        app("db", r#"chart_name = "store""#)
            + &password
            + &web(values, &format!("cluster_id = \"c-m-second\"; {secret}"))
    };
    scene.tf.env("TF_LOG", "DEBUG").write(user(""));
    let runs = [
        scene.tf.run(&["plan", "-out=saved"]).ok(),
        scene.tf.run(&["apply", "saved"]).ok(),
        scene.apply(user(r#"fail = "no""#)),
    ];
    let secret = second.release("shop", "web").unwrap().values["password"].as_str().unwrap().to_owned();
    let stored = scene.kube().get("/api/v1/namespaces/shop/secrets/db").unwrap()["data"]["password"].take();
    assert_eq!(base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &secret), stored.as_str().unwrap());
    assert!(runs[2].flat().contains("no (password:"));
    let texts = runs.map(|run| run.text).concat()
        + &scene.tf.state().to_string()
        + &scene.tf.run(&["show", "-json", "saved"]).text;
    assert!(!texts.contains(&secret) && !texts.contains(stored.as_str().unwrap()));
}

#[test]
fn one_apply_passes_results_on_under_tofu() {
    an_address_that_comes_late_reaches_the_next_resource(Cli::Tofu);
    a_generated_password_reaches_another_cluster_and_no_file(Cli::Tofu);
}

#[test]
fn one_apply_passes_results_on_under_terraform() {
    an_address_that_comes_late_reaches_the_next_resource(Cli::Terraform);
    a_generated_password_reaches_another_cluster_and_no_file(Cli::Terraform);
}

#[test]
fn lists_are_paged_and_slips_are_explained() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    for number in 0..120 {
        let metadata = json!({"name": format!("map-{number:03}"), "labels": {"set": "a"}});
        scene.kube().create("/api/v1/namespaces/shop/configmaps", json!({"metadata": metadata}));
    }
    let annotations = json!({"rancherapps/write-only": "", "rancherapps/patch-1": "hush"});
    let written = json!({"metadata": {"annotations": annotations}, "data": {"key": "hush"}});
    scene.kube().patch("/api/v1/namespaces/shop/configmaps/map-000", written);
    let list = |kind: &str, body: &str| {
        reader("data", "objects", &format!("api_version = \"v1\"; kind = {kind:?}; timeout = \"6s\"; {body}"))
    };
    let last = "output \"last\" { value = data.rancherapps_objects.it.objects[119].metadata.name }\n";
    scene.apply(list("ConfigMap", r#"labels = {set = "a"}"#) + last).ok();
    assert_eq!(scene.tf.output("last"), "map-119");
    assert!(!scene.tf.state().to_string().contains("hush"));
    scene
        .plan(list("ConfigMap", r#"labels = {set = "b"}; min_count = 1"#))
        .fails_with(&["there are 0", "increase `timeout`"]);
    scene.plan(list("ConfigMap", r#"labels = {set = "a,other=b"}"#)).fails_with(&["Invalid labels"]);
    scene.plan(list("Configmap", "")).fails_with(&["Did you mean ConfigMap?"]);
    scene.plan(list("Secret", "")).fails_with(&["rancherapps_secret"]);

    let secret =
        reader("ephemeral", "secret", r#"namespace = "shop"; name = "key"; timeout = "2s"; until_keys = ["bytes"]"#);
    let used = "resource \"terraform_data\" \"a\" {\nlifecycle {\nprecondition {\ncondition = ephemeral.rancherapps_secret.it.base64_data.bytes == \"/w==\"\nerror_message = \"wrong\"\n}\n}\n}\n";
    scene.plan(secret + used).fails_with(&["Timed out", "after = rancherapps_app.NAME.revision"]);
    scene
        .kube()
        .create("/api/v1/namespaces/shop/secrets", json!({"metadata": {"name": "key"}, "data": {"bytes": "/w=="}}));
    scene.tf.plan().changed().says(&["base64_data[\"bytes\"]"]);
}

#[test]
fn the_helm_provider_reaches_a_late_cluster_and_no_token_is_left() {
    for cli in Cli::ALL {
        let scene = Scene::bare(Version::V2_15, cli);
        let tf = scene.workspace(cli, PROVIDER).with_helm_provider("3.1.2");
        let access = "ephemeral.rancherapps_cluster_access.it";
        tf.env("TF_LOG_PROVIDER", "INFO").write(format!(
            "{}{}provider \"helm\" {{\nkubernetes = {{host = {access}.host, token = {access}.token, cluster_ca_certificate = \
             {access}.cluster_ca_certificate}}\n}}\nresource \"helm_release\" \"web\" {{\nname = \"web\"\nchart = {:?}\n}}\n",
            late(CLUSTER, 1),
            reader("ephemeral", "cluster_access", "cluster_id = terraform_data.late.output"),
            scene.repo("stable").archive("web", "1.0.0"),
        ));
        scene.set_agent(CLUSTER, Agent::Absent);
        scene.inject(Rule::on("POST", "/v3/tokens").then(Fault::LoseReply));
        let apply = tf.spawn(&["apply", "-auto-approve"]);
        scene.until_it_says(&apply, "waiting for the agent");
        scene.set_agent(CLUSTER, Agent::Ready);
        apply.wait().ok();
        assert_eq!(
            (scene.release("default", "web").unwrap().status, scene.derived_tokens()),
            ("deployed".to_owned(), vec![])
        );
        let is_helms = |request: &sandbox::Request| request.is("POST", "default/secrets");
        assert!(scene.requests().iter().filter(|it| is_helms(it)).all(|it| !it.authorization.contains("token-admin")));

        let config = std::fs::read_to_string(tf.dir().join("main.tf")).unwrap();
        tf.write(config.replace("name = \"web\"", "name = \"web\"\nset = [{name = \"fail\", value = \"broken\"}]"));
        tf.apply().fails_with(&["broken"]);
        assert_eq!(scene.derived_tokens(), [""; 0]);

        tf.env("RANCHER_TOKEN_KEY", scene.token(Token::ClusterScoped))
            .plan()
            .fails_with(&["Token may not create tokens"]);
    }
}

#[test]
fn what_a_patch_has_written_from_yaml_wo_is_not_read_into_the_state() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    scene.kube().create("/api/v1/namespaces/shop/configmaps", json!({"metadata": {"name": "theirs"}}));
    let text = "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, annotations: {a: hush}}, data: {key: hush}}";
    let patch = reader("resource", "patch", &format!(r#"namespace = "shop"; yaml_wo = {text:?}"#));
    let object = r#"api_version = "v1"; kind = "ConfigMap"; namespace = "shop"; name = "theirs""#;
    scene.apply(patch + &reader("data", "object", &format!("{object}; depends_on = [rancherapps_patch.it]"))).ok();
    assert_eq!(scene.kube().get("/api/v1/namespaces/shop/configmaps/theirs").unwrap()["data"]["key"], "hush");
    assert!(!scene.tf.state().to_string().contains("hush"));
}
