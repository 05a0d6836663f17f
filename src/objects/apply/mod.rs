//! Applying the objects of a manifest, server-side and under the rules of ownership.
//!
//! All objects pass through one stage before any enters the next. They are checked for other holders, and written in
//! order. Then the objects that left the manifest are deleted, and the rest are waited for. Last, new ids are confirmed.

pub mod dry_run;
pub(super) mod object;
mod task;

use futures::StreamExt;
use futures::future::{join_all, try_join_all};
use futures::stream::FuturesUnordered;

use self::object::{Context, HeldObject};
use self::task::Task;
use super::delete::{self, Departure};
use super::drift::{Comparison, IgnoreRule, RELEASE_NAME, ScaleTargets};
use super::ownership::held::{self, CLEANUP_TIME};
use super::ownership::{Claimant, Holders, Notice, Refusal, Subject};
use super::wait::{Unhealthy, until_healthy};
use crate::helm::manifest::{Declared, ObjectRef};
use crate::rancher::objects::AnyObject;
use crate::rancher::{ApiError, ClusterApi};
use crate::readiness::prerequisites::Prerequisites;
use crate::readiness::{Failure, Obstacle, Waiter};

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

/// How a resource stands to an object on which no resource is recorded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// The object is new to the resource, so another tool made it.
    Newcomer,
    /// The resource applied it, and someone has since replaced it by hand. An apply restores the record.
    Applied,
    /// The resource imported it, and has written nothing yet.
    Imported,
    /// Only the record counts, as it must before a deletion.
    ByRecordOnly,
}

impl Standing {
    pub fn holders(self, live: &AnyObject, me: &Claimant) -> Holders {
        let recorded = Holders::from_annotations(&live.metadata.annotations, me);
        match self {
            Self::Imported => recorded.imported_by(me),
            _ if recorded.is_recorded() => recorded,
            Self::Applied if live.metadata.annotations.contains_key(RELEASE_NAME) => Holders::another_tool(),
            Self::ByRecordOnly => Holders::another_tool(),
            Self::Newcomer | Self::Applied => recorded,
        }
    }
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
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Wait(#[from] Failure),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("The cluster refused {object}: {error}{}", advice_on_rejection(error))]
    Rejected { object: ObjectRef, error: ApiError },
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
    pub(super) fn about(held: &HeldObject<'_>, error: impl Into<held::Error>) -> Self {
        match error.into() {
            held::Error::Refused(refusal) => Self::Refused(refusal),
            held::Error::Wait(Failure::Rejected(error)) => Self::Rejected { object: held.reference(), error },
            held::Error::Wait(Failure::TimedOut(mut report)) if report.obstacle == Obstacle::Rights => {
                report.advice = RIGHTS_ADVICE;
                Self::Wait(Failure::TimedOut(report))
            }
            held::Error::Wait(failure) => Self::Wait(failure),
        }
    }
}

/// One apply of a manifest.
pub struct Request<'a> {
    /// In the order in which to write them.
    pub members: Vec<Member<'a>>,
    /// The objects that have left the manifest, in the order in which they were written.
    pub dropped: Vec<Departure>,
    pub me: &'a Claimant,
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
    /// See [`super::drift::compare::fields_applied_by`].
    pub applied_fields: Vec<String>,
}

pub struct Outcome {
    /// In the order of the request.
    pub members: Vec<MemberOutcome>,
    pub notices: Vec<Notice>,
    pub result: Result<(), Error>,
}

pub async fn apply(waiter: &Waiter, request: Request<'_>) -> Outcome {
    let me = request.me;
    let is_webhook = |member: &Member<'_>| {
        let Declared { reference, body } = member.declared;
        reference.kind.ends_with("WebhookConfiguration") || body["spec"]["conversion"]["strategy"] == "Webhook"
    };
    let context = Context {
        comparison: comparison(waiter.api(), request.ignore),
        me,
        scale_targets: ScaleTargets::default(),
        brings_a_webhook: request.members.iter().any(is_webhook),
    };
    let standing = |member: &Member<'_>| match member.change {
        Change::New => Standing::Newcomer,
        _ if request.is_imported => Standing::Imported,
        _ => Standing::Applied,
    };
    let objects: Vec<_> =
        request.members.iter().map(|member| HeldObject::wanted(&context, *member, standing(member))).collect();
    let mut tasks: Vec<_> =
        objects.iter().zip(&request.members).map(|(held, member)| Task::new(held, *member, &context)).collect();

    let mut notices = Vec::new();
    let result = Box::pin(run_stages(waiter, &request, &mut tasks, &mut notices)).await;
    if result.is_err() {
        let cleanup = waiter.for_cleanup(CLEANUP_TIME);
        join_all(tasks.iter().map(|task| task.withdraw(&cleanup)).collect::<Vec<_>>()).await;
    }
    notices.extend(tasks.iter_mut().filter_map(|task| task.notice.take()));
    Outcome { members: tasks.iter().map(Task::outcome).collect(), notices, result }
}

async fn run_stages(
    waiter: &Waiter,
    request: &Request<'_>,
    tasks: &mut [Task<'_>],
    notices: &mut Vec<Notice>,
) -> Result<(), Error> {
    request.prerequisites.wait(waiter).await?;
    try_join_all(tasks.iter_mut().map(|task| task.check(waiter)).collect::<Vec<_>>()).await?;
    write_in_order(waiter, tasks).await?;

    let staying: Vec<_> = tasks.iter().map(|task| task.held.reference()).collect();
    let removal =
        delete::Request { departures: &request.dropped, staying, me: request.me, is_imported: request.is_imported };
    delete::delete(waiter, removal, notices).await?;

    if request.wait {
        let present: Vec<_> = tasks.iter().filter(|task| !task.is_left_out).map(|task| task.held.reference()).collect();
        let mut namespaces = present.iter().map(|object| object.namespace.as_str());
        let watched = namespaces.rfind(|namespace| !namespace.is_empty()).unwrap_or(DEFAULT_NAMESPACE);
        until_healthy(waiter, &present, watched).await?;
    }
    try_join_all(tasks.iter_mut().map(|task| task.confirm(waiter)).collect::<Vec<_>>()).await.map(drop)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::ownership::{Adoption, Relation};

    #[test]
    fn an_object_without_a_record_is_deleted_only_after_an_import() {
        let me = Claimant::in_state(Some("me"), Adoption::Never);
        let relation = |standing: Standing, annotations| {
            let live = AnyObject::try_from(json!({"metadata": {"annotations": annotations}})).unwrap();
            standing.holders(&live, &me).relation(&me)
        };
        assert_eq!(relation(Standing::ByRecordOnly, json!({})), Relation::NotHolding);
        assert_eq!(relation(Standing::Imported, json!({})), Relation::Only);
        assert_eq!(relation(Standing::Applied, json!({})), Relation::Only);
        assert_eq!(relation(Standing::Applied, json!({RELEASE_NAME: "web"})), Relation::NotHolding);
        let held_by = |id| json!({"rancherapps/holders": json!([{"id": id, "confirmed": true}]).to_string()});
        assert_eq!(relation(Standing::Imported, held_by("external")), Relation::Only);
        assert_eq!(relation(Standing::Imported, held_by("other")), Relation::NotHolding);
    }
}
