use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::Block;

use super::index::repository;
use super::state::Fields;
use crate::terraform::configured::Run;
use crate::terraform::data_source::Lookup;
use crate::terraform::input::{Check, string};
use crate::terraform::report::Explain;
use crate::terraform::{ids, schema};
use crate::wait::Purpose;

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct CatalogData(Fields);

#[async_trait]
impl Lookup for CatalogData {
    fn block() -> Block {
        schema::read_only_block::<Fields>(
            "An existing catalog. The data source waits until Rancher has downloaded its index.",
        )
    }

    fn validate(&self, diags: &mut Diagnostics) {
        diags.word("cluster_id", &self.0.cluster_id);
        diags.name("name", &self.0.name, ids::OBJECT);
    }

    async fn read(self, run: &Run, diags: &mut Diagnostics) -> Option<Self> {
        let (cluster, name) = (string(&self.0.cluster_id), string(&self.0.name));
        let waiter = run.waiter(&cluster, format!("lookup of catalog {cluster}.{name}"), Purpose::Lookup);
        let settled = repository::settled(&waiter, &name).await.explain(diags)?;
        Some(Self(Fields::of(&cluster, &settled)))
    }
}
