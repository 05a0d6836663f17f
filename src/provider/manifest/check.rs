//! Trying a planned manifest on its cluster, if that answers, to say now what would make the apply fail.

use tf_provider::Diagnostics;

use super::history::History;
use super::state::{Manifest, Private};
use crate::objects::apply::{self, Change, Error, Member, dry_run};
use crate::objects::ownership::{Adoption, Claimant};
use crate::plugin::{Report, headline};
use crate::provider::input::text;
use crate::provider::managed::Planning;
use crate::provider::report::Reportable;
use crate::provider::schema::Attributes;
use crate::provider::{drift_ignore, holding};
use crate::readiness::{Failure, plan, repository};

const FAULTS_SHOWN: usize = 5;

pub async fn check(planned: &Manifest, planning: &Planning<'_, Manifest>, private: &Private, diags: &mut Diagnostics) {
    let Planning { run, config, prior, .. } = *planning;
    if prior.is_some_and(|prior| planned.clone().without_write_only() == *prior) {
        return;
    }
    let (Some(cluster), Some(items)) = (text(&config.cluster_id), planned.items(&mut Diagnostics::default())) else {
        return not_checked(planning, "Some of its arguments are not known until apply.", diags);
    };
    let history = prior.map(|prior| History::new(prior, private, planned));
    let mut members = Vec::new();
    for item in &items {
        let change = history.as_ref().map_or(Change::New, |history| history.change(item));
        if matches!(change, Change::New | Change::Edited { .. }) {
            item.mask_secrets();
            let object = &item.declared.reference;
            if object.is("catalog.cattle.io", "ClusterRepo") {
                repository::note_planned_change(&run.server, cluster, &object.name);
            }
            members.push(Member { declared: &item.declared, change });
        }
    }
    if members.is_empty() {
        return;
    }

    let waiter = run.for_plan(cluster, format!("plan of {}", planned.label()));
    let ignore = drift_ignore::rules(&mut Diagnostics::default(), &planned.drift_ignore);
    let me = match planned.adopt_existing.is_unknown() {
        true => Claimant::new(Adoption::Now),
        false => holding::for_create(&planned.adopt_existing),
    };
    let faults = async {
        plan::cluster(&waiter).await?;
        let tries = Box::pin(dry_run::faults(apply::comparison(waiter.api(), &ignore), &members, &me));
        waiter.queue("a dry run of its objects", "they are being sent", tries).await
    };
    match faults.await {
        Ok(Ok(faults)) => faults.into_iter().take(FAULTS_SHOWN).for_each(|fault| report(planning, &fault, diags)),
        Ok(Err(error)) => not_checked(planning, &format!("The last error was: {error}"), diags),
        Err(failure @ (Failure::UnknownCluster(_) | Failure::ClusterName { .. })) => {
            report(planning, &failure.into(), diags)
        }
        Err(Failure::Interrupted(_)) => {}
        Err(failure) => not_checked(planning, &failure.to_string(), diags),
    }
}

fn report(planning: &Planning<'_, Manifest>, fault: &Error, diags: &mut Diagnostics) {
    let headline = match fault {
        Error::Rejected { object, .. } => headline!("Object will be refused").naming(object),
        _ => fault.headline(),
    };
    let detail = format!("{fault}\n\nThe apply will fail unless this has changed by then.");
    // `-replace` would mend this one, and the CLI has the update planned before it says so.
    let may_be_replaced = matches!(fault, Error::Rejected { error, .. } if error.is_about_immutable_field());
    if planning.run.plans.strict && !may_be_replaced {
        diags.fail(headline, detail)
    } else {
        diags.warn(headline, detail)
    }
}

/// Without `strict_plan` nothing was promised, and a plan without the cluster is ordinary.
fn not_checked(planning: &Planning<'_, Manifest>, reason: &str, diags: &mut Diagnostics) {
    if planning.run.plans.strict {
        diags.warn(
            headline!("Manifest not checked"),
            format!("The plan could not try its objects on the cluster. {reason}"),
        );
    }
}
