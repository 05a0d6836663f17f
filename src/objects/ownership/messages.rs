//! What the user is told about who holds an object.

use std::fmt;

use super::holders::{Relation, Rival};

/// An object, for messages.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    /// Such as `release` or `catalog`.
    pub kind: &'static str,
    /// Its id for an import.
    pub id: String,
}

impl Subject {
    /// The kind, to start a sentence with.
    pub fn title(&self) -> String {
        let mut letters = self.kind.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind, self.id)
    }
}

const GONE_HOLDER: &str = "If the other resource no longer exists, for example because its state was lost, set \
     `adopt_existing = true` and apply. This resource then becomes the only holder.";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    /// `found` says what is there, or how it differs.
    #[error("The {subject} already exists ({found}). {}", way_out(subject, *rival))]
    Exists { subject: Subject, rival: Rival, found: String },
    #[error(
        "Another resource holds the {0}, so this resource may not change it. Nothing was changed.\n\nMake the change \
         in the other resource, or remove this one from the configuration, which leaves the {kind} in place. \
         {GONE_HOLDER}",
        kind = .0.kind
    )]
    HeldByAnother(Subject),
}

impl Refusal {
    /// `differences` are arguments or fields.
    pub fn differing(subject: Subject, rival: Rival, differences: &[String]) -> Self {
        Self::Exists { subject, rival, found: format!("with other settings: {}", differences.join(", ")) }
    }
}

fn way_out(subject: &Subject, rival: Rival) -> String {
    let Subject { kind, id } = subject;
    match rival {
        Rival::Tool => format!(
            "This provider did not create it. Nothing was changed.\n\nTo manage it here, import it with the id \
             \"{id}\", or set `adopt_existing = true` to change it to this configuration."
        ),
        Rival::Resource => format!(
            "Another resource holds it, and it differs from this configuration or cannot be compared with it. Nothing \
             was changed.\n\n\
             - If you renamed the resource, add a `moved` block.\n\
             - If this resource is tainted and has `create_before_destroy`, `untaint` it and apply again.\n\
             - If you want a second {kind}, choose another name.\n\
             - To take the {kind} away from the other resource, set `adopt_existing = true`. If that resource is no \
             longer in any state, you can also import the id \"{id}\"."
        ),
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Notice {
    #[error(
        "The {0} was already there as configured, and no other resource holds it. This happens after an apply that \
         was interrupted, or a rename. It is now in the state."
    )]
    PickedUp(Subject),
    #[error(
        "The {0} was already there with these settings, and this provider did not create it. It is now in the state, \
         but a destroy will leave it in place."
    )]
    Found(Subject),
    #[error(
        "The {0} is shared: another resource also holds it, in this state or in another one. Only the resource that \
         has held it longest may change it, and it is deleted only when the last of them is destroyed.\n\nNo action is \
         needed if this apply also destroys the other resource. {GONE_HOLDER}"
    )]
    Shared(Subject),
    #[error(
        "This resource does not hold the {0}: it now belongs to another resource. This resource may not change it, \
         and a destroy will leave it in place.\n\nRemove one of the two resources. {GONE_HOLDER}"
    )]
    NotHeld(Subject),
    #[error(
        "Another resource created the {0}. If that resource is still in some state, destroying it would delete the \
         {kind}. Take it out of its state with a `removed` block or `state rm`.",
        kind = .0.kind
    )]
    ImportedFromResource(Subject),
    #[error("The {0} {1}. It was left in place, and only removed from this resource's state.")]
    Left(Subject, &'static str),
}

impl Notice {
    pub fn subject(&self) -> &Subject {
        match self {
            Self::PickedUp(subject)
            | Self::Found(subject)
            | Self::Shared(subject)
            | Self::NotHeld(subject)
            | Self::ImportedFromResource(subject)
            | Self::Left(subject, _) => subject,
        }
    }

    /// What a refresh or a successful apply should say.
    pub fn for_relation(subject: Subject, relation: Relation) -> Option<Self> {
        match relation {
            Relation::Only | Relation::Guest => None,
            Relation::First | Relation::Later => Some(Self::Shared(subject)),
            Relation::NotHolding => Some(Self::NotHeld(subject)),
        }
    }

    /// What a destroy says when `relation` does not let it delete.
    pub fn left(subject: Subject, relation: Relation) -> Self {
        let reason = match relation {
            Relation::Guest => "was there before this resource",
            Relation::Only => "is wanted by another resource in this plan",
            Relation::First | Relation::Later | Relation::NotHolding => "now belongs to another resource",
        };
        Self::Left(subject, reason)
    }
}
