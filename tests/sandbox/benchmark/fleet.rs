//! What waiting for a Fleet rollout costs, for few clusters and for many. rancher2 has nothing like it.

use sandbox::{Request, Sandbox, Version};

use crate::meter::{measure, percentile};
use crate::{APPLY, Provider, Target, resource, row};

struct Cost {
    /// The median of the requests from one read of the Bundles to the next, while the rollout runs.
    each_look: usize,
    /// If the rollout stalls, a look also asks some of the clusters.
    longest_look: usize,
    /// All that are not part of a look, those of the plan included.
    others: usize,
    peak_mib: f64,
}

fn upgrade(clusters: usize) -> Cost {
    let sandbox = Sandbox::start(Version::V2_15);
    for number in 0..clusters {
        sandbox.add_fleet_cluster(&format!("c-m-{number}"), &format!("shop{number}"), "prod");
    }
    let fleet = sandbox.start_fleet();
    let app = |version: &str| {
        let chart =
            format!("repo_url = {:?}; chart_name = \"web\"; chart_version = {version:?}", sandbox.repo("stable").url());
        let targets = r#"targets = [{cluster_id = "c-m-0"}, {cluster_labels = {env = "prod"}}]"#;
        resource("fleet_app", "web", &format!("name = \"web\"; {chart}; {targets}; min_clusters = {clusters}"))
    };
    let workspace = Provider::Ours.workspace(&sandbox, &app("1.0.0"));
    let install = measure(&workspace, &APPLY);
    let before = sandbox.requests().len();
    let upgrade = measure(workspace.write(app("1.1.0")), &APPLY);
    let is_upgraded = |number| fleet.installed(&format!("c-m-{number}"), "web").is_some_and(|it| it.version == "1.1.0");
    assert!((0..clusters).all(is_upgraded), "the apply ended before the rollout");

    let requests = &sandbox.requests()[before..];
    let write = requests.iter().rposition(|request| request.is("PUT", "/helmops/")).expect("a write");
    let ends_a_look = |request: &Request| request.is("GET", "/bundles?");
    let looks: Vec<_> = requests[write + 1..].split_inclusive(ends_a_look).collect();
    let looks = looks.iter().filter(|look| look.last().is_some_and(ends_a_look)).map(|look| look.len());
    Cost {
        each_look: percentile(looks.clone().map(|requests| requests as f64), 50) as usize,
        longest_look: looks.clone().max().expect("a look"),
        others: requests.len() - looks.sum::<usize>(),
        peak_mib: install.peak_mib.max(upgrade.peak_mib),
    }
}

pub fn wait() {
    let (few, many) = (upgrade(10), upgrade(1000));
    let (each_look, others) = (few.each_look as f64, few.others as f64);
    row("Requests for each look at a Fleet rollout to 10 clusters", [each_look], 0, "", Target::None);
    row("The same for 1,000 clusters", [many.each_look as f64], 0, "", Target::AtMost(each_look));
    row("The most in one look, for 1,000 clusters", [many.longest_look as f64], 0, "", Target::None);
    row("Other requests in that apply, for 10 clusters", [others], 0, "", Target::None);
    // The list of clusters has a second page.
    row("The same for 1,000 clusters", [many.others as f64], 0, "", Target::AtMost(others + 1.0));
    row("Peak memory for 10 clusters", [few.peak_mib], 1, "MiB", Target::None);
    row("Peak memory for 1,000 clusters", [many.peak_mib], 1, "MiB", Target::AtMost(32.0));
}
