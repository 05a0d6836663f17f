//! What all the objects of one apply or one destroy share.

use std::collections::HashSet;
use std::sync::Mutex;

use tokio::sync::OnceCell;

use super::comparison;
use crate::kube::drift::{Comparison, IgnoreRule, ScaleTargets};
use crate::kube::fetch;
use crate::object::{Declared, ObjectMap, ObjectRef};
use crate::ownership::{Claim, Holders, LastObject, Live};
use crate::rancher::objects::{AnyObject, ObjectPath};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::shared::{PerKey, lock};
use crate::wait::{Failure, Waiter};

/// What a manifest itself brings for its other objects.
#[derive(Default)]
pub struct Provided {
    namespaces: HashSet<String>,
    /// Each as `GROUP/KIND`.
    kinds: HashSet<String>,
    /// So one that does not answer is on its way.
    pub has_webhook: bool,
}

impl Provided {
    pub fn by<'a>(objects: impl IntoIterator<Item = &'a Declared>) -> Self {
        let mut provided = Self::default();
        for Declared { reference, body } in objects {
            let (spec, text) =
                (&body["spec"], |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned());
            provided.namespaces.extend(reference.is_namespace().then(|| reference.name.clone()));
            let kind = || format!("{}/{}", text(&spec["group"]), text(&spec["names"]["kind"]));
            provided.kinds.extend(reference.is_crd().then(kind));
            provided.has_webhook |=
                reference.kind.ends_with("WebhookConfiguration") || spec["conversion"]["strategy"] == "Webhook";
        }
        provided
    }

    pub fn has_kind_of(&self, object: &ObjectRef) -> bool {
        self.kinds.contains(&format!("{}/{}", object.group(), object.kind))
    }

    pub fn has_namespace_of(&self, object: &ObjectRef) -> bool {
        self.namespaces.contains(&object.namespace)
    }

    /// Whether Kubernetes has put `live` into a Namespace that the manifest has made.
    pub async fn includes(&self, api: ClusterApi<'_>, live: &AnyObject) -> Result<bool, ApiError> {
        let object = live.reference();
        let is_in_every_namespace = (object.is("", "ServiceAccount") && object.name == "default")
            || (object.is("", "ConfigMap") && object.name == "kube-root-ca.crt");
        if !is_in_every_namespace || !self.has_namespace_of(&object) || Live::of(&live.metadata).holders.is_recorded() {
            return Ok(false);
        }
        let namespace = api.namespace(&object.namespace).await?;
        Ok(namespace.is_some_and(|namespace| !Live::of(&namespace).holders.is_made_by_other_tool()))
    }
}

pub struct Context<'a> {
    pub comparison: Comparison<'a>,
    pub scale_targets: ScaleTargets,
    pub provided: Provided,
    pub is_imported: bool,
    /// Each answers one read.
    listed: Mutex<ObjectMap<Option<AnyObject>>>,
    /// By uid: the holders of the last objects of other creates, as they were before this apply wrote any.
    last_objects: PerKey<String, OnceCell<Holders>>,
}

impl<'a> Context<'a> {
    pub fn new(api: ClusterApi<'a>, ignore: &'a [IgnoreRule], provided: Provided) -> Self {
        Self {
            comparison: comparison(api, ignore),
            scale_targets: ScaleTargets::default(),
            provided,
            is_imported: false,
            listed: Mutex::default(),
            last_objects: PerKey::default(),
        }
    }

    /// Saves the first read of most of `objects`, if they are many.
    pub async fn list(&self, waiter: &Waiter, objects: &[ObjectRef]) -> Result<(), Failure> {
        let listed = waiter.until("its objects", || async { Ok(fetch::listed(waiter.api(), objects).await) }).await?;
        *lock(&self.listed) = listed;
        Ok(())
    }

    pub async fn read(&self, at: &ObjectPath) -> Result<Option<AnyObject>, ApiError> {
        let listed = lock(&self.listed).remove(&at.reference());
        match listed {
            Some(answer) => Ok(answer),
            None => fetch::read(self.comparison.api, at).await,
        }
    }

    /// `holders`, with the ids of creates that were killed before their last write as unconfirmed.
    pub async fn without_killed_creates(&self, mut holders: Holders, me: &Claim) -> Result<Holders, ApiError> {
        for (id, LastObject { object, uid }) in holders.last_objects(me) {
            let read = || async {
                let found = self.comparison.api.find(&object, "").await.none_on(&[ErrorKind::Forbidden])?.flatten();
                Ok(found
                    .filter(|found| found.metadata.uid == uid)
                    .map(|found| Live::of(&found.metadata).holders)
                    .unwrap_or_default())
            };
            if self.last_objects.get(uid.clone()).get_or_try_init(read).await?.is_unconfirmed(&id) {
                holders = holders.with_unconfirmed(&id);
            }
        }
        Ok(holders)
    }
}
