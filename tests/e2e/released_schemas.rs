//! A configuration that a released version accepted must be accepted by every later one.
//!
//! Each folder under `tests/fixtures/` has a `schema.txt`. For a new release, run this with `RECORD_FIXTURES` set to
//! its binary. That writes the file where it is missing, and it is never changed again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use sandbox::{Cli, Workspace};
use serde_json::Value;

use crate::scene::PROVIDER;

const FLAGS: [&str; 5] = ["required", "optional", "computed", "sensitive", "write_only"];

/// An attribute, a block, or a whole resource.
#[derive(Debug, PartialEq)]
struct Entry {
    kind: String,
    flags: BTreeSet<String>,
}

/// By path, such as `resource.rancherapps_app.timeouts.create`.
#[derive(Debug, Default, PartialEq)]
struct Schema(BTreeMap<String, Entry>);

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

impl Schema {
    fn of_binary(binary: impl AsRef<Path>) -> Self {
        let tf = Workspace::new(Cli::Terraform, binary);
        let printed = tf.write("# rancherapps").run(&["providers", "schema", "-json"]).ok().text;
        let all: Value = serde_json::from_str(&printed).unwrap();
        let all = &all["provider_schemas"]["registry.terraform.io/rancherapps/rancherapps"];
        let mut schema = Self::default();
        schema.add("provider".to_owned(), &all["provider"]);
        for (key, prefix) in [
            ("resource_schemas", "resource"),
            ("data_source_schemas", "data"),
            ("list_resource_schemas", "list"),
            ("ephemeral_resource_schemas", "ephemeral"),
        ] {
            members(&all[key]).for_each(|(name, item)| schema.add(format!("{prefix}.{name}"), item));
        }
        for (name, function) in members(&all["functions"]) {
            let kind = format!("{}...->{}", function["variadic_parameter"]["type"], function["return_type"]);
            schema.0.insert(format!("function.{name}"), Entry { kind: kind.replace('"', ""), flags: BTreeSet::new() });
        }
        for (name, identity) in members(&all["resource_identity_schemas"]) {
            schema.add(format!("identity.{name}"), &serde_json::json!({"block": identity}));
        }
        schema
    }

    fn add(&mut self, path: String, item: &Value) {
        let nesting = |of: &Value| of["nesting_mode"].as_str().unwrap_or("top").to_owned();
        let (kind, inner) = match (item.get("block"), item.get("nested_type")) {
            (Some(block), _) => (format!("block({})", nesting(item)), block),
            (None, Some(nested)) => (format!("object({})", nesting(nested)), nested),
            (None, None) => (item["type"].to_string().replace('"', ""), &Value::Null),
        };
        for (name, member) in members(&inner["attributes"]).chain(members(&inner["block_types"])) {
            self.add(format!("{path}.{name}"), member);
        }
        let is_set = |flag: &&str| item[flag] == true || (*flag == "required" && item["min_items"].as_u64() > Some(0));
        self.0.insert(path, Entry { kind, flags: FLAGS.into_iter().filter(is_set).map(str::to_owned).collect() });
    }

    /// One line for each entry: its path, its kind and its flags.
    fn to_text(&self) -> String {
        let line = |(path, entry): (&String, &Entry)| {
            let words: Vec<_> = [path, &entry.kind].into_iter().chain(&entry.flags).map(String::as_str).collect();
            words.join(" ") + "\n"
        };
        self.0.iter().map(line).collect()
    }

    fn from_text(text: &str) -> Self {
        let entry = |line: &str| {
            let mut words = line.split_whitespace().map(str::to_owned);
            (words.next().unwrap(), Entry { kind: words.next().unwrap(), flags: words.collect() })
        };
        Self(text.lines().map(entry).collect())
    }

    /// What in this schema would break a configuration that was written for `released`.
    fn breaks(&self, released: &Self) -> Vec<String> {
        let changed = released.0.iter().filter_map(|(path, before)| Some((path, harm(before, self.0.get(path))?)));
        let is_new_in_old_block = |path: &str| {
            let parent = path.rsplit_once('.').map_or("", |(parent, _)| parent);
            !released.0.contains_key(path) && released.0.contains_key(parent)
        };
        let added = self.0.iter().filter(|(path, entry)| is_new_in_old_block(path) && entry.flags.contains("required"));
        let added = added.map(|(path, _)| (path, "is new and required"));
        changed.chain(added).map(|(path, what)| format!("{path} {what}")).collect()
    }
}

fn harm(before: &Entry, now: Option<&Entry>) -> Option<&'static str> {
    let Some(now) = now else { return Some("is gone") };
    let gains = |flag| !before.flags.contains(flag) && now.flags.contains(flag);
    let can_be_set = |entry: &Entry| entry.flags.contains("required") || entry.flags.contains("optional");
    if now.kind != before.kind {
        Some("has another type")
    } else if gains("required") {
        Some("has become required")
    } else if can_be_set(before) && !can_be_set(now) {
        Some("can no longer be set")
    } else if before.flags.contains("computed") && !now.flags.contains("computed") {
        Some("is no longer computed")
    } else if gains("sensitive") || gains("write_only") {
        Some("can no longer be used in an output")
    } else {
        None
    }
}

#[test]
fn nothing_in_a_released_schema_disappears_changes_its_type_or_becomes_required() {
    let current = Schema::of_binary(PROVIDER);
    let folders: Vec<_> = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")).unwrap().collect();
    assert!(!folders.is_empty());
    for file in folders.into_iter().map(|folder| folder.unwrap().path().join("schema.txt")) {
        if let Some(binary) = std::env::var_os("RECORD_FIXTURES").filter(|_| !file.exists()) {
            fs::write(&file, Schema::of_binary(binary).to_text()).unwrap();
        }
        let released = Schema::from_text(&fs::read_to_string(&file).unwrap());
        assert!(released.0.contains_key("resource.rancherapps_app.timeouts.create"), "{file:?}");
        assert_eq!(current.breaks(&released), Vec::<String>::new(), "{file:?}");
    }
}

#[test]
fn each_kind_of_break_is_told_from_a_harmless_change() {
    let breaks = |before: &str, now: &str| {
        let [before, now] = [before, now].map(|lines| Schema::from_text(&format!("app block(top)\n{lines}")));
        now.breaks(&before).join("; ")
    };
    for (before, now, expected) in [
        ("app.a string optional", "", "app.a is gone"),
        ("app.a [list,string] computed", "app.a [set,string] computed", "app.a has another type"),
        ("app.a string optional", "app.a string required", "app.a has become required"),
        ("app.a string optional computed", "app.a string computed", "app.a can no longer be set"),
        ("app.a string optional computed", "app.a string optional", "app.a is no longer computed"),
        ("app.a string computed", "app.a string computed sensitive", "app.a can no longer be used in an output"),
        ("", "app.a string required", "app.a is new and required"),
        ("app.a string required", "app.a string optional computed", ""),
        ("", "app.b object(list) optional\napp.b.kind string required", ""),
    ] {
        assert_eq!(breaks(before, now), expected);
    }
}

#[test]
fn the_fixture_of_this_version_has_every_resource_and_each_fixture_is_tested() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let read = |name| fs::read_to_string(fixtures.join(env!("CARGO_PKG_VERSION")).join(name)).unwrap();
    let (schema, state) = (Schema::from_text(&read("schema.txt")), read("state.json"));
    for kind in schema.0.keys().filter_map(|path| path.strip_prefix("resource.")).filter(|path| !path.contains('.')) {
        assert!(state.contains(&format!("\"type\": \"{kind}\"")), "{kind}");
    }
    for release in fs::read_dir(&fixtures).unwrap().map(|folder| folder.unwrap().file_name()) {
        assert!(include_str!("fixtures.rs").contains(&format!("destroyed({release:?})")), "{release:?}");
    }
}
