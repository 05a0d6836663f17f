//! The step that runs the chart's tests.

use super::Execution;
use crate::app::release::engine::MAX_RESTARTS;
use crate::app::release::history::FAILED_TEST;
use crate::app::release::operation::masked_tail;
use crate::app::release::timeout::{Share, helm_timeout};
use crate::app::release::{Error, WantedRelease, records};
use crate::app::runner::{Runner, Start, description};
use crate::helm::log;
use crate::kube::diagnosis::Monitor;
use crate::ownership::fresh_id;
use crate::rancher::action::{Action, Verb};
use crate::rancher::releases::Revision;
use crate::wait::Failure;

impl Execution<'_, '_> {
    /// Helm leaves the revision `deployed` either way. Unless its tests have passed, it is marked failed here, so that it
    /// stays in the plan and `atomic` takes it back.
    pub(super) async fn test(&self, wanted: &WantedRelease, tested: &Revision) -> Result<(), Error> {
        let (waiter, release) = (&self.session.waiter, self.release);
        let (monitor, pods) = (Monitor::new(&release.namespace), tested.hook_objects(&["test"]));
        let error =
            match monitor.during(waiter, self.run_tests(wanted), None, || std::future::ready(pods.clone())).await {
                Ok(None) => return Ok(()),
                Ok(Some(log)) => {
                    let log = masked_tail(&log::without_hook_output(&log))
                        + &monitor.conclude(waiter, &pods).await.paragraph();
                    Error::Test { release: release.clone(), log }
                }
                Err(failure) => failure.into(),
            };
        records::fail_deployed(waiter, release, tested, FAILED_TEST).await?;
        Err(error)
    }

    /// Returns Helm's log if a test has failed.
    async fn run_tests(&self, wanted: &WantedRelease) -> Result<Option<String>, Failure> {
        let (waiter, runner, release) = (&self.session.waiter, &self.session.local, self.release);
        let (title, mut log) = (format!("the tests of {}", release.name), String::new());
        let share = if self.goal.atomic { Share::Half } else { Share::All };
        for _ in 0..MAX_RESTARTS {
            let action = Action {
                verb: Verb::Test,
                namespace: &release.namespace,
                release: &release.name,
                description: description::with_marker(None, &fresh_id()),
                timeout: helm_timeout(waiter.policy.budget, waiter.remaining(), share),
                flags: &wanted.flags,
                keeps_claims: false,
            };
            let Start::Started(process) = waiter.until(&title, || runner.start(waiter, &action)).await? else { break };
            let Some(exit) = runner.follow(waiter, &process, title.clone()).await? else { return Ok(None) };
            let output = runner.output(waiter, &process).await?;
            log = output.log.unwrap_or(exit);
            if !output.has_lost_connection {
                break;
            }
        }
        Ok(Some(log))
    }
}
