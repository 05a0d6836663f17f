use serde_json::json;

use super::rollout::spec::canonical;
use super::rollout::targets::Targets;
use super::rollout::workspace::{TargetChange, Workspace};
use super::*;
use crate::helm::values::Values;
use crate::provider::plan_properties::edits::{self, Edit};
use crate::rancher::fleet::ID_LABEL;
use crate::terraform::credentials::Arguments;
use crate::terraform::schema::Attributes;

fn yaml(text: &str) -> Values {
    serde_norway::from_str(&text.replace("ID:", &format!("{ID_LABEL}:"))).unwrap()
}

fn config<S: Source>(base: &str, arguments: &str) -> Fleet<S> {
    let all = yaml("{name: web, targets: [{cluster_id: c-1}]}").merged(&yaml(base)).merged(&yaml(arguments));
    serde_json::from_value(json!(all)).unwrap()
}

fn app(arguments: &str) -> FleetApp {
    config("{repo_url: 'https://charts.example', chart_name: web}", arguments)
}

fn repo(arguments: &str) -> FleetRepo {
    config("git_repo: 'https://git.example/a.git'", arguments)
}

fn errors<S: Source>(config: &Fleet<S>) -> String {
    let mut diags = Diagnostics::default();
    config.validate(&mut diags);
    diags.errors.iter().map(|error| error.detail.to_string()).collect()
}

#[test]
fn each_kind_of_address_goes_where_fleet_wants_it() {
    let cases = [
        ("chart_version: 1.x", "{repo: 'https://charts.example', chart: web, version: 1.x}"),
        ("repo_url: 'oci://r.example/charts/'", "{repo: 'oci://r.example/charts/web', version: '*'}"),
        ("{repo_url: 'oci://r.example/web', chart_version: 1.0.0}", "{repo: 'oci://r.example/web', version: 1.0.0}"),
        ("{repo_url: 'https://a.example/web-1.tgz', chart_name: null}", "chart: 'https://a.example/web-1.tgz'"),
    ];
    for (arguments, helm) in cases {
        assert_eq!(errors(&app(arguments)), "");
        let expected = yaml(helm).merged(&yaml("disablePreProcess: true"));
        assert_eq!(app(arguments).checked_spec().members()["helm"], json!(expected));
    }
}

#[test]
fn arguments_that_fleet_would_misread_are_refused() {
    let cases = [
        (errors(&app("targets: []")), "must have an entry"),
        (errors(&app("targets: [{}]")), "each entry needs"),
        (errors(&app("targets: [null]")), "each entry needs"),
        (errors(&app("targets: [{cluster_id: ''}]")), "`cluster_id`"),
        (errors(&app("targets: [{cluster_id: 'a),b'}]")), "`cluster_id`"),
        (errors(&app("targets: [{cluster_labels: {}}]")), "is empty"),
        (errors(&app("targets: [{cluster_labels: {env: null, tier: a}}]")), "is null"),
        (errors(&app("targets: [{cluster_labels: {env: 'a b'}}]")), "cannot be a label"),
        (errors(&app("name: fleet-agent-two")), "never uninstalls"),
        (errors(&app(&format!("name: {}", "a".repeat(64)))), "the limit is 63"),
        (errors(&app("chart_name: null")), "it is needed"),
        (errors(&app("repo_url: 'https://a.example/web-1.tgz'")), "leave this out"),
        (errors(&app("repo_url: charts.example")), "must start with"),
        (errors(&app("chart_version: newest")), "`chart_version`"),
        (errors(&app("values: '- a'")), "`values`"),
        (errors(&app("extra_spec: 'spec: {paused: true}'")), "leave out the key `spec`"),
        (
            errors(&app("{username: a, password_wo: fleet-hush, extra_spec: 'helmSecretName: b'}")),
            "remove `helmSecretName`",
        ),
        (errors(&app("min_clusters: -1")), "`min_clusters`"),
        (errors(&repo("{git_branch: a, git_revision: b}")), "not both"),
        (errors(&repo("paths: []")), "may be empty"),
    ];
    for (found, phrase) in cases {
        assert!(found.contains(phrase), "{phrase}: {found}");
    }
}

#[test]
fn an_import_says_all_of_a_spec_and_uses_extra_spec_only_for_the_rest() {
    let by_id = "{clusterSelector: {matchLabels: {ID: c-1, env: a}}, clusterGroup: g}";
    let spec = yaml(&format!(
        "{{helm: {{repo: 'oci://r.example/web', version: '*', releaseName: r, values: {{a: null}}}}, \
         defaultNamespace: n, keepResources: true, targets: [{by_id}]}}"
    ));
    let imported = FleetApp::from_spec(&spec);
    assert_eq!((imported.checked_spec(), imported.extra_spec), (spec, Value::Null));

    let spec = yaml(&format!("{{repo: r, paths: [a], paused: true, targets: [{by_id}, {{clusterName: b}}]}}"));
    let imported = FleetRepo::from_spec(&spec);
    assert_eq!(imported.checked_spec(), spec);
    assert_eq!(Vec::from_iter(yaml(text(&imported.extra_spec).unwrap()).members().keys()), ["paused", "targets"]);
}

#[test]
fn drift_shows_in_the_argument_that_differs_and_no_other() {
    let state = app("{values: 'a:   1', chart_version: 1.0.0, extra_spec: 'helm: {atomic: true}'}").with_defaults();
    let changed = |state: &FleetApp, edit: &str| {
        let live = state.checked_spec().merged(&yaml(edit));
        let shown = state.showing(&live);
        assert_eq!(canonical(&shown.checked_spec()), canonical(&live));
        let (before, after) = (json!(state), json!(shown));
        let names = after.as_object().unwrap().keys().filter(|name| before[name] != after[name]);
        names.cloned().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(changed(&state, "{forceSyncGeneration: 3, paused: false}"), "");
    assert_eq!(changed(&state, "helm: {version: 2.0.0}"), "chart_version");
    assert_eq!(changed(&state, "helm: {values: {b: 2}, disablePreProcess: false}"), "template_values values");
    assert_eq!(changed(&state, "paused: true"), "extra_spec");
    assert_eq!(changed(&state, "targets: [{clusterGroup: g}]"), "targets");
    let overridden = app("{chart_version: 1.0.0, extra_spec: 'helm: {version: 2.0.0}'}").with_defaults();
    assert_eq!(changed(&overridden, "helm: {version: 1.0.0}"), "extra_spec");
}

#[test]
fn only_another_release_or_object_is_a_replacement() {
    let replaced = |before: &str, after: &str| {
        app(after).plan(Some((&app(before).with_defaults(), &Private::default()))).1.join(" ")
    };
    assert_eq!(replaced("{}", "{namespace: default, release_name: web, workspace: fleet-default}"), "");
    assert_eq!(replaced("{}", "{chart_name: other, targets: [{cluster_group: g}]}"), "");
    assert_eq!(replaced("{}", "{namespace: shop, release_name: other}"), "namespace release_name");
    assert_eq!(replaced("extra_spec: 'namespace: shop'", "namespace: shop"), "");
    assert_eq!(replaced("{}", "workspace: fleet-local"), "workspace");
}

#[test]
fn a_change_of_targets_is_told_in_clusters() {
    let clusters = "list: [{name: a, labels: {ID: c-1, env: dev}}, {name: b, labels: {ID: c-2, env: prod}}]";
    let clusters = serde_json::from_value(yaml(clusters).members()["list"].clone()).unwrap();
    let workspace = Workspace { clusters, groups: Vec::new() };
    let told = |targets: &str| {
        let [before, after] = ["{}", targets].map(|arguments| Targets::of(&app(arguments).checked_spec()));
        workspace.describe_change(&TargetChange { before: Some(before), after }, "uninstalls there")
    };
    assert_eq!(told("targets: [{cluster_labels: {env: dev}}]"), "They select the same clusters as before.");
    assert_eq!(
        told("targets: [{cluster_labels: {env: prod}}, {cluster_id: c-3}]"),
        "Added: b (c-2), c-3 (not in this workspace at present).\nRemoved: a (c-1). Fleet uninstalls there."
    );
}

fn every_argument_is_sent_and_shown_by_a_refresh<S: Source>() {
    let arguments = &edits::arguments::<S>() - &edits::arguments::<Arguments>();
    let is_sent_and_shown = |Edit { argument, before, after }: &Edit<Fleet<S>>| {
        let [before, after] =
            [before, after].map(|config| S::from_spec(&config.source.to_spec(&mut Default::default())));
        before.differences(&after).contains(argument)
    };
    edits::assert_each_has_effect(arguments, is_sent_and_shown, "Map it in to_spec and in from_spec");
}

#[test]
fn every_argument_of_both_resources_is_sent_and_shown_by_a_refresh() {
    every_argument_is_sent_and_shown_by_a_refresh::<app::Chart>();
    every_argument_is_sent_and_shown_by_a_refresh::<repo::Repository>();
}
