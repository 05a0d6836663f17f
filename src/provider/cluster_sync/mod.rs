//! `rancherapps_cluster_sync`.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::Block;
use tf_provider::value::Value::{self, Unknown};

use super::input::{Check, Flag, Number, Text, Texts, default_to, fill, is_on, known, string, unless_errors};
use super::managed::Managed;
use super::report::{self, Explain};
use super::run::Run;
use super::schema::{self, BOOL, NUMBER, STRING, cluster_id, computed, defaulted, list_of, optional};
use super::timeouts::{self, Budgets, Timeouts};
use super::wait_for::{self, WaitFor};
use crate::objects::ownership::held::Disposal;
use crate::rancher::{Kind, Optional};
use crate::readiness::sync::Goal;
use crate::readiness::{Budget, Failure, Waiter};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterSync {
    cluster_id: Text,
    state_confirm: Number,
    wait_catalogs: Flag,
    node_pool_ids: Texts,
    wait_fleet_agent: Flag,
    min_ready_nodes: Number,
    wait_for: Value<WaitFor>,
    timeouts: Value<Timeouts>,

    id: Text,
    synced: Flag,
    default_project_id: Text,
    system_project_id: Text,
    kubernetes_version: Text,
    ready_nodes: Number,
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
        let look = || async {
            let nodes = async { api.ready_nodes().await.unless(&[Kind::Forbidden]) };
            Ok(tokio::try_join!(api.kubernetes_version(), nodes, api.client.projects(api.id))?)
        };
        let (version, nodes, projects) = waiter.until("the cluster's details", look).await?;
        Ok(Self {
            synced: Value::Value(true),
            default_project_id: projects.default.into(),
            system_project_id: projects.system.into(),
            kubernetes_version: known(&version),
            ready_nodes: nodes.map(|count| count as f64).into(),
            ..self.clone()
        })
    }

    async fn pass(mut self, run: &Run, diags: &mut Diagnostics, budget: fn(Budgets) -> Budget) -> Option<Self> {
        let (goal, budgets) = self.goal(diags)?;
        let waiter = Waiter::new(&run.server, &string(&self.cluster_id), self.subject(), budget(budgets));
        goal.wait(&waiter).await.explain(diags)?;
        report::warn(diags, waiter.take_warnings());
        let seen = self.observed(&waiter).await.explain(diags)?;
        fill(&mut self.default_project_id, seen.default_project_id.clone());
        fill(&mut self.system_project_id, seen.system_project_id.clone());
        Some(Self { default_project_id: self.default_project_id, system_project_id: self.system_project_id, ..seen })
    }
}

#[async_trait]
impl Managed for ClusterSync {
    type Private = ();

    fn block() -> Block {
        let fields = [
            cluster_id(),
            defaulted("state_confirm", NUMBER, "How many checks in a row, 5 seconds apart, must pass. Default `1`."),
            defaulted(
                "wait_catalogs",
                BOOL,
                "Also wait until every catalog in the cluster is indexed. Default `false`.",
            ),
            optional("node_pool_ids", list_of(STRING), "Only orders this resource after those node pools."),
            defaulted("wait_fleet_agent", BOOL, "Also wait until Fleet's agent has checked in. Default `false`."),
            defaulted("min_ready_nodes", NUMBER, "Also wait for this many ready Node objects. Default `0`."),
            computed(
                "id",
                STRING,
                "The same as `cluster_id`, and known in the plan, so that replacing a sync replaces nothing else.",
            ),
            computed("synced", BOOL, "True once the cluster has passed."),
            computed(
                "default_project_id",
                STRING,
                "The Default project as `CLUSTER:PROJECT`; null if the token cannot see it.",
            ),
            computed(
                "system_project_id",
                STRING,
                "The System project as `CLUSTER:PROJECT`; null if the token cannot see it.",
            ),
            computed("kubernetes_version", STRING, "The version that the cluster's API server reports."),
            computed("ready_nodes", NUMBER, "The number of ready nodes; null if the token may not list them."),
        ];
        let text = "A gate for other providers' resources, which passes only when the cluster's agent really serves. \
             This provider's own resources do not need it.";
        schema::block(text, fields, vec![timeouts::block(), wait_for::block()])
    }

    fn validate(&self, diags: &mut Diagnostics) {
        self.goal(diags);
    }

    fn plan(&self, prior: Option<(&Self, &())>) -> (Self, Vec<&'static str>) {
        let mut next = Self { id: self.cluster_id.clone(), ..self.clone() };
        default_to(&mut next.state_confirm, 1.0);
        default_to(&mut next.min_ready_nodes, 0.0);
        default_to(&mut next.wait_catalogs, false);
        default_to(&mut next.wait_fleet_agent, false);
        (next.synced, next.kubernetes_version, next.ready_nodes) = (Unknown, Unknown, Unknown);
        let Some((prior, ())) = prior else {
            return (Self { default_project_id: Unknown, system_project_id: Unknown, ..next }, Vec::new());
        };
        next.default_project_id = prior.default_project_id.clone();
        next.system_project_id = prior.system_project_id.clone();
        let kubernetes_version = prior.kubernetes_version.clone();
        let at_rest = Self { synced: prior.synced, kubernetes_version, ready_nodes: prior.ready_nodes, ..next.clone() };
        let same_goal = Self { timeouts: prior.timeouts.clone(), ..at_rest.clone() } == *prior;
        (
            if same_goal { at_rest } else { next },
            Vec::from_iter((self.cluster_id != prior.cluster_id).then_some("cluster_id")),
        )
    }

    async fn read(&self, run: &Run, _: &mut Diagnostics, (): &mut ()) -> Result<Option<Self>, Failure> {
        self.observed(&Waiter::for_refresh(&run.server, &string(&self.cluster_id), self.subject())).await.map(Some)
    }

    async fn create(self, run: &Run, diags: &mut Diagnostics, _: &Self) -> Option<(Self, ())> {
        Some((self.pass(run, diags, |budgets| budgets.create).await?, ()))
    }

    async fn update(self, run: &Run, diags: &mut Diagnostics, _: &Self, _: &Self, (): &mut ()) -> Option<Self> {
        if self.synced.is_unknown() { self.pass(run, diags, |budgets| budgets.update).await } else { Some(self) }
    }

    async fn destroy(&self, _: &Run, _: &mut Diagnostics, (): &mut (), _: Disposal) -> Option<()> {
        Some(())
    }

    async fn import(run: &Run, diags: &mut Diagnostics, id: &str) -> Option<(Self, ())> {
        let (sync, _) = Self { cluster_id: known(id), ..Self::default() }.plan(None);
        Some((sync.observed(&run.lookup(id, sync.subject())).await.explain(diags)?, ()))
    }
}
