//! A claim that a chart declares as a hook. Helm deletes such an object before it creates it, whatever its resource
//! policy says. The gateway refuses that request of a local Helm, but nothing can stop the Helm in Rancher's pod.

use super::hook_templates::{ClaimTemplates, Fit, HOOK, Template};
use super::{ReleaseHistory, ReleaseId};
use crate::app::charts;
use crate::helm::archive::{Archive, ArchiveError};
use crate::helm::manifest;
use crate::helm::record::Hook;
use crate::kube::drift::RELEASE_NAME;
use crate::kube::guard::{HOOK_CLAIM_ADVICE, Kept, Seen, bound_claims, is_scratch, lasting_claim_hooks};
use crate::object::{CLAIM, ObjectRef, ObjectSet};
use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::action::Content;
use crate::rancher::kube::Metadata;
use crate::rancher::releases::Revision;
use crate::wait::{Cause, Failure, Pending, Waiter};

const UPGRADE: &str = "-upgrade";

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} has data, and it may be a hook of the chart. Helm deletes a hook before it creates it again, so Helm was not \
     started.\n\n{HOOK_CLAIM_ADVICE}\n\nIf the chart no longer has this claim as a hook, also set `local_helm = true`. The \
     provider can then refuse just that deletion."
)]
struct HookClaim(ObjectRef);

impl Cause for HookClaim {}

impl Reportable for HookClaim {
    fn headline(&self) -> Headline {
        headline!("Data cannot be protected")
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "The namespace has claims with data. The provider cannot check whether the chart's hooks would delete one, because it \
     cannot read the chart: {0}. So Helm was not started.\n\nSet `local_helm = true`. The provider can then refuse \
     just such a deletion."
)]
struct UnreadableChart(ArchiveError);

impl Cause for UnreadableChart {}

impl Reportable for UnreadableChart {
    fn headline(&self) -> Headline {
        headline!("Data cannot be protected")
    }
}

/// Fails if an upgrade to `content` may delete a claim. `model` is the revision that the new one will be most like, and
/// `kept` has the data that the release's records name.
pub async fn before_upgrade(
    waiter: &Waiter,
    release: &ReleaseId,
    history: &ReleaseHistory,
    model: &Revision,
    content: &Content,
    kept: &[Kept],
) -> Result<(), Failure> {
    let recorded: Vec<_> = kept.iter().filter(|kept| kept.object.is_claim()).collect();
    let in_records = ObjectSet::of(recorded.iter().map(|claim| &claim.object));
    let chart = ChartHooks::new(waiter, content, UPGRADE).await;
    let mut others = chart.claims_to_check(release).await?;
    others.retain(|claim| !in_records.contains(&in_namespace(release, claim)));
    if recorded.is_empty() && others.is_empty() {
        return Ok(());
    }
    let templates = chart.templates().await?;
    let given_by =
        |path: &String| -> Vec<_> { history.revisions.iter().flat_map(|it| objects_from(it, path)).collect() };
    // The record also shows an annotation that the template computes.
    let recurs =
        |hook: &&Hook| hook.events.iter().any(|event| event.ends_with(UPGRADE) || event.ends_with("-rollback"));
    let hooks_in_record = lasting_claim_hooks(model).filter(recurs).filter_map(Hook::object);
    let hooks: ObjectSet = hooks_in_record.chain(templates.hooks.iter().flat_map(|it| given_by(&it.path))).collect();
    let still_plain: ObjectSet = templates.plain.iter().flat_map(given_by).collect();
    let is_at_risk = |claim: &&Kept| {
        let enough = |hook: &Template| match claim.made_by {
            Some(_) => Fit::Exact,
            None if still_plain.contains(&claim.object) || hook.is_temporary() => Fit::Partial,
            // Its template may have moved to another file.
            None => Fit::Unknown,
        };
        hooks.contains(&claim.object) || templates.hooks.iter().any(|hook| hook.fit(&claim.object.name) >= enough(hook))
    };
    match recorded.into_iter().find(is_at_risk) {
        Some(claim) => Err(HookClaim(claim.object.clone()).into()),
        None => refuse_hooks_among(&others, release, &templates.hooks),
    }
}

/// Fails if the namespace has a bound claim that the chart of `content` may have as a hook of installs.
pub async fn before_install(waiter: &Waiter, release: &ReleaseId, content: &Content) -> Result<(), Failure> {
    without_record(waiter, release, content, "-install").await
}

/// For a token that sees only Rancher's App, which lists no hooks.
pub async fn before_upgrade_of_app(waiter: &Waiter, release: &ReleaseId, content: &Content) -> Result<(), Failure> {
    without_record(waiter, release, content, UPGRADE).await
}

async fn without_record(
    waiter: &Waiter,
    release: &ReleaseId,
    content: &Content,
    event: &'static str,
) -> Result<(), Failure> {
    let chart = ChartHooks::new(waiter, content, event).await;
    let claims = chart.claims_to_check(release).await?;
    if claims.is_empty() {
        return Ok(());
    }
    refuse_hooks_among(&claims, release, &chart.templates().await?.hooks)
}

/// The hooks of one event in the chart that Helm is to install. A list of claims costs less than a download, so the chart
/// is read first only if the run has it already.
struct ChartHooks<'a> {
    waiter: &'a Waiter,
    content: &'a Content,
    event: &'static str,
    at_hand: Option<ClaimTemplates>,
}

impl<'a> ChartHooks<'a> {
    async fn new(waiter: &'a Waiter, content: &'a Content, event: &'static str) -> Self {
        let charts = waiter.server.shared::<charts::Cache>();
        let mut at_hand = None;
        if let Some(packed) = charts.at_hand(waiter, content) {
            let values = content.values.clone();
            at_hand = charts.examine(&packed, move |chart| Ok(ClaimTemplates::of(chart, &values, event))).await.ok();
        }
        Self { waiter, content, event, at_hand }
    }

    /// The bound claims in the release's namespace that are not temporary. Empty if no hook is a claim, or if the token may
    /// not list claims.
    async fn claims_to_check(&self, release: &ReleaseId) -> Result<Vec<Metadata>, Failure> {
        if self.at_hand.as_ref().is_some_and(|templates| templates.hooks.is_empty()) {
            return Ok(Vec::new());
        }
        let list = || async { Ok(bound_claims(self.waiter.api(), &release.namespace).await?) };
        Ok(match self.waiter.until(format!("the claims in {}", release.namespace), list).await? {
            Seen::Yes(claims) => claims.into_iter().filter(|claim| !is_scratch(claim)).map(|it| it.metadata).collect(),
            Seen::No => Vec::new(),
        })
    }

    /// Waits for the chart. The request that starts Helm outlasts an outage of the repository, so this check must too.
    async fn templates(self) -> Result<ClaimTemplates, Failure> {
        let Self { waiter, content, event, at_hand } = self;
        if let Some(templates) = at_hand {
            return Ok(templates);
        }
        let fetch = || async {
            match Archive::unpack(&waiter.api().packed_chart(content).await?) {
                Ok(archive) => Ok(ClaimTemplates::of(&archive, &content.values, event)),
                Err(ArchiveError::Damaged) => Pending::without_archive(ArchiveError::Damaged.to_string()).not_ready(),
                Err(error) => Err(UnreadableChart(error).into()),
            }
        };
        waiter.until(format!("the archive of chart {}", content.chart_name), fetch).await
    }
}

fn in_namespace(release: &ReleaseId, claim: &Metadata) -> ObjectRef {
    ObjectRef::new("v1", CLAIM, &release.namespace, &claim.name)
}

fn refuse_hooks_among(claims: &[Metadata], release: &ReleaseId, hooks: &[Template]) -> Result<(), Failure> {
    match claims.iter().find(|claim| may_be_hook(claim, &release.name, hooks)) {
        Some(claim) => Err(HookClaim(in_namespace(release, claim)).into()),
        None => Ok(()),
    }
}

fn may_be_hook(claim: &Metadata, release: &str, hooks: &[Template]) -> bool {
    let was_hook = claim.annotations.contains_key(HOOK);
    // Helm writes the release's name on every object but a hook. Most charts give it as a label.
    let label = ["app.kubernetes.io/instance", "release"].iter().find_map(|key| claim.labels.get(*key));
    let seems_own = match claim.annotations.get(RELEASE_NAME) {
        Some(owner) => owner == release,
        None => was_hook && label.map_or(claim.name.contains(release), |owner| owner == release),
    };
    hooks.iter().any(|template| match template.fit(&claim.name) {
        Fit::Exact => true,
        Fit::Unknown if template.is_temporary() && !was_hook => false,
        Fit::Partial | Fit::Unknown => seems_own || template.quotes(&claim.name),
        Fit::No => false,
    })
}

/// What `template` has given `revision`.
fn objects_from(revision: &Revision, template: &str) -> Vec<ObjectRef> {
    let parts = revision.manifest().unwrap_or_default().split("# Source: ");
    let plain = parts.filter_map(|part| part.strip_prefix(template)).filter_map(manifest::objects).flatten();
    let hooks = revision.hooks.iter().flatten().filter(|hook| hook.path == template).filter_map(|hook| hook.object());
    plain.chain(hooks).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_computed_name_puts_only_the_claims_of_the_same_release_at_risk() {
        let is_at_risk = |claim: Value, name: &str| {
            let template = Template { path: String::new(), text: format!("name: {name}") };
            may_be_hook(&serde_json::from_value(claim).unwrap(), "db", &[template])
        };
        let hook_of = |release: &str| {
            let (name, labels) = (format!("{release}-data"), json!({"release": release}));
            json!({"name": name, "labels": labels, "annotations": {HOOK: "pre-install"}})
        };
        let plain = json!({"name": "db-data", "annotations": {RELEASE_NAME: "db"}});
        assert!(is_at_risk(hook_of("db"), "{{ .Release.Name }}-data"));
        assert!(!is_at_risk(hook_of("db-staging"), "{{ .Release.Name }}-data"));
        assert!(is_at_risk(plain.clone(), "{{ .Release.Name }}-data"));
        assert!(!is_at_risk(plain, "{{ .Release.Name }}-cache"));
        assert!(is_at_risk(json!({"name": "restored"}), "restored"));
        assert!(is_at_risk(json!({"name": "restored"}), "{{ .Values.claim | default \"restored\" }}"));
        assert!(!is_at_risk(json!({"name": "name"}), "{{ .Values.claim }}"));
        assert!(!is_at_risk(json!({"name": "data-db-0", "labels": {"release": "db"}}), "{{ include \"claim\" . }}"));
    }
}
