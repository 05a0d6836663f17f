//! What all ephemeral resources share.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tf_provider::Diagnostics;
use tf_provider::schema::Block;

use super::configured::{ConfiguredProvider, ProviderState};
use super::input::unless_errors;
use super::schema::{self, Attributes, Declare, optional};
use crate::plugin::{AnyEphemeral, PackedState, Report, Reportable, codec};
use crate::shared::lock;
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

struct AsEphemeral<E> {
    context: Arc<ProviderState>,
    /// The handles that have not been closed.
    open: Mutex<BTreeSet<String>>,
    kind: PhantomData<E>,
}

pub fn serve_ephemeral<E: Ephemeral>(context: &Arc<ProviderState>) -> (&'static str, Arc<dyn AnyEphemeral>) {
    (E::TYPE_NAME, Arc::new(AsEphemeral::<E> { context: context.clone(), open: Mutex::default(), kind: PhantomData }))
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
        let opened = match self.context.get() {
            Some(provider) => config.open(&provider, diags).await,
            None => Ok(Opened { result: config.with_computed_unknown(), handle: None }),
        };
        let Opened { result, handle } = opened.map_err(|failure| explain(diags, &failure)).ok()?;
        lock(&self.open).extend(handle.clone());
        Some(PackedState { state: codec::pack(diags, &result)?, private: handle.unwrap_or_default().into_bytes() })
    }

    async fn close(&self, diags: &mut Diagnostics, private: &[u8]) {
        let handle = lock(&self.open).take(&*String::from_utf8_lossy(private));
        if let Some((provider, handle)) = self.context.get().zip(handle) {
            E::close(&handle, &provider, diags).await;
        }
    }

    async fn close_the_rest(&self) {
        let handles = lock(&self.open).clone();
        let close = |handle: String| async move { self.close(&mut Diagnostics::default(), handle.as_bytes()).await };
        futures::future::join_all(handles.into_iter().map(close)).await;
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
