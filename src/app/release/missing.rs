//! Waiting for a kind or an admission webhook that a Helm run did not find.

use std::time::Duration;

use tokio::time::Instant;

use super::{Error, ReleaseId};
use crate::helm::duration;
use crate::helm::log::MissingPrerequisite;
use crate::kube::prerequisites;
use crate::wait::{Failure, Waiter};

/// What Helm last missed, and since when.
#[derive(Default)]
pub struct Missing(Option<(MissingPrerequisite, Instant)>);

impl Missing {
    pub fn has_occurred(&self) -> bool {
        self.0.is_some()
    }

    /// Returns when another try is worthwhile. `log` is Helm's, for the error if none is.
    pub async fn wait(
        &mut self,
        waiter: &Waiter,
        release: &ReleaseId,
        missing: MissingPrerequisite,
        log: String,
    ) -> Result<(), Error> {
        let earlier = self.0.take().filter(|(earlier, _)| *earlier == missing);
        let since = earlier.map_or_else(Instant::now, |(_, since)| since);
        self.0 = Some((missing.clone(), since));
        let waiting_for = match &missing {
            MissingPrerequisite::Kinds(_) => "the kinds that Helm could not find".to_owned(),
            MissingPrerequisite::Webhook { name, .. } => format!("the admission webhook {name}"),
        };
        let (release, missing_for) = (release.clone(), since.elapsed());
        if missing_for >= waiter.server.limits.timeout {
            let (waited, advice) = (duration::format(missing_for), prerequisites::WAIT_FOR_ADVICE);
            let wait = format!("Waited {waited} (the provider's `timeout`) for {waiting_for}.\n\n{advice}");
            return Err(Error::MissingPrerequisite { release, wait, log });
        }
        let wait = async {
            match missing {
                MissingPrerequisite::Kinds(kinds) => {
                    prerequisites::undeclared_kinds(waiter, &waiting_for, kinds).await?
                }
                MissingPrerequisite::Webhook { name, service: Some((namespace, service)) } => {
                    prerequisites::webhook_service(waiter, &name, &namespace, &service).await?;
                }
                MissingPrerequisite::Webhook { .. } => {}
            }
            // Each try costs a pod and perhaps a revision, so they thin out.
            let pause = (missing_for / 2).clamp(Duration::from_millis(500), Duration::from_secs(30));
            waiter.pause(&waiting_for, "Helm will be run again", pause).await
        };
        wait.await.map_err(|failure| match failure {
            Failure::TimedOut(report) => Error::MissingPrerequisite { release, wait: report.to_string(), log },
            other => other.into(),
        })
    }
}
