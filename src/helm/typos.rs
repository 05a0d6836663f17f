//! Likely mistakes in values that no schema catches. Charts use keys that their defaults do not list, so these are
//! only ever hints, and a doubtful case is left out.

use std::fmt;

use serde_json::{Map, Value};

use super::archive::Archive;
use super::coalesce::Enabled;
use super::values::{KeyPath, Values};

/// Among shorter keys, too many real words are one letter apart.
const SHORTEST_KEY: usize = 4;

#[derive(Debug, PartialEq)]
pub enum Typo {
    Key { path: KeyPath, meant: String },
    NotANumber(KeyPath),
}

impl fmt::Display for Typo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key { path, meant } => write!(out, "{path}: the chart has no such key. Did you mean {meant}?"),
            Self::NotANumber(path) => write!(out, "{path}: this is text, and the chart's default is a number."),
        }
    }
}

pub fn find(chart: &Enabled, given: &Values) -> Vec<Typo> {
    let mut found = Vec::new();
    compare(chart.archive, given.members(), chart.defaults(), &KeyPath::default(), &mut found);
    found
}

fn compare(
    archive: &Archive,
    given: &Map<String, Value>,
    defaults: &Map<String, Value>,
    parent: &KeyPath,
    found: &mut Vec<Typo>,
) {
    for (key, value) in given {
        let path = parent.child(key);
        match (value, defaults.get(key)) {
            (Value::Object(given), Some(Value::Object(defaults))) => compare(archive, given, defaults, &path, found),
            (Value::String(text), Some(Value::Number(_))) if is_no_number(key, text) => {
                found.push(Typo::NotANumber(path));
            }
            (_, Some(_)) => {}
            (_, None) => {
                let meant = defaults.keys().find(|known| is_one_slip_apart(key, known));
                if let Some(meant) = meant.filter(|_| !names_key(archive, key)) {
                    found.push(Typo::Key { path, meant: meant.clone() });
                }
            }
        }
    }
}

/// Quantities, percentages, templates and the names of ports can all stand for a number.
fn is_no_number(key: &str, text: &str) -> bool {
    !text.is_empty() && text.chars().all(char::is_alphabetic) && !key.to_lowercase().contains("port")
}

fn is_one_slip_apart(typed: &str, known: &str) -> bool {
    let letters = |key: &str| key.replace(|letter: char| letter.is_ascii_digit(), "");
    let is_numbered_sibling = letters(typed) == letters(known);
    typed.len().max(known.len()) >= SHORTEST_KEY
        && !is_numbered_sibling
        && strsim::osa_distance(&typed.to_lowercase(), &known.to_lowercase()) <= 1
}

/// The keys in `path` from the first one that the chart does not name.
pub fn made_up_keys<'a>(archive: &Archive, path: &'a KeyPath) -> &'a [String] {
    &path.0[path.0.iter().take_while(|key| names_key(archive, key)).count()..]
}

/// Whether a template, a schema or a comment in the defaults has `key` as a key, at any level.
fn names_key(archive: &Archive, key: &str) -> bool {
    let is_in = |path: &str, text: &str| {
        let is_template = path.starts_with("templates/");
        let is_values = path == "values.yaml" || path == "Chart.yaml";
        text.match_indices(key).any(|(start, _)| {
            let (before, after) = (&text[..start], &text[start + key.len()..]);
            let is_word = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
            let is_quoted = before.ends_with('"') && after.starts_with('"');
            let is_field = is_template && before.ends_with('.');
            is_word && (is_field || (is_values && after.starts_with(':')) || (is_quoted && !path.starts_with("crds/")))
        })
    };
    archive.files.iter().any(|(path, content)| str::from_utf8(content).is_ok_and(|text| is_in(path, text)))
        || archive.subcharts.iter().any(|subchart| subchart.name == key || names_key(subchart, key))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::archive::tests::chart;
    use crate::helm::yaml::parse;

    fn typos(given: &str) -> Vec<String> {
        let defaults = "replicaCount: 1\nport: 80\nhost: a\n# hosts: []\nlabel: a\nenv: {NODE1: a}\nfree: {}\ntag: a";
        let archive = chart(&[
            ("values.yaml", defaults),
            ("templates/a.yaml", "{{ .Values.labels }}"),
            ("charts/db/Chart.yaml", "name: db"),
            ("charts/db/values.yaml", "auth: {password: a}"),
        ]);
        let given = parse(given).unwrap();
        find(&Enabled::of(&archive, &given).unwrap(), &given).iter().map(Typo::to_string).collect()
    }

    #[test]
    fn points_out_one_slip_at_any_depth() {
        for typed in ["replicaCont", "replicacount", "replicaCuont", "replica_count", "replicaCounts"] {
            let hint = format!("{typed}: the chart has no such key. Did you mean replicaCount?");
            assert_eq!(typos(&format!("{typed}: 2")), [hint]);
        }
        assert_eq!(
            typos("{db: {auth: {pasword: b}}, replicaCount: many}"),
            [
                "db.auth.pasword: the chart has no such key. Did you mean password?",
                "replicaCount: this is text, and the chart's default is a number."
            ]
        );
    }

    #[test]
    fn leaves_alone_what_may_be_meant() {
        let given = "{hosts: [], labels: {}, env: {NODE2: b}, free: {replicaCont: 1}, other: 1, tab: 1, port: http, \
                     replicaCount: 25%}";
        assert_eq!(typos(given), [""; 0]);
    }
}
