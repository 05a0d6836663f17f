//! One plan that destroys an object under one address and keeps or creates it under another.
//!
//! That is what a rename, a new `for_each` key, a shift in `count` or an import does without a `moved` block. Terraform
//! plans and applies the two halves in no set order. So each planned destroy waits here until the rest of the plan has
//! gone quiet, and takes what it learns into the apply in its private state. A successor that is planned later than
//! that cannot be told to it, and fails the plan.

mod clash;
mod target;

use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tokio::time::Instant;

pub use self::clash::Clash;
use self::target::Overlap;
pub use self::target::{Key, Target};
use crate::shared::lock;

/// How long the plan must have been quiet before a destroy stops waiting for a successor.
const QUIET: Duration = Duration::from_millis(500);
/// Enough for a plan that refreshes nothing, as that of `destroy`, and once one destroy has waited in vain.
const BRIEFLY_QUIET: Duration = Duration::from_millis(100);
/// The longest that a check waits for the rest of the plan.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(10);

/// Who wants the object of a planned destroy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Successor {
    /// A resource with an id of its own.
    Other,
    /// A resource that holds the object already, beside the one that is destroyed.
    Sharer,
    /// A resource that imported the object, and so has the same id.
    Importer,
}

/// A planned destroy, by its place in the list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ticket(usize);

struct Destroy {
    target: Target,
    /// Its plan has been returned, so it can learn of no successor any more.
    is_settled: bool,
    successor: Option<Successor>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wish {
    Create,
    Keep,
}

/// What a plan does with the resource that already stands for an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// No resource in the state stands for it.
    Unrelated,
    Kept,
    Destroyed,
    /// It is in the state, and its plan was not seen. The CLI replaces a tainted resource without planning its destroy.
    NotPlanned,
}

#[derive(Default)]
struct Plan {
    in_state: Vec<Target>,
    destroys: Vec<Destroy>,
    wanted: Vec<(Wish, Target)>,
    calls_running: usize,
    /// How many of those are in [`Succession::await_other_plans`].
    calls_waiting: usize,
    /// How often all calls were found waiting, and were let go.
    quiet_moments: u64,
    last_call: Option<Instant>,
    has_refreshed: bool,
    has_waited_in_vain: bool,
    /// The CLI plans again during an apply, when it is too late for any of this.
    is_applying: bool,
}

#[derive(Default)]
pub struct Succession(Mutex<Plan>);

/// A call from the CLI that other plans may follow from.
pub struct Call<'a>(&'a Succession);

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let mut plan = lock(&self.0.0);
        plan.calls_running -= 1;
        plan.last_call = Some(Instant::now());
    }
}

impl Succession {
    pub fn call(&self) -> Call<'_> {
        lock(&self.0).calls_running += 1;
        Call(self)
    }

    pub fn refresh(&self) -> Call<'_> {
        lock(&self.0).has_refreshed = true;
        self.call()
    }

    pub fn begin_apply(&self) {
        lock(&self.0).is_applying = true;
    }

    /// The first plans of an apply come before any of its changes, and cannot be told from those of a plan.
    pub fn is_applying(&self) -> bool {
        lock(&self.0).is_applying
    }

    pub fn has_refreshed(&self) -> bool {
        lock(&self.0).has_refreshed
    }

    pub fn note_in_state(&self, target: Target) {
        lock(&self.0).in_state.push(target);
    }

    /// As far as the plan has come.
    pub fn fate_of(&self, wanted: &Target) -> Fate {
        let plan = lock(&self.0);
        let is_same = |existing: &Target| wanted.overlap(existing) == Overlap::Same;
        if plan.destroys.iter().any(|destroy| is_same(&destroy.target)) {
            Fate::Destroyed
        } else if plan.wanted.iter().any(|(wish, target)| *wish == Wish::Keep && is_same(target)) {
            Fate::Kept
        } else if plan.in_state.iter().any(is_same) {
            Fate::NotPlanned
        } else {
            Fate::Unrelated
        }
    }

    /// Lets the CLI plan what does not depend on the caller, which must hold a [`Call`].
    pub async fn await_other_plans(&self) {
        let started = Instant::now();
        let earlier_moments = {
            let mut plan = lock(&self.0);
            plan.calls_waiting += 1;
            plan.quiet_moments
        };
        while started.elapsed() < LONGEST_WAIT && !lock(&self.0).has_gone_quiet(started, earlier_moments) {
            tokio::time::sleep(POLL).await;
        }
        lock(&self.0).calls_waiting -= 1;
    }

    /// `replaces` is the other half, if this create is part of a replacement.
    pub fn will_create(&self, diags: &mut Diagnostics, target: Target, replaces: Option<Ticket>) {
        self.want(diags, Wish::Create, target, replaces);
    }

    pub fn will_keep(&self, diags: &mut Diagnostics, target: Target) {
        self.want(diags, Wish::Keep, target, None);
    }

    fn want(&self, diags: &mut Diagnostics, wish: Wish, target: Target, replaces: Option<Ticket>) {
        let mut clashes = Vec::new();
        self.note_wish(&mut clashes, wish, target, replaces);
        clashes.iter().for_each(|clash| clash.report(diags));
    }

    pub fn will_destroy(&self, diags: &mut Diagnostics, target: Target) -> Ticket {
        let mut clashes = Vec::new();
        let ticket = self.note_destroy(&mut clashes, target);
        clashes.iter().for_each(|clash| clash.report(diags));
        ticket
    }

    /// For a resource with many objects, which reports their clashes together.
    pub fn note_wish(&self, clashes: &mut Vec<Clash>, wish: Wish, target: Target, replaces: Option<Ticket>) {
        let mut plan = lock(&self.0);
        if plan.is_applying {
            return;
        }
        for (place, destroy) in plan.destroys.iter_mut().enumerate() {
            clashes.extend(destroy.meet(wish, &target, replaces == Some(Ticket(place))));
        }
        plan.wanted.push((wish, target));
    }

    pub fn note_destroy(&self, clashes: &mut Vec<Clash>, target: Target) -> Ticket {
        let mut plan = lock(&self.0);
        let mut destroy = Destroy { target, is_settled: false, successor: None };
        for (wish, wanted) in plan.wanted.iter().filter(|_| !plan.is_applying) {
            clashes.extend(destroy.meet(*wish, wanted, false));
        }
        plan.last_call.get_or_insert_with(Instant::now);
        plan.destroys.push(destroy);
        Ticket(plan.destroys.len() - 1)
    }

    /// Waits until a successor has shown itself, or the plan has gone quiet. The caller must hold no [`Call`].
    pub async fn settle(&self, ticket: Ticket) -> Option<Successor> {
        while !lock(&self.0).try_settle(ticket) {
            tokio::time::sleep(POLL).await;
        }
        lock(&self.0).destroys.get(ticket.0)?.successor
    }
}

impl Plan {
    fn has_gone_quiet(&mut self, since: Instant, earlier_moments: u64) -> bool {
        let latest = self.last_call.map_or(since, |last| last.max(since));
        if self.calls_running <= self.calls_waiting && latest.elapsed() >= BRIEFLY_QUIET {
            self.quiet_moments += 1;
        }
        self.is_applying || self.quiet_moments > earlier_moments
    }

    fn try_settle(&mut self, ticket: Ticket) -> bool {
        let patience = if self.has_refreshed && !self.has_waited_in_vain { QUIET } else { BRIEFLY_QUIET };
        let is_quiet = self.calls_running == 0 && self.last_call.is_none_or(|last| last.elapsed() >= patience);
        let Some(destroy) = self.destroys.get_mut(ticket.0) else { return true };
        destroy.is_settled = destroy.successor.is_some() || is_quiet || self.is_applying;
        self.has_waited_in_vain |= is_quiet && destroy.successor.is_none();
        destroy.is_settled
    }
}

impl Destroy {
    fn meet(&mut self, wish: Wish, wanted: &Target, is_own_replacement: bool) -> Option<Clash> {
        let subject = &self.target.subject;
        match wanted.overlap(&self.target) {
            Overlap::Unknown(attribute) if is_own_replacement || wanted.has_known_name() => {
                Some(Clash::Possible { subject: subject.clone(), attribute })
            }
            Overlap::Unknown(_) | Overlap::Different => None,
            // Each has its own id on the object, so the destroy only takes its own off.
            Overlap::Same if wish == Wish::Keep && wanted.owner_id != self.target.owner_id => {
                self.successor.get_or_insert(Successor::Sharer);
                None
            }
            Overlap::Same if self.is_settled && self.successor.is_none() => Some(Clash::TooLate(subject.clone())),
            Overlap::Same => {
                self.successor = Some(if wish == Wish::Keep { Successor::Importer } else { Successor::Other });
                Some(Clash::Passed(subject.clone()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tf_provider::value::Value;

    use super::*;
    use crate::objects::ownership::Subject;
    use crate::provider::input::known;

    /// `?` is an unknown value.
    fn release(cluster: &str, name: &str, owner: &str) -> Target {
        let value = |text| if text == "?" { Value::Unknown } else { known(text) };
        Target {
            subject: Subject { kind: "release", id: format!("{cluster}.{name}") },
            keys: vec![Key::new("cluster_id", &value(cluster)), Key::new("name", &value(name))],
            chart: known("web"),
            owner_id: value(owner),
        }
    }

    fn summaries(diags: &Diagnostics) -> Vec<&str> {
        diags.errors.iter().chain(&diags.warnings).map(|each| &*each.summary).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_destroy_learns_of_a_create_before_or_soon_after_it() {
        let (plan, mut diags) = (Succession::default(), Diagnostics::default());
        plan.will_create(&mut diags, release("c", "early", "?"), None);
        let early = plan.will_destroy(&mut diags, release("c", "early", "1"));
        let late = plan.will_destroy(&mut diags, release("c", "late", "2"));
        let slow_refresh = plan.refresh();
        let create = async {
            tokio::time::sleep(Duration::from_secs(30)).await;
            drop(slow_refresh);
            tokio::time::sleep(QUIET / 2).await;
            plan.will_create(&mut diags, release("c", "late", "?"), None);
        };
        let (early, late, ()) = tokio::join!(plan.settle(early), plan.settle(late), create);
        assert_eq!([early, late], [Some(Successor::Other); 2]);
        assert_eq!(summaries(&diags), ["Resource renamed without `moved`"; 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_successor_that_comes_too_late_fails_the_plan() {
        let (plan, mut diags) = (Succession::default(), Diagnostics::default());
        let ticket = plan.will_destroy(&mut diags, release("c", "a", "1"));
        assert_eq!(plan.settle(ticket).await, None);
        plan.will_create(&mut diags, release("c", "other", "?"), None);
        plan.will_keep(&mut diags, release("c", "a", "a-sharer"));
        assert_eq!(summaries(&diags), [""; 0]);

        let ticket = plan.will_destroy(&mut diags, release("c", "b", "2"));
        assert_eq!(plan.settle(ticket).await, None);
        plan.will_keep(&mut diags, release("c", "b", "2"));
        plan.will_create(&mut diags, release("c", "b", "?"), None);
        assert_eq!(summaries(&diags), ["Resource needs a `moved` block"; 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_check_learns_what_becomes_of_the_resource_that_has_its_object() {
        let (plan, mut diags) = (Succession::default(), Diagnostics::default());
        ["renamed", "kept", "tainted"].into_iter().for_each(|name| plan.note_in_state(release("c", name, "1")));
        let (_check, slow_refresh) = (plan.call(), plan.refresh());
        let others = async {
            tokio::time::sleep(LONGEST_WAIT / 2).await;
            drop(slow_refresh);
            plan.will_destroy(&mut diags, release("c", "renamed", "1"));
            plan.will_keep(&mut diags, release("c", "kept", "1"));
        };
        let check = async {
            plan.await_other_plans().await;
            ["renamed", "kept", "tainted", "new"].map(|name| plan.fate_of(&release("c", name, "?")))
        };
        assert_eq!(tokio::join!(check, others).0, [Fate::Destroyed, Fate::Kept, Fate::NotPlanned, Fate::Unrelated]);
    }

    #[test]
    fn fixed_names_and_unknown_keys_count() {
        let mut fixed = release("c", "real", "1");
        assert_eq!(release("c", "typed", "?").overlap(&fixed), Overlap::Different);
        fixed.keys[1].is_fixed = true;
        assert_eq!(release("c", "typed", "?").overlap(&fixed), Overlap::Same);
        assert_eq!(Target { chart: known("db"), ..release("c", "typed", "?") }.overlap(&fixed), Overlap::Different);
        assert_eq!(release("?", "real", "?").overlap(&fixed), Overlap::Unknown("cluster_id"));
    }
}
