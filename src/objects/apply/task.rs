//! What each stage of an apply does with one object.

use super::object::{Context, HeldObject};
use super::{Change, Error, FIELD_MANAGER, Member, MemberOutcome, Standing};
use crate::objects::drift::compare;
use crate::objects::ownership::held::{self, Creation, Held};
use crate::objects::ownership::{Adoption, Claimant, Notice, Relation};
use crate::readiness::Waiter;

/// One member on its way through the stages.
pub struct Task<'a> {
    pub held: &'a HeldObject<'a>,
    me: &'a Claimant,
    /// For a member that is new to the resource.
    creation: Option<Creation<'a, HeldObject<'a>>>,
    may_be_missing: bool,
    /// It is neither written nor waited for.
    pub is_left_out: bool,
    pub notice: Option<Notice>,
}

impl<'a> Task<'a> {
    pub fn new(held: &'a HeldObject<'a>, member: Member<'a>, context: &'a Context<'a>) -> Self {
        Self {
            held,
            me: context.me,
            creation: matches!(member.change, Change::New).then(|| Creation::new(held, context.me)),
            may_be_missing: context.comparison.may_be_missing(member.declared),
            is_left_out: false,
            notice: None,
        }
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

    async fn check_holders(&mut self, waiter: &Waiter) -> Result<(), held::Error> {
        let Self { held, me, .. } = *self;
        if let Some(creation) = &mut self.creation {
            return creation.check(waiter).await;
        }
        let Some(seen) = held.read(waiter).await? else {
            self.is_left_out = self.may_be_missing && !held.has_news();
            return Ok(());
        };
        // An object that went to another resource must not block changes to the rest.
        let is_lost = held.holders(&seen, me).relation(me) == Relation::NotHolding && me.adoption == Adoption::Never;
        if is_lost && seen.differences.is_empty() && !held.has_news() {
            self.is_left_out = true;
            self.notice = Some(Notice::NotHeld(held.subject()));
            return Ok(());
        }
        held::check_update(held, waiter, me).await
    }

    pub async fn write(&mut self, waiter: &Waiter) -> Result<(), Error> {
        let written = match &mut self.creation {
            _ if self.is_left_out => Ok(()),
            Some(creation) => creation.claim(waiter).await,
            None => held::update(self.held, waiter, self.me).await.map(|applied| self.notice = applied.notice),
        };
        written.map_err(|error| Error::about(self.held, error))
    }

    pub async fn confirm(&mut self, waiter: &Waiter) -> Result<(), Error> {
        let Some(creation) = &mut self.creation else { return Ok(()) };
        let failed = |error| Error::about(self.held, error);
        if self.may_be_missing {
            // A Job that has ended and is gone must not run a second time.
            self.held.forget();
            if self.held.read(waiter).await.map_err(|failure| failed(failure.into()))?.is_none() {
                return Ok(());
            }
        }
        self.notice = creation.confirm(waiter).await.map_err(failed)?.notice;
        Ok(())
    }

    pub async fn withdraw(&self, waiter: &Waiter) {
        if let Some(creation) = &self.creation {
            // If this fails, the id stays unconfirmed, and the next create replaces it.
            _ = creation.withdraw(waiter).await;
        }
    }

    pub fn outcome(&self) -> MemberOutcome {
        let live = self.held.last_seen();
        let holders = live.as_ref().map(|live| Standing::Newcomer.holders(live, self.me));
        let is_gained = self.creation.as_ref().is_some_and(|creation| match holders {
            // An object that was handed over has no holder, and no state has it but this one.
            Some(holders) => holders.contains(self.me.id()) || holders.has_no_other(self.me),
            None if self.held.was_seen_absent() => self.held.may_be_written(),
            None => creation.has_begun(),
        });
        MemberOutcome {
            object: self.held.reference(),
            is_gained,
            may_be_written: self.held.may_be_written(),
            applied_fields: live.map(|live| compare::fields_applied_by(&live.json, FIELD_MANAGER)).unwrap_or_default(),
        }
    }
}
