//! Reading Terraform's values. Unknown values read as unset and raise no error; they are checked again at apply.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::ids::NameRule;
use crate::ownership::ANNOTATION_PREFIX;
use crate::plugin::{Report, headline};
use crate::redact::logins;

pub type Text = Value<String>;
pub type Flag = Value<bool>;
/// A float, so that `1.5` reaches our own check rather than failing to decode.
pub type Number = Value<f64>;
pub type Texts = Value<Vec<Text>>;
pub type TextMap = Value<BTreeMap<String, Text>>;

/// The trimmed text, unless it is null, unknown or blank.
pub fn text(value: &Text) -> Option<&str> {
    value.as_deref_option().map(str::trim).filter(|text| !text.is_empty())
}

/// Whether the text is known to be null or blank.
pub fn is_unset(value: &Text) -> bool {
    !value.is_unknown() && text(value).is_none()
}

/// The trimmed text, or the empty one.
pub fn string(value: &Text) -> String {
    text(value).unwrap_or_default().to_owned()
}

pub fn known(text: &str) -> Text {
    Value::Value(text.to_owned())
}

/// Null for the empty text.
pub fn non_empty(text: &str) -> Text {
    if text.is_empty() { Value::Null } else { known(text) }
}

pub fn is_on(flag: &Flag) -> bool {
    flag.contains(&true)
}

/// The entries whose values are known and not null.
pub fn entries(map: &TextMap) -> BTreeMap<String, String> {
    map.iter().flatten().filter_map(|(key, value)| Some((key.clone(), value.as_ref_option()?.clone()))).collect()
}

pub fn text_map(entries: impl IntoIterator<Item = (String, String)>) -> TextMap {
    Value::Value(entries.into_iter().map(|(key, value)| (key, Value::Value(value))).collect())
}

pub fn texts(items: impl IntoIterator<Item = String>) -> Texts {
    Value::Value(items.into_iter().map(Value::Value).collect())
}

pub fn has_unknowns(map: &TextMap) -> bool {
    map.is_unknown() || map.iter().flatten().any(|(_, value)| value.is_unknown())
}

/// Gives a value to what the plan left unknown. All else must stay as planned.
pub fn fill<T>(planned: &mut Value<T>, value: Value<T>) {
    if planned.is_unknown() {
        *planned = value;
    }
}

/// Plans the prior spelling when it means the same. Terraform allows that only if neither is null.
pub fn keep_spelling(planned: &mut Text, prior: &Text, same: bool) {
    if same && planned.is_value() && prior.is_value() {
        planned.clone_from(prior);
    }
}

/// For when an unknown argument decides whether the prior spelling stays. See `plugin::unknowns`.
pub fn leave_spelling_open(planned: &mut Text, prior: &Text) {
    if planned.is_value() && prior.is_value() && planned != prior {
        *planned = Value::Unknown;
    }
}

/// Plans labels or annotations, and tells whether they change.
///
/// After an import or a move the state also holds what others put there. Only the keys in `managed` were ever ours,
/// so only their absence from the configuration is a change.
pub fn plan_map(planned: &mut TextMap, prior: &TextMap, managed: &BTreeSet<String>) -> bool {
    let (wanted, present) = (entries(planned), entries(prior));
    let is_open = |key: &String| planned.iter().any(|map| map.get(key).is_some_and(Value::is_unknown));
    let is_dropped = |key: &String| present.contains_key(key) && !wanted.contains_key(key) && !is_open(key);
    if wanted.iter().any(|(key, value)| present.get(key) != Some(value)) || managed.iter().any(is_dropped) {
        return true;
    }
    let may_change = has_unknowns(planned);
    if may_change && could_become(planned, prior) {
        return true;
    }
    if prior.is_value() {
        // The unknown values decide whether the state keeps its other keys. See `plugin::unknowns`.
        *planned = if may_change { Value::Unknown } else { prior.clone() };
    }
    may_change
}

/// Whether the configuration has a key that is not recorded as the resource's own, as after an import or a move. Only
/// an update can record it, and without that record the key could never be removed.
pub fn has_unrecorded_key(config: &TextMap, managed: &BTreeSet<String>) -> bool {
    config.iter().flatten().any(|(key, value)| !value.is_null() && !managed.contains(key))
}

/// Whether filling in the unknown values of `planned` can give exactly `prior`.
fn could_become(planned: &TextMap, prior: &TextMap) -> bool {
    let (Value::Value(planned), Value::Value(prior)) = (planned, prior) else { return false };
    planned.keys().eq(prior.keys())
        && planned.values().zip(prior.values()).all(|(planned, prior)| planned.is_unknown() || planned == prior)
}

/// The planned labels or annotations without those that only the state has.
pub fn configured_in(planned: &TextMap, config: &TextMap) -> TextMap {
    let configured = entries(config);
    text_map(entries(planned).into_iter().filter(|(key, _)| configured.contains_key(key)))
}

/// The stored labels or annotations with their live values; keys that others added are left out.
pub fn refresh_map(stored: &TextMap, live: &BTreeMap<String, String>) -> TextMap {
    let refresh = |(key, value): (&String, &Text)| match value {
        Value::Null => Some((key.clone(), Value::Null)),
        // A login that was added outside Terraform shows as a missing entry.
        stored => {
            let may_show = |live: &&String| stored.as_ref_option() == Some(*live) || !logins::is_in(live);
            Some((key.clone(), known(live.get(key).filter(may_show)?)))
        }
    };
    stored.as_ref().map(|map| map.iter().filter_map(refresh).collect())
}

/// Checks on arguments. Each reports under the attribute's name, and returns the value if it is usable.
pub trait Check {
    fn valid<T>(&mut self, attribute: &str, result: Result<T, impl Display>) -> Option<T>;

    /// Parses a text that is set.
    fn parsed<'a, T, E: Display>(
        &mut self,
        attribute: &str,
        value: &'a Text,
        parse: impl FnOnce(&'a str) -> Result<T, E>,
    ) -> Option<T> {
        self.valid(attribute, parse(text(value)?))
    }

    /// A required text must not be blank, or padded.
    fn word(&mut self, attribute: &str, value: &Text) -> String {
        let sound = value.iter().all(|text| !text.is_empty() && text.trim() == text);
        self.valid(attribute, if sound { Ok(()) } else { Err("it must not be empty, or start or end with a space") });
        string(value)
    }

    fn name(&mut self, attribute: &str, value: &Text, rule: NameRule) -> String {
        value.iter().for_each(|name| self.valid(attribute, rule.check(name)).unwrap_or_default());
        string(value)
    }

    fn whole(&mut self, attribute: &str, value: &Number, least: i32) -> Option<i64> {
        let number = value.as_option()?;
        let sound = number.fract() == 0.0 && (f64::from(least)..=f64::from(i32::MAX)).contains(&number);
        let wrong = || format!("{number} is not a whole number from {least} to {}", i32::MAX);
        self.valid(attribute, if sound { Ok(number as i64) } else { Err(wrong()) })
    }

    /// The keys of labels or annotations must not be those with which the provider marks an object.
    fn own_keys(&mut self, attribute: &str, map: &TextMap) {
        for key in entries(map).keys().filter(|key| key.starts_with(ANNOTATION_PREFIX)) {
            self.refuse(attribute, format!("{key:?} has a prefix that the provider keeps for itself; rename the key"));
        }
    }

    fn refuse(&mut self, attribute: &str, why: impl Display) {
        self.valid::<()>(attribute, Err(why));
    }
}

impl Check for Diagnostics {
    fn valid<T>(&mut self, attribute: &str, result: Result<T, impl Display>) -> Option<T> {
        result
            .map_err(|why| self.fail(headline!("Invalid {attribute}").on(attribute), format!("`{attribute}`: {why}.")))
            .ok()
    }
}

/// `value`, unless a check has failed.
pub fn unless_errors<T>(diags: &Diagnostics, value: T) -> Option<T> {
    diags.errors.is_empty().then_some(value)
}
