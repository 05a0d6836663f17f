//! Restoring the objects that have drifted.

use std::sync::Mutex;

use super::{Comparison, Difference, Drift, Unchecked};
use crate::kube::write::ObjectWrite;
use crate::object::{Declared, ObjectRef};
use crate::rancher::{ApiError, ErrorKind};
use crate::redact;
use crate::shared::lock;
use crate::wait::{Failure, Pending, Probe, Waiter};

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
    /// Applies each object that has drifted, in the order of the manifest, and takes back the fields that others
    /// changed.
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
            match self.restore(drift).await {
                Ok(true) => {
                    log::info!("restored: {drift}");
                    lock(restored).push(object);
                }
                Ok(false) => held_up = Some(drift.to_string()),
                Err(error) if matches!(error.kind, ErrorKind::Rejected | ErrorKind::Forbidden) => {
                    refused.push(Refused { object, error })
                }
                Err(error)
                    if matches!(error.kind, ErrorKind::ServerError | ErrorKind::NotFound | ErrorKind::NoRoute) =>
                {
                    held_up = Some(format!("{object}: {error}"));
                }
                Err(error) => return Err(error.into()),
            }
        }
        match held_up {
            Some(why) if refused.is_empty() => Pending::uncertain(why).slowly().not_ready(),
            _ => Ok(Repair { restored: lock(restored).clone(), refused, unchecked: report.unchecked }),
        }
    }

    /// `false` if it has to wait, because the object's kind is not served or it is still being deleted.
    async fn restore(self, drift: &Drift) -> Result<bool, ApiError> {
        let Some(location) = self.api.locate(&drift.object, self.default_namespace).await? else { return Ok(false) };
        if drift.difference == Difference::BeingDeleted {
            return Ok(false);
        }
        let reply = ObjectWrite { over: drift.live.as_deref(), ..self.creation(&location, &drift.body) }.send().await;
        if reply.is_err() && drift.object.is("", "Secret") {
            // A webhook can quote the data in words of its own.
            redact::data_of(&drift.body).iter().for_each(|secret| redact::text(secret));
        }
        reply.map(|_| true)
    }
}
