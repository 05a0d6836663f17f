//! A release's revisions and marks, and what follows from them.

use std::time::Duration;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::marks::{self, RecordedRequest, ReleaseMetadata, Secrets};
use super::{ReleaseId, globals};
use crate::app::runner::{description, local};
use crate::helm::record::Status;
use crate::helm::values::Values;
use crate::ownership::{Holders, Live, Match, OWNER, OtherOwner, Refusal};
use crate::rancher::kube::{Metadata, timestamp};
use crate::rancher::releases::{Revision, Revisions};
use crate::rancher::{ApiError, ClusterApi, ErrorKind};
use crate::wait::{Failure, Waiter};

/// An App is collected with its revision's Secret, and can be missing for a moment before the next is published.
pub(super) const APP_LAG: Duration = Duration::from_secs(3);

/// The description of a revision that was marked failed for this reason.
pub(super) const DROPPED_FIELD: &str = "The cluster does not know a field of this revision";

pub(super) const NOT_READY: &str = "The objects of this revision did not become ready";
/// It has to start as Helm's own description of a rollback does.
pub(super) const ROLLBACK_NOT_READY: &str = "Rollback whose objects did not become ready";
pub(super) const FAILED_TEST: &str = "The tests of this revision have not passed";

/// What a token can see of a release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    /// Helm's records and the provider's marks.
    #[default]
    Records,
    /// Only Rancher's App, which shows the newest revision. The token may not read Secrets.
    App,
}

#[derive(Clone, Debug)]
pub(super) struct StoredMarks {
    /// Of their Secret.
    pub metadata: Metadata,
    pub marks: ReleaseMetadata,
}

#[derive(Clone, Debug, Default)]
pub struct ReleaseHistory {
    /// Oldest first.
    pub revisions: Vec<Revision>,
    pub(super) view: Visibility,
    pub(super) stored: Option<StoredMarks>,
}

impl ReleaseHistory {
    pub async fn read(api: ClusterApi<'_>, release: &ReleaseId, which: Revisions) -> Result<Self, ApiError> {
        let history = match api.release_secrets(&release.namespace, &release.name, which).await {
            Ok(mut found) => {
                // Superseded revisions alone are still a release.
                if found.revisions.is_empty() && which == Revisions::Current {
                    found = api.release_secrets(&release.namespace, &release.name, Revisions::All).await?;
                }
                // Marks that someone has damaged say nothing, so the revisions' annotations count instead.
                let stored = found.marks.map(|secret| StoredMarks {
                    marks: serde_json::from_slice(&secret.json).unwrap_or_default(),
                    metadata: secret.metadata,
                });
                Self { revisions: found.revisions, view: Visibility::Records, stored }
            }
            Err(error) if error.kind == ErrorKind::Forbidden && !api.may_list_secrets(&release.namespace).await? => {
                let app = api.app(&release.namespace, &release.name).await?;
                Self { revisions: app.into_iter().collect(), view: Visibility::App, stored: None }
            }
            Err(error) => return Err(error),
        };
        history.secrets().redact(&history.revisions);
        Ok(history)
    }

    /// Reads through passing faults. An absent App counts only if it stays absent.
    pub async fn wait(waiter: &Waiter, release: &ReleaseId, which: Revisions) -> Result<Self, Failure> {
        let once = || async {
            let history = Self::read(waiter.api(), release, which).await;
            Ok(waiter.api().unless_namespace_is_gone(&release.namespace, history).await?.unwrap_or_default())
        };
        let read = || waiter.until(release.waiting_for(), once);
        let history = read().await?;
        if !history.is_app_only() || history.newest().is_some() {
            return Ok(history);
        }
        waiter.pause(&release.waiting_for(), "Rancher shows no App for it, perhaps only for a moment", APP_LAG).await?;
        read().await
    }

    /// Whether the token may not read Secrets, so that this is only Rancher's App.
    pub fn is_app_only(&self) -> bool {
        self.view == Visibility::App
    }

    /// Whether nothing in it points to a run of Helm that has not ended.
    pub(super) fn is_at_rest(&self) -> bool {
        self.request().is_none() && !self.newest().is_some_and(|newest| newest.status().is_pending())
    }

    pub fn has_marks(&self) -> bool {
        self.stored.is_some()
    }

    pub fn newest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    /// The newest revision, unless the release is gone.
    pub fn installed(&self) -> Option<&Revision> {
        self.newest().filter(|newest| newest.status() != Status::Uninstalled)
    }

    pub fn last_good(&self) -> Option<&Revision> {
        self.revisions.iter().rfind(|revision| is_good(revision))
    }

    /// The release as it was at each good revision before the newest, from the latest back.
    pub(super) fn earlier_states(&self) -> impl Iterator<Item = Self> {
        let earlier = self.revisions.iter().rev().skip(1).filter(|revision| is_good(revision));
        earlier.map(|revision| Self { revisions: vec![revision.clone()], view: self.view, stored: self.stored.clone() })
    }

    /// An App shows no history, so any revision after the first may have had a good one before it.
    pub fn has_served(&self) -> bool {
        self.revisions.iter().any(|revision| revision.status().has_served())
            || (self.is_app_only() && self.newest().is_some_and(|newest| newest.number > 1))
    }

    pub fn secrets(&self) -> Secrets {
        let recorded = Secrets::recorded_in(&self.revisions);
        self.stored.iter().fold(recorded, |secrets, stored| secrets.joined(&stored.marks.secrets))
    }

    /// The chart's default values, from the provider's newest revision. Another tool's may have secret keys among them.
    pub fn defaults(&self) -> Values {
        let ours = self.revisions.iter().rfind(|revision| marks::get(revision, marks::REQUEST).is_some());
        ours.map(|revision| revision.defaults.clone()).unwrap_or_default()
    }

    /// Whether the release may hold secrets that this token has no way to tell from other values. That is so when
    /// something else has made a newer revision, which carries none of the provider's annotations.
    pub fn may_hide_secrets(&self) -> bool {
        let is_unmarked_upgrade = |newest: &Revision| newest.number > 1 && marks::get(newest, marks::REQUEST).is_none();
        self.is_app_only() && self.newest().is_some_and(is_unmarked_upgrade)
    }

    /// Whether the newest revision, and so its notes, may hold a secret that this provider sent.
    pub fn holds_secrets(&self) -> bool {
        let secrets = self.secrets();
        let is_live = |values: &Values| secrets.paths.iter().any(|path| values.get(path).is_some());
        let values = self.newest().and_then(|newest| newest.values.as_ref());
        let is_marked = self.newest().is_some_and(|newest| marks::get(newest, marks::SECRET_POSITIONS).is_some());
        secrets.write_only || values.map_or(is_marked || !secrets.paths.is_empty(), is_live) || self.may_hide_secrets()
    }

    /// The values that a user gave the newest revision, without secrets or copies of them. `None` if they are hidden.
    pub fn public_values(&self) -> Option<Values> {
        let newest = self.newest().filter(|_| !self.may_hide_secrets())?;
        let own = globals::users_own(newest, &self.secrets().paths)?;
        // Reading the history has registered its secrets for masking.
        let is_public = |text: String| crate::redact::is_public(&text);
        Some(own.filtered(|path| own.get(path).is_some_and(|value| value.is_number() || is_public(value.to_string()))))
    }

    pub(super) fn request(&self) -> Option<&RecordedRequest> {
        self.stored.as_ref()?.marks.request.as_ref()
    }

    /// If a local Helm of the provider has made the newest revision: by when that Helm is stopped.
    pub(super) fn local_deadline(&self) -> Option<OffsetDateTime> {
        let newest = self.newest()?;
        if !is_rollback(newest) {
            return local::deadline_of(newest);
        }
        self.request()?.rollback.as_ref().filter(|it| it.revision == newest.number).map(|it| it.deadline)
    }

    /// When the release was first installed. It has whole seconds, which is all that an App shows.
    pub fn identity(&self) -> String {
        let first_deployed = self.newest().and_then(|newest| timestamp(&newest.info.first_deployed));
        let whole = first_deployed.and_then(|time| OffsetDateTime::from_unix_timestamp(time.unix_timestamp()).ok());
        whole.and_then(|time| time.format(&Rfc3339).ok()).unwrap_or_default()
    }

    pub(super) fn refusal_of_create(&self, release: &ReleaseId, other_owner: OtherOwner) -> Refusal {
        let describe = |it: &Revision| format!("{} {}, {}", it.chart.name, it.chart.version, it.status().as_str());
        Refusal::Exists {
            subject: release.subject(),
            other_owner,
            found: self.newest().map(describe).unwrap_or_default(),
        }
    }

    /// The release as the rules of ownership see it, for a resource that does not change it.
    pub fn live(&self) -> Live {
        Live { identity: self.identity(), holders: self.holders(), content: Match::Differs }
    }

    pub fn holders(&self) -> Holders {
        let stamped = marks::stamped_owner(&self.revisions);
        let marks = self.stored.as_ref().map(|stored| &stored.marks);
        match (marks, self.newest()) {
            (Some(marks), None) => marks.holders.clone(),
            (Some(marks), Some(newest)) if describes(marks, newest) => match self.stamped_after(marks.revision) {
                // A token that cannot write the marks has adopted the release since.
                Some(id) if !marks.holders.contains(id) => Holders::only(id),
                _ => marks.holders.clone(),
            },
            // Written before the install that they announced.
            (Some(marks), _) if stamped.is_some_and(|id| marks.holders.contains(id)) => marks.holders.clone(),
            (_, newest) => match stamped {
                Some(id) => Holders::only(id),
                None if newest.is_some_and(is_crd_chart) => Holders::nobody(),
                None => Holders::default(),
            },
        }
    }

    fn stamped_after(&self, number: u32) -> Option<&str> {
        let newer = self.revisions.iter().filter(|revision| revision.number > number && !is_rollback(revision));
        newer.filter_map(|revision| marks::get(revision, OWNER)).next_back()
    }

    /// The marks that describe the release as it is now, with these holders and secrets added to the known ones.
    pub(super) fn marks_for(
        &self,
        holders: Holders,
        secrets: &Secrets,
        request: Option<RecordedRequest>,
    ) -> ReleaseMetadata {
        let newest = self.installed();
        ReleaseMetadata {
            holders,
            secrets: self.secrets().joined(secrets),
            first_deployed: newest.and_then(|newest| newest.info.first_deployed.clone()),
            revision: newest.map_or(0, |newest| newest.number),
            request,
        }
    }
}

/// The next upgrade makes Helm call a revision that was marked failed `superseded`.
fn is_good(revision: &Revision) -> bool {
    revision.status().has_served()
        && ![DROPPED_FIELD, FAILED_TEST, NOT_READY, ROLLBACK_NOT_READY].contains(&revision.info.description.as_str())
}

fn describes(marks: &ReleaseMetadata, newest: &Revision) -> bool {
    timestamp(&marks.first_deployed).is_some_and(|time| Some(time) == timestamp(&newest.info.first_deployed))
}

pub(super) fn is_crd_chart(revision: &Revision) -> bool {
    marks::get(revision, marks::CRD_CHART_OF).is_some()
}

/// A rollback copies the annotations of an earlier revision, but is never the provider's work.
pub(super) fn is_rollback(revision: &Revision) -> bool {
    let text = &revision.info.description;
    // The user's own description may start with the same word.
    let says_so = text.starts_with("Rollback") && description::marker_in(text).is_none();
    revision.status() == Status::PendingRollback || says_so
}

#[cfg(test)]
mod tests {
    use super::*;

    const INSTALLED: &str = "2026-01-01T10:00:00Z";

    /// Revisions from `first` on. Each is the id that it carries, with a leading `<` for a rollback.
    fn history(first: u32, stamps: &[&str], marks: Option<ReleaseMetadata>) -> ReleaseHistory {
        let revision = |(stamp, number): (&&str, u32)| {
            let mut revision = Revision { number, ..Revision::default() };
            revision.info.first_deployed = Some(INSTALLED.to_owned());
            revision.info.description = if stamp.starts_with('<') { "Rollback to 1" } else { "" }.to_owned();
            let id = stamp.trim_start_matches('<');
            revision.chart.annotations.extend((!id.is_empty()).then(|| (OWNER.to_owned(), id.to_owned())));
            revision
        };
        let stored = marks.map(|marks| StoredMarks { metadata: Metadata::default(), marks });
        ReleaseHistory {
            revisions: stamps.iter().zip(first..).map(revision).collect(),
            view: Visibility::Records,
            stored,
        }
    }

    fn held_by(id: &str, first_deployed: Option<&str>) -> Option<ReleaseMetadata> {
        let first_deployed = first_deployed.map(str::to_owned);
        Some(ReleaseMetadata { holders: Holders::only(id), first_deployed, revision: 2, ..ReleaseMetadata::default() })
    }

    #[test]
    fn the_marks_outlast_pruning_and_rollbacks() {
        for (first, stamps) in [(1, &["a", "a"][..]), (7, &["", "", ""]), (2, &["b", "<a"]), (3, &["<a"])] {
            assert_eq!(history(first, stamps, held_by("b", Some(INSTALLED))).holders(), Holders::only("b"));
        }
    }

    #[test]
    fn an_adoption_that_could_not_write_the_marks_counts() {
        assert_eq!(history(2, &["a", "c"], held_by("a", Some(INSTALLED))).holders(), Holders::only("c"));
    }

    #[test]
    fn marks_say_nothing_of_another_release_with_the_same_name() {
        for first_deployed in [None, Some("2025-01-01T10:00:00Z")] {
            assert_eq!(history(1, &[""], held_by("a", first_deployed)).holders(), Holders::default());
        }
    }

    #[test]
    fn without_marks_the_newest_new_stamp_counts() {
        assert_eq!(history(1, &["a", "b", "", "<a"], None).holders(), Holders::only("b"));
    }
}
