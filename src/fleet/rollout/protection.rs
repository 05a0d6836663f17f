//! Marking the data of Fleet's releases, so that Helm keeps what a new chart or commit no longer has.

use std::future::ready;

use super::releases::{Reach, Release, clusters_of, read_each};
use super::{FleetSnapshot, edits};
use crate::kube::guard::{DataNotice, DeletionPolicy, Kept, StoredRelease, left_behind, protect_from_upgrade};
use crate::plugin::{Message, headline};
use crate::rancher::Optional;
use crate::rancher::fleet::FleetKind;
use crate::rancher::releases::{Revision, Revisions};
use crate::wait::{Failure, Waiter, Written};

/// The data of one release that Helm has been told to keep.
pub struct Marked {
    release: Release,
    kept: Vec<Kept>,
}

#[derive(Clone, Copy)]
pub struct Protector<'a> {
    pub waiter: &'a Waiter,
    pub kind: FleetKind,
    pub policy: DeletionPolicy,
}

impl Protector<'_> {
    /// For the releases of `snapshot`. It warns of the clusters that it cannot reach.
    pub async fn protect_all(self, snapshot: &FleetSnapshot) -> Result<Vec<Marked>, Failure> {
        if !snapshot.fleet_object.status.has_storage() {
            return Ok(Vec::new());
        }
        let Some(releases) = Release::all(self.waiter, snapshot).await? else {
            self.warn_of_unreached(snapshot, "all, since the token may not list the workspace's clusters");
            return Ok(Vec::new());
        };
        let (mut marked, mut unreached) = (Vec::new(), Vec::new());
        for (release, reach) in self.protect(releases).await? {
            match reach.answer() {
                Some(kept) => marked.extend((!kept.is_empty()).then_some(Marked { release, kept })),
                None => unreached.push(release),
            }
        }
        if !unreached.is_empty() {
            self.warn_of_unreached(snapshot, &clusters_of(&unreached));
        }
        Ok(marked)
    }

    fn warn_of_unreached(self, snapshot: &FleetSnapshot, clusters: &str) {
        if self.policy != DeletionPolicy::Delete {
            let detail = format!(
                "The {} has data, which the provider marks before an update so that Helm keeps it. These clusters are \
                 offline, or the token may not read their releases: {clusters}.\n\nIf the new version no longer has a \
                 claim, Helm deletes that claim there. The annotation `helm.sh/resource-policy: keep` on the claim \
                 prevents that.",
                snapshot.fleet_object.id()
            );
            self.waiter.warn(Message::new(headline!("Data is not protected on every cluster"), detail));
        }
    }

    /// Marks the data of `releases`, whoever has installed them. Under `delete`, it takes earlier marks off.
    pub async fn protect(self, releases: Vec<Release>) -> Result<Vec<(Release, Reach<Vec<Kept>>)>, Failure> {
        read_each(self.waiter, releases, |release, _| self.protect_one(release)).await
    }

    async fn protect_one(self, release: Release) -> Result<Vec<Kept>, Failure> {
        let (cluster, Release { namespace, name, .. }) = (&self.waiter.on_cluster(&release.cluster), &release);
        let read =
            || async { Ok(cluster.api().release_secrets(namespace, name, Revisions::Current).await.if_permitted()?) };
        let revisions = || async {
            Ok::<_, Failure>(cluster.until(format!("release {release}"), read).await?.unwrap_or_default().revisions)
        };
        let current = revisions().await?;
        let protection = protect_from_upgrade(cluster, &current, namespace, self.policy).await?;
        if let Some(newest) = current.last().filter(|_| protection.has_edited) {
            edits::get_past(cluster, newest).await;
        }
        // If a commit lacks a folder, Fleet uninstalls its release.
        while self.kind == FleetKind::GitRepo
            && let Some(revision) = &revisions().await?.pop()
        {
            let marked =
                StoredRelease { namespace, name, revision }.protect_from_uninstall(cluster, self.policy).await?;
            if marked.written != Some(Written::Outdated) {
                break;
            }
        }
        Ok(protection.kept)
    }
}

/// After the rollout, names the data that stays although its release no longer has it.
pub async fn report_kept(waiter: &Waiter, marked: Vec<Marked>) -> Result<(), Failure> {
    let look = |release: Release, newest: Option<Revision>| {
        let own =
            marked.iter().find(|it| (&it.release.cluster, &it.release.bundle) == (&release.cluster, &release.bundle));
        let kept = own.map(|own| own.kept.clone()).unwrap_or_default();
        ready(Ok(DataNotice::was_kept(&release.cluster, left_behind(kept, &release.namespace, newest.as_ref()))))
    };
    let looked = read_each(waiter, marked.iter().map(|it| it.release.clone()).collect(), look).await?;
    looked.into_iter().filter_map(|(_, reach)| reach.answer()?).for_each(|notice| waiter.warn(notice));
    Ok(())
}
