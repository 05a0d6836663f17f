//! A provider as the gRPC service sees it: bytes in, bytes out.
//!
//! tf-provider's own traits cannot upgrade or move a state, and know no lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tf_provider::schema::Block;
use tf_provider::{AttributePath, Diagnostics};

use super::{AnyListable, Names, PackedState, ResourceChange, TextFunction};

/// A provider with its resources and data sources, each by its name.
pub struct Plugin {
    pub provider: Box<dyn AnyProvider>,
    pub resources: BTreeMap<&'static str, Box<dyn AnyResource>>,
    /// The resources that have an identity, and a list of the same name.
    pub listables: BTreeMap<&'static str, Arc<dyn AnyListable>>,
    pub data_sources: BTreeMap<&'static str, Box<dyn AnyDataSource>>,
    pub ephemerals: BTreeMap<&'static str, Arc<dyn AnyEphemeral>>,
    pub functions: BTreeMap<&'static str, TextFunction>,
}

pub trait AnyProvider: Send + Sync {
    fn schema(&self) -> Block;
    fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()>;
    fn configure(&self, diags: &mut Diagnostics, cli_version: &str, config: &[u8]) -> Option<()>;
}

#[async_trait]
pub trait AnyDataSource: Send + Sync {
    fn schema(&self) -> Block;
    fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()>;
    async fn read(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<Vec<u8>>;
}

#[async_trait]
pub trait AnyEphemeral: Send + Sync {
    fn schema(&self) -> Block;
    fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()>;
    /// The CLI gives the private part back to `close`, and stores neither part.
    async fn open(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<PackedState>;
    async fn close(&self, diags: &mut Diagnostics, private: &[u8]);
    /// The CLI does not close what it has opened once a resource that uses it has failed.
    async fn close_the_rest(&self);
}

#[async_trait]
pub trait AnyResource: Send + Sync {
    fn schema(&self) -> Block;
    fn write_only(&self) -> Names;
    /// Attributes whose planned value the apply may correct.
    fn estimated(&self) -> Names;
    fn upgrade(&self, diags: &mut Diagnostics, version: i64, json: &[u8]) -> Option<PackedState>;
    fn moved(&self, diags: &mut Diagnostics, source_type: &str, json: &[u8]) -> Option<PackedState>;
    fn validate(&self, diags: &mut Diagnostics, config: &[u8], write_only_allowed: bool) -> Option<()>;
    async fn import(&self, diags: &mut Diagnostics, id: String) -> Option<PackedState>;
    async fn read(&self, diags: &mut Diagnostics, stored: &PackedState) -> Option<PackedState>;
    async fn plan(&self, diags: &mut Diagnostics, change: &ResourceChange)
    -> Option<(PackedState, Vec<AttributePath>)>;
    async fn apply(&self, diags: &mut Diagnostics, change: &ResourceChange) -> Option<PackedState>;
}
