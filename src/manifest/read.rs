//! Refreshing a manifest: who holds each object, and how it has drifted.

use std::collections::{BTreeMap, BTreeSet};

use tf_provider::Diagnostics;

use super::messages::report_notices;
use super::objects::{self, DEFAULT_NAMESPACE, FIELD_MANAGER};
use super::state::{Entry, Private};
use super::{Manifest, documents};
use crate::kube::drift::{Comparison, Difference, Edit, ScaleTargets, Unchecked, compare};
use crate::kube::fetch::{Lookup, fetch};
use crate::kube::pointer::is_within;
use crate::kube::write::managers::Managers;
use crate::object::{Declared, ObjectRef};
use crate::ownership::{Holders, Live, Notice, Relation};
use crate::plugin::unknowns::is_wholly_known;
use crate::plugin::{Report, headline, list};
use crate::rancher::objects::{AnyObject, ObjectPath};
use crate::rancher::{ApiError, ErrorKind, Optional};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::drift_ignore;
use crate::terraform::input::{string, texts};
use crate::terraform::resource::Call;
use crate::wait::{Failure, Purpose};

#[derive(Default)]
struct Inspection {
    /// The items of `drifted_objects`.
    lines: Vec<String>,
    unchecked: Vec<Unchecked>,
    notices: Vec<Notice>,
    uids: BTreeMap<String, String>,
}

struct Inspector<'a> {
    state: &'a Manifest,
    private: &'a Private,
    comparison: Comparison<'a>,
}

pub async fn refresh(
    state: &Manifest,
    Call { provider, diags, private }: Call<'_, Manifest>,
) -> Result<Manifest, Failure> {
    let Inspection { lines, unchecked, notices, uids } = inspect(state, private, provider).await?;
    private.uids.extend(uids);
    report_notices(diags, notices);
    if !unchecked.is_empty() {
        let objects = list(unchecked.iter().map(|Unchecked { object, why }| format!("{object}: {why}")));
        let detail = format!(
            "These objects could not be compared with the manifest:\n{objects}\n\nTo leave an object out, name it in \
             `drift_ignore`."
        );
        diags.warn(headline!("Drift not checked"), detail);
    }
    if private.has_failed_create {
        let detail = format!(
            "The create of this manifest failed after it had applied these objects:\n{}\n\nAlthough Terraform shows a \
             tainted resource as replaced, the apply keeps those that are still in the manifest. A Job that has \
             failed is created again.",
            list(state.references())
        );
        diags.warn(headline!("Manifest was applied in part"), detail);
    }
    Ok(Manifest { drifted_objects: texts(lines), ..state.clone() })
}

/// Names the objects that a new `drift_ignore` makes the apply restore, although `drifted_objects` does not show them.
pub async fn warn_of_repairs(
    planned: &Manifest,
    prior: &Manifest,
    private: &Private,
    provider: &ConfiguredProvider,
    diags: &mut Diagnostics,
) {
    let with_new_rules = Manifest { drift_ignore: planned.drift_ignore.clone(), ..prior.clone() };
    if planned.drift_ignore == prior.drift_ignore || !is_wholly_known(&with_new_rules) {
        return;
    }
    // The refresh has already warned of a cluster that does not answer.
    let mut lines = inspect(&with_new_rules, private, provider).await.unwrap_or_default().lines;
    let shown: BTreeSet<_> = prior.drifted_objects.iter().flatten().flatten().collect();
    lines.retain(|line| !shown.contains(line));
    if !lines.is_empty() {
        let detail = format!("The apply will restore these objects:\n{}", list(lines));
        diags.warn(headline!("Objects will be restored").on("drift_ignore"), detail);
    }
}

async fn inspect(state: &Manifest, private: &Private, provider: &ConfiguredProvider) -> Result<Inspection, Failure> {
    let cluster = string(&state.cluster_id);
    let Some(first) = state.entries().first().map(Entry::reference) else { return Ok(Inspection::default()) };
    let declared = state.with_applied_files().await.declared();
    let quick = provider.waiter(&cluster, state.label(), Purpose::Refresh);
    // Discovery may be remembered from another resource, and then this asks nothing.
    let answers =
        || async { Ok(quick.api().locate(&first, DEFAULT_NAMESPACE).await.none_on(&[ErrorKind::ServerError])?) };
    quick.until("its objects", answers).await?;

    // Many objects can take longer to compare than a refresh may wait for one reply.
    let patient = provider.waiter(&cluster, state.label(), Purpose::Lookup);
    let ignore = drift_ignore::rules(&mut Diagnostics::default(), &state.drift_ignore);
    let comparison = objects::comparison(patient.api(), &ignore);
    let inspector = Inspector { state, private, comparison };
    let mut retry = quick.wait_for("its objects");
    loop {
        let once = Box::pin(inspector.inspect(&declared));
        match patient.queue("the comparison of its objects", "they are being read", once).await? {
            Ok(inspection) => return Ok(inspection),
            Err(error) => retry.step(async { Err::<(), _>(error.into()) }).await?,
        };
    }
}

impl Inspector<'_> {
    async fn inspect(&self, declared: &[Declared]) -> Result<Inspection, ApiError> {
        let declared: Vec<_> = declared.iter().collect();
        let lookups = fetch(self.comparison.api, &declared, DEFAULT_NAMESPACE).await;
        let mut inspection = Inspection::default();
        let mut to_compare = Vec::new();
        let (mut other_drift, targets) = (Vec::new(), ScaleTargets::default());
        for ((entry, declared), lookup) in self.state.entries().iter().zip(declared).zip(lookups) {
            let object = &declared.reference;
            if let Ok(Lookup::Found(_, live)) = &lookup {
                self.check_hold(object, live, &mut inspection);
            }
            match &lookup {
                _ if self.comparison.ignores(object) => continue,
                Ok(Lookup::Found(location, live)) if live.metadata.deletion_timestamp.is_none() => {
                    let has_text = !entry.is_write_only() && !self.lacks_text(declared);
                    let mut fields = self.lost_fields(object, live);
                    if has_text {
                        fields.extend(self.surplus(declared, location, live, &targets).await?);
                    }
                    other_drift.extend((!fields.is_empty()).then(|| (object.clone(), Difference::Fields(fields))));
                    // A dry run without the text would report all that the text has set.
                    if !has_text || *declared == documents::skeleton(object) {
                        continue;
                    }
                }
                _ => {}
            }
            to_compare.push((declared, lookup));
        }
        let report = self.comparison.classify(to_compare).await?;
        let drifted: BTreeSet<_> = report.drifted.iter().map(|drift| &drift.object).collect();
        other_drift.retain(|(object, _)| !drifted.contains(object));
        inspection.lines = report.drifted.iter().map(ToString::to_string).collect();
        inspection.lines.extend(other_drift.iter().map(|(object, difference)| format!("{object} {difference}")));
        inspection.unchecked = report.unchecked;
        Ok(inspection)
    }

    /// Its file has changed or is gone, or a failed apply has added it.
    fn lacks_text(&self, declared: &Declared) -> bool {
        let object = &declared.reference;
        let may_lack_it = self.private.is_unfinished || self.private.outlines.contains_key(&object.to_string());
        may_lack_it && *declared == documents::skeleton(object)
    }

    /// The fields that an apply has set which the state does not know of.
    async fn surplus(
        &self,
        declared: &Declared,
        location: &ObjectPath,
        live: &AnyObject,
        targets: &ScaleTargets,
    ) -> Result<Vec<String>, ApiError> {
        let relation = Live::of(&live.metadata).holders.relation(&self.state.hold().in_state());
        let text = compare::normalise(declared, "");
        if !matches!(relation, Relation::Only | Relation::MadeByOtherTool)
            || Managers::of(&live.json, FIELD_MANAGER).ours().absent_from(&text, &live.json).is_empty()
        {
            return Ok(Vec::new());
        }
        let wanted = self.comparison.wanted(Edit::unchanged(declared), location, live, targets).await;
        Ok(wanted.if_permitted()?.map(|wanted| self.comparison.surplus(&wanted, live)).unwrap_or_default())
    }

    fn check_hold(&self, object: &ObjectRef, live: &AnyObject, inspection: &mut Inspection) {
        let (hold, live) = (self.state.hold(), Live::of(&live.metadata));
        // An import by version 0.2.0 recorded no uid.
        let first_seen = Some(&live.identity).filter(|_| self.private.is_imported);
        let me = hold
            .in_state()
            .with_identity(self.private.uids.get(&object.to_string()).or(first_seen).map(String::as_str));
        let notice = Notice::for_refresh(objects::subject(self.comparison.api.id, object), live.relation(&me));
        inspection.notices.extend(notice.filter(|_| !hold.is_pending()));
        inspection.uids.extend(live.identity_for(&me).map(|uid| (object.to_string(), uid)));
    }

    /// The drift that needs no text: the record of holders, and the write-only fields that someone else has changed.
    fn lost_fields(&self, object: &ObjectRef, live: &AnyObject) -> Vec<String> {
        let mut fields = self.private.applied_fields.get(&object.to_string()).cloned().unwrap_or_default();
        let still_applied = compare::fields_applied_by(&live.json, FIELD_MANAGER);
        let ignored = self.comparison.ignored_fields(object);
        fields.retain(|field| {
            !still_applied.iter().any(|applied| is_within(applied, field))
                && !ignored.iter().any(|ancestor| is_within(field, ancestor))
        });
        let is_known = self.private.uids.get(&object.to_string()) == Some(&live.metadata.uid);
        let holders = Live::of(&live.metadata).holders;
        if !self.private.is_imported && ((is_known && !holders.is_recorded()) || holders == Holders::nobody()) {
            fields.push(compare::holders_pointer());
        }
        fields
    }
}
