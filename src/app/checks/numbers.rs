//! Large numbers in a release that another tool has made.
//!
//! Helm reads a number from `--set` as an integer, and one from a values text as a float. A template prints a float of
//! a million or more as `1e+06`. A record does not say which kind a number was.

use serde_json::Value;

use super::Check;
use crate::app::release::marks;
use crate::helm::placeholders::SecretKeys;
use crate::helm::values::{KeyPaths, Values};
use crate::plugin::{headline, list};
use crate::rancher::releases::Revision;

const PRINTED_WITH_EXPONENT: u64 = 1_000_000;

fn has_large_number(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_large_number),
        Value::Object(members) => members.values().any(has_large_number),
        _ => value.as_i64().is_some_and(|number| number.unsigned_abs() >= PRINTED_WITH_EXPONENT),
    }
}

fn at_risk(values: &Values) -> KeyPaths {
    values.leaves().into_iter().filter(|(_, value)| has_large_number(value)).map(|(path, _)| path).collect()
}

impl Check<'_> {
    /// `newest` is the revision that the apply will upgrade.
    pub(super) fn large_numbers(&mut self, newest: &Revision, values: &Values, keys: &SecretKeys) {
        let is_from_helm_itself = marks::get(newest, marks::REQUEST).is_none() && newest.repo().is_none();
        let paths = at_risk(values);
        if is_from_helm_itself && !paths.is_empty() {
            let detail = format!(
                "These values are numbers of a million or more:\n{}\n\nIf the release got them through `set`, this \
                 upgrade can turn 10485760 into 1.048576e+07 in its objects. To keep the digits, put each number in quotes.",
                list(paths.iter().map(|path| keys.shown(path)))
            );
            self.findings.warn(headline!("Numbers may change their spelling"), detail);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::yaml::parse;

    #[test]
    fn only_a_large_number_without_quotes_is_at_risk() {
        let found = at_risk(&parse("{a: 1000000, small: 999999, quoted: '1000000', list: [{b: 1000000}]}").unwrap());
        assert_eq!(Vec::from_iter(found.iter().map(ToString::to_string)), ["a", "list"]);
    }
}
