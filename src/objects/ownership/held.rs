//! Creating, changing and deleting one object that carries its holders in an annotation.
//!
//! Every write is conditional on the object as it was read, so two runs cannot both act on the same list of holders.

use std::time::Duration;

use async_trait::async_trait;

use super::holders::{Access, Claimant, Holders, Match, Relation, Rival};
use super::messages::{Notice, Refusal, Subject};
use crate::rancher::Kind;
use crate::readiness::{Failure, Waiter};

/// How long a create waits before it gives way to, or takes the place of, another run that may be about to finish.
pub const RIVAL_GRACE: Duration = Duration::from_secs(2);
/// How long the steps that follow a failure or an interrupt may take.
pub const CLEANUP_TIME: Duration = Duration::from_secs(10);

/// The errors with which a conditional write is [`Written::Outdated`].
pub const OUTDATED: [Kind; 2] = [Kind::Conflict, Kind::NotFound];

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
    /// For a `read` that may answer from memory: the next one must ask the cluster.
    fn forget(&self) {}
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
    was_there: bool,
}

pub async fn create<H: Held>(held: &H, waiter: &Waiter, me: &Claimant) -> Result<Applied<H::Stored>, CreateFailure> {
    let mut creation = Creation::new(held, me);
    let error = match creation.confirm(waiter).await {
        Ok(applied) => return Ok(applied),
        Err(error) => error,
    };
    // If this fails too, the id may be confirmed. Only a tainted resource could then take it off the object.
    let is_own_work = creation.progress.making && creation.progress.is_ready;
    let made_it = creation.withdraw(&waiter.for_cleanup(CLEANUP_TIME)).await.unwrap_or(is_own_work);
    Err(CreateFailure { error, made_it })
}

/// A create in stages, so that a resource with several objects can take them all through one stage before the next.
/// Each stage includes the earlier ones.
pub struct Creation<'a, H> {
    held: &'a H,
    me: &'a Claimant,
    progress: Progress,
}

/// An object that a create may go on with.
struct Admitted<Stored> {
    stored: Stored,
    holders: Holders,
    access: Access,
}

impl<'a, H: Held> Creation<'a, H> {
    pub fn new(held: &'a H, me: &'a Claimant) -> Self {
        Self { held, me, progress: Progress::default() }
    }

    /// Fails if another holder stands in the way. Writes nothing.
    pub async fn check(&mut self, waiter: &Waiter) -> Result<(), Error> {
        self.admit(waiter).await.map(drop)
    }

    /// Writes the object with an unconfirmed id, and waits until it is healthy.
    pub async fn claim(&mut self, waiter: &Waiter) -> Result<(), Error> {
        while !self.progress.is_ready {
            self.step(waiter).await?;
        }
        Ok(())
    }

    pub async fn confirm(&mut self, waiter: &Waiter) -> Result<Applied<H::Stored>, Error> {
        loop {
            if let Some(applied) = self.step(waiter).await? {
                return Ok(applied);
            }
        }
    }

    /// `None` if the object does not exist.
    async fn admit(&mut self, waiter: &Waiter) -> Result<Option<Admitted<H::Stored>>, Error> {
        let Self { held, me, progress } = self;
        let subject = held.subject();
        loop {
            let Some(stored) = held.read(waiter).await? else { return Ok(None) };
            let holders = held.holders(&stored, me);
            let differences = held.differences(&stored, &holders);
            let found = match_of(&differences);
            let access = holders.access_for_create(me, found);
            if !progress.claiming {
                progress.was_there = found == Match::Exact && (holders.is_recorded() || access == Access::Share);
            }
            let is_contested = found == Match::Differs && holders.has_other_create(me);
            if (is_contested || matches!(access, Access::Refused(_))) && !progress.has_paused {
                progress.has_paused = true;
                let why = "another resource may be about to release it";
                waiter.pause(&subject.to_string(), why, RIVAL_GRACE).await?;
                held.forget();
                continue;
            }
            let rival = match access {
                Access::Refused(rival) => rival,
                // Two creates that both overwrite would never end.
                _ if is_contested && progress.is_ready => Rival::Resource,
                _ => return Ok(Some(Admitted { stored, holders, access })),
            };
            return Err(Refusal::differing(subject, rival, &differences).into());
        }
    }

    /// Reads the object and makes the next write. `Some` when none is left to make.
    async fn step(&mut self, waiter: &Waiter) -> Result<Option<Applied<H::Stored>>, Error> {
        let admitted = self.admit(waiter).await?;
        let Self { held, me, progress } = self;
        let written = match admitted {
            None => {
                *progress = Progress { making: true, claiming: true, ..Progress::default() };
                held.write(waiter, None, &Holders::nobody().during_create(me)).await?
            }
            Some(Admitted { stored, holders, .. }) if progress.is_ready => {
                let confirmed = holders.after_create(me);
                if confirmed == holders {
                    let notice = notice_for_create(held.subject(), holders.relation(me), progress.was_there);
                    return Ok(Some(Applied { stored, notice }));
                }
                held.write_holders(waiter, &stored, &confirmed).await?;
                return Ok(None);
            }
            Some(Admitted { stored, holders, access }) => {
                progress.claiming = true;
                let claimed = holders.during_create(me);
                match claimed.relation(me) {
                    Relation::Later if access == Access::Share => held.write_holders(waiter, &stored, &claimed).await?,
                    _ => held.write(waiter, Some(&stored), &claimed).await?,
                }
            }
        };
        if written == Written::Done {
            held.ready(waiter).await?;
            progress.is_ready = true;
        }
        Ok(None)
    }

    /// Whether it has sent a request that records its id.
    pub fn has_begun(&self) -> bool {
        self.progress.claiming
    }

    /// Takes the id of a failed create off an object that others hold. Tells whether the object is the create's own work.
    pub async fn withdraw(&self, waiter: &Waiter) -> Result<bool, Failure> {
        let Self { held, me, progress } = self;
        if !progress.claiming {
            return Ok(false);
        }
        held.forget();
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
}

fn notice_for_create(subject: Subject, relation: Relation, was_there: bool) -> Option<Notice> {
    match relation {
        Relation::Only => was_there.then_some(Notice::PickedUp(subject)),
        Relation::Guest => Some(Notice::Found(subject)),
        shared => Notice::for_relation(subject, shared),
    }
}

/// Fails if [`update`] would be refused. Writes nothing.
pub async fn check_update<H: Held>(held: &H, waiter: &Waiter, me: &Claimant) -> Result<(), Error> {
    let Some(stored) = held.read(waiter).await? else { return Ok(()) };
    let holders = held.holders(&stored, me);
    match holders.access_for_update(me, match_of(&held.differences(&stored, &holders))) {
        Access::Refused(_) => Err(Refusal::HeldByAnother(held.subject()).into()),
        Access::Change | Access::Share => Ok(()),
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
