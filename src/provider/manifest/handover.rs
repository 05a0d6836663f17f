//! What a plan settles about the objects that a manifest gives up: which are deleted, and who takes the others.
//!
//! Only a destroy can be told anything by its plan. So a manifest that passes an object to another resource is planned
//! as a replacement, whose destroy then keeps every object that is still wanted.

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::state::Manifest;
use crate::helm::manifest::ObjectRef;
use crate::objects::apply::subject;
use crate::objects::delete::{Departure, Fate};
use crate::plugin::{Report, headline};
use crate::provider::input::{known, string, text};
use crate::provider::report::list;
use crate::provider::succession::{Clash, Key, Succession, Successor, Target, Wish};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Handover {
    /// The objects that other resources want.
    passed: Vec<Passed>,
    /// The same resource, if it is created again.
    replacement: Option<Replacement>,
    /// The plan saw the state, and warned of what it deletes. That of a tainted resource does not.
    is_announced: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Passed {
    object: ObjectRef,
    to: Successor,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Replacement {
    /// `None` if it is not known yet.
    cluster: Option<String>,
    /// `None` if they are not known yet.
    objects: Option<Vec<ObjectRef>>,
    /// The resource is replaced only to pass objects on.
    keeps_all: bool,
}

impl Handover {
    /// What the destroy of `state` does with each of its objects.
    pub fn departures(&self, state: &Manifest) -> Vec<Departure> {
        let replacement =
            self.replacement.as_ref().filter(|replacement| replacement.cluster.as_deref() == text(&state.cluster_id));
        let departure = |object| Departure { fate: self.fate(&object, replacement), object };
        state.references().into_iter().map(departure).collect()
    }

    fn fate(&self, object: &ObjectRef, replacement: Option<&Replacement>) -> Fate {
        match self.passed.iter().find(|passed| passed.object == *object).map(|passed| passed.to) {
            Some(Successor::Importer) => return Fate::LeaveAsItIs,
            Some(Successor::Other | Successor::Sharer) => return Fate::HandOver,
            None => {}
        }
        let Some(replacement) = replacement else { return Fate::Delete };
        let is_wanted = replacement.objects.as_ref().is_none_or(|wanted| is_among(object, wanted));
        // The CLIs show no warning from the provider about a replacement that the user has asked for.
        if is_wanted && (replacement.keeps_all || object.contains_others()) {
            Fate::Keep
        } else if is_wanted {
            Fate::Renew
        } else if object.contains_others() && !self.is_announced {
            Fate::DeleteIfUnfinished
        } else {
            Fate::Delete
        }
    }

    /// Whether the resource has to be replaced, so that a destroy can pass objects on.
    pub fn needs_replacement(&self) -> bool {
        self.replacement.as_ref().is_some_and(|replacement| replacement.keeps_all)
    }
}

pub fn is_among(object: &ObjectRef, others: &[ObjectRef]) -> bool {
    others.iter().any(|other| other.is_same_as(object))
}

fn target(manifest: &Manifest, object: &ObjectRef) -> Target {
    let keys = vec![
        Key::new("cluster_id", &manifest.cluster_id),
        Key::new("kind", &known(&format!("{}/{}", object.group(), object.kind))),
        Key { is_fixed: object.namespace.is_empty(), ..Key::new("namespace", &known(&object.namespace)) },
        Key::new("name", &known(&object.name)),
    ];
    let subject = subject(&string(&manifest.cluster_id), object);
    Target { subject, keys, chart: Value::Null, owner_id: manifest.owner_id.clone() }
}

/// Tells the rest of the plan what this resource wants and gives up, and waits to learn who takes the latter.
pub async fn settle(
    succession: &Succession,
    prior: Option<&Manifest>,
    config: Option<&Manifest>,
    diags: &mut Diagnostics,
) -> Handover {
    let items = config.and_then(|config| config.items(&mut Diagnostics::default()));
    let wanted: Option<Vec<_>> = items.map(|items| items.into_iter().map(|item| item.declared.reference).collect());
    let is_update = prior.zip(config).is_some_and(|(prior, config)| prior.cluster_id == config.cluster_id);
    let held = prior.map(Manifest::references).unwrap_or_default();
    let is_kept = |object: &ObjectRef| is_update && wanted.as_ref().is_none_or(|wanted| is_among(object, wanted));

    let mut clashes = Vec::new();
    let mut tickets = Vec::new();
    for (prior, object) in prior.into_iter().flat_map(|prior| held.iter().map(move |object| (prior, object))) {
        if is_kept(object) {
            succession.note_wish(&mut clashes, Wish::Keep, target(prior, object), None);
        } else {
            tickets.push((object, succession.note_destroy(&mut clashes, target(prior, object))));
        }
    }
    if let Some(config) = config {
        for object in wanted.iter().flatten().filter(|object| !is_update || !is_among(object, &held)) {
            succession.note_wish(&mut clashes, Wish::Create, target(config, object), None);
        }
    }

    let mut passed = Vec::new();
    let mut deleted = Vec::new();
    for (object, ticket) in tickets {
        match succession.settle(ticket).await {
            Some(to) => passed.push(Passed { object: object.clone(), to }),
            None => deleted.push(object.clone()),
        }
    }
    report_clashes(&clashes, diags);
    warn_of_deletions(&deleted, diags);
    if is_update && wanted.is_none() {
        warn_of_possible_deletions(&held, diags);
    }
    let keeps_all = is_update && passed.iter().any(|passed| passed.to != Successor::Sharer);
    if keeps_all {
        report_replacement(succession, &passed, diags);
    }
    let replacement = config.map(|config| Replacement {
        cluster: text(&config.cluster_id).map(str::to_owned),
        objects: wanted,
        keeps_all,
    });
    Handover { passed, replacement, is_announced: prior.is_some() }
}

fn report_clashes(clashes: &[Clash], diags: &mut Diagnostics) {
    let (mut late, mut passed) = (Vec::new(), Vec::new());
    for clash in clashes {
        match clash {
            Clash::TooLate(subject) => late.push(&subject.id),
            Clash::Passed(subject) => passed.push(&subject.id),
            Clash::Possible { .. } => {}
        }
    }
    if let Some(possible) = clashes.iter().find(|clash| matches!(clash, Clash::Possible { .. })) {
        possible.report(diags);
    }
    if !late.is_empty() {
        let detail = format!(
            "This resource wants objects that this plan removes from another manifest:\n{}\n\nThe apply would delete \
             them, because Terraform planned the other resource too early for the provider to tell it of this one.\n\n\
             - If you renamed the resource, add a `moved` block, in place of any `import` block.\n\
             - To move an object between two manifests, first add it to the new one unchanged, and apply. Then remove \
             it from the old one.",
            list(late)
        );
        diags.fail(headline!("Resource needs a `moved` block, or two applies"), detail);
    }
    if !passed.is_empty() {
        let detail = format!(
            "This plan removes these objects from one manifest, and another has them:\n{}\n\nThe apply will keep them \
             and pass them on. If you renamed the resource, a `moved` block lets the plan show that directly.",
            list(passed)
        );
        diags.warn(headline!("Objects change their resource without `moved`"), detail);
    }
}

fn report_replacement(succession: &Succession, passed: &[Passed], diags: &mut Diagnostics) {
    let objects = list(passed.iter().map(|passed| &passed.object));
    // Without a refresh, this may be the plan that the CLI repeats during an apply, which cannot change its action.
    if succession.has_refreshed() {
        let detail = format!(
            "These objects move to another resource:\n{objects}\n\nTerraform shows this resource as replaced, because \
             only then can the provider pass them on. No object that is still in a manifest is deleted."
        );
        diags.warn(headline!("Manifest is replaced, and its objects are kept"), detail);
    } else {
        let detail = format!(
            "These objects move to another resource:\n{objects}\n\nThe provider can keep them only if both manifests \
             are known in the plan, and the plan refreshes. Nothing was deleted. Plan and apply again, without \
             `-refresh=false`."
        );
        diags.fail(headline!("Objects cannot be moved in this run"), detail);
    }
}

const TAKEN_ALONG: &str = "Everything in a Namespace is deleted with it, and every object of a kind with its \
     CustomResourceDefinition, whoever created them.";

fn warn_of_deletions(deleted: &[ObjectRef], diags: &mut Diagnostics) {
    let containers: Vec<_> = deleted.iter().filter(|object| object.contains_others()).collect();
    if let Some(first) = containers.first() {
        let detail = format!(
            "The apply will delete these objects, unless another resource or tool holds them too:\n{}\n\n{TAKEN_ALONG} \
             To keep them, leave them in a manifest, or take the resource out of the state with a `removed` block.",
            list(&containers)
        );
        diags.warn(headline!("Namespace or CRD will be deleted").naming(&first.name), detail);
    }
}

fn warn_of_possible_deletions(held: &[ObjectRef], diags: &mut Diagnostics) {
    let containers: Vec<_> = held.iter().filter(|object| object.contains_others()).collect();
    if let Some(first) = containers.first() {
        let detail = format!(
            "The manifest is not known until apply, so the plan cannot check that it still has these objects:\n{}\n\n\
             The apply deletes those that it does not have. {TAKEN_ALONG} To avoid this warning, give them a \
             manifest of their own.",
            list(&containers)
        );
        diags.warn(headline!("Namespace or CRD may be deleted").naming(&first.name), detail);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::manifest::state::Entry;

    /// Each word is `Kind/NAME`.
    fn config(objects: &str) -> Manifest {
        let document = |word: &str| {
            let (kind, name) = word.split_once('/').unwrap();
            format!("---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}}}}}\n")
        };
        let yaml = known(&objects.split_whitespace().map(document).collect::<String>());
        Manifest { cluster_id: known("c"), yaml, ..Manifest::default() }
    }

    fn state(objects: &str, owner: &str) -> Manifest {
        let items = config(objects).items(&mut Diagnostics::default()).unwrap();
        let entries = items.iter().map(|item| Entry::new(&item.declared.reference, false)).collect();
        Manifest { objects: Value::Value(entries), owner_id: known(owner), ..config(objects) }
    }

    struct Settled {
        fates: Vec<Fate>,
        is_replaced: bool,
        summaries: Vec<String>,
    }

    async fn plan(succession: &Succession, prior: Option<&Manifest>, config: Option<&Manifest>) -> Settled {
        let mut diags = Diagnostics::default();
        let handover = settle(succession, prior, config, &mut diags).await;
        let departures = prior.map(|prior| handover.departures(prior)).unwrap_or_default();
        Settled {
            fates: departures.iter().map(|departure| departure.fate).collect(),
            is_replaced: handover.needs_replacement(),
            summaries: diags.errors.iter().chain(&diags.warnings).map(|each| each.summary.to_string()).collect(),
        }
    }

    fn refreshed() -> Succession {
        let succession = Succession::default();
        drop(succession.refresh());
        succession
    }

    #[tokio::test(start_paused = true)]
    async fn an_object_that_moves_replaces_its_old_manifest_which_keeps_the_rest() {
        let succession = refreshed();
        let (old, rest, new) =
            (state("Namespace/ns Pod/stays Pod/goes", "1"), config("Pod/stays"), config("Namespace/ns"));
        let (giver, taker) =
            tokio::join!(biased; plan(&succession, Some(&old), Some(&rest)), plan(&succession, None, Some(&new)));
        assert_eq!(giver.fates, [Fate::HandOver, Fate::Keep, Fate::Delete]);
        assert!(giver.is_replaced);
        assert_eq!(giver.summaries, ["Manifest is replaced, and its objects are kept"]);
        assert_eq!(taker.summaries, ["Objects change their resource without `moved`"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_taker_fails_the_plan_and_the_advised_two_applies_do_not() {
        let (old, rest, new) = (state("Namespace/ns Pod/a", "1"), config("Pod/a"), config("Namespace/ns"));
        let succession = refreshed();
        assert_eq!(
            plan(&succession, Some(&old), Some(&rest)).await.summaries,
            ["Namespace or CRD will be deleted: ns"]
        );
        assert_eq!(
            plan(&succession, None, Some(&new)).await.summaries,
            ["Resource needs a `moved` block, or two applies"]
        );

        let (succession, sharer) = (refreshed(), state("Namespace/ns", "2"));
        assert!(plan(&succession, Some(&sharer), Some(&new)).await.summaries.is_empty());
        let giver = plan(&succession, Some(&old), Some(&rest)).await;
        assert!(!giver.is_replaced && giver.summaries.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_tainted_manifest_renews_what_is_still_wanted_in_the_same_cluster() {
        let tainted = state("Namespace/kept Namespace/dropped Pod/kept Pod/dropped", "1");
        let fates = async |config: Manifest| {
            let handover = settle(&refreshed(), None, Some(&config), &mut Diagnostics::default()).await;
            handover.departures(&tainted).iter().map(|departure| departure.fate).collect::<Vec<_>>()
        };
        let next = config("Namespace/kept Pod/kept");
        assert_eq!(fates(next.clone()).await, [Fate::Keep, Fate::DeleteIfUnfinished, Fate::Renew, Fate::Delete]);
        assert_eq!(fates(Manifest { cluster_id: known("other"), ..next.clone() }).await, [Fate::Delete; 4]);
        let unknown = Manifest { yaml: Value::Unknown, ..next };
        assert_eq!(fates(unknown).await, [Fate::Keep, Fate::Keep, Fate::Renew, Fate::Renew]);
    }
}
