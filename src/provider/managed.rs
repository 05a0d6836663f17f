//! The rules that all resources and data sources share, between them and tf-provider's traits.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tf_provider::schema::{Block, Schema};
use tf_provider::value::Value;
use tf_provider::{AttributePath, DataSource, Diagnostics, Resource};

use super::report::Explain;
use super::run::{Context, Run};
use crate::plugin::{Lifecycle, Report};
use crate::readiness::Failure;

/// The version of every resource's state. A change that adding attributes cannot express raises it.
const STATE_VERSION: i64 = 0;

/// A resource, implemented on its state. A method that returns `None` has reported why.
#[async_trait]
pub trait Managed: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    type Private: Serialize + DeserializeOwned + Default + Clone + Send + Sync;

    const WRITE_ONLY: &'static [&'static str] = &[];
    const MOVES_FROM: Option<&'static str> = None;

    fn block() -> Block;
    fn validate(&self, diags: &mut Diagnostics);
    fn drop_write_only(&mut self) {}

    fn moved(self) -> (Self, Self::Private) {
        (self, Self::Private::default())
    }

    /// Plans from the configuration, `self`, and names the attributes that force a replacement.
    fn plan(&self, prior: Option<(&Self, &Self::Private)>) -> (Self, Vec<&'static str>);

    /// Warns about a plan. Either side is absent for a create or a destroy. Never waits or writes.
    async fn foresee(_run: &Run, _diags: &mut Diagnostics, _prior: Option<&Self>, _next: Option<(&Self, &Self)>) {}

    /// `None` only on proof that the object is gone.
    async fn read(
        &self,
        run: &Run,
        diags: &mut Diagnostics,
        private: &mut Self::Private,
    ) -> Result<Option<Self>, Failure>;

    /// `self` is the plan. A state returned beside an error is saved as tainted.
    async fn create(self, run: &Run, diags: &mut Diagnostics, config: &Self) -> Option<(Self, Self::Private)>;

    /// `self` is the plan. On failure the prior state is kept, with `private` as it was left.
    async fn update(
        self,
        run: &Run,
        diags: &mut Diagnostics,
        prior: &Self,
        config: &Self,
        private: &mut Self::Private,
    ) -> Option<Self>;

    async fn destroy(&self, run: &Run, diags: &mut Diagnostics, private: &Self::Private) -> Option<()>;
    async fn import(run: &Run, diags: &mut Diagnostics, id: &str) -> Option<(Self, Self::Private)>;
}

pub struct AsResource<M>(Arc<Context>, PhantomData<M>);

impl<M: Managed> AsResource<M> {
    pub fn new(context: &Arc<Context>) -> Self {
        Self(context.clone(), PhantomData)
    }

    async fn foresee(&self, diags: &mut Diagnostics, prior: Option<&M>, next: Option<(&M, &M)>) {
        if let Some(run) = self.0.get() {
            M::foresee(&run, diags, prior, next).await;
        }
    }
}

impl<M: Managed> Lifecycle for AsResource<M> {
    type Object = M;
    type Private = M::Private;

    const WRITE_ONLY: &'static [&'static str] = M::WRITE_ONLY;
    const MOVES_FROM: Option<&'static str> = M::MOVES_FROM;

    fn drop_write_only(object: &mut M) {
        object.drop_write_only();
    }

    fn moved(object: M) -> (M, M::Private) {
        object.moved()
    }
}

type Saved<M> = Option<(Value<M>, <M as Managed>::Private)>;

#[async_trait]
impl<M: Managed> Resource for AsResource<M> {
    type State<'a> = Value<M>;
    type PrivateState<'a> = M::Private;
    type ProviderMetaState<'a> = ();

    fn schema(&self, _: &mut Diagnostics) -> Option<Schema> {
        Some(Schema { version: STATE_VERSION, block: M::block() })
    }

    async fn validate<'a>(&self, diags: &mut Diagnostics, config: Value<M>) -> Option<()> {
        config.iter().for_each(|config| config.validate(diags));
        Some(())
    }

    async fn read<'a>(&self, diags: &mut Diagnostics, state: Value<M>, private: M::Private, (): ()) -> Saved<M> {
        let (Some(run), Value::Value(stored)) = (self.0.get(), &state) else { return Some((state, private)) };
        let mut refreshed = private.clone();
        match stored.read(&run, diags, &mut refreshed).await {
            Ok(read) => Some((read.into(), refreshed)),
            Err(Failure::UnknownCluster(_)) => Some((Value::Null, private)),
            Err(Failure::TimedOut(standstill)) => {
                let advice = "If the cluster is gone for good but this token cannot prove it, remove the resource \
                     with `state rm`.";
                if run.strict_refresh {
                    diags.fail("", "Could not refresh", format!("{standstill}\n\n`strict_refresh` is set. {advice}"));
                } else {
                    diags.warn("", "Could not refresh; the state is kept", format!("{standstill}\n\n{advice}"));
                }
                Some((state, private))
            }
            Err(failure) => Err(failure).explain(diags),
        }
    }

    async fn plan_create<'a>(&self, diags: &mut Diagnostics, _: Value<M>, config: Value<M>, (): ()) -> Saved<M> {
        let config = config.as_option()?;
        let (planned, _) = config.plan(None);
        self.foresee(diags, None, Some((&planned, &config))).await;
        Some((Value::Value(planned), M::Private::default()))
    }

    async fn plan_update<'a>(
        &self,
        diags: &mut Diagnostics,
        prior: Value<M>,
        _: Value<M>,
        config: Value<M>,
        private: M::Private,
        (): (),
    ) -> Option<(Value<M>, M::Private, Vec<AttributePath>)> {
        let (prior, config) = (prior.as_option()?, config.as_option()?);
        let (planned, replace) = config.plan(Some((&prior, &private)));
        // A replacement is planned again as a create.
        if replace.is_empty() {
            self.foresee(diags, Some(&prior), Some((&planned, &config))).await;
        }
        Some((Value::Value(planned), private, replace.into_iter().map(AttributePath::new).collect()))
    }

    async fn plan_destroy<'a>(
        &self,
        diags: &mut Diagnostics,
        prior: Value<M>,
        private: M::Private,
        (): (),
    ) -> Option<M::Private> {
        self.foresee(diags, prior.as_ref_option(), None).await;
        Some(private)
    }

    async fn create<'a>(
        &self,
        diags: &mut Diagnostics,
        planned: Value<M>,
        config: Value<M>,
        _: M::Private,
        (): (),
    ) -> Saved<M> {
        let run = self.0.require(diags)?;
        let (state, private) = planned.as_option()?.create(&run, diags, &config.as_option()?).await?;
        Some((Value::Value(state), private))
    }

    async fn update<'a>(
        &self,
        diags: &mut Diagnostics,
        prior: Value<M>,
        planned: Value<M>,
        config: Value<M>,
        mut private: M::Private,
        (): (),
    ) -> Saved<M> {
        let (run, prior) = (self.0.require(diags)?, prior.as_option()?);
        let updated = planned.as_option()?.update(&run, diags, &prior, &config.as_option()?, &mut private).await;
        // Returning the plan after a failure would record the change as done.
        (updated.is_some() || !diags.errors.is_empty()).then(|| (Value::Value(updated.unwrap_or(prior)), private))
    }

    async fn destroy<'a>(&self, diags: &mut Diagnostics, prior: Value<M>, private: M::Private, (): ()) -> Option<()> {
        let run = self.0.require(diags)?;
        prior.as_option()?.destroy(&run, diags, &private).await
    }

    async fn import<'a>(&self, diags: &mut Diagnostics, id: String) -> Saved<M> {
        let run = self.0.require(diags)?;
        let (state, private) = M::import(&run, diags, id.trim()).await?;
        Some((Value::Value(state), private))
    }
}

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
