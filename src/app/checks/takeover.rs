//! The first update after an import or a move. The state then hides the release's values, so the diff cannot tell
//! whether they change.

use super::release::read_history;
use super::surprises::key_changes;
use super::{Check, only_pins};
use crate::app::release::{Forecast, globals};
use crate::app::state::{Private, parsed_values};
use crate::app::{App, helm_release};
use crate::helm::constraint::Requirement;
use crate::helm::placeholders::{self, SecretKeys};
use crate::plugin::{headline, list};
use crate::rancher::releases::Revisions;
use crate::terraform::input::text;
use crate::wait::{Facts, Failure};

impl Check<'_> {
    /// Whether the configuration gives a value, or none, where `prior` has a placeholder.
    fn replaces_placeholders(&self, prior: &App) -> bool {
        let before = placeholders::kept_paths(&parsed_values(&prior.values).unwrap_or_default());
        !before.is_subset(&placeholders::kept_paths(&self.inputs.wanted.values))
    }

    /// Says whether Helm will run. It needs no catalog, which the same apply often creates.
    pub(super) async fn takeover(&mut self, planned: &App, private: &Private, facts: &Facts) -> Result<(), Failure> {
        let Some(prior) = self.planning.prior.filter(|_| !only_pins(self.planning)) else { return Ok(()) };
        // The cluster was taken from the configuration.
        let is_moved = prior.id.is_null();
        if !is_moved && !self.replaces_placeholders(prior) {
            return Ok(());
        }
        let history = read_history(&self.waiter(), &prior.real_location(), Revisions::All).await?;
        if is_moved && let Err(error) = helm_release::check_identity(prior, private, &history) {
            self.findings.fault_of(&error, "");
            return Ok(());
        }
        let config = self.planning.config;
        if is_moved && prior.post_renderer.is_value() && config.post_renderer.is_null() && config.patches.is_null() {
            let detail = "The helm_release has `postrender`, and this app has neither `post_renderer` nor `patches`. So the \
                 next upgrade undoes what the post-renderer did. To keep that, set `post_renderer`.";
            self.findings.warn(headline!("Post-renderer is not carried over"), detail);
        }
        let is_known = self.has_known_values()
            && !config.chart_name.is_unknown()
            && !config.chart_version.is_unknown()
            && !config.chart_digest.is_unknown();
        let Some(newest) = history.installed().filter(|_| is_known) else { return Ok(()) };

        let mut wanted = self.inputs.wanted.clone();
        if let Some(staying) = text(&planned.resolved_version) {
            wanted.query.version = Requirement::exactly(staying);
        }
        let forecast = Forecast { wanted: &wanted, history: &history, facts };
        if !forecast.needs_helm() {
            let detail = format!(
                "The plan shows an update of {}, because the state hides values that may be secret. The release already \
                 has the configured chart, version and values, so the apply only records them.",
                self.findings.release
            );
            self.findings.warn_alike(headline!("No Helm run is needed"), detail);
            return Ok(());
        }
        let user = forecast.values().user;
        let secret = history.secrets().joined(&wanted.secrets).paths;
        let keys = SecretKeys { secret: &secret, defaults: &history.defaults() };
        if self.catalog_is_changing() {
            // The later checks, which need the catalog, would say this.
            self.large_numbers(newest, &user, &keys);
        }
        let changes = match newest.values.clone() {
            Some(live) => key_changes(&globals::without(live, newest, &user), &user, &keys),
            None => vec!["all may change, because the token cannot read the release's values".to_owned()],
        };
        let detail = if changes.is_empty() {
            "The release has the configured values, but its status, its chart or another argument differs.".to_owned()
        } else {
            format!("These values differ from the release's:\n{}", list(changes))
        };
        self.findings.warn(headline!("Helm will upgrade the release"), detail);
        Ok(())
    }
}
