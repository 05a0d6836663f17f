//! A HelmOp or a GitRepo as an object that resources hold.

use std::collections::BTreeSet;
use std::sync::Mutex;

use async_trait::async_trait;

use super::fault::{FleetError, FleetFault};
use super::guard::{self, Danger};
use super::installed::{RIGHTS_ADVICE, passes_labels_on, with_advice};
use super::problems::printable;
use super::spec::{self, canonical};
use super::wait::until_rolled_out;
use super::{FleetSnapshot, JobState, RolloutHistory, StatusBeforeWrite, WantedSpec};
use crate::helm::values::{KeyPath, Values};
use crate::kube::credentials::{Credentials, SecretStore};
use crate::ownership::held::{Found, Held};
use crate::ownership::requests::{StoredObject, unless_being_deleted};
use crate::ownership::{Holders, ObjectName, fresh_id};
use crate::plugin::Message;
use crate::rancher::fleet::{FleetId, FleetKind, FleetObject};
use crate::rancher::{ApiError, ErrorKind, Optional};
use crate::shared::lock;
use crate::wait::{Failure, NotReady, OUTDATED, Pending, Probe, Waiter, Written};

const UNKNOWN_FIELD: &str = "strict decoding error";

pub fn subject(id: &FleetId) -> ObjectName {
    ObjectName { kind: id.kind.name(), id: format!("{}/{}", id.workspace, id.name) }
}

pub fn secret_store(id: &FleetId) -> SecretStore {
    let name_field = format!("/spec/{}", secret_field(id.kind));
    SecretStore { owner: id.location(), name_field, namespace: id.workspace.clone() }
}

/// The field of the spec that names the Secret with the credentials.
pub fn secret_field(kind: FleetKind) -> &'static str {
    match kind {
        FleetKind::HelmOp => "helmSecretName",
        FleetKind::GitRepo => "clientSecretName",
    }
}

/// What a create or an update asks for. The default is enough for a destroy.
#[derive(Default)]
pub struct FleetRequest {
    /// Without the name of the Secret for `credentials`.
    pub spec: Values,
    pub credentials: Option<Credentials>,
    /// The fewest clusters that must become ready, or `None` not to wait for the rollout.
    pub min_clusters: Option<i64>,
    pub permissions: Permissions,
}

/// What Fleet may be allowed to destroy.
#[derive(Clone, Copy, Default)]
pub struct Permissions {
    pub delete_claims: bool,
    pub take_over_releases: bool,
    /// The spec in the cluster may not have reached the agents, so its `keepResources` does not count.
    pub doubts_live_spec: bool,
}

impl Permissions {
    /// Fails if Fleet would delete a claim when `fleet_object` gets the spec `next`, or without one when it is deleted.
    pub async fn check_claims(
        self,
        waiter: &Waiter,
        fleet_object: &FleetObject,
        next: Option<&Values>,
    ) -> Result<(), Failure> {
        if self.delete_claims || (spec::field(&fleet_object.spec, "keepResources") == true && !self.doubts_live_spec) {
            return Ok(());
        }
        let claims = guard::claims_at_risk(waiter, fleet_object, next).await?;
        if claims.is_empty() { Ok(()) } else { Err(Danger::DeletesClaims { id: fleet_object.id(), claims }.into()) }
    }
}

pub struct HeldFleetObject {
    pub id: FleetId,
    request: FleetRequest,
    write_id: String,
    progress: Mutex<WriteProgress>,
}

#[derive(Default)]
struct WriteProgress {
    /// What Fleet showed before the write, and the generation that it showed it for.
    before: Option<(i64, StatusBeforeWrite)>,
    new_secret: Option<String>,
    has_seen_own_secret: bool,
    has_written: bool,
    rolled_out: Option<FleetSnapshot>,
}

pub struct StoredFleetObject {
    pub fleet_object: FleetObject,
    /// The Secret that it names, if that has the requested credentials.
    good_secret: Option<String>,
}

impl HeldFleetObject {
    pub fn new(id: FleetId, request: FleetRequest) -> Self {
        Self { id, request, write_id: fresh_id(), progress: Mutex::default() }
    }

    pub fn has_written(&self) -> bool {
        lock(&self.progress).has_written
    }

    pub fn has_credentials(&self) -> bool {
        self.request.credentials.is_some()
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

    /// Deletes the credentials that the Fleet object no longer names. It needs no right to Secrets if there never were
    /// any.
    pub async fn clean_up_secrets(&self, waiter: &Waiter) -> Option<Message> {
        if self.request.credentials.is_none() && !lock(&self.progress).has_seen_own_secret {
            return None;
        }
        secret_store(&self.id).clean_up(&waiter.for_cleanup()).await
    }

    async fn until<T: Send, F: Future<Output = Probe<T>> + Send>(
        &self,
        waiter: &Waiter,
        probe: impl Fn() -> F + Send + Sync,
    ) -> Result<T, Failure> {
        waiter.until(format!("the {}", self.id), || async { with_advice(probe().await) }).await
    }

    fn spec_with(&self, secret: Option<&str>) -> Values {
        let mut spec = self.request.spec.clone();
        if let Some(name) = secret {
            spec.set(&KeyPath::dotted(secret_field(self.id.kind)), name.into());
        }
        spec
    }

    async fn secret(&self, waiter: &Waiter, over: Option<&StoredFleetObject>) -> Result<Option<String>, Failure> {
        let Some(credentials) = &self.request.credentials else { return Ok(None) };
        let known =
            over.and_then(|stored| stored.good_secret.clone()).or_else(|| lock(&self.progress).new_secret.clone());
        if known.is_some() {
            return Ok(known);
        }
        let name = secret_store(&self.id).create(waiter, credentials).await?;
        Ok(Some(lock(&self.progress).new_secret.insert(name).clone()))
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
                // A new Fleet object would update a Bundle that is being deleted, and then lose it.
                self.until(waiter, || self.no_bundle_is_going(waiter)).await?;
                StatusBeforeWrite::default()
            }
            (Some(fleet_object), Some((generation, before)))
                if generation == fleet_object.metadata.generation || wanted.has_written(fleet_object) =>
            {
                before
            }
            (Some(fleet_object), _) => {
                let read = || async { Ok(FleetSnapshot::read(waiter.api(), fleet_object.clone()).await?) };
                StatusBeforeWrite::of(&self.until(waiter, read).await?)
            }
        };
        lock(&self.progress).before =
            Some((over.map_or(0, |fleet_object| fleet_object.metadata.generation), before.clone()));
        Ok(before)
    }

    async fn no_bundle_is_going(&self, waiter: &Waiter) -> Probe<()> {
        let bundles = waiter.api().bundles_of(&self.id).await?;
        if bundles.iter().any(|bundle| bundle.metadata.deletion_timestamp.is_some()) {
            return Pending::expected("an earlier Bundle is being deleted").not_ready();
        }
        Ok(())
    }

    /// `replaced` is the Fleet object that is destroyed before this one is created.
    pub async fn check_releases(
        &self,
        waiter: &Waiter,
        over: Option<&FleetObject>,
        replaced: Option<&FleetId>,
    ) -> Result<(), Failure> {
        if self.request.permissions.take_over_releases {
            return Ok(());
        }
        guard::check_releases(
            waiter,
            &self.id,
            over.map(|fleet_object| &fleet_object.spec),
            &self.request.spec,
            replaced,
        )
        .await
    }

    fn differences(&self, stored: &StoredFleetObject) -> Vec<String> {
        let secret = self.request.credentials.as_ref().map(|_| secret_of(&stored.fleet_object));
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

fn secret_of(fleet_object: &FleetObject) -> &str {
    spec::text(&fleet_object.spec, secret_field(fleet_object.kind))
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
        let (store, secret) = (secret_store(&self.id), secret_of(&fleet_object));
        lock(&self.progress).has_seen_own_secret |= store.could_have_named(secret);
        let good_secret = match &self.request.credentials {
            Some(wanted) => store.holds(waiter, secret, wanted).await?.then(|| secret.to_owned()),
            None => None,
        };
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
        self.check_releases(waiter, fleet_object, None).await?;
        let spec = self.spec_with(self.secret(waiter, over).await?.as_deref());
        let write_id = passes_labels_on(waiter, self.id.kind).await?.then(|| self.write_id.clone());
        let wanted = WantedSpec { kind: self.id.kind, spec, write_id };
        let before = self.before(waiter, &wanted, fleet_object).await?;
        lock(&self.progress).has_written = true;
        let Some(mut change) = wanted.change(fleet_object, &before) else {
            let Some(stored) = over else { return Ok(Written::Outdated) };
            return self.write_holders(waiter, stored, with).await;
        };
        change.annotations = with.to_annotations();
        let write = || async {
            match waiter.api().write_fleet_object(&self.id, fleet_object, &change).await {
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
        Ok(stored(&on.fleet_object).write_holders(waiter, holders).await?.into())
    }

    async fn ready(&self, waiter: &Waiter) -> Result<(), Failure> {
        let Some(min_clusters) = self.request.min_clusters else { return Ok(()) };
        let before = lock(&self.progress).before.clone().map(|(_, before)| before).unwrap_or_default();
        let rolled_out = until_rolled_out(waiter, &self.id, RolloutHistory::new(before, min_clusters)).await?;
        lock(&self.progress).rolled_out = rolled_out;
        Ok(())
    }

    async fn delete(
        &self,
        waiter: &Waiter,
        StoredFleetObject { fleet_object, .. }: &StoredFleetObject,
    ) -> Result<Written, Failure> {
        self.request.permissions.check_claims(waiter, fleet_object, None).await?;
        if stored(fleet_object).delete(waiter).await? == Written::Outdated {
            return Ok(Written::Outdated);
        }
        // A HelmOp goes before its Bundle.
        let is_gone = || async {
            match waiter.api().fleet_object(&self.id).await? {
                None if !waiter.api().bundles_of(&self.id).await?.is_empty() => {
                    Pending::expected("a Bundle is still there").not_ready()
                }
                _ => Ok(Written::Done),
            }
        };
        waiter.until(format!("the deletion of the {}", self.id), is_gone).await
    }
}
