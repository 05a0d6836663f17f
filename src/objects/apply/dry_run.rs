//! What a plan can prove about objects that it will write. Nothing is stored.
//!
//! Whatever the same apply could still change proves nothing: a missing kind or namespace, a CRD's schema, a webhook's
//! or a quota's verdict, and a resource that holds the object.

use futures::future::try_join_all;

use super::{Change, Error, FIELD_MANAGER, Member, Standing, subject};
use crate::helm::manifest::is_built_in;
use crate::objects::drift::{Comparison, Revision, ScaleTargets, compare, first_fields, without_secret_data};
use crate::objects::fetch::{Lookup, fetch};
use crate::objects::ownership::{Access, Claimant, Match, Refusal, Rival};
use crate::rancher::objects::Apply;
use crate::rancher::{ApiError, Kind};

const PROVES_NOTHING: [Kind; 7] = [
    Kind::Forbidden,
    Kind::NotFound,
    Kind::NoRoute,
    Kind::NotStarted,
    Kind::ServerError,
    Kind::Conflict,
    Kind::Rejected,
];

/// The errors with which an apply of `members` by a new resource, `me`, or by their holder would end.
pub async fn faults(comparison: Comparison<'_>, members: &[Member<'_>], me: &Claimant) -> Result<Vec<Error>, ApiError> {
    let declared: Vec<_> = members.iter().map(|member| member.declared).collect();
    let lookups = fetch(comparison.api, &declared, comparison.default_namespace).await;
    let targets = ScaleTargets::default();
    let mut tries = Vec::new();
    for (member, lookup) in members.iter().zip(lookups) {
        let targets = &targets;
        tries.push(async move {
            match fault(comparison, *member, lookup, me, targets).await {
                Err(error) if PROVES_NOTHING.contains(&error.kind) => Ok(None),
                other => other,
            }
        });
    }
    Ok(try_join_all(tries).await?.into_iter().flatten().collect())
}

async fn fault(
    comparison: Comparison<'_>,
    member: Member<'_>,
    lookup: Result<Lookup, ApiError>,
    me: &Claimant,
    targets: &ScaleTargets,
) -> Result<Option<Error>, ApiError> {
    let now = member.declared;
    let (location, body) = match (lookup?, member.change) {
        (Lookup::Missing(location), _) => {
            let body = compare::normalise(now, &location.collection.namespace);
            (location, body)
        }
        (Lookup::Found(_, live), _) if live.metadata.deletion_timestamp.is_some() => return Ok(None),
        (Lookup::Found(location, live), Change::Edited { before }) => {
            let wanted = comparison.wanted(Revision { now, before: Some(before) }, &location, &live, targets).await?;
            (location, wanted.body)
        }
        (Lookup::Found(location, live), _) => {
            let holders = Standing::Newcomer.holders(&live, me);
            if holders.access_for_create(me, Match::Differs) != Access::Refused(Rival::Tool) {
                return Ok(None);
            }
            let wanted = comparison.wanted(Revision { now, before: None }, &location, &live, targets).await?;
            let fields = comparison.changing_fields(&wanted, &location, &live).await?;
            let subject = subject(comparison.api.id, &location.reference());
            let refusal = Refusal::differing(subject, Rival::Tool, &first_fields(&fields));
            return Ok((!fields.is_empty()).then(|| refusal.into()));
        }
        (Lookup::KindNotServed, _) => return Ok(None),
    };
    let object = location.reference();
    if !is_built_in(&object.api_version) {
        return Ok(None);
    }
    let how = Apply { field_manager: FIELD_MANAGER, force: true, dry_run: true };
    match comparison.api.apply_object(&location, &body, how).await {
        Err(error) if error.is_invalid_in_itself() => {
            Ok(Some(Error::Rejected { error: without_secret_data(&object, error), object }))
        }
        other => other.map(|_| None),
    }
}
