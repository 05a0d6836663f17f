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
mod renames;
mod report;
mod resource;
mod run;
mod schema;
mod server_record;
mod settings;
mod timeouts;
mod upgrade;
mod wait_for;

use std::sync::Arc;

use listable::AsListable;
use lookup::AsDataSource;
use tokio_util::sync::CancellationToken;

use crate::plugin::Plugin;

/// The provider. Cancelling `stop` ends every wait.
pub fn plugin(stop: CancellationToken) -> Plugin {
    let context = Arc::new(run::Context::default());
    let plugin = Plugin::new(settings::RancherApps { context: context.clone(), stop });
    let resources = [
        resource::add::<app::App>,
        resource::add::<catalog::Catalog>,
        resource::add::<cluster_sync::ClusterSync>,
        resource::add::<feature::Feature>,
        resource::add::<fleet::FleetApp>,
        resource::add::<fleet::FleetRepo>,
        resource::add::<manifest::Manifest>,
    ];
    resources
        .into_iter()
        .fold(plugin, |plugin, add| add(plugin, &context))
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
