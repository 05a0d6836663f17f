//! An app's private state, and its arguments once checked.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::App;
use super::release::marks::Secrets;
use super::release::{Positions, ReleaseId, Removal, WantedRelease};
use super::schema::TolerationInput;
use crate::catalog::index::chart::Query;
use crate::helm::values::{KeyPaths, Values};
use crate::helm::{duration, yaml};
use crate::object::ObjectRef;
use crate::rancher::action::Flags;
use crate::rancher::kube::Toleration;
use crate::terraform::holding::{self, Hold};
use crate::terraform::input::{Check, Text, configured_in, entries, is_on, string, text, unless_errors};
use crate::terraform::schema::Attributes;
use crate::terraform::timeouts::{self, Budgets};
use crate::terraform::{ids, wait_for};

/// In characters. The description is one argument of Helm's command line, and one column of `helm history`.
const MAX_DESCRIPTION: usize = 400;

/// What a refresh and a plan need to know, and the attributes do not show. It holds no values,
/// and a destroy may not get it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
    /// Secret paths that the release itself may not record: those of `set_sensitive`, and from versions before 0.3.0.
    pub secret_paths: KeyPaths,
    /// How versions before 0.3.0 recorded `write_only_positions`.
    pub unseen_paths: KeyPaths,
    pub write_only: bool,
    /// Where the write-only values are in `checked_revision`. `None` if the token could not see its values.
    pub write_only_positions: Option<Positions>,
    /// The last revision that is known to have the right write-only values.
    pub checked_revision: u32,
    pub annotation_keys: BTreeSet<String>,
    pub registry_configured: bool,
    pub fixed_name: Option<String>,
    pub fixed_namespace: Option<String>,
    /// Imported or moved, and not applied since.
    pub inherited: bool,
    /// Helm was asked to change the release, and its end has not been seen.
    pub unfinished: bool,
    /// A few of the release's objects, for a token that sees the release only through Rancher's App.
    pub known_objects: Vec<ObjectRef>,
    pub may_hold_data: bool,
    /// The digest of the `patches` and the `post_renderer` that the newest revision was made with.
    pub post_render: Option<String>,
    /// The release does not record its catalog, so another `repo_name` is no change to it.
    pub names_no_catalog: bool,
    /// The namespace may have labels or annotations from this resource.
    pub has_labelled_namespace: bool,
    /// When a release that was moved from `helm_release` was first installed, in seconds since 1970.
    pub moved_first_deployed: Option<i64>,
    /// Under `strict_plan`, in seconds of the server's clock.
    pub refreshed_at: Option<i64>,
    /// From a plan to its apply: the planned `system_default_registry` is only the stored one.
    pub inherits_registry: bool,
    pub planned_create: PlannedCreate,
}

/// From a planned create to the destroy that may come before it, beside the plan itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PlannedCreate {
    /// The summary of a fault in the values that the plan has warned of.
    pub fault: Option<String>,
    pub has_write_only_values: bool,
    /// The same apply changes the catalog, and may do so only after the destroy.
    pub changes_catalog: bool,
}

/// Checked arguments.
pub struct Inputs {
    /// As typed.
    pub location: ReleaseId,
    pub wanted: WantedRelease,
    pub write_only_paths: KeyPaths,
    pub budgets: Budgets,
}

impl Inputs {
    pub fn labels_namespace(&self) -> bool {
        self.wanted.namespace_keys.as_ref().is_some_and(|keys| !keys.is_empty())
    }
}

/// A values argument, parsed; `None` if it is unknown or not valid.
pub fn parsed_values(values: &Text) -> Option<Values> {
    match values {
        Value::Value(text) => yaml::parse(text).ok(),
        Value::Null => Some(Values::default()),
        Value::Unknown => None,
    }
}

/// A description as one line, since Helm's log and `helm history` are read by lines.
fn one_line(description: &str) -> Result<String, String> {
    let line = description.trim_start_matches('\u{feff}').split_whitespace().collect::<Vec<_>>().join(" ");
    if line.contains(char::is_control) {
        Err("it must not contain control characters".to_owned())
    } else if line.chars().count() > MAX_DESCRIPTION {
        Err(format!("it is longer than {MAX_DESCRIPTION} characters; shorten it, for example with `substr`"))
    } else {
        Ok(line)
    }
}

impl App {
    /// The arguments to apply. Only the plan reflects `ignore_changes`; only `config` has the write-only values.
    pub fn arguments(&self, config: &Self) -> Self {
        let annotations = configured_in(&self.annotations, &config.annotations);
        Self { annotations, ..self.clone().with_write_only_of(config) }
    }

    pub fn hold(&self) -> Hold<'_> {
        Hold { owner_id: &self.owner_id, adopt_existing: &self.adopt_existing, identity: &self.first_deployed }
    }

    pub fn typed_location(&self) -> ReleaseId {
        ReleaseId { cluster: string(&self.cluster_id), namespace: string(&self.namespace), name: string(&self.name) }
    }

    pub fn real_location(&self) -> ReleaseId {
        let (namespace, name) = (string(&self.release_namespace), string(&self.release_name));
        ReleaseId { cluster: string(&self.cluster_id), namespace, name }
    }

    /// `CLUSTER:PROJECT`.
    pub fn project(&self) -> Option<String> {
        let (_, project) = ids::project(text(&self.project_id)?).ok()?;
        Some(format!("{}:{project}", string(&self.cluster_id)))
    }

    pub fn injects_globals(&self) -> bool {
        self.inject_globals != Value::Value(false)
    }

    pub fn has_known_values(&self) -> bool {
        let all = [&self.values, &self.sensitive_values, &self.values_wo];
        !all.iter().any(|value| value.is_unknown()) && !self.inject_globals.is_unknown() && self.has_known_post_render()
    }

    pub fn has_write_only_values(&self) -> bool {
        self.values_wo.is_unknown() || text(&self.values_wo).is_some()
    }

    fn tolerations(&self, diags: &mut Diagnostics) -> Vec<Toleration> {
        const NAME: &str = "operation_tolerations";
        let mut check = |input: &TolerationInput| {
            let mut one_of = |value, allowed: &[&str]| {
                let known = |word: &str| match allowed.contains(&word) {
                    true => Ok(word.to_owned()),
                    false => Err(format!("{word:?} is not one of {}", allowed.join(", "))),
                };
                diags.parsed(NAME, value, known)
            };
            Toleration {
                key: text(&input.key).map(str::to_owned),
                value: text(&input.value).map(str::to_owned),
                operator: one_of(&input.operator, &["Equal", "Exists"]),
                effect: one_of(&input.effect, &["NoSchedule", "PreferNoSchedule", "NoExecute"]),
                toleration_seconds: diags.whole(NAME, &input.toleration_seconds, 0),
            }
        };
        self.operation_tolerations.iter().flatten().flatten().map(&mut check).collect()
    }

    pub fn removal(&self, successor: Option<&Self>, diags: &mut Diagnostics, private: &Private) -> Removal {
        // A chart can dictate its place, which then stays the same.
        let is_as_typed = self.typed_location() == self.real_location();
        let same_chart = successor.filter(|successor| successor.chart_name == self.chart_name && is_as_typed);
        let is_placed = |app: &&Self| app.name.is_value() && app.namespace.is_value();
        Removal {
            is_replaced: successor.is_some_and(|it| it.cluster_id == self.cluster_id || it.cluster_id.is_unknown()),
            successor: same_chart.filter(is_placed).map(Self::typed_location),
            force: is_on(&self.force_destroy),
            policy: holding::policy(&self.deletion_policy),
            crd_charts: is_on(&self.delete_crd_charts),
            runner: self.runner_for_uninstall(),
            tolerations: self.tolerations(diags),
            secrets: Secrets { paths: private.secret_paths.clone(), write_only: private.write_only },
            known_objects: private.known_objects.clone(),
        }
    }

    /// Checks a configuration, and has its secrets masked in all output from here on.
    pub fn inputs(&self, diags: &mut Diagnostics) -> Option<Inputs> {
        let location = ReleaseId {
            cluster: diags.word("cluster_id", &self.cluster_id),
            namespace: diags.name("namespace", &self.namespace, ids::NAMESPACE),
            name: diags.name("name", &self.name, ids::RELEASE),
        };
        let query = Query {
            repo: diags.name("repo_name", &self.repo_name, ids::OBJECT),
            chart: diags.word("chart_name", &self.chart_name),
            version: diags.parsed("chart_version", &self.chart_version, str::parse).unwrap_or_default(),
        };
        if let Some((Some(cluster), _)) = diags.parsed("project_id", &self.project_id, ids::project)
            && text(&self.cluster_id).is_some_and(|own| own != cluster)
        {
            diags.refuse(
                "project_id",
                format!("it is in cluster {cluster:?}, but `cluster_id` is {:?}", location.cluster),
            );
        }
        if !self.injects_globals() && text(&self.system_default_registry).is_some() {
            let why = "with `inject_globals = false` it cannot reach the chart; set the registry in `values` instead";
            diags.refuse("system_default_registry", why);
        }
        diags.own_keys("annotations", &self.annotations);

        // Leading space is indentation, so these are not trimmed.
        let mut layer = |name, text: &Text| diags.valid(name, yaml::parse_for_sending(text.as_deref_option()?));
        let plain = layer("values", &self.values).unwrap_or_default();
        let sensitive = layer("sensitive_values", &self.sensitive_values).unwrap_or_default();
        let write_only = layer("values_wo", &self.values_wo).unwrap_or_default();
        [&sensitive, &write_only].iter().flat_map(|secret| secret.members().values()).for_each(crate::redact::value);
        let values = plain.merged(&sensitive).merged(&write_only);
        if values.size() > yaml::MAX_VALUES_BYTES {
            diags.refuse("values", "all values together are over 1 MiB, the most that Rancher can pass to Helm");
        }
        diags.whole("values_wo_version", &self.values_wo_version, 0);
        let write_only_paths = write_only.data_paths();
        let paths = sensitive.data_paths().union(&write_only_paths).cloned().collect();

        let flags = Flags {
            wait: self.wait != Value::Value(false),
            no_hooks: is_on(&self.disable_hooks),
            disable_open_api_validation: is_on(&self.disable_open_api_validation),
            skip_schema_validation: is_on(&self.skip_schema_validation),
            force: is_on(&self.force_upgrade),
            cleanup_on_fail: is_on(&self.cleanup_on_fail),
            take_ownership: is_on(&self.take_ownership),
            max_history: diags.whole("max_history", &self.max_history, 1).unwrap_or(0),
            tolerations: self.tolerations(diags),
            description: diags.parsed("description", &self.description, one_line),
        };
        if text(&self.fail_after).is_some()
            && !flags.wait
            && !self.wait_for_objects.unwrap_or(self.wait_for_objects.is_unknown())
        {
            diags.refuse("fail_after", "with `wait = false`, nothing waits for the pods; remove one of the two");
        }
        let wanted = WantedRelease {
            query,
            local: self.local_content(diags),
            runner: self.runner(),
            values,
            secrets: Secrets { paths, write_only: self.has_write_only_values() },
            annotations: entries(&self.annotations),
            dropped_annotations: BTreeSet::new(),
            registry: text(&self.system_default_registry).map(str::to_owned),
            inject_globals: self.injects_globals(),
            project: self.project(),
            namespace_keys: super::namespace::checked_keys(self, diags),
            flags,
            prerequisites: wait_for::prerequisites(diags, &self.wait_for),
            objects: super::objects::options(self, diags),
            atomic: is_on(&self.atomic),
            fail_after: diags.parsed("fail_after", &self.fail_after, duration::parse),
            force_destroy: is_on(&self.force_destroy),
            deletion_policy: holding::checked_policy(diags, &self.deletion_policy),
            known_objects: Vec::new(),
            crd_chart_of: None,
        };
        let budgets = timeouts::budgets(diags, &self.timeouts);
        unless_errors(diags, Inputs { location, wanted, write_only_paths, budgets })
    }
}
