//! Values and constraints are read as real Helm reads them.
#![cfg(unix)]

use std::process::Command;

use rancherapps::helm::constraint::Constraint;
use rancherapps::helm::values::Values;
use rancherapps::helm::yaml;
use sandbox::Version;
use serde_json::{Value, json};

/// Renders `expression` as JSON with `values`; `None` if Helm refuses.
fn helm(version: Version, expression: &str, values: &str) -> Option<Value> {
    let chart = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(chart.path().join(name), text).unwrap();
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    write("Chart.yaml", "{apiVersion: v2, name: probe, version: 1.0.0}");
    write("templates/out.yaml", &format!("# result: {expression}\nkind: Probe"));
    write("given.txt", values);
    let mut command = Command::new(sandbox::tools::helm(version));
    command.args(["template", ".", "--values", "given.txt"]).current_dir(&chart).env_clear().env("HOME", chart.path());
    let output = command.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    output
        .status
        .success()
        .then(|| serde_json::from_str(text.split_once("# result: ").unwrap().1.lines().next().unwrap()).unwrap())
}

const SCALARS: &str = "y Y yes Yes YES yEs n NO on Off OFF oN true True tRUE ~ null Null NULL nULL 0 -0 +12 0755 0o755 089 0x1F \
     -0x1f 0X1F 0b101 -0b11 1_000 1__0 _1 0_7 1e3 1E-2 1e400 1.10 1. .5 -.5 +.5e1 . 1.2.3 0x 0o8 12e 9007199254740993 \
     18446744073709551615 123456789012345678901234567890 -9223372036854775809 2026-01-02 2026-01-02T03:04:05Z 1:30 inf nan \
     -inf Infinity 1,000 +- '1' \"yes\" = a#b http://a:1/b";

#[test]
fn values_mean_what_they_mean_to_helm() {
    let listed = |pattern: &str| SCALARS.split(' ').map(|scalar| pattern.replace('@', scalar)).collect::<String>();
    let (as_values, as_keys) = (format!("list:\n{}", listed("- @\n")), format!("list:\n{}", listed("- @: 1\n")));
    let as_keys: String = as_keys
        .lines()
        .filter(|line| !["- ~", "- null", "- Null", "- NULL", "- 184"].iter().any(|key| line.starts_with(key)))
        .map(|line| format!("{line}\n"))
        .collect();
    let documents = [
        &as_values,
        &as_keys,
        "",
        "\n \n",
        "# only\n# comments",
        "---\n",
        "---\na: 1\n...\n",
        "a: 1\n---\n",
        "    a:\n      b: 1\n    c: 2\n",
        "\u{feff}a: 1\r\nb: |\r\n  one\r\n  two\r\n",
        "a: 1\rb: 2\r",
        "{\"a\": {\"b\": [1, 2.50, \"\\u00e9\"]}}",
        "{\n\t\"a\": {\n\t\t\"b\": 1\n\t}\n}\n",
        "a: [\n1,\n2\n]\n",
        "a:\t1\nb: c\t# note\nd: 1   \n",
        "a: \u{201c}smart\u{201d}\nb:\u{a0}c: 1",
        "a: 1\na: {b: 2}\nc: {d: 1}\nc: {e: 2}",
        "base: &b {x: 1, z: 1}\nother: &o {x: 2, w: 2}\nbefore: {x: 0, <<: *b}\nafter: {<<: *b, x: 0}\nlist: {<<: [*b, *o]}",
        "a: &k key\n*k : 1\n\"<<\": 2",
        "a: !!str 1\nb: !!int \"2\"\nc: !!float 3\nd: !!binary aGk=\ne: !custom 4\nf: !!bool yes",
        "a: >-\n  folded\n  text\n\n  more\nb: |+\n  kept\n\nc: \"tab\\tbed\"\nd: plain\n  continued",
        "a: {}\nb: []\nc: ''\nd: [{e: ~}]",
        "a: \"x\"# note\né: 'y'# note\nc: [1]# note\nd: {e: 1}#\n",
        // Refused by both.
        "a:\n\tb: 1",
        "- a",
        "just text",
        "a: .inf",
        "a: .NaN",
        "~: 1",
        "[a]: 1",
        "a: *missing",
        "a: b: c",
        "a: \"open",
        "a: {<<: 1}",
        "a: !!int x",
    ];
    let mut disagreements = Vec::new();
    for version in [Version::V2_9, Version::V2_15] {
        for text in documents {
            let theirs =
                helm(version, "{{ toJson .Values }}", text).map(|json| serde_json::from_value::<Values>(json).unwrap());
            let ours = yaml::parse(text).ok();
            // What we write for a drifted state must mean the same to Helm.
            let written = ours.as_ref().and_then(|ours| helm(version, "{{ toJson .Values }}", &yaml::to_text(ours)));
            if ours != theirs || ours != written.map(|json| serde_json::from_value(json).unwrap()) {
                disagreements.push(format!("{version:?} {text:?}\n  ours: {}\n  Helm: {}", json!(ours), json!(theirs)));
            }
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));

    // Helm 4 adds a line break to the end of a file. We side with Helm 3 and rancher2.
    let unended = "a: |\n  no final line break";
    assert_eq!(Some(json!(yaml::parse(unended).unwrap())), helm(Version::V2_9, "{{ toJson .Values }}", unended));

    // Helm 3 reads only the first document, and so drops these values without a word.
    let after_a_header = "---\n# header\n---\na: 1\n";
    let theirs = helm(Version::V2_15, "{{ toJson .Values }}", after_a_header);
    assert_eq!(Some(json!(yaml::parse(after_a_header).unwrap())), theirs);
}

/// Rancher hands the values to Helm as JSON.
#[test]
fn values_are_refused_exactly_if_helm_would_not_get_them_back_from_json() {
    let texts = ["\u{1}", "\u{7f}", "a\u{85}b", "\u{9f}", "\u{a0}", "\u{feff}", "\u{fffd}", "\u{ffff}", "😀"];
    let keys = [1022, 1023].map(|length| json!({"k".repeat(length): 1}));
    for sent in texts.map(|text| json!({"a": text})).into_iter().chain(keys) {
        let arrives =
            helm(Version::V2_15, "{{ toJson .Values | b64enc | quote }}", &sent.to_string()).is_some_and(|got| {
                let got = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, got.as_str().unwrap()).unwrap();
                serde_json::from_slice::<Value>(&got).unwrap() == sent
            });
        let typed = yaml::to_text(&serde_json::from_value(sent).unwrap());
        assert_eq!(yaml::parse_for_sending(&typed).is_ok(), arrives, "{typed}");
    }
}

#[test]
fn constraints_admit_what_helms_admit() {
    let bounds = [
        "1",
        "1.2",
        "1.2.3",
        "v1.2.3",
        "1.x",
        "1.2.*",
        "0.2",
        "0.2.3",
        "0.0.3",
        "0",
        "0.0",
        "1.2.3-0",
        "1.2.3-rc.2",
        "1.2.3+up9",
    ];
    let operators = ["", "=", "!=", ">", ">= ", "=>", "<", "<=", "~", "~>", "^"];
    let mut constraints: Vec<_> =
        operators.iter().flat_map(|operator| bounds.map(|bound| format!("{operator}{bound}"))).collect();
    let compound =
        ["*", ">= 1.2.0-0 < 1.31.0-0", ">=1.2, <1.3", "1.2 - 1.30", "< 1 || > 1.2", ">= v1.2.0-0, < 2", ">=v1.2.0-r0"];
    constraints.extend(compound.map(String::from));
    let versions = "0.0.0 0.0.3 0.0.4 0.2.3 0.2.9 0.3.0 1.0.0 1.2.0 1.2.3-rc.1 1.2.3-rc.10 1.2.3 1.2.3+up1 1.2.4 1.3.0 v1.30.4-eks-1 \
         v1.30.4+k3s1 1.31.0 2.0.0";
    let versions: Vec<_> = versions.split(' ').collect();
    let table =
        "[{{ range $c := .Values.c }}[{{ range $v := $.Values.v }}{{ semverCompare $c $v }},{{ end }}0],{{ end }}0]";
    let theirs = helm(Version::V2_15, table, &json!({"c": constraints, "v": versions}).to_string()).unwrap();
    let mut disagreements = Vec::new();
    for (row, constraint) in constraints.iter().enumerate() {
        for (column, version) in versions.iter().enumerate() {
            if theirs[row][column] != constraint.parse::<Constraint>().unwrap().admits(&version.parse().unwrap()) {
                disagreements.push(format!("{constraint:?} on {version}: Helm says {}", theirs[row][column]));
            }
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
