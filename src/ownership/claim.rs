//! A resource, as the rules of ownership see it.

/// The id of a resource that has none in its state: it was moved here, or imported by a version before 0.3.0.
const WITHOUT_ID: &str = "imported";
/// In version 0.1.0, this started the `owner_id` of a catalog that was there before its resource.
const FOUND_PREFIX: &str = "found:";

pub fn fresh_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Whether a resource takes an object away from its other holders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Adoption {
    #[default]
    Never,
    /// `adopt_existing` has been set for some time. It matters only if the resource may not change the object.
    IfNeeded,
    /// `adopt_existing` is set on a create or has just been turned on, or the object has just been imported.
    Now,
}

/// What an adoption gains over an object that another tool made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gain {
    #[default]
    ChangeAndDelete,
    ChangeOnly,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    id: String,
    pub found_by_first_release: bool,
    pub adoption: Adoption,
    pub gain: Gain,
    /// The uid of the object in the state, or the time of a release's first install.
    pub identity: Option<String>,
}

impl Claim {
    /// A resource that is being created.
    pub fn new(adoption: Adoption) -> Self {
        Self::in_state(Some(&fresh_id()), adoption)
    }

    /// A resource with this `owner_id` in the state.
    pub fn in_state(owner_id: Option<&str>, adoption: Adoption) -> Self {
        let id = owner_id.unwrap_or(WITHOUT_ID);
        let found = id.strip_prefix(FOUND_PREFIX);
        Self {
            id: found.unwrap_or(id).to_owned(),
            found_by_first_release: found.is_some(),
            adoption,
            gain: Gain::default(),
            identity: None,
        }
    }

    pub fn with_identity(self, identity: Option<&str>) -> Self {
        Self { identity: identity.map(str::to_owned), ..self }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether its state says nothing yet about which object it has, so that the first one it sees is that one.
    pub fn has_seen_nothing(&self) -> bool {
        self.id == WITHOUT_ID && self.identity.is_none()
    }
}
