//! Planning an app. An unknown `revision` in the plan is what lets the apply run Helm.

use tf_provider::Diagnostics;
use tf_provider::value::Value::{self, Unknown};

use super::objects::planned_drift;
use super::state::{Private, parsed_values};
use super::{App, helm_release, write_only};
use crate::helm::constraint::Requirement;
use crate::helm::record::Status;
use crate::plugin::unknowns::is_wholly_known;
use crate::terraform::holding;
use crate::terraform::input::{
    Text, has_unknowns, has_unrecorded_key, keep_spelling, known, leave_spelling_open, plan_map, string, text,
};
use crate::terraform::renames::{Key, Target};
use crate::terraform::schema::Attributes;

fn if_unset(value: &mut Text, planned: &Text) {
    if value.is_null() {
        value.clone_from(planned);
    }
}

pub fn create(config: &App) -> App {
    // Even the names are unknown: they depend on the chart, which may not be resolvable yet.
    let mut next =
        App { drifted_objects: planned_drift(config), ..config.clone().with_defaults().with_computed_unknown() };
    expect_helm(&mut next);
    expect_any_version(&mut next);
    next
}

fn expect_helm(next: &mut App) {
    (next.revision, next.notes, next.deployment_values) = (Unknown, Unknown, Unknown);
    next.status = known(Status::Deployed.as_str());
    if_unset(&mut next.system_default_registry, &Unknown);
}

fn expect_any_version(next: &mut App) {
    (next.resolved_version, next.app_version) = (Unknown, Unknown);
    if_unset(&mut next.chart_version, &Unknown);
    // Another resource may yet write to the chart.
    next.chart_digest = if next.chart_path.is_null() { Value::Null } else { Unknown };
}

pub fn update(config: &App, prior: &App, private: &Private) -> (App, Vec<&'static str>) {
    let mut next =
        App { drifted_objects: planned_drift(config), ..config.clone().with_defaults().with_computed_of(prior) };
    next.owner_id = holding::planned_id(&prior.owner_id);
    let keeps_write_only = write_only::stays(config, prior);
    let has_write_only = if keeps_write_only { private.write_only } else { config.has_write_only_values() };
    let is_write_only_known = keeps_write_only || !config.values_wo.is_unknown();
    let is_moving = helm_release::is_unfinished(prior);
    if is_moving {
        (next.id, next.cluster_name) = (Unknown, Unknown);
    }
    let same = |config: &Text, prior: &Text| {
        (config == prior && !config.is_unknown())
            || parsed_values(config).is_some_and(|values| Some(values) == parsed_values(prior))
    };
    let (same_plain, same_sensitive) =
        (same(&config.values, &prior.values), same(&config.sensitive_values, &prior.sensitive_values));
    keep_spelling(&mut next.values, &prior.values, same_plain);
    keep_spelling(&mut next.sensitive_values, &prior.sensitive_values, same_sensitive);
    keep_spelling(&mut next.project_id, &prior.project_id, config.project() == prior.project());
    let new_annotations = plan_map(&mut next.annotations, &prior.annotations, &private.annotation_keys);
    // rancher2 stores Rancher's labels here instead of the configured ones, and they do nothing either way.
    if private.inherited && prior.labels.is_value() {
        next.labels = prior.labels.clone();
    }

    let version_stays = plan_version(&mut next, config, prior, private);
    let same_registry = match text(&config.system_default_registry) {
        None => !config.system_default_registry.is_unknown() && !private.registry_configured,
        given => given == text(&prior.system_default_registry),
    };
    let same_values = same_plain
        && same_sensitive
        && same_registry
        && !config.inject_globals.is_unknown()
        && config.injects_globals() == prior.injects_globals()
        && config.values_wo_version == prior.values_wo_version
        && has_write_only == private.write_only;
    let settings_only = version_stays
        && same_values
        && !is_moving
        && !new_annotations
        && config.has_known_post_render()
        && config.post_render(&mut Diagnostics::default()).digest() == private.post_render
        && !config.hold().takes_over(prior.hold())
        && (prior.repo_name.is_null() || private.names_no_catalog || config.repo_name == prior.repo_name);
    let replace = replacements(config, prior, private);
    if settings_only {
        let mut without_helm = next.clone().without_write_only();
        keep_spelling(&mut without_helm.system_default_registry, &prior.system_default_registry, true);
        if_unset(&mut without_helm.system_default_registry, &prior.system_default_registry);
        if has_unrecorded_key(&config.annotations, &private.annotation_keys) {
            // Nothing else differs, and the CLI applies only what does.
            without_helm.cluster_name = Unknown;
        }
        // Unknown write-only values alone are no change. But if there is an apply, they may turn out to be gone.
        if without_helm == *prior || is_write_only_known {
            return (without_helm, replace);
        }
    }
    if same_registry && !is_wholly_known(config) {
        leave_spelling_open(&mut next.system_default_registry, &prior.system_default_registry);
    }
    if same_registry {
        if_unset(&mut next.system_default_registry, &prior.system_default_registry);
    }
    expect_helm(&mut next);
    if !config.chart_path.is_null() {
        // The plan during the apply may find other files.
        next.chart_version.clone_from(&config.chart_version);
        if config.chart_path.is_unknown() {
            leave_spelling_open(&mut next.chart_version, &prior.chart_version);
        }
        expect_any_version(&mut next);
    }
    if has_unrecorded_key(&config.annotations, &private.annotation_keys) || has_unknowns(&config.annotations) {
        next.cluster_name = Unknown;
    }
    // A release that another tool installed has that tool's `global` values.
    if same_values && !private.inherited && is_write_only_known {
        next.deployment_values.clone_from(&prior.deployment_values);
    }
    if prior.notes.is_null() && has_write_only && is_write_only_known {
        next.notes = Value::Null;
    }
    if prior.status.is_null() {
        // After a move without a refresh, the status stays null if Helm turns out not to be needed.
        next.status = Unknown;
    }
    (next, replace)
}

/// Plans the version attributes, and tells whether the installed version stays.
fn plan_version(next: &mut App, config: &App, prior: &App, private: &Private) -> bool {
    // An operation that has not ended may still change the version.
    let fits = installed_version_fits(config, prior) && !private.unfinished;
    // The state holds the installed version after an import, and when no version was configured.
    let keeps_spelling = fits
        && (prior.chart_version == prior.resolved_version || text(&prior.chart_version) == text(&config.chart_version));
    let stays = fits && config.chart_name == prior.chart_name;
    if stays {
        keep_spelling(&mut next.chart_version, &prior.chart_version, keeps_spelling);
        if_unset(&mut next.chart_version, &prior.resolved_version);
    } else {
        if keeps_spelling && config.chart_name.is_unknown() {
            leave_spelling_open(&mut next.chart_version, &prior.chart_version);
        }
        expect_any_version(next);
    }
    stays
}

fn installed_version_fits(config: &App, prior: &App) -> bool {
    let wanted =
        string(&config.chart_version).parse::<Requirement>().ok().filter(|_| !config.chart_version.is_unknown());
    text(&prior.status).is_none_or(|status| status == Status::Deployed.as_str())
        && config.chart_digest == prior.chart_digest
        && (config.chart_digest.is_value() || wanted.is_some_and(|it| it.is_met_by(&string(&prior.resolved_version))))
}

/// New names replace the app unless they resolve to the same release.
fn replacements(config: &App, prior: &App, private: &Private) -> Vec<&'static str> {
    let moves = |typed: &Text, before: &Text, fixed: &Option<String>, real: &Text| {
        let fixed = fixed.clone().filter(|_| config.chart_name == prior.chart_name);
        typed != before && typed != real && fixed.is_none_or(|fixed| known(&fixed) != *real)
    };
    let changes = [
        ("cluster_id", config.cluster_id != prior.cluster_id && !helm_release::is_unfinished(prior)),
        ("name", moves(&config.name, &prior.name, &private.fixed_name, &prior.release_name)),
        ("namespace", moves(&config.namespace, &prior.namespace, &private.fixed_namespace, &prior.release_namespace)),
    ];
    changes.into_iter().filter_map(|(name, changed)| changed.then_some(name)).collect()
}

pub fn target(app: &App, private: Option<&Private>) -> Target {
    let (release, namespace, name) = match private {
        Some(private) => (
            app.real_location(),
            Key { is_fixed: private.fixed_namespace.is_some(), ..Key::new("namespace", &app.release_namespace) },
            Key { is_fixed: private.fixed_name.is_some(), ..Key::new("name", &app.release_name) },
        ),
        None => (app.typed_location(), Key::new("namespace", &app.namespace), Key::new("name", &app.name)),
    };
    let mut target =
        Target::new(release.subject(), vec![Key::new("cluster_id", &app.cluster_id), namespace, name], app.hold());
    target.chart = app.chart_name.clone();
    let meaning =
        |values: &Text| parsed_values(values).map_or(Unknown, |values| known(&serde_json::json!(values).to_string()));
    // A create that names no version is content with the installed one.
    let version = if app.chart_version.is_unknown() { Value::Null } else { app.chart_version.clone() };
    let write_only = known(&format!("{:?}", app.values_wo_version));
    target.content = vec![
        app.repo_name.clone(),
        app.chart_name.clone(),
        app.chart_path.clone(),
        if app.has_known_post_render() {
            app.post_render(&mut Diagnostics::default()).digest().into()
        } else {
            Unknown
        },
        version,
        meaning(&app.values),
        meaning(&app.sensitive_values),
        write_only,
    ];
    target
}
