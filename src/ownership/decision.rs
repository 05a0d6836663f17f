//! The one decision about an object that resources hold. It is pure, so a plan asks it too.

use super::{Adoption, Claim, Holders, Relation};
use crate::rancher::kube::Metadata;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// A create's first write, which records its id as unconfirmed.
    Create,
    /// A create's last write, once the object is healthy.
    Confirm,
    /// A create has failed.
    Withdraw,
    Update,
    Destroy,
    /// A destroy that only gives up the hold.
    Abandon,
}

/// Whether an object is exactly what a resource wants. What cannot be compared differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    Exact,
    Differs,
}

/// An object that exists.
#[derive(Clone, Debug)]
pub struct Live {
    /// Its uid, or the time of a release's first install.
    pub identity: String,
    /// As they are recorded.
    pub holders: Holders,
    pub content: Match,
}

/// Who stands in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtherOwner {
    Resource,
    Tool,
}

/// Each list is the one that the object is to have afterwards.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Create(Holders),
    /// Give it the wanted content.
    Change(Holders),
    /// Leave its content as it is.
    Share(Holders),
    Delete,
    /// It stays, and this is how the resource stood to it.
    Leave(Holders, Relation),
    Refuse(OtherOwner),
    Done,
}

impl Live {
    /// For a resource that does not change the object.
    pub fn of(metadata: &Metadata) -> Self {
        let holders = Holders::from_annotations(&metadata.annotations);
        Self { identity: metadata.uid.clone(), holders, content: Match::Differs }
    }

    pub fn relation(&self, me: &Claim) -> Relation {
        self.holders.seen_by(me, &self.identity).relation(me)
    }

    /// What the state of `me` should know from now on. It never learns the identity of someone else's object, since it
    /// could then take that for its own.
    pub fn identity_for(&self, me: &Claim) -> Option<String> {
        let holders = self.holders.seen_by(me, &self.identity);
        match holders.relation(me) {
            Relation::NotHolding => me.identity.clone(),
            _ => (!holders.is_made_by_other_tool()).then(|| self.identity.clone()),
        }
    }
}

pub fn decide(intent: Intent, me: &Claim, live: Option<&Live>) -> Decision {
    let Some(live) = live else {
        return match intent {
            Intent::Create | Intent::Confirm => Decision::Create(Holders::nobody().during_create(me)),
            Intent::Update => Decision::Create(Holders::only(me.id())),
            Intent::Withdraw | Intent::Destroy | Intent::Abandon => Decision::Done,
        };
    };
    match intent {
        Intent::Create => create(me, live),
        Intent::Confirm => confirm(me, live),
        Intent::Withdraw => withdraw(me, &live.holders),
        Intent::Update => update(me, live),
        Intent::Destroy if live.relation(me) == Relation::Only => Decision::Delete,
        Intent::Destroy | Intent::Abandon if live.holders.contains(me.id()) => {
            Decision::Leave(live.holders.seen_by(me, &live.identity).without(me), live.relation(me))
        }
        Intent::Destroy | Intent::Abandon => Decision::Leave(live.holders.clone(), live.relation(me)),
    }
}

fn create(me: &Claim, Live { holders, content, .. }: &Live) -> Decision {
    let claimed = holders.during_create(me);
    match (content, holders.has_other_resource(me)) {
        _ if me.adoption != Adoption::Never => Decision::Change(claimed),
        (Match::Exact, true) => Decision::Share(claimed),
        (Match::Differs, true) => Decision::Refuse(OtherOwner::Resource),
        (Match::Differs, false) if holders.is_made_by_other_tool() => Decision::Refuse(OtherOwner::Tool),
        (_, false) => Decision::Change(claimed),
    }
}

fn confirm(me: &Claim, live: &Live) -> Decision {
    match create(me, live) {
        refusal @ Decision::Refuse(_) => refusal,
        // Another create has written over this one. If both went on writing, neither would end.
        _ if live.content == Match::Differs && live.holders.has_other_create(me) => {
            Decision::Refuse(OtherOwner::Resource)
        }
        _ => Decision::Share(live.holders.after_create(me)),
    }
}

/// A create that fails may record nothing, so its id must not stay confirmed, even if its last write got through.
fn withdraw(me: &Claim, holders: &Holders) -> Decision {
    match holders.relation(me) {
        Relation::NotHolding => Decision::Done,
        Relation::Only => Decision::Share(holders.with_unconfirmed(me.id())),
        Relation::First | Relation::Later | Relation::MadeByOtherTool => Decision::Share(holders.without(me)),
    }
}

fn update(me: &Claim, live: &Live) -> Decision {
    let holders = live.holders.seen_by(me, &live.identity);
    match (me.adoption, holders.relation(me)) {
        (Adoption::Now, _) => Decision::Change(holders.after_create(me)),
        (_, relation) if relation.may_change() => Decision::Change(holders.with_confirmed(me.id())),
        (Adoption::IfNeeded, _) => Decision::Change(holders.after_create(me)),
        (_, Relation::Later) if live.content == Match::Exact => Decision::Share(holders),
        _ if holders.has_other_resource(me) || holders.has_other_create(me) => Decision::Refuse(OtherOwner::Resource),
        _ => Decision::Refuse(OtherOwner::Tool),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::super::{Gain, HOLDERS, OWNER};
    use super::*;
    use crate::rancher::kube::Strings;

    const INTENTS: [Intent; 6] =
        [Intent::Create, Intent::Confirm, Intent::Withdraw, Intent::Update, Intent::Destroy, Intent::Abandon];

    /// Ids, oldest first. One that ends with `?` is unconfirmed.
    fn holders(ids: &[&str]) -> Holders {
        let entry = |id: &&str| json!({"id": id.trim_end_matches('?'), "confirmed": !id.ends_with('?')});
        serde_json::from_value(ids.iter().map(entry).collect()).unwrap()
    }

    /// Every order of every choice of these, and no record at all.
    fn records() -> Vec<Option<Vec<&'static str>>> {
        let mut lists = vec![Vec::new()];
        for choices in [&["me", "me?"][..], &["other"], &["killed?"]] {
            for list in lists.clone() {
                for (id, place) in choices.iter().flat_map(|id| (0..=list.len()).map(move |place| (*id, place))) {
                    lists.push([&list[..place], &[id], &list[place..]].concat());
                }
            }
        }
        let with_tool = lists.clone().into_iter().map(|list| [vec!["external"], list].concat());
        lists.into_iter().chain(with_tool).map(Some).chain([None]).collect()
    }

    fn claims() -> Vec<Claim> {
        let mut all = Vec::new();
        for adoption in [Adoption::Never, Adoption::IfNeeded, Adoption::Now] {
            for (gain, identity) in [Gain::ChangeAndDelete, Gain::ChangeOnly]
                .into_iter()
                .flat_map(|gain| [None, Some("this"), Some("earlier")].map(|identity| (gain, identity)))
            {
                let mut me = Claim::in_state(Some("me"), adoption).with_identity(identity);
                me.gain = gain;
                all.push(me);
            }
        }
        all
    }

    #[test]
    fn no_case_breaks_a_rule() {
        let mut applied = BTreeSet::new();
        for (record, me) in
            records().into_iter().flat_map(|record| claims().into_iter().map(move |me| (record.clone(), me)))
        {
            for (intent, content) in INTENTS.into_iter().flat_map(|it| [(it, Match::Exact), (it, Match::Differs)]) {
                let recorded = record.as_deref().map(holders).unwrap_or_default();
                let live = Live { identity: "this".to_owned(), holders: recorded, content };
                let decision = decide(intent, &me, Some(&live));
                let mut rule = |name: &'static str, applies: bool, holds: bool| {
                    assert!(!applies || holds, "{name}: {decision:?} for {intent:?} of {me:?} on {live:?}");
                    applied.extend(applies.then_some(name));
                };
                let ids = record.clone().unwrap_or_default();
                let place = |id: &str| ids.iter().position(|each| each.trim_end_matches('?') == id);
                let (has_me, has_other) = (place("me").is_some(), place("other").is_some());
                let is_tools = record.is_none() || place("external").is_some();
                let (adopts, knows_it) = (me.adoption != Adoption::Never, me.identity.as_deref() == Some("this"));
                let is_create = matches!(intent, Intent::Create | Intent::Confirm);
                let overwrites = matches!(decision, Decision::Change(_)) && content == Match::Differs;
                let deletes = decision == Decision::Delete;

                rule("only a destroy deletes", deletes, intent == Intent::Destroy);
                rule("what others hold is not deleted", deletes, !has_other && place("killed").is_none());
                rule("what a tool made is deleted only by who imported it", deletes && is_tools, knows_it && !has_me);
                rule("its only holder deletes", intent == Intent::Destroy && has_me && ids.len() == 1, deletes);
                rule(
                    "an object that was made again is a stranger's",
                    !has_me && me.identity.as_deref() == Some("earlier") && !is_create && !adopts,
                    matches!(decision, Decision::Refuse(_) | Decision::Leave(..) | Decision::Done),
                );
                rule(
                    "a create overwrites nothing of others",
                    is_create && !adopts && (has_other || is_tools),
                    !overwrites,
                );
                rule(
                    "an update needs the oldest hold",
                    intent == Intent::Update && !adopts && has_me && has_other && place("other") < place("me"),
                    !overwrites,
                );
                rule(
                    "a create takes what was given up, or left by a killed create",
                    intent == Intent::Create && !has_other && !is_tools,
                    matches!(decision, Decision::Change(_)),
                );
                rule(
                    "the state never learns a stranger's identity",
                    !has_me && me.identity.as_deref() == Some("earlier"),
                    live.identity_for(&me) == me.identity,
                );
                let (Decision::Change(after) | Decision::Share(after) | Decision::Leave(after, _)) = &decision else {
                    continue;
                };
                let is_final = matches!(intent, Intent::Confirm | Intent::Update);
                rule(
                    "only a finished adoption drops a holder",
                    has_other && !(adopts && is_final),
                    after.contains("other"),
                );
                rule(
                    "an adoption leaves one resource",
                    me.adoption == Adoption::Now && is_final,
                    !after.contains("other"),
                );
                rule(
                    "a success is confirmed",
                    intent == Intent::Confirm,
                    after.contains("me") && !after.is_unconfirmed("me"),
                );
                rule(
                    "a failure is not",
                    intent == Intent::Withdraw,
                    !after.contains("me") || after.is_unconfirmed("me"),
                );
                rule("a destroy lets go", matches!(intent, Intent::Destroy | Intent::Abandon), !after.contains("me"));
                rule(
                    "an object stays the tool's, unless it is imported or gained",
                    is_tools && !knows_it && (!adopts || me.gain == Gain::ChangeOnly),
                    after.is_made_by_other_tool(),
                );
            }
        }
        assert_eq!(applied.len(), 15, "{applied:#?}");
    }

    #[test]
    fn an_absent_object_is_made_only_by_who_wants_it() {
        let me = Claim::in_state(Some("me"), Adoption::Never);
        let (claimed, held) = (Decision::Create(holders(&["me?"])), Decision::Create(holders(&["me"])));
        let expected = [claimed.clone(), claimed, Decision::Done, held, Decision::Done, Decision::Done];
        assert_eq!(INTENTS.map(|intent| decide(intent, &me, None)), expected);
    }

    #[test]
    fn an_old_adopt_existing_does_not_evict_a_later_holder() {
        let live = Live { identity: String::new(), holders: holders(&["a", "b"]), content: Match::Differs };
        let update = |id| decide(Intent::Update, &Claim::in_state(Some(id), Adoption::IfNeeded), Some(&live));
        assert_eq!(update("a"), Decision::Change(holders(&["a", "b"])));
        assert_eq!(update("b"), Decision::Change(holders(&["b"])));
    }

    #[test]
    fn reads_the_marks_of_earlier_releases_and_distrusts_damaged_ones() {
        let relation = |annotations: &[(&str, &str)], id| {
            let annotations: Strings =
                annotations.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
            let live = Live {
                identity: "uid".to_owned(),
                holders: Holders::from_annotations(&annotations),
                content: Match::Exact,
            };
            live.relation(&Claim::in_state(id, Adoption::Never))
        };
        assert_eq!(relation(&[(OWNER, "a")], Some("a")), Relation::Only);
        assert_eq!(relation(&[(OWNER, "a")], Some("b")), Relation::NotHolding);
        assert_eq!(relation(&[(OWNER, "a")], Some("found:a")), Relation::MadeByOtherTool);
        assert_eq!(relation(&[(HOLDERS, "[")], Some("a")), Relation::NotHolding);
        assert_eq!(relation(&[], Some("a")), Relation::NotHolding);
        assert_eq!(relation(&[], None), Relation::Only);
    }
}
