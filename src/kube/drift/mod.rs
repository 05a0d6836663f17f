//! Finds the objects that no longer match their manifest, and restores them.
//!
//! An object that holds every field just as it is written has not drifted. For any other, a server-side dry run
//! decides, so that only the server's own idea of a change counts.

pub mod compare;
mod comparison;
mod repair;
mod wanted;

use std::fmt;

pub use comparison::{Comparison, IgnoreRule};
use futures::future::join_all;
pub use repair::{Refused, Repair};
use serde_json::Value;
pub use wanted::{Edit, Rehearsal, ScaleTargets, WantedObject};

use super::fetch::{Lookup, fetch};
use crate::object::{Declared, ObjectRef};
use crate::rancher::objects::{AnyObject, ObjectPath};
use crate::rancher::{ApiError, ErrorKind};

const MAX_FIELDS_SHOWN: usize = 8;
/// Helm's marks on the objects of a release.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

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
    live: Option<Box<AnyObject>>,
}

impl fmt::Display for Drift {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.object, self.difference)
    }
}

/// Names fields and never their values: a secret can be in any kind of object, and a refresh does not know them all.
impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => out.write_str("is missing"),
            Self::KindNotServed => out.write_str("is missing, and the cluster does not serve its kind"),
            Self::BeingDeleted => out.write_str("is being deleted"),
            Self::Fields(fields) => write!(out, "differs in {}", first_fields(fields).join(", ")),
        }
    }
}

/// As many of `fields` as a message should show. The last says how many are left out.
pub fn first_fields(fields: &[String]) -> Vec<String> {
    let mut shown: Vec<_> = fields.iter().take(MAX_FIELDS_SHOWN).cloned().collect();
    if let Some(last) = shown.last_mut().filter(|_| fields.len() > MAX_FIELDS_SHOWN) {
        *last += &format!(" and {} more", fields.len() - MAX_FIELDS_SHOWN);
    }
    shown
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

enum DriftVerdict {
    InSync,
    Drifted { difference: Difference, body: Value, live: Option<Box<AnyObject>> },
    Unchecked(String),
}

impl Comparison<'_> {
    /// Changes nothing in the cluster. Fails only with errors that are not about one object, such as an outage.
    pub async fn detect(self, declared: &[Declared]) -> Result<Report, ApiError> {
        let declared: Vec<_> = declared.iter().filter(|object| !self.ignores(&object.reference)).collect();
        let lookups = fetch(self.api, &declared, self.default_namespace).await;
        self.classify(declared.into_iter().zip(lookups).collect()).await
    }

    /// As [`Self::detect`], for objects that have been fetched already.
    pub async fn classify(self, fetched: Vec<(&Declared, Result<Lookup, ApiError>)>) -> Result<Report, ApiError> {
        let targets = ScaleTargets::default();
        let mut objects = Vec::new();
        let mut checks = Vec::new();
        for (declared, lookup) in fetched {
            objects.push(match &lookup {
                Ok(Lookup::Found(location, _) | Lookup::Missing(location)) => location.reference(),
                _ => declared.reference.or_in(self.default_namespace),
            });
            checks.push(self.check(declared, lookup, &targets));
        }
        let mut report = Report::default();
        for (object, verdict) in objects.into_iter().zip(join_all(checks).await) {
            match verdict.or_else(uncheckable)? {
                DriftVerdict::InSync => {}
                DriftVerdict::Drifted { difference, body, live } => {
                    report.drifted.push(Drift { object, difference, body, live });
                }
                DriftVerdict::Unchecked(why) => report.unchecked.push(Unchecked { object, why }),
            }
        }
        Ok(report)
    }

    async fn check(
        self,
        declared: &Declared,
        lookup: Result<Lookup, ApiError>,
        targets: &ScaleTargets,
    ) -> Result<DriftVerdict, ApiError> {
        let whole =
            |difference| Ok(DriftVerdict::Drifted { difference, body: compare::normalise(declared, ""), live: None });
        match lookup? {
            Lookup::Missing(_) if self.may_be_missing(declared) => Ok(DriftVerdict::InSync),
            Lookup::Missing(_) => whole(Difference::Missing),
            Lookup::KindNotServed => whole(Difference::KindNotServed),
            Lookup::Found(_, live) if live.metadata.deletion_timestamp.is_some() => whole(Difference::BeingDeleted),
            Lookup::Found(location, live) => self.compare(declared, &location, live, targets).await,
        }
    }

    async fn compare(
        self,
        declared: &Declared,
        location: &ObjectPath,
        live: Box<AnyObject>,
        targets: &ScaleTargets,
    ) -> Result<DriftVerdict, ApiError> {
        if let Some(release) = other_release(&declared.body, &live) {
            return Ok(DriftVerdict::Unchecked(format!("it now belongs to the Helm release {release}")));
        }
        let wanted = self.wanted(Edit::unchanged(declared), location, &live, targets).await?;
        let fields = self.drift(&wanted, location, &live).await?.fields;
        if fields.is_empty() {
            return Ok(DriftVerdict::InSync);
        }
        Ok(DriftVerdict::Drifted { difference: Difference::Fields(fields), body: wanted.body, live: Some(live) })
    }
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
fn uncheckable(error: ApiError) -> Result<DriftVerdict, ApiError> {
    let why = match error.kind {
        ErrorKind::Forbidden => "the token may not read it, or may not make a dry run of a change to it",
        ErrorKind::Rejected => "the cluster refused a dry run of it",
        ErrorKind::ServerError if error.message.ends_with("service unavailable") => "the server of its API is down",
        ErrorKind::ServerError | ErrorKind::NoRoute | ErrorKind::NotStarted | ErrorKind::NotFound => {
            "the cluster or an admission webhook answered with an error"
        }
        _ => return Err(error),
    };
    Ok(DriftVerdict::Unchecked(why.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret() -> ObjectRef {
        ObjectRef { api_version: "v1".into(), kind: "Secret".into(), name: "db".into(), namespace: "shop".into() }
    }

    #[test]
    fn lines_never_show_a_value() {
        let difference = Difference::Fields((0..10).map(|n| format!("/data/{n}")).collect());
        let line = Drift {
            object: secret(),
            difference,
            live: None,
            body: serde_json::json!({"data": {"0": "aHVudGVyMg=="}}),
        };
        assert_eq!(
            line.to_string(),
            "Secret shop/db differs in /data/0, /data/1, /data/2, /data/3, /data/4, /data/5, /data/6, /data/7 and 2 more"
        );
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
    }
}
