//! One object as it was read, and how it differs from its text.

use super::context::Context;
use super::{ManifestObject, TextChange};
use crate::kube::drift::{Edit, Rehearsal, WantedObject, compare};
use crate::kube::health::has_ended;
use crate::kube::pointer::is_within;
use crate::ownership::{Claim, Holders, Live, Relation};
use crate::rancher::objects::{AnyObject, ObjectPath};
use crate::rancher::{ApiError, ErrorKind};

/// The errors of a dry run that the same apply may yet mend, as by adding a namespace or changing a CRD.
pub const PROVES_NOTHING: [ErrorKind; 7] = [
    ErrorKind::Forbidden,
    ErrorKind::NotFound,
    ErrorKind::NoRoute,
    ErrorKind::NotStarted,
    ErrorKind::ServerError,
    ErrorKind::Conflict,
    ErrorKind::Rejected,
];

#[derive(Clone)]
pub struct Seen {
    pub location: ObjectPath,
    pub live: AnyObject,
    pub holders: Holders,
    /// `None` if there is nothing to apply.
    pub wanted: Option<WantedObject>,
    pub differences: Vec<String>,
    /// Why the object cannot be changed in place.
    pub refusal: Option<ApiError>,
    /// It is a Job that has ended, and is to be made again.
    pub runs_again: bool,
}

/// Whether `live` is a Job that has ended, and that the provider may delete for a change of these fields.
pub fn runs_again(live: &AnyObject, holders: &Holders, me: &Claim, fields: &[String]) -> bool {
    has_ended(live) && holders.has_no_other(me) && fields.iter().any(|field| is_within(field, "/spec"))
}

impl Seen {
    pub fn of(location: ObjectPath, live: AnyObject) -> Self {
        let holders = Live::of(&live.metadata).holders;
        Self { location, holders, live, wanted: None, differences: Vec::new(), refusal: None, runs_again: false }
    }

    pub async fn compare(
        &mut self,
        context: &Context<'_>,
        member: ManifestObject<'_>,
        me: &Claim,
    ) -> Result<(), ApiError> {
        let (comparison, object) = (context.comparison, &member.declared.reference);
        let is_new = matches!(member.change, TextChange::New);
        if context.provided.includes(comparison.api, &self.live).await? {
            self.holders = if is_new { Holders::nobody() } else { Holders::only(me.id()) };
        } else if is_new {
            self.holders = context.without_killed_creates(self.holders.clone(), me).await?;
        }
        let is_unchanged = matches!(member.change, TextChange::Unchanged);
        if matches!(member.change, TextChange::Unseen) || (is_unchanged && comparison.ignores(object)) {
            return Ok(());
        }
        let (Self { location, live, holders, .. }, before) = (&*self, member.change.before());
        let wanted =
            comparison.wanted(Edit { now: member.declared, before }, location, live, &context.scale_targets).await?;
        let literally = || Rehearsal { fields: compare::literal_differences(&wanted.body, &live.json), refusal: None };
        let Rehearsal { mut fields, refusal } = if is_unchanged {
            comparison.drift(&wanted, location, live).await?
        } else if !holders.has_no_other(me) {
            comparison.rehearse(&wanted, location, live).await?
        } else if object.is("", "ConfigMap") && live.json["immutable"] != true {
            // It is written in any case, and none of its fields is fixed.
            literally()
        } else {
            match comparison.rehearse(&wanted, location, live).await {
                Err(error) if PROVES_NOTHING.contains(&error.kind) && error.kind != ErrorKind::Conflict => literally(),
                result => result?,
            }
        };
        if is_unchanged
            && !context.is_imported
            && matches!(holders.relation(me), Relation::Only | Relation::MadeByOtherTool)
        {
            fields.extend(comparison.surplus(&wanted, live));
        }
        let runs_again = !is_unchanged && runs_again(live, holders, me, &fields);
        if runs_again {
            comparison.rehearse_creation(member.declared, location).await?;
        }
        self.runs_again = runs_again;
        // The manifest's CRD may be about to lift the rule.
        let is_final = !self.runs_again && !context.provided.has_kind_of(object);
        self.refusal = refusal.filter(|refusal| is_final && refusal.is_about_immutable_field());
        (self.differences, self.wanted) = (fields, Some(wanted));
        Ok(())
    }
}
