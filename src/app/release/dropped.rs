//! A field that the cluster has dropped from an object of a release, and where it came from.

use std::fmt;

use crate::helm::fields::FieldPath;
use crate::object::ObjectRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The chart's `crds/` has the field, and the cluster's definition is older.
    NewerCrd,
    Values,
    /// The chart's own slip.
    Chart,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DroppedField {
    pub origin: Origin,
    /// `None` for a hook, or if the token cannot read the manifest.
    pub(super) object: Option<ObjectRef>,
    pub(super) path: FieldPath,
}

impl fmt::Display for DroppedField {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.iter().try_for_each(|object| write!(out, "{object}: "))?;
        write!(out, "{}", self.path)
    }
}

/// What to do about `fields`.
pub fn advice(fields: &[DroppedField]) -> String {
    let advice = [
        (
            Origin::NewerCrd,
            "The chart's `crds/` folder has a newer definition than the cluster. Set `upgrade_crds = true`.",
        ),
        (
            Origin::Values,
            "Check the spelling of the field's name in the values or in `patches`. If it is right, this version of \
             Kubernetes or of the CRD does not have the field, so remove it.",
        ),
    ];
    let fitting = advice.into_iter().filter(|(origin, _)| fields.iter().any(|field| field.origin == *origin));
    fitting.map(|(_, text)| text).collect::<Vec<_>>().join(" ")
}
