//! The list of an object's holders, and the rules that follow from it. Nothing here does I/O.
//!
//! A create records its id as unconfirmed before it changes anything, and confirms it just before it returns. An id
//! that was never confirmed belongs to a run that failed or was killed, so the next create may replace it.

use serde::{Deserialize, Serialize};

use crate::rancher::kube::{Edits, Strings};

/// Starts every annotation that the provider keeps for itself.
pub const ANNOTATION_PREFIX: &str = "rancherapps/";
/// The annotation with the list of holders, as JSON.
pub const HOLDERS: &str = "rancherapps/holders";
/// The annotation with a single id. Version 0.1.0 wrote only this, and each revision of a release still carries it.
pub const OWNER: &str = "rancherapps/owner";

/// Stands in the list for whoever made the object outside this provider.
const EXTERNAL: &str = "external";
/// The id of a resource that imported an object which no resource held. It takes the place of [`EXTERNAL`].
const IMPORTED: &str = "imported";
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
    /// `adopt_existing` is set on a create, or has just been turned on.
    Now,
}

/// A resource, as the rules see it.
#[derive(Clone, Debug, PartialEq)]
pub struct Claimant {
    id: String,
    found_by_first_release: bool,
    pub adoption: Adoption,
}

impl Claimant {
    /// A resource that is being created.
    pub fn new(adoption: Adoption) -> Self {
        Self::in_state(Some(&fresh_id()), adoption)
    }

    /// A resource with this `owner_id` in the state.
    pub fn in_state(owner_id: Option<&str>, adoption: Adoption) -> Self {
        let id = owner_id.unwrap_or(IMPORTED);
        let found = id.strip_prefix(FOUND_PREFIX);
        Self { id: found.unwrap_or(id).to_owned(), found_by_first_release: found.is_some(), adoption }
    }

    pub fn id(&self) -> &str {
        &self.id
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Holder {
    id: String,
    confirmed: bool,
}

impl Holder {
    fn confirmed(id: &str) -> Self {
        Self { id: id.to_owned(), confirmed: true }
    }

    fn is_resource(&self) -> bool {
        self.id != EXTERNAL
    }
}

/// The holders of one object, oldest first.
///
/// The default is an object on which nothing is recorded, so another tool made it. That differs from an empty list,
/// which a resource leaves when it hands its object over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holders(Option<Vec<Holder>>);

/// How a resource in the state stands to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// No one else holds it.
    Only,
    /// It shares the object, and has held it longest.
    First,
    /// It shares the object with a resource that has held it longer.
    Later,
    /// It found an object that another tool made.
    Guest,
    NotHolding,
}

impl Relation {
    pub fn may_change(self) -> bool {
        matches!(self, Self::Only | Self::First | Self::Guest)
    }

    pub fn may_delete(self) -> bool {
        self == Self::Only
    }
}

/// Whether an object is exactly what a resource wants. What cannot be compared differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    Exact,
    Differs,
}

/// Who stands in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rival {
    Resource,
    Tool,
}

/// What a create or an update may do with an object that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Change,
    /// Hold it beside the others, as it is.
    Share,
    Refused(Rival),
}

impl Holders {
    /// An object that any create may take.
    pub fn nobody() -> Self {
        Self(Some(Vec::new()))
    }

    pub fn only(id: &str) -> Self {
        Self(Some(vec![Holder::confirmed(id)]))
    }

    /// An object that another tool made, and that a resource in the state must not take for its own.
    pub fn another_tool() -> Self {
        Self::only(EXTERNAL)
    }

    /// For a resource that has imported the object under an id of its own. It takes the place of the other tool.
    pub fn imported_by(mut self, me: &Claimant) -> Self {
        let tools = self.0.iter_mut().flatten().filter(|holder| !holder.is_resource());
        tools.for_each(|holder| holder.id = me.id.clone());
        self
    }

    /// The holders that an object's annotations name, as `me` should see them.
    pub fn from_annotations(annotations: &Strings, me: &Claimant) -> Self {
        if let Some(json) = annotations.get(HOLDERS) {
            // A list that cannot be read must not make the object anyone's to delete.
            return serde_json::from_str(json).unwrap_or_else(|_| Self::only(EXTERNAL));
        }
        let owner = annotations.get(OWNER).map(|id| Holder::confirmed(id));
        let maker = me.found_by_first_release.then(|| Holder::confirmed(EXTERNAL));
        let list: Vec<_> = maker.into_iter().chain(owner).collect();
        Self(Some(list).filter(|list| !list.is_empty()))
    }

    /// The changes to an object's annotations that record these holders.
    pub fn to_annotations(&self) -> Edits {
        let json = self.0.as_ref().map(|list| serde_json::json!(list).to_string());
        Edits::from([(HOLDERS.to_owned(), json), (OWNER.to_owned(), None)])
    }

    pub fn is_recorded(&self) -> bool {
        self.0.is_some()
    }

    fn list(&self) -> &[Holder] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn contains(&self, id: &str) -> bool {
        self.list().iter().any(|holder| holder.id == id)
    }

    /// Whether the create that recorded `id` has not finished.
    pub fn is_unconfirmed(&self, id: &str) -> bool {
        self.list().iter().any(|holder| holder.id == id && !holder.confirmed)
    }

    /// Whether a create other than `me` has begun and not finished. It may still be running.
    pub fn has_other_create(&self, me: &Claimant) -> bool {
        self.list().iter().any(|holder| holder.id != me.id && !holder.confirmed)
    }

    /// Whether `me` has nobody to reckon with: the object is its own, or was handed over.
    pub fn has_no_other(&self, me: &Claimant) -> bool {
        self.is_recorded() && self.list().iter().all(|holder| holder.id == me.id)
    }

    pub fn has_confirmed_resource(&self) -> bool {
        self.list().iter().any(|holder| holder.confirmed && holder.is_resource())
    }

    /// The `owner_id` for an import. A plan writes nothing, so the import takes the place of the oldest holder.
    pub fn id_for_import(&self) -> Option<String> {
        let oldest = self.list().first().filter(|holder| holder.is_resource() && holder.id != IMPORTED);
        oldest.map(|holder| holder.id.clone())
    }

    /// The list for a resource in the state. An object that no one is recorded on is that resource's.
    fn seen_from_state(&self, me: &Claimant) -> Vec<Holder> {
        let mut list = self.list().to_vec();
        if list.is_empty() {
            list.push(Holder::confirmed(&me.id));
        }
        if me.id == IMPORTED {
            list.iter_mut().filter(|holder| !holder.is_resource()).for_each(|holder| holder.id = me.id.clone());
        }
        list
    }

    pub fn relation(&self, me: &Claimant) -> Relation {
        let list = self.seen_from_state(me);
        let Some(place) = list.iter().position(|holder| holder.id == me.id) else { return Relation::NotHolding };
        let (earlier, later) = (&list[..place], &list[place + 1..]);
        if earlier.iter().any(|holder| holder.is_resource() && holder.confirmed) {
            Relation::Later
        } else if !later.is_empty() {
            Relation::First
        } else if !earlier.is_empty() {
            Relation::Guest
        } else {
            Relation::Only
        }
    }

    pub fn access_for_create(&self, me: &Claimant, found: Match) -> Access {
        let others = || self.list().iter().filter(|holder| holder.confirmed && holder.id != me.id);
        let rival = if others().any(Holder::is_resource) {
            Some(Rival::Resource)
        } else {
            (!self.is_recorded() || others().next().is_some()).then_some(Rival::Tool)
        };
        match (rival.filter(|_| me.adoption == Adoption::Never), found) {
            (None, _) => Access::Change,
            (Some(_), Match::Exact) => Access::Share,
            (Some(rival), Match::Differs) => Access::Refused(rival),
        }
    }

    pub fn access_for_update(&self, me: &Claimant, found: Match) -> Access {
        match self.relation(me) {
            relation if relation.may_change() || me.adoption != Adoption::Never => Access::Change,
            Relation::Later if found == Match::Exact => Access::Share,
            _ => Access::Refused(Rival::Resource),
        }
    }

    fn with(&self, me: &Claimant, confirmed: bool) -> Self {
        let mut list = self.0.clone().unwrap_or_else(|| vec![Holder::confirmed(EXTERNAL)]);
        list.retain(|holder| holder.confirmed || holder.id == me.id);
        match list.iter_mut().find(|holder| holder.id == me.id) {
            Some(mine) => mine.confirmed |= confirmed,
            None => list.push(Holder { id: me.id.clone(), confirmed }),
        }
        Self(Some(list))
    }

    /// The holders while `me` is being created. No one loses the object to a create that may yet fail.
    pub fn during_create(&self, me: &Claimant) -> Self {
        self.with(me, false)
    }

    pub fn after_create(&self, me: &Claimant) -> Self {
        match me.adoption {
            Adoption::Never => self.with(me, true),
            Adoption::IfNeeded | Adoption::Now => Self::only(&me.id),
        }
    }

    /// A create that fails records nothing, so its id must not stay confirmed, even if its last write got through.
    pub fn after_failed_create(&self, me: &Claimant) -> Self {
        if !self.contains(me.id()) {
            return self.clone();
        }
        let rest = self.without(me);
        if self.relation(me).may_delete() { rest.during_create(me) } else { rest }
    }

    /// The holders during and after an update that has access.
    pub fn for_update(&self, me: &Claimant) -> Self {
        let takes_over = match me.adoption {
            Adoption::Never => false,
            Adoption::IfNeeded => !self.relation(me).may_change(),
            Adoption::Now => true,
        };
        if takes_over {
            return Self::only(&me.id);
        }
        let mut list = self.seen_from_state(me);
        list.iter_mut().filter(|holder| holder.id == me.id).for_each(|mine| mine.confirmed = true);
        Self(Some(list))
    }

    pub fn without(&self, me: &Claimant) -> Self {
        Self(Some(self.seen_from_state(me).into_iter().filter(|holder| holder.id != me.id).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resource(id: &str) -> Claimant {
        Claimant::in_state(Some(id), Adoption::Never)
    }

    fn adopter(id: &str, adoption: Adoption) -> Claimant {
        Claimant::in_state(Some(id), adoption)
    }

    #[test]
    fn a_failed_create_leaves_no_confirmed_id() {
        let (a, b) = (resource("a"), resource("b"));
        let first = Holders::nobody().after_create(&a);
        assert_eq!(first.after_failed_create(&a), Holders::nobody().during_create(&a));
        assert_eq!(first.after_create(&b).after_failed_create(&b), first);
        assert_eq!(first.during_create(&b).after_failed_create(&b), first);
        assert_eq!(first.after_failed_create(&b), first);
    }

    #[test]
    fn a_copy_shares_and_only_the_last_holder_deletes() {
        let (a, b) = (resource("a"), resource("b"));
        let first = Holders::nobody().after_create(&a);
        assert_eq!(first.access_for_create(&b, Match::Differs), Access::Refused(Rival::Resource));
        assert_eq!(first.access_for_create(&b, Match::Exact), Access::Share);
        let shared = first.after_create(&b);
        assert_eq!((shared.relation(&a), shared.relation(&b)), (Relation::First, Relation::Later));
        assert_eq!(shared.access_for_update(&a, Match::Differs), Access::Change);
        assert_eq!(shared.access_for_update(&b, Match::Differs), Access::Refused(Rival::Resource));
        assert_eq!(shared.without(&a).relation(&b), Relation::Only);
        assert_eq!(shared.without(&a).relation(&a), Relation::NotHolding);
    }

    #[test]
    fn an_unconfirmed_id_is_replaced() {
        let (killed, next) = (resource("killed"), resource("next"));
        let left = Holders::nobody().during_create(&killed);
        assert_eq!(left.access_for_create(&next, Match::Differs), Access::Change);
        assert_eq!(left.after_create(&next), Holders::only("next"));
    }

    #[test]
    fn an_adoption_takes_the_object_only_when_it_succeeds() {
        let (holder, adopting) = (resource("a"), adopter("b", Adoption::Now));
        let during = Holders::only("a").during_create(&adopting);
        assert_eq!(during.relation(&holder), Relation::First);
        assert_eq!(during.without(&adopting), Holders::only("a"));
        assert_eq!(during.after_create(&adopting).relation(&holder), Relation::NotHolding);
    }

    #[test]
    fn an_old_adopt_existing_does_not_evict_a_later_holder() {
        let shared = Holders::only("a").after_create(&resource("b"));
        assert_eq!(shared.for_update(&adopter("a", Adoption::IfNeeded)), shared);
        assert_eq!(shared.for_update(&adopter("a", Adoption::Now)), Holders::only("a"));
        assert_eq!(shared.for_update(&adopter("b", Adoption::IfNeeded)), Holders::only("b"));
    }

    #[test]
    fn what_another_tool_made_is_deleted_only_after_an_import() {
        let (finder, importer) = (resource("a"), Claimant::in_state(None, Adoption::Never));
        assert_eq!(Holders::default().relation(&importer), Relation::Only);
        let found = Holders::default().after_create(&finder);
        assert_eq!((found.relation(&finder), found.relation(&importer)), (Relation::Guest, Relation::First));
        // A destroy that is repeated after a lost reply must come to the same end.
        assert_eq!(found.without(&finder).relation(&finder), Relation::NotHolding);
        assert_eq!(found.without(&finder).relation(&importer), Relation::Only);
        assert_eq!(found.id_for_import(), None);
    }

    #[test]
    fn reads_the_marks_of_the_first_release_and_distrusts_damaged_ones() {
        let stamped = Strings::from([(OWNER.to_owned(), "a".to_owned())]);
        let relation =
            |annotations: &Strings, id| Holders::from_annotations(annotations, &resource(id)).relation(&resource(id));
        assert_eq!(relation(&stamped, "a"), Relation::Only);
        assert_eq!(relation(&stamped, "b"), Relation::NotHolding);
        assert_eq!(relation(&stamped, "found:a"), Relation::Guest);
        assert_eq!(relation(&Strings::from([(HOLDERS.to_owned(), "[".to_owned())]), "a"), Relation::NotHolding);
    }
}
