//! `rancherapps_catalog`.

mod chart_data_source;
mod data_source;
mod held;
pub mod index;
mod list;
mod secret;
mod state;
mod write;

use async_trait::async_trait;
pub use chart_data_source::ChartData;
pub use state::{Catalog, Fields};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use self::index::download::Indexing;
use self::index::repository;
use self::state::{DEFAULT_BRANCH, Private};
use crate::ownership::{ANNOTATION_PREFIX, Live, ObjectName};
use crate::plugin::{Report, codec, headline};
use crate::rancher::repo::ClusterRepo;
use crate::redact::logins;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{
    Check, has_unrecorded_key, known, non_empty, plan_map, refresh_map, string, text, text_map,
};
use crate::terraform::renames::{Key, Target};
use crate::terraform::report::Explain;
use crate::terraform::resource::{Call, Planning, Resource};
use crate::terraform::schema::Attributes;
use crate::terraform::{holding, ids, timeouts};
use crate::wait::{Failure, Purpose};

impl Fields {
    /// All that a ClusterRepo shows, with everyone's labels and annotations, but without a login.
    pub fn of(cluster: &str, repo: &ClusterRepo) -> Self {
        let mut annotations = repo.metadata.annotations.clone();
        annotations.retain(|key, text| !key.starts_with(ANNOTATION_PREFIX) && !logins::may_be_in_annotation(key, text));
        let mut settings = repo.spec.settings.clone();
        *settings.source_mut() = logins::hide(settings.source());
        Self {
            id: known(&format!("{cluster}.{}", repo.metadata.name)),
            cluster_id: known(cluster),
            name: known(&repo.metadata.name),
            annotations: text_map(annotations),
            labels: text_map(repo.metadata.labels.clone()),
            resource_version: known(&repo.metadata.resource_version),
            ..Self::from(&settings)
        }
    }

    fn subject(&self) -> ObjectName {
        ObjectName { kind: "catalog", id: format!("{}.{}", string(&self.cluster_id), string(&self.name)) }
    }
}

impl Catalog {
    /// Whether this configuration asks for no new credentials.
    fn keeps_credentials(&self, prior: &Self, private: &Private) -> bool {
        let is_same_use = match self.credentials.are_given() {
            Some(are_given) => are_given == private.has_credentials,
            // An unknown secret alone is no change. But if there is an apply, it may turn out to be gone.
            None => {
                private.has_credentials
                    && self.adopt_existing == prior.adopt_existing
                    && self.timeouts == prior.timeouts
            }
        };
        is_same_use && self.credentials.clone().without_write_only() == prior.credentials
    }
}

#[async_trait]
impl Resource for Catalog {
    type Private = Private;

    const TYPE_NAME: &'static str = "rancherapps_catalog";
    const MOVES_FROM: &'static [&'static str] = &["rancher2_catalog_v2"];
    const DESCRIPTION: &'static str = "A chart repository in one cluster, which Rancher calls a ClusterRepo. It can be an HTTP repository, a \
         git repository or an OCI registry. The apply waits until Rancher has downloaded its index.";

    fn validate(&self, diags: &mut Diagnostics) {
        self.fields.validate(diags);
        self.credentials.credentials(diags);
        self.credentials.check_address(diags, &self.fields.git_repo);
        if self.credentials.are_given() == Some(true) {
            if text(&self.fields.secret_name).is_some() {
                diags.refuse("secret_name", "remove it, or remove `password_wo` and `ssh_private_key_wo`");
            }
            diags.parsed("secret_namespace", &self.fields.secret_namespace, |name| ids::NAMESPACE.check(name));
        }
        timeouts::budgets(diags, &self.timeouts);
    }

    /// rancher2's attributes have our names.
    fn from_other_type(diags: &mut Diagnostics, _: &str, json: &[u8]) -> Option<(Self, Private)> {
        let moved: Self = codec::from_json(diags, json)?;
        let mut fields = moved.fields.with_defaults();
        fields.texts_mut().into_iter().for_each(|value| *value = non_empty(&string(value)));
        for map in [&mut fields.labels, &mut fields.annotations] {
            *map = map.take().or(text_map([]));
        }
        Some((Self { fields, ..moved }, Private::default()))
    }

    fn cluster(&self) -> &str {
        self.fields.cluster_id.as_deref_option().unwrap_or_default()
    }

    fn targets(&self, _: Option<&Private>) -> Option<Vec<Target>> {
        let keys = vec![Key::new("cluster_id", &self.fields.cluster_id), Key::new("name", &self.fields.name)];
        Some(vec![Target::new(self.fields.subject(), keys, self.hold())])
    }

    fn plan(&self, prior: Option<(&Self, &Private)>) -> (Self, Vec<&'static str>) {
        let mut next = self.fields.clone().with_defaults();
        let before = prior.map(|(prior, _)| &prior.fields);
        // An imported git catalog may follow its repository's own default branch.
        let branchless = before.is_some_and(|before| before.git_branch.is_null() && before.git_repo == next.git_repo);
        if next.git_branch.is_null() && !branchless {
            next.git_branch = match &next.git_repo {
                Value::Unknown => Value::Unknown,
                repo => text(repo).map(|_| DEFAULT_BRANCH.to_owned()).into(),
            };
        }
        next.id = match (text(&next.cluster_id), text(&next.name)) {
            (Some(cluster), Some(name)) => known(&format!("{cluster}.{name}")),
            _ => Value::Unknown,
        };
        next.resource_version = Value::Unknown;
        let mut replace = Vec::new();
        if let Some((prior @ Self { fields: before, .. }, private)) = prior {
            next.keep_spellings(before);
            plan_map(&mut next.labels, &before.labels, &private.label_keys);
            plan_map(&mut next.annotations, &before.annotations, &private.annotation_keys);
            let unchanged = Fields { resource_version: before.resource_version.clone(), ..next.clone() };
            if unchanged == *before
                && !private.unconfirmed
                && !has_unrecorded_key(&self.fields.labels, &private.label_keys)
                && !has_unrecorded_key(&self.fields.annotations, &private.annotation_keys)
                && self.keeps_credentials(prior, private)
                && !self.hold().takes_over(prior.hold())
            {
                next = unchanged;
            }
            replace.extend((next.cluster_id != before.cluster_id).then_some("cluster_id"));
            replace.extend((next.name != before.name).then_some("name"));
        }
        let owner_id = prior.map_or(Value::Unknown, |(prior, _)| holding::planned_id(&prior.owner_id));
        let uid = prior.map_or(Value::Unknown, |(prior, _)| prior.uid.clone());
        (Self { fields: next, owner_id, uid, ..self.clone() }, replace)
    }

    async fn check_plan(&mut self, planning: &Planning<'_, Self>, _: &mut Private, _: &mut Diagnostics) {
        let fields = &self.fields;
        if let (Some(cluster), Some(name)) = (text(&fields.cluster_id), text(&fields.name))
            && fields.resource_version.is_unknown()
        {
            repository::note_planned_change(&planning.provider.server, cluster, name);
        }
    }

    async fn read(&self, Call { provider, diags, private }: Call<'_, Self>) -> Result<Option<Self>, Failure> {
        let fields = self.fields.clone();
        let (name, stored) = (string(&fields.name), fields.checked_settings());
        let waiter = provider.waiter(&string(&fields.cluster_id), fields.subject(), Purpose::Refresh);
        let Some(repo) = waiter.ask("the catalog", || waiter.api().repo(&name)).await? else {
            return Ok(None);
        };
        let (mut state, mut live) = (self.clone(), repo.spec.settings.clone());
        if private.has_credentials && secret::refresh(&mut state, private, &waiter, diags, &live.client_secret).await? {
            live.client_secret.clone_from(&stored.client_secret);
        }
        *live.source_mut() = logins::shown(live.source(), stored.source());
        if live != stored || private.unconfirmed {
            let server = &waiter.settings().await?.version;
            live = state::overlooking_dropped(live, &stored, server);
            private.unconfirmed &=
                repository::indexing(&repo, server, provider.server.client.now()) != Indexing::Current;
        }
        let held = Live::of(&repo.metadata);
        state.uid = self.hold().refresh(diags, fields.subject(), &held);
        private.unconfirmed |= held.holders.is_unconfirmed(self.hold().in_state().id());
        let mut fields = fields.showing(&live);
        fields.labels = refresh_map(&fields.labels, &repo.metadata.labels);
        fields.annotations = refresh_map(&fields.annotations, &repo.metadata.annotations);
        fields.resource_version = known(&repo.metadata.resource_version);
        Ok(Some(Self { fields, ..state }))
    }

    async fn create(self, config: &Self, call: Call<'_, Self>) -> Option<Self> {
        write::create(self, config, call).await
    }

    async fn update(self, prior: &Self, config: &Self, call: Call<'_, Self>) -> Option<Self> {
        write::update(self, prior, config, call).await
    }

    async fn check_replacement(&self, prior: &Self, call: Call<'_, Self>) -> Option<()> {
        write::check_replacement(self, prior, call).await
    }

    async fn destroy(&self, _: Option<&Self>, call: Call<'_, Self>) -> Option<()> {
        write::destroy(self, call).await
    }

    async fn import(provider: &ConfiguredProvider, diags: &mut Diagnostics, id: &str) -> Option<(Self, Private)> {
        let (cluster, name) = diags.valid("id", ids::catalog(id))?;
        let waiter = provider.waiter(&cluster, format!("import of catalog {id}"), Purpose::Import);
        let found = waiter.ask("the catalog", || waiter.api().repo(&name)).await.explain(diags)?;
        let Some(repo) = found else {
            diags.fail(headline!("Nothing to import"), format!("Cluster {cluster} has no catalog {name:?}."));
            return None;
        };
        let fields = Fields::of(&cluster, &repo);
        let owner_id = holding::imported_id(diags, [(fields.subject(), Live::of(&repo.metadata).holders)]);
        Some((Self { fields, owner_id, uid: known(&repo.metadata.uid), ..Self::default() }, Private::default()))
    }
}
