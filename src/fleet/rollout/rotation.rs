//! The credentials of a Fleet object: the Secret for new ones, and going back to the old ones if those are refused.

use std::sync::Mutex;

use serde_json::json;

use super::spec;
use crate::helm::values::Values;
use crate::kube::credentials::{Credentials, SecretStore};
use crate::plugin::{Message, headline};
use crate::rancher::fleet::{FleetId, FleetKind, FleetObject};
use crate::shared::lock;
use crate::wait::{Failure, Waiter};

/// The fields of both kinds of Fleet object that say where the credentials are sent.
const ADDRESS: [&str; 3] = ["repo", "helm.repo", "helm.chart"];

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

pub fn secret_of(fleet_object: &FleetObject) -> &str {
    spec::text(&fleet_object.spec, secret_field(fleet_object.kind))
}

/// The credentials of one create, update or destroy.
pub struct Rotation {
    id: FleetId,
    wanted: Option<Credentials>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    new_secret: Option<String>,
    has_seen_own_secret: bool,
    has_replaced: bool,
    /// The Secret that the Fleet object named for the same address, before the write.
    replaced: Option<String>,
}

impl Rotation {
    pub fn new(id: FleetId, wanted: Option<Credentials>) -> Self {
        Self { id, wanted, progress: Mutex::default() }
    }

    pub fn has_credentials(&self) -> bool {
        self.wanted.is_some()
    }

    pub fn has_replaced(&self) -> bool {
        lock(&self.progress).has_replaced
    }

    /// The Secret that `fleet_object` names, if that has the wanted credentials.
    pub async fn good_secret(&self, waiter: &Waiter, fleet_object: &FleetObject) -> Result<Option<String>, Failure> {
        let (store, secret) = (secret_store(&self.id), secret_of(fleet_object));
        lock(&self.progress).has_seen_own_secret |= store.could_have_named(secret);
        let Some(wanted) = &self.wanted else { return Ok(None) };
        Ok(store.holds(waiter, secret, wanted).await?.then(|| secret.to_owned()))
    }

    /// The Secret for the spec to name. It is made unless `good` is one.
    pub async fn secret(&self, waiter: &Waiter, good: Option<String>) -> Result<Option<String>, Failure> {
        let Some(wanted) = &self.wanted else { return Ok(None) };
        let known = good.or_else(|| lock(&self.progress).new_secret.clone());
        if known.is_some() {
            return Ok(known);
        }
        let name = secret_store(&self.id).create(waiter, wanted).await?;
        Ok(Some(lock(&self.progress).new_secret.insert(name).clone()))
    }

    /// Call this before `next` is written over `fleet_object`. Tells whether it names other credentials.
    pub fn note_write(&self, fleet_object: &FleetObject, next: &Values) -> bool {
        let old = secret_of(fleet_object);
        let replaces = old != spec::text(next, secret_field(self.id.kind));
        if replaces {
            let is_same_address =
                ADDRESS.iter().all(|name| spec::text(&fleet_object.spec, name) == spec::text(next, name));
            let mut progress = lock(&self.progress);
            progress.has_replaced = true;
            progress.replaced = Some(old.to_owned()).filter(|old| is_same_address && !old.is_empty());
        }
        replaces
    }

    /// After the repository has refused the new credentials. Returns a warning if there were old ones to go back to.
    pub async fn go_back(&self, waiter: &Waiter) -> Option<Message> {
        let fields = json!({secret_field(self.id.kind): lock(&self.progress).replaced.clone()?});
        waiter.ask(format!("the {}", self.id), || waiter.api().patch_fleet_spec(&self.id, &fields)).await.ok()?;
        let detail = format!("The new credentials were refused, so the {} uses its earlier ones again.", self.id);
        Some(Message::new(headline!("Earlier credentials restored"), detail))
    }

    /// Deletes the credentials that the Fleet object no longer names. It needs no right to Secrets if there never were
    /// any.
    pub async fn clean_up(&self, waiter: &Waiter) -> Option<Message> {
        if self.wanted.is_none() && !lock(&self.progress).has_seen_own_secret {
            return None;
        }
        secret_store(&self.id).clean_up(&waiter.for_cleanup()).await
    }
}
