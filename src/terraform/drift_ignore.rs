//! The `drift_ignore` argument.

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::input::{Check, Text, Texts, text};
use super::schema::{Declare, attributes, optional, required};
use crate::kube::drift::IgnoreRule;
use crate::kube::pointer::is_pointer;

const NAME: &str = "drift_ignore";

pub type DriftIgnore = Value<Vec<Value<Rule>>>;

attributes! {
    #[derive(Debug)]
    pub struct Rule {
        kind: Text = required("The kind of the object, such as `Deployment`."),
        name: Text = optional("The name of the object. Without it, the entry applies to every object of the kind."),
        paths: Texts = optional(
            "The fields to ignore, as JSON pointers such as `/spec/replicas`. Without them, the whole object is \
             ignored.",
        ),
    }
}

pub fn declaration() -> Declare<Vec<Value<Rule>>> {
    optional("Objects and fields that are neither reported as drift nor restored.")
}

pub fn rules(diags: &mut Diagnostics, argument: &DriftIgnore) -> Vec<IgnoreRule> {
    argument.iter().flatten().flatten().map(|rule| check(diags, rule)).collect()
}

fn check(diags: &mut Diagnostics, rule: &Rule) -> IgnoreRule {
    let kind = text(&rule.kind).unwrap_or_default();
    let is_kind = !kind.is_empty() && kind.chars().all(|character| character.is_ascii_alphanumeric());
    if !is_kind && !rule.kind.is_unknown() {
        diags.refuse(NAME, format!("{kind:?} is not a kind; write it without its API group, such as \"Deployment\""));
    }
    let mut paths = Vec::new();
    for path in rule.paths.iter().flatten().filter(|path| !path.is_unknown()) {
        match text(path).unwrap_or_default() {
            pointer if is_pointer(pointer) => paths.push(pointer.to_owned()),
            other => diags.refuse(
                NAME,
                format!("{other:?} is not a JSON pointer such as \"/spec/replicas\"; write a `/` inside a key as `~1`"),
            ),
        }
    }
    IgnoreRule { kind: kind.to_owned(), name: text(&rule.name).map(str::to_owned), paths }
}
