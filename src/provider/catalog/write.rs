//! Creating, updating and destroying a catalog.

use std::collections::BTreeSet;

use tf_provider::Diagnostics;

use super::state::{self, Catalog, Fields, Private};
use crate::plugin::Report;
use crate::provider::input::{TextMap, configured_in, entries, known, string, text, unless_errors};
use crate::provider::report::{self, Explain};
use crate::provider::run::Run;
use crate::provider::timeouts;
use crate::rancher::kube::Edits;
use crate::rancher::repo::{Repo, RepoChange, Settings};
use crate::rancher::server_version::{self, ServerVersion};
use crate::readiness::{Budget, Pending, Probe, Waiter, repository};
use crate::release::marks;

/// Rancher creates these itself, and would create them again.
const BUILT_IN: [&str; 3] = ["rancher-charts", "rancher-partner-charts", "rancher-rke2-charts"];

/// Starts the `owner_id` of a catalog that was there before its resource, so that a destroy only forgets it.
const FOUND: &str = "found:";

fn waiter(run: &Run, fields: &Fields, budget: Budget) -> Waiter {
    Waiter::new(&run.server, &string(&fields.cluster_id), fields.subject(), budget)
}

/// Sets the configured keys and removes those that were ours, and adds them all to `managed`.
fn edits(planned: &TextMap, config: &TextMap, managed: &mut BTreeSet<String>) -> Edits {
    let wanted = entries(&configured_in(planned, config));
    managed.extend(wanted.keys().cloned());
    managed.iter().map(|key| (key.clone(), wanted.get(key).cloned())).collect()
}

/// What to write, once it is known that the server can take it.
async fn change<'a>(
    waiter: &'a Waiter,
    diags: &mut Diagnostics,
    planned: &Fields,
    config: &Fields,
    private: &mut Private,
) -> Option<(RepoChange, &'a ServerVersion)> {
    let settings = planned.settings(diags);
    unless_errors(diags, ())?;
    let server = &waiter.settings().await.explain(diags)?.version;
    if settings.is_oci() && !server.has(server_version::OCI) {
        let detail =
            format!("OCI catalogs need Rancher {} or later, and this server runs {server}.", server_version::OCI);
        diags.fail("url", "OCI is not supported", detail);
        return None;
    }
    report::warn(diags, state::ignored(&settings, server));
    let labels = edits(&planned.labels, &config.labels, &mut private.label_keys);
    let annotations = edits(&planned.annotations, &config.annotations, &mut private.annotation_keys);
    Some((RepoChange { settings, labels, annotations }, server))
}

pub async fn create(
    mut planned: Catalog,
    run: &Run,
    diags: &mut Diagnostics,
    config: &Catalog,
) -> Option<(Catalog, Private)> {
    let waiter = waiter(run, &planned.fields, timeouts::budgets(diags, &planned.timeouts).create);
    let name = string(&planned.fields.name);
    let expected = repository::Expected::announce(&waiter, &name);
    let (owner, mut found, mut private) = (marks::fresh_id(), false, Private::default());
    let (mut change, server) = change(&waiter, diags, &planned.fields, &config.fields, &mut private).await?;
    change.annotations.insert(marks::OWNER.to_owned(), Some(owner.clone()));
    let mut wait = waiter.wait_for(format!("catalog {name}"));
    let written = loop {
        if let Some(written) = wait.step(establish(&waiter, &name, &change, server, &mut found)).await.explain(diags)? {
            break written;
        }
    };
    drop(expected);
    let repo = match written {
        Ok(repo) => repo,
        Err(other) => {
            let detail = format!(
                "The catalog {name:?} already exists with other settings ({}). Nothing was changed. Import it with \
                 the id \"{}.{name}\", or choose another name.",
                differences(&other, &change.settings).join(", "),
                waiter.api().id,
            );
            diags.fail("name", "Catalog already exists", detail);
            return None;
        }
    };
    let indexed = repository::settled(&waiter, &name).await.explain(diags);
    let repo = if found {
        // Stamped last, so that a failure does not take it from its owner.
        indexed?;
        let stamp = || async { Ok(waiter.api().update_repo(&name, &change).await?) };
        let stamped = waiter.until(format!("catalog {name}"), stamp).await.explain(diags)?;
        let detail =
            format!("The catalog {name:?} was already there with these settings. A destroy will leave it in place.");
        diags.warn("name", "Existing catalog taken into the state", detail);
        stamped
    } else {
        // One that we made stays, as tainted if its index failed, or corrected settings would be refused as another's.
        indexed.unwrap_or(repo)
    };
    planned.fields.resource_version = known(&repo.metadata.resource_version);
    planned.owner_id = known(&if found { format!("{FOUND}{owner}") } else { owner });
    Some((planned, private))
}

/// Creates the catalog, or finds one that has the same settings. The inner error is a stranger's settings.
async fn establish(
    waiter: &Waiter,
    name: &str,
    change: &RepoChange,
    server: &ServerVersion,
    found: &mut bool,
) -> Probe<Result<Repo, Settings>> {
    let Some(existing) = waiter.api().repo(name).await? else {
        *found = false;
        return Ok(Ok(waiter.api().create_repo(name, change).await?));
    };
    if existing.metadata.deletion_timestamp.is_some() {
        return Pending::coming("an earlier one of that name is being deleted").hold();
    }
    // Our own write, whose reply was lost.
    if change.annotations.get(marks::OWNER) == Some(&existing.metadata.annotations.get(marks::OWNER).cloned()) {
        return Ok(Ok(existing));
    }
    let theirs = state::overlooking_dropped(existing.spec.settings.clone(), &change.settings, server);
    if theirs != change.settings {
        return Ok(Err(theirs));
    }
    *found = true;
    Ok(Ok(existing))
}

fn differences(found: &Settings, wanted: &Settings) -> Vec<String> {
    let (found, wanted) = (serde_json::json!(Fields::from(found)), serde_json::json!(Fields::from(wanted)));
    let differing = found.as_object().into_iter().flatten().filter(|(name, value)| wanted[name] != **value);
    differing.map(|(name, _)| format!("`{name}`")).collect()
}

pub async fn update(
    mut planned: Catalog,
    run: &Run,
    diags: &mut Diagnostics,
    config: &Catalog,
    private: &mut Private,
) -> Option<Catalog> {
    let keys = |map| entries(map).into_keys().collect();
    if !planned.fields.resource_version.is_unknown() {
        (private.label_keys, private.annotation_keys) = (keys(&config.fields.labels), keys(&config.fields.annotations));
        return Some(planned);
    }
    let waiter = waiter(run, &planned.fields, timeouts::budgets(diags, &planned.timeouts).update);
    let name = string(&planned.fields.name);
    let (change, _) = change(&waiter, diags, &planned.fields, &config.fields, private).await?;
    private.unconfirmed = true;
    let write = || async { Ok(waiter.api().update_repo(&name, &change).await?) };
    waiter.until(format!("catalog {name}"), write).await.explain(diags)?;
    let repo = repository::settled(&waiter, &name).await.explain(diags)?;
    private.unconfirmed = false;
    (private.label_keys, private.annotation_keys) = (keys(&config.fields.labels), keys(&config.fields.annotations));
    planned.fields.resource_version = known(&repo.metadata.resource_version);
    Some(planned)
}

pub async fn destroy(catalog: &Catalog, run: &Run, diags: &mut Diagnostics) -> Option<()> {
    let name = string(&catalog.fields.name);
    let waiter = waiter(run, &catalog.fields, timeouts::budgets(diags, &catalog.timeouts).delete);
    let delete = || async {
        let Some(repo) = waiter.api().repo(&name).await? else { return Ok(None) };
        if repo
            .metadata
            .annotations
            .get(marks::OWNER)
            .is_some_and(|owner| Some(owner.as_str()) != text(&catalog.owner_id))
        {
            return Ok(Some("now belongs to another resource"));
        }
        if repo.metadata.deletion_timestamp.is_none() {
            waiter.api().delete_repo(&repo.metadata).await?;
            // Only a finalizer keeps it now, so the usual case needs no pause.
            if waiter.api().repo(&name).await?.is_none() {
                return Ok(None);
            }
        }
        Pending::coming("it is still there").hold()
    };
    let kept = match () {
        () if string(&catalog.owner_id).starts_with(FOUND) => Ok(Some("was there before this resource")),
        () if BUILT_IN.contains(&name.as_str()) => Ok(Some("is built into Rancher")),
        () => waiter.until(format!("the deletion of catalog {name}"), delete).await,
    };
    if let Ok(Some(reason)) = kept {
        diags.warn(
            "",
            "Catalog left in place",
            format!("The catalog {name:?} {reason}, so it was only removed from the state."),
        );
    }
    report::destroyed(diags, kept.map(drop).map_err(Into::into))
}
