//! Creating, changing and deleting one object that carries its holders in an annotation.
//!
//! Every write is conditional on the object as it was read, so two runs cannot both act on the same list of holders.

use async_trait::async_trait;

use super::{Claim, Decision, Holders, Intent, Live, Match, Notice, ObjectName, Refusal, Relation, decide};
use crate::wait::{Failure, Next, Performed, Reconcile, Waiter, Written, reconcile};

const RECORD: &str = "the annotation `rancherapps/holders`";

/// An object that was read.
pub struct Found<Stored> {
    pub stored: Stored,
    pub live: Live,
    /// The arguments or fields in which it differs from what is wanted.
    differences: Vec<String>,
}

impl<Stored> Found<Stored> {
    pub fn new(stored: Stored, identity: String, holders: Holders, differences: Vec<String>) -> Self {
        let content = if differences.is_empty() { Match::Exact } else { Match::Differs };
        Self { stored, live: Live { identity, holders, content }, differences }
    }
}

/// One kind of object, with the content that a resource wants it to have.
#[async_trait]
pub trait Held: Sync {
    type Stored: Send + Sync;

    fn subject(&self) -> ObjectName;

    /// `None` only on proof that it does not exist.
    async fn read(&self, waiter: &Waiter) -> Result<Option<Found<Self::Stored>>, Failure>;

    /// Creates it, or gives it the wanted content.
    async fn write(&self, waiter: &Waiter, over: Option<&Self::Stored>, with: &Holders) -> Result<Written, Failure>;

    async fn write_holders(&self, waiter: &Waiter, on: &Self::Stored, holders: &Holders) -> Result<Written, Failure>;

    /// Deletes it, and waits until it is gone.
    async fn delete(&self, waiter: &Waiter, stored: &Self::Stored) -> Result<Written, Failure>;

    /// Waits until it is healthy.
    async fn ready(&self, _: &Waiter) -> Result<(), Failure> {
        Ok(())
    }

    /// Why it cannot be deleted, in words that complete "The catalog NAME ...".
    fn reason_to_stay(&self, _: &Self::Stored) -> Option<&'static str> {
        None
    }

    /// Whether it can remove itself once it is written, and must then not be made again.
    fn may_vanish(&self) -> bool {
        false
    }

    /// Adds to the holders that a create confirms.
    fn to_confirm(&self, holders: Holders) -> Holders {
        holders
    }
}

/// An object that is as wanted, and healthy.
pub struct Applied<Stored> {
    pub stored: Stored,
    /// For the state.
    pub identity: Option<String>,
    pub notice: Option<Notice>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Create(Holders),
    Change(Holders),
    /// Write the holders alone.
    Record(Holders),
    /// As `Record` if that is needed at all, and then wait until the object is healthy.
    Join(Holders),
    Delete,
}

/// How far [`Work`] goes.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Checked,
    Written,
    Finished,
}

/// One resource's work on one object. It can stop after each stage, so that a resource with several objects can take
/// them all through one stage before the next. Each stage includes the earlier ones.
pub struct Work<'a, H> {
    held: &'a H,
    me: &'a Claim,
    intent: Intent,
    until: Stage,
    /// What the first write that was sent did, if there was one.
    first_write: Option<FirstWrite>,
    /// How the resource stood to the object before that write.
    relation_before: Option<Relation>,
    /// The object has been written and was healthy afterwards, or it has been deleted.
    is_written: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum FirstWrite {
    Created,
    /// The object was as wanted already.
    PickedUp,
    Changed,
}

impl<'a, H: Held> Work<'a, H> {
    pub fn new(held: &'a H, me: &'a Claim, intent: Intent) -> Self {
        Self { held, me, intent, until: Stage::Finished, first_write: None, relation_before: None, is_written: false }
    }

    async fn run(&mut self, waiter: &Waiter, until: Stage) -> Result<Option<Found<H::Stored>>, Failure> {
        self.until = until;
        let (refusal, found) = match reconcile(self, waiter).await? {
            // One observation takes several requests, and the object may have been deleted between them.
            (Some(_), _) => reconcile(self, waiter).await?,
            outcome => outcome,
        };
        refusal.map_or(Ok(found), |refusal| Err(refusal.into()))
    }

    /// Fails if another holder stands in the way. Writes nothing.
    pub async fn check(&mut self, waiter: &Waiter) -> Result<(), Failure> {
        self.run(waiter, Stage::Checked).await.map(drop)
    }

    /// Writes the object, and waits until it is healthy. The id of a create is still unconfirmed then.
    pub async fn write(&mut self, waiter: &Waiter) -> Result<(), Failure> {
        self.run(waiter, Stage::Written).await.map(drop)
    }

    /// For a create or an update.
    pub async fn finish(&mut self, waiter: &Waiter) -> Result<Applied<H::Stored>, Failure> {
        let found = self.run(waiter, Stage::Finished).await?;
        let found = found.ok_or_else(|| Failure::NotStored { subject: self.subject(), field: "the object" })?;
        let (identity, notice) = (found.live.identity_for(self.me), self.notice(&found.live));
        Ok(Applied { stored: found.stored, identity, notice })
    }

    /// As [`Self::finish`], for an object that [`Held::may_vanish`].
    pub async fn finish_if_present(&mut self, waiter: &Waiter) -> Result<Option<Notice>, Failure> {
        Ok(self.run(waiter, Stage::Finished).await?.and_then(|found| self.notice(&found.live)))
    }

    fn notice(&self, live: &Live) -> Option<Notice> {
        let subject = self.held.subject();
        match live.relation(self.me) {
            Relation::First | Relation::Later => Some(Notice::Shared(subject)),
            _ if self.intent == Intent::Update => None,
            Relation::MadeByOtherTool => Some(Notice::Found(subject)),
            _ => (self.first_write == Some(FirstWrite::PickedUp)).then_some(Notice::PickedUp(subject)),
        }
    }

    /// Whether it has sent a request that records its id.
    pub fn has_begun(&self) -> bool {
        self.first_write.is_some()
    }

    /// Takes the id of a failed create off an object that others hold. Tells whether the create made the object and
    /// it is still there. Only then may the resource be tainted.
    pub async fn withdraw(&self, waiter: &Waiter) -> bool {
        if !self.has_begun() || self.intent == Intent::Update {
            return false;
        }
        let is_held = match Self::new(self.held, self.me, Intent::Withdraw).run(waiter, Stage::Finished).await {
            Ok(found) => found.is_some_and(|found| found.live.holders.contains(self.me.id())),
            // The id may be confirmed, and only a tainted resource could then take it off the object.
            Err(_) => self.is_written,
        };
        is_held && self.first_write == Some(FirstWrite::Created)
    }
}

#[async_trait]
impl<H: Held> Reconcile for Work<'_, H> {
    type Observed = Option<Found<H::Stored>>;
    type Step = Step;
    type End = Option<Refusal>;
    type Error = Failure;

    fn subject(&self) -> String {
        self.held.subject().to_string()
    }

    async fn observe(&mut self, waiter: &Waiter) -> Result<Self::Observed, Failure> {
        if self.intent == Intent::Destroy && self.is_written {
            return Ok(None);
        }
        self.held.read(waiter).await
    }

    fn next(&self, seen: &Self::Observed) -> Next<Step, Option<Refusal>> {
        let intent = match (self.intent, seen) {
            (_, None) if self.is_written && self.held.may_vanish() => return Next::Finish(None),
            (_, Some(_)) if self.is_written && self.until == Stage::Written => return Next::Finish(None),
            (Intent::Update, Some(_)) if self.is_written => return Next::Finish(None),
            (Intent::Create, _) if self.is_written => Intent::Confirm,
            (Intent::Destroy, Some(found)) if self.held.reason_to_stay(&found.stored).is_some() => Intent::Abandon,
            (intent, _) => intent,
        };
        let live = seen.as_ref().map(|found| &found.live);
        let record = |holders: Holders| match live {
            Some(live) if live.holders != holders => Next::Do(Step::Record(holders)),
            _ => Next::Finish(None),
        };
        match decide(intent, self.me, live) {
            Decision::Refuse(other_owner) if intent == Intent::Update => {
                Next::Finish(Some(Refusal::NotHeld(self.held.subject(), other_owner)))
            }
            Decision::Refuse(other_owner) => {
                let differences = seen.as_ref().map_or(&[][..], |found| &found.differences);
                Next::Finish(Some(Refusal::differing(self.held.subject(), other_owner, differences)))
            }
            _ if self.until == Stage::Checked => Next::Finish(None),
            Decision::Create(holders) => Next::Do(Step::Create(holders)),
            Decision::Change(holders) => Next::Do(Step::Change(holders)),
            Decision::Share(holders) if intent == Intent::Confirm => record(self.held.to_confirm(holders)),
            Decision::Share(holders) if intent != Intent::Withdraw => Next::Do(Step::Join(holders)),
            Decision::Share(holders) | Decision::Leave(holders, _) => record(holders),
            Decision::Delete => Next::Do(Step::Delete),
            Decision::Done => Next::Finish(None),
        }
    }

    async fn perform(&mut self, waiter: &Waiter, step: Step, seen: Self::Observed) -> Result<Performed, Failure> {
        let Some(Found { stored, live, .. }) = seen else {
            let Step::Create(holders) = step else { return Ok(Performed::Other) };
            (self.first_write, self.is_written) = (Some(FirstWrite::Created), false);
            let written = self.held.write(waiter, None, &holders).await?;
            return Ok(self.await_health(waiter, written).await?.of("the object"));
        };
        let was_there = live.content == Match::Exact && live.holders.is_recorded();
        self.first_write.get_or_insert(if was_there { FirstWrite::PickedUp } else { FirstWrite::Changed });
        self.relation_before.get_or_insert(live.relation(self.me));
        let written = match step {
            Step::Record(holders) => return Ok(self.held.write_holders(waiter, &stored, &holders).await?.of(RECORD)),
            Step::Delete => {
                self.is_written = self.held.delete(waiter, &stored).await? == Written::Done;
                return Ok(Performed::Other);
            }
            Step::Join(holders) if holders == live.holders => Written::Done,
            Step::Join(holders) => self.held.write_holders(waiter, &stored, &holders).await?,
            Step::Create(holders) | Step::Change(holders) => self.held.write(waiter, Some(&stored), &holders).await?,
        };
        Ok(self.await_health(waiter, written).await?.of(RECORD))
    }
}

impl<H: Held> Work<'_, H> {
    async fn await_health(&mut self, waiter: &Waiter, written: Written) -> Result<Written, Failure> {
        if written == Written::Done {
            self.held.ready(waiter).await?;
            self.is_written = true;
        }
        Ok(written)
    }
}

/// With [`Intent::Destroy`], deletes the object if `me` is its only holder. Otherwise it takes its id off the object,
/// and says why that stays.
pub async fn give_up<H: Held>(
    held: &H,
    waiter: &Waiter,
    me: &Claim,
    intent: Intent,
) -> Result<Option<Notice>, Failure> {
    let mut work = Work::new(held, me, intent);
    let Some(found) = work.run(waiter, Stage::Finished).await? else { return Ok(None) };
    let relation = work.relation_before.unwrap_or_else(|| found.live.relation(me));
    let reason = held.reason_to_stay(&found.stored).filter(|_| relation == Relation::Only);
    Ok(Some(reason.map_or_else(|| Notice::left(held.subject(), relation), |why| Notice::Left(held.subject(), why))))
}
