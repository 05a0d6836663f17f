//! The schema check agrees with Helm, and values that the chart's authors wrote get no hint of a typo.

use std::path::Path;
use std::process::Command;

use rancherapps::helm::archive::Archive;
use rancherapps::helm::coalesce::Enabled;
use rancherapps::helm::schema::{self, HelmMajor};
use rancherapps::helm::{typos, yaml};
use sandbox::{Version, tools};
use serde_json::json;

/// How many keys of each schema are given a wrong value.
const MISTAKES: usize = 6;

struct Case {
    name: String,
    values: String,
}

/// The chart's own `values.yaml`, and each file in its `ci/` folder.
fn by_its_authors(chart: &Archive) -> Vec<Case> {
    let is_values = |path: &str| path == "values.yaml" || (path.starts_with("ci/") && path.ends_with(".yaml"));
    let files = chart.files.iter().filter(|(path, _)| is_values(path));
    files.map(|(path, text)| Case { name: path.clone(), values: String::from_utf8_lossy(text).into_owned() }).collect()
}

fn mistakes(chart: &Archive) -> Vec<Case> {
    if !chart.files.contains_key(schema::FILE) {
        return Vec::new();
    }
    let defaults = chart.default_values().unwrap();
    let keys = fastrand::Rng::with_seed(1).choose_multiple(defaults.members().keys(), MISTAKES);
    let wrong = [json!("text"), json!({"noSuchKey": 1}), json!(null)];
    let given = keys.iter().flat_map(|key| wrong.iter().map(move |value| json!({*key: value})));
    let injected = json!({"global": {"cattle": {"clusterId": "local"}, "systemDefaultRegistry": ""}});
    let all = given.chain([json!({"noSuchKey": 1}), injected]);
    all.map(|values| Case { name: values.to_string(), values: values.to_string() }).collect()
}

fn helm_refuses(rancher: Version, chart: &Path, values: &str) -> bool {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("values.yaml");
    std::fs::write(&file, values).unwrap();
    let mut helm = Command::new(tools::helm(rancher));
    helm.args(["template", "--kube-version", tools::KUBERNETES_VERSION, "--values"]).arg(file).arg(chart);
    let output = helm.env_clear().env("HOME", home.path()).output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    let is_refused = error.contains("values don't meet the specifications");
    // Templates are rendered after the check, so their errors are a verdict too.
    assert!(output.status.success() || is_refused || error.contains("/templates/"), "{}: {error}", chart.display());
    is_refused
}

/// Not `helm package`, which may leave the `ci/` folder out.
fn packed(chart: &Path) -> Vec<u8> {
    if chart.is_file() {
        return std::fs::read(chart).unwrap();
    }
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none()));
    archive.append_dir_all("chart", chart).unwrap();
    archive.into_inner().unwrap().finish().unwrap()
}

#[test]
fn the_checks_of_values_agree_with_helm() {
    let (mut disagreements, mut judged, mut refused) = (Vec::new(), 0, 0);
    for path in crate::charts() {
        let archive = Archive::unpack(&packed(&path)).unwrap();
        for Case { name, values } in by_its_authors(&archive) {
            let given = yaml::parse(&values).unwrap();
            let hints = typos::find(&Enabled::of(&archive, &given).unwrap(), &given);
            disagreements.extend(hints.iter().map(|hint| format!("{}, {name}: {hint}", path.display())));
        }
        for Case { name, values } in by_its_authors(&archive).into_iter().chain(mistakes(&archive)) {
            let given = yaml::parse(&values).unwrap();
            let chart = Enabled::of(&archive, &given).unwrap();
            for (rancher, helm) in [(Version::V2_9, HelmMajor::Three), (Version::V2_15, HelmMajor::Four)] {
                let (verdict, is_refused) =
                    (schema::check(&chart, &given, helm), helm_refuses(rancher, &path, &values));
                if verdict.unusable.is_some() || verdict.violations.is_empty() == is_refused {
                    disagreements.push(format!("{}, {name}, Helm {helm:?}: {verdict:?}", path.display()));
                }
                judged += 1;
                refused += usize::from(is_refused);
            }
        }
    }
    println!("{judged} verdicts, of which Helm refused {refused}");
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(refused > 0, "REAL_CHARTS holds no chart with a schema");
}
