//! Applying the objects of a manifest, server-side and under the rules of ownership.
//!
//! All objects pass through one step before any enters the next. They are checked for other holders and for changes that
//! cannot be made, written, and waited for. Then the objects that left the manifest are deleted. Last, new ids are
//! confirmed.

use std::collections::BTreeSet;

use futures::StreamExt;
use futures::future::{BoxFuture, FutureExt, join_all, try_join_all};
use futures::stream::{self, FuturesUnordered};

use super::context::{Context, Provided};
use super::delete::{self, Remains};
use super::needs::{KINDS_WITH_NEEDS, exclusive_needs};
use super::object::HeldObject;
use super::task::Task;
use super::{DEFAULT_NAMESPACE, Error, ManifestObject, MemberOutcome, stages};
use crate::kube::drift::IgnoreRule;
use crate::kube::jobs::JobWatch;
use crate::kube::prerequisites::Prerequisites;
use crate::kube::wait::until_healthy;
use crate::ownership::Claim;
use crate::rancher::objects::MAX_IN_FLIGHT;
use crate::wait::Waiter;

/// One apply of a manifest.
pub struct ApplyRequest<'a> {
    /// In the order in which to write them.
    pub members: Vec<ManifestObject<'a>>,
    /// The objects that have left the manifest. `None` for a create.
    pub dropped: Option<delete::Removal<'a>>,
    pub me: &'a Claim,
    /// Nothing has been written since an import.
    pub is_imported: bool,
    pub ignore: &'a [IgnoreRule],
    pub prerequisites: &'a Prerequisites,
    pub wait: bool,
}

pub struct Outcome {
    /// In the order of the request.
    pub members: Vec<MemberOutcome>,
    pub remains: Remains,
    pub result: Result<(), Error>,
}

pub async fn apply(waiter: &Waiter, request: ApplyRequest<'_>) -> Outcome {
    let mut context =
        Context::new(waiter.api(), request.ignore, Provided::by(request.members.iter().map(|it| it.declared)));
    context.is_imported = request.is_imported;
    let objects: Vec<_> =
        request.members.iter().map(|member| HeldObject::wanted(&context, *member, request.me)).collect();
    let mut tasks: Vec<_> =
        objects.iter().zip(&request.members).map(|(held, member)| Task::new(held, *member)).collect();
    let mut remains = Remains::default();
    let result = Box::pin(run_steps(waiter, &request, &context, &mut tasks, &mut remains)).await;
    let result = result.map_err(|error| error.with_progress(waiter, "its objects to be applied", || progress(&tasks)));
    if result.is_err() {
        let cleanup = waiter.for_cleanup();
        join_all(tasks.iter().map(|task| task.withdraw(&cleanup)).collect::<Vec<_>>()).await;
    }
    remains.notices.extend(tasks.iter_mut().filter_map(|task| task.notice.take()));
    Outcome { members: tasks.iter().map(Task::outcome).collect(), remains, result }
}

fn progress(tasks: &[Task<'_>]) -> String {
    let mut open = tasks.iter().filter(|task| !task.is_done).map(|task| task.held);
    let done = tasks.len() - open.clone().count();
    let at_fault = open.find_map(|held| Some(format!("{}: {}. ", held.reference(), held.last_hold_up()?)));
    format!("{}{done} of {} objects are applied", at_fault.unwrap_or_default(), tasks.len())
}

/// Changes nothing.
async fn check(
    waiter: &Waiter,
    request: &ApplyRequest<'_>,
    context: &Context<'_>,
    tasks: &mut [Task<'_>],
) -> Result<(), Error> {
    request.prerequisites.wait(waiter).await?;
    context.list(waiter, &tasks.iter().map(|task| task.held.reference()).collect::<Vec<_>>()).await?;
    let mut checks: FuturesUnordered<_> = tasks.iter_mut().map(|task| task.check(waiter)).collect();
    while let Some(checked) = checks.next().await {
        checked?;
    }
    Ok(())
}

async fn run_steps(
    waiter: &Waiter,
    request: &ApplyRequest<'_>,
    context: &Context<'_>,
    tasks: &mut [Task<'_>],
    remains: &mut Remains,
) -> Result<(), Error> {
    if let Err(error) = check(waiter, request, context, tasks).await {
        // The destroy of a tainted resource has left its objects to this create, and no other state has them.
        let cleanup = waiter.for_cleanup();
        let are_new = tasks.iter().filter(|task| task.is_new && request.dropped.is_none());
        join_all(are_new.map(|task| task.look(&cleanup)).collect::<Vec<_>>()).await;
        return Err(error);
    }
    let mut jobs = JobWatch::default();
    if request.wait {
        let objects: Vec<_> = tasks.iter().map(|task| task.held.reference()).collect();
        jobs.cover(waiter, &objects, DEFAULT_NAMESPACE).await?;
    }
    write(waiter, request, tasks, remains).await?;
    if request.wait {
        let present: Vec<_> = tasks.iter().filter(|task| !task.is_left_out).map(|task| task.held.reference()).collect();
        let mut namespaces = present.iter().map(|object| object.namespace.as_str());
        let watched = namespaces.rfind(|namespace| !namespace.is_empty()).unwrap_or(DEFAULT_NAMESPACE);
        until_healthy(waiter, &present, watched, &jobs).await?;
    }
    if let Some(dropped) = request.dropped {
        dropped.delete(waiter, remains).await?;
    }
    // A create holds all of its objects or none, so one write must decide. An update's id is in the state already.
    let last = tasks.iter().enumerate().rev().find_map(|(place, task)| Some((place, task.as_last_object()?)));
    let (last_place, last_object) = last.filter(|_| request.dropped.is_none()).unzip();
    let mut confirmations = Vec::new();
    for (_, task) in tasks.iter_mut().enumerate().filter(|(place, _)| Some(*place) != last_place) {
        task.held.confirm_with(last_object.clone());
        confirmations.push(task.confirm(waiter));
    }
    try_join_all(confirmations).await?;
    match last_place {
        Some(place) => tasks[place].confirm(waiter).await,
        None => Ok(()),
    }
}

/// An object that has left the manifest goes early only if a new one needs what it has, and then as late as can be.
async fn write(
    waiter: &Waiter,
    request: &ApplyRequest<'_>,
    tasks: &mut [Task<'_>],
    remains: &mut Remains,
) -> Result<(), Error> {
    let needs_of = |member: &ManifestObject<'_>| match member.change.is_to_be_written() {
        true => exclusive_needs(&member.declared.body, &member.declared.reference.namespace),
        false => BTreeSet::new(),
    };
    let needs: Vec<_> = request.members.iter().map(needs_of).collect();
    let all_needs: BTreeSet<_> = needs.iter().flatten().cloned().collect();
    let (mut in_the_way, mut taken) = (Vec::new(), BTreeSet::new());
    let leaving = request.dropped.iter().filter(|_| !all_needs.is_empty()).flat_map(|dropped| dropped.objects);
    for object in leaving
        .filter(|object| KINDS_WITH_NEEDS.contains(&object.kind.as_str()) && !object.is_custom())
        .collect::<Vec<_>>()
    {
        let live = waiter.ask(object.to_string(), || waiter.api().find(object, DEFAULT_NAMESPACE)).await?;
        let has = live.map(|live| exclusive_needs(&live.json, &object.namespace)).unwrap_or_default();
        if !has.is_disjoint(&all_needs) {
            in_the_way.push(object.clone());
            taken.extend(has);
        }
    }
    let (mut free, mut blocked) = (Vec::new(), Vec::new());
    for (task, needs) in tasks.iter_mut().zip(&needs) {
        if needs.is_disjoint(&taken) { free.push(task) } else { blocked.push(task) }
    }
    write_in_stages(waiter, free).await?;
    if let Some(dropped) = request.dropped.filter(|_| !in_the_way.is_empty()) {
        delete::Removal { objects: &in_the_way, ..dropped }.delete(waiter, remains).await?;
    }
    write_in_stages(waiter, blocked).await
}

enum Begun<'a> {
    Ended(Result<(), Error>),
    HeldUp(BoxFuture<'a, Result<(), Error>>),
}

async fn begin<'a>(waiter: &'a Waiter, task: &'a mut Task<'_>) -> Begun<'a> {
    let held = task.held;
    let mut write = task.write(waiter).boxed();
    tokio::select! {
        biased;
        result = &mut write => Begun::Ended(result),
        () = held.is_held_up.notified() => Begun::HeldUp(write),
    }
}

/// An object that must wait does not hold up the later ones: one of those may be what it waits for.
async fn write_in_stages(waiter: &Waiter, tasks: Vec<&mut Task<'_>>) -> Result<(), Error> {
    let objects: Vec<_> = tasks.iter().map(|task| task.held.reference()).collect();
    let mut writes: Vec<_> = tasks.into_iter().map(|task| Some(begin(waiter, task).boxed())).collect();
    let mut held_up = FuturesUnordered::new();
    for stage in stages::for_writing(&objects) {
        let stage: Vec<_> = stage.into_iter().filter_map(|place| writes[place].take()).collect();
        let mut running = stream::iter(stage).buffer_unordered(MAX_IN_FLIGHT);
        loop {
            tokio::select! {
                biased;
                Some(written) = held_up.next() => written?,
                begun = running.next() => match begun {
                    Some(Begun::Ended(written)) => written?,
                    Some(Begun::HeldUp(write)) => held_up.push(write),
                    None => break,
                },
            }
        }
    }
    while let Some(written) = held_up.next().await {
        written?;
    }
    Ok(())
}
