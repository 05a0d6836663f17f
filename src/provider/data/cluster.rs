use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::{AttributeType, Block};
use tf_provider::value::Value;

use crate::plugin::Report;
use crate::provider::input::{Check, Number, Text, TextMap, Texts, known, non_empty, text, text_map, texts};
use crate::provider::lookup::Lookup;
use crate::provider::report::Explain;
use crate::provider::run::Run;
use crate::provider::schema::{self, BOOL, NUMBER, STRING, computed, defaulted, list_of, map_of, members};
use crate::rancher::management::FleetStatus;
use crate::rancher::{Kind, Optional};
use crate::readiness::{Budget, Failure, Waiter};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterData {
    cluster_id: Text,
    name: Text,
    id: Text,
    display_name: Text,
    labels: TextMap,
    kubernetes_version: Text,
    rancher_version: Text,
    api_versions: Texts,
    ready_nodes: Number,
    fleet: Value<Fleet>,
    default_project_id: Text,
    system_project_id: Text,
    project_ids: TextMap,
}

#[derive(Serialize, Deserialize)]
struct Fleet {
    agent_last_seen: Option<String>,
    ready: bool,
    state: Option<String>,
    ready_bundles: i64,
    desired_bundles: i64,
}

impl From<FleetStatus> for Fleet {
    fn from(status: FleetStatus) -> Self {
        Self {
            ready: status.agent.last_seen.is_some() && status.conditions.is("Ready", "True"),
            agent_last_seen: status.agent.last_seen,
            state: Some(status.display.state).filter(|state| !state.is_empty()),
            ready_bundles: status.summary.ready,
            desired_bundles: status.summary.desired_ready,
        }
    }
}

async fn id_of(run: &Run, diags: &mut Diagnostics, name: &str) -> Option<String> {
    let waiter = Waiter::on_server(&run.server, format!("lookup of cluster {name}"), Budget::of_provider(&run.server));
    let search = || async { Ok(run.server.client.cluster_ids_named(name).await?) };
    let ids = match waiter.until("the list of clusters", search).await {
        Err(Failure::TokenRefused(reply)) => Err(Failure::MayNotListClusters(reply)),
        found => found,
    };
    let ids = ids.explain(diags)?;
    let detail = match ids.as_slice() {
        [id] => return Some(id.clone()),
        [] => format!("The token sees no cluster with the display name or provisioning name {name:?}."),
        _ => format!("Several clusters are called {name:?}: {}. Use `cluster_id`.", ids.join(", ")),
    };
    diags.fail("name", "Unknown cluster", detail);
    None
}

#[async_trait]
impl Lookup for ClusterData {
    fn block() -> Block {
        let fleet = members([
            computed("agent_last_seen", STRING, "When Fleet's agent last checked in; null if it never has."),
            computed("ready", BOOL, "The agent has checked in and all bundles are ready."),
            computed("state", STRING, "What Fleet says is amiss, such as `WaitCheckIn`; null when nothing is."),
            computed("ready_bundles", NUMBER, "Bundles that are ready."),
            computed("desired_bundles", NUMBER, "Bundles that should be."),
        ]);
        let fields = [
            defaulted("cluster_id", STRING, "The cluster's id. Give this or `name`."),
            schema::optional(
                "name",
                STRING,
                "The display name, or the provisioning name: `NAME` in `fleet-default`, or `WORKSPACE/NAME`. A \
                 token that is scoped to a cluster must use `cluster_id` instead.",
            ),
            computed("id", STRING, "The cluster's id."),
            computed("display_name", STRING, "The name that Rancher shows."),
            computed("labels", map_of(STRING), "The cluster's labels."),
            computed("kubernetes_version", STRING, "The version that the cluster's API server reports."),
            computed("rancher_version", STRING, "The server's version; null if the token cannot find out."),
            computed("api_versions", list_of(STRING), "Every `GROUP/VERSION` that the cluster serves."),
            computed("ready_nodes", NUMBER, "The number of ready Node objects; null if the token may not list them."),
            computed(
                "fleet",
                AttributeType::AttributeSingle(fleet),
                "Fleet's view; null if Fleet does not know the cluster or the token may not see it.",
            ),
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
            computed("project_ids", map_of(STRING), "The ids of the projects that the token can see, by name."),
        ];
        schema::block("A cluster, read once its agent serves.", fields, vec![])
    }

    fn validate(&self, diags: &mut Diagnostics) {
        let undecided = self.cluster_id.is_unknown() || self.name.is_unknown();
        if !undecided && text(&self.cluster_id).is_some() == text(&self.name).is_some() {
            diags.refuse("cluster_id", "set exactly one of `cluster_id` and `name`");
        }
    }

    async fn read(self, run: &Run, diags: &mut Diagnostics) -> Option<Self> {
        let id = match text(&self.cluster_id) {
            Some(id) => id.to_owned(),
            None => id_of(run, diags, text(&self.name)?).await?,
        };
        let waiter = run.lookup(&id, format!("lookup of cluster {id}"));
        let (api, facts) = (waiter.api(), waiter.facts().await.explain(diags)?);
        let look = || async {
            let nodes = async { api.ready_nodes().await.unless(&[Kind::Forbidden]) };
            let fleet = async { api.client.fleet_status(&facts.cluster).await.if_permitted() };
            Ok(tokio::try_join!(api.kubernetes_version(), api.api_versions(), nodes, fleet)?)
        };
        let (version, api_versions, nodes, fleet) = waiter.until("the cluster's details", look).await.explain(diags)?;
        Some(Self {
            cluster_id: known(&id),
            name: self.name,
            id: known(&id),
            display_name: known(&facts.cluster.name),
            labels: text_map(facts.cluster.labels.clone()),
            kubernetes_version: known(&version),
            rancher_version: non_empty(&facts.settings.version.text),
            api_versions: texts(api_versions),
            ready_nodes: nodes.map(|count| count as f64).into(),
            fleet: fleet.flatten().map(Fleet::from).into(),
            default_project_id: facts.projects.default.clone().into(),
            system_project_id: facts.projects.system.clone().into(),
            project_ids: text_map(facts.projects.by_name.clone()),
        })
    }
}
