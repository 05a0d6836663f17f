//! Which registry a chart's images come from. An upgrade must never take a working one away.

use super::{globals, marks};
use crate::rancher::releases::Revision;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Registry<'a> {
    /// Empty for none.
    pub address: &'a str,
    /// The release got it outside this provider, so it does not follow the cluster's.
    pub is_inherited: bool,
}

impl<'a> Registry<'a> {
    /// `default` is the cluster's or else Rancher's, and `None` if the token can read neither.
    pub(super) fn choose(
        configured: Option<&'a str>,
        installed: Option<&'a Revision>,
        default: Option<&'a str>,
    ) -> Self {
        let own = |address| Self { address, is_inherited: false };
        match (configured, installed.and_then(Self::of), default) {
            (Some(address), ..) => own(address),
            (_, Some(live), None) => live,
            (_, Some(live), Some(default)) if live.is_inherited && live.address != default => live,
            (_, _, default) => own(default.unwrap_or_default()),
        }
    }

    fn of(revision: &'a Revision) -> Option<Self> {
        let injected = marks::get(revision, marks::REGISTRY);
        let is_ours = marks::get(revision, marks::REQUEST).is_some();
        Some(Self {
            address: injected.or_else(|| globals::registry_in(revision.values.as_ref()?))?,
            is_inherited: !is_ours || marks::get(revision, marks::REGISTRY_IS_INHERITED).is_some(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn revision(annotations: &[&str]) -> Revision {
        let values = serde_json::from_value(json!({"global": {"cattle": {"systemDefaultRegistry": "live"}}})).unwrap();
        let mut revision = Revision { values: Some(values), ..Revision::default() };
        revision.chart.annotations.extend(annotations.iter().map(|key| ((*key).to_owned(), "live".to_owned())));
        revision
    }

    #[test]
    fn keeps_what_came_from_elsewhere_or_cannot_be_read() {
        let (foreign, ours) = (revision(&[]), revision(&[marks::REQUEST]));
        let inherited = revision(&[marks::REQUEST, marks::REGISTRY, marks::REGISTRY_IS_INHERITED]);
        let through_app = Revision { values: None, ..revision(&[marks::REQUEST, marks::REGISTRY]) };
        let rows = [
            (Some("mine"), Some(&foreign), Some("server"), "mine", false),
            (None, None, Some("server"), "server", false),
            (None, None, None, "", false),
            (None, Some(&foreign), Some(""), "live", true),
            (None, Some(&foreign), Some("live"), "live", false),
            (None, Some(&inherited), Some("server"), "live", true),
            (None, Some(&ours), Some("server"), "server", false),
            (None, Some(&ours), None, "live", false),
            (None, Some(&through_app), None, "live", false),
        ];
        for (configured, installed, default, address, is_inherited) in rows {
            assert_eq!(Registry::choose(configured, installed, default), Registry { address, is_inherited });
        }
    }
}
