//! Helm's command line for an action. It gives the result that Rancher's pod gives.

use crate::helm::program::{Program, SKIP_SCHEMA};
use crate::rancher::action::{Action, Flags, Verb};

/// As in Rancher.
const HISTORY: i64 = 5;
/// Rancher's list of apps shows the catalog that this names. Helm removes a label whose value is `null`.
const CATALOG_LABEL: &str = "catalog.cattle.io/cluster-repo-name";

/// All but the chart and the post-renderer.
pub fn of(helm: &Program, action: &Action<'_>) -> Vec<String> {
    let Action { verb, namespace, release, description, timeout, flags, keeps_claims: _ } = action;
    // Without `..`, so that a new flag cannot be forgotten here.
    let Flags {
        wait,
        no_hooks,
        disable_open_api_validation,
        skip_schema_validation,
        force,
        cleanup_on_fail,
        take_ownership,
        max_history,
        tolerations: _,
        description: _,
    } = **flags;
    let mut words = match verb {
        Verb::Install { .. } => vec!["install".to_owned(), release.to_string()],
        Verb::Upgrade { .. } => {
            vec!["upgrade".to_owned(), release.to_string(), "--install".into(), "--reset-values".into()]
        }
        Verb::Rollback { revision } => vec!["rollback".to_owned(), release.to_string(), revision.to_string()],
        Verb::Test => vec!["test".to_owned(), release.to_string()],
        Verb::Uninstall => vec!["uninstall".to_owned(), release.to_string()],
    };
    let mut add = |flag: &str, is_on: bool| words.extend(is_on.then(|| flag.to_owned()));
    add(&format!("--namespace={namespace}"), true);
    add(&format!("--timeout={}s", timeout.as_secs().max(1)), true);
    add(&format!("--description={description}"), !matches!(verb, Verb::Rollback { .. } | Verb::Test));
    add("--no-hooks", no_hooks && !matches!(verb, Verb::Test));
    if !matches!(verb, Verb::Uninstall | Verb::Test) && helm.is_helm_4() {
        // Under server-side apply, Helm 4 fails on a field that someone else has changed. Taking over needs that mode.
        add(&format!("--server-side={take_ownership}"), true);
        add("--force-conflicts", take_ownership);
    }
    if matches!(verb, Verb::Upgrade { .. } | Verb::Rollback { .. }) {
        add(&format!("--history-max={}", if max_history == 0 { HISTORY } else { max_history }), true);
        add("--cleanup-on-fail", cleanup_on_fail);
        add(if helm.is_helm_4() { "--force-replace" } else { "--force" }, force);
    }
    if let Verb::Install { content, .. } | Verb::Upgrade { content } = verb {
        add("--values=-", true);
        add("--wait", wait);
        add("--disable-openapi-validation", disable_open_api_validation);
        add(SKIP_SCHEMA, skip_schema_validation);
        add("--take-ownership", take_ownership);
        add("--skip-crds", content.local.skip_crds);
        // A label's value has at most 63 characters.
        let catalog = Some(content.repo.as_str()).filter(|name| (1..=63).contains(&name.len()));
        let has_label = catalog.is_some() || matches!(verb, Verb::Upgrade { .. });
        add(&format!("--labels={CATALOG_LABEL}={}", catalog.unwrap_or("null")), has_label && helm.has_flag("--labels"));
    }
    words
}
