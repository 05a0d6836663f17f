//! Restoring the objects that have drifted.

use std::sync::Mutex;

use super::{Comparison, Difference, Drift, Unchecked};
use crate::helm::manifest::{Declared, ObjectRef};
use crate::rancher::objects::Apply;
use crate::rancher::{ApiError, Kind};
use crate::readiness::{Failure, Pending, Probe, Waiter};
use crate::shared::lock;

#[derive(Default)]
pub struct Repair {
    pub restored: Vec<ObjectRef>,
    pub refused: Vec<Refused>,
    pub unchecked: Vec<Unchecked>,
}

/// An object that the cluster would not take.
#[derive(Debug, thiserror::Error)]
#[error("{object}: {error}")]
pub struct Refused {
    pub object: ObjectRef,
    pub error: ApiError,
}

impl Comparison<'_> {
    /// Applies each object that has drifted, in the order of the manifest, and takes back the fields that others changed.
    pub async fn repair(self, waiter: &Waiter, declared: &[Declared]) -> Result<Repair, Failure> {
        let restored = Mutex::new(Vec::new());
        waiter.until("the repair of its objects", || self.repair_once(declared, &restored)).await
    }

    /// An object that must wait does not hold up the later ones: one of those may be the webhook that it waits for.
    async fn repair_once(self, declared: &[Declared], restored: &Mutex<Vec<ObjectRef>>) -> Probe<Repair> {
        let report = self.detect(declared).await?;
        let mut refused = Vec::new();
        let mut held_up = None;
        for drift in &report.drifted {
            let object = drift.object.clone();
            match self.restore(drift).await.map_err(|error| without_secret_data(&object, error)) {
                Ok(true) => {
                    log::info!("restored: {drift}");
                    lock(restored).push(object);
                }
                Ok(false) => held_up = Some(drift.to_string()),
                Err(error) if matches!(error.kind, Kind::Rejected | Kind::Forbidden) => {
                    refused.push(Refused { object, error })
                }
                Err(error) if matches!(error.kind, Kind::ServerError | Kind::NotFound | Kind::NoRoute) => {
                    held_up = Some(format!("{object}: {error}"));
                }
                Err(error) => return Err(error.into()),
            }
        }
        match held_up {
            Some(why) if refused.is_empty() => Pending::doubtful(why).slowly().hold(),
            _ => Ok(Repair { restored: lock(restored).clone(), refused, unchecked: report.unchecked }),
        }
    }

    /// `false` if it has to wait, because the object's kind is not served or it is still being deleted.
    async fn restore(self, drift: &Drift) -> Result<bool, ApiError> {
        let Some(location) = self.api.locate(&drift.object, self.default_namespace).await? else { return Ok(false) };
        if drift.difference == Difference::BeingDeleted {
            return Ok(false);
        }
        let how = Apply { field_manager: self.field_manager, force: true, dry_run: false };
        self.api.apply_object(&location, &drift.body, how).await.map(|_| true)
    }
}

/// A refusal can quote the values that were sent.
pub fn without_secret_data(object: &ObjectRef, error: ApiError) -> ApiError {
    if !object.is("", "Secret") || !matches!(error.kind, Kind::Rejected | Kind::ServerError) {
        return error;
    }
    let mut message = "its answer is not shown in full, because it can quote the Secret's data".to_owned();
    let findings = findings(&error.message);
    if !findings.is_empty() {
        message = format!("{}; {message}", findings.join(", "));
    }
    ApiError { message, ..error }
}

/// The parts of a refusal that name a field or a webhook, and what is wrong, without any value.
fn findings(message: &str) -> Vec<String> {
    const FAULTS: [&str; 6] = [
        ": Required value",
        ": Invalid value",
        ": Forbidden",
        ": Too long",
        ": field not declared",
        " denied the request",
    ];
    let mut found = Vec::new();
    for fault in FAULTS {
        for (end, _) in message.match_indices(fault) {
            let name = message[..end].rsplit(' ').next().unwrap_or_default().trim_start_matches('[');
            if ["data", "metadata", "type", ".", "\""].iter().any(|start| name.starts_with(start)) {
                found.push(format!("{name}{fault}"));
            }
        }
    }
    found.extend(
        message.contains("immutable").then(|| "the Secret, or the field that differs, is immutable".to_owned()),
    );
    found
}
