//! Every path that deletes keeps data by default, and the next create takes it back.

use sandbox::{CLUSTER, Chart, Cli, Fault, Rule, Version};
use serde_json::{Value, json};

use crate::manifests::{COGS, MAIN, SHOP, config_map, manifest};
use crate::plan_checks::scene_with;
use crate::scene::*;

const DB: &str = "rancherapps_app.db";
const DELETE: &str = r#"deletion_policy = "delete""#;
pub const CLAIM: &str = "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db-data}, \
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n";
const SECRET: &str = "---\n{apiVersion: v1, kind: Secret, metadata: {name: db}}\n";
const WORKLOAD: &str = "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: db}, spec: {
    selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {
      containers: [{name: a, image: a, envFrom: [{secretRef: {name: db}}]}],
      volumes: [{name: a, persistentVolumeClaim: {claimName: db-data}}]}}}}\n";
pub const STATEFUL_SET: &str = "---\n{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {
    selector: {matchLabels: {a: b}}, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
    template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: sandbox/run}]}},
    volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce],
      resources: {requests: {storage: 1Gi}}}}]}}\n";

fn store(values: &str, body: &str) -> String {
    app("db", &format!("chart_name = \"store\"; values = {values:?}; {body}"))
}

fn with_volumes(version: Version, cli: Cli) -> Scene {
    let scene = Scene::on(version, cli);
    scene.bind_all_claims();
    scene
}

/// The uids of the claim and of the Secret with its password.
fn data(scene: &Scene) -> [Option<Value>; 2] {
    ["persistentvolumeclaims/db-data", "secrets/db"].map(|path| scene.uid(path))
}

fn is_running(scene: &Scene) -> bool {
    scene.kube().get("/apis/apps/v1/namespaces/shop/deployments/db").is_some()
}

fn an_app_keeps_its_data_until_it_is_told_to_delete(version: Version, cli: Cli) {
    let scene = with_volumes(version, cli);
    let config = |generation, values, body: &str| {
        late("shop", generation) + &store(values, &format!("namespace = terraform_data.late.output; {body}"))
    };
    scene.converge(config(1, "", ""));
    let password = || scene.kube().get("/api/v1/namespaces/shop/secrets/db").unwrap()["data"].clone();
    let (before, first_password) = (data(&scene), password());

    let command = "kubectl delete --namespace shop persistentvolumeclaim/db-data secret/db";
    scene.apply(config(1, "persistence: false", "")).ok().says(&["Data was kept", command]);
    scene.apply(config(1, "", "")).ok().never_says(&["Warning"]);
    scene.apply(config(2, "", "")).ok().says(&["must be replaced", "Data will be kept"]).never_says(&["kubectl"]);
    scene.apply(config(2, "", DELETE)).ok();
    scene.tf.run(&["taint", DB]).ok();
    scene.apply(config(2, "", "")).ok().says(&["Data was kept"]);
    scene.tf.destroy().ok().says(&["Data will be kept", "Data was kept", command]);
    assert_eq!((data(&scene), is_running(&scene)), (before.clone(), false));
    scene.converge(config(2, "", ""));
    assert_eq!((data(&scene), password()), (before, first_password));

    let runs = scene.runs().len();
    scene.apply(config(2, "", DELETE)).ok();
    assert_eq!(scene.runs().len(), runs, "a change of the policy runs no Helm");
    scene.tf.destroy().ok().says(&["Data will be deleted"]);
    assert_eq!(data(&scene), [None, None]);
}

#[test]
fn an_app_keeps_its_data_under_helm_3() {
    an_app_keeps_its_data_until_it_is_told_to_delete(Version::V2_9, Cli::Terraform);
}

#[test]
fn an_app_keeps_its_data_under_helm_4() {
    an_app_keeps_its_data_until_it_is_told_to_delete(Version::V2_15, Cli::Tofu);
}

#[test]
fn a_release_whose_newest_record_was_deleted_keeps_its_data() {
    let scene = with_volumes(Version::V2_15, Cli::Tofu);
    scene.apply(store("", "")).ok();
    scene.apply(store("label: second", "")).ok();
    let before = data(&scene);
    scene.kube().delete("/api/v1/namespaces/shop/secrets/sh.helm.release.v1.db.v2");
    scene.tf.destroy().ok().says(&["Data was kept"]);
    assert_eq!((data(&scene), is_running(&scene)), (before, false));
}

#[test]
fn a_renamed_release_takes_the_kept_objects_that_it_has_too() {
    let own = CLAIM.replace("db-data", "'{{ .Release.Name }}-own'");
    let chart = Chart::new("web", "1.0.0").named("two").file("templates/a.yaml", &CLAIM.replace("db-data", "fixed"));
    let scene = scene_with(Version::V2_15, Cli::Tofu, [chart.file("templates/b.yaml", &own)]);
    scene.bind_all_claims();
    let config = |name: &str| app("db", &format!("chart_name = \"two\"; name = {name:?}"));
    let uids = || ["fixed", "db-own"].map(|name| scene.uid(&format!("persistentvolumeclaims/{name}")).unwrap());
    scene.apply(config("db")).ok();
    let before = uids();
    scene.apply(config("typo")).ok();
    scene.converge(config("db"));
    assert_eq!(uids(), before);
}

#[test]
fn an_object_that_the_chart_keeps_keeps_its_namespace() {
    let objects = "{apiVersion: v1, kind: Namespace, metadata: {name: side}}\n---\n{apiVersion: v1, kind: ConfigMap, \
        metadata: {name: kept, namespace: side, annotations: {helm.sh/resource-policy: keep}}}\n";
    let chart = Chart::new("web", "1.0.0").named("side").file("templates/side.yaml", objects);
    let scene = scene_with(Version::V2_15, Cli::Tofu, [chart]);
    scene.apply(app("db", r#"chart_name = "side""#)).ok();
    scene.tf.destroy().ok().says(&["Namespace side: ConfigMap side/kept would be deleted with it"]);
    assert!(scene.kube().get("/api/v1/namespaces/side/configmaps/kept").is_some());
}

#[test]
fn a_namespace_stays_while_an_api_is_down() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.apply(impatient() + &manifest("main", SHOP, "")).ok();
    let spec = json!({
        "group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "kube-system", "name": "absent"}, "insecureSkipTLSVerify": true,
    });
    let service = json!({"metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": spec});
    scene.kube().create("/apis/apiregistration.k8s.io/v1/apiservices", service);
    scene.wait_until("the group", || scene.kube().get("/apis/metrics.k8s.io").is_some());
    scene.tf.destroy().ok().says(&["Namespace shop: the provider could not read"]);
}

#[test]
fn a_second_destroy_leaves_what_the_first_kept_and_what_someone_made_again() {
    let scene = with_volumes(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    let secret = format!("wait = false\nyaml_wo = {:?}", [SECRET, WORKLOAD].concat());
    scene.apply(manifest("main", &(config_map("plain", "") + CLAIM), &secret)).ok();
    let before = data(&scene);
    let refusal = Fault::Reply { status: 400, content_type: String::new(), body: "refused".to_owned() };
    scene.inject(Rule::on("PATCH", "/persistentvolumeclaims").times(usize::MAX).then(refusal));
    scene.tf.destroy().fails_with(&["db-data", "refused"]);
    scene.clear_faults();
    assert!(!is_running(&scene));

    let abandoned = json!({"metadata": {"name": "plain", "annotations": {"rancherapps/holders": "[]"}}});
    scene.kube().create("/api/v1/namespaces/shop/configmaps", abandoned);
    scene.tf.destroy().ok();
    assert_eq!((data(&scene), scene.workload("plain").is_some()), (before, true));
}

#[test]
fn a_password_stays_with_its_claim_after_their_workload_has_gone() {
    let scene = with_volumes(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    let storage = manifest("main", &[SECRET, CLAIM].concat(), "");
    scene.apply(storage.clone() + &manifest("workload", WORKLOAD, &format!("depends_on = [{MAIN}]"))).ok();
    let before = data(&scene);
    scene.converge(storage);
    scene.tf.destroy().ok().says(&["Secret shop/db: it may hold the password"]);
    assert_eq!(data(&scene), before);
}

#[test]
fn a_failed_first_install_spares_a_restored_claim() {
    let scene = Scene::on(Version::V2_9, Cli::Tofu);
    scene.create_shop();
    let mut claim: Value = serde_norway::from_str(CLAIM).unwrap();
    claim["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "Helm"});
    claim["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": "db", "meta.helm.sh/release-namespace": "shop"});
    scene.kube().create("/api/v1/namespaces/shop/persistentvolumeclaims", claim);
    scene.bind_claim("shop", "db-data");
    let [restored, _] = data(&scene);

    scene.apply(store("label: not valid", "atomic = true")).fails_with(&["Failed install was removed"]);
    assert_eq!(data(&scene)[0], restored);
    scene.apply(store("label: not valid", "")).fails_with(&["Helm failed"]);
    scene.converge(store("", ""));
    assert_eq!(data(&scene)[0], restored);
}

#[test]
fn what_cannot_be_read_is_kept_and_an_abandoned_app_keeps_running() {
    let scene = with_volumes(Version::V2_15, Cli::Tofu);
    scene.apply(store("", r#"deletion_policy = "abandon""#)).ok();
    let before = data(&scene);
    scene.tf.destroy().ok().says(&["Release left in place"]);
    assert!(is_running(&scene));

    scene.apply(store("", "")).ok();
    scene.inject(Rule::on("GET", "/persistentvolumeclaims").times(usize::MAX).then(Fault::Forbidden));
    scene.tf.run(&["destroy", "-auto-approve", "-target", DB]).ok().says(&["the provider could not read"]);
    assert_eq!((data(&scene), scene.runs()), (before, vec!["install db".to_owned(), "uninstall db".to_owned()]));
}

#[test]
fn a_manifest_keeps_a_claim_with_its_secret_and_its_namespace() {
    let scene = with_volumes(Version::V2_15, Cli::Tofu);
    let rest = SHOP.to_owned() + &config_map("plain", "") + SECRET + WORKLOAD;
    let all = |body: &str| manifest("main", &(rest.clone() + CLAIM), body);
    scene.apply(all("")).ok();
    let before = data(&scene);

    scene.apply(manifest("main", &rest, "")).ok().says(&["Data will be kept", "Data was kept"]);
    scene.converge(all(""));
    scene.tf.run(&["apply", "-auto-approve", "-replace", MAIN]).ok();
    scene.tf.destroy().ok().says(&["Secret shop/db: it may hold the password to the claim db-data", "Namespace shop"]);
    assert_eq!((data(&scene), scene.workload("plain"), is_running(&scene)), (before, None, false));

    scene.converge(all(DELETE));
    scene.tf.destroy().ok();
    assert_eq!(scene.kube().get("/api/v1/namespaces/shop"), None);
}

#[test]
fn the_claims_of_a_stateful_set_and_of_a_custom_resource_outlive_their_owners() {
    let chart = Chart::new("web", "1.0.0").named("set").file("templates/set.yaml", STATEFUL_SET);
    let scene = scene_with(Version::V2_15, Cli::Tofu, [chart]);
    scene.install_crd("example.org/v1", "Database", true);
    let own = STATEFUL_SET.replace("name: db", "name: own")
        + "---\n{apiVersion: example.org/v1, kind: Database, metadata: {name: operated}}\n";
    let objects = manifest("main", &own, "wait = false\ndepends_on = [rancherapps_app.db]");
    scene.apply(app("db", r#"chart_name = "set"; wait = false"#) + &objects).ok();
    let owners = [
        ("data-db-0", "/apis/apps/v1/namespaces/shop/statefulsets/db"),
        ("data-own-0", "/apis/apps/v1/namespaces/shop/statefulsets/own"),
        ("operated", "/apis/example.org/v1/namespaces/shop/databases/operated"),
    ];
    for (name, path) in owners {
        let (owner, mut claim) = (scene.kube().get(path).unwrap(), serde_norway::from_str::<Value>(CLAIM).unwrap());
        let (api_version, kind, metadata) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"]});
        claim["metadata"] = json!({"name": name, "ownerReferences": [owner]});
        scene.kube().create("/api/v1/namespaces/shop/persistentvolumeclaims", claim);
        scene.bind_claim("shop", name);
    }

    scene.tf.destroy().ok().says(&["shop/data-db-0", "shop/data-own-0", "it owns the claim operated"]);
    // Kubernetes collects a claim whose owner is gone.
    for (name, path) in owners {
        let claim = scene.kube().get(&format!("/api/v1/namespaces/shop/persistentvolumeclaims/{name}")).unwrap();
        let is_owned = claim["metadata"]["ownerReferences"].is_array();
        assert_eq!([is_owned, scene.kube().get(path).is_some()], [name == "operated"; 2], "{name}");
    }
}

#[test]
fn a_namespace_or_a_crd_stays_with_the_work_of_others() {
    let emptied = Chart::new("widgets-crd", "3.0.0").file("templates/crd.yaml", "");
    let scene = scene_with(Version::V2_15, Cli::Tofu, [emptied]);
    let (kube, cogs) = (scene.kube(), "/apis/example.com/v1/cogs");
    let system = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: fleet-default, labels: {a: b}}}\n";
    let own = [SHOP, COGS, "---\n{apiVersion: example.com/v1, kind: Cog, metadata: {name: own}}\n"].concat();
    let crds = |version: &str| {
        app("crds", &format!("chart_name = \"widgets-crd\"; chart_version = {version:?}; namespace = \"crds\""))
    };
    let label = manifest("label", system, DELETE)
        + &import("rancherapps_manifest.label", &format!("{CLUSTER}.v1/Namespace/fleet-default"));
    scene.apply(manifest("main", &own, "wait = false") + &crds("1.0.0") + &label).ok();
    assert!(scene.by_hand("web", "1.0.0", &[]));
    kube.create(cogs, json!({"apiVersion": "example.com/v1", "kind": "Cog", "metadata": {"name": "theirs"}}));
    let widgets = "/apis/example.com/v1/namespaces/default/widgets";
    kube.create(widgets, json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "theirs"}}));

    scene.plan(provider("strict_plan = true")).changed().says(&[
        "Data will be kept: CustomResourceDefinition widgets.example.com",
        "Namespace shop: ConfigMap shop/web would be deleted with it",
    ]);
    scene.apply(provider("strict_plan = true") + &crds("3.0.0")).ok().says(&[
        "Data will be kept: CustomResourceDefinition widgets.example.com",
        "Cog theirs would be deleted with it",
        "Namespace fleet-default: Kubernetes, Rancher or Fleet needs it",
    ]);
    let exists = |path: &str| kube.get(path).is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null());
    assert!(scene.workload("web").is_some() && exists("/api/v1/namespaces/fleet-default"));
    assert!(
        exists(&format!("{cogs}/theirs")) && exists(&format!("{widgets}/theirs")) && !exists(&format!("{cogs}/own"))
    );
}

#[test]
fn a_text_that_has_lost_its_objects_by_a_slip_deletes_nothing() {
    let scene = Scene::bare(Version::V2_15, Cli::Tofu);
    scene.create_shop();
    let config = |yaml: &str, secret: &str, version: u8| {
        let body = format!("yaml = {yaml}; yaml_wo = {secret}; yaml_wo_version = {version}");
        block("manifest", "main", &[("cluster_id", CLUSTER), ("namespace", "shop")], &body)
    };
    let map = |name: &str| format!("apiVersion: v1\\nkind: ConfigMap\\nmetadata: {{name: {name}}}\\n");
    let both = format!("\"{}---\\n{}\"", map("a"), map("b"));
    let secret = r#""{apiVersion: v1, kind: Secret, metadata: {name: login}}""#;
    scene.converge(config(&both, secret, 1));

    for empty in ["\"\"", "\"# nothing\"", "\"{apiVersion: v1, kind: List, items: []}\""] {
        scene.plan(config(empty, secret, 1)).fails_with(&["Invalid yaml", "set it to `null`"]);
    }
    scene.plan(config(&both.replace("---\\n", ""), secret, 1)).fails_with(&["Invalid yaml", "`---`"]);
    scene.plan(config(&both, "\"\"", 2)).fails_with(&["Invalid yaml_wo"]);
    scene.converge(config("null", "null", 1));
    assert_eq!((scene.workload("a"), scene.uid("secrets/login").is_some()), (None, true));
    scene.converge(config("null", "null", 2));
    assert_eq!(scene.uid("secrets/login"), None);
}

on_local_helms!(an_app_keeps_its_data_under_helm_4, a_failed_first_install_spares_a_restored_claim);
