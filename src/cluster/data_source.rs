use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::list_data_source::listing_error;
use crate::plugin::{Report, headline};
use crate::rancher::management::FleetStatus;
use crate::rancher::{ErrorKind, Optional};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::data_source::DataSource;
use crate::terraform::input::{Check, Flag, Number, Text, TextMap, Texts, known, non_empty, text, text_map, texts};
use crate::terraform::report::Explain;
use crate::terraform::schema::{self, attributes, computed, optional, optional_computed};
use crate::wait::{Purpose, Scope};

attributes! {
    pub struct ClusterData {
        cluster_id: Text = optional_computed("The id of the cluster. Set either this or `name`."),
        name: Text = optional(
            "The display name of the cluster, or the name of its provisioning object. For a provisioning object \
             outside `fleet-default`, write `WORKSPACE/NAME`. With a token that is scoped to a cluster, use \
             `cluster_id` instead.",
        ),
        id: Text = computed("The id of the cluster."),
        display_name: Text = computed("The name that Rancher shows."),
        labels: TextMap = computed("The labels of the cluster."),
        kubernetes_version: Text = schema::kubernetes_version(),
        rancher_version: Text = computed("The version of Rancher. It is null if the token cannot read it."),
        api_versions: Texts = computed("Every `GROUP/VERSION` that the cluster serves."),
        ready_nodes: Number = schema::ready_nodes(),
        fleet: Value<Fleet> = computed(
            "The status of the cluster in Fleet. It is null if Fleet does not know the cluster, or the token may not \
             read it.",
        ),
        default_project_id: Text = schema::default_project_id(),
        system_project_id: Text = schema::system_project_id(),
        project_ids: TextMap = computed("The ids of the projects that the token can see, by project name."),
    }
}

attributes! {
    struct Fleet {
        agent_last_seen: Text = computed("When the Fleet agent last checked in. It is null if the agent never has."),
        ready: Flag = computed("Whether the agent has checked in and all bundles are ready."),
        state: Text = computed("The problem that Fleet reports, such as `WaitCheckIn`. It is null if there is none."),
        ready_bundles: Number = computed("The number of bundles that are ready."),
        desired_bundles: Number = computed("The number of bundles that Fleet deploys to the cluster."),
    }
}

impl From<FleetStatus> for Fleet {
    fn from(status: FleetStatus) -> Self {
        Self {
            ready: (status.agent.last_seen.is_some() && status.conditions.is("Ready", "True")).into(),
            agent_last_seen: status.agent.last_seen.into(),
            state: non_empty(&status.display.state),
            ready_bundles: Value::Value(status.summary.ready as f64),
            desired_bundles: Value::Value(status.summary.desired_ready as f64),
        }
    }
}

async fn id_of(provider: &ConfiguredProvider, diags: &mut Diagnostics, name: &str) -> Option<String> {
    let waiter = provider.waiter(Scope::Rancher, format!("lookup of cluster {name}"), Purpose::Lookup);
    let ids = waiter
        .ask("the list of clusters", || provider.server.client.cluster_ids_named(name))
        .await
        .map_err(listing_error)
        .explain(diags)?;
    let detail = match ids.as_slice() {
        [id] => return Some(id.clone()),
        [] => format!("The token sees no cluster with the display name or provisioning name {name:?}."),
        _ => format!("Several clusters are called {name:?}: {}. Use `cluster_id`.", ids.join(", ")),
    };
    diags.fail(headline!("Unknown cluster").on("name"), detail);
    None
}

#[async_trait]
impl DataSource for ClusterData {
    const TYPE_NAME: &'static str = "rancherapps_cluster";
    const DESCRIPTION: &'static str = "One cluster. The data source waits until the cluster answers through Rancher.";

    fn validate(&self, diags: &mut Diagnostics) {
        let undecided = self.cluster_id.is_unknown() || self.name.is_unknown();
        if !undecided && text(&self.cluster_id).is_some() == text(&self.name).is_some() {
            diags.refuse("cluster_id", "set exactly one of `cluster_id` and `name`");
        }
    }

    async fn read(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Option<Self> {
        let id = match text(&self.cluster_id) {
            Some(id) => id.to_owned(),
            None => id_of(provider, diags, text(&self.name)?).await?,
        };
        let waiter = provider.waiter(&id, format!("lookup of cluster {id}"), Purpose::Lookup);
        let (api, facts) = (waiter.api(), waiter.facts().await.explain(diags)?);
        let observe = || async {
            let nodes = async { api.ready_nodes().await.none_on(&[ErrorKind::Forbidden]) };
            let fleet = async { api.client.fleet_status(&facts.cluster).await.if_permitted() };
            Ok(tokio::try_join!(api.kubernetes_version(), api.api_versions(), nodes, fleet)?)
        };
        let (version, api_versions, nodes, fleet) =
            waiter.until("the cluster's details", observe).await.explain(diags)?;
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
