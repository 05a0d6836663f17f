//! What each stage of an apply does with one object.

use super::object::HeldObject;
use super::{Error, FIELD_MANAGER, ManifestObject, MemberOutcome, TextChange};
use crate::kube::drift::compare;
use crate::ownership::held::{Held, Work};
use crate::ownership::{Adoption, Intent, LastObject, Live, Match, Notice, Relation};
use crate::wait::{Failure, Waiter};

/// One member on its way through the stages.
pub struct Task<'a> {
    pub held: &'a HeldObject<'a>,
    work: Work<'a, HeldObject<'a>>,
    pub is_new: bool,
    /// It is neither written nor waited for.
    pub is_left_out: bool,
    pub is_done: bool,
    pub notice: Option<Notice>,
}

impl<'a> Task<'a> {
    pub fn new(held: &'a HeldObject<'a>, member: ManifestObject<'a>) -> Self {
        let is_new = matches!(member.change, TextChange::New);
        let work = Work::new(held, &held.me, if is_new { Intent::Create } else { Intent::Update });
        Self { held, work, is_new, is_left_out: false, is_done: false, notice: None }
    }

    /// An object that cannot be read yet is checked when it is written.
    pub async fn check(&mut self, waiter: &Waiter) -> Result<(), Error> {
        let held = self.held;
        tokio::select! {
            biased;
            checked = self.check_holders(waiter) => checked.map_err(|error| Error::about(held, error)),
            () = held.is_held_up.notified() => Ok(()),
        }
    }

    /// Reads the object if that takes no waiting, so that the outcome can say whose it is.
    pub async fn look(&self, waiter: &Waiter) {
        tokio::select! {
            biased;
            _ = self.held.read(waiter) => {}
            () = self.held.is_held_up.notified() => {}
        }
    }

    async fn check_holders(&mut self, waiter: &Waiter) -> Result<(), Failure> {
        let (held, me) = (self.held, &self.held.me);
        match held.read(waiter).await?.filter(|_| !held.has_unapplied_change()) {
            // An object that went to someone else must not block changes to the rest.
            Some(found) if found.live.relation(me) == Relation::NotHolding && me.adoption == Adoption::Never => {
                self.is_left_out = found.live.content == Match::Exact;
                self.notice = Some(Notice::NotHeld(held.subject()));
            }
            Some(_) => {}
            None => self.is_left_out = held.may_vanish() && !held.has_unapplied_change(),
        }
        if self.is_left_out {
            return Ok(());
        }
        self.work.check(waiter).await?;
        held.refusal().map_or(Ok(()), |refusal| Err(Failure::Rejected(refusal)))
    }

    pub async fn write(&mut self, waiter: &Waiter) -> Result<(), Error> {
        if !self.is_left_out {
            self.work.write(waiter).await.map_err(|error| Error::about(self.held, error))?;
        }
        self.is_done = true;
        Ok(())
    }

    /// The object, if the confirmation of a whole create can rest on it.
    pub fn as_last_object(&self) -> Option<LastObject> {
        let live = self.held.last_seen().filter(|_| !self.held.may_vanish())?;
        Some(LastObject { object: live.reference(), uid: live.metadata.uid })
    }

    pub async fn confirm(&mut self, waiter: &Waiter) -> Result<(), Error> {
        if self.is_new {
            let confirmed = self.work.finish_if_present(waiter).await;
            self.notice = confirmed.map_err(|error| Error::about(self.held, error))?;
        }
        Ok(())
    }

    /// If this fails, the id stays unconfirmed, and the next create replaces it.
    pub async fn withdraw(&self, waiter: &Waiter) {
        if self.is_new && self.work.has_begun() {
            self.held.forget();
            self.work.withdraw(waiter).await;
        }
    }

    pub fn outcome(&self) -> MemberOutcome {
        let (seen, me) = (self.held.last_seen(), &self.held.me);
        let live = seen.as_ref().map(|seen| Live::of(&seen.metadata));
        let is_held = match &live {
            // An object that was given up has no holder, and no state has it but this one.
            Some(live) => live.holders.contains(me.id()) || live.holders.has_no_other(me),
            None if self.held.was_seen_absent() => self.held.may_be_written(),
            None => self.work.has_begun(),
        };
        MemberOutcome {
            object: self.held.reference(),
            is_gained: self.is_new && is_held,
            may_be_written: self.held.may_be_written(),
            identity: live.and_then(|live| live.identity_for(me)),
            fields_of_others: self.held.fields_of_others(),
            applied_fields: seen.map(|seen| compare::fields_applied_by(&seen.json, FIELD_MANAGER)).unwrap_or_default(),
        }
    }
}
