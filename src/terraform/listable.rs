//! What a resource adds to have an identity, and to be listed by `terraform query`.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use tf_provider::Diagnostics;
use tf_provider::schema::Block;

use super::configured::{ConfiguredProvider, ProviderState};
use super::ids::NameRule;
use super::input::Check;
use super::resource::Resource;
use super::schema::{self, Attributes};
use crate::plugin::{AnyListable, Found, Identity, IdentityAttribute, codec};

pub const CLUSTER_ID: IdentityAttribute =
    IdentityAttribute { name: "cluster_id", description: "The id of the cluster." };

#[async_trait]
pub trait Listable: Resource {
    /// The `config` block of a `list` block.
    type Filter: Attributes + DeserializeOwned + Send + Sync;
    const LIST_DESCRIPTION: &'static str;

    const IDENTITY: &'static [IdentityAttribute];

    /// `None` while a part of it is not known.
    fn identity(&self) -> Option<Identity>;
    fn import_id(diags: &mut Diagnostics, identity: &Identity) -> Option<String>;

    fn validate_filter(diags: &mut Diagnostics, filter: &Self::Filter);
    async fn list(provider: &ConfiguredProvider, diags: &mut Diagnostics, filter: &Self::Filter) -> Option<Vec<Found>>;

    /// Reduces an imported state to what belongs in a configuration. The CLI prints all that is left, even the
    /// sensitive attributes.
    fn for_query(self) -> Self;
}

/// `values` are in the order of `L::IDENTITY`.
pub fn identity<L: Listable>(values: &[&str]) -> Identity {
    let names = L::IDENTITY.iter().map(|attribute| attribute.name.to_owned());
    names.zip(values.iter().map(|value| Some((*value).to_owned()))).collect()
}

/// One part of an identity that a user wrote.
pub fn part<'a>(diags: &mut Diagnostics, identity: &'a Identity, name: &str, rule: NameRule) -> Option<&'a str> {
    let checked = match identity.get(name).and_then(Option::as_deref) {
        Some(value) => rule.check(value).map(|()| value).map_err(|error| format!("in `{name}`, {error}")),
        None => Err(format!("it needs `{name}`")),
    };
    diags.valid("identity", checked)
}

struct AsListable<L>(Arc<ProviderState>, PhantomData<L>);

pub fn serve_list<L: Listable>(context: &Arc<ProviderState>) -> (&'static str, Arc<dyn AnyListable>) {
    (L::TYPE_NAME, Arc::new(AsListable::<L>(context.clone(), PhantomData)))
}

#[async_trait]
impl<L: Listable> AnyListable for AsListable<L> {
    fn identity_attributes(&self) -> &'static [IdentityAttribute] {
        L::IDENTITY
    }

    fn identity_in(&self, state: &[u8]) -> Option<Identity> {
        codec::unpack::<Option<L>>(&mut Diagnostics::default(), state)??.identity()
    }

    fn import_id(&self, diags: &mut Diagnostics, identity: &Identity) -> Option<String> {
        L::import_id(diags, identity)
    }

    fn schema(&self) -> Block {
        schema::block::<L::Filter>(L::LIST_DESCRIPTION)
    }

    fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()> {
        codec::unpack::<Option<L::Filter>>(diags, config)?.iter().for_each(|filter| L::validate_filter(diags, filter));
        Some(())
    }

    async fn list(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<Vec<Found>> {
        let (provider, filter) = (self.0.require(diags)?, codec::unpack(diags, config)?);
        L::list(&provider, diags, &filter).await
    }

    async fn describe(&self, diags: &mut Diagnostics, identity: &Identity) -> Option<Vec<u8>> {
        let (provider, id) = (self.0.require(diags)?, L::import_id(diags, identity)?);
        let (imported, _) = L::import(&provider, diags, &id).await?;
        codec::pack(diags, &imported.for_query())
    }
}
