//! Applying the objects of a manifest, server-side and under the rules of ownership.
//!
//! All objects pass through one stage before any enters the next. They are checked for other holders, and written in
//! order. Then the objects that left the manifest are deleted, and the rest are waited for. Last, new ids are
//! confirmed.

use futures::StreamExt;
use futures::future::{join_all, try_join_all};
use futures::stream::FuturesUnordered;

use super::delete::{self, Remains};
use super::object::{Context, HeldObject};
use super::task::Task;
use super::{DEFAULT_NAMESPACE, Error, ManifestObject, MemberOutcome};
use crate::kube::drift::IgnoreRule;
use crate::kube::jobs::JobWatch;
use crate::kube::prerequisites::Prerequisites;
use crate::kube::wait::until_healthy;
use crate::ownership::Claim;
use crate::ownership::held::Held;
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
    let mut context = Context::new(waiter.api(), request.ignore, &request.members);
    context.is_imported = request.is_imported;
    let objects: Vec<_> =
        request.members.iter().map(|member| HeldObject::wanted(&context, *member, request.me)).collect();
    let mut tasks: Vec<_> =
        objects.iter().zip(&request.members).map(|(held, member)| Task::new(held, *member)).collect();
    let mut remains = Remains::default();
    let result = Box::pin(run_stages(waiter, &request, &mut tasks, &mut remains)).await;
    if result.is_err() {
        let cleanup = waiter.for_cleanup();
        join_all(tasks.iter().map(|task| task.withdraw(&cleanup)).collect::<Vec<_>>()).await;
    }
    remains.notices.extend(tasks.iter_mut().filter_map(|task| task.notice.take()));
    Outcome { members: tasks.iter().map(Task::outcome).collect(), remains, result }
}

async fn run_stages(
    waiter: &Waiter,
    request: &ApplyRequest<'_>,
    tasks: &mut [Task<'_>],
    remains: &mut Remains,
) -> Result<(), Error> {
    if let Err(failure) = request.prerequisites.wait(waiter).await {
        // The destroy of a tainted resource has left its objects to this create, and no other state has them.
        let cleanup = waiter.for_cleanup();
        let are_new = tasks.iter().filter(|task| task.is_new);
        join_all(are_new.map(|task| task.held.read(&cleanup)).collect::<Vec<_>>()).await;
        return Err(failure.into());
    }
    let mut jobs = JobWatch::default();
    if request.wait {
        let objects: Vec<_> = tasks.iter().map(|task| task.held.reference()).collect();
        jobs.cover(waiter, &objects, DEFAULT_NAMESPACE).await?;
    }
    try_join_all(tasks.iter_mut().map(|task| task.check(waiter)).collect::<Vec<_>>()).await?;
    write_in_order(waiter, tasks).await?;
    if let Some(dropped) = request.dropped {
        dropped.delete(waiter, remains).await?;
    }

    if request.wait {
        let present: Vec<_> = tasks.iter().filter(|task| !task.is_left_out).map(|task| task.held.reference()).collect();
        let mut namespaces = present.iter().map(|object| object.namespace.as_str());
        let watched = namespaces.rfind(|namespace| !namespace.is_empty()).unwrap_or(DEFAULT_NAMESPACE);
        until_healthy(waiter, &present, watched, &jobs).await?;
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

/// An object that must wait does not hold up the later ones: one of those may be what it waits for.
async fn write_in_order(waiter: &Waiter, tasks: &mut [Task<'_>]) -> Result<(), Error> {
    let mut running = FuturesUnordered::new();
    for (position, task) in tasks.iter_mut().enumerate() {
        let held = task.held;
        running.push(async move { task.write(waiter).await.map(|()| position) });
        loop {
            tokio::select! {
                biased;
                Some(written) = running.next() => if written? == position { break },
                () = held.is_held_up.notified() => break,
            }
        }
    }
    while let Some(written) = running.next().await {
        written?;
    }
    Ok(())
}
