//! What the user is told about who holds an object.

use std::fmt;

use super::{OtherOwner, Relation};
use crate::plugin::{Headline, Reportable, headline};
use crate::wait::Cause;

/// An object, for messages.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectName {
    /// Such as `release` or `catalog`.
    pub kind: &'static str,
    /// Its id for an import.
    pub id: String,
}

impl ObjectName {
    /// The kind, to start a sentence with.
    pub fn title(&self) -> String {
        let mut letters = self.kind.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind, self.id)
    }
}

const GONE_HOLDER: &str = "If the other resource no longer exists, for example because its state was lost, set \
     `adopt_existing = true` and apply. This resource then becomes the only holder.";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    /// `found` says what is there, or how it differs.
    #[error("The {subject} already exists ({found}). {}", way_out(subject, *other_owner))]
    Exists { subject: ObjectName, other_owner: OtherOwner, found: String },
    #[error("{}", not_held(.0, *.1))]
    NotHeld(ObjectName, OtherOwner),
}

impl Cause for Refusal {}

impl Reportable for Refusal {
    fn headline(&self) -> Headline {
        let (Self::Exists { subject, .. } | Self::NotHeld(subject, _)) = self;
        let kind = subject.title();
        match self {
            Self::Exists { .. } => headline!("{kind} already exists"),
            Self::NotHeld(_, OtherOwner::Resource) => headline!("{kind} is held by another resource"),
            Self::NotHeld(_, OtherOwner::Tool) => headline!("{kind} was made again"),
        }
    }
}

fn not_held(subject: &ObjectName, other_owner: OtherOwner) -> String {
    let kind = subject.kind;
    match other_owner {
        OtherOwner::Resource => format!(
            "Another resource holds the {subject}, so this resource may not change it. Nothing was changed.\n\nMake \
             the change in the other resource, or remove this one from the configuration, which leaves the {kind} in \
             place. {GONE_HOLDER}"
        ),
        OtherOwner::Tool => format!(
            "The {subject} is not the one that this resource manages: that one was deleted, and someone else has \
             created another under the same name. Nothing was changed.\n\nTo change it to this configuration, set \
             `adopt_existing = true`. To leave it as it is, remove this resource from the configuration."
        ),
    }
}

impl Refusal {
    /// `differences` are arguments or fields.
    pub fn differing(subject: ObjectName, other_owner: OtherOwner, differences: &[String]) -> Self {
        Self::Exists { subject, other_owner, found: format!("with other settings: {}", differences.join(", ")) }
    }
}

fn way_out(subject: &ObjectName, other_owner: OtherOwner) -> String {
    let ObjectName { kind, id } = subject;
    match other_owner {
        OtherOwner::Tool => format!(
            "This provider did not create it. Nothing was changed.\n\nTo manage it here, import it with the id \
             \"{id}\", or set `adopt_existing = true` to change it to this configuration."
        ),
        OtherOwner::Resource => format!(
            "Another resource holds it, and it differs from this configuration or cannot be compared with it. Nothing \
             was changed.\n\n\
             - If you renamed the resource, add a `moved` block.\n\
             - If you changed its `provider`, keep its address, or add a `moved` block.\n\
             - If this resource is tainted and has `create_before_destroy`, `untaint` it and apply again.\n\
             - If you want a second {kind}, choose another name.\n\
             - To take the {kind} away from the other resource, set `adopt_existing = true`, or import the id \
             \"{id}\"."
        ),
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Notice {
    #[error(
        "The {0} was already there as configured, and no other resource holds it. This happens if it was kept \
         by an earlier destroy, or after an apply that was interrupted. It is now in the state."
    )]
    PickedUp(ObjectName),
    #[error(
        "The {0} was already there, and this provider did not create it. It is now in the state, but a destroy will \
         leave it in place."
    )]
    Found(ObjectName),
    #[error(
        "The {0} is shared: another resource also holds it, in this state or in another one. Only the resource that \
         has held it longest may change it, and it is deleted only when the last of them is destroyed.\n\nNo action is \
         needed if this apply also destroys the other resource. {GONE_HOLDER}"
    )]
    Shared(ObjectName),
    #[error(
        "This resource does not hold the {0}: another resource has taken it, or someone has deleted it and created \
         it again. This resource may not change it, and a destroy will leave it in place.\n\nRemove this resource \
         from the configuration, or set `adopt_existing = true` to make it the only holder."
    )]
    NotHeld(ObjectName),
    #[error(
        "Another resource holds the {0}. The next apply makes this resource its only holder. After that, the other \
         resource can neither change nor delete it, so remove that one from its configuration."
    )]
    ImportedFromResource(ObjectName),
    #[error("The {0} {1}. It was left in place, and only removed from this resource's state.")]
    Left(ObjectName, &'static str),
}

impl Notice {
    pub fn subject(&self) -> &ObjectName {
        match self {
            Self::PickedUp(subject)
            | Self::Found(subject)
            | Self::Shared(subject)
            | Self::NotHeld(subject)
            | Self::ImportedFromResource(subject)
            | Self::Left(subject, _) => subject,
        }
    }

    /// What a refresh should say. Sharing is reported by the apply with which it begins.
    pub fn for_refresh(subject: ObjectName, relation: Relation) -> Option<Self> {
        (relation == Relation::NotHolding).then_some(Self::NotHeld(subject))
    }

    /// What a destroy says of an object that it has not deleted.
    pub fn left(subject: ObjectName, relation: Relation) -> Self {
        let reason = match relation {
            Relation::MadeByOtherTool => "was there before this resource",
            Relation::Only => "was abandoned, as `deletion_policy` says",
            Relation::First | Relation::Later => "now belongs to another resource",
            Relation::NotHolding => "now belongs to another resource or tool",
        };
        Self::Left(subject, reason)
    }
}

impl Reportable for Notice {
    fn headline(&self) -> Headline {
        let kind = self.subject().title();
        match self {
            Self::PickedUp(_) | Self::Found(_) => headline!("{kind} taken into the state"),
            Self::Shared(_) => headline!("{kind} is shared"),
            Self::NotHeld(_) => headline!("{kind} is no longer held"),
            Self::ImportedFromResource(_) => headline!("{kind} will be taken over"),
            Self::Left(..) => headline!("{kind} left in place"),
        }
    }
}
