//! The objects of a manifest, as an apply gets them and as it leaves them.

use crate::kube::drift::{Comparison, IgnoreRule};
use crate::kube::write::Style;
use crate::kube::write::outline::Outline;
use crate::object::{Declared, ObjectRef};
use crate::ownership::ObjectName;
use crate::rancher::ClusterApi;

/// The same for every manifest, so that a resource which takes an object over can remove what the last one set.
pub const FIELD_MANAGER: &str = "rancherapps";
pub const DEFAULT_NAMESPACE: &str = "default";

pub fn comparison<'a>(api: ClusterApi<'a>, ignore: &'a [IgnoreRule]) -> Comparison<'a> {
    Comparison {
        api,
        field_manager: FIELD_MANAGER,
        style: Style::Kubectl,
        default_namespace: DEFAULT_NAMESPACE,
        ignore,
    }
}

/// An object, with the id that imports it.
pub fn subject(cluster: &str, object: &ObjectRef) -> ObjectName {
    let ObjectRef { api_version, kind, namespace, name } = object;
    let parts: Vec<&str> = [api_version, kind, namespace, name].map(String::as_str).into();
    let path: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    ObjectName { kind: "object", id: format!("{cluster}.{}", path.join("/")) }
}

/// What has become of an object in the manifest since the last apply.
#[derive(Clone, Copy)]
pub enum TextChange<'a> {
    New,
    Edited {
        /// `None` if no earlier text counts, as after an import.
        before: Option<&'a Outline>,
    },
    /// It is written only if it has drifted.
    Unchanged,
    /// Its text may differ without being meant to. It is written only if it is missing.
    Unseen,
}

impl<'a> TextChange<'a> {
    pub fn is_to_be_written(self) -> bool {
        matches!(self, Self::New | Self::Edited { .. })
    }

    pub fn before(self) -> Option<&'a Outline> {
        if let Self::Edited { before } = self { before } else { None }
    }
}

#[derive(Clone, Copy)]
pub struct ManifestObject<'a> {
    /// Its `metadata.annotations` must be a map, or absent.
    pub declared: &'a Declared,
    pub change: TextChange<'a>,
    /// The uid that the object had when the resource last held it.
    pub identity: Option<&'a str>,
}

/// Where one member stands after an apply, successful or not.
pub struct MemberOutcome {
    /// Without a namespace, if its kind was found to have none.
    pub object: ObjectRef,
    /// Whether it was new, and may now be the resource's to delete.
    pub is_gained: bool,
    pub may_be_written: bool,
    pub identity: Option<String>,
    /// If it was taken over: the fields that an earlier tool has set, and the text lacks.
    pub fields_of_others: Vec<String>,
    /// See [`crate::kube::drift::compare::fields_applied_by`].
    pub applied_fields: Vec<String>,
}
