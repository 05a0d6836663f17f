//! Each attribute is declared once, with [`attributes!`]. The state's struct, the schema, the defaults and the
//! reference pages all come from that declaration.

pub mod attributes;
mod declaration;
mod types;

pub(crate) use attributes::attributes;
pub use attributes::{Attributes, Member, Unstored, flattened};
pub use declaration::{Declaration, Declare, computed, nested_block, optional, optional_computed, required};
use tf_provider::schema::Block;
pub use types::{AnyValue, HasType};

/// The schema of a resource, a data source or the provider. `description` is Markdown.
pub fn block<A: Attributes>(description: &str) -> Block {
    declaration::block(description, A::declarations())
}

/// The schema of a data source that takes the required arguments of `A`, and gives the others as results.
pub fn read_only_block<A: Attributes>(description: &str) -> Block {
    declaration::block(description, A::declarations().into_iter().map(Declaration::read_only).collect())
}

pub fn cluster_id() -> Declare<String> {
    required("The id of the cluster, such as `local`, `c-abcde` or `c-m-abcdefgh`. This is not the cluster's name.")
}

pub fn default_project_id() -> Declare<String> {
    computed("The id of the Default project, as `CLUSTER:PROJECT`. It is null if the token cannot see that project.")
}

pub fn system_project_id() -> Declare<String> {
    computed("The id of the System project, as `CLUSTER:PROJECT`. It is null if the token cannot see that project.")
}

pub fn kubernetes_version() -> Declare<String> {
    computed("The Kubernetes version that the cluster's API server reports.")
}

pub fn ready_nodes() -> Declare<f64> {
    computed("The number of nodes that are ready. It is null if the token may not list nodes.")
}
