//! The arguments that need a Helm on this machine.

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::App;
use super::runner::RunnerKind;
use super::schema::PatchInput;
use crate::helm::constraint::Requirement;
use crate::helm::local_chart::LocalChart;
use crate::helm::object_patch::ObjectPatch;
use crate::helm::post_render::PostRender;
use crate::plugin::unknowns::is_wholly_known;
use crate::rancher::action::LocalContent;
use crate::terraform::input::{Check, is_on, is_unset, known, string, text};
use crate::terraform::schema::Unstored;

impl App {
    /// Reads `chart_path`, and fills in what follows from the chart. A fault is kept for later, because another resource
    /// may write the chart during the apply.
    pub fn load_chart(&mut self) {
        if self.chart_path.is_null() {
            return;
        }
        self.local_chart = Unstored(text(&self.chart_path).map(|path| self.read_chart(path)));
        let chart = self.local_chart.0.as_ref().and_then(|read| read.as_ref().ok());
        self.chart_digest = chart.map_or(Value::Unknown, |chart| known(&chart.digest));
        if self.chart_name.is_null() {
            self.chart_name = chart.map_or(Value::Unknown, |local| known(&local.chart.name));
        }
    }

    /// As [`Self::load_chart`], at a time when the chart has to be there.
    pub fn with_chart(mut self, diags: &mut Diagnostics) -> Option<Self> {
        self.load_chart();
        diags.valid("chart_path", self.chart_fault().map_or(Ok(()), Err))?;
        Some(self)
    }

    pub fn chart_fault(&self) -> Option<&String> {
        self.local_chart.0.as_ref()?.as_ref().err()
    }

    fn read_chart(&self, path: &str) -> Result<LocalChart, String> {
        let local = LocalChart::read(path).map_err(|error| error.to_string())?;
        let (name, version) = (&local.chart.name, &local.chart.version);
        let wanted = text(&self.chart_version).and_then(|wanted| wanted.parse::<Requirement>().ok());
        if text(&self.chart_name).is_some_and(|wanted| wanted != name)
            || wanted.is_some_and(|it| !it.is_met_by(version))
        {
            return Err(format!(
                "the chart at {path:?} is {name} {version}, which is not what `chart_name` and `chart_version` say. Remove \
                 those two, since a local chart does not need them"
            ));
        }
        Ok(local)
    }

    pub fn has_known_post_render(&self) -> bool {
        is_wholly_known(&self.patches) && is_wholly_known(&self.post_renderer)
    }

    pub fn post_render(&self, diags: &mut Diagnostics) -> PostRender {
        let patches = self.patches.iter().flatten().zip(1..);
        let patches = patches.filter_map(|(input, number)| patch(diags, input.as_ref_option()?, number)).collect();
        let words = || self.post_renderer.iter().flatten();
        if words().next().is_some_and(is_unset) || words().any(Value::is_null) {
            diags.refuse("post_renderer", "it must be a list of a program and its arguments, with no null among them");
        }
        PostRender { patches, program: words().map(string).collect() }
    }

    pub fn local_content(&self, diags: &mut Diagnostics) -> LocalContent {
        diags.word("chart_path", &self.chart_path);
        if self.chart_path.is_value() && self.repo_name.is_value() {
            diags.refuse("chart_path", "it cannot stand beside `repo_name`; keep only one of the two");
        }
        for (name, value) in [("repo_name", &self.repo_name), ("chart_name", &self.chart_name)] {
            if value.is_null() && self.chart_path.is_null() {
                diags
                    .refuse(name, "it is missing. Set `repo_name` and `chart_name`, or `chart_path` for a local chart");
            }
        }
        if is_on(&self.skip_crds) && is_on(&self.upgrade_crds) {
            diags.refuse("skip_crds", "it contradicts `upgrade_crds`; keep only one of the two");
        }
        let chart = self.local_chart.0.clone().and_then(Result::ok);
        LocalContent { chart, post_render: self.post_render(diags), skip_crds: is_on(&self.skip_crds) }
    }

    /// For an install or an upgrade.
    pub fn runner(&self) -> RunnerKind {
        let post_renders = self.patches.iter().flatten().count() + self.post_renderer.iter().flatten().count() > 0;
        let is_needed = !self.chart_path.is_null() || post_renders || is_on(&self.skip_crds) || is_on(&self.run_tests);
        if is_needed { RunnerKind::Local } else { self.runner_for_uninstall() }
    }

    /// Rancher can uninstall any release.
    pub fn runner_for_uninstall(&self) -> RunnerKind {
        if is_on(&self.local_helm) { RunnerKind::Local } else { RunnerKind::Pod }
    }
}

fn patch(diags: &mut Diagnostics, input: &PatchInput, number: usize) -> Option<ObjectPatch> {
    let refusal = |why: &dyn std::fmt::Display| format!("in entry {number}, {why}");
    if is_unset(&input.kind) || (input.name.is_value() && is_unset(&input.name)) {
        diags.refuse(
            "patches",
            refusal(&"`kind` or `name` is empty. To patch every object of a kind, leave `name` out"),
        );
    }
    let text = Some(input.patch.as_deref_option().unwrap_or_default()).filter(|_| !input.patch.is_unknown())?;
    let edit = diags.valid("patches", text.parse().map_err(|error| refusal(&format!("`patch` is wrong: {error}"))))?;
    Some(ObjectPatch { kind: string(&input.kind), name: input.name.as_ref_option().cloned(), edit })
}
