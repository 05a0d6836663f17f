//! How objects are compared with their texts, and what is left out.

use crate::kube::write::Style;
use crate::object::{Declared, ObjectRef};
use crate::rancher::ClusterApi;

/// One entry of `drift_ignore`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IgnoreRule {
    pub kind: String,
    /// `None` for every object of the kind.
    pub name: Option<String>,
    /// JSON pointers. Empty for the whole object.
    pub paths: Vec<String>,
}

impl IgnoreRule {
    pub(super) fn matches(&self, object: &ObjectRef) -> bool {
        self.kind.eq_ignore_ascii_case(&object.kind) && self.name.as_ref().is_none_or(|name| *name == object.name)
    }
}

#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub api: ClusterApi<'a>,
    /// The manager that wrote the objects. A repair under another name would conflict with its next apply.
    pub field_manager: &'a str,
    pub style: Style,
    pub default_namespace: &'a str,
    pub ignore: &'a [IgnoreRule],
}

impl Comparison<'_> {
    /// Whether `drift_ignore` names the whole object.
    pub fn ignores(self, object: &ObjectRef) -> bool {
        self.ignore.iter().any(|rule| rule.matches(object) && rule.paths.is_empty())
    }

    /// The JSON pointers that `drift_ignore` names in the object.
    pub fn ignored_fields(self, object: &ObjectRef) -> Vec<String> {
        self.ignore.iter().filter(|rule| rule.matches(object)).flat_map(|rule| rule.paths.clone()).collect()
    }

    /// Whether it is no drift that the object does not exist.
    pub fn may_be_missing(self, declared: &Declared) -> bool {
        let Declared { reference, body } = declared;
        let removes_itself = reference.is("batch", "Job") && !body["spec"]["ttlSecondsAfterFinished"].is_null();
        removes_itself || self.ignores(reference)
    }
}
