//! Creating, updating and destroying a patch.

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::Patch;
use super::record::Standing;
use super::state::Item;
use super::work::{Goal, PatchWork, Takes};
use crate::manifest::Entry;
use crate::object::{ObjectRef, ObjectSet};
use crate::ownership::fresh_id;
use crate::plugin::{Report, headline};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{Check, is_on, known, string, texts};
use crate::terraform::report::{self, Explain};
use crate::terraform::resource::Call;
use crate::terraform::schema::Attributes;
use crate::terraform::{timeouts, wait_for};
use crate::wait::{Failure, Purpose, Waiter};

pub fn waiter(provider: &ConfiguredProvider, patch: &Patch, purpose: Purpose) -> Waiter {
    let cluster = string(&patch.cluster_id);
    provider.waiter(&cluster, format!("patch in cluster {cluster}"), purpose)
}

/// `None` for an item without a text.
pub fn work<'a>(patch: &'a Patch, item: &'a Item, standing: Standing, takes: Takes) -> Option<PatchWork<'a>> {
    let takes = if is_on(&patch.adopt_existing) && takes != Takes::None { Takes::All } else { takes };
    let goal = Goal {
        settings: item.settings.as_ref()?,
        standing,
        is_write_only: item.entry.is_write_only(),
        version: patch.version_of(&item.entry),
        takes,
    };
    Some(PatchWork::new(patch.owner_id.as_deref_option().unwrap_or_default(), &item.object, Some(goal)))
}

fn items(planned: &Patch, config: &Patch, prior: Option<&Patch>, diags: &mut Diagnostics) -> Option<Vec<Item>> {
    let complete = planned.clone().with_write_only_of(config);
    let items =
        prior.map_or_else(|| complete.items(&mut Diagnostics::default()), |prior| complete.items_after(prior, diags));
    let items = items.filter(|items| items.iter().map(|item| &item.entry).eq(planned.entries()));
    if items.is_none() {
        let detail = "`yaml_wo` has other objects than it had in the plan. Nothing was changed. Plan and apply again.";
        diags.fail(headline!("Patch changed since the plan").on("yaml_wo"), detail);
    }
    items
}

/// Waits for all objects, and changes none.
async fn check(waiter: &Waiter, patch: &Patch, items: &[&Item], takes: Takes) -> Result<(), Failure> {
    wait_for::prerequisites(&mut Diagnostics::default(), &patch.wait_for).wait(waiter).await?;
    for item in items {
        if let Some(work) = work(patch, item, Standing::Confirmed, takes) {
            work.check(waiter).await?;
        }
    }
    Ok(())
}

async fn write(waiter: &Waiter, patch: &Patch, item: &Item, standing: Standing, takes: Takes) -> Result<(), Failure> {
    match work(patch, item, standing, takes) {
        Some(work) => work.run(waiter).await,
        None => Ok(()),
    }
}

async fn put_back(waiter: &Waiter, patch: &Patch, objects: &[ObjectRef]) -> Result<(), Failure> {
    for object in objects.iter().rev() {
        PatchWork::new(&string(&patch.owner_id), object, None).run(waiter).await?;
    }
    Ok(())
}

/// After a failure that may have changed an object, it returns the state too, so that a destroy puts that back.
pub async fn create(
    planned: Patch,
    config: &Patch,
    Call { provider, diags, private }: Call<'_, Patch>,
) -> Option<Patch> {
    let items = items(&planned, config, None, diags)?;
    let patch = Patch { owner_id: known(&fresh_id()), ..planned };
    let waiter = &waiter(provider, &patch, timeouts::budgets(diags, &patch.timeouts).create);
    check(waiter, &patch, &items.iter().collect::<Vec<_>>(), Takes::Identical).await.explain(diags)?;
    let writes = async {
        let Some((first, others)) = items.split_first() else { return Ok(()) };
        write(waiter, &patch, first, Standing::Unconfirmed, Takes::Identical).await?;
        // The second round finds a create that has taken a field at the same time.
        for takes in [Takes::Identical, Takes::None] {
            for item in others {
                write(waiter, &patch, item, Standing::With(first.object.clone()), takes).await?;
            }
        }
        write(waiter, &patch, first, Standing::Confirmed, Takes::None).await
    };
    private.is_unfinished = writes.await.explain(diags).is_none();
    report::warn(diags, waiter.take_warnings());
    Some(patch)
}

pub async fn update(planned: Patch, prior: &Patch, config: &Patch, call: Call<'_, Patch>) -> Option<Patch> {
    let Call { provider, diags, private } = call;
    let items = items(&planned, config, Some(prior), diags)?;
    let has_drifted = |item: &Item| prior.has_drifted(&item.object);
    if let Some(item) = items.iter().find(|item| item.settings.is_none() && has_drifted(item)) {
        let why = format!(
            "{} has drifted, and the text no longer has it. Put it back, or change `yaml_wo_version`",
            item.object
        );
        diags.refuse("yaml_wo", why);
        return None;
    }
    let stays = |item: &&Item| {
        planned.keeps_write_only(prior) && prior.entries().contains(&item.entry) && item.entry.is_write_only()
    };
    let to_write: Vec<_> =
        items.iter().filter(|item| !stays(item) || has_drifted(item) || private.is_unfinished).collect();
    let held: Vec<_> = prior.entries().iter().map(|entry| prior.object_of(entry)).collect();
    let wanted = ObjectSet::of(items.iter().map(|item| &item.object));
    let leaving: Vec<_> = held.iter().filter(|object| !wanted.contains(object)).cloned().collect();

    let waiter = &waiter(provider, &planned, timeouts::budgets(diags, &planned.timeouts).update);
    check(waiter, &planned, &to_write, Takes::Unfinished).await.explain(diags)?;
    let writes = async {
        // An object without a namespace is in both lists after a change of `namespace`.
        put_back(waiter, &planned, &leaving).await?;
        for item in &to_write {
            write(waiter, &planned, item, Standing::Confirmed, Takes::Unfinished).await?;
        }
        Ok::<_, Failure>(())
    };
    private.is_unfinished = writes.await.explain(diags).is_none();
    report::warn(diags, waiter.take_warnings());
    if !private.is_unfinished {
        return Some(Patch { drifted_objects: texts([]), ..planned });
    }
    let held = ObjectSet::of(&held);
    let gained = items.iter().filter(|item| !held.contains(&item.object));
    let gained = gained.map(|item| Entry::new(&item.object, item.entry.is_write_only()));
    Some(Patch { objects: Value::Value(prior.entries().iter().cloned().chain(gained).collect()), ..prior.clone() })
}

pub async fn destroy(state: &Patch, Call { provider, diags, .. }: Call<'_, Patch>) -> Option<()> {
    let waiter = waiter(provider, state, timeouts::budgets(diags, &state.timeouts).delete);
    let objects: Vec<_> = state.entries().iter().map(|entry| state.object_of(entry)).collect();
    let result = put_back(&waiter, state, &objects).await;
    report::warn(diags, waiter.take_warnings());
    result.map_or_else(|failure| report::end_destroy(diags, failure), Some)
}
