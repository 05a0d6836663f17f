//! What to write over one live object, and what that would change.

use serde_json::Value;
use tokio::sync::OnceCell;

use super::{Comparison, compare};
use crate::kube::namespaces;
use crate::kube::pointer::{child, is_within};
use crate::kube::write::managers::{Fields, Managers};
use crate::kube::write::outline::Outline;
use crate::kube::write::{ObjectWrite, Style};
use crate::object::{Declared, ObjectRef};
use crate::rancher::kube::PROJECT_ANNOTATION;
use crate::rancher::objects::{AnyObject, ObjectPath};
use crate::rancher::{ApiError, ErrorKind};
use crate::shared::PerKey;

/// By namespace: the kind and name of each object that an autoscaler targets.
#[derive(Default)]
pub struct ScaleTargets(PerKey<String, OnceCell<Vec<ObjectRef>>>);

/// An object's text, and the one before it if the object is being changed.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    pub now: &'a Declared,
    pub before: Option<&'a Outline>,
}

impl<'a> Edit<'a> {
    pub fn unchanged(now: &'a Declared) -> Self {
        Self { now, before: None }
    }
}

/// The body to write over a live object.
#[derive(Clone, Debug)]
pub struct WantedObject {
    pub body: Value,
    before: Option<Outline>,
    /// The fields that keep their live values.
    ignored: Vec<String>,
}

/// What a dry run has shown.
#[derive(Default)]
pub struct Rehearsal {
    /// Those that the write would change or remove.
    pub fields: Vec<String>,
    /// Why the object cannot be changed so.
    pub refusal: Option<ApiError>,
}

impl<'a> Comparison<'a> {
    /// The write that creates an object.
    pub fn creation(self, at: &'a ObjectPath, body: &'a Value) -> ObjectWrite<'a> {
        let Self { api, field_manager, style, .. } = self;
        ObjectWrite { api, at, body, over: None, before: None, field_manager, style, dry_run: false }
    }

    pub fn change(self, wanted: &'a WantedObject, at: &'a ObjectPath, live: &'a AnyObject) -> ObjectWrite<'a> {
        ObjectWrite { over: Some(live), before: wanted.before.as_ref(), ..self.creation(at, &wanted.body) }
    }

    /// Ignored fields keep their live values, unless the text itself gives them a new one.
    pub async fn wanted(
        self,
        Edit { now, before }: Edit<'_>,
        location: &ObjectPath,
        live: &AnyObject,
        targets: &ScaleTargets,
    ) -> Result<WantedObject, ApiError> {
        let mut body = compare::normalise(now, &location.collection.namespace);
        let (managers, removes) = (Managers::of(&live.json, self.field_manager), self.style == Style::Kubectl);
        let had = |field| before.is_some_and(|before| before.at(field).is_some()) || managers.ours().at(field).exist();
        let mut ignored = self.ignored_fields(&now.reference);
        ignored.extend(compare::placeholders(&body));
        ignored.extend(left_to_rancher(&body, live, managers.ours()));
        // The text of an imported Secret has no data, although an earlier resource may have applied some.
        if now.reference.is("", "Secret") && body["data"].is_null() && before.is_none_or(|it| it.get("data").is_none())
        {
            ignored.extend(had("/data").then(|| "/data".to_owned()));
        }
        let is_scaled = match body.pointer(compare::REPLICAS) {
            Some(count) => *count != live.json["spec"]["replicas"],
            None => removes && had(compare::REPLICAS),
        };
        let is_decided = ignored.iter().any(|ancestor| is_within(compare::REPLICAS, ancestor));
        if is_scaled && !is_decided && self.is_autoscaled(location, targets).await? {
            ignored.push(compare::REPLICAS.to_owned());
        }
        if let Some(before) = before {
            ignored
                .retain(|field| body.pointer(field).is_none_or(|now| before.at(field).is_some_and(|it| it.holds(now))));
        }
        for field in &ignored {
            if removes {
                compare::make_place(&mut body, &live.json, field);
            }
            compare::keep_live_value(&mut body, &live.json, field);
        }
        // This mark is written with the object, but is no reason to write it.
        ignored.push(compare::write_only_pointer());
        compare::remove_server_fields(&mut body);
        crate::redact::logins::restore_all(&mut body, &live.json);
        Ok(WantedObject { body, before: before.cloned(), ignored })
    }

    /// The fields that an earlier apply has set and `wanted` lacks, as after an apply that was killed.
    pub fn surplus(self, wanted: &WantedObject, live: &AnyObject) -> Vec<String> {
        wanted
            .without_ignored(Managers::of(&live.json, self.field_manager).ours().absent_from(&wanted.body, &live.json))
    }

    /// As [`Self::rehearse`], given that `wanted` is what was last applied.
    pub async fn drift(self, wanted: &WantedObject, at: &ObjectPath, live: &AnyObject) -> Result<Rehearsal, ApiError> {
        let is_as_written = compare::literal_differences(&wanted.body, &live.json).is_empty();
        if is_as_written && !compare::has_other_writers(&live.json, self.field_manager) {
            return Ok(Rehearsal::default());
        }
        self.rehearse(wanted, at, live).await
    }

    pub async fn rehearse(
        self,
        wanted: &WantedObject,
        at: &ObjectPath,
        live: &AnyObject,
    ) -> Result<Rehearsal, ApiError> {
        let write = ObjectWrite { dry_run: true, ..self.change(wanted, at, live) };
        let (fields, refusal) = match write.send().await {
            Ok(dry_run) if dry_run.metadata.uid != live.metadata.uid => {
                return Err(ApiError::new(ErrorKind::Conflict, "it was deleted while it was being compared"));
            }
            Ok(dry_run) => (compare::differences(&wanted.body, &live.json, &dry_run.json), None),
            // The object has changed in a way that cannot be undone in place, as when a volume was enlarged.
            Err(error) if error.is_invalid() => {
                let removed = if self.style == Style::Kubectl { write.merged(live).removed } else { Vec::new() };
                ([compare::literal_differences(&wanted.body, &live.json), removed].concat(), Some(error))
            }
            Err(error) => return Err(error),
        };
        Ok(Rehearsal { fields: wanted.without_ignored(fields), refusal })
    }

    /// Fails if the cluster would refuse to create the object again, once the one at `at` has gone.
    pub async fn rehearse_creation(self, declared: &Declared, at: &ObjectPath) -> Result<(), ApiError> {
        let at = ObjectPath { name: "rancherapps-dry-run".to_owned(), ..at.clone() };
        let mut body = compare::normalise(declared, &at.collection.namespace);
        body["metadata"]["name"] = at.name.as_str().into();
        match (ObjectWrite { dry_run: true, ..self.creation(&at, &body) }).send().await {
            // The old object still counts against a quota.
            Err(error) if error.kind == ErrorKind::Forbidden => Ok(()),
            result => result.map(drop),
        }
    }

    async fn is_autoscaled(self, location: &ObjectPath, targets: &ScaleTargets) -> Result<bool, ApiError> {
        let namespace = &location.collection.namespace;
        let list = || async {
            let autoscalers = self.api.collection("autoscaling/v1", "HorizontalPodAutoscaler", namespace).await?;
            let Some(autoscalers) = autoscalers else { return Ok(Vec::new()) };
            self.api.objects(&autoscalers, "", scale_target).await
        };
        let targets = targets.0.get(namespace.clone());
        let targets = targets.get_or_try_init(list).await?;
        Ok(targets.iter().any(|target| target.kind == location.collection.kind && target.name == location.name))
    }
}

impl WantedObject {
    fn without_ignored(&self, mut fields: Vec<String>) -> Vec<String> {
        fields.retain(|field| !self.ignored.iter().any(|ancestor| is_within(field, ancestor)));
        fields
    }
}

/// The annotations that Rancher has put into its own form, and the keys of Rancher that a copied text once had.
fn left_to_rancher(body: &Value, live: &AnyObject, ours: Fields<'_>) -> Vec<String> {
    let mut fields = Vec::new();
    for (key, value) in &live.metadata.annotations {
        let field = child("/metadata/annotations", key);
        let is_left = match body["metadata"]["annotations"][key].as_str() {
            Some(wanted) => namespaces::is_rewritten(key, wanted, value),
            None => namespaces::is_ranchers_annotation(key) && ours.at(&field).exist(),
        };
        fields.extend(is_left.then_some(field));
    }
    let label = child("/metadata/labels", PROJECT_ANNOTATION);
    let is_copied = body["metadata"]["annotations"][PROJECT_ANNOTATION].is_string() && ours.at(&label).exist();
    fields.extend(is_copied.then_some(label));
    fields
}

fn scale_target(autoscaler: AnyObject) -> ObjectRef {
    serde_json::from_value(autoscaler.json["spec"]["scaleTargetRef"].clone()).unwrap_or_default()
}
