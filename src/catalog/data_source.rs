use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::schema::Block;

use super::Fields;
use super::index::repository;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::data_source::DataSource;
use crate::terraform::input::{Check, string};
use crate::terraform::report::Explain;
use crate::terraform::{ids, schema};
use crate::wait::Purpose;

#[async_trait]
impl DataSource for Fields {
    const TYPE_NAME: &'static str = "rancherapps_catalog";
    const DESCRIPTION: &'static str =
        "An existing catalog. The data source waits until Rancher has downloaded its index.";

    fn block() -> Block {
        schema::read_only_block::<Self>(Self::DESCRIPTION)
    }

    fn validate(&self, diags: &mut Diagnostics) {
        diags.word("cluster_id", &self.cluster_id);
        diags.name("name", &self.name, ids::OBJECT);
    }

    async fn read(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Option<Self> {
        let (cluster, name) = (string(&self.cluster_id), string(&self.name));
        let waiter = provider.waiter(&cluster, format!("lookup of catalog {cluster}.{name}"), Purpose::Lookup);
        let settled = repository::settled(&waiter, &name).await.explain(diags)?;
        Some(Self::of(&cluster, &settled))
    }
}
