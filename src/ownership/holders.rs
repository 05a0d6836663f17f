//! The list of an object's holders. Nothing here does I/O.
//!
//! A create records its id as unconfirmed before it changes anything, and confirms it just before it returns. An id
//! that was never confirmed belongs to a run that failed or was killed, so the next create may replace it.

use serde::{Deserialize, Serialize};

use super::{Adoption, Claim, Gain};
use crate::object::ObjectRef;
use crate::rancher::kube::{Edits, Strings};

/// Starts every annotation that the provider keeps for itself.
pub const ANNOTATION_PREFIX: &str = "rancherapps/";
/// The annotation with the list of holders, as JSON.
pub const HOLDERS: &str = "rancherapps/holders";
/// The annotation with a single id. Version 0.1.0 wrote only this, and each revision of a release still carries it.
pub const OWNER: &str = "rancherapps/owner";
/// Stands in the list for whoever made the object outside this provider.
const EXTERNAL: &str = "external";

/// The object on which a create with several objects confirms its id last. Until then, it holds none of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastObject {
    pub object: ObjectRef,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Holder {
    id: String,
    confirmed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last: Option<LastObject>,
    /// It created the object. This is recorded only on a Namespace, where it decides whether that may be deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    creator: bool,
}

impl Holder {
    fn confirmed(id: &str) -> Self {
        Self { id: id.to_owned(), confirmed: true, last: None, creator: false }
    }

    fn is_resource(&self) -> bool {
        self.id != EXTERNAL
    }
}

/// The holders of one object, oldest first.
///
/// The default is an object on which nothing is recorded, so another tool made it. That differs from an empty list,
/// which a resource leaves on an object that it keeps or abandons.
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
    MadeByOtherTool,
    NotHolding,
}

impl Relation {
    pub fn may_change(self) -> bool {
        matches!(self, Self::Only | Self::First | Self::MadeByOtherTool)
    }
}

impl Holders {
    /// An object that any create may take.
    pub fn nobody() -> Self {
        Self(Some(Vec::new()))
    }

    pub fn only(id: &str) -> Self {
        Self(Some(vec![Holder::confirmed(id)]))
    }

    /// The holders that an object's annotations name.
    pub fn from_annotations(annotations: &Strings) -> Self {
        match (annotations.get(HOLDERS), annotations.get(OWNER)) {
            // A list that cannot be read must not make the object anyone's to delete.
            (Some(json), _) => serde_json::from_str(json).unwrap_or_else(|_| Self::only(EXTERNAL)),
            (None, Some(id)) => Self::only(id),
            (None, None) => Self::default(),
        }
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

    fn others(&self, me: &Claim) -> impl Iterator<Item = &Holder> {
        self.list().iter().filter(|holder| holder.id != me.id())
    }

    fn changing(&self, id: &str, change: impl FnOnce(&mut Holder)) -> Self {
        let mut changed = self.clone();
        changed.0.iter_mut().flatten().find(|holder| holder.id == id).map(change);
        changed
    }

    pub fn contains(&self, id: &str) -> bool {
        self.list().iter().any(|holder| holder.id == id)
    }

    /// Whether the create that recorded `id` has not finished.
    pub fn is_unconfirmed(&self, id: &str) -> bool {
        self.list().iter().any(|holder| holder.id == id && !holder.confirmed)
    }

    /// Whether a create other than `me` has begun and not finished. It may still be running.
    pub fn has_other_create(&self, me: &Claim) -> bool {
        self.others(me).any(|holder| !holder.confirmed)
    }

    pub fn has_other_resource(&self, me: &Claim) -> bool {
        self.others(me).any(|holder| holder.confirmed && holder.is_resource())
    }

    /// Whether `me` has nobody to reckon with: the object is its own, or was given up.
    pub fn has_no_other(&self, me: &Claim) -> bool {
        self.is_recorded() && self.others(me).next().is_none()
    }

    /// Whether it is no one's, or only that of creates which have not finished.
    pub fn is_free_for(&self, me: &Claim) -> bool {
        !self.is_made_by_other_tool() && !self.has_other_resource(me)
    }

    pub fn has_confirmed_resource(&self) -> bool {
        self.list().iter().any(|holder| holder.confirmed && holder.is_resource())
    }

    pub fn is_made_by_other_tool(&self) -> bool {
        !self.is_recorded() || self.contains(EXTERNAL)
    }

    pub fn has_creator(&self) -> bool {
        self.list().iter().any(|holder| holder.creator)
    }

    pub fn oldest_resource(&self) -> Option<String> {
        self.list().first().filter(|holder| holder.is_resource()).map(|holder| holder.id.clone())
    }

    /// The ids of other resources that count only if they are confirmed on their last object too.
    pub fn last_objects(&self, me: &Claim) -> Vec<(String, LastObject)> {
        self.others(me).filter_map(|holder| Some((holder.id.clone(), holder.last.clone()?))).collect()
    }

    pub fn with_last_object(&self, id: &str, last: Option<LastObject>) -> Self {
        self.changing(id, |holder| holder.last = last)
    }

    pub fn with_unconfirmed(&self, id: &str) -> Self {
        self.changing(id, |holder| (holder.confirmed, holder.last) = (false, None))
    }

    pub fn with_creator(&self, id: &str) -> Self {
        self.changing(id, |holder| holder.creator = true)
    }

    /// The list for a resource in the state. Without its id, the object is its own only if `identity` is the one that
    /// it knows: the resource has imported it, or someone has removed the record.
    pub fn seen_by(&self, me: &Claim, identity: &str) -> Self {
        if me.found_by_first_release && (!self.is_recorded() || *self == Self::only(me.id())) {
            return Self(Some(vec![Holder::confirmed(EXTERNAL), Holder::confirmed(me.id())]));
        }
        let is_known = match &me.identity {
            Some(known) => known == identity,
            None => *self == Self::nobody() || me.has_seen_nothing(),
        };
        match self.list() {
            _ if !is_known || self.contains(me.id()) => self.clone(),
            [] => Self::only(me.id()),
            _ => self.changing(EXTERNAL, |tool| me.id().clone_into(&mut tool.id)),
        }
    }

    pub fn relation(&self, me: &Claim) -> Relation {
        let list = self.list();
        let Some(place) = list.iter().position(|holder| holder.id == me.id()) else { return Relation::NotHolding };
        let (earlier, later) = (&list[..place], &list[place + 1..]);
        if earlier.iter().any(|holder| holder.is_resource() && holder.confirmed) {
            Relation::Later
        } else if !later.is_empty() {
            Relation::First
        } else if !earlier.is_empty() {
            Relation::MadeByOtherTool
        } else {
            Relation::Only
        }
    }

    /// The holders while `me` is being created. No one loses the object to a create that may yet fail.
    pub fn during_create(&self, me: &Claim) -> Self {
        let mut list = self.0.clone().unwrap_or_else(|| vec![Holder::confirmed(EXTERNAL)]);
        list.retain(|holder| holder.confirmed || holder.id == me.id());
        if !self.contains(me.id()) {
            list.push(Holder { confirmed: false, ..Holder::confirmed(me.id()) });
        }
        Self(Some(list))
    }

    /// The holders once `me` has joined them, or with an adoption has taken their place.
    pub fn after_create(&self, me: &Claim) -> Self {
        let mut joined = self.during_create(me).with_confirmed(me.id());
        let stays = |holder: &Holder| {
            me.adoption == Adoption::Never
                || holder.id == me.id()
                || (me.gain == Gain::ChangeOnly && !holder.is_resource())
        };
        joined.0.iter_mut().for_each(|list| list.retain(stays));
        joined
    }

    pub fn with_confirmed(&self, id: &str) -> Self {
        self.changing(id, |holder| holder.confirmed = true)
    }

    pub fn without(&self, me: &Claim) -> Self {
        Self(self.0.as_ref().map(|_| self.others(me).cloned().collect()))
    }
}
