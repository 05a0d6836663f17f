//! The arguments that every resource which holds an object has: `owner_id` and `adopt_existing`.

use super::input::{Flag, Text, is_on, text};
use super::schema::{Declare, computed, optional};
use crate::objects::ownership::{Adoption, Claimant};

/// An attribute rather than private state, which the CLIs do not pass to the destroy of a tainted resource.
pub fn owner_id() -> Declare<String> {
    computed(
        "The id that the provider records in the cluster to mark this resource as a \
         [holder](../guides/importing.md#who-may-change-or-delete-an-object). A destroy deletes only what has no other \
         holder.",
    )
}

pub fn adopt_existing(kind: &str) -> Declare<bool> {
    optional(format!(
        "If the {kind} exists already and belongs to another resource or another tool, take it over and change it to \
         this configuration. This resource then becomes its only holder."
    ))
}

pub fn for_create(adopt_existing: &Flag) -> Claimant {
    Claimant::new(if is_on(adopt_existing) { Adoption::Now } else { Adoption::Never })
}

/// Whether an update turns `adopt_existing` on, or may do so.
pub fn begins_adopting(planned: &Flag, prior: &Flag) -> bool {
    (is_on(planned) || planned.is_unknown()) && !is_on(prior)
}

pub fn for_update(owner_id: &Text, planned: &Flag, prior: &Flag) -> Claimant {
    let adoption = match (is_on(planned), is_on(prior)) {
        (false, _) => Adoption::Never,
        (true, true) => Adoption::IfNeeded,
        (true, false) => Adoption::Now,
    };
    Claimant::in_state(text(owner_id), adoption)
}

/// For a refresh or a destroy.
pub fn in_state(owner_id: &Text) -> Claimant {
    Claimant::in_state(text(owner_id), Adoption::Never)
}
