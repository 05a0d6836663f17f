//! What the provider writes into a release's chart annotations, which Helm stores with every revision.

use std::collections::BTreeSet;

use crate::helm::chart::Annotations;
use crate::helm::values::KeyPaths;
use crate::rancher::releases::Revision;

pub const PREFIX: &str = "rancherapps/";
/// Unique to one request to run Helm.
pub const REQUEST: &str = "rancherapps/request";
/// The resource that may destroy the object. Catalogs and features carry it too.
pub const OWNER: &str = "rancherapps/owner";
/// The chart that this one was installed for.
pub const COMPANION_OF: &str = "rancherapps/companion-of";
const SECRET_PATHS: &str = "rancherapps/secret-paths";
const WRITE_ONLY: &str = "rancherapps/write-only";

pub fn fresh_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub fn get<'a>(revision: &'a Revision, key: &str) -> Option<&'a str> {
    revision.chart.annotations.get(key).map(String::as_str)
}

/// The owner id that appeared last. `helm rollback` copies an old id forward, which must not give the release back.
pub fn owner(oldest_first: &[Revision]) -> Option<String> {
    let mut seen = BTreeSet::new();
    let ids = oldest_first.iter().filter_map(|revision| get(revision, OWNER));
    ids.fold(None, |latest, id| if seen.insert(id) { Some(id.to_owned()) } else { latest })
}

/// Where a release has held secrets.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// Every key path ever sent as a secret.
    pub paths: KeyPaths,
    /// Whether any came from `values_wo`.
    pub write_only: bool,
}

impl Secrets {
    pub fn recorded_in(revisions: &[Revision]) -> Self {
        let paths = |revision| serde_json::from_str::<KeyPaths>(get(revision, SECRET_PATHS)?).ok();
        Self {
            paths: revisions.iter().filter_map(paths).flatten().collect(),
            write_only: revisions.iter().any(|revision| get(revision, WRITE_ONLY).is_some()),
        }
    }

    pub fn write_to(&self, annotations: &mut Annotations) {
        if !self.paths.is_empty() {
            annotations.insert(SECRET_PATHS.to_owned(), serde_json::json!(self.paths).to_string());
        }
        if self.write_only {
            annotations.insert(WRITE_ONLY.to_owned(), "true".to_owned());
        }
    }

    /// Has the secret values of `revisions` masked in all output. Helm's errors can quote an earlier revision.
    pub fn redact(&self, revisions: &[Revision]) {
        let live = revisions.iter().filter_map(|revision| revision.values.as_ref());
        live.flat_map(|values| self.paths.iter().filter_map(|path| values.get(path))).for_each(crate::redact::value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollback_does_not_change_the_owner() {
        let owned = |id: &str| {
            let mut revision = Revision::default();
            revision.chart.annotations.extend((!id.is_empty()).then(|| (OWNER.to_owned(), id.to_owned())));
            revision
        };
        assert_eq!(owner(&["a", "b", "", "a"].map(owned)).as_deref(), Some("b"));
        assert_eq!(owner(&[""].map(owned)), None);
    }
}
