//! Each test fails if a step was forgotten when an attribute was added. `CONTRIBUTING.md` lists the steps.

use tf_provider::Diagnostics;

use super::release::{Forecast, ReleaseHistory, test_support};
use super::state::{Inputs, Private};
use super::{App, apply, objects, plan, read};
use crate::ownership::ANNOTATION_PREFIX;
use crate::plugin::unknowns::is_wholly_known;
use crate::provider::plan_properties::edits::{self, Edit};
use crate::terraform::input::known;
use crate::terraform::schema::Attributes;

fn inputs(config: &App) -> Inputs {
    config.inputs(&mut Diagnostics::default()).unwrap()
}

struct Installed {
    state: App,
    private: Private,
    history: ReleaseHistory,
}

fn install(config: &App) -> Installed {
    let (inputs, mut private) = (inputs(config), Private::default());
    let history = test_support::deployed(&inputs.wanted, &ReleaseHistory::default());
    let planned =
        App { owner_id: known("owner"), first_deployed: known("once"), ..plan::create(config) }.without_write_only();
    let state =
        apply::settled(planned, &inputs, &test_support::facts(), &mut private, &inputs.location, &history).unwrap();
    Installed { state, private, history }
}

impl Installed {
    fn plan(&self, config: &App) -> App {
        plan::update(config, &self.state, &self.private).0.without_write_only()
    }

    fn plans_helm(&self, config: &App) -> bool {
        self.plan(config).revision.is_unknown()
    }
}

/// What Helm was given, without the provider's own marks.
fn content(history: &ReleaseHistory) -> String {
    let newest = history.newest().unwrap();
    let mut chart = newest.chart.clone();
    chart.annotations.retain(|key, _| !key.starts_with(ANNOTATION_PREFIX));
    format!("{chart:?} {:?}", newest.values)
}

#[test]
fn every_argument_reaches_the_apply_or_the_destroy() {
    let orders = |config: &App| {
        let (Inputs { location, wanted, budgets, .. }, mut loaded) = (inputs(config), config.clone());
        loaded.load_chart();
        let removal = config.removal(None, &mut Diagnostics::default(), &Private::default());
        format!("{location} {wanted:?} {removal:?} {budgets:?} {:?}", loaded.chart_fault())
    };
    let has_effect = |Edit { before, after, .. }: &Edit<App>| {
        let installed = install(before);
        orders(before) != orders(after)
            || objects::must_restart(after, before)
            || installed.plans_helm(before) != installed.plans_helm(after)
    };
    edits::assert_each_has_effect(edits::arguments::<App>(), has_effect, "Read it in App::inputs or App::removal");
}

#[test]
fn an_argument_that_changes_the_release_is_planned_and_applied_as_a_run_of_helm() {
    // No plan can see that a write-only argument has changed.
    let arguments = &edits::arguments::<App>() - &App::names_where(|declaration| declaration.is_write_only);
    let mut changing = 0;
    for Edit { argument, before, after } in edits::of::<App>(&arguments) {
        let (installed, mut wanted) = (install(&before), inputs(&after).wanted);
        wanted.drop_annotations_among(&installed.private.annotation_keys);
        let history = &installed.history;
        if content(&test_support::deployed(&wanted, history)) != content(history) {
            changing += 1;
            assert!(installed.plans_helm(&after), "plan::update must compare `{argument}`");
            let forecast = Forecast { wanted: &wanted, history, facts: &test_support::facts() };
            assert!(forecast.needs_helm(), "Wanted::is_met must compare `{argument}`");
        }
    }
    assert!(changing > 100, "only {changing} edits changed the release");
}

#[test]
fn every_computed_attribute_is_set_by_an_apply_and_planned_as_an_upgrade_leaves_it() {
    let mut upgrades = 0;
    for Edit { before, after, .. } in edits::of::<App>(&["values", "chart_version"].into()) {
        let installed = install(&before);
        assert!(is_wholly_known(&installed.state), "read::reflect must set every computed attribute");
        if installed.plans_helm(&after) {
            upgrades += 1;
            let (planned, inputs) = (installed.plan(&after), inputs(&after));
            let history = test_support::deployed(&inputs.wanted, &installed.history);
            let mut private = installed.private.clone();
            let seen =
                read::reflect(planned.clone(), &mut private, &inputs.location, &history, &Default::default()).unwrap();
            let wrong = planned.with_unknowns_of(&seen).differences(&seen);
            let computed = App::names_where(|declaration| declaration.is_computed() && !declaration.is_estimated);
            let wrong: Vec<_> = wrong.intersection(&computed).collect();
            assert!(wrong.is_empty(), "plan::expect_helm must leave {wrong:?} unknown");
        }
    }
    assert!(upgrades > 20, "only {upgrades} edits were upgrades");
}
