//! What all data sources share.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tf_provider::schema::{Block, Schema};
use tf_provider::{DataSource, Diagnostics};

use super::configured::{Context, Run};

/// A data source, implemented on its state.
#[async_trait]
pub trait Lookup: Serialize + DeserializeOwned + Send + Sync + 'static {
    fn block() -> Block;
    fn validate(&self, diags: &mut Diagnostics);
    async fn read(self, run: &Run, diags: &mut Diagnostics) -> Option<Self>;
}

pub struct AsDataSource<L>(Arc<Context>, PhantomData<L>);

impl<L> AsDataSource<L> {
    pub fn new(context: &Arc<Context>) -> Self {
        Self(context.clone(), PhantomData)
    }
}

#[async_trait]
impl<L: Lookup> DataSource for AsDataSource<L> {
    type State<'a> = L;
    type ProviderMetaState<'a> = ();

    fn schema(&self, _: &mut Diagnostics) -> Option<Schema> {
        Some(Schema { version: 0, block: L::block() })
    }

    async fn validate<'a>(&self, diags: &mut Diagnostics, config: L) -> Option<()> {
        config.validate(diags);
        Some(())
    }

    async fn read<'a>(&self, diags: &mut Diagnostics, config: L, (): ()) -> Option<L> {
        let run = self.0.require(diags)?;
        config.read(&run, diags).await
    }
}
