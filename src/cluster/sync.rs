//! `rancherapps_cluster_sync`.

use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value::{self};

use super::goal::Goal;
use crate::rancher::{ErrorKind, Optional};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{Check, Flag, Number, Text, Texts, is_on, known, string, unless_errors};
use crate::terraform::report::{self, Explain};
use crate::terraform::resource::{Call, Resource};
use crate::terraform::schema::{self, Attributes, attributes, computed, optional};
use crate::terraform::timeouts::{self, Budgets, Timeouts};
use crate::terraform::wait_for::{self, WaitFor};
use crate::wait::{Failure, Purpose, Waiter};

attributes! {
    pub struct ClusterSync {
        cluster_id: Text = schema::cluster_id(),
        state_confirm: Number = optional("How many checks in a row must pass. They are 5 seconds apart.")
            .with_default(1.0),
        wait_catalogs: Flag = optional("Also wait until Rancher has the index of every catalog in the cluster.")
            .with_default(false),
        node_pool_ids: Texts = optional(
            "The ids of node pools. They only make Terraform create this resource after those pools.",
        ),
        wait_fleet_agent: Flag = optional("Also wait until the cluster's Fleet agent has checked in, and runs.")
            .with_default(false),
        min_ready_nodes: Number = optional("Also wait until this many nodes are ready.").with_default(0.0),
        wait_for: Value<WaitFor> = wait_for::block(),
        timeouts: Value<Timeouts> = timeouts::block(),
        id: Text = computed(
            "The same as `cluster_id`. It is known in the plan, so replacing this resource does not replace those \
             that use its id.",
        ),
        synced: Flag = computed("It is `true` once all checks have passed."),
        default_project_id: Text = schema::default_project_id(),
        system_project_id: Text = schema::system_project_id(),
        kubernetes_version: Text = schema::kubernetes_version(),
        ready_nodes: Number = schema::ready_nodes(),
    }
}

impl ClusterSync {
    fn goal(&self, diags: &mut Diagnostics) -> Option<(Goal, Budgets)> {
        diags.word("cluster_id", &self.cluster_id);
        let goal = Goal {
            confirmations: diags.whole("state_confirm", &self.state_confirm, 0).unwrap_or(1),
            catalogs: is_on(&self.wait_catalogs),
            fleet_agent: is_on(&self.wait_fleet_agent),
            ready_nodes: diags.whole("min_ready_nodes", &self.min_ready_nodes, 0).unwrap_or(0) as usize,
            prerequisites: wait_for::prerequisites(diags, &self.wait_for),
        };
        let budgets = timeouts::budgets(diags, &self.timeouts);
        unless_errors(diags, (goal, budgets))
    }

    fn subject(&self) -> String {
        format!("sync of cluster {}", string(&self.cluster_id))
    }

    /// `self` with its outputs as the cluster shows them.
    async fn observed(&self, waiter: &Waiter) -> Result<Self, Failure> {
        let api = waiter.api();
        let observe = || async {
            let nodes = async { api.ready_nodes().await.none_on(&[ErrorKind::Forbidden]) };
            Ok(tokio::try_join!(api.kubernetes_version(), nodes, api.client.projects(api.id))?)
        };
        let (version, nodes, projects) = waiter.until("the cluster's details", observe).await?;
        Ok(Self {
            synced: Value::Value(true),
            default_project_id: projects.default.into(),
            system_project_id: projects.system.into(),
            kubernetes_version: known(&version),
            ready_nodes: nodes.map(|count| count as f64).into(),
            ..self.clone()
        })
    }

    async fn pass(
        self,
        provider: &ConfiguredProvider,
        diags: &mut Diagnostics,
        purpose: fn(Budgets) -> Purpose,
    ) -> Option<Self> {
        let (goal, budgets) = self.goal(diags)?;
        let waiter = provider.waiter(&string(&self.cluster_id), self.subject(), purpose(budgets));
        goal.wait(&waiter).await.explain(diags)?;
        report::warn(diags, waiter.take_warnings());
        let seen = self.observed(&waiter).await.explain(diags)?;
        Some(self.with_unknowns_of(&seen))
    }
}

#[async_trait]
impl Resource for ClusterSync {
    type Private = ();

    const TYPE_NAME: &'static str = "rancherapps_cluster_sync";

    fn cluster(&self) -> &str {
        self.cluster_id.as_deref_option().unwrap_or_default()
    }
    const DESCRIPTION: &'static str = "Waits until a cluster answers through Rancher. Make the resources of other providers depend on it. This \
         provider's own resources do not need it, because they wait by themselves.";

    fn validate(&self, diags: &mut Diagnostics) {
        self.goal(diags);
    }

    fn plan(&self, prior: Option<(&Self, &())>) -> (Self, Vec<&'static str>) {
        let config = self.clone().with_defaults();
        let mut next = Self { id: self.cluster_id.clone(), ..config.clone().with_computed_unknown() };
        let Some((prior, ())) = prior else { return (next, Vec::new()) };
        next.default_project_id = prior.default_project_id.clone();
        next.system_project_id = prior.system_project_id.clone();
        let at_rest = Self { id: self.cluster_id.clone(), ..config.with_computed_of(prior) };
        let same_goal = Self { timeouts: prior.timeouts.clone(), ..at_rest.clone() } == *prior;
        (
            if same_goal { at_rest } else { next },
            Vec::from_iter((self.cluster_id != prior.cluster_id).then_some("cluster_id")),
        )
    }

    async fn read(&self, Call { provider, .. }: Call<'_, Self>) -> Result<Option<Self>, Failure> {
        self.observed(&provider.waiter(&string(&self.cluster_id), self.subject(), Purpose::Refresh)).await.map(Some)
    }

    async fn create(self, _: &Self, Call { provider, diags, .. }: Call<'_, Self>) -> Option<Self> {
        self.pass(provider, diags, |budgets| budgets.create).await
    }

    async fn update(self, _: &Self, _: &Self, Call { provider, diags, .. }: Call<'_, Self>) -> Option<Self> {
        if self.synced.is_unknown() { self.pass(provider, diags, |budgets| budgets.update).await } else { Some(self) }
    }

    async fn destroy(&self, _: Option<&Self>, _: Call<'_, Self>) -> Option<()> {
        Some(())
    }

    async fn import(provider: &ConfiguredProvider, diags: &mut Diagnostics, id: &str) -> Option<(Self, ())> {
        let (sync, _) = Self { cluster_id: known(id), ..Self::default() }.plan(None);
        Some((sync.observed(&provider.waiter(id, sync.subject(), Purpose::Lookup)).await.explain(diags)?, ()))
    }
}
