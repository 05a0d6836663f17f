//! Serves the CLI's calls for a [`Resource`] resource: what every plan, apply and refresh has in common.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tf_provider::schema::Block;
use tf_provider::{AttributePath, Diagnostics};

use super::configured::{ConfiguredProvider, Phase, ProviderState};
use super::input::unless_errors;
use super::renames::{self, Entry};
use super::report::Explain;
use super::resource::{Call, Planning, Replacement, Resource};
use super::server_record::ServerRecord;
use crate::kube::guard::DeletionPolicy;
use crate::plugin::{AnyResource, Names, PackedState, Report, ResourceChange, codec, headline};
use crate::shared::lock;
use crate::wait::{Failure, Obstacle};

/// A resource's private state, with what one call of a plan passes to the next or to the apply.
#[derive(Default, Serialize, Deserialize)]
struct Private<Own> {
    #[serde(flatten)]
    own: Own,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    server: Option<ServerRecord>,
    /// The create has failed, and no update has succeeded since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_tainted: bool,
    /// From a planned create to the destroy that may come before it: the plan, in msgpack and base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next_state: Option<String>,
    /// For the second call of a replacement's plan, in which the CLI has it planned as a create.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replacement: Option<Replacement>,
}

impl<Own> From<Own> for Private<Own> {
    fn from(own: Own) -> Self {
        Self { own, server: None, is_tainted: false, next_state: None, replacement: None }
    }
}

impl<Own> Private<Own> {
    /// Without what only a plan passes on.
    fn lasting(self) -> Self {
        Self { next_state: None, replacement: None, ..self }
    }

    async fn check_server(&self, provider: &ConfiguredProvider, state: &impl Resource) -> Result<(), Failure> {
        let Some(server) = &self.server else { return Ok(()) };
        server.check(provider, state.cluster()).await
    }

    async fn record_server(&mut self, provider: &ConfiguredProvider, state: &impl Resource) {
        self.server = ServerRecord::read(provider, state.cluster()).await.or(self.server.take());
    }
}

/// The decoded inputs of a plan or an apply. Either state is absent for a create or a destroy.
struct Inputs<M: Resource> {
    prior: Option<M>,
    next: Option<M>,
    config: Option<M>,
    private: Private<M::Private>,
}

impl<M: Resource> Inputs<M> {
    fn decode(diags: &mut Diagnostics, change: &ResourceChange) -> Option<Self> {
        Some(Self {
            prior: codec::unpack(diags, &change.prior)?,
            next: codec::unpack(diags, &change.next)?,
            config: codec::unpack(diags, &change.config)?,
            private: codec::private(diags, &change.private)?,
        })
    }
}

/// Every state that leaves the provider passes through here.
fn store<M: Resource>(
    diags: &mut Diagnostics,
    state: Option<M>,
    private: impl Into<Private<M::Private>>,
) -> Option<PackedState> {
    codec::store(diags, &state.map(M::without_write_only), &private.into())
}

struct AsResource<M>(Arc<ProviderState>, PhantomData<M>);

pub fn serve_resource<M: Resource>(context: &Arc<ProviderState>) -> (&'static str, Box<dyn AnyResource>) {
    (M::TYPE_NAME, Box::new(AsResource::<M>(context.clone(), PhantomData)))
}

impl<M: Resource> AsResource<M> {
    fn phase(&self) -> Phase {
        *lock(&self.0.phase)
    }

    /// The CLI plans again during an apply, when it is too late to refuse a rename.
    fn enter(&self, diags: &mut Diagnostics, entry: Entry) {
        if !self.phase().is_applying {
            renames::report(diags, M::TYPE_NAME, &self.0.renames.enter(entry));
        }
    }

    fn planning<'a>(
        &'a self,
        provider: &'a ConfiguredProvider,
        config: &'a M,
        replacement: Option<Replacement>,
    ) -> Planning<'a, M> {
        Planning { provider, phase: self.phase(), renames: &self.0.renames, config, prior: None, replacement }
    }

    /// `None` if the plan has failed already, or the provider's configuration is not known.
    fn for_checks(&self, diags: &Diagnostics) -> Option<Arc<ConfiguredProvider>> {
        self.0.get().filter(|_| diags.errors.is_empty())
    }

    async fn check_destroy(&self, diags: &mut Diagnostics, prior: &M, successor: Option<&M>, own: &mut M::Private) {
        if let Some(provider) = self.for_checks(diags).filter(|_| !self.phase().is_applying) {
            let prior = to_destroy(prior, successor, own);
            prior.check_destroy(successor, Call { provider: &provider, diags, private: own }).await;
        }
    }

    async fn plan_create(
        &self,
        diags: &mut Diagnostics,
        config: M,
        mut private: Private<M::Private>,
    ) -> Option<PackedState> {
        let (mut planned, _) = config.plan(None);
        let replacement = private.replacement.take();
        if replacement.is_none() {
            self.enter(diags, Entry { creates: planned.targets(None).unwrap_or_default(), ..Entry::default() });
        }
        if let Some(provider) = self.for_checks(diags) {
            planned.check_plan(&self.planning(&provider, &config, replacement), &mut private.own, diags).await;
        }
        // The create of a tainted resource looks like any other.
        let planned = planned.without_write_only();
        private.next_state = Some(BASE64_STANDARD.encode(codec::pack(diags, &planned)?));
        store(diags, Some(planned), private)
    }

    async fn plan_update(
        &self,
        diags: &mut Diagnostics,
        prior: M,
        config: M,
        mut private: Private<M::Private>,
    ) -> Option<(PackedState, Vec<AttributePath>)> {
        config.validate_change(&prior, diags);
        let own = &mut private.own;
        let (mut planned, replace) = config.plan(Some((&prior, own)));
        let held = prior.targets(Some(own)).unwrap_or_default();
        if replace.is_empty() {
            self.enter(diags, Entry::for_update(held, planned.targets(Some(own)), planned.deletion_policy(own)));
            if let Some(provider) = self.for_checks(diags) {
                let planning = Planning { prior: Some(&prior), ..self.planning(&provider, &config, None) };
                planned.check_plan(&planning, own, diags).await;
            }
            private.replacement = Some(Replacement::Forced);
        } else {
            // Both halves are checked here, because the CLIs drop the warnings of the second call.
            let (mut successor, _) = config.plan(None);
            let (creates, policy) = (successor.targets(None).unwrap_or_default(), prior.deletion_policy(own));
            self.enter(diags, Entry { gives_up: held, policy, creates, ..Entry::default() });
            if let Some(provider) = self.for_checks(diags) {
                successor
                    .check_plan(&self.planning(&provider, &config, Some(Replacement::Requested)), own, diags)
                    .await;
            }
            self.check_destroy(diags, &prior, Some(&successor), own).await;
            private.replacement = Some(Replacement::Checked);
        }
        Some((store(diags, Some(planned), private)?, replace.into_iter().map(AttributePath::new).collect()))
    }

    async fn plan_destroy(
        &self,
        diags: &mut Diagnostics,
        prior: Option<M>,
        mut private: Private<M::Private>,
    ) -> Option<PackedState> {
        if let Some(prior) = prior {
            let (gives_up, policy) =
                (prior.targets(Some(&private.own)).unwrap_or_default(), prior.deletion_policy(&private.own));
            self.enter(diags, Entry { gives_up, policy, is_tainted: private.is_tainted, ..Entry::default() });
            self.check_destroy(diags, &prior, None, &mut private.own).await;
        }
        store::<M>(diags, None, private.lasting())
    }

    async fn destroy(
        provider: &ConfiguredProvider,
        diags: &mut Diagnostics,
        prior: &M,
        private: &mut Private<M::Private>,
    ) -> Option<()> {
        private.check_server(provider, prior).await.explain(diags)?;
        let packed = private.next_state.as_ref().and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
        let successor: Option<M> = codec::unpack(diags, &packed)?;
        if let Some(successor) = &successor
            && successor.check_replacement(prior, Call { provider, diags, private: &mut private.own }).await.is_none()
        {
            for error in &mut diags.errors {
                // A destroy has no configuration to point at.
                error.attribute = AttributePath::root();
                error.detail += "\n\nThe provider found this before it destroyed anything for the replacement. So nothing was deleted.";
            }
            return None;
        }
        let prior = to_destroy(prior, successor.as_ref(), &private.own);
        prior.destroy(successor.as_ref(), Call { provider, diags, private: &mut private.own }).await
    }

    async fn refresh(
        provider: &ConfiguredProvider,
        diags: &mut Diagnostics,
        prior: &M,
        private: &mut Private<M::Private>,
    ) -> Result<Option<M>, Failure> {
        private.check_server(provider, prior).await?;
        let mut refreshed = private.own.clone();
        let state = prior.read(Call { provider, diags, private: &mut refreshed }).await?;
        private.own = refreshed;
        // A warning may be about a stranger's object, which says nothing about the server.
        if state.is_some() && (private.server.is_some() || diags.warnings.is_empty()) {
            private.record_server(provider, prior).await;
        }
        Ok(state)
    }
}

/// A replacement deletes data only if the configuration still allows that. A tainted state never gets a new policy.
fn to_destroy<M: Resource>(prior: &M, successor: Option<&M>, own: &M::Private) -> M {
    let deletes = |resource: &M| resource.deletion_policy(own) == DeletionPolicy::Delete;
    match successor {
        Some(successor) if deletes(prior) && !deletes(successor) => {
            prior.clone().with_values_of(&M::default(), &Names::from(["deletion_policy"]))
        }
        _ => prior.clone(),
    }
}

#[async_trait]
impl<M: Resource> AnyResource for AsResource<M> {
    fn schema(&self) -> Block {
        M::block()
    }

    fn write_only(&self) -> Names {
        M::names_where(|declaration| declaration.is_write_only)
    }

    fn estimated(&self) -> Names {
        M::names_where(|declaration| declaration.is_estimated)
    }

    fn upgrade(&self, diags: &mut Diagnostics, version: i64, json: &[u8]) -> Option<PackedState> {
        // Every release so far has only added attributes, and those read as null.
        if version != 0 {
            let detail = "This version of the rancherapps provider cannot read it. Upgrade the provider.";
            diags.fail(headline!("State is from a newer provider"), detail);
            return None;
        }
        let state: Option<M> = codec::from_json(diags, json)?;
        let targets = state.as_ref().and_then(|state| state.targets(Some(&M::Private::default())));
        self.0.renames.note_in_state(targets.unwrap_or_default());
        store(diags, state, M::Private::default())
    }

    fn moved(&self, diags: &mut Diagnostics, source_type: &str, json: &[u8]) -> Option<PackedState> {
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

    fn validate(&self, diags: &mut Diagnostics, config: &[u8], write_only_allowed: bool) -> Option<()> {
        if !write_only_allowed {
            for name in codec::set_among(diags, config, self.write_only())? {
                let detail = format!("`{name}` needs Terraform or OpenTofu 1.11 or later.");
                diags.fail(headline!("Write-only arguments are not supported").on(name), detail);
            }
        }
        codec::unpack::<Option<M>>(diags, config)?.iter().for_each(|config| config.validate(diags));
        Some(())
    }

    async fn import(&self, diags: &mut Diagnostics, id: String) -> Option<PackedState> {
        let provider = self.0.require(diags)?;
        let (state, own) = M::import(&provider, diags, id.trim()).await?;
        let mut private = Private::from(own);
        private.record_server(&provider, &state).await;
        store(diags, Some(state), private)
    }

    async fn read(&self, diags: &mut Diagnostics, stored: &PackedState) -> Option<PackedState> {
        lock(&self.0.phase).has_refreshed = true;
        let state: Option<M> = codec::unpack(diags, &stored.state)?;
        let mut private = codec::private::<Private<M::Private>>(diags, &stored.private)?.lasting();
        let (Some(provider), Some(prior)) = (self.0.get(), &state) else { return store(diags, state, private) };
        match Self::refresh(&provider, diags, prior, &mut private).await {
            Ok(read) => store(diags, read, private),
            Err(Failure::UnknownCluster(_)) => store::<M>(diags, None, private),
            Err(Failure::TimedOut(report)) => {
                let advice = match report.obstacle {
                    Obstacle::Cluster => {
                        "\n\nIf the cluster no longer exists but this token cannot see that, remove the resource with \
                         `state rm`."
                    }
                    Obstacle::Rights | Obstacle::Other => "",
                };
                if provider.strict_refresh {
                    diags.fail(headline!("Could not refresh"), format!("{report}{advice}\n\n`strict_refresh` is set."));
                } else {
                    diags.warn(headline!("Could not refresh; the state is kept"), format!("{report}{advice}"));
                }
                store(diags, state, private)
            }
            Err(failure) => Err(failure).explain(diags),
        }
    }

    async fn plan(
        &self,
        diags: &mut Diagnostics,
        change: &ResourceChange,
    ) -> Option<(PackedState, Vec<AttributePath>)> {
        let Inputs::<M> { prior, next, mut config, private } = Inputs::decode(diags, change)?;
        if let Some(config) = config.as_mut().filter(|_| next.is_some()) {
            config.load(diags).await;
            unless_errors(diags, ())?;
        }
        let stored = match (prior, next) {
            (prior, None) => self.plan_destroy(diags, prior, private).await?,
            (None, Some(_)) => self.plan_create(diags, config?, private).await?,
            (Some(prior), Some(_)) => return self.plan_update(diags, prior, config?, private.lasting()).await,
        };
        Some((stored, Vec::new()))
    }

    async fn apply(&self, diags: &mut Diagnostics, change: &ResourceChange) -> Option<PackedState> {
        lock(&self.0.phase).is_applying = true;
        let Inputs::<M> { prior, next, config, mut private } = Inputs::decode(diags, change)?;
        let provider = &self.0.require(diags)?;
        let state = match (prior, next) {
            (prior, None) => {
                let prior = prior?;
                match Self::destroy(provider, diags, &prior, &mut private).await {
                    Some(()) => return store::<M>(diags, None, M::Private::default()),
                    None => prior,
                }
            }
            (None, Some(planned)) => {
                private = Private::default();
                let state = planned.create(&config?, Call { provider, diags, private: &mut private.own }).await?;
                private.is_tainted = !diags.errors.is_empty();
                private.record_server(provider, &state).await;
                return store(diags, Some(state), private);
            }
            (Some(prior), Some(planned)) => {
                // Returning the plan after a failure would record the change as done. The policy is kept, or a
                // resource that cannot be updated could never be given the one that its destroy needs.
                let policy = Names::from(["deletion_policy"]);
                let with_policy = M::default().with_values_of(&planned, &policy);
                let updated = match private.check_server(provider, &prior).await.explain(diags) {
                    Some(()) => {
                        planned.update(&prior, &config?, Call { provider, diags, private: &mut private.own }).await
                    }
                    None => None,
                };
                match updated {
                    Some(state) if diags.errors.is_empty() => {
                        return store(diags, Some(state), Private { is_tainted: false, ..private.lasting() });
                    }
                    updated => updated.unwrap_or(prior).with_values_of(&with_policy, &policy),
                }
            }
        };
        // Without an error, the CLI would take the old state for the result.
        (!diags.errors.is_empty()).then(|| store(diags, Some(state), private.lasting()))?
    }
}
