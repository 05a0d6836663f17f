//! The arguments of `rancherapps_fleet_app`, which is a HelmOp.

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::rollout::spec;
use super::state::{Fleet, Source, set_text, yaml_text};
use crate::helm::constraint::Requirement;
use crate::helm::values::{KeyPath, Values};
use crate::helm::yaml;
use crate::rancher::fleet::FleetKind;
use crate::terraform::credentials::{Arguments, Login};
use crate::terraform::ids;
use crate::terraform::input::{Check, Flag, Text, is_on, keep_spelling, known, non_empty, string, text};
use crate::terraform::renames::Key;
use crate::terraform::schema::{attributes, computed, flattened, optional, required};

const DEFAULT_NAMESPACE: &str = "default";
/// Fleet refuses an empty version for an OCI chart.
const NEWEST: &str = "*";

attributes! {
    pub struct Chart {
        repo_url: Text = required(
            "The address of an HTTP repository, of an `oci://` path, or of a chart's `.tgz` file. Each cluster \
             downloads the chart itself, without Rancher's catalogs.",
        ),
        chart_name: Text = optional(
            "The name of the chart. Leave it out for a `.tgz` file. It is added to an `oci://` path that does not end \
             with it.",
        ),
        chart_version: Text = optional(
            "One version, or a range. The default is the newest version. Unless you give one version, Fleet may \
             choose a newer one at any change, and whenever it restarts.",
        ),
        release_name: Text = optional(
            "The name of the Helm release. The default is `name`. Changing it replaces the resource.",
        ),
        namespace: Text = optional(
            "The namespace of the release, which Fleet creates. The default is `default`. Changing it replaces the \
             resource.",
        ),
        values: Text = optional("The chart's values, as YAML. Anyone who may read the HelmOp can read them."),
        template_values: Flag = optional(
            "Let Fleet fill in templates such as `${ .ClusterName }` in the values, for each cluster. Otherwise such \
             text stays as it is.",
        )
        .with_default(false),
        resolved_version: Text = computed("The chart version that Fleet has chosen."),
        #[serde(flatten)]
        login: Login = flattened(),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Address {
    Index,
    Archive,
    Registry,
}

fn address(text: &str) -> Result<Address, &'static str> {
    match url::Url::parse(text).ok().filter(url::Url::has_host) {
        Some(url) if url.scheme() == "oci" => Ok(Address::Registry),
        Some(url) if matches!(url.scheme(), "https" | "http") => {
            Ok(if url.path().ends_with(".tgz") { Address::Archive } else { Address::Index })
        }
        _ => Err("it must start with https://, http:// or oci://; use `rancherapps_fleet_repo` for git"),
    }
}

fn or_else(value: &Text, default: Text) -> Text {
    if value.is_null() { default } else { value.clone() }
}

impl Chart {
    fn set_chart(&self, diags: &mut Diagnostics, spec: &mut Values) {
        diags.word("repo_url", &self.repo_url);
        diags.word("chart_name", &self.chart_name);
        diags.parsed("chart_version", &self.chart_version, str::parse::<Requirement>);
        match diags.parsed("repo_url", &self.repo_url, address) {
            Some(Address::Archive) => {
                for (name, value) in [("chart_name", &self.chart_name), ("chart_version", &self.chart_version)] {
                    if text(value).is_some() {
                        diags.refuse(name, "`repo_url` is the archive of one chart version, so leave this out");
                    }
                }
                set_text(spec, "helm.chart", &self.repo_url);
            }
            Some(Address::Registry) => {
                let mut url = string(&self.repo_url).trim_end_matches('/').to_owned();
                let last_part = text(&self.chart_name).map(|name| format!("/{name}"));
                url.extend(last_part.filter(|last_part| !url.ends_with(last_part)));
                set_text(spec, "helm.repo", &known(&url));
                set_text(spec, "helm.version", &known(text(&self.chart_version).unwrap_or(NEWEST)));
            }
            kind => {
                if kind.is_some() && self.chart_name.is_null() {
                    diags.refuse("chart_name", "it is needed, unless `repo_url` is the address of one chart");
                }
                set_text(spec, "helm.repo", &self.repo_url);
                set_text(spec, "helm.chart", &self.chart_name);
                set_text(spec, "helm.version", &self.chart_version);
            }
        }
    }
}

impl Source for Chart {
    const KIND: FleetKind = FleetKind::HelmOp;
    const DESCRIPTION: &'static str = "One Helm chart on many clusters, through a Fleet HelmOp. The apply waits until every targeted cluster runs \
         this version with these values. It needs Rancher 2.12.";

    fn to_spec(&self, diags: &mut Diagnostics) -> Values {
        let mut spec = Values::default();
        self.set_chart(diags, &mut spec);
        if diags.name("release_name", &self.release_name, ids::RELEASE).starts_with("fleet-agent") {
            diags
                .refuse("release_name", "it must not start with `fleet-agent`, because Fleet would never uninstall it");
        }
        set_text(&mut spec, "helm.releaseName", &self.release_name);
        diags.name("namespace", &self.namespace, ids::NAMESPACE);
        // Fleet's field `namespace` would refuse every chart with a cluster-scoped object.
        set_text(&mut spec, "defaultNamespace", &self.namespace);
        let values = self.values.as_deref_option().and_then(|text| diags.valid("values", yaml::parse(text)));
        if let Some(values) = values.filter(|values| !values.is_empty()) {
            spec.set(&KeyPath::dotted("helm.values"), values.members().clone().into());
        }
        if !is_on(&self.template_values) {
            spec.set(&KeyPath::dotted("helm.disablePreProcess"), true.into());
        }
        spec
    }

    fn from_spec(spec: &Values) -> Self {
        let argument = |path| non_empty(spec::text(spec, path));
        let values = spec::field(spec, "helm.values").as_object().cloned().unwrap_or_default();
        let mut chart = Self {
            repo_url: argument("helm.repo"),
            chart_name: argument("helm.chart"),
            chart_version: argument("helm.version"),
            release_name: argument("helm.releaseName"),
            namespace: argument("defaultNamespace"),
            values: yaml_text(&values.into()),
            template_values: Value::Value(spec::field(spec, "helm.disablePreProcess") != true),
            ..Self::default()
        };
        let url = spec::text(spec, "helm.repo");
        if url.is_empty() {
            chart.repo_url = chart.chart_name.take();
        } else if address(url) == Ok(Address::Registry) {
            chart.chart_name = non_empty(url.rsplit('/').next().unwrap_or_default());
            chart.chart_version =
                text(&chart.chart_version).filter(|version| *version != NEWEST).map(str::to_owned).into();
        }
        chart
    }

    fn credentials(&self) -> Arguments {
        self.login.clone().into()
    }

    fn set_credentials(&mut self, credentials: Arguments) {
        self.login = credentials.login;
    }

    fn resolved(&self) -> &Text {
        &self.resolved_version
    }

    fn set_resolved(&mut self, resolved: Text) {
        self.resolved_version = resolved;
    }

    fn keep_spellings(&mut self, prior: &Self) {
        let meaning = |values: &Text| yaml::parse(values.as_deref_option()?).ok();
        let is_same = meaning(&self.values) == meaning(&prior.values);
        keep_spelling(&mut self.values, &prior.values, is_same);
    }

    fn release_keys(&self, name: &Text) -> Vec<Key> {
        vec![
            Key::new("namespace", &or_else(&self.namespace, known(DEFAULT_NAMESPACE))),
            Key::new("release_name", &or_else(&self.release_name, name.clone())),
        ]
    }

    fn is_same_release(one: &Fleet<Self>, other: &Fleet<Self>) -> bool {
        spec::release(&one.checked_spec(), one.name.as_deref_option().unwrap_or_default())
            == spec::release(&other.checked_spec(), other.name.as_deref_option().unwrap_or_default())
    }
}
