//! Applying the objects of a manifest, server-side and under the rules of ownership.
//!
//! All objects pass through one stage before any enters the next. They are checked for other holders, and written in
//! order. Then the objects that left the manifest are deleted, and the rest are waited for. Last, new ids are confirmed.

pub mod delete;
pub mod dry_run;
mod object;
mod task;

use futures::StreamExt;
use futures::future::{join_all, try_join_all};
use futures::stream::FuturesUnordered;

use self::delete::Remains;
use self::object::{Context, HeldObject};
use self::task::Task;
use crate::helm::manifest::{Declared, ObjectRef};
use crate::kube::drift::{Comparison, IgnoreRule};
use crate::kube::jobs::JobWatch;
use crate::kube::prerequisites::Prerequisites;
use crate::kube::wait::{Unhealthy, until_healthy};
use crate::ownership::held::Held;
use crate::ownership::{Claimant, Subject};
use crate::rancher::{ApiError, ClusterApi};
use crate::wait::{Failure, Obstacle, Waiter};

/// The same for every manifest, so that a resource which takes an object over can remove what the last one set.
pub const FIELD_MANAGER: &str = "rancherapps";
pub const DEFAULT_NAMESPACE: &str = "default";

const RIGHTS_ADVICE: &str = "The token's user needs the rights to get, create, patch and delete this object, and any other right that the \
     error names. Grant them, or use another token.";

pub fn comparison<'a>(api: ClusterApi<'a>, ignore: &'a [IgnoreRule]) -> Comparison<'a> {
    Comparison { api, field_manager: FIELD_MANAGER, default_namespace: DEFAULT_NAMESPACE, ignore }
}

/// An object, with the id that imports it.
pub fn subject(cluster: &str, object: &ObjectRef) -> Subject {
    let ObjectRef { api_version, kind, namespace, name } = object;
    let parts: Vec<&str> = [api_version, kind, namespace, name].map(String::as_str).into();
    let path: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    Subject { kind: "object", id: format!("{cluster}.{}", path.join("/")) }
}

/// What has become of an object in the manifest since the last apply.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    New,
    Edited {
        before: &'a Declared,
    },
    /// It is written only if it has drifted.
    Unchanged,
    /// Its text may differ without being meant to. It is written only if it is missing.
    Unseen,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// Its `metadata.annotations` must be a map, or absent.
    pub declared: &'a Declared,
    pub change: Change<'a>,
    /// The uid that the object had when the resource last held it.
    pub identity: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Wait(#[from] Failure),
    #[error("The cluster refused {object}: {error}{}", advice_on_rejection(error))]
    Rejected { object: ObjectRef, error: ApiError },
    #[error(
        "Kubernetes has no kind {} in {} on this cluster, and no CRD can add one there. Correct the `apiVersion` or \
         the `kind` of {object}.{}",
        object.kind,
        object.api_version,
        near.first().map(|kind| format!(" Did you mean {kind}?")).unwrap_or_default()
    )]
    NoSuchKind { object: ObjectRef, near: Vec<String> },
    #[error("The cluster refused to delete {object}: {error}")]
    NotDeleted { object: ObjectRef, error: ApiError },
    #[error(transparent)]
    Unhealthy(#[from] Box<Unhealthy>),
}

fn advice_on_rejection(error: &ApiError) -> &'static str {
    if error.is_about_immutable_field() {
        "\n\nThis field cannot be changed in place. Give the object a new name, or delete it by hand and apply again."
    } else if error.is_request_too_large() {
        "\n\nRancher passes on at most 1 MiB for one object. Make the object smaller."
    } else {
        ""
    }
}

impl Error {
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

/// One apply of a manifest.
pub struct Request<'a> {
    /// In the order in which to write them.
    pub members: Vec<Member<'a>>,
    /// The objects that have left the manifest. `None` for a create.
    pub dropped: Option<delete::Request<'a>>,
    pub me: &'a Claimant,
    /// Nothing has been written since an import.
    pub is_imported: bool,
    pub ignore: &'a [IgnoreRule],
    pub prerequisites: &'a Prerequisites,
    pub wait: bool,
}

/// Where one member stands after an apply, successful or not.
pub struct MemberOutcome {
    /// Without a namespace, if its kind was found to have none.
    pub object: ObjectRef,
    /// Whether it was new, and may now be the resource's to delete.
    pub is_gained: bool,
    pub may_be_written: bool,
    pub identity: Option<String>,
    /// See [`crate::kube::drift::compare::fields_applied_by`].
    pub applied_fields: Vec<String>,
}

pub struct Outcome {
    /// In the order of the request.
    pub members: Vec<MemberOutcome>,
    pub remains: Remains,
    pub result: Result<(), Error>,
}

pub async fn apply(waiter: &Waiter, request: Request<'_>) -> Outcome {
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
    request: &Request<'_>,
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
