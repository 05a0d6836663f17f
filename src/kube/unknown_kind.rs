//! Telling a kind that is mistyped from one whose CRD has yet to come.

use crate::helm::index::near_names;
use crate::object::ObjectRef;
use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::{ApiError, ClusterApi, ErrorKind, Optional};
use crate::wait::{Cause, Pending};

const KIND_ADVICE: &str = "Check its `apiVersion` and `kind`. If an app or another manifest defines the kind, name \
     that in `depends_on`. A kind that is named in `wait_for.api_resources` is waited for as long as `timeouts` allow.";

#[derive(Debug, thiserror::Error)]
#[error(
    "The cluster has no kind {} in {}.{suggestion} Correct the `apiVersion` or the `kind` of {object}.",
    object.kind,
    object.api_version
)]
pub struct UnknownKind {
    object: ObjectRef,
    /// A sentence, or nothing.
    suggestion: String,
    /// No CRD can add the kind, or one that is served is spelt almost the same.
    pub is_final: bool,
}

impl Cause for UnknownKind {}

impl Reportable for UnknownKind {
    fn headline(&self) -> Headline {
        headline!("Unknown kind")
    }
}

impl UnknownKind {
    /// For an object whose kind is not served.
    pub async fn of(api: ClusterApi<'_>, object: &ObjectRef) -> Result<Self, ApiError> {
        let served = api.kinds(&object.api_version).await?;
        let names = || served.iter().map(|served| served.kind.as_str());
        let typed = object.kind.to_lowercase();
        let slip = names().find(|name| strsim::damerau_levenshtein(&typed, &name.to_lowercase()) <= 1);
        let mut suggestion = slip.map(str::to_owned);
        if suggestion.is_none() && !object.is_custom() {
            suggestion = built_in_version(api, &object.kind).await?.map(|version| format!("`apiVersion: {version}`"));
        }
        let suggestion = suggestion.or_else(|| near_names(&object.kind, names()).into_iter().next());
        Ok(Self {
            object: object.clone(),
            suggestion: suggestion.map(|right| format!(" Did you mean {right}?")).unwrap_or_default(),
            is_final: slip.is_some() || !object.is_custom(),
        })
    }

    /// A reader waits its whole time for a CRD, as it does for the object.
    pub fn pending_for_reader(self) -> Pending {
        if self.is_final { self.pending() } else { Pending::expected(self.pending().why) }
    }

    pub fn pending(self) -> Pending {
        let ObjectRef { api_version, kind, .. } = &self.object;
        let why = format!("the cluster does not serve the kind {kind} in {api_version}.{}", self.suggestion);
        if self.is_final { Pending::confirming(self, why) } else { Pending::uncertain(why).advising(KIND_ADVICE) }
    }
}

async fn built_in_version(api: ClusterApi<'_>, kind: &str) -> Result<Option<String>, ApiError> {
    for version in api.api_versions().await?.into_iter().filter(|it| crate::object::is_built_in(it)) {
        let served = api.kinds(&version).await.none_on(&[ErrorKind::ServerError])?.unwrap_or_default();
        if served.iter().any(|served| served.kind == kind) {
            return Ok(Some(version));
        }
    }
    Ok(None)
}
