//! What a resource implements. `resource` turns that into answers to the CLI.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::Block;

use super::run::Run;
use super::schema::Attributes;
use super::succession::{Succession, Target};
use super::upgrade::Upgrade;
use crate::objects::ownership::held::Disposal;
use crate::plugin::codec;
use crate::readiness::Failure;

/// What the checks of a planned create or update can see.
pub struct Planning<'a, M> {
    pub run: &'a Run,
    pub succession: &'a Succession,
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

/// A resource, implemented on its state. A method that returns `None` has reported why.
#[async_trait]
pub trait Managed: Attributes + Serialize + DeserializeOwned + Send + Sync {
    type Private: Serialize + DeserializeOwned + Default + Clone + Send + Sync;

    /// One entry for each version of this resource's state after the first. Adding an attribute needs none.
    const UPGRADES: &'static [Upgrade] = &[];
    /// Other providers' resource types that `moved` may name as the source.
    const MOVES_FROM: &'static [&'static str] = &[];

    fn block() -> Block;
    fn validate(&self, diags: &mut Diagnostics);

    /// Takes the state of one of `MOVES_FROM`. There is no network yet.
    fn from_other_type(diags: &mut Diagnostics, _source_type: &str, json: &[u8]) -> Option<(Self, Self::Private)> {
        codec::from_json(diags, json).map(Self::moved)
    }

    /// Adapts the state of a type whose attributes have the same names, already decoded by those.
    fn moved(self) -> (Self, Self::Private) {
        (self, Self::Private::default())
    }

    /// The object that this state stands for, or without `private` that this configuration asks for.
    fn target(&self, _private: Option<&Self::Private>) -> Option<Target> {
        None
    }

    /// Plans from the configuration, `self`, and names the attributes that force a replacement.
    fn plan(&self, prior: Option<(&Self, &Self::Private)>) -> (Self, Vec<&'static str>);

    /// For a resource with many objects, in place of [`Self::target`]: settles with the rest of the plan who takes
    /// those that it gives up. Names an attribute if that forces a replacement.
    async fn settle_objects(
        _: &Succession,
        _prior: Option<&Self>,
        _config: Option<&Self>,
        _private: &mut Self::Private,
        _: &mut Diagnostics,
    ) -> Option<&'static str> {
        None
    }

    /// Checks a planned create or update, `self`, and may fill in unknown values. Never writes.
    ///
    /// `private` goes to the apply, and for a replacement to its destroy as well.
    async fn check_plan(&mut self, _: &Planning<'_, Self>, _private: &mut Self::Private, _: &mut Diagnostics) {}

    /// Warns about what goes with a planned destroy. Never writes.
    async fn check_destroy(&self, _: &Run, _private: &Self::Private, _: &mut Diagnostics) {}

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

    /// On failure the state is kept, with `private` as it was left. A tainted resource has no private state.
    async fn destroy(
        &self,
        run: &Run,
        diags: &mut Diagnostics,
        private: &mut Self::Private,
        disposal: Disposal,
    ) -> Option<()>;

    async fn import(run: &Run, diags: &mut Diagnostics, id: &str) -> Option<(Self, Self::Private)>;
}
