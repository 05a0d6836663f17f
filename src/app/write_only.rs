//! The installed `values_wo`. The state has neither its keys nor its values, only their place in one of Helm's
//! revisions.

use super::App;
use super::release::{Positions, ReleaseHistory, ReleaseId};
use super::state::{Private, parsed_values};
use crate::helm::placeholders::WITHHELD;
use crate::helm::record::Status;
use crate::helm::values::{KeyPaths, Values};
use crate::helm::yaml;
use crate::plugin::{Headline, Reportable, headline};
use crate::rancher::releases::{Revision, Revisions};
use crate::terraform::input::{known, text};
use crate::wait::{Failure, Waiter};

/// Where a release has write-only values.
#[derive(Default)]
pub struct Unseen {
    pub paths: KeyPaths,
    /// Those that no longer hold what was sent.
    pub changed: KeyPaths,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`values_wo_version` has not changed, so {release} should keep its write-only values. But the token may not read them, \
     or Helm no longer has the revision that holds them.\n\n{}",
    if self.loses_them {
        "`values_wo` is null, so an upgrade would remove them. Set `values_wo`, or change `values_wo_version` to remove them."
    } else {
        "The present text of `values_wo` is sent instead."
    }
)]
pub struct Unreadable {
    release: ReleaseId,
    pub loses_them: bool,
}

impl Reportable for Unreadable {
    fn headline(&self) -> Headline {
        headline!("Write-only values cannot be kept")
    }
}

/// Remembers that `revision` has the right values at `paths`.
pub fn record(private: &mut Private, revision: &Revision, paths: &KeyPaths) {
    private.checked_revision = revision.number;
    private.write_only_positions = revision.values.as_ref().map(|values| Positions::of(paths, values));
    private.unseen_paths.clear();
}

/// The values that were sent, if `history` has the recorded revision and shows its values.
fn sent(private: &Private, history: &ReleaseHistory) -> Option<Values> {
    let values = history.revisions.iter().find(|it| it.number == private.checked_revision)?.values.as_ref()?;
    let paths = match &private.write_only_positions {
        Some(positions) => positions.paths_in(values)?,
        None => Some(private.unseen_paths.clone()).filter(|paths| !paths.is_empty())?,
    };
    Some(values.filtered(|path| path.overlaps(&paths)))
}

async fn read_sent(waiter: &Waiter, release: &ReleaseId, private: &Private) -> Result<Option<Values>, Failure> {
    Ok(sent(private, &ReleaseHistory::wait(waiter, release, Revisions::Number(private.checked_revision)).await?))
}

/// Compares the newest revision with the recorded one, and records it instead if it has the same write-only values.
pub async fn refresh(
    waiter: &Waiter,
    app: &App,
    private: &mut Private,
    history: &ReleaseHistory,
) -> Result<Unseen, Failure> {
    let Some(newest) = history.newest().filter(|_| private.write_only) else { return Ok(Unseen::default()) };
    let Some(live) = &newest.values else { return Ok(Unseen::default()) };
    let sent = match sent(private, history) {
        Some(sent) => Some(sent),
        None => read_sent(waiter, &app.real_location(), private).await?,
    };
    let Some(sent) = sent else {
        let paths = suspects(app, history, live);
        // Nothing has run since the apply, although its token could not see the values.
        let changed = if newest.number == private.checked_revision { KeyPaths::new() } else { paths.clone() };
        return Ok(Unseen { paths, changed });
    };
    let paths = sent.data_paths();
    let changed: KeyPaths = paths.iter().filter(|path| sent.get(path) != live.get(path)).cloned().collect();
    if changed.is_empty() && newest.status() == Status::Deployed {
        record(private, newest, &paths);
    }
    Ok(Unseen { paths, changed })
}

/// The paths that may be write-only, when the recorded revision cannot tell.
fn suspects(app: &App, history: &ReleaseHistory, live: &Values) -> KeyPaths {
    let [plain, sensitive] = [&app.values, &app.sensitive_values].map(|text| parsed_values(text).unwrap_or_default());
    let mut paths = if history.may_hide_secrets() { live.data_paths() } else { history.secrets().paths };
    paths.retain(|path| sensitive.get(path).is_none() && plain.get(path).is_none_or(|value| *value == WITHHELD));
    paths
}

/// Whether an update keeps the installed write-only values, whatever the configuration's text is now.
pub fn stays(config: &App, prior: &App) -> bool {
    config.values_wo_version.is_value() && config.values_wo_version == prior.values_wo_version
}

/// Puts the installed write-only values into `arguments`, unless their version changes.
pub async fn keep(
    waiter: &Waiter,
    arguments: &mut App,
    prior: &App,
    private: &Private,
) -> Result<Option<Unreadable>, Failure> {
    if !stays(arguments, prior) {
        return Ok(None);
    }
    if !private.write_only {
        arguments.values_wo.take();
        return Ok(None);
    }
    let release = prior.real_location();
    let Some(sent) = read_sent(waiter, &release, private).await? else {
        let loses_them = !arguments.values_wo.is_unknown() && text(&arguments.values_wo).is_none();
        return Ok(Some(Unreadable { release, loses_them }));
    };
    arguments.values_wo = known(&yaml::to_text(&sent));
    Ok(None)
}
