//! Creating, updating and destroying a manifest.

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::history::ManifestHistory;
use super::items::digests;
use super::messages::{report_fields_of_others, report_remains};
use super::objects::apply::{ApplyRequest, Outcome, apply};
use super::objects::delete::{self, Remains};
use super::objects::{Error, ManifestObject, MemberOutcome, TextChange};
use super::state::{Entry, Item, Private};
use super::{Manifest, files, moved};
use crate::object::{ObjectRef, ObjectSet};
use crate::ownership::{Claim, Gain, Notice};
use crate::plugin::{Report, Reportable, headline, list};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{Check, fill, is_on, known, string, texts, unless_errors};
use crate::terraform::report::{self, Explain};
use crate::terraform::resource::{Call, Resource};
use crate::terraform::schema::Attributes;
use crate::terraform::{drift_ignore, timeouts, wait_for};
use crate::wait::{Purpose, Waiter};

const AFTER_FAILED_CREATE: &str = "The objects that were applied are in the state, which marks the resource as \
     tainted. The next plan shows it as replaced, but the apply keeps those objects that are still in the manifest.";

pub fn waiter(provider: &ConfiguredProvider, manifest: &Manifest, purpose: Purpose) -> Waiter {
    provider.waiter(&string(&manifest.cluster_id), manifest.label(), purpose)
}

/// The plan's objects with the texts that the plan does not hold.
async fn items(
    planned: &Manifest,
    config: &Manifest,
    prior: Option<&Manifest>,
    diags: &mut Diagnostics,
) -> Option<Vec<Item>> {
    let mut complete = planned.clone().with_write_only_of(config);
    complete.load_files(diags).await;
    unless_errors(diags, ())?;
    let items = match prior {
        Some(prior) => complete.items_after(prior, diags)?,
        None => complete.items(diags)?,
    };
    items.iter().for_each(Item::mask_secrets);
    if planned.object_digests != digests(planned, &items) {
        let detail = "A file has changed since the plan was made. Nothing was changed. Plan and apply again.";
        diags.fail(headline!("Manifest changed since the plan").on("object_digests"), detail);
    } else if planned.objects.is_value() && !is_as_planned(planned, &items) {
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
struct Change<'a> {
    members: Vec<ManifestObject<'a>>,
    dropped: Option<delete::Removal<'a>>,
    me: &'a Claim,
    is_imported: bool,
    purpose: Purpose,
}

/// `None` if an argument is invalid.
async fn perform(
    planned: &Manifest,
    provider: &ConfiguredProvider,
    diags: &mut Diagnostics,
    change: Change<'_>,
) -> Option<Outcome> {
    let Change { members, dropped, me, is_imported, purpose } = change;
    let ignore = drift_ignore::rules(diags, &planned.drift_ignore);
    let prerequisites = wait_for::prerequisites(diags, &planned.wait_for);
    let waiter = unless_errors(diags, waiter(provider, planned, purpose))?;
    let request = ApplyRequest {
        members,
        dropped,
        me,
        is_imported,
        ignore: &ignore,
        prerequisites: &prerequisites,
        wait: is_on(&planned.wait),
    };
    let mut outcome = apply(&waiter, request).await;
    let remains = explaining_import(std::mem::take(&mut outcome.remains), is_imported);
    report_remains(diags, planned.cluster(), remains, &ObjectSet::default());
    report_fields_of_others(diags, &outcome.members);
    Some(outcome)
}

fn explaining_import(mut remains: Remains, is_imported: bool) -> Remains {
    for notice in remains.notices.iter_mut().filter(|_| is_imported) {
        if let Notice::Left(_, reason) = notice {
            *reason = "was imported, and never applied from this manifest";
        }
    }
    remains
}

/// The state after a successful apply. `members` are the outcomes of the items that have a text.
fn complete(mut planned: Manifest, private: &mut Private, items: &[Item], members: Vec<MemberOutcome>) -> Manifest {
    let (mut earlier, mut members) = (std::mem::take(private), members.into_iter());
    let mut entries = Vec::new();
    for item in items {
        let member = if item.lacks_text { None } else { members.next() };
        let object = member.as_ref().map_or(&item.declared.reference, |member| &member.object).clone();
        let (name, (uid, fields)) = (object.to_string(), member.map(|it| (it.identity, it.applied_fields)).unzip());
        private.uids.extend(uid.unwrap_or_else(|| earlier.uids.remove(&name)).map(|uid| (name.clone(), uid)));
        let fields = fields.or_else(|| earlier.applied_fields.remove(&name)).filter(|_| item.is_write_only());
        private.outlines.extend(item.source.is_on_disk().then(|| (name.clone(), files::outline(&item.declared))));
        private.applied_fields.extend(fields.map(|fields| (name, fields)));
        entries.push(Entry::new(&object, item.is_write_only()));
    }
    for (entry, found) in planned.objects.iter_mut().flatten().zip(&entries) {
        fill(&mut entry.namespace, found.namespace.clone());
    }
    fill(&mut planned.objects, Value::Value(entries));
    Manifest { drifted_objects: texts([]), ..planned }
}

/// Adds to `state` what a failed apply has done, so that no object is lost track of.
fn record_failure(state: &mut Manifest, private: &mut Private, items: &[Item], members: Vec<MemberOutcome>) {
    let (mut entries, known) = (state.entries().to_vec(), ObjectSet::of(&state.references()));
    let overwritten = ObjectSet::of(&private.overwritten);
    for (item, member) in items.iter().filter(|item| !item.lacks_text).zip(members) {
        if member.is_gained && !known.contains(&member.object) {
            entries.push(Entry::new(&member.object, item.is_write_only()));
            private.unconfirmed.push(member.object);
        } else if member.may_be_written && !overwritten.contains(&member.object) {
            private.overwritten.push(member.object);
        }
    }
    state.objects = Value::Value(entries);
    private.is_unfinished = true;
}

pub async fn create(mut planned: Manifest, config: &Manifest, call: Call<'_, Manifest>) -> Option<Manifest> {
    let Call { provider, diags, private } = call;
    let items = items(&planned, config, None, diags).await?;
    let mut me = planned.hold().for_create();
    me.gain = Gain::ChangeOnly;
    planned.owner_id = known(me.id());
    let change = Change {
        members: items.iter().map(new_member).collect(),
        dropped: None,
        me: &me,
        is_imported: false,
        purpose: timeouts::budgets(diags, &planned.timeouts).create,
    };
    let Outcome { members, result, .. } = perform(&planned, provider, diags, change).await?;
    let Err(error) = result else { return Some(complete(planned, private, &items, members)) };

    let mut state = Manifest { objects: Value::Null, drifted_objects: texts([]), ..planned };
    private.has_failed_create = true;
    record_failure(&mut state, private, &items, members);
    if state.entries().is_empty() {
        return Err(error).explain(diags);
    }
    diags.fail(error.headline(), format!("{error}\n\n{AFTER_FAILED_CREATE}"));
    Some(state)
}

pub fn new_member(item: &Item) -> ManifestObject<'_> {
    ManifestObject { declared: &item.declared, change: TextChange::New, identity: None }
}

/// Whether an update changes no more than how the provider works, as with `timeouts`.
fn is_settings_only(planned: &Manifest, prior: &Manifest) -> bool {
    let with_prior_settings = Manifest {
        timeouts: prior.timeouts.clone(),
        wait_for: prior.wait_for.clone(),
        deletion_policy: prior.deletion_policy.clone(),
        wait: if is_on(&planned.wait) { planned.wait } else { prior.wait },
        adopt_existing: if is_on(&planned.adopt_existing) { planned.adopt_existing } else { prior.adopt_existing },
        ..planned.clone()
    };
    with_prior_settings == *prior
}

/// After a failure it returns the prior state, with the objects that were added.
pub async fn update(
    planned: Manifest,
    prior: &Manifest,
    config: &Manifest,
    call: Call<'_, Manifest>,
) -> Option<Manifest> {
    let Call { provider, diags, private } = call;
    if is_settings_only(&planned, prior) {
        return Some(planned);
    }
    let items = items(&planned, config, Some(prior), diags).await?;
    let purpose = timeouts::budgets(diags, &planned.timeouts).update;
    if prior.is_moving() {
        moved::find(&waiter(provider, &planned, purpose), prior, private, diags).await?;
    }
    let history = ManifestHistory::new(prior, private, &planned);
    if let Some(item) = items.iter().find(|item| item.lacks_text && history.has_drifted(&item.declared.reference)) {
        let why = format!(
            "{} has drifted, and cannot be restored because the text no longer has it. Put it back, or change \
             `yaml_wo_version` to delete it",
            item.declared.reference
        );
        diags.refuse("yaml_wo", why);
        return None;
    }
    let mut me = planned.hold().for_update(prior.hold());
    me.gain = if prior.hold().is_pending() { Gain::ChangeAndDelete } else { Gain::ChangeOnly };
    let (leaving, own, wanted_again) = (leaving(prior, &items), prior.declared(), &ObjectSet::default());
    let (policy, uids) = (planned.deletion_policy(private), &private.uids_of_held_objects());
    let change = Change {
        members: items.iter().filter(|item| !item.lacks_text).map(|item| history.member(item)).collect(),
        dropped: Some(delete::Removal { objects: &leaving, own: &own, wanted_again, policy, me: &me, uids }),
        me: &me,
        is_imported: private.is_imported,
        purpose,
    };
    let Outcome { members, result, .. } = perform(&planned, provider, diags, change).await?;
    if let Err(error) = result {
        diags.fail(error.headline(), format!("{error}{}", not_yet_deleted(&error, &leaving)));
        let mut state = Manifest { cluster_id: planned.cluster_id, ..prior.clone() };
        record_failure(&mut state, private, &items, members);
        return Some(state);
    }
    Some(complete(planned, private, &items, members))
}

/// A paragraph about the objects that an update would have deleted at its end, or nothing.
fn not_yet_deleted(error: &Error, leaving: &[ObjectRef]) -> String {
    if leaving.is_empty() || !matches!(error, Error::Rejected { .. } | Error::Unhealthy(_)) {
        return String::new();
    }
    format!(
        "\n\nThese objects have left the manifest, and are deleted when the rest is healthy:\n{}\n\nIf one of them is in \
         the way, as under a quota, remove it in one apply and add the new object in the next.",
        list(leaving)
    )
}

pub fn leaving(prior: &Manifest, wanted: &[Item]) -> Vec<ObjectRef> {
    let wanted = ObjectSet::of(wanted.iter().map(|item| &item.declared.reference));
    prior.references().into_iter().filter(|object| !wanted.contains(object)).collect()
}

/// The objects that the replacement of `state` has in the same cluster, or may have.
pub async fn wanted_again(state: &Manifest, successor: Option<&Manifest>) -> ObjectSet {
    let Some(mut successor) = successor.filter(|successor| successor.cluster_id == state.cluster_id).cloned() else {
        return ObjectSet::default();
    };
    if successor.objects.is_unknown() {
        return ObjectSet::of(&state.references());
    }
    successor.load_files(&mut Diagnostics::default()).await;
    let items = successor.items(&mut Diagnostics::default()).into_iter().flatten();
    let write_only = successor.entries().iter().filter(|entry| entry.is_write_only()).map(Entry::reference);
    items.map(|item| item.declared.reference).chain(write_only).map(|object| (object, ())).collect()
}

pub async fn destroy(state: &Manifest, successor: Option<&Manifest>, call: Call<'_, Manifest>) -> Option<()> {
    let Call { provider, diags, private } = call;
    if state.is_moving() {
        moved::refuse_destroy(diags);
        return None;
    }
    let waiter = waiter(provider, state, timeouts::budgets(diags, &state.timeouts).delete);
    let policy = state.deletion_policy(private);
    let request = delete::Removal {
        objects: &state.references(),
        own: &state.declared(),
        wanted_again: &wanted_again(state, successor).await,
        policy,
        me: &state.hold().in_state(),
        uids: &private.uids_of_held_objects(),
    };
    let mut remains = Remains::default();
    let result = request.delete(&waiter, &mut remains).await;
    report_remains(diags, state.cluster(), explaining_import(remains, private.is_imported), request.wanted_again);
    match result {
        Err(Error::Wait(failure)) => report::end_destroy(diags, failure),
        other => other.explain(diags),
    }
}
