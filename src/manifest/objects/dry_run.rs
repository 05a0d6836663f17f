//! What a plan can prove about objects that it will write. Nothing is stored.
//!
//! Whatever the same apply could still change proves nothing: a missing kind or namespace, a CRD's schema, a webhook's
//! or a quota's verdict, and a resource that holds the object.

use std::collections::HashMap;

use futures::future::try_join_all;

use super::seen::{PROVES_NOTHING, runs_again};
use super::{Error, ManifestObject, Provided, TextChange, subject};
use crate::kube::drift::{Comparison, Edit, ScaleTargets, compare, first_fields};
use crate::kube::fetch::{Lookup, fetch};
use crate::kube::unknown_kind::UnknownKind;
use crate::kube::write::ObjectWrite;
use crate::object::ObjectRef;
use crate::ownership::{Claim, Decision, Intent, Live, OtherOwner, Refusal, decide};
use crate::rancher::ApiError;

pub enum Finding {
    /// A Job that has ended will be created again.
    RunsAgain(ObjectRef),
    /// The apply would end with this error.
    Fault(Error),
    /// Another resource holds the object, and has other content.
    Held(Refusal),
    /// The object cannot be written at present, for this reason.
    Unconfirmed(ObjectRef, String),
    /// This many objects were left out, by [`DryRun::creations_of_a_kind`].
    Untried(usize),
}

/// One try of a manifest's changes.
pub struct DryRun<'a> {
    pub comparison: Comparison<'a>,
    pub provided: &'a Provided,
    /// As for a create.
    pub newcomer: &'a Claim,
    /// The resource in the state.
    pub holder: &'a Claim,
    /// How many of the objects of one kind that do not exist yet are tried. `None` for all.
    pub creations_of_a_kind: Option<usize>,
}

impl DryRun<'_> {
    /// What stands against an apply of `members`.
    pub async fn findings(&self, members: &[ManifestObject<'_>]) -> Result<Vec<Finding>, ApiError> {
        let declared: Vec<_> = members.iter().map(|member| member.declared).collect();
        let lookups = fetch(self.comparison.api, &declared, self.comparison.default_namespace).await;
        let targets = ScaleTargets::default();
        let (mut tries, mut creations) = (Vec::new(), HashMap::<_, usize>::new());
        for (member, lookup) in members.iter().zip(lookups) {
            let (targets, object) = (&targets, &member.declared.reference);
            if matches!(lookup, Ok(Lookup::Missing(_))) {
                let count = creations.entry((object.group(), &object.kind)).or_default();
                *count += 1;
                if self.creations_of_a_kind.is_some_and(|most| *count > most) {
                    continue;
                }
            }
            tries.push(async move {
                match self.finding(*member, lookup, targets).await {
                    Err(error) if error.is_invalid_in_itself() && !object.is_custom() => {
                        Ok(Some(Finding::Fault(Error::Rejected { error, object: object.clone() })))
                    }
                    Err(error) if PROVES_NOTHING.contains(&error.kind) => {
                        Ok(Some(Finding::Unconfirmed(object.clone(), error.message)))
                    }
                    other => other,
                }
            });
        }
        let untried = Some(members.len() - tries.len()).filter(|count| *count > 0).map(Finding::Untried);
        Ok(try_join_all(tries).await?.into_iter().flatten().chain(untried).collect())
    }

    async fn finding(
        &self,
        member: ManifestObject<'_>,
        lookup: Result<Lookup, ApiError>,
        targets: &ScaleTargets,
    ) -> Result<Option<Finding>, ApiError> {
        let (comparison, now) = (self.comparison, member.declared);
        let (location, live) = match lookup? {
            Lookup::KindNotServed => return self.not_served(&now.reference).await.map(Some),
            Lookup::Missing(location) => {
                let body = compare::normalise(now, &location.collection.namespace);
                return ObjectWrite { dry_run: true, ..comparison.creation(&location, &body) }
                    .send()
                    .await
                    .map(|_| None);
            }
            Lookup::Found(_, live) if live.metadata.deletion_timestamp.is_some() => return Ok(None),
            Lookup::Found(location, live) => (location, live),
        };
        let standing = Live::of(&live.metadata);
        let other_owner = match (member.change, decide(Intent::Create, self.newcomer, Some(&standing))) {
            (TextChange::Edited { .. }, _) => None,
            (_, Decision::Refuse(owner)) if !self.provided.includes(comparison.api, &live).await? => Some(owner),
            _ => return Ok(None),
        };
        let wanted = comparison.wanted(Edit { now, before: member.change.before() }, &location, &live, targets).await?;
        let rehearsal = comparison.rehearse(&wanted, &location, &live).await?;
        let Some(other_owner) = other_owner else {
            if runs_again(&live, &standing.holders, self.holder, &rehearsal.fields) {
                comparison.rehearse_creation(now, &location).await?;
                return Ok(Some(Finding::RunsAgain(location.reference())));
            }
            return rehearsal.refusal.map_or(Ok(None), Err);
        };
        let subject = subject(comparison.api.id, &location.reference());
        let refusal = Refusal::differing(subject, other_owner, &first_fields(&rehearsal.fields));
        Ok(match other_owner {
            _ if rehearsal.fields.is_empty() => None,
            OtherOwner::Tool => Some(Finding::Fault(Error::Wait(refusal.into()))),
            OtherOwner::Resource => Some(Finding::Held(refusal)),
        })
    }

    async fn not_served(&self, object: &ObjectRef) -> Result<Finding, ApiError> {
        if !self.provided.has_kind_of(object) {
            let unknown = UnknownKind::of(self.comparison.api, object).await?;
            if unknown.is_final {
                return Ok(Finding::Fault(Error::Wait(unknown.into())));
            }
        }
        Ok(Finding::Unconfirmed(object.clone(), "the cluster does not serve its kind".to_owned()))
    }
}
