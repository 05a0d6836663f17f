//! Lets a destroy yield to a create of the same release in the same run.
//!
//! After a rename without `moved`, Terraform runs the two side by side in no order. The owner id settles it only if
//! the create gets there first.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::Location;
use crate::readiness::{Failure, Pending, Waiter};
use crate::shared::lock;

/// How long a destroy gives a create that started with it to show itself.
const GRACE: Duration = Duration::from_millis(500);
/// During an apply a create follows its plan at once, or not at all.
const PLAN_TO_CREATE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    Planned(Instant),
    Running,
    Won,
    Lost,
}

#[derive(Default)]
pub struct Claims {
    creates: Mutex<HashMap<Location, Claim>>,
    planned_destroys: Mutex<HashSet<Location>>,
}

/// A running create. It counts as lost unless `win` is called.
pub struct Ticket<'a> {
    claims: &'a Claims,
    at: Location,
    result: Claim,
}

impl Claims {
    /// Notes a planned create, and tells whether the same release is planned to be destroyed.
    pub fn plan_create(&self, at: &Location) -> bool {
        lock(&self.creates).entry(at.clone()).or_insert(Claim::Planned(Instant::now()));
        lock(&self.planned_destroys).contains(at)
    }

    /// Notes a planned destroy, and tells whether the same release is planned to be created.
    pub fn plan_destroy(&self, at: &Location) -> bool {
        lock(&self.planned_destroys).insert(at.clone());
        lock(&self.creates).contains_key(at)
    }

    pub fn begin(&self, at: &Location) -> Ticket<'_> {
        lock(&self.creates).insert(at.clone(), Claim::Running);
        Ticket { claims: self, at: at.clone(), result: Claim::Lost }
    }

    /// Waits for any create under one of a release's `names` to end, and says how it did.
    pub async fn outcome(&self, waiter: &Waiter, names: [&Location; 2]) -> Result<Option<Claim>, Failure> {
        let began = Instant::now();
        let look = || async {
            let claims: Vec<_> = names.iter().map(|at| lock(&self.creates).get(at).copied()).collect();
            let active = |claim: &Claim| match claim {
                Claim::Planned(since) => since.elapsed() < PLAN_TO_CREATE,
                other => *other == Claim::Running,
            };
            if claims.iter().flatten().any(active) {
                return Pending::coming("another resource in this run is taking it over").hold();
            }
            // A create that won holds the release's real name; one that lost may not have learned it.
            let lost = claims.contains(&Some(Claim::Lost)).then_some(Claim::Lost);
            let ended = claims[0].filter(|claim| *claim == Claim::Won).or(lost);
            match GRACE.checked_sub(began.elapsed()).filter(|_| ended.is_none()) {
                Some(rest) => Pending::coming("checking that no other resource wants it").after(rest).hold(),
                None => Ok(ended),
            }
        };
        waiter.until(format!("release {}", names[0].name), look).await
    }
}

impl Ticket<'_> {
    /// The chart has turned out to go under other names.
    pub fn relocate(&mut self, at: &Location) {
        let mut creates = lock(&self.claims.creates);
        creates.remove(&self.at);
        creates.insert(at.clone(), Claim::Running);
        self.at = at.clone();
    }

    pub fn win(&mut self) {
        self.result = Claim::Won;
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        lock(&self.claims.creates).insert(self.at.clone(), self.result);
    }
}
