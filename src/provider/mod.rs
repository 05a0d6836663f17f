//! The provider's settings, and the list of all that it offers.

#[cfg(test)]
pub mod plan_properties;
mod settings;

use std::sync::Arc;

use crate::app::{self, merge_values};
use crate::plugin::Plugin;
use crate::terraform::configured;
use crate::terraform::data_source::serve_data_source;
use crate::terraform::ephemeral::serve_ephemeral;
use crate::terraform::lifecycle::serve_resource;
use crate::terraform::listable::serve_list;
use crate::{catalog, cluster, feature, fleet, lookup, manifest, patch};
use tokio_util::sync::CancellationToken;

/// The provider. Cancelling `stop` ends every wait.
pub fn plugin(stop: CancellationToken) -> Plugin {
    let context = Arc::new(configured::ProviderState::default());
    Plugin {
        resources: [
            serve_resource::<app::App>(&context),
            serve_resource::<catalog::Catalog>(&context),
            serve_resource::<cluster::ClusterSync>(&context),
            serve_resource::<feature::Feature>(&context),
            serve_resource::<fleet::FleetApp>(&context),
            serve_resource::<fleet::FleetRepo>(&context),
            serve_resource::<manifest::Manifest>(&context),
            serve_resource::<patch::Patch>(&context),
        ]
        .into(),
        listables: [serve_list::<app::App>(&context), serve_list::<catalog::Catalog>(&context)].into(),
        data_sources: [
            serve_data_source::<app::AppData>(&context),
            serve_data_source::<app::AppsData>(&context),
            serve_data_source::<catalog::Fields>(&context),
            serve_data_source::<catalog::ChartData>(&context),
            serve_data_source::<cluster::ClusterData>(&context),
            serve_data_source::<cluster::ClustersData>(&context),
            serve_data_source::<lookup::ObjectData>(&context),
            serve_data_source::<lookup::ObjectsData>(&context),
        ]
        .into(),
        ephemerals: [serve_ephemeral::<cluster::ClusterAccess>(&context), serve_ephemeral::<lookup::Secret>(&context)]
            .into(),
        functions: [("merge_values", merge_values::FUNCTION)].into(),
        provider: Box::new(settings::RancherApps { context, stop }),
    }
}
