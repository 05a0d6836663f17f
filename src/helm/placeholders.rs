//! Texts that stand in the state for a live value, or a key, which must not be shown.
//!
//! They come back as configuration, through `ignore_changes` or generated configuration, and then mean "whatever is
//! installed at this key".

use serde_json::Value;

use super::values::{KeyPath, KeyPaths, Values};
use crate::redact::logins;

/// For a value that a refresh found to differ. The next apply removes or restores it.
pub const WITHHELD: &str = "(changed outside Terraform)";
/// For a value that was there before an import or a move. It never counts as drift.
pub const KEPT: &str = "(kept as installed)";
/// For the keys of secret values that the chart does not define. A key that the user made up may be the secret.
const HIDDEN_KEY: &str = "(hidden key)";

/// A number with more digits could be a PIN.
const SMALL_NUMBERS: f64 = 1000.0;

pub fn is_placeholder(value: &Value) -> bool {
    *value == WITHHELD || *value == KEPT
}

fn paths_where(values: &Values, is_wanted: impl Fn(&Value) -> bool) -> KeyPaths {
    values.leaves().into_iter().filter(|(_, value)| is_wanted(value)).map(|(path, _)| path).collect()
}

pub fn kept_paths(values: &Values) -> KeyPaths {
    paths_where(values, |value| *value == KEPT)
}

pub fn all_paths(values: &Values) -> KeyPaths {
    paths_where(values, is_placeholder)
}

/// A key's name says too little: a password can be inside any text, such as an address.
pub fn could_be_secret(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) => false,
        Value::Number(number) => number.as_f64().is_none_or(|number| number.abs() >= SMALL_NUMBERS),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => items.iter().any(could_be_secret),
        Value::Object(members) => members.values().any(could_be_secret),
    }
}

pub fn kept_where(values: &Values, must_hide: impl Fn(&KeyPath, &Value) -> bool) -> Values {
    let mut shown = values.clone();
    for (path, _) in values.leaves().into_iter().filter(|(path, value)| must_hide(path, value)) {
        shown.set(&path, KEPT.into());
    }
    shown
}

/// Values from another tool, with [`KEPT`] at the `secret` paths and in place of all else that could be secret.
pub fn hide_possible_secrets(values: &Values, secret: &KeyPaths) -> Values {
    kept_where(values, |path, value| path.overlaps(secret) || could_be_secret(value))
}

/// What a refresh shows for a `live` value that differs from the `stored` one.
pub fn drifted(stored: &Value, live: &Value) -> Value {
    if *stored == WITHHELD || logins::is_in(&live.to_string()) { WITHHELD.into() } else { live.clone() }
}

/// `values` with the `live` value for each placeholder, and without those that have none.
pub fn resolved(values: &Values, live: &Values) -> Values {
    let mut resolved = values.clone();
    for path in all_paths(values) {
        match live.get(&path) {
            Some(value) => resolved.set(&path, value.clone()),
            None => resolved.remove(&path),
        }
    }
    resolved
}

/// The paths that are to keep a value which `live` does not have.
pub fn nothing_to_keep(values: &Values, live: &Values) -> KeyPaths {
    kept_paths(values).into_iter().filter(|path| live.get(path).is_none()).collect()
}

/// Tells which keys of a release may be named.
pub struct SecretKeys<'a> {
    pub secret: &'a KeyPaths,
    /// The chart's default values.
    pub defaults: &'a Values,
}

impl SecretKeys<'_> {
    /// `path`, as far as the chart defines it if it is secret.
    pub fn shown(&self, path: &KeyPath) -> KeyPath {
        if !path.overlaps(self.secret) {
            return path.clone();
        }
        let mut shown = KeyPath::default();
        for key in &path.0 {
            if self.defaults.get(&shown.child(key)).is_none() {
                return shown.child(HIDDEN_KEY);
            }
            shown = shown.child(key);
        }
        shown
    }

    /// `values` without the keys that may not be named, unless they are `known` already.
    pub fn hide(&self, values: &Values, known: &Values) -> Values {
        let mut hidden = Values::default();
        for (path, value) in values.leaves() {
            let shown = if known.get(&path).is_some() { path } else { self.shown(&path) };
            if hidden.get(&shown).is_none() {
                hidden.set(&shown, value.clone());
            }
        }
        hidden
    }
}

/// `values` with each kept [`HIDDEN_KEY`] replaced by the `secret` paths beside it that `live` has and `values` lack.
pub fn with_hidden_keys(values: &Values, secret: &KeyPaths, live: &Values) -> Values {
    let (given, mut named) = (values.data_paths(), values.clone());
    for hidden in kept_paths(values) {
        let Some((_, parent)) = hidden.0.split_last().filter(|(key, _)| *key == HIDDEN_KEY) else { continue };
        for path in secret.iter().filter(|path| path.0.starts_with(parent) && live.get(path).is_some()) {
            named.remove(&hidden);
            if !path.overlaps(&given) {
                named.set(path, KEPT.into());
            }
        }
    }
    named
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::yaml::parse;

    #[test]
    fn a_key_that_the_chart_does_not_define_is_hidden_and_still_kept() {
        let live = parse("{tokens: {hush: a, mine: b}, password: c, quiet: {deep: d}}").unwrap();
        let secret = ["tokens.hush", "password", "quiet.deep"].map(KeyPath::dotted).into();
        let keys = SecretKeys { secret: &secret, defaults: &parse("{tokens: {}, password: ''}").unwrap() };
        let shown = keys.hide(&kept_where(&live, |path, _| secret.contains(path)), &Values::default());
        let expected = "{tokens: {(hidden key): ?, mine: b}, password: ?, (hidden key): ?}".replace('?', KEPT);
        assert_eq!(shown, parse(&expected).unwrap());
        assert_eq!(resolved(&with_hidden_keys(&shown, &secret, &live), &live), live);
        let gone = Values::default();
        assert_eq!(nothing_to_keep(&with_hidden_keys(&shown, &secret, &gone), &gone).len(), 3);
    }
}
