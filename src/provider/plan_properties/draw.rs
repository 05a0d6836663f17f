//! Random configurations and states for a schema.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use fastrand::Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tf_provider::schema::{Attribute, AttributeConstraint, AttributeType, Block, NestedBlock};
use tf_provider::value::Value;

use crate::plugin::unknowns::{Dynamic, Known, Members};

const KEYS: [&str; 2] = ["team", "tier"];

static CA_BUNDLES: LazyLock<[&str; 2]> = LazyLock::new(|| {
    let certificate = rcgen::generate_simple_self_signed(["one.example".to_owned()]).unwrap().cert;
    ["", certificate.pem().leak()]
});

/// Few values, so that they often meet, and several spellings of each.
fn samples(name: &str) -> &'static [&'static str] {
    match name {
        "cluster_id" => &["c-one", "c-two"],
        "name" | "namespace" | "release_name" | "release_namespace" | "repo_name" | "chart_name" => &["web", "api"],
        "chart_version" => &["1.0.0", "1.0.0", "~1.0.0", "1.0", " 1.0.0", "2.0.0", ""],
        "resolved_version" => &["1.0.0"],
        "deletion_policy" => &["keep_data", "delete", "abandon", ""],
        "status" => &["deployed", "deployed", "deployed", "failed"],
        "project_id" => &["p-one", "c-one:p-one", "p-two", ""],
        "values" | "sensitive_values" | "values_wo" => &["key: drawn-one", "{key: drawn-one}", "key: drawn-two", ""],
        "url" | "git_repo" => &["https://one.example", "https://one.example ", "https://two.example", ""],
        "repo_url" => &["https://one.example", "oci://two.example/charts"],
        "workspace" | "target_namespace" | "cluster_labels" | "cluster_group" => &["one", "two"],
        "extra_spec" => &["paused: true", "{paused: true}", "namespace: web", ""],
        "ca_bundle" => &*CA_BUNDLES,
        "ssh_private_key_wo" | "ssh_known_hosts" => &[""],
        "password_wo" => &["drawn-one", "drawn-two", ""],
        "yaml" => &[
            "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {a: b}}",
            "{apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {a: c}}",
            "{apiVersion: v1, kind: Pod, metadata: {name: a}}",
            "{kind: Pod, apiVersion: v1, metadata: {name: 'a'}}",
            "{apiVersion: v1, kind: Namespace, metadata: {name: a}}",
            "",
        ],
        "yaml_wo" => &["{apiVersion: v1, kind: Secret, metadata: {name: a}, type: b}", ""],
        "secret_namespace" | "namespace_labels" => &["one", "two", ""],
        "chart_path" => &["one", "two"],
        "patch" => &["a: b", "{a: b}", "a: c"],
        "fail_after" | "create" | "update" | "delete" => &["5m", "300s"],
        "api_resources" => &["apps/v1"],
        "apps" | "deployments" => &["shop/web"],
        "kind" => &["Deployment"],
        "paths" => &["/spec/replicas"],
        "operator" => &["Exists"],
        "effect" => &["NoSchedule"],
        _ => &["one", "one ", "two", ""],
    }
}

fn value(rng: &mut Rng, name: &str, kind: &AttributeType) -> Dynamic {
    Value::Value(match kind {
        AttributeType::String => Known::Text(rng.choice(samples(name)).unwrap().to_string()),
        AttributeType::Number => Known::Number(rng.u8(1..3).into()),
        AttributeType::Bool => Known::Bool(rng.bool()),
        AttributeType::List(item) => Known::List((0..rng.u8(..3)).map(|_| value(rng, name, item)).collect()),
        AttributeType::AttributeList(members) => {
            Known::List((0..rng.u8(..3)).map(|_| Value::Value(Known::Map(arguments(rng, members)))).collect())
        }
        AttributeType::Map(item) => {
            let keys = &KEYS[..rng.usize(..=KEYS.len())];
            let mut element = || if rng.u8(..8) == 0 { Value::Null } else { value(rng, name, item) };
            Known::Map(keys.iter().map(|key| (key.to_string(), element())).collect())
        }
        other => panic!("{name}: add a way to draw {other:?}"),
    })
}

/// A schema's members in a fixed order, so that a seed always draws the same case.
fn sorted<T>(members: &HashMap<String, T>) -> BTreeMap<&String, &T> {
    members.iter().collect()
}

fn arguments(rng: &mut Rng, attributes: &HashMap<String, Attribute>) -> Members {
    let argument = |(name, attribute): (&String, &Attribute)| {
        let is_set = match attribute.constraint {
            AttributeConstraint::Required => true,
            AttributeConstraint::Computed => false,
            AttributeConstraint::Optional | AttributeConstraint::OptionalComputed => rng.bool(),
        };
        (name.clone(), if is_set { value(rng, name, &attribute.attr_type) } else { Value::Null })
    };
    sorted(attributes).into_iter().map(argument).collect()
}

pub fn config(rng: &mut Rng, block: &Block) -> Members {
    let mut members = arguments(rng, &block.attributes);
    // An app's chart has exactly one source.
    if members.contains_key("chart_path") {
        let (set, unset): (&[_], _) = match rng.u8(..5) {
            0 => (&["chart_path"], "repo_name"),
            _ => (&["repo_name", "chart_name"], "chart_path"),
        };
        members.extend(set.iter().map(|name| (name.to_string(), value(rng, name, &AttributeType::String))));
        members.insert(unset.to_owned(), Value::Null);
    }
    for (name, nested) in sorted(&block.blocks) {
        let NestedBlock::Single(inner) = nested else { panic!("{name}: add a way to draw this kind of block") };
        members.insert(name.clone(), rng.bool().then(|| Known::Map(config(rng, inner))).into());
    }
    members
}

fn is_argument(block: &Block, name: &str) -> bool {
    block.attributes.get(name).is_none_or(|attribute| !matches!(attribute.constraint, AttributeConstraint::Computed))
}

/// Up to `most` of the arguments' names. Texts and maps come more often, because they have spellings.
fn some_arguments(rng: &mut Rng, block: &Block, config: &Members, most: u8) -> Vec<String> {
    let weight = |name: &String| match block.attributes.get(name).map(|attribute| &attribute.attr_type) {
        _ if !is_argument(block, name) => 0,
        Some(AttributeType::String | AttributeType::Map(_)) => 4,
        _ => 1,
    };
    let names: Vec<_> = config.keys().flat_map(|name| std::iter::repeat_n(name, weight(name))).collect();
    (0..rng.u8(1..=most)).map(|_| names[rng.usize(..names.len())].clone()).collect()
}

/// `earlier` with a few arguments drawn again.
pub fn edited(rng: &mut Rng, block: &Block, mut earlier: Members) -> Members {
    let other = config(rng, block);
    for name in some_arguments(rng, block, &earlier, 3).into_iter().skip(1) {
        earlier.insert(name.clone(), other[&name].clone());
    }
    earlier
}

/// `config` with some arguments unknown, wholly or in part. Usually they are few, since one is enough to plan a change.
pub fn partly_unknown(rng: &mut Rng, block: &Block, mut config: Members) -> Members {
    let most = if rng.u8(..5) == 0 { 30 } else { 3 };
    for name in some_arguments(rng, block, &config, most) {
        config.entry(name).and_modify(|value| hide(rng, value));
    }
    config
}

fn hide(rng: &mut Rng, value: &mut Dynamic) {
    let parts: Vec<_> = match value {
        Value::Value(Known::List(items)) => items.iter_mut().collect(),
        Value::Value(Known::Map(members)) => members.values_mut().collect(),
        _ => Vec::new(),
    };
    match rng.choice(parts).filter(|_| rng.u8(..4) > 0) {
        Some(part) => hide(rng, part),
        None => *value = Value::Unknown,
    }
}

/// A plan as its apply completes it.
pub fn filled(rng: &mut Rng, block: &Block, mut planned: Members) -> Members {
    for (name, unknown) in planned.iter_mut().filter(|(_, value)| value.is_unknown()) {
        *unknown = value(rng, name, &block.attributes[name].attr_type);
    }
    // A manifest's plan leaves the namespaces of its new objects unknown.
    if let Some(Value::Value(Known::List(objects))) = planned.get_mut("objects") {
        for object in objects {
            let Value::Value(Known::Map(members)) = object else { continue };
            for (name, unknown) in members.iter_mut().filter(|(_, value)| value.is_unknown()) {
                *unknown = if rng.bool() { value(rng, name, &AttributeType::String) } else { Value::Null };
            }
        }
    }
    planned
}

/// `state` as it is read from an object that was there before: with others' keys in its maps, and other spellings.
pub fn as_found(rng: &mut Rng, block: &Block, mut state: Members) -> Members {
    for (name, attribute) in sorted(&block.attributes) {
        let stored = state.entry(name.clone()).or_default();
        let is_defaulted = matches!(attribute.constraint, AttributeConstraint::OptionalComputed);
        match (&attribute.attr_type, stored) {
            (AttributeType::Map(item), Value::Value(Known::Map(entries))) => {
                entries.retain(|_, value| value.is_value());
                entries.insert("added-by-others".to_owned(), value(rng, name, item));
            }
            (kind, stored) if is_defaulted && *kind == AttributeType::String && rng.bool() => {
                *stored = value(rng, name, kind);
            }
            _ => {}
        }
    }
    state
}

/// Private state has no schema, so its fields are drawn by their default values and names.
pub fn private<P: Default + Serialize + DeserializeOwned>(rng: &mut Rng) -> P {
    let mut private = json!(P::default());
    for (name, field) in private.as_object_mut().into_iter().flatten() {
        if field.is_boolean() {
            *field = json!(rng.u8(..3) == 0);
        } else if name.ends_with("_keys") {
            *field = json!(KEYS[..rng.usize(..=KEYS.len())]);
        } else if name.starts_with("fixed_") {
            *field = json!((rng.u8(..4) == 0).then_some("web"));
        }
    }
    serde_json::from_value(private).unwrap()
}
