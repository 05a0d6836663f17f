//! Layers of values are merged as real Helm merges `-f a -f b`.
#![cfg(unix)]

use std::fs;
use std::process::Command;

use fastrand::Rng;
use rancherapps::helm::layers;
use sandbox::Version;
use serde_json::{Map, Value, json};

const SEEDS: u64 = 6;
/// Each is a top-level key, so that one run of Helm tests them all.
const CASES_PER_SEED: usize = 100;
const EMPTY_TEXTS: [&str; 6] = ["", "\n", "# only a comment\n", "---\n", "{}", "null\n"];

/// Few keys, so that the layers often meet.
fn draw_map(rng: &mut Rng, depth: u8) -> Value {
    let keys: Vec<_> = ["a", "b", "c.d"].into_iter().filter(|_| rng.u8(..3) > 0).collect();
    keys.into_iter().map(|key| (key.to_owned(), draw_value(rng, depth))).collect::<Map<_, _>>().into()
}

fn draw_value(rng: &mut Rng, depth: u8) -> Value {
    let scalars = [json!(""), json!("text"), json!("007"), json!("two\nlines\n"), json!(0), json!(1.5), json!(false)];
    match rng.u8(..10) {
        0..5 if depth > 0 => draw_map(rng, depth - 1),
        5 if depth > 0 => (0..rng.u8(..3)).map(|_| draw_value(rng, depth - 1)).collect(),
        6 | 7 => Value::Null,
        _ => rng.choice(scalars).unwrap(),
    }
}

fn draw_text(rng: &mut Rng) -> String {
    let cases: Map<_, _> = (0..CASES_PER_SEED).map(|case| (format!("case{case}"), draw_value(rng, 3))).collect();
    match rng.u8(..3) {
        0 => json!(cases).to_string(),
        1 => serde_norway::to_string(&cases).unwrap(),
        _ => format!("\u{feff}{}", serde_norway::to_string(&cases).unwrap().replace('\n', "\r\n")),
    }
}

/// The values that the templates of a chart with `defaults` see.
fn rendered(version: Version, defaults: &str, files: &[String]) -> Value {
    let chart = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(chart.path().join(name), text).unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    write("Chart.yaml", "{apiVersion: v2, name: probe, version: 1.0.0}");
    write("templates/out.yaml", "# result: {{ toJson .Values }}\nkind: Probe");
    write("values.yaml", defaults);
    let mut helm = Command::new(sandbox::tools::helm(version));
    helm.args(["template", "."]).current_dir(&chart).env_clear().env("HOME", chart.path());
    for (index, text) in files.iter().enumerate() {
        write(&format!("{index}.txt"), text);
        helm.args(["-f", &format!("{index}.txt")]);
    }
    let output = helm.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    serde_json::from_str(text.lines().find_map(|line| line.strip_prefix("# result: ")).unwrap()).unwrap()
}

#[test]
fn a_chart_sees_the_same_values_from_the_layers_and_from_their_merge() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        // Without defaults every null shows; with them, it shows what each null removes.
        let defaults = if seed % 2 == 0 { String::new() } else { draw_text(rng) };
        let mut files: Vec<_> = (0..rng.u8(2..5)).map(|_| draw_text(rng)).collect();
        files.insert(rng.usize(..=files.len()), EMPTY_TEXTS[seed as usize % EMPTY_TEXTS.len()].to_owned());
        let merged = [layers::merge(files.iter().map(String::as_str)).unwrap()];
        for version in [Version::V2_9, Version::V2_15] {
            let (theirs, ours) = (rendered(version, &defaults, &files), rendered(version, &defaults, &merged));
            assert!(theirs.as_object().unwrap().len() > CASES_PER_SEED / 2, "the cases test too little");
            for case in (0..CASES_PER_SEED).map(|case| format!("case{case}")) {
                assert_eq!(ours.get(&case), theirs.get(&case), "seed {seed}, {case}, {version:?}");
            }
        }
    }
}
