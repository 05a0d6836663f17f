//! Every version and constraint in one of Rancher's own chart indexes must parse.
//!
//! The index states no licence, so it is not in this repository: `CHART_INDEX` names a gzipped `index.yaml` of
//! github.com/rancher/charts, and the test runs as `cargo test --test real_index`.

use rancherapps::helm::constraint::{Constraint, Requirement};
use rancherapps::helm::index::Index;
use rancherapps::helm::version::Version;

#[test]
fn every_entry_parses_and_resolves() {
    let path = std::env::var("CHART_INDEX").expect("CHART_INDEX names an index.yaml.gz");
    let yaml = flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap());
    // Rancher serves the index as JSON.
    let index: Index = serde_json::from_value(serde_norway::from_reader(yaml).unwrap()).unwrap();
    let (mut versions, mut constraints) = (0, 0);
    for chart in index.names().flat_map(|name| index.versions(name)) {
        let version: Version = chart.version.parse().unwrap();
        // As a constraint, since the index's own spelling is found without parsing.
        let wanted: Requirement = format!("={}", chart.version).parse().unwrap();
        let found: Version = index.resolve(&chart.name, &wanted).unwrap().version.parse().unwrap();
        assert!(found.cmp(&version).is_eq() && (version.build.is_empty() || found.build == version.build), "{chart:?}");
        versions += 1;
        let rules = [
            chart.catalog_annotation("kube-version"),
            chart.catalog_annotation("rancher-version"),
            Some(&chart.kube_version),
        ];
        for rule in rules.into_iter().flatten().filter(|rule| !rule.is_empty()) {
            rule.parse::<Constraint>().unwrap();
            constraints += 1;
        }
        for crd_chart in chart.crd_charts() {
            assert!(!index.versions(&crd_chart.chart).is_empty(), "{crd_chart:?} of {}", chart.name);
        }
    }
    println!("{versions} versions and {constraints} constraints");
    assert!(versions > 100 && constraints > 100);
}
