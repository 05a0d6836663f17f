//! What all ephemeral resources share.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tf_provider::Diagnostics;
use tf_provider::schema::Block;

use super::configured::{ConfiguredProvider, ProviderState};
use super::input::unless_errors;
use super::schema::{self, Attributes, Declare, optional};
use crate::plugin::{AnyEphemeral, PackedState, Report, Reportable, codec};
use crate::wait::Failure;

const AFTER_ADVICE: &str = "Terraform opens an ephemeral resource in the plan too, in spite of `depends_on`. If the same \
    apply creates what it waits for, set `after` to a result of that resource:\n\n  after = rancherapps_app.NAME.revision";

pub fn after() -> Declare<String> {
    optional(
        "Any text, such as the `revision` of an app. While it is not known, nothing is opened. Terraform opens an \
         ephemeral resource in the plan, even if `depends_on` names a resource that does not exist yet.",
    )
}

pub struct Opened<E> {
    pub result: E,
    /// What `close` gets, if there is anything to close.
    pub handle: Option<String>,
}

/// An ephemeral resource, implemented on its result.
#[async_trait]
pub trait Ephemeral: Attributes + Serialize + DeserializeOwned + Send + Sync {
    const TYPE_NAME: &'static str;
    const DESCRIPTION: &'static str;

    fn validate(&self, diags: &mut Diagnostics);

    async fn open(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Result<Opened<Self>, Failure>;

    async fn close(_handle: &str, _: &ConfiguredProvider, _: &mut Diagnostics) {}
}

struct AsEphemeral<E>(Arc<ProviderState>, PhantomData<E>);

pub fn serve_ephemeral<E: Ephemeral>(context: &Arc<ProviderState>) -> (&'static str, Box<dyn AnyEphemeral>) {
    (E::TYPE_NAME, Box::new(AsEphemeral::<E>(context.clone(), PhantomData)))
}

#[async_trait]
impl<E: Ephemeral> AnyEphemeral for AsEphemeral<E> {
    fn schema(&self) -> Block {
        schema::block::<E>(E::DESCRIPTION)
    }

    fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()> {
        codec::unpack::<E>(diags, config).map(|config| config.validate(diags))
    }

    async fn open(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<PackedState> {
        let config = codec::unpack::<E>(diags, config)?;
        config.validate(diags);
        unless_errors(diags, ())?;
        let opened = match self.0.get() {
            Some(provider) => config.open(&provider, diags).await,
            None => Ok(Opened { result: config.with_computed_unknown(), handle: None }),
        };
        let Opened { result, handle } = opened.map_err(|failure| explain(diags, &failure)).ok()?;
        Some(PackedState { state: codec::pack(diags, &result)?, private: handle.unwrap_or_default().into_bytes() })
    }

    async fn close(&self, diags: &mut Diagnostics, private: &[u8]) {
        if let Some(provider) = self.0.get().filter(|_| !private.is_empty()) {
            E::close(&String::from_utf8_lossy(private), &provider, diags).await;
        }
    }
}

fn explain(diags: &mut Diagnostics, failure: &Failure) {
    match failure {
        Failure::TimedOut(_) | Failure::UnknownCluster(_) => {
            diags.fail(failure.headline(), format!("{failure}\n\n{AFTER_ADVICE}"))
        }
        _ => diags.fail(failure.headline(), failure),
    }
}
