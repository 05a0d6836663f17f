//! Why an object was not applied or not deleted.

use super::object::HeldObject;
use crate::kube::wait::Unhealthy;
use crate::object::ObjectRef;
use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::ApiError;
use crate::wait::{Failure, NO_REPLY, Obstacle, Waiter};

const RIGHTS_ADVICE: &str = "The token's user needs the rights to get, create, patch and delete this object, and any other right that the \
     error names. Grant them, or use another token.";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Wait(#[from] Failure),
    #[error("The cluster refused {object}: {error}{}", advice_on_rejection(object, error))]
    Rejected { object: ObjectRef, error: ApiError },
    #[error("The cluster refused to delete {object}: {error}")]
    NotDeleted { object: ObjectRef, error: ApiError },
    #[error(transparent)]
    Unhealthy(#[from] Box<Unhealthy>),
}

fn advice_on_rejection(object: &ObjectRef, error: &ApiError) -> &'static str {
    if error.is_about_immutable_field() && object.is("batch", "Job") {
        "\n\nA Job cannot be changed. The provider creates its own Job again once that has ended. So wait until it ends, or \
         delete it by hand, and apply again."
    } else if error.is_about_immutable_field() {
        "\n\nThis field cannot be changed in place. Give the object a new name, or delete it by hand and apply again."
    } else if error.is_request_too_large() {
        "\n\nRancher passes on at most 1 MiB for one object. Make the object smaller."
    } else {
        ""
    }
}

impl Error {
    /// If the time for the whole work has run out, the object whose turn it was is not at fault.
    pub fn with_progress(mut self, waiter: &Waiter, waiting_for: &str, progress: impl FnOnce() -> String) -> Self {
        if let Self::Wait(Failure::TimedOut(report)) = &mut self
            && report.seen == NO_REPLY
        {
            (report.waiting_for, report.seen) = (waiting_for.to_owned(), progress());
            report.waited = waiter.policy.budget.length.saturating_sub(waiter.remaining());
        }
        self
    }
    pub fn about(held: &HeldObject<'_>, failure: Failure) -> Self {
        match failure {
            Failure::Rejected(error) => Self::Rejected { object: held.reference(), error },
            Failure::TimedOut(mut report) if report.obstacle == Obstacle::Rights => {
                report.advice = RIGHTS_ADVICE;
                Self::Wait(Failure::TimedOut(report))
            }
            other => Self::Wait(other),
        }
    }
}

impl Reportable for Error {
    fn headline(&self) -> Headline {
        match self {
            Self::Wait(failure) => failure.headline(),
            Self::Unhealthy(unhealthy) => unhealthy.headline(),
            Self::Rejected { .. } => headline!("Object not applied"),
            Self::NotDeleted { .. } => headline!("Object not deleted"),
        }
    }
}
