//! An object of any kind, as one that resources hold.

use std::sync::Mutex;

use async_trait::async_trait;
use serde_json::json;
use tokio::sync::Notify;

use super::context::Context;
use super::seen::Seen;
use super::{ManifestObject, subject, takeover};
use crate::kube::drift::{RELEASE_NAME, compare, first_fields};
use crate::kube::namespaces;
use crate::kube::prerequisites::WAIT_FOR_ADVICE;
use crate::kube::unknown_kind::UnknownKind;
use crate::kube::write::ObjectWrite;
use crate::object::ObjectRef;
use crate::ownership::held::{Found, Held};
use crate::ownership::requests::{FINALIZER_ADVICE, StoredObject, why_it_lingers};
use crate::ownership::{Claim, HOLDERS, Holders, LastObject, Live, ObjectName};
use crate::rancher::kube::{Metadata, PROJECT_ANNOTATION};
use crate::rancher::objects::{AnyObject, ObjectPath};
use crate::rancher::{ApiError, ErrorKind, Optional};
use crate::redact::logins;
use crate::shared::lock;
use crate::wait::{Failure, NotReady, OUTDATED, Pending, Probe, Waiter, Written};

/// An apply with a version that no object has creates the object, and conflicts with one that exists.
const NO_SUCH_VERSION: &str = "1";

const NAMESPACE_ADVICE: &str = "Add the Namespace to the manifest, or name what creates it in `depends_on`.";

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
    location: Option<ObjectPath>,
    is_written: bool,
    last_object: Option<LastObject>,
    /// Applies that were sent, and that the cluster has not turned down.
    possible_writes: usize,
    /// As it was before the last write.
    written_over: Option<Metadata>,
    /// What the object waits for, until it is written.
    hold_up: Option<String>,
    /// Those that an earlier tool has set, if the object has been taken over.
    fields_of_others: Vec<String>,
}

pub struct HeldObject<'a> {
    context: &'a Context<'a>,
    reference: ObjectRef,
    /// `None` for an object that is being given up.
    member: Option<ManifestObject<'a>>,
    pub me: Claim,
    log: Mutex<Log>,
    /// Notified when the object waits for something that need not hold up the others.
    pub is_held_up: Notify,
}

impl<'a> HeldObject<'a> {
    pub fn wanted(context: &'a Context<'a>, member: ManifestObject<'a>, me: &Claim) -> Self {
        let me = me.clone().with_identity(member.identity);
        Self { member: Some(member), ..Self::given_up(context, member.declared.reference.clone(), me) }
    }

    pub fn given_up(context: &'a Context<'a>, reference: ObjectRef, me: Claim) -> Self {
        Self { context, reference, member: None, me, log: Mutex::default(), is_held_up: Notify::new() }
    }

    /// The next read must ask the cluster.
    pub fn forget(&self) {
        lock(&self.log).memory = Memory::Empty;
    }

    /// Makes the confirmation of its id count only with that on `last_object`.
    pub fn confirm_with(&self, last_object: Option<LastObject>) {
        lock(&self.log).last_object = last_object;
    }

    /// Without a namespace, once it is known that the kind has none.
    pub fn reference(&self) -> ObjectRef {
        lock(&self.log).location.as_ref().map_or_else(|| self.reference.clone(), ObjectPath::reference)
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
    pub fn has_unapplied_change(&self) -> bool {
        self.member.is_some_and(|member| member.change.is_to_be_written()) && !lock(&self.log).is_written
    }

    /// Why the object, as it was last seen, cannot be changed in place.
    pub fn refusal(&self) -> Option<ApiError> {
        if let Memory::Present(seen) = &lock(&self.log).memory { seen.refusal.clone() } else { None }
    }

    pub fn last_hold_up(&self) -> Option<String> {
        lock(&self.log).hold_up.clone()
    }

    pub fn fields_of_others(&self) -> Vec<String> {
        lock(&self.log).fields_of_others.clone()
    }

    fn waiting_for(&self) -> String {
        self.reference().to_string()
    }

    fn hold_up(&self, pending: Pending) -> NotReady {
        lock(&self.log).hold_up = Some(pending.why.clone());
        self.is_held_up.notify_one();
        pending.into()
    }

    /// What an error about this object means.
    fn explain(&self, error: ApiError) -> NotReady {
        if error.is_webhook_down() && self.context.provided.has_webhook {
            self.hold_up(Pending::expected(error.message))
        } else if error.is_webhook_down() || error.awaits_another_object() {
            self.hold_up(Pending::uncertain(error.message).advising(WAIT_FOR_ADVICE))
        } else if error.kind == ErrorKind::NotFound {
            self.hold_up(Pending::uncertain(error.message).advising(NAMESPACE_ADVICE))
        } else {
            let kind = if error.is_refused_by_admission() { ErrorKind::Rejected } else { error.kind };
            ApiError { kind, ..error }.into()
        }
    }

    fn classify<T>(&self, result: Result<T, ApiError>) -> Probe<T> {
        result.map_err(|error| self.explain(error))
    }

    /// `None` if the kind is not served.
    async fn locate(&self, waiter: &Waiter) -> Probe<Option<ObjectPath>> {
        let (api, namespace) = (waiter.api(), self.context.comparison.default_namespace);
        let located = match self.member {
            Some(_) => api.locate(&self.reference, namespace).await,
            None => api.locate_in_any_version(&self.reference, namespace).await,
        };
        let location = match located {
            // An aggregated API answers so until its server is up, and this manifest may be what starts it.
            Err(error) if error.kind == ErrorKind::ServerError => {
                return Err(self.hold_up(Pending::expected(error.message)));
            }
            other => other?,
        };
        lock(&self.log).location.clone_from(&location);
        Ok(location)
    }

    async fn observe(&self, waiter: &Waiter) -> Probe<Option<Seen>> {
        let Some(location) = self.locate(waiter).await? else {
            if self.member.is_some() && !self.context.provided.has_kind_of(&self.reference) {
                let unknown = UnknownKind::of(waiter.api(), &self.reference).await?;
                if unknown.is_final {
                    return unknown.pending().not_ready();
                }
            }
            return Ok(None);
        };
        let Some(live) = self.classify(self.context.read(&location).await)? else { return Ok(None) };
        let mut seen = Seen::of(location, live);
        let Some(member) = self.member else { return Ok(Some(seen)) };
        if seen.live.metadata.deletion_timestamp.is_some() {
            return Err(self.hold_up(Pending::expected(why_it_lingers(&seen.live)).advising(FINALIZER_ADVICE)));
        }
        self.classify(seen.compare(self.context, member, &self.me).await)?;
        Ok(Some(seen))
    }

    async fn apply(
        &self,
        waiter: &Waiter,
        member: ManifestObject<'_>,
        over: Option<&Seen>,
        with: &Holders,
    ) -> Probe<Written> {
        let Some(location) = self.locate(waiter).await? else {
            let mut unknown = UnknownKind::of(waiter.api(), &self.reference).await?;
            unknown.is_final &= !self.context.provided.has_kind_of(&self.reference);
            return Err(self.hold_up(unknown.pending()));
        };
        let mut body = match over.and_then(|seen| seen.wanted.as_ref()) {
            Some(wanted) => wanted.body.clone(),
            None => compare::normalise(member.declared, &location.collection.namespace),
        };
        let is_creator = over.is_none() && self.reference.is_namespace();
        let with = if is_creator { with.with_creator(self.me.id()) } else { with.clone() };
        logins::require_restored(&body).map_err(|error| ApiError::new(ErrorKind::Rejected, error.to_string()))?;
        let metadata = &mut body["metadata"];
        metadata["annotations"][HOLDERS] = json!(with).to_string().into();
        metadata["resourceVersion"] = over.map_or(NO_SUCH_VERSION, |seen| &seen.live.metadata.resource_version).into();
        if let Some(seen) = over {
            // Without it, an object that was deleted meanwhile would come back with its old holders.
            metadata["uid"] = seen.live.metadata.uid.as_str().into();
        }

        lock(&self.log).possible_writes += 1;
        let creation = self.context.comparison.creation(&location, &body);
        let (live, before) = (over.map(|seen| &seen.live), member.change.before());
        let reply = ObjectWrite { over: live, before, ..creation }.send().await;
        if reply.as_ref().is_err_and(|error| !error.may_have_acted() || error.is_webhook_down()) {
            lock(&self.log).possible_writes -= 1;
        }
        let outdated = if over.is_some() { &OUTDATED[..] } else { &[ErrorKind::Conflict] };
        let written = self.classify(reply.none_on(outdated))?;
        if written.is_some() {
            let mut log = lock(&self.log);
            (log.is_written, log.hold_up, log.written_over) = (true, None, live.map(|live| live.metadata.clone()));
        }
        Ok(self.remember(written.map(|live| Seen::of(location, live))))
    }

    /// Prepares an object that is imported or adopted. Tells whether it is still as it was seen.
    async fn take_over(&self, waiter: &Waiter, member: ManifestObject<'_>, seen: &Seen) -> Result<bool, Failure> {
        let is_known = seen.holders.contains(self.me.id()) || member.identity == Some(&seen.live.metadata.uid);
        if !self.context.is_imported && (is_known || seen.holders.is_free_for(&self.me)) {
            return Ok(true);
        }
        let text = compare::normalise(member.declared, "");
        let mut fields = takeover::fields_of_others(&text, &seen.live);
        fields.retain(|field| member.change.before().is_none_or(|before| before.at(field).is_none()));
        lock(&self.log).fields_of_others = fields;
        let Some(patch) = takeover::disowning_patch(&text, &seen.live) else { return Ok(true) };
        let disown =
            || async { self.classify(waiter.api().patch_object(&seen.location, &patch).await.none_on(&OUTDATED)) };
        waiter.until(self.waiting_for(), disown).await.map(|_| false)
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

    fn subject(&self) -> ObjectName {
        subject(self.context.comparison.api.id, &self.reference())
    }

    async fn read(&self, waiter: &Waiter) -> Result<Option<Found<Seen>>, Failure> {
        let memory = lock(&self.log).memory.clone();
        let seen = match memory {
            Memory::Absent => None,
            Memory::Present(seen) => Some(*seen),
            Memory::Empty => {
                let seen = waiter.until(self.waiting_for(), || self.observe(waiter)).await?;
                lock(&self.log).memory = seen.clone().map_or(Memory::Absent, |seen| Memory::Present(Box::new(seen)));
                seen
            }
        };
        Ok(seen.map(|seen| {
            let (uid, holders, fields) =
                (seen.live.metadata.uid.clone(), seen.holders.clone(), first_fields(&seen.differences));
            Found::new(seen, uid, holders, fields)
        }))
    }

    async fn write(&self, waiter: &Waiter, over: Option<&Seen>, with: &Holders) -> Result<Written, Failure> {
        let is_as_wanted = |seen: &&Seen| seen.differences.is_empty() && !self.has_unapplied_change();
        if let Some((member, seen)) = self.member.zip(over)
            && !self.take_over(waiter, member, seen).await?
        {
            self.forget();
            return Ok(Written::Outdated);
        }
        if let Some(job) = over.filter(|seen| seen.runs_again && self.has_unapplied_change()) {
            lock(&self.log).possible_writes += 1;
            return self.delete(waiter, job).await.map(|_| Written::Outdated);
        }
        match (self.member, over.filter(is_as_wanted)) {
            (_, Some(seen)) => self.write_holders(waiter, seen, with).await,
            (None, None) => Ok(Written::Done),
            (Some(member), None) => {
                self.forget();
                waiter.until(self.waiting_for(), || self.apply(waiter, member, over, with)).await
            }
        }
    }

    async fn write_holders(&self, waiter: &Waiter, on: &Seen, holders: &Holders) -> Result<Written, Failure> {
        if Live::of(&on.live.metadata).holders == *holders {
            return Ok(Written::Done);
        }
        self.forget();
        let stored =
            StoredObject { at: on.location.clone(), seen: &on.live.metadata, explain: &|error| self.explain(error) };
        let written = stored.write_holders(waiter, holders).await?;
        Ok(self.remember(written.map(|live| Seen { holders: Live::of(&live.metadata).holders, live, ..on.clone() })))
    }

    async fn delete(&self, waiter: &Waiter, seen: &Seen) -> Result<Written, Failure> {
        self.forget();
        let stored = StoredObject {
            at: seen.location.clone(),
            seen: &seen.live.metadata,
            explain: &|error| self.explain(error),
        };
        stored.delete(waiter).await
    }

    async fn ready(&self, waiter: &Waiter) -> Result<(), Failure> {
        let sets =
            |key| self.member.is_some_and(|member| member.declared.body["metadata"]["annotations"][key].is_string());
        if !self.reference.is_namespace()
            || !lock(&self.log).is_written
            || !(sets(PROJECT_ANNOTATION) || sets(namespaces::QUOTA))
        {
            return Ok(());
        }
        let before = lock(&self.log).written_over.clone();
        namespaces::until_quota_fits(waiter, &self.reference.name, before.as_ref()).await
    }

    fn reason_to_stay(&self, seen: &Seen) -> Option<&'static str> {
        seen.live.metadata.annotations.contains_key(RELEASE_NAME).then_some("is marked as part of a Helm release")
    }

    fn may_vanish(&self) -> bool {
        self.member.is_some_and(|member| self.context.comparison.may_be_missing(member.declared))
    }

    fn to_confirm(&self, holders: Holders) -> Holders {
        holders.with_last_object(self.me.id(), lock(&self.log).last_object.clone())
    }
}
