//! A HelmOp or a GitRepo as an object that resources hold.

use std::collections::BTreeSet;
use std::sync::Mutex;

use async_trait::async_trait;
use futures::future::OptionFuture;

use super::fault::{FleetError, FleetFault};
use super::guard::{self, Existing};
use super::installed::{RIGHTS_ADVICE, passes_labels_on, with_advice};
use super::protection::{Marked, Protector, report_kept};
use super::quotation::printable;
use super::releases::Release;
use super::request::FleetRequest;
use super::rotation::{Rotation, secret_field, secret_of};
use super::spec::{self, canonical};
use super::uninstall::{Reason, until_uninstalled, warn_of_unlisted_clusters};
use super::wait::until_rolled_out;
use super::{FleetSnapshot, JobState, RolloutHistory, StatusBeforeWrite, WantedSpec, edits, jobs, listing, values};
use crate::helm::values::{KeyPath, Values};
use crate::kube::guard::DeletionPolicy;
use crate::ownership::held::{Found, Held};
use crate::ownership::requests::{StoredObject, unless_being_deleted};
use crate::ownership::{Holders, ObjectName, fresh_id};
use crate::rancher::fleet::{Bundle, FleetId, FleetKind, FleetObject};
use crate::rancher::{ApiError, ErrorKind, Optional};
use crate::shared::lock;
use crate::wait::{Failure, NotReady, OUTDATED, Pending, Probe, Waiter, Written};

const UNKNOWN_FIELD: &str = "strict decoding error";

pub fn subject(id: &FleetId) -> ObjectName {
    ObjectName { kind: id.kind.name(), id: format!("{}/{}", id.workspace, id.name) }
}

pub struct HeldFleetObject {
    pub id: FleetId,
    pub credentials: Rotation,
    request: FleetRequest,
    write_id: String,
    progress: Mutex<WriteProgress>,
}

#[derive(Default)]
struct WriteProgress {
    /// What Fleet showed before the write, and the generation that it showed it for.
    before: Option<(i64, StatusBeforeWrite)>,
    /// The Bundles that had values before the write, or whose releases still do.
    with_values: BTreeSet<String>,
    /// The releases before a write that may drop some.
    releases: Vec<Release>,
    marked: Vec<Marked>,
    has_written: bool,
    rolled_out: Option<FleetSnapshot>,
}

pub struct StoredFleetObject {
    pub fleet_object: FleetObject,
    /// The Secret that it names, if that has the requested credentials.
    good_secret: Option<String>,
}

impl HeldFleetObject {
    pub fn new(id: FleetId, mut request: FleetRequest) -> Self {
        let progress = WriteProgress { with_values: request.repairs.old_values.clone(), ..WriteProgress::default() };
        let credentials = Rotation::new(id.clone(), request.credentials.take());
        Self { id, credentials, request, write_id: fresh_id(), progress: Mutex::new(progress) }
    }

    pub fn has_written(&self) -> bool {
        lock(&self.progress).has_written
    }

    /// The Bundles of a GitRepo that had values. Those among them that have none now still run with the old ones.
    pub fn bundles_with_values(&self) -> BTreeSet<String> {
        lock(&self.progress).with_values.clone()
    }

    /// The snapshot that ended the wait, or else a new one of `fleet_object`, without Bundles if they cannot be read.
    pub async fn outcome(&self, waiter: &Waiter, fleet_object: FleetObject) -> FleetSnapshot {
        if let Some(snapshot) = lock(&self.progress).rolled_out.take() {
            return snapshot;
        }
        let bundles = self.until(waiter, || async { Ok(waiter.api().bundles_of(&self.id).await?) }).await;
        FleetSnapshot {
            fleet_object,
            job: JobState::Unknown,
            bundles: bundles.unwrap_or_default(),
            absent_clusters: Vec::new(),
        }
    }

    pub async fn has_bundles(&self, waiter: &Waiter) -> Result<bool, Failure> {
        self.until(waiter, || async { Ok(!waiter.api().bundles_of(&self.id).await?.is_empty()) }).await
    }

    async fn until<T: Send, F: Future<Output = Probe<T>> + Send>(
        &self,
        waiter: &Waiter,
        probe: impl Fn() -> F + Send + Sync,
    ) -> Result<T, Failure> {
        waiter.until(format!("the {}", self.id), || async { with_advice(probe().await) }).await
    }

    fn protector<'a>(&self, waiter: &'a Waiter) -> Protector<'a> {
        Protector { waiter, kind: self.id.kind, policy: self.request.permissions.policy }
    }

    fn spec_with(&self, secret: Option<&str>) -> Values {
        let mut spec = self.request.spec.clone();
        if let Some(name) = secret {
            spec.set(&KeyPath::dotted(secret_field(self.id.kind)), name.into());
        }
        spec
    }

    /// Checks the releases on new clusters, and gives the spec with what it takes to drop old values.
    async fn wanted(&self, waiter: &Waiter, over: Option<&StoredFleetObject>) -> Result<WantedSpec, Failure> {
        let (FleetRequest { spec, repairs, .. }, live) = (&self.request, over.map(|stored| &stored.fleet_object));
        let existing = self.check_releases(waiter, live, None).await?;
        let taken_over = existing.iter().map(|existing| existing.release.clone()).collect();
        self.protector(waiter).protect(taken_over).await?;
        let has_old_values = !repairs.old_values.is_empty() || existing.iter().any(|release| release.has_values);
        let resets_values = self.id.kind == FleetKind::HelmOp
            && (live.is_some_and(|live| values::are_dropped(&live.spec, spec))
                || (has_old_values && values::are_lacking_in(spec)));

        let secret = self.credentials.secret(waiter, over.and_then(|stored| stored.good_secret.clone())).await?;
        let spec = self.spec_with(secret.as_deref());
        // Fleet tries a HelmOp's credentials only when it has to download something. A GitRepo's Job always clones.
        let has_new_credentials = live.is_some_and(|live| self.credentials.note_write(live, &spec));
        Ok(WantedSpec {
            kind: self.id.kind,
            spec: if resets_values { values::with_reset(spec) } else { spec },
            write_id: passes_labels_on(waiter, self.id.kind).await?.then(|| self.write_id.clone()),
            needs_helm: repairs.are_needed()
                || self.retries_jobs(waiter, live).await?
                || (has_new_credentials && self.id.kind == FleetKind::HelmOp),
        })
    }

    /// A Job that has failed an earlier apply may have been deleted since, and only Helm creates it again.
    async fn retries_jobs(&self, waiter: &Waiter, live: Option<&FleetObject>) -> Result<bool, Failure> {
        let Some(live) = live else { return Ok(false) };
        let holders = Holders::from_annotations(&live.metadata.annotations);
        let follows_failed_create = !holders.is_made_by_other_tool() && !holders.has_confirmed_resource();
        if !self.request.follows_failed_update && !follows_failed_create {
            return Ok(false);
        }
        let read = || async { Ok(FleetSnapshot::read(waiter.api(), live.clone()).await?) };
        jobs::exist(waiter, &self.until(waiter, read).await?).await
    }

    async fn latest(&self, waiter: &Waiter, seen: &FleetObject) -> Result<FleetObject, Failure> {
        self.until(waiter, || async { Ok(waiter.api().with_latest_status(seen).await?) }).await
    }

    /// Looks at the rollout, and prepares the clusters if `wanted` is to be written over it.
    async fn prepare(
        &self,
        waiter: &Waiter,
        wanted: &WantedSpec,
        live: &FleetObject,
    ) -> Result<StatusBeforeWrite, Failure> {
        let read = || async {
            let snapshot = FleetSnapshot::read(waiter.api(), live.clone()).await?;
            none_is_going(&snapshot.bundles).map(|()| snapshot)
        };
        let snapshot = self.until(waiter, read).await?;
        let before = StatusBeforeWrite::of(&snapshot);
        lock(&self.progress).with_values.extend(values::bundles_with(&snapshot));
        if wanted.change(Some(live), &before).is_some() {
            let marked = self.protector(waiter).protect_all(&snapshot).await?;
            lock(&self.progress).marked = marked;
            edits::prepare(waiter, &snapshot).await?;
        }
        let has_new_targets = spec::field(&live.spec, "targets") != spec::field(&wanted.spec, "targets");
        if has_new_targets || self.id.kind == FleetKind::GitRepo {
            let releases = Release::all(waiter, &snapshot).await?.unwrap_or_default();
            lock(&self.progress).releases = releases;
        }
        Ok(before)
    }

    async fn await_dropped_releases(&self, waiter: &Waiter, snapshot: &FleetSnapshot) -> Result<(), Failure> {
        let mut dropped = std::mem::take(&mut lock(&self.progress).releases);
        if dropped.is_empty() {
            return Ok(());
        }
        let now = Release::all(waiter, snapshot).await?.unwrap_or_default();
        let staying: BTreeSet<_> = now.iter().map(|release| (&release.cluster, &release.bundle)).collect();
        dropped.retain(|release| !staying.contains(&(&release.cluster, &release.bundle)));
        until_uninstalled(waiter, &self.id, dropped, Reason::Update).await
    }

    /// The provider cannot give a GitRepo's charts any values, so it can only say that old ones are still in use.
    fn check_old_values(&self, snapshot: &FleetSnapshot) -> Result<(), Failure> {
        let bundles = listing(values::bundles_without(snapshot, &lock(&self.progress).with_values));
        if self.id.kind == FleetKind::HelmOp || bundles.is_empty() {
            return Ok(());
        }
        let message =
            format!("These Bundles of the {} no longer have values, but still run with them: {bundles}.", self.id);
        Err(FleetFault::OldValuesInGit.with(message))
    }

    /// It is read once for each spec: while clusters report, a write that follows a longer look would always conflict.
    async fn before(
        &self,
        waiter: &Waiter,
        wanted: &WantedSpec,
        over: Option<&FleetObject>,
    ) -> Result<StatusBeforeWrite, Failure> {
        let known = lock(&self.progress).before.clone();
        let before = match (over, known) {
            (None, _) => {
                self.until(waiter, || async { none_is_going(&waiter.api().bundles_of(&self.id).await?) }).await?;
                StatusBeforeWrite::default()
            }
            (Some(fleet_object), Some((generation, before)))
                if generation == fleet_object.metadata.generation || wanted.has_written(fleet_object) =>
            {
                before
            }
            (Some(fleet_object), _) => self.prepare(waiter, wanted, fleet_object).await?,
        };
        lock(&self.progress).before =
            Some((over.map_or(0, |fleet_object| fleet_object.metadata.generation), before.clone()));
        Ok(before)
    }

    /// `replaced` is the Fleet object that is destroyed before this one is created.
    pub async fn check_releases(
        &self,
        waiter: &Waiter,
        over: Option<&FleetObject>,
        replaced: Option<&FleetId>,
    ) -> Result<Vec<Existing>, Failure> {
        let existing =
            Existing::on_new_clusters(waiter, &self.id, over.map(|live| &live.spec), &self.request.spec).await?;
        if !self.request.permissions.take_over_releases {
            guard::check_releases(waiter, &self.id, &existing, replaced).await?;
        }
        Ok(existing)
    }

    fn differences(&self, stored: &StoredFleetObject) -> Vec<String> {
        let secret = self.credentials.has_credentials().then(|| secret_of(&stored.fleet_object));
        let (wanted, found) = (canonical(&self.spec_with(secret)), canonical(&stored.fleet_object.spec));
        let differing =
            wanted.paths().into_iter().chain(found.paths()).filter(|path| wanted.get(path) != found.get(path));
        let fields: BTreeSet<_> = differing.map(|KeyPath(keys)| keys[..keys.len().min(2)].join(".")).collect();
        let credentials = (secret.is_some() && stored.good_secret.is_none()).then(|| "the credentials".to_owned());
        fields.into_iter().map(|field| format!("`spec.{field}`")).chain(credentials).collect()
    }

    fn refusal(&self, error: &ApiError) -> Failure {
        let reason = error.message.find(UNKNOWN_FIELD).map_or(error.message.as_str(), |start| &error.message[start..]);
        FleetFault::SpecRefused.with(format!("Kubernetes refuses the {}: {}", self.id, printable(reason)))
    }
}

fn stored(fleet_object: &FleetObject) -> StoredObject<'_> {
    StoredObject {
        at: fleet_object.id().location(),
        seen: &fleet_object.metadata,
        explain: &|error| NotReady::from(error).advising_on_rights(RIGHTS_ADVICE),
    }
}

/// Fleet would update a Bundle that is being deleted, and then lose it.
fn none_is_going(bundles: &[Bundle]) -> Probe<()> {
    if bundles.iter().any(|bundle| bundle.metadata.deletion_timestamp.is_some()) {
        return Pending::expected("an earlier Bundle is being deleted").not_ready();
    }
    Ok(())
}

#[async_trait]
impl Held for HeldFleetObject {
    type Stored = StoredFleetObject;

    fn subject(&self) -> ObjectName {
        subject(&self.id)
    }

    async fn read(&self, waiter: &Waiter) -> Result<Option<Found<StoredFleetObject>>, Failure> {
        let observe = || async {
            unless_being_deleted(waiter.api().fleet_object(&self.id).await?, |fleet_object| &fleet_object.metadata)
        };
        let Some(fleet_object) = self.until(waiter, observe).await? else { return Ok(None) };
        let good_secret = self.credentials.good_secret(waiter, &fleet_object).await?;
        let (uid, holders) =
            (fleet_object.metadata.uid.clone(), Holders::from_annotations(&fleet_object.metadata.annotations));
        let stored = StoredFleetObject { fleet_object, good_secret };
        let differences = self.differences(&stored);
        Ok(Some(Found::new(stored, uid, holders, differences)))
    }

    async fn write(
        &self,
        waiter: &Waiter,
        over: Option<&StoredFleetObject>,
        with: &Holders,
    ) -> Result<Written, Failure> {
        let fleet_object = over.map(|stored| &stored.fleet_object);
        if let Some(fleet_object) = fleet_object {
            self.request.permissions.check_claims(waiter, fleet_object, Some(&self.request.spec)).await?;
        }
        let wanted = self.wanted(waiter, over).await?;
        let before = self.before(waiter, &wanted, fleet_object).await?;
        lock(&self.progress).has_written = true;
        let Some(mut change) = wanted.change(fleet_object, &before) else {
            let Some(stored) = over else { return Ok(Written::Outdated) };
            return self.write_holders(waiter, stored, with).await;
        };
        change.annotations = with.to_annotations();
        let write = || async {
            let latest = OptionFuture::from(fleet_object.map(|seen| waiter.api().with_latest_status(seen))).await;
            match waiter.api().write_fleet_object(&self.id, latest.transpose()?.as_ref(), &change).await {
                Err(error) if error.kind == ErrorKind::Rejected => Err(self.refusal(&error).into()),
                // For a create, "not found" is about the workspace.
                result if fleet_object.is_none() => Ok(result.none_on(&[ErrorKind::Conflict])?.into()),
                result => Ok(result.none_on(&OUTDATED)?.into()),
            }
        };
        let written = self.until(waiter, write).await;
        lock(&self.progress).has_written = written.as_ref().err().and_then(Failure::cause::<FleetError>).is_none();
        written
    }

    async fn write_holders(
        &self,
        waiter: &Waiter,
        on: &StoredFleetObject,
        holders: &Holders,
    ) -> Result<Written, Failure> {
        if Holders::from_annotations(&on.fleet_object.metadata.annotations) == *holders {
            return Ok(Written::Done);
        }
        Ok(stored(&self.latest(waiter, &on.fleet_object).await?).write_holders(waiter, holders).await?.into())
    }

    async fn ready(&self, waiter: &Waiter) -> Result<(), Failure> {
        let Some(min_clusters) = self.request.min_clusters else { return Ok(()) };
        let before = lock(&self.progress).before.clone().map(|(_, before)| before).unwrap_or_default();
        let history = RolloutHistory::new(before, min_clusters, waiter.server.limits.timeout);
        let rolled_out = until_rolled_out(waiter, &self.id, history).await?;
        if let Some(snapshot) = &rolled_out {
            self.check_old_values(snapshot)?;
            self.await_dropped_releases(waiter, snapshot).await?;
            let marked = std::mem::take(&mut lock(&self.progress).marked);
            report_kept(waiter, marked).await?;
        }
        lock(&self.progress).rolled_out = rolled_out;
        Ok(())
    }

    async fn delete(
        &self,
        waiter: &Waiter,
        StoredFleetObject { fleet_object, .. }: &StoredFleetObject,
    ) -> Result<Written, Failure> {
        self.request.permissions.check_claims(waiter, fleet_object, None).await?;
        let read = || async { Ok(FleetSnapshot::read_bundles(waiter.api(), fleet_object.clone()).await?) };
        let snapshot = self.until(waiter, read).await?;
        if self.id.kind == FleetKind::GitRepo && self.request.permissions.policy == DeletionPolicy::Delete {
            self.protector(waiter).protect_all(&snapshot).await?;
        }
        let releases = Release::all(waiter, &snapshot).await?;
        if stored(&self.latest(waiter, fleet_object).await?).delete(waiter).await? == Written::Outdated {
            return Ok(Written::Outdated);
        }
        // A HelmOp goes before its Bundle.
        let is_gone = || async {
            match waiter.api().fleet_object(&self.id).await? {
                None if !waiter.api().bundles_of(&self.id).await?.is_empty() => {
                    Pending::expected("a Bundle is still there").not_ready()
                }
                _ => Ok(()),
            }
        };
        waiter.until(format!("the deletion of the {}", self.id), is_gone).await?;
        match releases {
            Some(releases) => until_uninstalled(waiter, &self.id, releases, Reason::Deletion).await?,
            None => warn_of_unlisted_clusters(waiter, &self.id),
        }
        Ok(Written::Done)
    }
}
