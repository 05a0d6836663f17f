//! The definitions in a chart's `crds/` folder, which Helm installs once and never upgrades.

use serde_json::Value;

use super::objects::FIELD_MANAGER;
use super::{Error, ReleaseId};
use crate::helm::archive::Archive;
use crate::kube::drift::{Refused, compare};
use crate::kube::jobs::JobWatch;
use crate::kube::wait::until_healthy;
use crate::kube::write::{ObjectWrite, Style};
use crate::object::Declared;
use crate::rancher::action::Content;
use crate::rancher::{ApiError, ErrorKind};
use crate::wait::{Pending, Probe, Waiter};

/// What `helm install` would take from `crds/` for this chart and these values.
pub(super) async fn read(waiter: &Waiter, content: &Content) -> Result<Vec<Declared>, Error> {
    let Content { chart_name, version, values, local, .. } = content;
    if local.skip_crds {
        return Ok(Vec::new());
    }
    let packed =
        waiter.ask(format!("the archive of chart {chart_name}"), || waiter.api().packed_chart(content)).await?;
    let crds = Archive::unpack(&packed).and_then(|archive| archive.crds(values));
    crds.map_err(|error| Error::Archive { chart: format!("{chart_name} {version}"), error })
}

/// Creates or updates every definition, and waits until each is established. Deletes none.
pub(super) async fn apply(waiter: &Waiter, release: &ReleaseId, content: &Content) -> Result<(), Error> {
    let crds = read(waiter, content).await?;
    for crd in &crds {
        let object = crd.reference.clone();
        if let Err(error) = waiter.until(object.to_string(), || apply_one(waiter, release, crd)).await? {
            return Err(Error::CrdRefused { release: release.clone(), refused: Box::new(Refused { object, error }) });
        }
    }
    let objects: Vec<_> = crds.into_iter().map(|crd| crd.reference).collect();
    Ok(until_healthy(waiter, &objects, &release.namespace, &JobWatch::default()).await?)
}

/// The inner error is a refusal, which waiting does not mend.
async fn apply_one(waiter: &Waiter, release: &ReleaseId, crd: &Declared) -> Probe<Result<(), ApiError>> {
    let Some(location) = waiter.api().locate(&crd.reference, &release.namespace).await? else {
        return Pending::uncertain(format!("the cluster does not serve {}", crd.reference.api_version)).not_ready();
    };
    let body = compare::normalise(crd, &location.collection.namespace);
    let (api, at, body, field_manager) = (waiter.api(), &location, &body, FIELD_MANAGER);
    let write = async {
        let live = api.object(at).await?;
        let over = live.as_ref();
        ObjectWrite { api, at, body, over, before: None, field_manager, style: Style::Helm, dry_run: false }
            .send()
            .await
    };
    match write.await {
        Ok(_) => Ok(Ok(())),
        Err(error) if matches!(error.kind, ErrorKind::Rejected | ErrorKind::Forbidden) => Ok(Err(error)),
        Err(error) => Err(error.into()),
    }
}

/// The names of the chart's own definitions that would serve some of `kinds`, which are API versions and kinds.
/// Empty if the chart cannot be read: the kinds are then waited for like any others.
pub(super) async fn providing(waiter: &Waiter, content: &Content, kinds: &[(String, String)]) -> Vec<String> {
    let mut crds = read(waiter, content).await.unwrap_or_default();
    crds.retain(|crd| kinds.iter().any(|(api_version, kind)| served_version(&crd.body, api_version, kind).is_some()));
    crds.into_iter().map(|crd| crd.reference.name).collect()
}

/// The schema that one of `crds` gives a kind.
pub(super) fn schema<'a>(crds: &'a [Declared], api_version: &str, kind: &str) -> Option<&'a Value> {
    crds.iter().find_map(|crd| Some(&served_version(&crd.body, api_version, kind)?["schema"]["openAPIV3Schema"]))
}

fn served_version<'a>(crd: &'a Value, api_version: &str, kind: &str) -> Option<&'a Value> {
    let (spec, (group, version)) = (&crd["spec"], api_version.split_once('/')?);
    let versions = spec["versions"].as_array().filter(|_| spec["group"] == group && spec["names"]["kind"] == kind)?;
    versions.iter().find(|found| found["name"] == version && found["served"] == true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_provides_only_the_versions_that_it_serves() {
        let crd =
            "spec: {group: a.io, names: {kind: Cog}, versions: [{name: v1, served: false}, {name: v2, served: true}]}";
        let crd: Value = serde_norway::from_str(crd).unwrap();
        assert!(served_version(&crd, "a.io/v2", "Cog").is_some());
        for (api_version, kind) in [("a.io/v1", "Cog"), ("a.io/v2", "Gear"), ("b.io/v2", "Cog"), ("v2", "Cog")] {
            assert!(served_version(&crd, api_version, kind).is_none(), "{api_version} {kind}");
        }
    }
}
