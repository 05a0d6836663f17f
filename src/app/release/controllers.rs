//! Warning when a resource takes over a release that a controller in the cluster also installs.

use super::ReleaseId;
use crate::plugin::{Message, headline};
use crate::rancher::fleet::BUNDLE_ANNOTATION;
use crate::rancher::releases::Revision;
use crate::wait::{Failure, Waiter};

/// `None` if no controller is known to manage the release.
pub async fn warning(waiter: &Waiter, release: &ReleaseId, newest: &Revision) -> Result<Option<Message>, Failure> {
    let detail = if let Some(bundle) = newest.chart.annotations.get(BUNDLE_ANNOTATION) {
        format!(
            "Fleet has installed {release} from the Bundle {bundle}. It will undo the changes of this resource, and \
             uninstall the release when that Bundle goes. Use `rancherapps_fleet_app` or `rancherapps_fleet_repo` instead."
        )
    } else {
        let charts = waiter.ask("the HelmChart objects", || waiter.api().helm_charts()).await?;
        let Some(chart) = charts.iter().find(|chart| chart.installs(&release.namespace, &release.name)) else {
            return Ok(None);
        };
        format!(
            "The object HelmChart {}/{} installs {release}. Its controller, which RKE2 and K3s have, runs Helm with its own \
             values, and uninstalls a release whose upgrade has failed. Instead of this resource, put the values into a \
             HelmChartConfig, with `rancherapps_manifest`.",
            chart.metadata.namespace, chart.metadata.name
        )
    };
    Ok(Some(Message::new(headline!("A controller also manages the release"), detail)))
}
