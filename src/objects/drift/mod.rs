//! Finds the objects that no longer match their manifest, and restores them.
//!
//! An object that holds every field just as it is written has not drifted. For any other, a server-side dry run
//! decides, so that only the server's own idea of a change counts.

pub mod compare;
mod repair;

use std::fmt;

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::OnceCell;

pub use repair::{Refused, Repair, without_secret_data};

use super::fetch::{Lookup, fetch};
use crate::helm::manifest::{Declared, ObjectRef};
use crate::rancher::objects::{AnyObject, Apply, Location};
use crate::rancher::{ApiError, ClusterApi, Kind};
use crate::shared::PerKey;

const MAX_FIELDS_SHOWN: usize = 8;
/// Helm's marks on the objects of a release.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// One entry of `drift_ignore`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IgnoreRule {
    pub kind: String,
    /// `None` for every object of the kind.
    pub name: Option<String>,
    /// JSON pointers. Empty for the whole object.
    pub paths: Vec<String>,
}

impl IgnoreRule {
    fn matches(&self, object: &ObjectRef) -> bool {
        self.kind.eq_ignore_ascii_case(&object.kind) && self.name.as_ref().is_none_or(|name| *name == object.name)
    }
}

/// Whether `text` is a JSON pointer to something inside an object.
pub fn is_pointer(text: &str) -> bool {
    let escapes_are_valid = text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
    text.starts_with('/') && !text.ends_with('/') && escapes_are_valid
}

#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    Missing,
    KindNotServed,
    BeingDeleted,
    /// JSON pointers.
    Fields(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Drift {
    pub object: ObjectRef,
    pub difference: Difference,
    /// What restores the object. It may hold a Secret's data.
    body: Value,
}

/// Names fields and never their values: a secret can be in any kind of object, and a refresh does not know them all.
impl fmt::Display for Drift {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ", self.object)?;
        match &self.difference {
            Difference::Missing => out.write_str("is missing"),
            Difference::KindNotServed => out.write_str("is missing, and the cluster does not serve its kind"),
            Difference::BeingDeleted => out.write_str("is being deleted"),
            Difference::Fields(fields) => {
                let (shown, others) = fields.split_at(fields.len().min(MAX_FIELDS_SHOWN));
                write!(out, "differs in {}", shown.join(", "))?;
                if others.is_empty() { Ok(()) } else { write!(out, " and {} more", others.len()) }
            }
        }
    }
}

/// An object about which nothing is known.
#[derive(Clone, Debug)]
pub struct Unchecked {
    pub object: ObjectRef,
    pub why: String,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// In the order of the manifest.
    pub drifted: Vec<Drift>,
    pub unchecked: Vec<Unchecked>,
}

enum Verdict {
    InSync,
    Drifted { difference: Difference, body: Value },
    Unchecked(String),
}

/// By namespace: the kind and name of each object that an autoscaler targets.
type ScaleTargets = PerKey<String, OnceCell<Vec<ObjectRef>>>;

#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub api: ClusterApi<'a>,
    /// The manager that wrote the objects. A repair under another name would conflict with its next apply.
    pub field_manager: &'a str,
    pub default_namespace: &'a str,
    pub ignore: &'a [IgnoreRule],
}

impl Comparison<'_> {
    /// Changes nothing in the cluster. Fails only with errors that are not about one object, such as an outage.
    pub async fn detect(self, declared: &[Declared]) -> Result<Report, ApiError> {
        let is_ignored =
            |object: &ObjectRef| self.ignore.iter().any(|rule| rule.matches(object) && rule.paths.is_empty());
        let declared: Vec<_> = declared.iter().filter(|object| !is_ignored(&object.reference)).collect();
        let lookups = fetch(self.api, &declared, self.default_namespace).await;
        let targets = ScaleTargets::default();
        let mut objects = Vec::new();
        let mut checks = Vec::new();
        for (declared, lookup) in declared.into_iter().zip(lookups) {
            objects.push(match &lookup {
                Ok(Lookup::Found(location, _) | Lookup::Missing(location)) => location.reference(),
                _ => declared.reference.or_in(self.default_namespace),
            });
            checks.push(self.check(declared, lookup, &targets));
        }
        let mut report = Report::default();
        for (object, verdict) in objects.into_iter().zip(join_all(checks).await) {
            match verdict.or_else(uncheckable)? {
                Verdict::InSync => {}
                Verdict::Drifted { difference, body } => {
                    report.drifted.push(Drift { object, difference, body });
                }
                Verdict::Unchecked(why) => report.unchecked.push(Unchecked { object, why }),
            }
        }
        Ok(report)
    }

    async fn check(
        self,
        declared: &Declared,
        lookup: Result<Lookup, ApiError>,
        targets: &ScaleTargets,
    ) -> Result<Verdict, ApiError> {
        let removes_itself =
            declared.reference.is("batch", "Job") && !declared.body["spec"]["ttlSecondsAfterFinished"].is_null();
        let whole = |difference| Ok(Verdict::Drifted { difference, body: compare::normalise(declared, "") });
        match lookup? {
            Lookup::Missing(_) if removes_itself => Ok(Verdict::InSync),
            Lookup::Missing(_) => whole(Difference::Missing),
            Lookup::KindNotServed => whole(Difference::KindNotServed),
            Lookup::Found(_, live) if live.metadata.deletion_timestamp.is_some() => whole(Difference::BeingDeleted),
            Lookup::Found(location, live) => self.compare(declared, &location, &live, targets).await,
        }
    }

    async fn compare(
        self,
        declared: &Declared,
        location: &Location,
        live: &AnyObject,
        targets: &ScaleTargets,
    ) -> Result<Verdict, ApiError> {
        let mut wanted = compare::normalise(declared, &location.collection.namespace);
        if let Some(release) = other_release(&wanted, live) {
            return Ok(Verdict::Unchecked(format!("it now belongs to the Helm release {release}")));
        }
        let rules = self.ignore.iter().filter(|rule| rule.matches(&declared.reference));
        let mut ignored: Vec<_> = rules.flat_map(|rule| rule.paths.clone()).collect();
        ignored.extend(compare::placeholders(&wanted));
        for pointer in &ignored {
            compare::keep_live_value(&mut wanted, &live.json, pointer);
        }
        compare::remove_server_fields(&mut wanted);
        let is_scaled = wanted.pointer(compare::REPLICAS).is_some_and(|count| *count != live.json["spec"]["replicas"]);
        if is_scaled && self.is_autoscaled(location, targets).await? {
            compare::keep_live_value(&mut wanted, &live.json, compare::REPLICAS);
            ignored.push(compare::REPLICAS.to_owned());
        }

        let literal = compare::literal_differences(&wanted, &live.json);
        if literal.is_empty() && !compare::has_other_writers(&live.json, self.field_manager) {
            return Ok(Verdict::InSync);
        }
        let how = Apply { field_manager: self.field_manager, force: true, dry_run: true };
        let mut fields = match self.api.apply_object(location, &wanted, how).await {
            Ok(dry_run) => compare::differences(&wanted, &live.json, &dry_run.json),
            // The object has changed in a way that cannot be undone in place, as when a volume was enlarged.
            Err(error) if error.kind == Kind::Rejected && error.message.contains(" is invalid: ") => literal,
            Err(error) => return Err(error),
        };
        fields.retain(|field| !ignored.iter().any(|ancestor| compare::is_within(field, ancestor)));
        if fields.is_empty() {
            return Ok(Verdict::InSync);
        }
        Ok(Verdict::Drifted { difference: Difference::Fields(fields), body: wanted })
    }

    async fn is_autoscaled(self, location: &Location, targets: &ScaleTargets) -> Result<bool, ApiError> {
        let namespace = &location.collection.namespace;
        let list = || async {
            let autoscalers = self.api.collection("autoscaling/v1", "HorizontalPodAutoscaler", namespace).await?;
            let Some(autoscalers) = autoscalers else { return Ok(Vec::new()) };
            self.api.objects(&autoscalers, "", scale_target).await
        };
        let targets = targets.get(namespace.clone());
        let targets = targets.get_or_try_init(list).await?;
        Ok(targets.iter().any(|target| target.kind == location.collection.kind && target.name == location.name))
    }
}

fn scale_target(autoscaler: AnyObject) -> ObjectRef {
    serde_json::from_value(autoscaler.json["spec"]["scaleTargetRef"].clone()).unwrap_or_default()
}

/// The `NAMESPACE/NAME` of another Helm release that has taken the object over.
fn other_release(wanted: &Value, live: &AnyObject) -> Option<String> {
    let ours = &wanted["metadata"]["annotations"];
    let namespace = live.metadata.annotations.get(RELEASE_NAMESPACE)?;
    let name = live.metadata.annotations.get(RELEASE_NAME)?;
    let is_ours = ours[RELEASE_NAME].as_str()? == name && ours[RELEASE_NAMESPACE].as_str()? == namespace;
    (!is_ours).then(|| format!("{namespace}/{name}"))
}

/// The server's own words are left out, since they can quote a value.
fn uncheckable(error: ApiError) -> Result<Verdict, ApiError> {
    let why = match error.kind {
        Kind::Forbidden => "the token may not read it, or may not make a dry run of a change to it",
        Kind::Rejected => "the cluster refused a dry run of it",
        Kind::ServerError | Kind::NoRoute | Kind::NotStarted | Kind::NotFound => {
            "the cluster or an admission webhook answered with an error"
        }
        _ => return Err(error),
    };
    Ok(Verdict::Unchecked(why.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret() -> ObjectRef {
        ObjectRef { api_version: "v1".into(), kind: "Secret".into(), name: "db".into(), namespace: "shop".into() }
    }

    #[test]
    fn lines_and_errors_never_show_a_value() {
        let difference = Difference::Fields((0..10).map(|n| format!("/data/{n}")).collect());
        let line = Drift { object: secret(), difference, body: serde_json::json!({"data": {"0": "aHVudGVyMg=="}}) };
        assert_eq!(
            line.to_string(),
            "Secret shop/db differs in /data/0, /data/1, /data/2, /data/3, /data/4, /data/5, /data/6, /data/7 and 2 more"
        );
        let refusal = ApiError::new(Kind::Rejected, "HTTP 422: Invalid value: \"hunter2\"");
        assert!(!without_secret_data(&secret(), refusal).message.contains("hunter2"));
    }

    #[test]
    fn rules_match_by_kind_and_perhaps_by_name() {
        let rule = |kind: &str, name: Option<&str>| IgnoreRule {
            kind: kind.into(),
            name: name.map(Into::into),
            paths: vec![],
        };
        assert!(rule("Secret", None).matches(&secret()) && rule("secret", Some("db")).matches(&secret()));
        assert!(!rule("Secret", Some("tls")).matches(&secret()) && !rule("ConfigMap", None).matches(&secret()));
        assert!(is_pointer("/metadata/labels/a.io~1b"));
        assert!(!["spec.replicas", "", "/", "/spec/", "/a~b"].into_iter().any(is_pointer));
    }
}
