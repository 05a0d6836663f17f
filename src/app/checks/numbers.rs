//! Large numbers in a release that another tool has made.
//!
//! Helm reads a number from `--set` as an integer, and one from a values text as a float. A template prints a float of
//! a million or more as `1e+06`. A record does not say which kind a number was, but its manifest shows the digits.

use serde_json::Value;

use super::Check;
use crate::app::release::marks;
use crate::helm::placeholders::SecretKeys;
use crate::helm::values::{KeyPaths, Values};
use crate::plugin::{headline, list};
use crate::rancher::releases::Revision;

const PRINTED_WITH_EXPONENT: u64 = 1_000_000;

fn is_printed_whole(value: &Value, manifest: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| is_printed_whole(item, manifest)),
        Value::Object(members) => members.values().any(|member| is_printed_whole(member, manifest)),
        _ => value
            .as_i64()
            .is_some_and(|it| it.unsigned_abs() >= PRINTED_WITH_EXPONENT && manifest.contains(&it.to_string())),
    }
}

fn at_risk(values: &Values, manifest: &str) -> KeyPaths {
    values.leaves().into_iter().filter(|(_, value)| is_printed_whole(value, manifest)).map(|(path, _)| path).collect()
}

impl Check<'_> {
    /// `newest` is the revision that the apply will upgrade.
    pub(super) fn large_numbers(&mut self, newest: &Revision, values: &Values, keys: &SecretKeys) {
        let is_from_helm_itself = marks::get(newest, marks::REQUEST).is_none() && newest.repo().is_none();
        let paths = at_risk(values, newest.manifest().filter(|_| is_from_helm_itself).unwrap_or_default());
        if !paths.is_empty() {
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
    fn only_a_large_number_whose_digits_are_installed_is_at_risk() {
        let values =
            parse("{a: 1000000, small: 999999, quoted: '1000000', float: 2000000, list: [{b: 1000000}]}").unwrap();
        let found = at_risk(&values, "x: 1000000\ny: 999999\nz: 2e+06");
        assert_eq!(Vec::from_iter(found.iter().map(ToString::to_string)), ["a", "list"]);
    }
}
