//! Turns the body of an action into Helm's arguments.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::controllers::pod::{DATA_DIR, HelmCommand};
use crate::{Version, duration};

/// The keys of all three actions. Which of them count depends on the action and the version.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Action {
    pub namespace: String,
    pub project_id: String,
    pub charts: Vec<ChartRequest>,
    pub operation_tolerations: Vec<Value>,
    timeout: Option<String>,
    description: String,
    wait: bool,
    no_hooks: bool,
    #[serde(rename = "disableOpenAPIValidation")]
    disable_openapi_validation: bool,
    force: bool,
    history_max: u32,
    cleanup_on_fail: bool,
    force_adopt: bool,
    take_ownership: bool,
    skip_schema_validation: bool,
    /// A pointer in Rancher, so unlike the others it gives a flag when false.
    server_side: Option<bool>,
    keep_history: bool,
    dry_run: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ChartRequest {
    pub chart_name: String,
    pub version: String,
    pub annotations: BTreeMap<String, String>,
    pub release_name: String,
    description: String,
    pub values: Map<String, Value>,
    force: bool,
    reset_values: bool,
}

/// Flags by name. False and empty values give none.
#[derive(Default)]
struct Flags(BTreeMap<&'static str, String>);

impl Flags {
    fn set(&mut self, name: &'static str, value: impl ToString) {
        let value = value.to_string();
        if !value.is_empty() {
            self.0.insert(name, value);
        }
    }

    fn switch(&mut self, name: &'static str, on: bool) {
        self.set(name, if on { "true" } else { "" });
    }

    fn command(self, verb: &str, operands: &[&str]) -> Vec<String> {
        let mut flags: Vec<_> = self.0.iter().map(|(name, value)| format!("--{name}={value}")).collect();
        flags.sort();
        let operands = operands.iter().filter(|it| !it.is_empty()).map(ToString::to_string);
        [verb.to_owned()].into_iter().chain(flags).chain(operands).collect()
    }
}

impl Action {
    /// Reads a body as Go does, where `null` leaves a field at its zero value.
    pub fn parse(body: &[u8]) -> Result<Self> {
        if body.is_empty() {
            bail!("EOF");
        }
        let mut fields: Map<String, Value> = serde_json::from_slice(body)?;
        fields.retain(|_, value| !value.is_null());
        if fields.get("timeout").is_some_and(Value::is_number) {
            bail!("json: cannot unmarshal number into Go struct field ChartInstallAction.timeout of type string");
        }
        let charts = fields.get_mut("charts").and_then(Value::as_array_mut).into_iter().flatten();
        charts.filter_map(Value::as_object_mut).for_each(|chart| chart.retain(|_, value| !value.is_null()));
        Ok(serde_json::from_value(Value::Object(fields))?)
    }

    pub fn uninstall(&self, namespace: &str, release: &str) -> Result<HelmCommand> {
        let mut flags = self.common_flags()?;
        flags.set("namespace", namespace);
        flags.set("description", &self.description);
        flags.switch("keep-history", self.keep_history);
        flags.switch("dry-run", self.dry_run);
        Ok(HelmCommand { release: release.into(), args: flags.command("uninstall", &[release]), files: Vec::new() })
    }

    /// The command for one chart of an `install` or `upgrade` action.
    pub fn deploy(
        &self,
        version: Version,
        action: &str,
        repo: &str,
        chart: &ChartRequest,
        archive: Vec<u8>,
    ) -> Result<HelmCommand> {
        let mut flags = self.common_flags()?;
        flags.set("namespace", &self.namespace);
        flags.set("version", &chart.version);
        flags.set("description", &chart.description);
        flags.switch("wait", self.wait);
        flags.switch("disable-openapi-validation", self.disable_openapi_validation);
        if version >= Version::V2_9 {
            flags.set("labels", format!("catalog.cattle.io/cluster-repo-name={repo}"));
        }
        if version == Version::V2_15 {
            flags.switch("skip-schema-validation", self.skip_schema_validation);
            flags.set("server-side", self.server_side.map(|on| on.to_string()).unwrap_or_default());
        }
        if action == "upgrade" {
            self.upgrade_flags(version, chart, &mut flags);
        }
        let is_plain_install = action == "install" && self.charts.len() == 1;
        flags.switch("install", !is_plain_install);
        flags.switch("generate-name", is_plain_install && chart.release_name.is_empty());

        let stem = format!("{}-{}", chart.chart_name, chart.version).replace(['/', '+'], "-");
        let mut files = vec![(format!("{stem}.tgz"), archive)];
        if !chart.values.is_empty() {
            flags.set("values", format!("{DATA_DIR}/values-{stem}.yaml"));
            files.push((format!("values-{stem}.yaml"), serde_json::to_vec(&chart.values)?));
        }
        let verb = if is_plain_install { "install" } else { "upgrade" };
        let args = flags.command(verb, &[&chart.release_name, &format!("{DATA_DIR}/{stem}.tgz")]);
        Ok(HelmCommand { release: chart.release_name.clone(), args, files })
    }

    fn common_flags(&self) -> Result<Flags> {
        let mut flags = Flags::default();
        flags.switch("no-hooks", self.no_hooks);
        if let Some(timeout) = &self.timeout {
            let parsed = duration::parse(timeout).with_context(|| format!("time: invalid duration \"{timeout}\""))?;
            flags.set("timeout", duration::print(parsed));
        }
        Ok(flags)
    }

    fn upgrade_flags(&self, version: Version, chart: &ChartRequest, flags: &mut Flags) {
        flags.set("history-max", if self.history_max == 0 { 5 } else { self.history_max });
        flags.switch("reset-values", chart.reset_values);
        flags.switch("cleanup-on-fail", self.cleanup_on_fail);
        flags.switch(if version == Version::V2_15 { "force-replace" } else { "force" }, self.force || chart.force);
        match version {
            Version::V2_6 => flags.switch("force-adopt", self.force_adopt),
            Version::V2_9 => flags.switch("take-ownership", self.take_ownership),
            Version::V2_15 => {
                for name in ["take-ownership", "force-conflicts", "server-side"] {
                    flags.switch(name, self.take_ownership);
                }
            }
        }
    }
}
