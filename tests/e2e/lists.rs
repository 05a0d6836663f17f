//! The data sources that list clusters and releases, and a staged rollout over them.

use sandbox::{Agent, CLUSTER, Chart, Cli, Fault, Rule, Token, Version};
use serde_json::{Value, json};

use crate::examples::load;
use crate::scene::*;

const CLUSTERS: &str = r#"
data "rancherapps_clusters" "all" {}
data "rancherapps_clusters" "prod" { labels = { env = "prod", region = "eu" } }
"#;

#[test]
fn clusters_are_listed_from_every_page_whatever_their_state() {
    let scene = Scene::bare(Version::V2_15, Cli::Terraform);
    (0..260).for_each(|number| scene.add_cluster(&format!("c-m-{number:03}"), &format!("edge{number}")));
    for id in ["c-m-001", "c-m-002", "c-m-259", CLUSTER] {
        scene.label_cluster(id, "env", "prod");
        scene.label_cluster(id, "region", if id == "c-m-002" { "us" } else { "eu" });
    }
    scene.set_agent("c-m-001", Agent::Hung);
    scene.set_provisioned("c-m-259", false);
    // The cluster that the first marker names has been deleted, and a later page fails once.
    let next = "https://rancher.example/v3/clusters?marker=c-m-deleted";
    let body = json!({"data": [{"id": "c-m-000", "name": "edge0"}], "pagination": {"next": next}}).to_string();
    let first_page = Fault::Reply { status: 200, content_type: "application/json".into(), body };
    scene.inject(Rule::on("GET", "marker=c-m-250").then(Fault::ServerError));
    scene.inject(Rule::on("GET", "/v3/clusters?limit").times(3).then(first_page));

    let one = format!("data \"rancherapps_cluster\" \"one\" {{ cluster_id = {CLUSTER:?} }}");
    scene.apply(CLUSTERS.to_owned() + &one).ok().never_says(&["Warning"]);
    let (all, prod) = (scene.state("data.rancherapps_clusters.all"), scene.state("data.rancherapps_clusters.prod"));
    assert_eq!(all["clusters"].as_object().unwrap().len(), 262);
    assert_eq!(all["clusters"]["local"]["id"], "local");
    assert_eq!(prod["ids"], json!(["c-m-001", "c-m-259", CLUSTER]));
    let labels = json!({"env": "prod", "region": "eu"});
    assert_eq!(
        prod["clusters"]["edge259"],
        json!({"id": "c-m-259", "display_name": "edge259", "labels": labels, "state": "provisioning", "kubernetes_version": null})
    );
    assert_eq!(scene.state("data.rancherapps_cluster.one")["labels"], labels);

    scene.tf.env("RANCHER_TOKEN_KEY", scene.token(Token::ClusterScoped));
    scene.plan(CLUSTERS).fails_with(&["Token may not list clusters"]);
}

fn apps(body: &str) -> String {
    format!("data \"rancherapps_apps\" \"all\" {{\ncluster_id = {CLUSTER:?}\n{body}\n}}\n")
}

fn listed(state: &Value, fields: &[&str]) -> Vec<String> {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line = |app: &Value| fields.iter().map(|field| word(&app[field])).collect::<Vec<_>>().join(" ");
    state["apps"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn apps_are_listed_with_the_latest_version_that_fits_and_without_values() {
    const ALL: &str = "data.rancherapps_apps.all";
    let scene = Scene::new();
    let ours = scene.workspace(Cli::Tofu, PROVIDER);
    ours.write(web(r#"password = "hunter2-hunter2""#, r#"project_id = "p-default""#)).apply().ok();
    assert!(scene.by_hand("manual", "1.1.0", &[]));
    assert!(!scene.by_hand("manual", "1.0.0", &["--set", "hooks.post-upgrade.outcome=fail"]));
    assert!(scene.by_hand("gone", "1.0.0", &[]));
    scene.helm(&["uninstall", "-n", "shop", "gone", "--keep-history"]).ok();
    assert!(scene.by_hand("fleet", "1.0.0", &["-n", "cattle-fleet-system"]));
    let labels = json!({"owner": "helm", "name": "damaged", "version": "1", "status": "deployed"});
    let damaged = json!({"metadata": {"name": "damaged.v1", "labels": labels}, "stringData": {"release": "?"}});
    scene.kube().create("/api/v1/namespaces/default/secrets", damaged);
    scene.repo("stable").publish(Chart::new("web", "3.1.0"));
    scene.repo("stable").publish(Chart::new("web", "3.2.0").kube_version("< 1.20.0"));
    scene.repo("stable").publish(Chart::new("web", "4.0.0-rc.1"));

    let chart = |refresh: bool| {
        let query = format!("cluster_id = {CLUSTER:?}\nrepo_name = \"stable\"\nchart_name = \"web\"");
        format!("data \"rancherapps_chart\" \"web\" {{\ncount = 2\n{query}\nrefresh = {refresh}\n}}\n")
    };
    let offered = || scene.state("data.rancherapps_chart.web[1]")["resolved_version"].clone();
    scene.apply(chart(false)).ok();
    assert_ne!(offered(), "3.1.0");
    let downloads = scene.repo("stable").downloads();
    scene.apply(chart(true) + &apps("depends_on = [data.rancherapps_chart.web]")).ok().says(&["default/damaged.v1"]);
    assert_eq!((offered(), scene.repo("stable").downloads()), (json!("3.1.0"), downloads + 1));
    let fields = ["id", "repo_name", "resolved_version", "latest_version", "revision", "status", "managed_by"];
    let expected = [
        "c-m-sandbox1.cattle-fleet-system/fleet null 1.0.0 null 1 deployed rancher",
        "c-m-sandbox1.shop/manual stable 1.0.0 3.1.0 2 failed null",
        "c-m-sandbox1.shop/web stable 1.0.0 3.1.0 1 deployed null",
    ];
    assert_eq!(listed(&scene.state(ALL), &fields), expected);
    assert!(!scene.tf.state().to_string().contains("hunter2"));

    scene.wait_idle();
    for token in [Token::Member, Token::MemberWithoutSecrets] {
        scene.tf.env("RANCHER_TOKEN_KEY", scene.token(token));
        scene.plan(apps("")).fails_with(&["Token may not list all releases", "Set `namespace`"]);
        scene.apply(chart(true) + &apps(r#"namespace = "shop""#)).ok().says(&["Catalog not refreshed"]);
        assert_eq!(listed(&scene.state(ALL), &fields), expected[1..]);
    }
}

#[test]
fn in_the_staged_example_a_failure_in_dev_leaves_the_later_stages_untouched() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    let [dev, prod] = ["dev", "prod"].map(|stage| scene.add_separate_cluster(&format!("c-m-{stage}"), stage));
    for (id, stage) in [("c-m-dev", "dev"), (CLUSTER, "staging"), ("c-m-prod", "prod")] {
        scene.label_cluster(id, "env", stage);
    }
    load(&scene.tf, "staged-for-each");
    let roll_out = |version: &str, values: &str| {
        let chart =
            json!({"repository": scene.repo("stable").url(), "name": "web", "version": version, "values": values});
        scene.tf.env("TF_VAR_chart", chart.to_string()).apply()
    };
    let installed = || {
        let newest = [&dev, &*scene, &prod].map(|cluster| cluster.release("web", "web").unwrap());
        newest.map(|release| format!("{} {} {}", release.number, release.version, release.status))
    };

    roll_out("1.0.0", "").ok();
    // The second apply shows that the failure in dev is not forgotten.
    for revision in [2, 3] {
        roll_out("1.1.0", "hooks: {post-upgrade: {outcome: fail}}").fails_with(&["Helm failed on c-m-dev.web/web"]);
        assert_eq!(installed(), [&format!("{revision} 1.1.0 failed"), "1 1.0.0 deployed", "1 1.0.0 deployed"]);
    }
    let earlier = scene.requests().len();
    roll_out("1.1.0", "").ok();
    assert_eq!(installed(), ["4 1.1.0 deployed", "2 1.1.0 deployed", "2 1.1.0 deployed"]);
    let upgrades = scene.requests().into_iter().skip(earlier).filter(|request| request.is("POST", "action=upgrade"));
    let order: Vec<_> = upgrades.map(|request| request.target.split('/').nth(3).unwrap().to_owned()).collect();
    assert_eq!(order, ["c-m-dev", CLUSTER, "c-m-prod"]);

    scene.set_agent("c-m-prod", Agent::Absent);
    scene.tf.plan().unchanged().says(&["Could not refresh; the state is kept"]);
}
