//! Giving up the objects of a manifest: deleting those that nothing else wants.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;

use super::context::{Context, Provided};
use super::object::HeldObject;
use super::{DEFAULT_NAMESPACE, Error, stages};
use crate::kube::guard::{self, Deletion, DeletionPolicy, Kept};
use crate::kube::health::{Health, health};
use crate::object::{Declared, ObjectRef, ObjectSet};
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
    pub wanted_again: &'a ObjectSet,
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
fn rank(object: &ObjectRef, policy: DeletionPolicy) -> u8 {
    match (object.group(), object.kind.as_str()) {
        // It takes other people's objects along, and their finalizers need the operator.
        _ if object.is_crd() && policy == DeletionPolicy::Delete => 0,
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
        objects.retain(|object| !(object.contains_others() && self.wanted_again.contains(object)));
        let going = ObjectSet::of(&objects);
        let goes_too = |object: &AnyObject| {
            let holders = Holders::from_annotations(&object.metadata.annotations);
            holders.relation(self.me) == Relation::Only && going.contains(&object.reference())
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

    /// Stops at the first stage with an object that does not go.
    pub async fn delete(self, waiter: &Waiter, remains: &mut Remains) -> Result<(), Error> {
        let context = Context::new(waiter.api(), &[], Provided::default());
        let mut ordered = self.objects.to_vec();
        ordered.sort_by_key(|object| rank(object, self.policy));
        let mut deleted = Vec::new();
        for group in ordered.chunk_by(|one, next| rank(one, self.policy) == rank(next, self.policy)) {
            let result = self.delete_group(waiter, &context, group, &mut deleted, remains).await;
            let progress = || format!("{} of {} objects are deleted", deleted.len(), ordered.len());
            result.map_err(|error| error.with_progress(waiter, "its objects to be deleted", progress))?;
        }
        Ok(())
    }

    /// The guard judges all of `group` first, while the pods still run that show what is data.
    async fn delete_group(
        self,
        waiter: &Waiter,
        context: &Context<'_>,
        group: &[ObjectRef],
        deleted: &mut Vec<ObjectRef>,
        remains: &mut Remains,
    ) -> Result<(), Error> {
        context.list(waiter, group).await?;
        let group: Vec<_> =
            group.iter().map(|object| HeldObject::given_up(context, object.clone(), self.me.clone())).collect();
        let (mut doomed, mut left, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        let reads: Vec<_> = group.iter().map(|held| self.fate(waiter, held)).collect();
        for (held, fate) in group.iter().zip(try_join_all(reads).await?) {
            match fate {
                Fate::DeletedUnlessData => doomed.push(held),
                Fate::Left => left.push(held),
                Fate::Shared => doomed.extend(self.was_last_to_leave(waiter, held, remains).await?.then_some(held)),
                Fate::KeptAsPassword(password) => {
                    kept.push(held);
                    remains.kept.push(*password);
                }
                Fate::Replaced => remains.notices.push(Notice::left(held.subject(), Relation::NotHolding)),
                Fate::KeptEarlier => {}
            }
        }
        remains.notices.extend(self.give_up_all(waiter, &left, Intent::Abandon).await?);

        let (objects, gone): (Vec<_>, _) =
            (doomed.iter().map(|held| held.reference()).collect(), ObjectSet::of(&*deleted));
        let is_orphaned = |object: &AnyObject| guard::owners(object).any(|owner| gone.contains(&owner));
        let survey = self.deletion(self.policy, &objects, &is_orphaned).survey(waiter).await?;
        survey.release_claims(waiter).await?;
        let data = ObjectSet::of(survey.kept.iter().map(|kept| &kept.object));
        kept.extend(doomed.extract_if(.., |held| data.contains(&held.reference())));
        remains.kept.extend(survey.kept);
        self.give_up_all(waiter, &kept, Intent::Abandon).await?;
        for live in doomed.iter().filter_map(|held| held.last_seen()).collect::<Vec<_>>() {
            guard::mark_passwords(waiter, &live).await?;
        }

        for stage in stages::for_deleting(&doomed.iter().map(|held| held.reference()).collect::<Vec<_>>()) {
            let delete =
                |held| async move { self.give_up(waiter, held, Intent::Destroy).await.map(|notice| (held, notice)) };
            let deletions: Vec<_> = stage.into_iter().map(|place| delete(doomed[place])).collect();
            let mut deletions: FuturesUnordered<_> = deletions.into_iter().collect();
            while let Some((held, notice)) = deletions.try_next().await? {
                remains.notices.extend(notice);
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
        let is_passed_on = self.wanted_again.contains(&object) && (object.contains_others() || is_of_failed_create);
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
        let notice = self.give_up(waiter, held, Intent::Abandon).await?;
        let found = held.read(waiter).await.map_err(|failure| Error::about(held, failure))?;
        let was_last = found.is_some_and(|found| found.live.holders == Holders::nobody());
        if !was_last {
            remains.notices.extend(notice);
        }
        Ok(was_last)
    }

    async fn give_up_all(self, waiter: &Waiter, all: &[&HeldObject<'_>], intent: Intent) -> Result<Vec<Notice>, Error> {
        let writes: Vec<_> = all.iter().map(|held| self.give_up(waiter, held, intent)).collect();
        Ok(try_join_all(writes).await?.into_iter().flatten().collect())
    }

    async fn give_up(self, waiter: &Waiter, held: &HeldObject<'_>, intent: Intent) -> Result<Option<Notice>, Error> {
        let notice = held::give_up(held, waiter, self.me, intent).await.map_err(|failure| match failure {
            Failure::Rejected(error) => Error::NotDeleted { object: held.reference(), error },
            other => Error::about(held, other),
        })?;
        Ok(notice.filter(|_| !self.wanted_again.contains(&held.reference())))
    }
}
