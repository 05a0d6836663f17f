//! What a resource implements. `lifecycle` turns that into answers to the CLI.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::Block;

use super::configured::{ConfiguredProvider, Phase};
use super::renames::{Renames, Target};
use super::schema::{self, Attributes};
use crate::kube::guard::DeletionPolicy;
use crate::plugin::codec;
use crate::wait::Failure;

/// What the checks of a planned create or update can see.
pub struct Planning<'a, M> {
    pub provider: &'a ConfiguredProvider,
    pub phase: Phase,
    pub renames: &'a Renames,
    pub config: &'a M,
    /// `None` for a create.
    pub prior: Option<&'a M>,
    pub replacement: Option<Replacement>,
}

/// Why a resource in the state is planned as a create. The CLI has a replacement planned in two calls, and drops the
/// warnings of the second.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replacement {
    /// This is the first call, and it asks for the replacement.
    Requested,
    /// The first call asked for the replacement, and has checked it.
    Checked,
    /// The first call planned an update, and `-replace` has overruled it.
    Forced,
}

/// What a refresh or an apply of one resource works with.
pub struct Call<'a, M: Resource> {
    pub provider: &'a ConfiguredProvider,
    pub diags: &'a mut Diagnostics,
    /// It is stored as it is left, also after a failure. The destroy of a tainted resource gets none of the state's.
    pub private: &'a mut M::Private,
}

/// A resource, implemented on its state. A method that returns `None` has reported why.
#[async_trait]
pub trait Resource: Attributes + Serialize + DeserializeOwned + Send + Sync {
    type Private: Serialize + DeserializeOwned + Default + Clone + Send + Sync;

    const TYPE_NAME: &'static str;

    const DESCRIPTION: &'static str;
    /// Other providers' resource types that `moved` may name as the source.
    const MOVES_FROM: &'static [&'static str] = &[];

    fn block() -> Block {
        schema::block::<Self>(Self::DESCRIPTION)
    }
    fn validate(&self, diags: &mut Diagnostics);

    /// Takes the state of one of `MOVES_FROM`. There is no network yet.
    fn from_other_type(diags: &mut Diagnostics, _source_type: &str, json: &[u8]) -> Option<(Self, Self::Private)> {
        Some((codec::from_json(diags, json)?, Self::Private::default()))
    }

    /// The cluster that the resource is in.
    fn cluster(&self) -> &str {
        "local"
    }

    /// The objects that this state or plan stands for. It has no `private` if it is the plan of a create. `None` if
    /// they are not known yet.
    fn targets(&self, _private: Option<&Self::Private>) -> Option<Vec<Target>> {
        None
    }

    fn deletion_policy(&self, _private: &Self::Private) -> DeletionPolicy {
        DeletionPolicy::default()
    }

    /// Reads the local files that the configuration, `self`, names. It comes before each plan.
    async fn load(&mut self, _: &mut Diagnostics) {}

    /// Refuses a configuration, `self`, that is valid in itself but would do harm after `prior`.
    fn validate_change(&self, _prior: &Self, _: &mut Diagnostics) {}

    /// Plans from the configuration, `self`, and names the attributes that force a replacement.
    fn plan(&self, prior: Option<(&Self, &Self::Private)>) -> (Self, Vec<&'static str>);

    /// Checks a planned create or update, `self`, and may fill in unknown values. Never writes.
    ///
    /// `private` goes to the apply, and for a replacement to its destroy as well.
    async fn check_plan(&mut self, _: &Planning<'_, Self>, _private: &mut Self::Private, _: &mut Diagnostics) {}

    /// Says what a planned destroy keeps, and what goes with it. Never writes.
    async fn check_destroy(&self, _successor: Option<&Self>, _: Call<'_, Self>) {}

    /// `None` only on proof that the object is gone.
    async fn read(&self, call: Call<'_, Self>) -> Result<Option<Self>, Failure>;

    /// `self` is the plan. A state returned beside an error is saved as tainted.
    async fn create(self, config: &Self, call: Call<'_, Self>) -> Option<Self>;

    /// `self` is the plan. On failure the prior state is kept.
    async fn update(self, prior: &Self, config: &Self, call: Call<'_, Self>) -> Option<Self>;

    /// Fails unless the plan `self` can be created now, just before `prior` is destroyed for it. It has no write-only
    /// values, and what was not known in the plan is still unknown.
    async fn check_replacement(&self, _prior: &Self, _: Call<'_, Self>) -> Option<()> {
        Some(())
    }

    /// `successor` is the plan of its replacement. On failure the state is kept.
    async fn destroy(&self, successor: Option<&Self>, call: Call<'_, Self>) -> Option<()>;

    async fn import(provider: &ConfiguredProvider, diags: &mut Diagnostics, id: &str) -> Option<(Self, Self::Private)>;
}
