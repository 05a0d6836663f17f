//! Keeping the resources of one run from working on one object at once.

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::ObjectName;
use crate::shared::PerKey;
use crate::wait::{Failure, Waiter};

#[derive(Default)]
struct Locks(PerKey<String, Mutex<()>>);

pub async fn lock_object(waiter: &Waiter, object: &ObjectName) -> Result<OwnedMutexGuard<()>, Failure> {
    let turn = waiter.server.shared::<Locks>().0.get(object.to_string()).lock_owned();
    waiter.queue(&object.to_string(), "another resource is working on it", turn).await
}
