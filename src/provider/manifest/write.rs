//! Creating, updating and destroying a manifest.

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::handover::is_among;
use super::history::History;
use super::messages::report_notices;
use super::state::{Entry, Item, Manifest, Private};
use crate::helm::manifest::ObjectRef;
use crate::objects::apply::{self, Change, Error, Member, MemberOutcome, Outcome};
use crate::objects::delete::{self, Departure, Fate};
use crate::objects::ownership::Claimant;
use crate::plugin::{Report, headline};
use crate::provider::input::{fill, is_on, known, non_empty, string, texts, unless_errors};
use crate::provider::report::{self, Explain, Reportable};
use crate::provider::run::Run;
use crate::provider::schema::Attributes;
use crate::provider::{drift_ignore, holding, timeouts, wait_for};
use crate::readiness::{Budget, Waiter};
use crate::shared::lock;

const AFTER_FAILED_CREATE: &str = "The objects that were applied are in the state, which marks the resource as \
     tainted. The next plan shows it as replaced, but the apply keeps those objects that are still in the manifest.";

fn waiter(run: &Run, manifest: &Manifest, budget: Budget) -> Waiter {
    Waiter::new(&run.server, &string(&manifest.cluster_id), manifest.label(), budget)
}

/// The plan's objects with those of `yaml_wo`, which only the configuration has.
fn items(planned: &Manifest, config: &Manifest, diags: &mut Diagnostics) -> Option<Vec<Item>> {
    let items = planned.clone().with_write_only_of(config).items(diags)?;
    items.iter().for_each(Item::mask_secrets);
    if planned.objects.is_value() && !is_as_planned(planned, &items) {
        let detail = "`yaml_wo` has other objects than it had in the plan. Nothing was changed. Plan and apply again.";
        diags.fail(headline!("Manifest changed since the plan").on("yaml_wo"), detail);
    }
    unless_errors(diags, items)
}

fn is_as_planned(planned: &Manifest, items: &[Item]) -> bool {
    let objects = planned.references();
    objects.len() == items.len()
        && objects.iter().zip(items).all(|(object, item)| object.is_same_as(&item.declared.reference))
}

/// What differs between a create and an update.
struct Work<'a> {
    members: Vec<Member<'a>>,
    dropped: Vec<Departure>,
    me: &'a Claimant,
    is_imported: bool,
    budget: Budget,
}

/// `None` if an argument is invalid.
async fn perform(planned: &Manifest, run: &Run, diags: &mut Diagnostics, work: Work<'_>) -> Option<Outcome> {
    let Work { members, dropped, me, is_imported, budget } = work;
    let ignore = drift_ignore::rules(diags, &planned.drift_ignore);
    let prerequisites = wait_for::prerequisites(diags, &planned.wait_for);
    let waiter = unless_errors(diags, waiter(run, planned, budget))?;
    let request = apply::Request {
        members,
        dropped,
        me,
        is_imported,
        ignore: &ignore,
        prerequisites: &prerequisites,
        wait: is_on(&planned.wait),
    };
    let mut outcome = apply::apply(&waiter, request).await;
    report_notices(diags, std::mem::take(&mut outcome.notices));
    // Even an apply that failed before it came to these must keep track of them, because no other state has them.
    let handed_over = run.handed_over.get(string(&planned.cluster_id));
    for member in &mut outcome.members {
        member.is_gained |= is_among(&member.object, &lock(&handed_over));
    }
    Some(outcome)
}

/// The state after a successful apply.
fn complete(mut planned: Manifest, items: &[Item], members: Vec<MemberOutcome>) -> (Manifest, Private) {
    let mut private = Private::default();
    let entries = items.iter().zip(&members).map(|(item, member)| Entry::new(&member.object, item.is_write_only));
    fill(&mut planned.objects, Value::Value(entries.collect()));
    for (entry, member) in planned.objects.iter_mut().flatten().zip(members) {
        fill(&mut entry.namespace, non_empty(&member.object.namespace));
        if entry.is_write_only() {
            private.applied_fields.insert(entry.reference().to_string(), member.applied_fields);
        }
    }
    planned.drifted_objects = texts([]);
    (planned, private)
}

/// Adds to `state` what a failed apply has done, so that no object is lost track of.
fn record_failure(state: &mut Manifest, private: &mut Private, items: &[Item], members: Vec<MemberOutcome>) {
    let mut entries = state.entries().to_vec();
    for (item, member) in items.iter().zip(members) {
        if member.is_gained && state.entry_for(&member.object).is_none() {
            entries.push(Entry::new(&member.object, item.is_write_only));
            private.unconfirmed.push(member.object);
        } else if member.may_be_written && !is_among(&member.object, &private.overwritten) {
            private.overwritten.push(member.object);
        }
    }
    state.objects = Value::Value(entries);
    private.is_unfinished = true;
}

pub async fn create(
    mut planned: Manifest,
    run: &Run,
    diags: &mut Diagnostics,
    config: &Manifest,
) -> Option<(Manifest, Private)> {
    let items = items(&planned, config, diags)?;
    let me = holding::for_create(&planned.adopt_existing);
    planned.owner_id = known(me.id());
    let work = Work {
        members: items.iter().map(|item| Member { declared: &item.declared, change: Change::New }).collect(),
        dropped: Vec::new(),
        me: &me,
        is_imported: false,
        budget: timeouts::budgets(diags, &planned.timeouts).create,
    };
    let Outcome { members, result, .. } = perform(&planned, run, diags, work).await?;
    let Err(error) = result else { return Some(complete(planned, &items, members)) };

    let mut state = Manifest { objects: Value::Null, drifted_objects: texts([]), ..planned };
    let mut private = Private { has_failed_create: true, ..Private::default() };
    record_failure(&mut state, &mut private, &items, members);
    if state.entries().is_empty() {
        return Err(error).explain(diags);
    }
    diags.fail(error.headline(), format!("{error}\n\n{AFTER_FAILED_CREATE}"));
    Some((state, private))
}

/// Whether an update changes no more than how the provider works, as with `timeouts`.
fn is_settings_only(planned: &Manifest, prior: &Manifest) -> bool {
    let with_prior_settings = Manifest {
        timeouts: prior.timeouts.clone(),
        wait_for: prior.wait_for.clone(),
        wait: if is_on(&planned.wait) { planned.wait } else { prior.wait },
        adopt_existing: if is_on(&planned.adopt_existing) { planned.adopt_existing } else { prior.adopt_existing },
        ..planned.clone()
    };
    with_prior_settings == *prior
}

/// After a failure it returns the prior state, with the objects that were added.
pub async fn update(
    planned: Manifest,
    run: &Run,
    diags: &mut Diagnostics,
    prior: &Manifest,
    config: &Manifest,
    private: &mut Private,
) -> Option<Manifest> {
    private.handover = None;
    if is_settings_only(&planned, prior) {
        return Some(planned);
    }
    let items = items(&planned, config, diags)?;
    let me = holding::for_update(&prior.owner_id, &planned.adopt_existing, &prior.adopt_existing);
    let history = History::new(prior, private, &planned);
    let is_dropped = |object: &ObjectRef| !items.iter().any(|item| item.declared.reference.is_same_as(object));
    let dropped = prior.references().into_iter().filter(is_dropped);
    let work = Work {
        members: items.iter().map(|item| Member { declared: &item.declared, change: history.change(item) }).collect(),
        dropped: dropped.map(|object| Departure { object, fate: Fate::Delete }).collect(),
        me: &me,
        is_imported: private.is_imported,
        budget: timeouts::budgets(diags, &planned.timeouts).update,
    };
    let Outcome { members, result, .. } = perform(&planned, run, diags, work).await?;
    if result.explain(diags).is_none() {
        let mut state = prior.clone();
        record_failure(&mut state, private, &items, members);
        return Some(state);
    }
    let (state, fresh) = complete(planned, &items, members);
    *private = fresh;
    Some(state)
}

pub async fn destroy(state: &Manifest, run: &Run, diags: &mut Diagnostics, private: &mut Private) -> Option<()> {
    let mut waiter = waiter(run, state, timeouts::budgets(diags, &state.timeouts).delete);
    waiter.expect_no_new_rights();
    let departures = private.handover.take().unwrap_or_default().departures(state);
    let still_wanted = departures.iter().filter(|each| matches!(each.fate, Fate::HandOver | Fate::Keep | Fate::Renew));
    lock(&run.handed_over.get(string(&state.cluster_id))).extend(still_wanted.map(|each| each.object.clone()));
    let request = delete::Request {
        departures: &departures,
        staying: Vec::new(),
        me: &holding::in_state(&state.owner_id),
        is_imported: private.is_imported,
    };
    let mut notices = Vec::new();
    let result = delete::delete(&waiter, request, &mut notices).await;
    report_notices(diags, notices);
    match result {
        Err(Error::Wait(failure)) => report::end_destroy(diags, failure),
        other => other.explain(diags),
    }
}
