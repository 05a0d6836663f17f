//! A Helm on this machine meets outages and signals, and gives no secret away.

use std::fs;
use std::path::Path;

use sandbox::{Agent, CLUSTER, Child, Cli, Fault, LocalHelm, Rule};

use crate::scene::*;

on_local_helms!(
    an_outage_under_a_running_helm_needs_no_second_apply,
    a_signal_stops_helm_and_leaves_nothing_pending,
    a_run_on_another_machine_is_waited_for,
    no_argument_file_or_variable_has_a_secret,
);

fn helm(scene: &Scene) -> &LocalHelm {
    scene.local_helm.as_ref().unwrap()
}

fn held(replicas: u8, body: &str) -> String {
    let hook = format!("{{hold = \"gate{replicas}\"}}");
    web(&format!("replicas = {replicas}, hooks = {{pre-install = {hook}, pre-upgrade = {hook}}}"), body)
}

fn until_in_hook(scene: &Scene, replicas: u8) {
    let is_there = || {
        scene
            .kube()
            .get("/apis/batch/v1/namespaces/shop/jobs")
            .unwrap()
            .to_string()
            .contains(&format!("gate{replicas}"))
    };
    scene.wait_until("the hook", is_there);
}

fn an_outage_under_a_running_helm_needs_no_second_apply() {
    let scene = Scene::new();
    let apply = scene.begin(held(1, ""));
    until_in_hook(&scene, 1);
    scene.set_agent(CLUSTER, Agent::Absent);
    scene.release_hold("gate1");
    let is_refused = |request: &sandbox::Request| {
        request.status == Some(500) && request.user_agent.to_lowercase().starts_with("helm")
    };
    scene.wait_until("Helm to meet the outage", || scene.requests().iter().any(is_refused));
    scene.set_agent(CLUSTER, Agent::Ready);
    apply.wait().ok();
    assert_eq!(scene.runs(), ["install web"]);

    // Helm finds its own new revision in the way, gives up, and leaves it pending.
    scene.inject(Rule::on("POST", "shop/secrets").then(Fault::LoseReply));
    scene.converge(web("replicas = 2", ""));
    assert_eq!(scene.statuses("web"), ["superseded", "failed", "deployed"]);

    // Helm would take this for proof that the object is gone.
    scene.inject(Rule::on("DELETE", "configmaps/web").then(Fault::IngressHtml(404)));
    scene.tf.destroy().ok();
    assert_eq!(scene.workload("web"), None);
}

fn a_signal_stops_helm_and_leaves_nothing_pending() {
    let scene = Scene::new();
    for (replicas, signal) in (1..).zip([Child::interrupt, Child::kill]) {
        let apply = scene.begin(held(replicas, ""));
        until_in_hook(&scene, replicas);
        signal(&apply);
        apply.wait().never_says(&["has not been stopped"]);
        scene.wait_until("Helm to end", || !helm(&scene).is_running());
        assert_eq!(scene.statuses("web").last().unwrap(), "failed");
        scene.release_hold(&format!("gate{replicas}"));
        scene.converge(held(replicas, ""));
    }
}

fn a_run_on_another_machine_is_waited_for() {
    let scene = Scene::new();
    let first = scene.begin(held(1, ""));
    until_in_hook(&scene, 1);
    let other = scene.workspace(Cli::Tofu, PROVIDER);
    other.env("TF_LOG_PROVIDER", "INFO").write(held(1, "local_helm = false; adopt_existing = true"));
    let second = other.spawn(&["apply", "-auto-approve"]);
    scene.until_it_says(&second, "another apply runs on its own machine");
    scene.release_hold("gate1");
    second.wait().ok();
    first.wait();
    assert_eq!((scene.runs(), scene.statuses("web")), (vec!["install web".to_owned()], vec!["deployed".to_owned()]));
}

fn all_below(folder: &Path) -> Vec<u8> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { all_below(&path) } else { unpacked(&path) }).collect()
}

fn unpacked(file: &Path) -> Vec<u8> {
    let (bytes, mut plain) = (fs::read(file).unwrap(), Vec::new());
    _ = std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(&bytes[..]), &mut plain);
    [bytes, plain].concat()
}

fn no_argument_file_or_variable_has_a_secret() {
    let scene = Scene::new();
    scene.tf.env("HELM_DEBUG", "true").env("HELM_DRIVER", "configmap");
    let body = r#"sensitive_values = "password: hunter-two"; patches = [{kind = "ConfigMap", patch = "data: {a: b}"}]"#;
    let apply = scene.begin(held(1, body));
    until_in_hook(&scene, 1);
    let process = format!("/proc/{}", helm(&scene).runs()[0].pid);
    let [arguments, variables] =
        ["cmdline", "environ"].map(|part| fs::read_to_string(format!("{process}/{part}")).unwrap());
    let folder = Path::new(arguments.split('\0').find(|word| word.ends_with("chart.tgz")).unwrap()).parent().unwrap();
    let files = String::from_utf8_lossy(&all_below(folder)).into_owned();
    assert!(files.contains("rancherapps/request") && variables.contains("HELM_KUBEAPISERVER"));
    let token = scene.tf.command(&[]).get_envs().find(|it| it.0 == "RANCHER_TOKEN_KEY").unwrap().1.unwrap().to_owned();
    for hidden in ["hunter-two", token.to_str().unwrap().rsplit(':').next().unwrap(), "HELM_DEBUG"] {
        assert!(![&arguments, &variables, &files].iter().any(|text| text.contains(hidden)), "{hidden}");
    }
    scene.release_hold("gate1");
    apply.wait().ok().never_says(&["hunter-two"]);
    assert!(!folder.exists() && scene.values("web")["password"] == "hunter-two");
}
