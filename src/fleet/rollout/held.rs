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
use super::{Before, History, JobState, Snapshot, Wanted};
use crate::helm::values::{KeyPath, Values};
use crate::kube::credentials::{Credentials, SecretStore};
use crate::ownership::held::{Found, Held};
use crate::ownership::requests::{Stored, unless_being_deleted};
use crate::ownership::{Holders, Subject, fresh_id};
use crate::plugin::Message;
use crate::rancher::fleet::{Parent, ParentId, ParentKind};
use crate::rancher::{ApiError, Kind, Optional};
use crate::shared::lock;
use crate::wait::{Failure, Hold, OUTDATED, Pending, Probe, Waiter, Written};

const UNKNOWN_FIELD: &str = "strict decoding error";

pub fn subject(id: &ParentId) -> Subject {
    Subject { kind: id.kind.name(), id: format!("{}/{}", id.workspace, id.name) }
}

pub fn secret_store(id: &ParentId) -> SecretStore {
    let name_field = format!("/spec/{}", secret_field(id.kind));
    SecretStore { owner: id.location(), name_field, namespace: id.workspace.clone() }
}

/// The field of the spec that names the Secret with the credentials.
pub fn secret_field(kind: ParentKind) -> &'static str {
    match kind {
        ParentKind::HelmOp => "helmSecretName",
        ParentKind::GitRepo => "clientSecretName",
    }
}

/// What a create or an update asks for. The default is enough for a destroy.
#[derive(Default)]
pub struct Request {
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
    /// Fails if Fleet would delete a claim when `parent` gets the spec `next`, or without one when it is deleted.
    pub async fn check_claims(self, waiter: &Waiter, parent: &Parent, next: Option<&Values>) -> Result<(), Failure> {
        if self.delete_claims || (spec::field(&parent.spec, "keepResources") == true && !self.doubts_live_spec) {
            return Ok(());
        }
        let claims = guard::claims_at_risk(waiter, parent, next).await?;
        if claims.is_empty() { Ok(()) } else { Err(Danger::DeletesClaims { id: parent.id(), claims }.into()) }
    }
}

pub struct HeldParent {
    pub id: ParentId,
    request: Request,
    write_id: String,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// What Fleet showed before the write, and the generation that it showed it for.
    before: Option<(i64, Before)>,
    new_secret: Option<String>,
    has_seen_own_secret: bool,
    has_written: bool,
    rolled_out: Option<Snapshot>,
}

pub struct StoredParent {
    pub parent: Parent,
    /// The Secret that it names, if that has the requested credentials.
    good_secret: Option<String>,
}

impl HeldParent {
    pub fn new(id: ParentId, request: Request) -> Self {
        Self { id, request, write_id: fresh_id(), progress: Mutex::default() }
    }

    pub fn has_written(&self) -> bool {
        lock(&self.progress).has_written
    }

    pub fn has_credentials(&self) -> bool {
        self.request.credentials.is_some()
    }

    /// The snapshot that ended the wait, or else a new one of `parent`, without Bundles if they cannot be read.
    pub async fn outcome(&self, waiter: &Waiter, parent: Parent) -> Snapshot {
        if let Some(snapshot) = lock(&self.progress).rolled_out.take() {
            return snapshot;
        }
        let bundles = self.until(waiter, || async { Ok(waiter.api().bundles_of(&self.id).await?) }).await;
        Snapshot { parent, job: JobState::Unknown, bundles: bundles.unwrap_or_default(), absent_clusters: Vec::new() }
    }

    pub async fn has_bundles(&self, waiter: &Waiter) -> Result<bool, Failure> {
        self.until(waiter, || async { Ok(!waiter.api().bundles_of(&self.id).await?.is_empty()) }).await
    }

    /// Deletes the credentials that the parent no longer names. It needs no right to Secrets if there never were any.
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

    async fn secret(&self, waiter: &Waiter, over: Option<&StoredParent>) -> Result<Option<String>, Failure> {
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
    async fn before(&self, waiter: &Waiter, wanted: &Wanted, over: Option<&Parent>) -> Result<Before, Failure> {
        let known = lock(&self.progress).before.clone();
        let before = match (over, known) {
            (None, _) => {
                // A new parent would update a Bundle that is being deleted, and then lose it.
                self.until(waiter, || self.no_bundle_is_going(waiter)).await?;
                Before::default()
            }
            (Some(parent), Some((generation, before)))
                if generation == parent.metadata.generation || wanted.has_written(parent) =>
            {
                before
            }
            (Some(parent), _) => {
                let read = || async { Ok(Snapshot::read(waiter.api(), parent.clone()).await?) };
                Before::of(&self.until(waiter, read).await?)
            }
        };
        lock(&self.progress).before = Some((over.map_or(0, |parent| parent.metadata.generation), before.clone()));
        Ok(before)
    }

    async fn no_bundle_is_going(&self, waiter: &Waiter) -> Probe<()> {
        let bundles = waiter.api().bundles_of(&self.id).await?;
        if bundles.iter().any(|bundle| bundle.metadata.deletion_timestamp.is_some()) {
            return Pending::coming("an earlier Bundle is being deleted").hold();
        }
        Ok(())
    }

    /// `replaced` is the parent that is destroyed before this one is created.
    pub async fn check_releases(
        &self,
        waiter: &Waiter,
        over: Option<&Parent>,
        replaced: Option<&ParentId>,
    ) -> Result<(), Failure> {
        if self.request.permissions.take_over_releases {
            return Ok(());
        }
        guard::check_releases(waiter, &self.id, over.map(|parent| &parent.spec), &self.request.spec, replaced).await
    }

    fn differences(&self, stored: &StoredParent) -> Vec<String> {
        let secret = self.request.credentials.as_ref().map(|_| secret_of(&stored.parent));
        let (wanted, found) = (canonical(&self.spec_with(secret)), canonical(&stored.parent.spec));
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

fn stored(parent: &Parent) -> Stored<'_> {
    Stored {
        at: parent.id().location(),
        seen: &parent.metadata,
        explain: &|error| Hold::from(error).advising_on_rights(RIGHTS_ADVICE),
    }
}

fn secret_of(parent: &Parent) -> &str {
    spec::text(&parent.spec, secret_field(parent.kind))
}

#[async_trait]
impl Held for HeldParent {
    type Stored = StoredParent;

    fn subject(&self) -> Subject {
        subject(&self.id)
    }

    async fn read(&self, waiter: &Waiter) -> Result<Option<Found<StoredParent>>, Failure> {
        let look =
            || async { unless_being_deleted(waiter.api().fleet_parent(&self.id).await?, |parent| &parent.metadata) };
        let Some(parent) = self.until(waiter, look).await? else { return Ok(None) };
        let (store, secret) = (secret_store(&self.id), secret_of(&parent));
        lock(&self.progress).has_seen_own_secret |= store.could_have_named(secret);
        let good_secret = match &self.request.credentials {
            Some(wanted) => store.holds(waiter, secret, wanted).await?.then(|| secret.to_owned()),
            None => None,
        };
        let (uid, holders) = (parent.metadata.uid.clone(), Holders::from_annotations(&parent.metadata.annotations));
        let stored = StoredParent { parent, good_secret };
        let differences = self.differences(&stored);
        Ok(Some(Found::new(stored, uid, holders, differences)))
    }

    async fn write(&self, waiter: &Waiter, over: Option<&StoredParent>, with: &Holders) -> Result<Written, Failure> {
        let parent = over.map(|stored| &stored.parent);
        if let Some(parent) = parent {
            self.request.permissions.check_claims(waiter, parent, Some(&self.request.spec)).await?;
        }
        self.check_releases(waiter, parent, None).await?;
        let spec = self.spec_with(self.secret(waiter, over).await?.as_deref());
        let write_id = passes_labels_on(waiter, self.id.kind).await?.then(|| self.write_id.clone());
        let wanted = Wanted { kind: self.id.kind, spec, write_id };
        let before = self.before(waiter, &wanted, parent).await?;
        lock(&self.progress).has_written = true;
        let Some(mut change) = wanted.change(parent, &before) else {
            let Some(stored) = over else { return Ok(Written::Outdated) };
            return self.write_holders(waiter, stored, with).await;
        };
        change.annotations = with.to_annotations();
        let write = || async {
            match waiter.api().write_fleet_parent(&self.id, parent, &change).await {
                Err(error) if error.kind == Kind::Rejected => Err(self.refusal(&error).into()),
                // For a create, "not found" is about the workspace.
                result if parent.is_none() => Ok(result.unless(&[Kind::Conflict])?.into()),
                result => Ok(result.unless(&OUTDATED)?.into()),
            }
        };
        let written = self.until(waiter, write).await;
        lock(&self.progress).has_written = written.as_ref().err().and_then(Failure::cause::<FleetError>).is_none();
        written
    }

    async fn write_holders(&self, waiter: &Waiter, on: &StoredParent, holders: &Holders) -> Result<Written, Failure> {
        if Holders::from_annotations(&on.parent.metadata.annotations) == *holders {
            return Ok(Written::Done);
        }
        Ok(stored(&on.parent).write_holders(waiter, holders).await?.into())
    }

    async fn ready(&self, waiter: &Waiter) -> Result<(), Failure> {
        let Some(min_clusters) = self.request.min_clusters else { return Ok(()) };
        let before = lock(&self.progress).before.clone().map(|(_, before)| before).unwrap_or_default();
        let rolled_out = until_rolled_out(waiter, &self.id, History::new(before, min_clusters)).await?;
        lock(&self.progress).rolled_out = rolled_out;
        Ok(())
    }

    async fn delete(&self, waiter: &Waiter, StoredParent { parent, .. }: &StoredParent) -> Result<Written, Failure> {
        self.request.permissions.check_claims(waiter, parent, None).await?;
        if stored(parent).delete(waiter).await? == Written::Outdated {
            return Ok(Written::Outdated);
        }
        // A HelmOp goes before its Bundle.
        let is_gone = || async {
            match waiter.api().fleet_parent(&self.id).await? {
                None if !waiter.api().bundles_of(&self.id).await?.is_empty() => {
                    Pending::coming("a Bundle is still there").hold()
                }
                _ => Ok(Written::Done),
            }
        };
        waiter.until(format!("the deletion of the {}", self.id), is_gone).await
    }
}
