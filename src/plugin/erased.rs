//! Object-safe views of tf-provider's typed traits: bytes in, bytes out.
//!
//! tf-provider's own `Dynamic*` traits use a type that it does not export.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tf_provider::schema::Schema;
use tf_provider::value::Value;
use tf_provider::{AttributePath, DataSource, Diagnostics, Provider, Resource};

use super::Report;

/// What tf-provider's `Resource` lacks.
pub trait Lifecycle: Send + Sync {
    type Object: Serialize + DeserializeOwned + Send;
    type Private: Serialize + DeserializeOwned + Default + Send;

    /// Attributes that never enter a plan or the state.
    const WRITE_ONLY: &'static [&'static str] = &[];
    /// Another provider's resource type that `moved` may name as the source.
    const MOVES_FROM: Option<&'static str> = None;

    /// Nulls the attributes of `WRITE_ONLY`. Every state that leaves the provider passes through here.
    fn drop_write_only(_object: &mut Self::Object) {}

    /// Adapts the state of `MOVES_FROM`, already decoded by attribute name. There is no network yet.
    fn moved(object: Self::Object) -> (Self::Object, Self::Private) {
        (object, Self::Private::default())
    }
}

/// A provider with its resources and data sources.
pub struct Plugin {
    pub(super) provider: Box<dyn AnyProvider>,
    pub(super) resources: BTreeMap<&'static str, Box<dyn AnyResource>>,
    pub(super) data_sources: BTreeMap<&'static str, Box<dyn AnyDataSource>>,
}

impl Plugin {
    pub fn new(provider: impl AnyProvider + 'static) -> Self {
        Self { provider: Box::new(provider), resources: BTreeMap::new(), data_sources: BTreeMap::new() }
    }

    pub fn resource(mut self, name: &'static str, resource: impl AnyResource + 'static) -> Self {
        self.resources.insert(name, Box::new(resource));
        self
    }

    pub fn data_source(mut self, name: &'static str, source: impl AnyDataSource + 'static) -> Self {
        self.data_sources.insert(name, Box::new(source));
        self
    }
}

/// A state in msgpack, with its private state in JSON.
#[derive(Default)]
pub struct Stored {
    pub state: Vec<u8>,
    pub private: Vec<u8>,
}

/// The inputs of a plan or an apply.
pub struct Change {
    pub prior: Vec<u8>,
    pub next: Vec<u8>,
    pub config: Vec<u8>,
    pub private: Vec<u8>,
}

pub const NULL: [u8; 1] = [0xc0];

/// Decoding errors can quote values, so they are not shown.
fn understood<T, E>(diags: &mut Diagnostics, result: Result<T, E>) -> Option<T> {
    if result.is_err() {
        diags.fail("", "Unreadable data", "The configuration or state does not fit this provider version's schema.");
    }
    result.ok()
}

fn unpack<'a, T: Deserialize<'a>>(diags: &mut Diagnostics, bytes: &'a [u8]) -> Option<T> {
    understood(diags, rmp_serde::from_slice(if bytes.is_empty() { &NULL } else { bytes }))
}

fn private<T: DeserializeOwned + Default>(diags: &mut Diagnostics, json: &[u8]) -> Option<T> {
    if json.is_empty() { Some(T::default()) } else { understood(diags, serde_json::from_slice(json)) }
}

fn store<R: Lifecycle>(
    diags: &mut Diagnostics,
    (mut state, private): (Value<R::Object>, R::Private),
) -> Option<Stored> {
    if let Value::Value(object) = &mut state {
        R::drop_write_only(object);
    }
    let state = understood(diags, rmp_serde::to_vec_named(&state))?;
    Some(Stored { state, private: understood(diags, serde_json::to_vec(&private))? })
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
        understood(diags, rmp_serde::to_vec_named(&state))
    }
}

#[async_trait]
pub trait AnyResource: Send + Sync {
    fn schema(&self, diags: &mut Diagnostics) -> Option<Schema>;
    fn write_only(&self) -> &'static [&'static str];
    fn upgrade(&self, diags: &mut Diagnostics, version: i64, json: &[u8]) -> Option<Stored>;
    fn moved(&self, diags: &mut Diagnostics, source_type: &str, json: &[u8]) -> Option<Stored>;
    async fn validate(&self, diags: &mut Diagnostics, config: &[u8], write_only_allowed: bool) -> Option<()>;
    async fn import(&self, diags: &mut Diagnostics, id: String) -> Option<Stored>;
    async fn read(&self, diags: &mut Diagnostics, stored: &Stored) -> Option<Stored>;
    async fn plan(&self, diags: &mut Diagnostics, change: &Change) -> Option<(Stored, Vec<AttributePath>)>;
    async fn apply(&self, diags: &mut Diagnostics, change: &Change) -> Option<Stored>;
}

#[async_trait]
impl<R, O, P> AnyResource for R
where
    R: Lifecycle<Object = O, Private = P>,
    R: for<'a> Resource<State<'a> = Value<O>, PrivateState<'a> = P, ProviderMetaState<'a> = ()>,
    O: Serialize + DeserializeOwned + Send,
    P: Serialize + DeserializeOwned + Default + Send,
{
    fn schema(&self, diags: &mut Diagnostics) -> Option<Schema> {
        Resource::schema(self, diags)
    }

    fn write_only(&self) -> &'static [&'static str] {
        R::WRITE_ONLY
    }

    fn upgrade(&self, diags: &mut Diagnostics, version: i64, json: &[u8]) -> Option<Stored> {
        if version > Resource::schema(self, diags)?.version {
            diags.fail("", "State is from a newer provider", "Upgrade the rancherapps provider to read it.");
            return None;
        }
        let state = understood(diags, serde_json::from_slice(json))?;
        store::<R>(diags, (state, P::default()))
    }

    fn moved(&self, diags: &mut Diagnostics, source_type: &str, json: &[u8]) -> Option<Stored> {
        // The CLIs spell the source provider's address differently, so only the type is matched.
        if R::MOVES_FROM != Some(source_type) {
            let accepted = R::MOVES_FROM.unwrap_or("no other type");
            diags.fail(
                "",
                "Unsupported move",
                format!("This resource takes state from {accepted}, not {source_type}."),
            );
            return None;
        }
        let (object, private) = R::moved(understood(diags, serde_json::from_slice(json))?);
        store::<R>(diags, (Value::Value(object), private))
    }

    async fn validate(&self, diags: &mut Diagnostics, config: &[u8], write_only_allowed: bool) -> Option<()> {
        if !write_only_allowed && !R::WRITE_ONLY.is_empty() {
            let given: BTreeMap<String, Option<IgnoredAny>> = unpack(diags, config)?;
            for name in R::WRITE_ONLY.iter().filter(|name| given.get(**name).is_some_and(Option::is_some)) {
                let detail = format!("`{name}` needs Terraform or OpenTofu 1.11 or later.");
                diags.fail(name, "Write-only arguments are not supported", detail);
            }
        }
        let config = unpack(diags, config)?;
        Resource::validate(self, diags, config).await
    }

    async fn import(&self, diags: &mut Diagnostics, id: String) -> Option<Stored> {
        let imported = Resource::import(self, diags, id).await?;
        store::<R>(diags, imported)
    }

    async fn read(&self, diags: &mut Diagnostics, stored: &Stored) -> Option<Stored> {
        let (state, private) = (unpack(diags, &stored.state)?, private(diags, &stored.private)?);
        let read = Resource::read(self, diags, state, private, ()).await?;
        store::<R>(diags, read)
    }

    async fn plan(&self, diags: &mut Diagnostics, change: &Change) -> Option<(Stored, Vec<AttributePath>)> {
        let Typed { prior, next, config, private } = Typed::<O, P>::of(diags, change)?;
        let (state, private, replace) = if next.is_null() {
            (next, self.plan_destroy(diags, prior, private, ()).await?, Vec::new())
        } else if prior.is_null() {
            let (state, private) = self.plan_create(diags, next, config, ()).await?;
            (state, private, Vec::new())
        } else {
            self.plan_update(diags, prior, next, config, private, ()).await?
        };
        Some((store::<R>(diags, (state, private))?, replace))
    }

    async fn apply(&self, diags: &mut Diagnostics, change: &Change) -> Option<Stored> {
        let Typed { prior, next, config, private } = Typed::<O, P>::of(diags, change)?;
        let applied = if next.is_null() {
            self.destroy(diags, prior, private, ()).await?;
            (next, P::default())
        } else if prior.is_null() {
            self.create(diags, next, config, private, ()).await?
        } else {
            self.update(diags, prior, next, config, private, ()).await?
        };
        store::<R>(diags, applied)
    }
}

struct Typed<O, P> {
    prior: Value<O>,
    next: Value<O>,
    config: Value<O>,
    private: P,
}

impl<O: DeserializeOwned, P: DeserializeOwned + Default> Typed<O, P> {
    fn of(diags: &mut Diagnostics, change: &Change) -> Option<Self> {
        Some(Self {
            prior: unpack(diags, &change.prior)?,
            next: unpack(diags, &change.next)?,
            config: unpack(diags, &change.config)?,
            private: private(diags, &change.private)?,
        })
    }
}
