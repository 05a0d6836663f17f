//! Object-safe views of tf-provider's typed traits: bytes in, bytes out.
//!
//! tf-provider's own `Dynamic*` traits use a type that it does not export. Its `Resource` cannot upgrade or move a
//! state, so resources implement [`AnyResource`] directly.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use tf_provider::schema::Schema;
use tf_provider::{AttributePath, DataSource, Diagnostics, Provider};

use super::codec::{pack, unpack};
use super::{AnyListable, Change, Stored, TextFunction};

/// Names of attributes.
pub type Names = BTreeSet<&'static str>;

/// A provider with its resources and data sources.
pub struct Plugin {
    pub(super) provider: Box<dyn AnyProvider>,
    pub(super) resources: BTreeMap<&'static str, Box<dyn AnyResource>>,
    pub(super) listables: BTreeMap<&'static str, Arc<dyn AnyListable>>,
    pub(super) data_sources: BTreeMap<&'static str, Box<dyn AnyDataSource>>,
    pub(super) functions: BTreeMap<&'static str, TextFunction>,
}

impl Plugin {
    pub fn new(provider: impl AnyProvider + 'static) -> Self {
        Self {
            provider: Box::new(provider),
            resources: BTreeMap::new(),
            listables: BTreeMap::new(),
            data_sources: BTreeMap::new(),
            functions: BTreeMap::new(),
        }
    }

    pub fn resource(mut self, name: &'static str, resource: impl AnyResource + 'static) -> Self {
        self.resources.insert(name, Box::new(resource));
        self
    }

    pub fn function(mut self, name: &'static str, function: TextFunction) -> Self {
        self.functions.insert(name, function);
        self
    }

    /// Gives the resource `name` an identity, and a list of the same name.
    pub fn listable(mut self, name: &'static str, listable: impl AnyListable + 'static) -> Self {
        self.listables.insert(name, Arc::new(listable));
        self
    }

    pub fn data_source(mut self, name: &'static str, source: impl AnyDataSource + 'static) -> Self {
        self.data_sources.insert(name, Box::new(source));
        self
    }
}

#[async_trait]
pub trait AnyProvider: Send + Sync {
    fn schema(&self, diags: &mut Diagnostics) -> Option<Schema>;
    async fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()>;
    async fn configure(&self, diags: &mut Diagnostics, cli_version: String, config: &[u8]) -> Option<()>;
}

#[async_trait]
impl<P: Provider> AnyProvider for P {
    fn schema(&self, diags: &mut Diagnostics) -> Option<Schema> {
        Provider::schema(self, diags)
    }

    async fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()> {
        let config = unpack(diags, config)?;
        Provider::validate(self, diags, config).await
    }

    async fn configure(&self, diags: &mut Diagnostics, cli_version: String, config: &[u8]) -> Option<()> {
        let config = unpack(diags, config)?;
        Provider::configure(self, diags, cli_version, config).await
    }
}

#[async_trait]
pub trait AnyDataSource: Send + Sync {
    fn schema(&self, diags: &mut Diagnostics) -> Option<Schema>;
    async fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()>;
    async fn read(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<Vec<u8>>;
}

#[async_trait]
impl<D: for<'a> DataSource<ProviderMetaState<'a> = ()>> AnyDataSource for D {
    fn schema(&self, diags: &mut Diagnostics) -> Option<Schema> {
        DataSource::schema(self, diags)
    }

    async fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()> {
        let config = unpack(diags, config)?;
        DataSource::validate(self, diags, config).await
    }

    async fn read(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<Vec<u8>> {
        let config = unpack(diags, config)?;
        let state = DataSource::read(self, diags, config, ()).await?;
        pack(diags, &state)
    }
}

#[async_trait]
pub trait AnyResource: Send + Sync {
    fn schema(&self, diags: &mut Diagnostics) -> Option<Schema>;
    fn write_only(&self) -> Names;
    /// Attributes whose planned value the apply may correct.
    fn estimated(&self) -> Names;
    fn upgrade(&self, diags: &mut Diagnostics, version: i64, json: &[u8]) -> Option<Stored>;
    fn moved(&self, diags: &mut Diagnostics, source_type: &str, json: &[u8]) -> Option<Stored>;
    async fn validate(&self, diags: &mut Diagnostics, config: &[u8], write_only_allowed: bool) -> Option<()>;
    async fn import(&self, diags: &mut Diagnostics, id: String) -> Option<Stored>;
    async fn read(&self, diags: &mut Diagnostics, stored: &Stored) -> Option<Stored>;
    async fn plan(&self, diags: &mut Diagnostics, change: &Change) -> Option<(Stored, Vec<AttributePath>)>;
    async fn apply(&self, diags: &mut Diagnostics, change: &Change) -> Option<Stored>;
}
