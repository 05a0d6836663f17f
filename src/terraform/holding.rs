//! The attributes of a resource that holds objects: `owner_id`, `adopt_existing` and `deletion_policy`.

use tf_provider::Diagnostics;

use super::input::{Check, Flag, Text, is_on, known, text};
use super::report;
use super::schema::{Declare, computed, optional};
use crate::kube::guard::DeletionPolicy;
use crate::ownership::{Adoption, Claim, Holders, Live, Notice, ObjectName, fresh_id};

/// Starts the `owner_id` of an import that no resource held. Nothing is written until something else changes.
const IMPORTED: &str = "imported-";
/// Starts the `owner_id` of an import that another resource held, until the update that takes the object over.
const PENDING: &str = "pending-";

/// An attribute rather than private state, which the CLIs do not pass to the destroy of a tainted resource.
pub fn owner_id() -> Declare<String> {
    computed(
        "The id that the provider records in the cluster to mark this resource as a \
         [holder](../guides/importing.md#who-may-change-or-delete-an-object). A destroy deletes only what has no other \
         holder.",
    )
}

pub fn uid(kind: &str) -> Declare<String> {
    computed(format!(
        "The uid of the {kind}. It tells this {kind} from one that someone else has created under the same name. It is \
         null if another tool created the {kind}."
    ))
    .estimated()
}

pub fn adopt_existing(kind: &str) -> Declare<bool> {
    optional(format!(
        "If the {kind} exists already and belongs to another resource or another tool, take it over and change it to \
         this configuration. This resource then becomes its only holder."
    ))
}

pub fn deletion_policy() -> Declare<String> {
    optional(
        "What the provider may [delete](../guides/deleting.md). `keep_data` protects volumes and the work of others, \
         `delete` deletes everything, and `abandon` deletes nothing on destroy. You must apply this argument before a \
         destroy or a replacement. The default is `keep_data`.",
    )
}

pub fn checked_policy(diags: &mut Diagnostics, argument: &Text) -> DeletionPolicy {
    let parse = |word: &str| match word {
        "keep_data" => Ok(DeletionPolicy::KeepData),
        "delete" => Ok(DeletionPolicy::Delete),
        "abandon" => Ok(DeletionPolicy::Abandon),
        _ => Err(format!("{word:?} is not one of keep_data, delete, abandon")),
    };
    diags.parsed("deletion_policy", argument, parse).unwrap_or_default()
}

pub fn policy(argument: &Text) -> DeletionPolicy {
    checked_policy(&mut Diagnostics::default(), argument)
}

/// The `owner_id` for an import of `objects`. It is never another resource's.
pub fn imported_id(diags: &mut Diagnostics, objects: impl IntoIterator<Item = (ObjectName, Holders)>) -> Text {
    let mut held = objects.into_iter().filter(|(_, holders)| holders.has_confirmed_resource());
    let notice = held.next().map(|(subject, _)| Notice::ImportedFromResource(subject));
    let id = format!("{}{}", if notice.is_some() { PENDING } else { IMPORTED }, fresh_id());
    report::warn(diags, notice);
    known(&id)
}

/// The `owner_id` of a resource whose next update takes its objects over.
pub fn pending_id() -> Text {
    known(&format!("{PENDING}{}", fresh_id()))
}

/// `owner_id` after the next apply.
pub fn planned_id(prior: &Text) -> Text {
    text(prior).and_then(|id| id.strip_prefix(PENDING)).map_or_else(|| prior.clone(), known)
}

/// Whether an object that two resources of one state stand for has the id `keeper`, and so outlives the `other`.
pub fn holds_beside(keeper: &Text, other: &Text) -> bool {
    let is_import = |id: &Text| text(id).is_none_or(|id| id.starts_with(IMPORTED));
    keeper != other && planned_id(keeper) == *keeper && !(is_import(keeper) && is_import(other))
}

/// The attributes with which one state or plan holds its object.
#[derive(Clone, Copy)]
pub struct Hold<'a> {
    pub owner_id: &'a Text,
    pub adopt_existing: &'a Flag,
    pub identity: &'a Text,
}

impl Hold<'_> {
    pub fn for_create(self) -> Claim {
        Claim::new(if is_on(self.adopt_existing) { Adoption::Now } else { Adoption::Never })
    }

    /// Whether an update from `prior` takes the object from its other holders, or may do so.
    pub fn takes_over(self, prior: Self) -> bool {
        let begins_adopting =
            (is_on(self.adopt_existing) || self.adopt_existing.is_unknown()) && !is_on(prior.adopt_existing);
        begins_adopting || prior.is_pending()
    }

    pub fn is_pending(self) -> bool {
        planned_id(self.owner_id) != *self.owner_id
    }

    pub fn for_update(self, prior: Self) -> Claim {
        let adoption = match is_on(self.adopt_existing) {
            _ if self.takes_over(prior) => Adoption::Now,
            true => Adoption::IfNeeded,
            false => Adoption::Never,
        };
        Claim::in_state(text(&planned_id(prior.owner_id)), adoption).with_identity(text(prior.identity))
    }

    /// For a refresh or a destroy.
    pub fn in_state(self) -> Claim {
        Claim::in_state(text(&planned_id(self.owner_id)), Adoption::Never).with_identity(text(self.identity))
    }

    /// For a refresh. Warns if the resource has lost its object, and returns the identity for the state.
    pub fn refresh(self, diags: &mut Diagnostics, subject: ObjectName, live: &Live) -> Text {
        let me = self.in_state();
        report::warn(diags, Notice::for_refresh(subject, live.relation(&me)).filter(|_| !self.is_pending()));
        live.identity_for(&me).into()
    }
}
