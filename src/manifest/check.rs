//! Trying a planned manifest on its cluster, if that answers, to say now what would make the apply fail.

use tf_provider::Diagnostics;

use super::history::ManifestHistory;
use super::objects::dry_run::{DryRun, Finding};
use super::objects::{self, Error, ManifestObject, Provided, delete};
use super::state::Private;
use super::write::{self, new_member};
use super::{Manifest, documents};
use crate::catalog::index::repository;
use crate::kube::guard::{DataNotice, DeletionPolicy};
use crate::object::{ObjectRef, ObjectSet};
use crate::ownership::{Adoption, Claim};
use crate::plugin::{Report, Reportable, headline, list};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{Check, text, unless_errors};
use crate::terraform::report::{self, Explain};
use crate::terraform::resource::{Call, Planning, Resource};
use crate::terraform::schema::Attributes;
use crate::terraform::{drift_ignore, timeouts};
use crate::wait::{Failure, Waiter};

const FAULTS_SHOWN: usize = 5;
/// Without `strict_plan`. The CLI plans twice for one apply, so trying all would triple the writes of a large manifest.
const CREATIONS_OF_A_KIND: usize = 100;

async fn try_out(
    planned: &Manifest,
    members: &[ManifestObject<'_>],
    provided: &Provided,
    waiter: &Waiter,
    creations_of_a_kind: Option<usize>,
) -> Result<Vec<Finding>, Failure> {
    let ignore = drift_ignore::rules(&mut Diagnostics::default(), &planned.drift_ignore);
    let me = match planned.adopt_existing.is_unknown() {
        true => Claim::new(Adoption::Now),
        false => planned.hold().for_create(),
    };
    waiter.facts_for_plan().await?;
    let comparison = objects::comparison(waiter.api(), &ignore);
    let dry_run =
        DryRun { comparison, provided, newcomer: &me, holder: &planned.hold().in_state(), creations_of_a_kind };
    waiter.ask("a dry run of its objects", || dry_run.findings(members)).await
}

/// No plan can show that a key leaves a write-only Secret. A Secret that is not sent may lack its values.
pub fn refuse_blank_secrets(planned: &Manifest, prior: Option<&Manifest>, private: &Private, diags: &mut Diagnostics) {
    let with_blanks = documents::secrets_with_blanks(planned.yaml_wo.as_deref_option().unwrap_or_default());
    if with_blanks.is_empty() || prior.is_some_and(|prior| planned.clone().without_write_only() == *prior) {
        return;
    }
    let (with_blanks, ignored) = (ObjectSet::of(&with_blanks), &mut Diagnostics::default());
    let items = match prior {
        Some(prior) => planned.items_after(prior, ignored),
        None => planned.items(ignored),
    };
    let history = prior.map(|prior| ManifestHistory::new(prior, private, planned));
    for item in items.iter().flatten().filter(|item| with_blanks.contains(&item.declared.reference)) {
        if history.as_ref().is_none_or(|history| history.member(item).change.is_to_be_written()) {
            let why = format!(
                "a key in the data of {} has no value, so the Secret would not have it. Check that its variable is set. \
                 Write the text with `yamlencode`, since YAML misreads `#`, `&` and `,` in a value without quotes",
                item.declared.reference
            );
            diags.refuse("yaml_wo", why);
        }
    }
}

pub async fn check(planned: &Manifest, planning: &Planning<'_, Manifest>, private: &Private, diags: &mut Diagnostics) {
    let Planning { provider, config, prior, .. } = *planning;
    if prior.is_some_and(|prior| planned.clone().without_write_only() == *prior) {
        return;
    }
    let items =
        prior.map_or_else(|| planned.items(&mut Diagnostics::default()), |prior| planned.items_after(prior, diags));
    let (Some(cluster), Some(items)) = (text(&config.cluster_id), items) else {
        let detail =
            "Some of its arguments are not known until apply, so the plan could not try its objects on the cluster.";
        return if provider.plans.strict {
            diags.warn(headline!("Manifest not checked"), detail)
        };
    };
    if let Some(prior) = prior {
        warn_of_data(
            prior,
            &write::leaving(prior, &items),
            &ObjectSet::default(),
            planned.deletion_policy(private),
            provider,
            diags,
        )
        .await;
    }
    let history = prior.map(|prior| ManifestHistory::new(prior, private, planned));
    let mut members = Vec::new();
    for item in items.iter().filter(|item| !item.lacks_text) {
        let member = history.as_ref().map_or_else(|| new_member(item), |history| history.member(item));
        if member.change.is_to_be_written() {
            item.mask_secrets();
            let object = &item.declared.reference;
            if object.is("catalog.cattle.io", "ClusterRepo") {
                repository::note_planned_change(&provider.server, cluster, &object.name);
            }
            members.push(member);
        }
    }
    if members.is_empty() {
        return;
    }
    let (mut unconfirmed, mut jobs) = (Vec::new(), Vec::new());
    let provided = Provided::by(items.iter().map(|item| &item.declared));
    let changing = Provided::by(members.iter().map(|member| member.declared));
    let waiter = provider.for_plan(cluster, format!("plan of {}", planned.label()));
    match try_out(planned, &members, &provided, &waiter, (!provider.plans.strict).then_some(CREATIONS_OF_A_KIND)).await
    {
        Ok(findings) => {
            for finding in findings {
                match finding {
                    Finding::Fault(fault) if diags.errors.len() + diags.warnings.len() < FAULTS_SHOWN => {
                        report(provider, &fault, diags)
                    }
                    Finding::Unconfirmed(object, why)
                        if !changing.has_kind_of(&object) && !changing.has_namespace_of(&object) =>
                    {
                        unconfirmed.push(format!("{object}: {why}"));
                    }
                    Finding::RunsAgain(job) => jobs.push(job),
                    Finding::Untried(count) => {
                        let detail = format!(
                            "The plan has tried {CREATIONS_OF_A_KIND} new objects of each kind on the cluster, and has left \
                             out {count} more. To try them all, set the provider's `strict_plan`."
                        );
                        diags.warn(headline!("Manifest not fully checked"), detail);
                    }
                    _ => {}
                }
            }
        }
        Err(failure @ (Failure::UnknownCluster(_) | Failure::ClusterName { .. })) => {
            report(provider, &failure.into(), diags)
        }
        Err(failure) => provider.could_not_check(diags, headline!("Manifest not checked"), &failure),
    }
    if let Some(first) = jobs.first() {
        let detail = format!(
            "These Jobs have ended, and their text has changed. The apply creates them again:\n{}",
            list(&jobs)
        );
        diags.warn(headline!("Job will run again").naming(first), detail);
    }
    if provider.plans.strict && !unconfirmed.is_empty() {
        let detail = format!(
            "The cluster would not take these objects at present:\n{}\n\nThe apply will fail unless something else in it \
             changes that first.",
            list(unconfirmed)
        );
        diags.warn(headline!("Objects not confirmed"), detail);
    }
}

fn report(provider: &ConfiguredProvider, fault: &Error, diags: &mut Diagnostics) {
    let headline = match fault {
        Error::Rejected { object, .. } => headline!("Object will be refused").naming(object),
        _ => fault.headline(),
    };
    let detail = format!("{fault}\n\nThe apply will fail unless this has changed by then.");
    // `-replace` would mend this one, and the CLI has the update planned before it says so.
    let may_be_replaced = matches!(fault, Error::Rejected { error, .. } if error.is_about_immutable_field());
    if provider.plans.strict && !may_be_replaced { diags.fail(headline, detail) } else { diags.warn(headline, detail) }
}

/// Names the data among the `objects` that `state` gives up.
pub async fn warn_of_data(
    state: &Manifest,
    objects: &[ObjectRef],
    wanted_again: &ObjectSet,
    policy: DeletionPolicy,
    provider: &ConfiguredProvider,
    diags: &mut Diagnostics,
) {
    if objects.is_empty() || policy == DeletionPolicy::Abandon {
        return;
    }
    let (own, me) = (&state.declared(), &state.hold().in_state());
    let request = delete::Removal { objects, own, wanted_again, policy, me, uids: &Default::default() };
    match request.data(&provider.for_plan(state.cluster(), format!("plan of {}", state.label()))).await {
        Ok(data) => report::warn(diags, DataNotice::forecast(state.cluster(), data, policy)),
        Err(failure) => provider.could_not_check(diags, headline!("Manifest not checked"), &failure),
    }
}

/// Fails if the cluster does not answer, or refuses an object that `prior` does not have there.
pub async fn check_replacement(planned: &Manifest, prior: &Manifest, call: Call<'_, Manifest>) -> Option<()> {
    let Call { provider, diags, .. } = call;
    if planned.cluster_id.is_unknown() {
        return Some(());
    }
    let mut planned = planned.clone();
    planned.load_files(diags).await;
    let (planned, earlier) = (&unless_errors(diags, planned)?, prior.entries_by_name());
    let mut items = planned.items(&mut Diagnostics::default()).unwrap_or_default();
    let provided = Provided::by(items.iter().map(|item| &item.declared));
    items.retain(|item| planned.cluster_id != prior.cluster_id || !earlier.contains(&item.declared.reference));
    items.iter().for_each(|item| item.mask_secrets());
    let members: Vec<_> = items.iter().map(new_member).collect();
    let waiter = write::waiter(provider, planned, timeouts::budgets(diags, &planned.timeouts).create);
    let faults =
        try_out(planned, &members, &provided, &waiter, None).await.explain(diags)?.into_iter().filter_map(|finding| {
            match finding {
                Finding::Fault(fault) => Some(fault),
                Finding::Held(refusal) => Some(Error::Wait(refusal.into())),
                Finding::Unconfirmed(..) | Finding::RunsAgain(_) | Finding::Untried(_) => None,
            }
        });
    faults.into_iter().next().map_or(Ok(()), Err).explain(diags)
}
