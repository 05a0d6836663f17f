//! Listing many clusters. rancher2 has no data source for that.

use sandbox::{Sandbox, Version};

use crate::meter::measure;
use crate::{APPLY, Provider, Target, row};

const CLUSTERS: usize = 2000;
const LABELS: usize = 8;
/// Rancher's object for a real cluster also holds its applied spec, its CA and many conditions.
const PADDING_BYTES: usize = 20 << 10;

pub fn clusters() {
    let sandbox = Sandbox::start(Version::V2_15);
    let padding = "x".repeat(PADDING_BYTES);
    // A sandbox starts with two clusters.
    for number in 2..CLUSTERS {
        let id = format!("c-m-{number:08}");
        sandbox.add_cluster(&id, &format!("edge-{number}"));
        sandbox.annotate_cluster(&id, "example.com/padding", &padding);
        (0..LABELS).for_each(|label| sandbox.label_cluster(&id, &format!("example.com/label-{label}"), &id));
    }
    let workspace = Provider::Ours.workspace(&sandbox, "data \"rancherapps_clusters\" \"all\" {}\n");
    let before = sandbox.requests().len();
    let run = measure(&workspace, &APPLY);
    let state = workspace.attributes("data.rancherapps_clusters.all").expect("the data source is in the state");
    assert_eq!(state["ids"].as_array().map(Vec::len), Some(CLUSTERS));
    row(
        "Peak memory while `rancherapps_clusters` reads 2,000 clusters",
        [run.peak_mib],
        1,
        "MiB",
        Target::AtMost(64.0),
    );
    row("Requests for that", [(sandbox.requests().len() - before) as f64], 0, "", Target::None);
}
