//! The one loop that brings something to what is wanted: observe, decide, perform one step, and observe again.

use std::fmt::Debug;
use std::time::Duration;

use async_trait::async_trait;

use super::pace::Pace;
use super::{Failure, Waiter};
use crate::rancher::ErrorKind;

/// How often the server may accept one write without showing it.
const MAX_FRUITLESS_WRITES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The errors with which a conditional write is [`Written::Outdated`].
pub const OUTDATED: [ErrorKind; 2] = [ErrorKind::Conflict, ErrorKind::NotFound];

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

impl Written {
    /// For a write of `field`, which the next observation must show.
    pub fn of(self, field: &'static str) -> Performed {
        if self == Self::Done { Performed::Wrote(field) } else { Performed::Other }
    }
}

pub enum Next<Step, End> {
    Do(Step),
    Finish(End),
}

pub enum Performed {
    /// The server accepted a write of this field.
    Wrote(&'static str),
    Other,
}

#[async_trait]
pub trait Reconcile: Send {
    type Observed: Send;
    type Step: Clone + Debug + PartialEq + Send;
    type End: Send;
    type Error: From<Failure>;

    /// What is worked on, for messages.
    fn subject(&self) -> String;

    async fn observe(&mut self, waiter: &Waiter) -> Result<Self::Observed, Failure>;

    /// Does no I/O.
    fn next(&self, seen: &Self::Observed) -> Next<Self::Step, Self::End>;

    async fn perform(
        &mut self,
        waiter: &Waiter,
        step: Self::Step,
        seen: Self::Observed,
    ) -> Result<Performed, Self::Error>;
}

/// Returns the end, and the observation that it rests on. Steps that repeat come ever more slowly.
pub async fn reconcile<R: Reconcile>(work: &mut R, waiter: &Waiter) -> Result<(R::End, R::Observed), R::Error> {
    let (mut latest, mut pace) = (None, Pace::default());
    let mut fruitless_writes = 0;
    let mut seen = work.observe(waiter).await?;
    loop {
        let step = match work.next(&seen) {
            Next::Do(step) => step,
            Next::Finish(end) => return Ok((end, seen)),
        };
        log::debug!("{}: {step:?}", work.subject());
        let is_repeat = latest.replace(step.clone()).as_ref() == Some(&step);
        let performed = work.perform(waiter, step.clone(), seen).await?;
        if is_repeat {
            // The pause comes before the observation, so that a conditional write rests on a fresh one.
            waiter.pause(&work.subject(), "it is not yet as it was written", pace.next(LONGEST_PAUSE)).await?;
        } else {
            (pace, fruitless_writes) = (Pace::default(), 0);
        }
        seen = work.observe(waiter).await?;
        if let Performed::Wrote(field) = performed
            && matches!(work.next(&seen), Next::Do(again) if again == step)
        {
            fruitless_writes += 1;
            if fruitless_writes >= MAX_FRUITLESS_WRITES {
                return Err(Failure::NotStored { subject: work.subject(), field }.into());
            }
        }
    }
}
