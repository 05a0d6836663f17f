//! Texts that stand in the state for a live value which must not be shown.
//!
//! They come back as configuration, through `ignore_changes` or generated configuration, and then mean "whatever the
//! release has at this key".

use serde_json::Value;

use super::history::History;
use super::{globals, marks};
use crate::helm::values::{KeyPath, KeyPaths, Values};

/// For a value that a refresh found to differ. The next apply removes or restores it.
pub const WITHHELD: &str = "(changed outside Terraform)";
/// For a value that was there before an import or a move. It never counts as drift.
pub const KEPT: &str = "(kept as installed)";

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

pub(super) fn all_paths(values: &Values) -> KeyPaths {
    paths_where(values, is_placeholder)
}

/// A key's name says too little: a password can be inside any text, such as an address.
fn could_be_secret(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) => false,
        Value::Number(number) => number.as_f64().is_none_or(|number| number.abs() >= SMALL_NUMBERS),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => items.iter().any(could_be_secret),
        Value::Object(members) => members.values().any(could_be_secret),
    }
}

fn kept_where(values: &Values, must_hide: impl Fn(&KeyPath, &Value) -> bool) -> Values {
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

/// The newest revision's values as an import may show them. `None` if the token cannot see them.
pub fn imported_values(history: &History) -> Option<Values> {
    let (newest, public) = (history.newest()?, history.public_values()?);
    let is_ours = marks::get(newest, marks::REQUEST).is_some();
    let never_configured = marks::paths(newest, marks::KEPT_PATHS);
    let must_hide = |path: &KeyPath, value: &Value| {
        let was_configured = is_ours && !path.overlaps(&never_configured);
        public.get(path).is_none() || (!was_configured && could_be_secret(value))
    };
    Some(kept_where(&globals::users_own(newest, &KeyPaths::new())?, must_hide))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::yaml;
    use crate::rancher::releases::Revision;

    const LIVE: &str = "{tls: true, replicas: 3, pin: 4711, none: '', db: {url: 'db://a:hush@b'}, ports: [80], \
         env: [{value: hush}], global: {cattle: {clusterId: c}}}";

    fn imported(annotations: &[(&str, &str)]) -> Values {
        let mut revision = Revision { values: Some(yaml::parse(LIVE).unwrap()), ..Revision::default() };
        revision.chart.annotations.extend(annotations.iter().map(|(key, text)| (key.to_string(), text.to_string())));
        imported_values(&History { revisions: vec![revision], ..History::default() }).unwrap()
    }

    fn kept(values: &Values) -> Vec<String> {
        kept_paths(values).iter().map(KeyPath::to_string).collect()
    }

    #[test]
    fn another_tools_release_shows_every_key_and_only_values_that_cannot_be_secret() {
        let expected = "{tls: true, replicas: 3, pin: ?, none: '', db: {url: ?}, ports: [80], env: ?}";
        assert_eq!(imported(&[]), yaml::parse(&expected.replace('?', KEPT)).unwrap());
    }

    #[test]
    fn the_providers_release_hides_its_secrets_and_what_no_configuration_ever_showed() {
        let ours = (marks::REQUEST, "marker");
        assert_eq!(kept(&imported(&[ours])), [""; 0]);
        let recorded = [ours, (marks::SECRET_PATHS, r#"[["replicas"]]"#), (marks::KEPT_PATHS, r#"[["db", "url"]]"#)];
        assert_eq!(kept(&imported(&recorded)), ["db.url", "replicas"]);
    }
}
