//! An object of any kind, as one that resources hold.

use std::sync::Mutex;

use async_trait::async_trait;
use tokio::sync::Notify;

use super::{Change, FIELD_MANAGER, Member, Standing, subject};
use crate::helm::manifest::ObjectRef;
use crate::objects::delete::why_it_lingers;
use crate::objects::drift::{Comparison, Revision, ScaleTargets, Wanted, compare, first_fields, without_secret_data};
use crate::objects::ownership::held::{Deleted, Held, OUTDATED, Written};
use crate::objects::ownership::{Claimant, HOLDERS, Holders, Subject};
use crate::rancher::objects::{AnyObject, Apply, Location};
use crate::rancher::{ApiError, Kind, Optional};
use crate::readiness::prerequisites::WAIT_FOR_ADVICE;
use crate::readiness::{Failure, Pending, Probe, Waiter};
use crate::shared::lock;

/// An apply with a version that no object has creates the object, and conflicts with one that exists.
const NO_SUCH_VERSION: &str = "1";

const KIND_ADVICE: &str = "Check its `apiVersion` and `kind`. If an app or another manifest defines the kind, name \
     that in `depends_on`. A kind that is named in `wait_for.api_resources` is waited for as long as `timeouts` allow.";
const NAMESPACE_ADVICE: &str = "Add the Namespace to the manifest, or name what creates it in `depends_on`.";
const FINALIZER_ADVICE: &str = "A finalizer is removed by its controller, so check that the controller is running. If \
     it no longer exists, remove the finalizer from the object with `kubectl edit`.";

/// What all the objects of one apply or one destroy share.
pub struct Context<'a> {
    pub comparison: Comparison<'a>,
    pub me: &'a Claimant,
    pub scale_targets: ScaleTargets,
    /// The manifest registers a webhook itself, so one that does not answer is on its way.
    pub brings_a_webhook: bool,
}

/// An object as it was last read or written.
#[derive(Clone)]
pub struct Seen {
    location: Location,
    pub live: AnyObject,
    /// `None` if there is nothing to apply.
    wanted: Option<Wanted>,
    pub differences: Vec<String>,
}

#[derive(Clone, Default)]
enum Memory {
    #[default]
    Empty,
    Absent,
    Present(Box<Seen>),
}

#[derive(Default)]
struct Log {
    /// Every write is conditional on this, so it is harmless if it has become outdated.
    memory: Memory,
    location: Option<Location>,
    is_written: bool,
    /// Applies that were sent, and that the cluster has not turned down.
    possible_writes: usize,
}

pub struct HeldObject<'a> {
    context: &'a Context<'a>,
    reference: ObjectRef,
    /// `None` for an object that is being given up.
    member: Option<Member<'a>>,
    standing: Standing,
    log: Mutex<Log>,
    /// Notified when the object waits for something that need not hold up the others.
    pub is_held_up: Notify,
}

impl<'a> HeldObject<'a> {
    pub fn wanted(context: &'a Context<'a>, member: Member<'a>, standing: Standing) -> Self {
        Self { member: Some(member), ..Self::given_up(context, member.declared.reference.clone(), standing) }
    }

    pub fn given_up(context: &'a Context<'a>, reference: ObjectRef, standing: Standing) -> Self {
        Self { context, reference, member: None, standing, log: Mutex::default(), is_held_up: Notify::new() }
    }

    /// Without a namespace, once it is known that the kind has none.
    pub fn reference(&self) -> ObjectRef {
        lock(&self.log).location.as_ref().map_or_else(|| self.reference.clone(), Location::reference)
    }

    /// The object as it was last seen, if it existed and nothing has been sent since.
    pub fn last_seen(&self) -> Option<AnyObject> {
        match &lock(&self.log).memory {
            Memory::Present(seen) => Some(seen.live.clone()),
            Memory::Empty | Memory::Absent => None,
        }
    }

    pub fn was_seen_absent(&self) -> bool {
        matches!(lock(&self.log).memory, Memory::Absent)
    }

    pub fn may_be_written(&self) -> bool {
        lock(&self.log).possible_writes > 0
    }

    /// Whether the manifest has content that the object has not been given yet.
    pub fn has_news(&self) -> bool {
        let is_changed = self.member.is_some_and(|member| matches!(member.change, Change::New | Change::Edited { .. }));
        is_changed && !lock(&self.log).is_written
    }

    fn gate(&self) -> String {
        self.reference().to_string()
    }

    fn hold_up<T>(&self, pending: Pending) -> Probe<T> {
        self.is_held_up.notify_one();
        pending.hold()
    }

    /// What an error about this object means.
    fn judge<T>(&self, result: Result<T, ApiError>) -> Probe<T> {
        let error = match result {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if error.is_webhook_down() && self.context.brings_a_webhook {
            self.hold_up(Pending::coming(error.message))
        } else if error.is_webhook_down() || error.awaits_another_object() {
            self.hold_up(Pending::doubtful(error.message).advising(WAIT_FOR_ADVICE))
        } else if error.kind == Kind::NotFound {
            self.hold_up(Pending::doubtful(error.message).advising(NAMESPACE_ADVICE))
        } else {
            let kind = if error.is_refused_by_admission() { Kind::Rejected } else { error.kind };
            Err(without_secret_data(&self.reference, ApiError { kind, ..error }).into())
        }
    }

    /// `None` if the kind is not served.
    async fn locate(&self, waiter: &Waiter) -> Probe<Option<Location>> {
        let (api, namespace) = (waiter.api(), self.context.comparison.default_namespace);
        let located = match self.member {
            Some(_) => api.locate(&self.reference, namespace).await,
            None => api.locate_in_any_version(&self.reference, namespace).await,
        };
        let location = match located {
            // An aggregated API answers so until its server is up, and this manifest may be what starts it.
            Err(error) if error.kind == Kind::ServerError => return self.hold_up(Pending::coming(error.message)),
            other => other?,
        };
        lock(&self.log).location.clone_from(&location);
        Ok(location)
    }

    async fn look(&self, waiter: &Waiter) -> Probe<Option<Seen>> {
        let Some(location) = self.locate(waiter).await? else { return Ok(None) };
        let Some(live) = self.judge(waiter.api().object(&location).await)? else { return Ok(None) };
        let mut seen = Seen { location, live, wanted: None, differences: Vec::new() };
        let Some(member) = self.member else { return Ok(Some(seen)) };
        if let Some(why) = why_it_lingers(&seen.live) {
            return self.hold_up(Pending::coming(why).advising(FINALIZER_ADVICE));
        }
        self.judge(self.compare(member, &mut seen).await)?;
        Ok(Some(seen))
    }

    async fn compare(&self, member: Member<'_>, seen: &mut Seen) -> Result<(), ApiError> {
        let Context { comparison, me, scale_targets, .. } = self.context;
        let Seen { location, live, .. } = &*seen;
        let before = match member.change {
            Change::Unseen => return Ok(()),
            Change::Unchanged if comparison.ignores(&self.reference) => return Ok(()),
            Change::New | Change::Unchanged => None,
            Change::Edited { before } => Some(before),
        };
        let wanted =
            comparison.wanted(Revision { now: member.declared, before }, location, live, scale_targets).await?;
        seen.differences = if matches!(member.change, Change::Unchanged) {
            comparison.drifted_fields(&wanted, location, live).await?
        } else if self.standing.holders(live, me).has_no_other(me) {
            // It is written in any case, so a dry run would decide nothing.
            compare::literal_differences(&wanted.body, &live.json)
        } else {
            comparison.changing_fields(&wanted, location, live).await?
        };
        seen.wanted = Some(wanted);
        Ok(())
    }

    async fn apply(&self, waiter: &Waiter, member: Member<'_>, over: Option<&Seen>, with: &Holders) -> Probe<Written> {
        let Some(location) = self.locate(waiter).await? else {
            let ObjectRef { api_version, kind, .. } = &self.reference;
            let why = format!("the cluster does not serve the kind {kind} in {api_version}");
            return self.hold_up(Pending::doubtful(why).advising(KIND_ADVICE));
        };
        let mut body = match over.and_then(|seen| seen.wanted.as_ref()) {
            Some(wanted) => wanted.body.clone(),
            None => compare::normalise(member.declared, &location.collection.namespace),
        };
        let metadata = &mut body["metadata"];
        metadata["annotations"][HOLDERS] = serde_json::json!(with).to_string().into();
        metadata["resourceVersion"] = over.map_or(NO_SUCH_VERSION, |seen| &seen.live.metadata.resource_version).into();
        if let Some(seen) = over {
            // Without it, an object that was deleted meanwhile would come back with its old holders.
            metadata["uid"] = seen.live.metadata.uid.as_str().into();
        }

        lock(&self.log).possible_writes += 1;
        let how = Apply { field_manager: FIELD_MANAGER, force: true, dry_run: false };
        let reply = waiter.api().apply_object(&location, &body, how).await;
        if reply.as_ref().is_err_and(|error| !error.may_have_acted() || error.is_webhook_down()) {
            lock(&self.log).possible_writes -= 1;
        }
        let outdated = if over.is_some() { &OUTDATED[..] } else { &[Kind::Conflict] };
        let written = self.judge(reply.unless(outdated))?;
        lock(&self.log).is_written |= written.is_some();
        Ok(self.remember(written.map(|live| Seen { location, live, wanted: None, differences: Vec::new() })))
    }

    fn remember(&self, reply: Option<Seen>) -> Written {
        let Some(seen) = reply else { return Written::Outdated };
        lock(&self.log).memory = Memory::Present(Box::new(seen));
        Written::Done
    }
}

#[async_trait]
impl Held for HeldObject<'_> {
    type Stored = Seen;

    fn subject(&self) -> Subject {
        subject(self.context.comparison.api.id, &self.reference())
    }

    async fn read(&self, waiter: &Waiter) -> Result<Option<Seen>, Failure> {
        let memory = lock(&self.log).memory.clone();
        match memory {
            Memory::Absent => Ok(None),
            Memory::Present(seen) => Ok(Some(*seen)),
            Memory::Empty => {
                let seen = waiter.until(self.gate(), || self.look(waiter)).await?;
                lock(&self.log).memory = seen.clone().map_or(Memory::Absent, |seen| Memory::Present(Box::new(seen)));
                Ok(seen)
            }
        }
    }

    fn forget(&self) {
        lock(&self.log).memory = Memory::Empty;
    }

    fn holders(&self, seen: &Seen, me: &Claimant) -> Holders {
        self.standing.holders(&seen.live, me)
    }

    fn differences(&self, seen: &Seen, _: &Holders) -> Vec<String> {
        first_fields(&seen.differences)
    }

    async fn write(&self, waiter: &Waiter, over: Option<&Seen>, with: &Holders) -> Result<Written, Failure> {
        let is_as_wanted = |seen: &&Seen| seen.differences.is_empty() && !self.has_news();
        match (self.member, over.filter(is_as_wanted)) {
            (_, Some(seen)) => self.write_holders(waiter, seen, with).await,
            (None, None) => Ok(Written::Done),
            (Some(member), None) => {
                self.forget();
                waiter.until(self.gate(), || self.apply(waiter, member, over, with)).await
            }
        }
    }

    async fn write_holders(&self, waiter: &Waiter, on: &Seen, holders: &Holders) -> Result<Written, Failure> {
        if Holders::from_annotations(&on.live.metadata.annotations, self.context.me) == *holders {
            return Ok(Written::Done);
        }
        self.forget();
        let edits = holders.to_annotations();
        let write = || async {
            let reply = waiter.api().annotate_object(&on.location, &on.live.metadata, &edits).await;
            Ok(self.remember(self.judge(reply.unless(&OUTDATED))?.map(|live| Seen { live, ..on.clone() })))
        };
        waiter.until(self.gate(), write).await
    }

    /// One object may need a later one to become healthy, so they are all waited for together.
    async fn ready(&self, _: &Waiter) -> Result<(), Failure> {
        Ok(())
    }

    async fn delete(&self, waiter: &Waiter, seen: &Seen) -> Result<Deleted, Failure> {
        self.forget();
        let gate = format!("the deletion of {}", self.gate());
        let delete = || async {
            let reply = waiter.api().delete_object(&seen.location, &seen.live.metadata).await;
            self.judge(reply.unless(&[Kind::Conflict, Kind::NoRoute]))
        };
        if waiter.until(&gate, delete).await?.is_none() {
            return Ok(Deleted::Outdated);
        }
        let is_gone = || async {
            let now = self.look(waiter).await?.filter(|now| now.live.metadata.uid == seen.live.metadata.uid);
            let Some(now) = now else { return Ok(Deleted::Done) };
            let why = why_it_lingers(&now.live).unwrap_or_else(|| "it is still there".to_owned());
            Pending::coming(why).advising(FINALIZER_ADVICE).hold()
        };
        waiter.until(&gate, is_gone).await
    }
}
