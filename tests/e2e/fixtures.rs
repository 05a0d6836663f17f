//! State written by each released version must load and plan empty in every later one.
//!
//! A release adds a folder under `tests/fixtures/` with a `main.tf`, runs this with `RECORD_FIXTURES=1` to write its
//! `state.json`, and never changes either again.

use std::fs;
use std::path::Path;

use sandbox::{Cli, Version};
use serde_json::Value;

use crate::scene::*;

/// Stands in the files for the chart repository's address, whose port differs from run to run.
const REPOSITORY: &str = "http://charts.example/stable";

#[test]
fn released_states_load_and_plan_empty() {
    let folders: Vec<_> = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")).unwrap().collect();
    assert!(!folders.is_empty());
    for folder in folders.into_iter().map(|entry| entry.unwrap().path()) {
        let scene = Scene::bare(Version::V2_15, Cli::Terraform);
        let url = scene.repo("stable").url();
        let config = fs::read_to_string(folder.join("main.tf")).unwrap().replace(REPOSITORY, &url);
        scene.converge(&config);
        if std::env::var_os("RECORD_FIXTURES").is_some() && !folder.join("state.json").exists() {
            let state = format!("{:#}\n", scene.tf.state()).replace(&url, REPOSITORY);
            fs::write(folder.join("state.json"), state.replace(&scene.url(), "https://rancher.example")).unwrap();
        }
        let state = fs::read_to_string(folder.join("state.json")).unwrap().replace(REPOSITORY, &url);
        for cli in Cli::ALL {
            let tf = scene.workspace(cli, PROVIDER);
            fs::write(tf.write(&config).dir().join("terraform.tfstate"), &state).unwrap();
            if cli == Cli::Tofu {
                tf.run(&[
                    "state",
                    "replace-provider",
                    "-auto-approve",
                    "registry.terraform.io/rancherapps/rancherapps",
                    "rancherapps/rancherapps",
                ])
                .ok();
            }
            tf.run(&["plan", "-detailed-exitcode", "-refresh=false"]).unchanged();
            tf.plan().unchanged();
            // No attribute is lost on the way in.
            tf.run(&["apply", "-auto-approve", "-refresh=false"]).ok();
            for resource in serde_json::from_str::<Value>(&state).unwrap()["resources"].as_array().unwrap() {
                let address = format!("{}.{}", resource["type"].as_str().unwrap(), resource["name"].as_str().unwrap());
                let loaded = tf.attributes(&address).unwrap();
                for (name, value) in resource["instances"][0]["attributes"].as_object().unwrap() {
                    assert_eq!(&loaded[name], value, "{address}.{name}");
                }
            }
        }
    }
}
