//! Serves the CLI's calls for a [`Managed`] resource: what every plan, apply and refresh has in common.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tf_provider::schema::Schema;
use tf_provider::{AttributePath, Diagnostics};

use super::managed::{Managed, Planning, Replacement};
use super::report::{self, Explain};
use super::run::{Context, Run};
use super::succession::Successor;
use super::upgrade;
use crate::objects::ownership::held::Disposal;
use crate::objects::ownership::{Notice, Relation};
use crate::plugin::{AnyResource, Change, Names, Report, Stored, codec, headline};
use crate::readiness::{Failure, Obstacle};

/// The part of a [`Planning`] that differs between calls.
struct PlannedChange<'a, M> {
    config: &'a M,
    prior: Option<&'a M>,
    replacement: Option<Replacement>,
}

/// A resource's private state, with what one call of a plan passes to the next or to the apply.
#[derive(Default, Serialize, Deserialize)]
struct Private<Own> {
    #[serde(flatten)]
    own: Own,
    /// For a destroy, or for the destroy half of a replacement, which gets the private state of the other half's plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    successor: Option<Successor>,
    /// For the second call of a replacement's plan, in which the CLI has it planned as a create.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replacement: Option<Replacement>,
}

impl<Own> From<Own> for Private<Own> {
    fn from(own: Own) -> Self {
        Self { own, successor: None, replacement: None }
    }
}

/// The decoded inputs of a plan or an apply. Either state is absent for a create or a destroy.
struct Inputs<M: Managed> {
    prior: Option<M>,
    next: Option<M>,
    config: Option<M>,
    private: Private<M::Private>,
}

impl<M: Managed> Inputs<M> {
    fn decode(diags: &mut Diagnostics, change: &Change) -> Option<Self> {
        Some(Self {
            prior: codec::unpack(diags, &change.prior)?,
            next: codec::unpack(diags, &change.next)?,
            config: codec::unpack(diags, &change.config)?,
            private: codec::private(diags, &change.private)?,
        })
    }
}

/// Every state that leaves the provider passes through here.
fn store<M: Managed>(
    diags: &mut Diagnostics,
    state: Option<M>,
    private: impl Into<Private<M::Private>>,
) -> Option<Stored> {
    codec::store(diags, &state.map(M::without_write_only), &private.into())
}

pub struct AsResource<M>(Arc<Context>, PhantomData<M>);

impl<M: Managed> AsResource<M> {
    pub fn new(context: &Arc<Context>) -> Self {
        Self(context.clone(), PhantomData)
    }

    async fn check_plan(
        &self,
        diags: &mut Diagnostics,
        planned: &mut M,
        change: PlannedChange<'_, M>,
        own: &mut M::Private,
    ) {
        if let Some(run) = self.0.get() {
            let (succession, PlannedChange { config, prior, replacement }) = (&self.0.succession, change);
            let _call = succession.call();
            planned.check_plan(&Planning { run: &run, succession, config, prior, replacement }, own, diags).await;
        }
    }

    async fn check_destroy(&self, diags: &mut Diagnostics, prior: &M, own: &M::Private) {
        if let Some(run) = self.0.get().filter(|_| !self.0.succession.is_applying()) {
            prior.check_destroy(&run, own, diags).await;
        }
    }

    async fn plan_create(
        &self,
        diags: &mut Diagnostics,
        config: M,
        mut private: Private<M::Private>,
    ) -> Option<Stored> {
        let (mut planned, _) = config.plan(None);
        let replacement = private.replacement.take();
        if replacement.is_none() {
            M::settle_objects(&self.0.succession, None, Some(&config), &mut private.own, diags).await;
        }
        if replacement != Some(Replacement::Checked) {
            config.target(None).into_iter().for_each(|target| self.0.succession.will_create(diags, target, None));
        }
        let change = PlannedChange { config: &config, prior: None, replacement };
        self.check_plan(diags, &mut planned, change, &mut private.own).await;
        store(diags, Some(planned), private)
    }

    async fn plan_update(
        &self,
        diags: &mut Diagnostics,
        prior: M,
        config: M,
        own: M::Private,
    ) -> Option<(Stored, Vec<AttributePath>)> {
        let (mut planned, mut replace) = config.plan(Some((&prior, &own)));
        let (target, mut private) = (prior.target(Some(&own)), Private::from(own));
        replace
            .extend(M::settle_objects(&self.0.succession, Some(&prior), Some(&config), &mut private.own, diags).await);
        if replace.is_empty() {
            target.into_iter().for_each(|target| self.0.succession.will_keep(diags, target));
            let change = PlannedChange { config: &config, prior: Some(&prior), replacement: None };
            self.check_plan(diags, &mut planned, change, &mut private.own).await;
            private.replacement = Some(Replacement::Forced);
        } else {
            // Both halves are checked here, because the CLIs drop the warnings of the second call.
            let ticket = target.map(|target| self.0.succession.will_destroy(diags, target));
            config.target(None).into_iter().for_each(|target| self.0.succession.will_create(diags, target, ticket));
            let change = PlannedChange { config: &config, prior: None, replacement: Some(Replacement::Requested) };
            self.check_plan(diags, &mut config.plan(None).0, change, &mut private.own).await;
            private.replacement = Some(Replacement::Checked);
            if let Some(ticket) = ticket {
                private.successor = self.0.succession.settle(ticket).await;
            }
            if private.successor.is_none() {
                self.check_destroy(diags, &prior, &private.own).await;
            }
        }
        Some((store(diags, Some(planned), private)?, replace.into_iter().map(AttributePath::new).collect()))
    }

    async fn plan_destroy(&self, diags: &mut Diagnostics, prior: Option<M>, mut own: M::Private) -> Option<Stored> {
        M::settle_objects(&self.0.succession, prior.as_ref(), None, &mut own, diags).await;
        let successor = match prior.as_ref().and_then(|prior| prior.target(Some(&own))) {
            Some(target) => self.0.succession.settle(self.0.succession.will_destroy(diags, target)).await,
            None => None,
        };
        if let Some(prior) = prior.filter(|_| successor.is_none()) {
            self.check_destroy(diags, &prior, &own).await;
        }
        store::<M>(diags, None, Private { successor, ..Private::from(own) })
    }

    async fn destroy(run: &Run, diags: &mut Diagnostics, prior: M, private: Private<M::Private>) -> Option<Stored> {
        let Private { mut own, successor, .. } = private;
        let destroyed = match successor {
            None => prior.destroy(run, diags, &mut own, Disposal::Delete).await,
            Some(Successor::Other | Successor::Sharer) => prior.destroy(run, diags, &mut own, Disposal::HandOver).await,
            // The id on the object is the importer's too, so it stays.
            Some(Successor::Importer) => {
                let left = prior.target(Some(&own)).map(|target| Notice::left(target.subject, Relation::Only));
                report::warn(diags, left);
                Some(())
            }
        };
        match destroyed {
            Some(()) => store::<M>(diags, None, M::Private::default()),
            None if diags.errors.is_empty() => None,
            None => store(diags, Some(prior), own),
        }
    }
}

#[async_trait]
impl<M: Managed> AnyResource for AsResource<M> {
    fn schema(&self, _: &mut Diagnostics) -> Option<Schema> {
        Some(Schema { version: upgrade::version(M::UPGRADES), block: M::block() })
    }

    fn write_only(&self) -> Names {
        M::names_where(|declaration| declaration.is_write_only)
    }

    fn estimated(&self) -> Names {
        M::names_where(|declaration| declaration.is_estimated)
    }

    fn upgrade(&self, diags: &mut Diagnostics, version: i64, json: &[u8]) -> Option<Stored> {
        let json = upgrade::apply(diags, M::UPGRADES, version, json)?;
        let state: Option<M> = codec::from_json(diags, &json)?;
        if let Some(target) = state.as_ref().and_then(|state| state.target(Some(&M::Private::default()))) {
            self.0.succession.note_in_state(target);
        }
        store(diags, state, M::Private::default())
    }

    fn moved(&self, diags: &mut Diagnostics, source_type: &str, json: &[u8]) -> Option<Stored> {
        // The CLIs spell the source provider's address differently, so only the type is matched.
        if !M::MOVES_FROM.contains(&source_type) {
            let accepted =
                if M::MOVES_FROM.is_empty() { "no other type".to_owned() } else { M::MOVES_FROM.join(" or ") };
            let detail = format!("This resource takes state from {accepted}, not {source_type}.");
            diags.fail(headline!("Unsupported move"), detail);
            return None;
        }
        let (state, private) = M::from_other_type(diags, source_type, json)?;
        store(diags, Some(state), private)
    }

    async fn validate(&self, diags: &mut Diagnostics, config: &[u8], write_only_allowed: bool) -> Option<()> {
        if !write_only_allowed {
            for name in codec::set_among(diags, config, self.write_only())? {
                let detail = format!("`{name}` needs Terraform or OpenTofu 1.11 or later.");
                diags.fail(headline!("Write-only arguments are not supported").on(name), detail);
            }
        }
        codec::unpack::<Option<M>>(diags, config)?.iter().for_each(|config| config.validate(diags));
        Some(())
    }

    async fn import(&self, diags: &mut Diagnostics, id: String) -> Option<Stored> {
        let (run, _call) = (self.0.require(diags)?, self.0.succession.call());
        let (state, private) = M::import(&run, diags, id.trim()).await?;
        store(diags, Some(state), private)
    }

    async fn read(&self, diags: &mut Diagnostics, stored: &Stored) -> Option<Stored> {
        let _call = self.0.succession.refresh();
        let state: Option<M> = codec::unpack(diags, &stored.state)?;
        let private = codec::private::<Private<M::Private>>(diags, &stored.private)?.own;
        let (Some(run), Some(prior)) = (self.0.get(), &state) else { return store(diags, state, private) };
        let mut refreshed = private.clone();
        match prior.read(&run, diags, &mut refreshed).await {
            Ok(read) => store(diags, read, refreshed),
            Err(Failure::UnknownCluster(_)) => store::<M>(diags, None, private),
            Err(Failure::TimedOut(report)) => {
                let advice = match report.obstacle {
                    Obstacle::Cluster => {
                        "\n\nIf the cluster no longer exists but this token cannot see that, remove the resource with \
                         `state rm`."
                    }
                    Obstacle::Rights | Obstacle::Other => "",
                };
                if run.strict_refresh {
                    diags.fail(headline!("Could not refresh"), format!("{report}{advice}\n\n`strict_refresh` is set."));
                } else {
                    diags.warn(headline!("Could not refresh; the state is kept"), format!("{report}{advice}"));
                }
                store(diags, state, private)
            }
            Err(failure) => Err(failure).explain(diags),
        }
    }

    async fn plan(&self, diags: &mut Diagnostics, change: &Change) -> Option<(Stored, Vec<AttributePath>)> {
        let Inputs::<M> { prior, next, config, private } = Inputs::decode(diags, change)?;
        let stored = match (prior, next) {
            (prior, None) => self.plan_destroy(diags, prior, private.own).await?,
            (None, Some(_)) => self.plan_create(diags, config?, private).await?,
            (Some(prior), Some(_)) => return self.plan_update(diags, prior, config?, private.own).await,
        };
        Some((stored, Vec::new()))
    }

    async fn apply(&self, diags: &mut Diagnostics, change: &Change) -> Option<Stored> {
        self.0.succession.begin_apply();
        let Inputs::<M> { prior, next, config, private } = Inputs::decode(diags, change)?;
        let run = self.0.require(diags)?;
        match (prior, next) {
            (prior, None) => Self::destroy(&run, diags, prior?, private).await,
            (None, Some(planned)) => {
                let (state, private) = planned.create(&run, diags, &config?).await?;
                store(diags, Some(state), private)
            }
            (Some(prior), Some(planned)) => {
                let mut private = private.own;
                match planned.update(&run, diags, &prior, &config?, &mut private).await {
                    None if diags.errors.is_empty() => None,
                    // Returning the plan after a failure would record the change as done.
                    updated => store(diags, updated.or(Some(prior)), private),
                }
            }
        }
    }
}
