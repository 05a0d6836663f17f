//! What an import shows of a release's values.

use serde_json::Value;

use super::{ReleaseHistory, globals, marks};
use crate::helm::placeholders::{SecretKeys, could_be_secret, kept_where};
use crate::helm::values::{KeyPath, KeyPaths, Values};

/// The newest revision's values as an import may show them. `None` if the token cannot see them.
pub fn imported_values(history: &ReleaseHistory) -> Option<Values> {
    let (newest, public) = (history.newest()?, history.public_values()?);
    let is_ours = marks::get(newest, marks::REQUEST).is_some();
    let never_configured = marks::paths(newest, marks::KEPT_PATHS);
    let must_hide = |path: &KeyPath, value: &Value| {
        let was_configured = is_ours && !path.overlaps(&never_configured);
        public.get(path).is_none() || (!was_configured && could_be_secret(value))
    };
    let shown = kept_where(&globals::users_own(newest, &KeyPaths::new())?, must_hide);
    Some(
        SecretKeys { secret: &history.secrets().paths, defaults: &history.defaults() }.hide(&shown, &Values::default()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::placeholders::{KEPT, kept_paths};
    use crate::helm::yaml;
    use crate::rancher::releases::Revision;

    const LIVE: &str = "{tls: true, replicas: 3, pin: 4711, none: '', db: {url: 'db://a:hush@b'}, ports: [80], \
         env: [{value: hush}], global: {cattle: {clusterId: c}}}";

    fn imported(annotations: &[(&str, &str)]) -> Values {
        let mut revision = Revision { values: Some(yaml::parse(LIVE).unwrap()), ..Revision::default() };
        revision.defaults = yaml::parse("replicas: 1").unwrap();
        revision.chart.annotations.extend(annotations.iter().map(|(key, text)| (key.to_string(), text.to_string())));
        imported_values(&ReleaseHistory { revisions: vec![revision], ..ReleaseHistory::default() }).unwrap()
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
        assert_eq!(kept(&imported(&[ours])), ["db.url"], "it has a login");
        let recorded = [ours, (marks::SECRET_PATHS, r#"[["replicas"]]"#), (marks::KEPT_PATHS, r#"[["env"]]"#)];
        assert_eq!(kept(&imported(&recorded)), ["db.url", "env", "replicas"]);
    }
}
