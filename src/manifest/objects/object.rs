//! An object of any kind, as one that resources hold.

use std::sync::Mutex;

use async_trait::async_trait;
use serde_json::json;
use tokio::sync::{Notify, OnceCell};

use super::{FIELD_MANAGER, ManifestObject, TextChange, comparison, subject};
use crate::helm::manifest::{Declared, ObjectRef};
use crate::kube::drift::{
    Comparison, IgnoreRule, RELEASE_NAME, Revision, ScaleTargets, WantedObject, compare, first_fields,
};
use crate::kube::prerequisites::WAIT_FOR_ADVICE;
use crate::ownership::held::{Found, Held};
use crate::ownership::requests::{FINALIZER_ADVICE, StoredObject, why_it_lingers};
use crate::ownership::{Claim, HOLDERS, Holders, LastObject, Live, ObjectName};
use crate::rancher::objects::{AnyObject, Apply, ObjectPath};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::redact::logins;
use crate::shared::{PerKey, lock};
use crate::wait::{Failure, NotReady, OUTDATED, Pending, Probe, Waiter, Written};

/// An apply with a version that no object has creates the object, and conflicts with one that exists.
const NO_SUCH_VERSION: &str = "1";

const KIND_ADVICE: &str = "Check its `apiVersion` and `kind`. If an app or another manifest defines the kind, name \
     that in `depends_on`. A kind that is named in `wait_for.api_resources` is waited for as long as `timeouts` allow.";
const NAMESPACE_ADVICE: &str = "Add the Namespace to the manifest, or name what creates it in `depends_on`.";
/// Owns the data that an imported Secret had, so that no later apply removes it.
const IMPORT_MANAGER: &str = "rancherapps-import";

/// What all the objects of one apply or one destroy share.
pub struct Context<'a> {
    comparison: Comparison<'a>,
    scale_targets: ScaleTargets,
    /// The manifest registers a webhook itself, so one that does not answer is on its way.
    brings_a_webhook: bool,
    pub is_imported: bool,
    /// By uid: the holders of the last objects of other creates, as they were before this apply wrote any.
    last_objects: PerKey<String, OnceCell<Holders>>,
}

impl<'a> Context<'a> {
    pub fn new(api: ClusterApi<'a>, ignore: &'a [IgnoreRule], members: &[ManifestObject<'_>]) -> Self {
        let is_webhook = |member: &ManifestObject<'_>| {
            let Declared { reference, body } = member.declared;
            reference.kind.ends_with("WebhookConfiguration") || body["spec"]["conversion"]["strategy"] == "Webhook"
        };
        Self {
            comparison: comparison(api, ignore),
            scale_targets: ScaleTargets::default(),
            brings_a_webhook: members.iter().any(is_webhook),
            is_imported: false,
            last_objects: PerKey::default(),
        }
    }

    /// `holders`, with the ids of creates that were killed before their last write as unconfirmed.
    async fn without_killed_creates(&self, mut holders: Holders, me: &Claim) -> Result<Holders, ApiError> {
        for (id, LastObject { object, uid }) in holders.last_objects(me) {
            let read = || async {
                let found = self.comparison.api.find(&object, "").await.none_on(&[ErrorKind::Forbidden])?.flatten();
                Ok(found
                    .filter(|found| found.metadata.uid == uid)
                    .map(|found| Live::of(&found.metadata).holders)
                    .unwrap_or_default())
            };
            if self.last_objects.get(uid.clone()).get_or_try_init(read).await?.is_unconfirmed(&id) {
                holders = holders.with_unconfirmed(&id);
            }
        }
        Ok(holders)
    }
}

/// An object as it was last read or written.
#[derive(Clone)]
pub struct Seen {
    location: ObjectPath,
    pub live: AnyObject,
    holders: Holders,
    /// `None` if there is nothing to apply.
    wanted: Option<WantedObject>,
    differences: Vec<String>,
}

impl Seen {
    fn of(location: ObjectPath, object: AnyObject) -> Self {
        Self {
            location,
            holders: Live::of(&object.metadata).holders,
            live: object,
            wanted: None,
            differences: Vec::new(),
        }
    }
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
    location: Option<ObjectPath>,
    is_written: bool,
    last_object: Option<LastObject>,
    /// Applies that were sent, and that the cluster has not turned down.
    possible_writes: usize,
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
        let is_changed =
            self.member.is_some_and(|member| matches!(member.change, TextChange::New | TextChange::Edited { .. }));
        is_changed && !lock(&self.log).is_written
    }

    fn waiting_for(&self) -> String {
        self.reference().to_string()
    }

    fn hold_up(&self, pending: Pending) -> NotReady {
        self.is_held_up.notify_one();
        pending.into()
    }

    /// What an error about this object means.
    fn explain(&self, error: ApiError) -> NotReady {
        if error.is_webhook_down() && self.context.brings_a_webhook {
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
        let Some(location) = self.locate(waiter).await? else { return Ok(None) };
        let read = waiter.api().object(&location).await;
        let read = waiter.api().unless_namespace_is_gone(&location.collection.namespace, read).await;
        let Some(live) = self.classify(read)?.flatten() else { return Ok(None) };
        let mut seen = Seen::of(location, live);
        let Some(member) = self.member else { return Ok(Some(seen)) };
        if seen.live.metadata.deletion_timestamp.is_some() {
            return Err(self.hold_up(Pending::expected(why_it_lingers(&seen.live)).advising(FINALIZER_ADVICE)));
        }
        if matches!(member.change, TextChange::New) {
            seen.holders = self.context.without_killed_creates(seen.holders, &self.me).await?;
        }
        self.classify(self.compare(member, &mut seen).await)?;
        Ok(Some(seen))
    }

    async fn compare(&self, member: ManifestObject<'_>, seen: &mut Seen) -> Result<(), ApiError> {
        let Context { comparison, scale_targets, .. } = self.context;
        let Seen { location, live, .. } = &*seen;
        let before = match member.change {
            TextChange::Unseen => return Ok(()),
            TextChange::Unchanged if comparison.ignores(&self.reference) => return Ok(()),
            TextChange::New | TextChange::Unchanged => None,
            TextChange::Edited { before } => Some(before),
        };
        let wanted =
            comparison.wanted(Revision { now: member.declared, before }, location, live, scale_targets).await?;
        seen.differences = if matches!(member.change, TextChange::Unchanged) {
            comparison.drifted_fields(&wanted, location, live).await?
        } else if seen.holders.has_no_other(&self.me) {
            // It is written in any case, so a dry run would decide nothing.
            compare::literal_differences(&wanted.body, &live.json)
        } else {
            comparison.changing_fields(&wanted, location, live).await?
        };
        seen.wanted = Some(wanted);
        Ok(())
    }

    async fn apply(
        &self,
        waiter: &Waiter,
        member: ManifestObject<'_>,
        over: Option<&Seen>,
        with: &Holders,
    ) -> Probe<Written> {
        let Some(location) = self.locate(waiter).await? else {
            let ObjectRef { api_version, kind, .. } = &self.reference;
            let why = format!("the cluster does not serve the kind {kind} in {api_version}");
            return Err(self.hold_up(Pending::uncertain(why).advising(KIND_ADVICE)));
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
        let how = Apply { field_manager: FIELD_MANAGER, force: true, dry_run: false };
        let reply = waiter.api().apply_object(&location, &body, how).await;
        if reply.as_ref().is_err_and(|error| !error.may_have_acted() || error.is_webhook_down()) {
            lock(&self.log).possible_writes -= 1;
        }
        let outdated = if over.is_some() { &OUTDATED[..] } else { &[ErrorKind::Conflict] };
        let written = self.classify(reply.none_on(outdated))?;
        lock(&self.log).is_written |= written.is_some();
        Ok(self.remember(written.map(|live| Seen::of(location, live))))
    }

    /// An apply would remove those keys of a Secret that an earlier state had applied, and that the text lacks. Tells
    /// whether the object is still as it was seen.
    async fn protect_imported_data(&self, member: ManifestObject<'_>, seen: &Seen) -> Probe<bool> {
        let (text, version) = (compare::normalise(member.declared, ""), &seen.live.metadata.resource_version);
        let mut data = seen.live.json["data"].as_object().cloned().unwrap_or_default();
        data.retain(|key, _| text["data"].get(key).is_none());
        let metadata = json!({"name": self.reference.name, "uid": seen.live.metadata.uid, "resourceVersion": version});
        let same_data = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
        let how = Apply { field_manager: IMPORT_MANAGER, force: false, dry_run: false };
        let reply = self.context.comparison.api.apply_object(&seen.location, &same_data, how).await;
        Ok(self.classify(reply.none_on(&OUTDATED))?.is_some_and(|now| now.metadata.resource_version == *version))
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
            && self.context.is_imported
            && self.reference.is("", "Secret")
            && !waiter.until(self.waiting_for(), || self.protect_imported_data(member, seen)).await?
        {
            self.forget();
            return Ok(Written::Outdated);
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
