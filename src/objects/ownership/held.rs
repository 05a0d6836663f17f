//! Creating, changing and deleting one object that carries its holders in an annotation.
//!
//! Every write is conditional on the object as it was read, so two runs cannot both act on the same list of holders.

use std::time::Duration;

use async_trait::async_trait;

use super::holders::{Access, Claimant, Holders, Match, Relation};
use super::messages::{Notice, Refusal, Subject};
use crate::readiness::{Failure, Waiter};

/// How long a create waits before it gives way to, or takes the place of, another run that may be about to finish.
pub const RIVAL_GRACE: Duration = Duration::from_secs(2);
/// How long the steps that follow a failure or an interrupt may take.
pub const CLEANUP_TIME: Duration = Duration::from_secs(10);

/// How a conditional write ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Done,
    /// The object is no longer as it was read. Nothing was written, unless by an earlier try of the same write.
    Outdated,
}

impl<T> From<Option<T>> for Written {
    fn from(reply: Option<T>) -> Self {
        reply.map_or(Self::Outdated, |_| Self::Done)
    }
}

/// What a destroy does with an object that no other resource holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    Delete,
    /// Let go of it, for a resource that the same plan creates.
    HandOver,
}

/// One kind of object, with the content that a resource wants it to have.
#[async_trait]
pub trait Held: Sync {
    type Stored: Send + Sync;

    fn subject(&self) -> Subject;
    /// `None` only on proof that it does not exist.
    async fn read(&self, waiter: &Waiter) -> Result<Option<Self::Stored>, Failure>;
    fn holders(&self, stored: &Self::Stored, me: &Claimant) -> Holders;
    /// The arguments in which it differs from what is wanted.
    fn differences(&self, stored: &Self::Stored, holders: &Holders) -> Vec<String>;
    /// Creates it, or gives it the wanted content.
    async fn write(&self, waiter: &Waiter, over: Option<&Self::Stored>, with: &Holders) -> Result<Written, Failure>;
    async fn write_holders(&self, waiter: &Waiter, on: &Self::Stored, holders: &Holders) -> Result<Written, Failure>;
    /// Waits until it is healthy.
    async fn ready(&self, waiter: &Waiter) -> Result<(), Failure>;
    /// Deletes it and waits until it is gone, or says why it has to stay.
    async fn delete(&self, waiter: &Waiter, stored: &Self::Stored) -> Result<Deleted, Failure>;
}

pub enum Deleted {
    Done,
    Outdated,
    /// The reason completes "The catalog NAME ...".
    Kept(&'static str),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Wait(#[from] Failure),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// An object that is as wanted, and healthy.
pub struct Applied<Stored> {
    pub stored: Stored,
    pub notice: Option<Notice>,
}

pub struct CreateFailure {
    pub error: Error,
    /// Whether this create made the object, which is still there. Only then may the resource be tainted.
    pub made_it: bool,
}

fn match_of(differences: &[String]) -> Match {
    if differences.is_empty() { Match::Exact } else { Match::Differs }
}

/// What a create has done so far.
#[derive(Default)]
struct Progress {
    /// It has sent a request to make the object.
    making: bool,
    /// It has sent a request that records its id.
    claiming: bool,
    is_ready: bool,
    has_paused: bool,
}

pub async fn create<H: Held>(held: &H, waiter: &Waiter, me: &Claimant) -> Result<Applied<H::Stored>, CreateFailure> {
    let mut progress = Progress::default();
    let error = match pursue_create(held, waiter, me, &mut progress).await {
        Ok(applied) => return Ok(applied),
        Err(error) => error,
    };
    let mut made_it = false;
    if progress.claiming {
        // If this fails too, the id stays unconfirmed, and the next create replaces it.
        made_it = withdraw(held, &waiter.for_cleanup(CLEANUP_TIME), me, &progress).await.unwrap_or(false);
    }
    Err(CreateFailure { error, made_it })
}

async fn pursue_create<H: Held>(
    held: &H,
    waiter: &Waiter,
    me: &Claimant,
    progress: &mut Progress,
) -> Result<Applied<H::Stored>, Error> {
    let subject = held.subject();
    let mut was_there = false;
    loop {
        let Some(stored) = held.read(waiter).await? else {
            *progress = Progress { making: true, claiming: true, ..Progress::default() };
            if held.write(waiter, None, &Holders::nobody().during_create(me)).await? == Written::Done {
                held.ready(waiter).await?;
                progress.is_ready = true;
            }
            continue;
        };
        let holders = held.holders(&stored, me);
        let differences = held.differences(&stored, &holders);
        let found = match_of(&differences);
        let access = holders.access_for_create(me, found);
        if !progress.claiming {
            was_there = found == Match::Exact && (holders.is_recorded() || access == Access::Share);
        }
        let is_contested = found == Match::Differs && holders.has_other_create(me);
        if (is_contested || matches!(access, Access::Refused(_))) && !progress.has_paused {
            progress.has_paused = true;
            waiter.pause(&subject.to_string(), "another resource may be about to let go of it", RIVAL_GRACE).await?;
            continue;
        }
        let refusal = |rival| {
            let found = format!("with other settings: {}", differences.join(", "));
            Refusal::Exists { subject: subject.clone(), rival, found }
        };
        match access {
            Access::Refused(rival) => return Err(refusal(rival).into()),
            // Two creates that both overwrite would never end.
            _ if is_contested && progress.is_ready => return Err(refusal(super::holders::Rival::Resource).into()),
            _ if progress.is_ready => {
                let confirmed = holders.after_create(me);
                if confirmed == holders {
                    let notice = notice_for_create(subject, holders.relation(me), was_there);
                    return Ok(Applied { stored, notice });
                }
                held.write_holders(waiter, &stored, &confirmed).await?;
            }
            Access::Change | Access::Share => {
                progress.claiming = true;
                let claimed = holders.during_create(me);
                let written = match claimed.relation(me) {
                    Relation::Later if access == Access::Share => held.write_holders(waiter, &stored, &claimed).await?,
                    _ => held.write(waiter, Some(&stored), &claimed).await?,
                };
                if written == Written::Done {
                    held.ready(waiter).await?;
                    progress.is_ready = true;
                }
            }
        }
    }
}

fn notice_for_create(subject: Subject, relation: Relation, was_there: bool) -> Option<Notice> {
    match relation {
        Relation::Only => was_there.then_some(Notice::PickedUp(subject)),
        Relation::Guest => Some(Notice::Found(subject)),
        shared => Notice::for_relation(subject, shared),
    }
}

/// Takes the id of a failed create off an object that others hold. Tells whether the object is the create's own work.
async fn withdraw<H: Held>(held: &H, waiter: &Waiter, me: &Claimant, progress: &Progress) -> Result<bool, Failure> {
    loop {
        let Some(stored) = held.read(waiter).await? else { return Ok(false) };
        let holders = held.holders(&stored, me);
        let rest = holders.after_failed_create(me);
        if rest == holders {
            return Ok(holders.contains(me.id()) && progress.making);
        }
        held.write_holders(waiter, &stored, &rest).await?;
    }
}

pub async fn update<H: Held>(held: &H, waiter: &Waiter, me: &Claimant) -> Result<Applied<H::Stored>, Error> {
    let mut is_ready = false;
    loop {
        let Some(stored) = held.read(waiter).await? else {
            is_ready = false;
            held.write(waiter, None, &Holders::only(me.id())).await?;
            continue;
        };
        let holders = held.holders(&stored, me);
        if is_ready {
            return Ok(Applied { stored, notice: Notice::for_relation(held.subject(), holders.relation(me)) });
        }
        let written = match holders.access_for_update(me, match_of(&held.differences(&stored, &holders))) {
            Access::Refused(_) => return Err(Refusal::HeldByAnother(held.subject()).into()),
            Access::Share => Written::Done,
            Access::Change => held.write(waiter, Some(&stored), &holders.for_update(me)).await?,
        };
        if written == Written::Done {
            held.ready(waiter).await?;
            is_ready = true;
        }
    }
}

/// Deletes the object if `me` is its only holder. Otherwise it takes its id off the object, and says why.
pub async fn destroy<H: Held>(
    held: &H,
    waiter: &Waiter,
    me: &Claimant,
    disposal: Disposal,
) -> Result<Option<Notice>, Failure> {
    loop {
        let Some(stored) = held.read(waiter).await? else { return Ok(None) };
        let holders = held.holders(&stored, me);
        let relation = holders.relation(me);
        let mut notice = Notice::left(held.subject(), relation);
        if relation.may_delete() && disposal == Disposal::Delete {
            match held.delete(waiter, &stored).await? {
                Deleted::Done => return Ok(None),
                Deleted::Outdated => continue,
                Deleted::Kept(reason) => notice = Notice::Left(held.subject(), reason),
            }
        }
        let rest = holders.without(me);
        if rest == holders || held.write_holders(waiter, &stored, &rest).await? == Written::Done {
            return Ok(Some(notice));
        }
    }
}
