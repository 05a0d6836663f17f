//! Giving up the objects of a manifest: deleting those that nothing else wants, in the reverse of their order.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::object::{Context, HeldObject};
use super::{DEFAULT_NAMESPACE, Error};
use crate::helm::manifest::{Declared, ObjectRef};
use crate::kube::guard::{self, Deletion, DeletionPolicy, Kept};
use crate::kube::health::{Health, health};
use crate::ownership::held::{self, Held};
use crate::ownership::{Claim, Decision, Holders, Intent, Notice, Relation, decide};
use crate::rancher::objects::AnyObject;
use crate::wait::{Failure, Waiter};

#[derive(Clone, Copy)]
pub struct Removal<'a> {
    /// In the order in which they were written.
    pub objects: &'a [ObjectRef],
    /// All objects of the last apply.
    pub own: &'a [Declared],
    /// The objects of the manifest that replaces this one.
    pub wanted_again: &'a [ObjectRef],
    pub policy: DeletionPolicy,
    /// It knows no identity, so that only an object with its id, or with none at all, is deleted.
    pub me: &'a Claim,
    /// By `Kind NAMESPACE/NAME`: the uids of the objects that the resource has held.
    pub uids: &'a BTreeMap<String, String>,
}

/// What becomes of an object that a manifest gives up.
enum Fate {
    DeletedUnlessData,
    Left,
    /// Another resource holds it too.
    Shared,
    KeptAsPassword(Box<Kept>),
    /// Someone has deleted it and created it again.
    Replaced,
    /// A run that failed later has kept it. An operator's pods, which showed it to be data, may be gone by now.
    KeptEarlier,
}

/// The objects that are still there.
#[derive(Default)]
pub struct Remains {
    pub notices: Vec<Notice>,
    pub kept: Vec<Kept>,
}

/// A volume goes only after the pods that use it, and a CRD or a Namespace after what is in it.
fn rank(object: &ObjectRef) -> u8 {
    match (object.group(), object.kind.as_str()) {
        ("", "PersistentVolumeClaim") => 1,
        ("", "PersistentVolume") => 2,
        _ if object.is_crd() => 3,
        _ if object.is_namespace() => 4,
        _ => 0,
    }
}

impl Removal<'_> {
    /// What the default policy would keep. Changes nothing.
    pub async fn data(self, waiter: &Waiter) -> Result<Vec<Kept>, Failure> {
        let mut objects = self.objects.to_vec();
        objects.retain(|object| !(object.contains_others() && object.is_among(self.wanted_again)));
        let goes_too = |object: &AnyObject| {
            let holders = Holders::from_annotations(&object.metadata.annotations);
            holders.relation(self.me) == Relation::Only && object.reference().is_among(&objects)
        };
        Ok(self.deletion(DeletionPolicy::KeepData, &objects, &goes_too).survey(waiter).await?.kept)
    }

    fn deletion<'b>(
        &'b self,
        policy: DeletionPolicy,
        objects: &'b [ObjectRef],
        goes_too: &'b (dyn Fn(&AnyObject) -> bool + Sync),
    ) -> Deletion<'b> {
        Deletion { policy, objects, own: self.own, namespace: DEFAULT_NAMESPACE, goes_too }
    }

    /// Stops at the first object that does not go.
    pub async fn delete(self, waiter: &Waiter, remains: &mut Remains) -> Result<(), Error> {
        let context = Context::new(waiter.api(), &[], &[]);
        let mut ordered: Vec<_> = self
            .objects
            .iter()
            .rev()
            .map(|object| HeldObject::given_up(&context, object.clone(), self.me.clone()))
            .collect();
        ordered.sort_by_key(|held| rank(&held.reference()));
        let mut deleted = Vec::new();
        for group in ordered.chunk_by(|one, next| rank(&one.reference()) == rank(&next.reference())) {
            let mut doomed = Vec::new();
            let reads: Vec<_> = group.iter().map(|held| self.fate(waiter, held)).collect();
            for (held, fate) in group.iter().zip(try_join_all(reads).await?) {
                match fate {
                    Fate::DeletedUnlessData => doomed.push(held),
                    Fate::Left => self.give_up(waiter, held, Intent::Abandon, remains).await?,
                    Fate::Shared => doomed.extend(self.was_last_to_leave(waiter, held, remains).await?.then_some(held)),
                    Fate::KeptAsPassword(kept) => {
                        self.give_up(waiter, held, Intent::Abandon, &mut Remains::default()).await?;
                        remains.kept.push(*kept);
                    }
                    Fate::Replaced => remains.notices.push(Notice::left(held.subject(), Relation::NotHolding)),
                    Fate::KeptEarlier => {}
                }
            }
            let objects: Vec<_> = doomed.iter().map(|held| held.reference()).collect();
            let is_orphaned = |object: &AnyObject| guard::owners(object).any(|owner| owner.is_among(&deleted));
            let survey = self.deletion(self.policy, &objects, &is_orphaned).survey(waiter).await?;
            survey.release_claims(waiter).await?;
            let (kept, doomed): (Vec<_>, _) =
                doomed.into_iter().partition(|held| survey.keeps(&held.reference()).is_some());
            remains.kept.extend(survey.kept);
            for held in kept {
                self.give_up(waiter, held, Intent::Abandon, &mut Remains::default()).await?;
            }
            for live in doomed.iter().filter_map(|held| held.last_seen()).collect::<Vec<_>>() {
                guard::mark_passwords(waiter, &live).await?;
            }
            for held in doomed {
                self.give_up(waiter, held, Intent::Destroy, remains).await?;
                deleted.push(held.reference());
            }
        }
        Ok(())
    }

    async fn fate(self, waiter: &Waiter, held: &HeldObject<'_>) -> Result<Fate, Error> {
        let Some(found) = held.read(waiter).await.map_err(|failure| Error::about(held, failure))? else {
            return Ok(Fate::Left);
        };
        let (object, holders) = (held.reference(), &found.live.holders);
        match self.uids.get(&object.to_string()).filter(|_| *holders == Holders::nobody()) {
            Some(uid) if *uid != found.live.identity => return Ok(Fate::Replaced),
            Some(_) if object.is("", "Secret") && self.policy == DeletionPolicy::KeepData => {
                return Ok(Fate::KeptEarlier);
            }
            _ => {}
        }
        // These never run again, and cannot be changed.
        let has_failed = (object.is("batch", "Job") || object.is("", "Pod"))
            && matches!(health(&found.stored.live), Health::Failed(_));
        let is_of_failed_create =
            (holders.is_unconfirmed(self.me.id()) || *holders == Holders::nobody()) && !has_failed;
        let is_passed_on = object.is_among(self.wanted_again) && (object.contains_others() || is_of_failed_create);
        let may_delete = decide(Intent::Destroy, self.me, Some(&found.live)) == Decision::Delete;
        Ok(match self.policy {
            DeletionPolicy::Abandon => Fate::Left,
            _ if is_passed_on => Fate::Left,
            _ if matches!(found.live.relation(self.me), Relation::First | Relation::Later) => Fate::Shared,
            _ if !may_delete => Fate::Left,
            DeletionPolicy::Delete => Fate::DeletedUnlessData,
            DeletionPolicy::KeepData => guard::marked_password(waiter, &found.stored.live)
                .await?
                .map_or(Fate::DeletedUnlessData, |kept| Fate::KeptAsPassword(Box::new(kept))),
        })
    }

    /// Gives up a shared object. The other holder may be doing the same, and then one of the two has to delete it.
    async fn was_last_to_leave(
        self,
        waiter: &Waiter,
        held: &HeldObject<'_>,
        remains: &mut Remains,
    ) -> Result<bool, Error> {
        let mut left = Remains::default();
        self.give_up(waiter, held, Intent::Abandon, &mut left).await?;
        let found = held.read(waiter).await.map_err(|failure| Error::about(held, failure))?;
        let was_last = found.is_some_and(|found| found.live.holders == Holders::nobody());
        if !was_last {
            remains.notices.extend(left.notices);
        }
        Ok(was_last)
    }

    async fn give_up(
        self,
        waiter: &Waiter,
        held: &HeldObject<'_>,
        intent: Intent,
        remains: &mut Remains,
    ) -> Result<(), Error> {
        let notice = held::give_up(held, waiter, self.me, intent).await.map_err(|failure| match failure {
            Failure::Rejected(error) => Error::NotDeleted { object: held.reference(), error },
            other => Error::about(held, other),
        })?;
        remains.notices.extend(notice.filter(|_| !held.reference().is_among(self.wanted_again)));
        Ok(())
    }
}
