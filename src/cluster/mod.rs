//! Clusters: waiting until one answers, and looking them up.
mod access;
mod data_source;
mod goal;
mod list_data_source;
pub mod sync;

pub use access::ClusterAccess;
pub use data_source::ClusterData;
pub use list_data_source::ClustersData;
pub use sync::ClusterSync;
