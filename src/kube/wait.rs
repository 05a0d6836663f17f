//! Waiting until objects are healthy.

use std::sync::Mutex;
use std::time::Duration;

use futures::future::try_join_all;

use super::diagnosis::{Diagnosis, Monitor};
use super::health::{Health, HealthCheck, HealthRules, is_always_ready, may_yet_report};
use super::jobs::{JobWatch, is_job};
use crate::helm::duration;
use crate::object::ObjectRef;
use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::kube::timestamp;
use crate::rancher::{ApiError, ClusterApi};
use crate::shared::lock;
use crate::wait::{Failure, Pending, Probe, Waiter};

/// How long a new custom resource without a status is given to get one. Many kinds never do.
const FIRST_STATUS: Duration = Duration::from_secs(5);

const NO_STATUS: &str = "it has no status yet";

#[derive(Debug, thiserror::Error)]
pub enum Unhealthy {
    #[error("{object} will not become ready: {why}.{}", diagnosis.paragraph())]
    Failed { object: ObjectRef, why: String, diagnosis: Diagnosis },
    #[error("{failure}{}", diagnosis.paragraph())]
    Wait { failure: Failure, diagnosis: Diagnosis },
    #[error("A new pod has been stuck for {}, which is what `fail_after` allows.{}", duration::format(*limit), diagnosis.paragraph())]
    Stuck { limit: Duration, diagnosis: Diagnosis },
}

impl Reportable for Unhealthy {
    fn headline(&self) -> Headline {
        match self {
            Self::Failed { .. } | Self::Stuck { .. } => headline!("Objects are not ready"),
            Self::Wait { failure, .. } => failure.headline(),
        }
    }
}

/// Returns when each of `objects` has been seen ready, and fails as soon as the controller of one gives up.
pub async fn until_healthy(
    waiter: &Waiter,
    objects: &[ObjectRef],
    default_namespace: &str,
    jobs: &JobWatch,
) -> Result<(), Box<Unhealthy>> {
    let unready = Mutex::new(objects.iter().filter(|object| !is_always_ready(object)).cloned().collect());
    let monitor = Monitor::new(default_namespace);
    let check = waiter.server.shared::<HealthRules>().for_one_wait();
    let wait =
        waiter.until("its objects to be ready", || observe(waiter.api(), &check, jobs, &unready, default_namespace));
    let result = monitor.during(waiter, wait, None, || std::future::ready(objects.to_vec())).await;
    let unready = lock(&unready).clone();
    Err(Box::new(match result {
        Ok(None) => return Ok(()),
        Ok(Some(GivenUp { object, why })) => {
            Unhealthy::Failed { object, why, diagnosis: monitor.conclude(waiter, &unready).await }
        }
        Err(failure) => Unhealthy::Wait { failure, diagnosis: monitor.conclude(waiter, &unready).await },
    }))
}

struct GivenUp {
    object: ObjectRef,
    why: String,
}

/// Reads the objects in `unready`, and takes out those that are ready.
async fn observe(
    api: ClusterApi<'_>,
    check: &HealthCheck,
    jobs: &JobWatch,
    unready: &Mutex<Vec<ObjectRef>>,
    default_namespace: &str,
) -> Probe<Option<GivenUp>> {
    let objects = lock(unready).clone();
    let reads: Vec<_> = objects.iter().map(|object| read(api, check, jobs, object, default_namespace)).collect();
    let mut seen = try_join_all(reads).await?;
    seen.retain(|(_, health)| *health != Health::Ready);
    *lock(unready) = seen.iter().map(|(object, _)| object.clone()).collect();
    // An object that has said nothing yet is not at fault.
    seen.sort_by_key(|(_, health)| health.reason() == Some(NO_STATUS));
    let mut first_reason = None;
    for (object, health) in seen {
        match health {
            Health::Failed(why) => return Ok(Some(GivenUp { object, why })),
            Health::Pending(why) => first_reason = first_reason.or(Some(format!("{object}: {why}"))),
            Health::Ready => {}
        }
    }
    first_reason.map_or(Ok(None), |reason| Pending::expected(reason).slowly().not_ready())
}

/// The object's name with its real namespace, and its health.
async fn read(
    api: ClusterApi<'_>,
    check: &HealthCheck,
    jobs: &JobWatch,
    object: &ObjectRef,
    default_namespace: &str,
) -> Result<(ObjectRef, Health), ApiError> {
    let Some(location) = api.locate(object, default_namespace).await? else {
        return Ok((object.clone(), Health::Pending("the cluster does not serve its kind".to_owned())));
    };
    let verdict = match api.object(&location).await? {
        None if is_job(object) => jobs.result_of(&location.reference()).await,
        None => Health::Pending("it does not exist".to_owned()),
        Some(found) => {
            let age = timestamp(&found.metadata.creation_timestamp).map(|created| api.client.now() - created);
            if may_yet_report(&found) && age.is_some_and(|age| age < FIRST_STATUS) {
                Health::Pending(NO_STATUS.to_owned())
            } else {
                check.of(api, &found).await?
            }
        }
    };
    Ok((location.reference(), verdict))
}
