//! What all data sources share.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tf_provider::Diagnostics;
use tf_provider::schema::Block;

use super::configured::{ConfiguredProvider, ProviderState};
use super::schema::{self, Attributes};
use crate::plugin::{AnyDataSource, codec};

/// A data source, implemented on its state.
#[async_trait]
pub trait DataSource: Attributes + Serialize + DeserializeOwned + Send + Sync {
    const TYPE_NAME: &'static str;
    const DESCRIPTION: &'static str;

    fn block() -> Block {
        schema::block::<Self>(Self::DESCRIPTION)
    }
    fn validate(&self, diags: &mut Diagnostics);
    async fn read(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Option<Self>;
}

struct AsDataSource<L>(Arc<ProviderState>, PhantomData<L>);

pub fn serve_data_source<L: DataSource>(context: &Arc<ProviderState>) -> (&'static str, Box<dyn AnyDataSource>) {
    (L::TYPE_NAME, Box::new(AsDataSource::<L>(context.clone(), PhantomData)))
}

#[async_trait]
impl<L: DataSource> AnyDataSource for AsDataSource<L> {
    fn schema(&self) -> Block {
        L::block()
    }

    fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()> {
        codec::unpack::<L>(diags, config).map(|config| config.validate(diags))
    }

    async fn read(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<Vec<u8>> {
        let (provider, config) = (self.0.require(diags)?, codec::unpack::<L>(diags, config)?);
        let state = config.read(&provider, diags).await?;
        codec::pack(diags, &state)
    }
}
