//! Making an object what its text says.
//!
//! A server-side apply does that in one request, but not always. It keeps a field that someone else has written too,
//! adds the text's form of a field beside an edited one, and refuses some objects that kubectl and Helm 3 take. Then the
//! whole change is worked out here and sent as one patch, and an apply follows to record which fields are the text's.

pub mod managers;
pub mod merge;
mod obstacles;
pub mod outline;

use serde_json::Value;

use self::managers::Managers;
use self::merge::{Merged, conditional_patch};
use self::outline::Outline;
use crate::ownership::HOLDERS;
use crate::rancher::objects::{AnyObject, Apply, ObjectPath, PlainWrite};
use crate::rancher::{ApiError, ClusterApi, ErrorKind};

/// Each costs one request.
const MAX_OBSTACLES: usize = 20;
/// How often an apply is sent after a patch, while a controller answers that patch with writes of its own.
const MAX_APPLIES: usize = 4;

/// Whose result a write is to have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    /// An unknown field is refused, and a field that has left the text is removed.
    Kubectl,
    /// An unknown field is dropped.
    Helm,
}

#[derive(Clone, Copy)]
pub struct ObjectWrite<'a> {
    pub api: ClusterApi<'a>,
    pub at: &'a ObjectPath,
    /// With a `resourceVersion`, the write is conditional.
    pub body: &'a Value,
    /// `None` for an object that does not exist.
    pub over: Option<&'a AnyObject>,
    pub before: Option<&'a Outline>,
    pub field_manager: &'a str,
    pub style: Style,
    pub dry_run: bool,
}

impl ObjectWrite<'_> {
    pub async fn send(self) -> Result<AnyObject, ApiError> {
        let Some(live) = self.over else { return self.create().await };
        if self.style == Style::Kubectl && self.merged(live).is_beyond_apply {
            return Box::pin(self.patch(live)).await;
        }
        match self.apply(self.body).await {
            Err(refusal) if may_pass_otherwise(&refusal) => {
                Box::pin(self.patch(live)).await.map_err(|error| clearer(refusal, error))
            }
            result => result,
        }
    }

    pub fn merged(self, live: &AnyObject) -> Merged {
        merge::merge(self.body, &live.json, self.before, &Managers::of(&live.json, self.field_manager))
    }

    async fn apply(self, body: &Value) -> Result<AnyObject, ApiError> {
        let how = Apply { field_manager: self.field_manager, force: true, dry_run: self.dry_run };
        self.api.apply_object(self.at, body, how).await
    }

    fn plainly(&self) -> PlainWrite<'_> {
        PlainWrite { field_manager: self.field_manager, is_strict: self.style == Style::Kubectl, dry_run: self.dry_run }
    }

    async fn create(self) -> Result<AnyObject, ApiError> {
        let refusal = match self.apply(self.body).await {
            // A member of a Rancher project may create a namespace, and patch it only once it is in the project.
            Err(error) if error.kind == ErrorKind::Forbidden && self.at.reference().is_namespace() => error,
            Err(error) if error.is_beyond_server_side_apply() || (error.is_invalid() && self.style == Style::Helm) => {
                error
            }
            result => return result,
        };
        let mut body = self.body.clone();
        body["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        self.api.create_object(self.at, &body, self.plainly()).await.map_err(|error| clearer(refusal, error))
    }

    async fn patch(self, live: &AnyObject) -> Result<AnyObject, ApiError> {
        let (mut wanted, mut obstacles) = (self.merged(live).object, 0);
        let patched = loop {
            let patch = match self.dry_run {
                true => merge::difference(&live.json, &wanted),
                false => conditional_patch(&live.json, &wanted),
            };
            match self.api.merge_object(self.at, &patch, self.plainly()).await {
                Err(error)
                    if obstacles < MAX_OBSTACLES
                        && may_pass_otherwise(&error)
                        && obstacles::remove_one(&mut wanted, self.body, &error.message) =>
                {
                    obstacles += 1
                }
                result => break result?,
            }
        };
        if self.dry_run { Ok(patched) } else { self.apply_after(patched).await }
    }

    async fn apply_after(self, mut latest: AnyObject) -> Result<AnyObject, ApiError> {
        let (mut body, holders) = (self.body.clone(), latest.metadata.annotations.get(HOLDERS).cloned());
        for _ in 0..MAX_APPLIES {
            body["metadata"]["resourceVersion"] = latest.metadata.resource_version.as_str().into();
            body["metadata"]["uid"] = latest.metadata.uid.as_str().into();
            match self.apply(&body).await {
                Err(error) if error.kind == ErrorKind::Conflict => {}
                Err(error) if may_pass_otherwise(&error) => break,
                result => return result,
            }
            let is_as_patched = |now: &AnyObject| {
                now.metadata.uid == latest.metadata.uid && now.metadata.annotations.get(HOLDERS) == holders.as_ref()
            };
            let Some(now) = self.api.object(self.at).await?.filter(is_as_patched) else { break };
            latest = now;
        }
        Ok(latest)
    }
}

fn may_pass_otherwise(refusal: &ApiError) -> bool {
    refusal.is_beyond_server_side_apply() || (refusal.is_invalid() && !refusal.is_about_immutable_field())
}

/// A patch's refusal of an unknown field quotes the whole object, and an apply's names only the field.
fn clearer(of_apply: ApiError, of_other_write: ApiError) -> ApiError {
    let is_same_fault = of_other_write.is_about_unknown_field() || of_other_write.message.contains("cannot unmarshal");
    if is_same_fault && !of_apply.message.contains("duplicate entries") { of_apply } else { of_other_write }
}
