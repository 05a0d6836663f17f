//! A catalog as an object that resources hold.

use std::collections::BTreeSet;
use std::sync::Mutex;

use async_trait::async_trait;
use tf_provider::Diagnostics;

use super::index::repository;
use super::{Fields, secret, state};
use crate::kube::credentials::{Credentials, SecretStore};
use crate::ownership::held::{Found, Held};
use crate::ownership::requests::{StoredObject, unless_being_deleted};
use crate::ownership::{Holders, ObjectName};
use crate::rancher::Optional;
use crate::rancher::kube::{Edits, Strings};
use crate::rancher::repo::{self, BUILT_IN_CATALOGS, ClusterRepo, RepoChange, SecretRef};
use crate::rancher::server_version::ServerVersion;
use crate::shared::lock;
use crate::terraform::report;
use crate::wait::{CLEANUP_TIME, Failure, NotReady, OUTDATED, Waiter, Written};

pub struct HeldCatalog {
    pub subject: ObjectName,
    pub name: String,
    pub change: RepoChange,
    pub server: ServerVersion,
    /// To be kept in `store`, in place of the Secret that `change` names.
    pub credentials: Option<Credentials>,
    pub store: SecretStore,
    /// Where Secrets may be left over. Only a run that changes the catalog looks there, because any other could delete
    /// a Secret that the catalog's holder has just made.
    pub secret_namespaces: Mutex<BTreeSet<String>>,
    /// A destroy deletes only these. Once the catalog has gone, another run may make a Secret for a new one of its name.
    pub secrets_before_deletion: Mutex<Option<BTreeSet<String>>>,
}

pub struct StoredCatalog {
    pub repo: ClusterRepo,
    /// Whether the Secret that it names has the wanted `credentials`.
    has_credentials: bool,
}

impl HeldCatalog {
    fn waiting_for(&self) -> String {
        format!("catalog {}", self.name)
    }

    fn names_kept_secret(&self, repo: &ClusterRepo) -> bool {
        self.store.could_have_named(&repo.spec.settings.client_secret.name)
    }

    fn note_secret_of(&self, repo: &ClusterRepo) {
        if self.names_kept_secret(repo) {
            lock(&self.secret_namespaces).insert(repo.spec.settings.client_secret.namespace.clone());
        }
    }

    /// The Secret for the catalog to name. One is made if the present one has other credentials.
    async fn secret(&self, waiter: &Waiter, over: Option<&StoredCatalog>) -> Result<SecretRef, Failure> {
        match (&self.credentials, over.filter(|stored| stored.has_credentials)) {
            (None, _) => Ok(self.change.settings.client_secret.clone()),
            (Some(_), Some(stored)) => Ok(stored.repo.spec.settings.client_secret.clone()),
            (Some(credentials), None) => {
                let namespace = self.store.namespace.clone();
                lock(&self.secret_namespaces).insert(namespace.clone());
                Ok(SecretRef { name: self.store.create(waiter, credentials).await?, namespace })
            }
        }
    }

    fn differences(&self, stored: &StoredCatalog, holders: &Holders) -> Vec<String> {
        let (repo, RepoChange { settings, labels, annotations, .. }) = (&stored.repo, &self.change);
        let mut found = state::overlooking_dropped(repo.spec.settings.clone(), settings, &self.server);
        if self.credentials.is_some() {
            found.client_secret.clone_from(&settings.client_secret);
        }
        let (found, wanted) = (serde_json::json!(Fields::from(&found)), serde_json::json!(Fields::from(settings)));
        let differing = found.as_object().into_iter().flatten().filter(|(name, value)| wanted[name] != **value);
        let mut names: Vec<_> = differing.map(|(name, _)| name.as_str()).collect();
        // On a catalog that another tool made, a resource may add its own labels and annotations.
        if holders.has_confirmed_resource() {
            names.extend((!is_applied(labels, &repo.metadata.labels)).then_some("labels"));
            names.extend((!is_applied(annotations, &repo.metadata.annotations)).then_some("annotations"));
        }
        let credentials = (self.credentials.is_some() && !stored.has_credentials).then(|| "the credentials".to_owned());
        names.into_iter().map(|name| format!("`{name}`")).chain(credentials).collect()
    }

    /// Deletes the Secrets that the catalog does not use. It goes on after a failure or an interrupt.
    pub async fn clean_up_secrets(&self, waiter: &Waiter, diags: &mut Diagnostics) {
        let (brief, has_failed) = (waiter.for_cleanup(), !diags.errors.is_empty());
        let waiter = if has_failed || waiter.remaining() < CLEANUP_TIME { &brief } else { waiter };
        let namespaces = lock(&self.secret_namespaces).clone();
        let names = lock(&self.secrets_before_deletion).clone();
        for namespace in namespaces {
            report::warn(diags, secret::store_in(&namespace, &self.name).clean_up_among(waiter, names.as_ref()).await);
        }
    }
}

fn stored(repo: &ClusterRepo) -> StoredObject<'_> {
    StoredObject { at: repo::location(&repo.metadata.name), seen: &repo.metadata, explain: &NotReady::from }
}

fn is_applied(edits: &Edits, to: &Strings) -> bool {
    edits.iter().all(|(key, value)| to.get(key) == value.as_ref())
}

#[async_trait]
impl Held for HeldCatalog {
    type Stored = StoredCatalog;

    fn subject(&self) -> ObjectName {
        self.subject.clone()
    }

    async fn read(&self, waiter: &Waiter) -> Result<Option<Found<StoredCatalog>>, Failure> {
        let observe = || async { unless_being_deleted(waiter.api().repo(&self.name).await?, |repo| &repo.metadata) };
        let Some(repo) = waiter.until(self.waiting_for(), observe).await? else { return Ok(None) };
        let secret = &repo.spec.settings.client_secret;
        let has_credentials = match self.credentials.as_ref().filter(|_| secret.namespace == self.store.namespace) {
            Some(wanted) => self.store.holds(waiter, &secret.name, wanted).await?,
            None => false,
        };
        let (uid, holders) = (repo.metadata.uid.clone(), Holders::from_annotations(&repo.metadata.annotations));
        let stored = StoredCatalog { repo, has_credentials };
        let differences = self.differences(&stored, &holders);
        Ok(Some(Found::new(stored, uid, holders, differences)))
    }

    async fn write(
        &self,
        waiter: &Waiter,
        over: Option<&StoredCatalog>,
        holders: &Holders,
    ) -> Result<Written, Failure> {
        let mut change = self.change.clone();
        change.annotations.extend(holders.to_annotations());
        change.settings.client_secret = self.secret(waiter, over).await?;
        let over = over.map(|stored| &stored.repo);
        over.inspect(|repo| self.note_secret_of(repo));
        // Rancher before 2.9.2 would not try the credentials until its next scheduled download.
        if let Some(repo) = over.filter(|repo| self.credentials.is_some() || self.names_kept_secret(repo)) {
            let time = || async { repository::next_download_time(waiter, repo) };
            change.force_update = Some(waiter.until(self.waiting_for(), time).await?);
        }
        let write = || async {
            let written = match over {
                Some(repo) => waiter.api().update_repo(&repo.metadata, &change).await,
                None => waiter.api().create_repo(&self.name, &change).await,
            };
            Ok(written.none_on(&OUTDATED)?.into())
        };
        waiter.until(self.waiting_for(), write).await
    }

    async fn write_holders(&self, waiter: &Waiter, on: &StoredCatalog, holders: &Holders) -> Result<Written, Failure> {
        Ok(stored(&on.repo).write_holders(waiter, holders).await?.into())
    }

    async fn ready(&self, waiter: &Waiter) -> Result<(), Failure> {
        repository::settled(waiter, &self.name).await.map(drop)
    }

    fn reason_to_stay(&self, _: &StoredCatalog) -> Option<&'static str> {
        BUILT_IN_CATALOGS.contains(&self.name.as_str()).then_some("is built into Rancher")
    }

    async fn delete(&self, waiter: &Waiter, catalog: &StoredCatalog) -> Result<Written, Failure> {
        self.note_secret_of(&catalog.repo);
        let (namespaces, mut names) = (lock(&self.secret_namespaces).clone(), BTreeSet::new());
        for namespace in namespaces {
            names.extend(secret::store_in(&namespace, &self.name).names(waiter).await?);
        }
        *lock(&self.secrets_before_deletion) = Some(names);
        stored(&catalog.repo).delete(waiter).await
    }
}
