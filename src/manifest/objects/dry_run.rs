//! What a plan can prove about objects that it will write. Nothing is stored.
//!
//! Whatever the same apply could still change proves nothing: a missing kind or namespace, a CRD's schema, a webhook's
//! or a quota's verdict, and a resource that holds the object.

use futures::future::try_join_all;

use super::{Error, FIELD_MANAGER, ManifestObject, TextChange, subject};
use crate::helm::index::near_names;
use crate::helm::manifest::{ObjectRef, is_built_in};
use crate::kube::drift::{Comparison, Revision, ScaleTargets, compare, first_fields};
use crate::kube::fetch::{Lookup, fetch};
use crate::ownership::{Claim, Decision, Intent, Live, OtherOwner, Refusal, decide};
use crate::rancher::objects::Apply;
use crate::rancher::{ApiError, ClusterApi, ErrorKind};

const PROVES_NOTHING: [ErrorKind; 7] = [
    ErrorKind::Forbidden,
    ErrorKind::NotFound,
    ErrorKind::NoRoute,
    ErrorKind::NotStarted,
    ErrorKind::ServerError,
    ErrorKind::Conflict,
    ErrorKind::Rejected,
];

pub enum Finding {
    /// The apply would end with this error.
    Fault(Error),
    /// Another resource holds the object, and has other content.
    Held(Refusal),
    /// The object cannot be written at present, for this reason.
    Unconfirmed(ObjectRef, String),
}

/// What stands against an apply of `members` by a new resource, `me`, or by their holder.
pub async fn findings(
    comparison: Comparison<'_>,
    members: &[ManifestObject<'_>],
    me: &Claim,
) -> Result<Vec<Finding>, ApiError> {
    let declared: Vec<_> = members.iter().map(|member| member.declared).collect();
    let lookups = fetch(comparison.api, &declared, comparison.default_namespace).await;
    let targets = ScaleTargets::default();
    let mut tries = Vec::new();
    for (member, lookup) in members.iter().zip(lookups) {
        let (targets, object) = (&targets, &member.declared.reference);
        tries.push(async move {
            match finding(comparison, *member, lookup, me, targets).await {
                Err(error) if error.is_invalid_in_itself() && is_built_in(&object.api_version) => {
                    Ok(Some(Finding::Fault(Error::Rejected { error, object: object.clone() })))
                }
                Err(error) if PROVES_NOTHING.contains(&error.kind) => {
                    Ok(Some(Finding::Unconfirmed(object.clone(), error.message)))
                }
                other => other,
            }
        });
    }
    Ok(try_join_all(tries).await?.into_iter().flatten().collect())
}

async fn finding(
    comparison: Comparison<'_>,
    member: ManifestObject<'_>,
    lookup: Result<Lookup, ApiError>,
    me: &Claim,
    targets: &ScaleTargets,
) -> Result<Option<Finding>, ApiError> {
    let now = member.declared;
    let (location, body) = match (lookup?, member.change) {
        (Lookup::Missing(location), _) => {
            let body = compare::normalise(now, &location.collection.namespace);
            (location, body)
        }
        (Lookup::Found(_, live), _) if live.metadata.deletion_timestamp.is_some() => return Ok(None),
        (Lookup::Found(location, live), TextChange::Edited { before }) => {
            let wanted = comparison.wanted(Revision { now, before: Some(before) }, &location, &live, targets).await?;
            (location, wanted.body)
        }
        (Lookup::Found(location, object), _) => {
            let Decision::Refuse(other_owner) = decide(Intent::Create, me, Some(&Live::of(&object.metadata))) else {
                return Ok(None);
            };
            let wanted = comparison.wanted(Revision { now, before: None }, &location, &object, targets).await?;
            let fields = comparison.changing_fields(&wanted, &location, &object).await?;
            let refusal = Refusal::differing(
                subject(comparison.api.id, &location.reference()),
                other_owner,
                &first_fields(&fields),
            );
            return Ok(match other_owner {
                _ if fields.is_empty() => None,
                OtherOwner::Tool => Some(Finding::Fault(Error::Wait(refusal.into()))),
                OtherOwner::Resource => Some(Finding::Held(refusal)),
            });
        }
        (Lookup::KindNotServed, _) => return Ok(Some(not_served(comparison.api, &now.reference).await?)),
    };
    let how = Apply { field_manager: FIELD_MANAGER, force: true, dry_run: true };
    comparison.api.apply_object(&location, &body, how).await.map(|_| None)
}

async fn not_served(api: ClusterApi<'_>, object: &ObjectRef) -> Result<Finding, ApiError> {
    if !is_built_in(&object.api_version) {
        return Ok(Finding::Unconfirmed(object.clone(), "the cluster does not serve its kind".to_owned()));
    }
    let served = api.kinds(&object.api_version).await?;
    let near = near_names(&object.kind, served.iter().map(|served| served.kind.as_str()));
    Ok(Finding::Fault(Error::NoSuchKind { object: object.clone(), near }))
}
