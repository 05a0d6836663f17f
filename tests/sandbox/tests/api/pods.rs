//! The cluster in which pods exist.

use sandbox::Outcome::{Failed, Succeeded};
use sandbox::{Sandbox, Token, Version};
use serde_json::{Value, json};

use crate::client::{Client, assert_ends};

const SHOP: &str = "/api/v1/namespaces/shop";

fn pods(client: &Client, release: &str) -> Vec<Value> {
    client.json(&format!("{SHOP}/pods?labelSelector=app%3D{release}"))["items"].as_array().unwrap().clone()
}

#[test]
fn pods_run_or_show_why_they_do_not() {
    let sandbox = Sandbox::start_with_pods(Version::V2_15);
    let client = Client::new(&sandbox, Token::Admin);
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());

    let healthy = json!({
        "image": "nginx:1", "initImage": "busybox", "storageClass": "standard", "service": "LoadBalancer",
        "autoscaler": {"minReplicas": 2, "maxReplicas": 3}, "hooks": {"pre-install": {"seconds": 0.1}}, "job": {},
    });
    assert_ends(&client.install("stable", "workload", "healthy", healthy), Succeeded, "deployed");
    sandbox.wait_until("the autoscaler", || pods(&client, "healthy").len() == 2);
    let hook = json!({"image": "sandbox/crash", "log": "no such table", "outputPolicy": "hook-failed"});
    let run = client.install("stable", "workload", "hooked", json!({"hooks": {"pre-install": hook}}));
    assert_ends(&run, Failed, "no such table");

    let archive = sandbox.repo("stable").archive("workload", "1.0.0");
    let stuck = [
        ("pull", "image=sandbox/missing", "ImagePullBackOff", "Failed to pull image"),
        ("crash", "kind=StatefulSet,image=sandbox/crash", "CrashLoopBackOff", "Back-off restarting"),
        ("init", "initImage=sandbox/oom", "OOMKilled", "Back-off restarting failed container init"),
        ("probe", "kind=DaemonSet,probe=true,image=sandbox/unready", "ContainersNotReady", "Readiness probe failed"),
        ("variable", "secretRef=login", "CreateContainerConfigError", r#"Error: secret \"login\" not found"#),
        ("mount", "secretVolume=login", "ContainerCreating", "MountVolume.SetUp failed"),
        ("claim", "storageClass=fast", "Unschedulable", "unbound immediate PersistentVolumeClaims"),
        ("large", "resources.requests.cpu=100", "Unschedulable", "Insufficient cpu"),
    ];
    for (release, values, ..) in stuck {
        sandbox.helm(&["install", "-n", "shop", release, archive.to_str().unwrap(), "--set", values]).ok();
    }
    for (release, _, in_status, in_event) in stuck {
        sandbox.wait_until(&format!("{in_status} and {in_event}"), || {
            pods(&client, release).first().is_some_and(|pod| {
                let selector = format!("involvedObject.name%3D{}", pod["metadata"]["name"].as_str().unwrap());
                let (_, events) = client.get(&format!("{SHOP}/events?fieldSelector={selector}"));
                pod["status"].to_string().contains(in_status) && events.contains(in_event)
            })
        });
    }
    let log = client.get(&format!("{SHOP}/pods/crash-0/log?previous=true&tailLines=1"));
    assert_eq!(log, (200, "fatal: cannot connect to the database\n".into()));

    sandbox.add_basic_auth_secret("shop", "login", "user", "password");
    for release in ["variable", "mount"] {
        sandbox.wait_until("the pod to start", || pods(&client, release)[0]["status"]["phase"] == "Running");
    }
    assert_ends(&client.uninstall("healthy"), Succeeded, "uninstalled");
    sandbox.wait_until("its pods to be collected", || pods(&client, "healthy").is_empty());
    sandbox.delete_namespace("shop");
}
