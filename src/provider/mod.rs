//! Schemas, state, plans and diagnostics: everything that knows Terraform, and nothing that knows gRPC or HTTP.

mod app;
mod catalog;
mod cluster_sync;
mod credentials;
mod data;
mod drift_ignore;
mod feature;
mod fleet;
mod holding;
pub mod ids;
mod input;
mod listable;
mod lookup;
mod managed;
mod manifest;
mod merge_values;
#[cfg(test)]
mod plan_properties;
mod release_scope;
mod report;
mod resource;
mod run;
mod schema;
mod settings;
mod succession;
mod timeouts;
mod upgrade;
mod wait_for;

use std::sync::Arc;

use listable::AsListable;
use lookup::AsDataSource;
use resource::AsResource;
use tokio_util::sync::CancellationToken;

use crate::plugin::Plugin;

/// The provider. Cancelling `stop` ends every wait.
pub fn plugin(stop: CancellationToken) -> Plugin {
    let context = Arc::new(run::Context::default());
    Plugin::new(settings::RancherApps { context: context.clone(), stop })
        .resource("rancherapps_app", AsResource::<app::App>::new(&context))
        .resource("rancherapps_catalog", AsResource::<catalog::Catalog>::new(&context))
        .resource("rancherapps_cluster_sync", AsResource::<cluster_sync::ClusterSync>::new(&context))
        .resource("rancherapps_feature", AsResource::<feature::Feature>::new(&context))
        .resource("rancherapps_fleet_app", AsResource::<fleet::FleetApp>::new(&context))
        .resource("rancherapps_fleet_repo", AsResource::<fleet::FleetRepo>::new(&context))
        .resource("rancherapps_manifest", AsResource::<manifest::Manifest>::new(&context))
        .function("merge_values", merge_values::FUNCTION)
        .listable("rancherapps_app", AsListable::<app::App>::new(&context))
        .listable("rancherapps_catalog", AsListable::<catalog::Catalog>::new(&context))
        .data_source("rancherapps_app", AsDataSource::<data::app::AppData>::new(&context))
        .data_source("rancherapps_apps", AsDataSource::<data::apps::AppsData>::new(&context))
        .data_source("rancherapps_catalog", AsDataSource::<data::catalog::CatalogData>::new(&context))
        .data_source("rancherapps_chart", AsDataSource::<data::chart::ChartData>::new(&context))
        .data_source("rancherapps_cluster", AsDataSource::<data::cluster::ClusterData>::new(&context))
        .data_source("rancherapps_clusters", AsDataSource::<data::clusters::ClustersData>::new(&context))
}
