//! Large manifests: how a plan grows with them, and an apply beside kubectl's.

use std::time::{Duration, Instant};

use sandbox::{CLUSTER, Fault, Rule, Sandbox, Version, Workspace};

use crate::meter::measure;
use crate::{APPLY, Provider, Target, resource, row};

/// On a real Rancher, kubectl took 28 s to apply 1,000 objects one after the other.
const REAL_LATENCY: Duration = Duration::from_millis(20);

fn with_objects(sandbox: &Sandbox, count: usize) -> Workspace {
    let workspace = Provider::Ours
        .workspace(sandbox, &resource("manifest", "all", &format!("cluster_id = {CLUSTER:?}; files = [\"all.yaml\"]")));
    let object = |number| {
        format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: part-{number}\ndata:\n  key: value\n")
    };
    std::fs::write(workspace.dir().join("all.yaml"), (0..count).map(object).collect::<String>()).unwrap();
    workspace
}

pub fn plan() {
    let sandbox = Sandbox::start(Version::V2_15);
    let [few, many] = [3_200, 32_000].map(|count| measure(&with_objects(&sandbox, count), &["plan"]));
    row("Plan of a new manifest with 3,200 objects", [few.seconds], 2, "s", Target::None);
    row("The same with 32,000, as a multiple of that", [many.seconds / few.seconds], 1, "", Target::AtMost(12.0));
    let growth = many.cpu_seconds / few.cpu_seconds;
    row("The provider's processor time in it, as a multiple", [growth], 1, "", Target::AtMost(12.0));
}

pub fn apply() {
    for latency in [Duration::ZERO, REAL_LATENCY] {
        let sandbox = Sandbox::start(Version::V2_15);
        for method in ["GET", "PATCH", "DELETE"] {
            sandbox.inject(Rule::on(method, "/configmaps").times(usize::MAX).then(Fault::Delay(latency)));
        }
        let workspace = with_objects(&sandbox, 1000);
        let kubectl = |arguments: [&str; 2]| {
            let started = Instant::now();
            let output = sandbox.kubectl(&arguments).arg("-f").arg(workspace.dir().join("all.yaml")).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            started.elapsed().as_secs_f64()
        };
        let theirs = [["apply", "--server-side"], ["delete", "--wait=false"]].map(kubectl);
        let ours = [APPLY, ["destroy", "-auto-approve"]].map(|arguments| measure(&workspace, &arguments).seconds);
        for ((step, ours), theirs) in ["Apply", "Destroy"].into_iter().zip(ours).zip(theirs) {
            let measure = format!("{step} of 1,000 objects, with {latency:?} for each request");
            row(&measure, [ours], 1, "s", Target::None);
            row("The same as a multiple of kubectl's time", [ours / theirs], 2, "", Target::AtMost(1.5));
        }
    }
}
