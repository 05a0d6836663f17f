//! `rancherapps_catalog`.

mod address;
mod held;
mod list;
mod secret;
pub(super) mod state;
mod write;

use async_trait::async_trait;
pub use state::Catalog;
use state::{DEFAULT_BRANCH, Fields, Private};
use tf_provider::Diagnostics;
use tf_provider::schema::Block;
use tf_provider::value::Value;

use super::input::{Check, known, non_empty, plan_map, refresh_map, string, text, text_map};
use super::managed::{Managed, Planning};
use super::report::{self, Explain};
use super::run::Run;
use super::schema::Attributes;
use super::succession::{Key, Target};
use super::{holding, ids, schema, timeouts};
use crate::objects::ownership::held::Disposal;
use crate::objects::ownership::{ANNOTATION_PREFIX, Holders, Notice, Subject};
use crate::plugin::{Report, headline};
use crate::rancher::repo::Repo;
use crate::readiness::repository::{self, Indexing};
use crate::readiness::{Failure, Waiter};

impl Fields {
    /// All that a ClusterRepo shows, with everyone's labels and annotations.
    pub fn of(cluster: &str, repo: &Repo) -> Self {
        let annotations =
            repo.metadata.annotations.clone().into_iter().filter(|(key, _)| !key.starts_with(ANNOTATION_PREFIX));
        Self {
            id: known(&format!("{cluster}.{}", repo.metadata.name)),
            cluster_id: known(cluster),
            name: known(&repo.metadata.name),
            annotations: text_map(annotations),
            labels: text_map(repo.metadata.labels.clone()),
            resource_version: known(&repo.metadata.resource_version),
            ..Self::from(&repo.spec.settings)
        }
    }

    fn subject(&self) -> Subject {
        Subject { kind: "catalog", id: format!("{}.{}", string(&self.cluster_id), string(&self.name)) }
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
impl Managed for Catalog {
    type Private = Private;

    const MOVES_FROM: &'static [&'static str] = &["rancher2_catalog_v2"];

    fn block() -> Block {
        schema::block::<Self>(
            "A chart repository in one cluster, which Rancher calls a ClusterRepo. It can be an HTTP repository, a \
             git repository or an OCI registry. The apply waits until Rancher has downloaded its index.",
        )
    }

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

    fn moved(self) -> (Self, Private) {
        let mut fields = self.fields.with_defaults();
        fields.texts_mut().into_iter().for_each(|value| *value = non_empty(&string(value)));
        for map in [&mut fields.labels, &mut fields.annotations] {
            *map = map.take().or(text_map([]));
        }
        (Self { fields, ..self }, Private::default())
    }

    fn target(&self, _: Option<&Private>) -> Option<Target> {
        let keys = vec![Key::new("cluster_id", &self.fields.cluster_id), Key::new("name", &self.fields.name)];
        Some(Target { subject: self.fields.subject(), keys, chart: Value::Null, owner_id: self.owner_id.clone() })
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
        if let Some((prior @ Self { fields: before, adopt_existing, .. }, private)) = prior {
            next.keep_spellings(before);
            plan_map(&mut next.labels, &before.labels, &private.label_keys);
            plan_map(&mut next.annotations, &before.annotations, &private.annotation_keys);
            let unchanged = Fields { resource_version: before.resource_version.clone(), ..next.clone() };
            if unchanged == *before
                && !private.unconfirmed
                && self.keeps_credentials(prior, private)
                && !holding::begins_adopting(&self.adopt_existing, adopt_existing)
            {
                next = unchanged;
            }
            replace.extend((next.cluster_id != before.cluster_id).then_some("cluster_id"));
            replace.extend((next.name != before.name).then_some("name"));
        }
        let owner_id = prior.map_or(Value::Unknown, |(prior, _)| prior.owner_id.clone());
        (Self { fields: next, owner_id, ..self.clone() }, replace)
    }

    async fn check_plan(&mut self, planning: &Planning<'_, Self>, _: &mut Private, _: &mut Diagnostics) {
        let fields = &self.fields;
        if let (Some(cluster), Some(name)) = (text(&fields.cluster_id), text(&fields.name))
            && fields.resource_version.is_unknown()
        {
            repository::note_planned_change(&planning.run.server, cluster, name);
        }
    }

    async fn read(&self, run: &Run, diags: &mut Diagnostics, private: &mut Private) -> Result<Option<Self>, Failure> {
        let fields = self.fields.clone();
        let (name, stored) = (string(&fields.name), fields.checked_settings());
        let waiter = Waiter::for_refresh(&run.server, &string(&fields.cluster_id), fields.subject().to_string());
        let Some(repo) = waiter.until("the catalog", || async { Ok(waiter.api().repo(&name).await?) }).await? else {
            return Ok(None);
        };
        let (mut state, mut live) = (self.clone(), repo.spec.settings.clone());
        if private.has_credentials && secret::refresh(&mut state, private, &waiter, diags, &live.client_secret).await? {
            live.client_secret.clone_from(&stored.client_secret);
        }
        if address::hides_credentials(&stored) {
            live = address::hide_credentials(&live);
        }
        if live != stored || private.unconfirmed {
            let server = &waiter.settings().await?.version;
            live = state::overlooking_dropped(live, &stored, server);
            private.unconfirmed &= repository::indexing(&repo, server, run.server.client.now()) != Indexing::Current;
        }
        let me = holding::in_state(&self.owner_id);
        let holders = Holders::from_annotations(&repo.metadata.annotations, &me);
        report::warn(diags, Notice::for_relation(fields.subject(), holders.relation(&me)));
        private.unconfirmed |= holders.is_unconfirmed(me.id());
        let mut fields = fields.showing(&live);
        fields.labels = refresh_map(&fields.labels, &repo.metadata.labels);
        fields.annotations = refresh_map(&fields.annotations, &repo.metadata.annotations);
        fields.resource_version = known(&repo.metadata.resource_version);
        Ok(Some(Self { fields, ..state }))
    }

    async fn create(self, run: &Run, diags: &mut Diagnostics, config: &Self) -> Option<(Self, Private)> {
        write::create(self, run, diags, config).await
    }

    async fn update(
        self,
        run: &Run,
        diags: &mut Diagnostics,
        prior: &Self,
        config: &Self,
        private: &mut Private,
    ) -> Option<Self> {
        write::update(self, run, diags, prior, config, private).await
    }

    async fn destroy(
        &self,
        run: &Run,
        diags: &mut Diagnostics,
        private: &mut Private,
        disposal: Disposal,
    ) -> Option<()> {
        write::destroy(self, run, diags, private, disposal).await
    }

    async fn import(run: &Run, diags: &mut Diagnostics, id: &str) -> Option<(Self, Private)> {
        let (cluster, name) = diags.valid("id", ids::catalog(id))?;
        let waiter = Waiter::for_import(&run.server, &cluster, format!("import of catalog {id}"));
        let found =
            waiter.until("the catalog", || async { Ok(waiter.api().repo(&name).await?) }).await.explain(diags)?;
        let Some(mut repo) = found else {
            diags.fail(headline!("Nothing to import"), format!("Cluster {cluster} has no catalog {name:?}."));
            return None;
        };
        repo.spec.settings = address::hide_credentials(&repo.spec.settings);
        // It repeats the address.
        repo.metadata.annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        let fields = Fields::of(&cluster, &repo);
        let owner_id =
            Holders::from_annotations(&repo.metadata.annotations, &holding::in_state(&Value::Null)).id_for_import();
        report::warn(diags, owner_id.as_ref().map(|_| Notice::ImportedFromResource(fields.subject())));
        Some((Self { fields, owner_id: owner_id.into(), ..Self::default() }, Private::default()))
    }
}
