//! Labels and annotations on a release's namespace.
//!
//! Each release applies its keys server-side under a field manager of its own. So Kubernetes removes a key that the
//! release no longer wants only if no other release or tool has set it too.

use serde_json::json;

use super::ReleaseId;
use crate::kube::namespaces;
use crate::rancher::kube::Strings;
use crate::rancher::objects::{self, Apply, Collection};
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, Pending, Waiter, advising_on_rights};

const RIGHTS_ADVICE: &str = "`namespace_labels` and `namespace_annotations` need the right to patch the namespace. For \
     Pod Security labels, Rancher also asks for the verb `updatepsa` on the project. For a new namespace, a project \
     member must set `project_id`.";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceKeys {
    pub labels: Strings,
    pub annotations: Strings,
}

fn namespace_of(release: &ReleaseId) -> objects::ObjectPath {
    Collection::core("Namespace", "namespaces", "").member(&release.namespace)
}

impl NamespaceKeys {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }

    /// Everyone's keys, of which an absent namespace has none. `None` if the token may not read it.
    pub async fn read(waiter: &Waiter, release: &ReleaseId) -> Result<Option<Self>, Failure> {
        let read = || async { Ok(waiter.api().object(&namespace_of(release)).await.none_on(&[ErrorKind::Forbidden])?) };
        let namespace = waiter.until(format!("namespace {}", release.namespace), read).await?;
        let metadata = namespace.map(|found| found.map(|found| found.metadata).unwrap_or_default());
        Ok(metadata.map(|metadata| Self { labels: metadata.labels, annotations: metadata.annotations }))
    }

    pub fn has_quota(&self) -> bool {
        self.annotations.contains_key(namespaces::QUOTA)
    }

    /// Makes these the release's only keys. It creates the namespace if that is absent.
    pub async fn apply(&self, waiter: &Waiter, release: &ReleaseId) -> Result<(), Failure> {
        if !self.has_quota() {
            return self.write(waiter, release).await;
        }
        let read = || async { waiter.api().namespace(&release.namespace).await.none_on(&[ErrorKind::Forbidden]) };
        let before = waiter.ask(format!("namespace {}", release.namespace), read).await?.flatten();
        self.write(waiter, release).await?;
        namespaces::until_quota_fits(waiter, &release.namespace, before.as_ref()).await
    }

    async fn write(&self, waiter: &Waiter, release: &ReleaseId) -> Result<(), Failure> {
        let metadata = json!({"name": release.namespace, "labels": self.labels, "annotations": self.annotations});
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let field_manager = &format!("rancherapps-app-{}", release.name);
        let apply = || async {
            let how = Apply { field_manager, force: true, dry_run: false };
            let applied = waiter.api().apply_object(&namespace_of(release), &body, how).await;
            match advising_on_rights(applied, RIGHTS_ADVICE)?.metadata.deletion_timestamp {
                Some(_) => Pending::expected("it is being deleted, and will then be created again").not_ready(),
                None => Ok(()),
            }
        };
        waiter.until(format!("the labels and annotations of namespace {}", release.namespace), apply).await
    }
}
