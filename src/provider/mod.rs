//! Schemas, state, plans and diagnostics: everything that knows Terraform, and nothing that knows gRPC or HTTP.

#[cfg(test)]
pub mod plan_properties;
mod settings;

use std::sync::Arc;

use crate::app::{self, merge_values};
use crate::plugin::Plugin;
use crate::terraform::data_source::AsDataSource;
use crate::terraform::listable::AsListable;
use crate::terraform::{configured, lifecycle};
use crate::{catalog, feature, fleet, manifest};
use tokio_util::sync::CancellationToken;

/// The provider. Cancelling `stop` ends every wait.
pub fn plugin(stop: CancellationToken) -> Plugin {
    let context = Arc::new(configured::Context::default());
    let plugin = Plugin::new(settings::RancherApps { context: context.clone(), stop });
    let resources = [
        lifecycle::add::<app::App>,
        lifecycle::add::<catalog::Catalog>,
        lifecycle::add::<crate::cluster::sync::ClusterSync>,
        lifecycle::add::<feature::Feature>,
        lifecycle::add::<fleet::FleetApp>,
        lifecycle::add::<fleet::FleetRepo>,
        lifecycle::add::<manifest::Manifest>,
    ];
    resources
        .into_iter()
        .fold(plugin, |plugin, add| add(plugin, &context))
        .function("merge_values", merge_values::FUNCTION)
        .listable("rancherapps_app", AsListable::<app::App>::new(&context))
        .listable("rancherapps_catalog", AsListable::<catalog::Catalog>::new(&context))
        .data_source("rancherapps_app", AsDataSource::<crate::app::data_source::AppData>::new(&context))
        .data_source("rancherapps_apps", AsDataSource::<crate::app::list_data_source::AppsData>::new(&context))
        .data_source("rancherapps_catalog", AsDataSource::<crate::catalog::data_source::CatalogData>::new(&context))
        .data_source("rancherapps_chart", AsDataSource::<crate::catalog::chart_data_source::ChartData>::new(&context))
        .data_source("rancherapps_cluster", AsDataSource::<crate::cluster::data_source::ClusterData>::new(&context))
        .data_source(
            "rancherapps_clusters",
            AsDataSource::<crate::cluster::list_data_source::ClustersData>::new(&context),
        )
}
