//! A catalog as an object that resources hold.

use async_trait::async_trait;

use super::state::{self, Fields};
use crate::objects::ownership::held::{Deleted, Held, Written};
use crate::objects::ownership::{Claimant, Holders, Subject};
use crate::rancher::kube::{Edits, Strings};
use crate::rancher::repo::{Repo, RepoChange};
use crate::rancher::server_version::ServerVersion;
use crate::rancher::{Kind, Optional};
use crate::readiness::{Failure, Pending, Waiter, repository};

/// Rancher creates these itself, and would create them again.
const BUILT_IN: [&str; 3] = ["rancher-charts", "rancher-partner-charts", "rancher-rke2-charts"];
const OUTDATED: [Kind; 2] = [Kind::Conflict, Kind::NotFound];

pub struct HeldCatalog {
    pub subject: Subject,
    pub name: String,
    pub change: RepoChange,
    pub server: ServerVersion,
}

impl HeldCatalog {
    fn gate(&self) -> String {
        format!("catalog {}", self.name)
    }
}

fn is_applied(edits: &Edits, to: &Strings) -> bool {
    edits.iter().all(|(key, value)| to.get(key) == value.as_ref())
}

#[async_trait]
impl Held for HeldCatalog {
    type Stored = Repo;

    fn subject(&self) -> Subject {
        self.subject.clone()
    }

    async fn read(&self, waiter: &Waiter) -> Result<Option<Repo>, Failure> {
        let look = || async {
            match waiter.api().repo(&self.name).await? {
                Some(repo) if repo.metadata.deletion_timestamp.is_some() => {
                    Pending::coming("it is being deleted").hold()
                }
                found => Ok(found),
            }
        };
        waiter.until(self.gate(), look).await
    }

    fn holders(&self, repo: &Repo, me: &Claimant) -> Holders {
        Holders::from_annotations(&repo.metadata.annotations, me)
    }

    fn differences(&self, repo: &Repo, holders: &Holders) -> Vec<String> {
        let RepoChange { settings, labels, annotations } = &self.change;
        let found = state::overlooking_dropped(repo.spec.settings.clone(), settings, &self.server);
        let (found, wanted) = (serde_json::json!(Fields::from(&found)), serde_json::json!(Fields::from(settings)));
        let differing = found.as_object().into_iter().flatten().filter(|(name, value)| wanted[name] != **value);
        let mut names: Vec<_> = differing.map(|(name, _)| name.as_str()).collect();
        // On a catalog that another tool made, a resource may add its own labels and annotations.
        if holders.has_confirmed_resource() {
            names.extend((!is_applied(labels, &repo.metadata.labels)).then_some("labels"));
            names.extend((!is_applied(annotations, &repo.metadata.annotations)).then_some("annotations"));
        }
        names.into_iter().map(|name| format!("`{name}`")).collect()
    }

    async fn write(&self, waiter: &Waiter, over: Option<&Repo>, holders: &Holders) -> Result<Written, Failure> {
        let mut change = self.change.clone();
        change.annotations.extend(holders.to_annotations());
        let write = || async {
            let written = match over {
                Some(repo) => waiter.api().update_repo(&repo.metadata, &change).await,
                None => waiter.api().create_repo(&self.name, &change).await,
            };
            Ok(written.unless(&OUTDATED)?.into())
        };
        waiter.until(self.gate(), write).await
    }

    async fn write_holders(&self, waiter: &Waiter, repo: &Repo, holders: &Holders) -> Result<Written, Failure> {
        let edits = holders.to_annotations();
        let write = || async { Ok(waiter.api().annotate_repo(&repo.metadata, &edits).await.unless(&OUTDATED)?.into()) };
        waiter.until(self.gate(), write).await
    }

    async fn ready(&self, waiter: &Waiter) -> Result<(), Failure> {
        repository::settled(waiter, &self.name).await.map(drop)
    }

    async fn delete(&self, waiter: &Waiter, repo: &Repo) -> Result<Deleted, Failure> {
        if BUILT_IN.contains(&self.name.as_str()) {
            return Ok(Deleted::Kept("is built into Rancher"));
        }
        let gate = format!("the deletion of {}", self.gate());
        let delete = || async { Ok(waiter.api().delete_repo(&repo.metadata).await.unless(&OUTDATED)?) };
        if waiter.until(&gate, delete).await?.is_none() {
            return Ok(Deleted::Outdated);
        }
        let is_gone = || async {
            match waiter.api().repo(&self.name).await? {
                Some(now) if now.metadata.uid == repo.metadata.uid => Pending::coming("it is still there").hold(),
                _ => Ok(Deleted::Done),
            }
        };
        waiter.until(&gate, is_gone).await
    }
}
