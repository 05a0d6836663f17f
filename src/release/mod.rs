//! Bringing a Helm release to what is wanted: observe, decide, act, observe again.

pub mod claims;
mod companions;
mod converge;
mod decide;
mod error;
pub mod globals;
mod liveness;
pub mod marks;
pub mod observe;
mod operation;
mod records;
mod remove;
mod rollback;
mod wanted;

use std::fmt;
use std::sync::Mutex;

pub use converge::{Setback, Standing, converge};
pub use error::{Error, Notice};
pub use remove::{Removal, remove};
pub use wanted::{WITHHELD, Wanted};

use crate::readiness::{Failure, Waiter};
use crate::shared::{PerKey, lock};

/// Where a release is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub cluster: String,
    pub namespace: String,
    pub name: String,
}

/// As an import id.
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}/{}", self.cluster, self.namespace, self.name)
    }
}

/// Keeps the resources of one run from working on the same release at once.
#[derive(Default)]
pub struct Locks(PerKey<Location, tokio::sync::Mutex<()>>);

/// One resource's work on releases.
pub struct Session<'a> {
    pub waiter: Waiter,
    locks: &'a Locks,
    notices: Mutex<Vec<Notice>>,
}

impl<'a> Session<'a> {
    pub fn new(waiter: Waiter, locks: &'a Locks) -> Self {
        Self { waiter, locks, notices: Mutex::default() }
    }

    pub fn notice(&self, notice: Notice) {
        let mut notices = lock(&self.notices);
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut lock(&self.notices))
    }

    async fn exclusive(&self, location: &Location) -> Result<tokio::sync::OwnedMutexGuard<()>, Failure> {
        let turn = self.locks.0.get(location.clone()).lock_owned();
        self.waiter.queue(&format!("release {}", location.name), "another resource is working on it", turn).await
    }
}
