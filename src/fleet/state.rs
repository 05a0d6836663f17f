//! The state that both resources share, and its translation to and from a Fleet spec.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::losses::Baseline;
use super::rollout::request::{FleetRequest, Permissions, Repairs};
use super::rollout::rotation::secret_field;
use super::rollout::spec::{self, FORCE, canonical};
use super::rollout::{Counts, FleetSnapshot};
use super::targets::{self, TargetList};
use crate::helm::values::{KeyPath, Values};
use crate::helm::yaml;
use crate::rancher::fleet::{FleetId, FleetKind};
use crate::terraform::credentials::Arguments;
use crate::terraform::holding::{self, Hold};
use crate::terraform::ids;
use crate::terraform::input::{Check, Flag, Number, Text, is_on, keep_spelling, known, string, text};
use crate::terraform::renames::Key;
use crate::terraform::schema::{Attributes, attributes, computed, flattened, optional, required};
use crate::terraform::timeouts::{self, Timeouts};

const DEFAULT_WORKSPACE: &str = "fleet-default";

/// The arguments that say what is deployed.
pub trait Source: Attributes + Serialize + DeserializeOwned + Send + Sync {
    const KIND: FleetKind;
    const DESCRIPTION: &'static str;

    /// Its part of the spec, with what is wrong in the arguments reported.
    fn to_spec(&self, diags: &mut Diagnostics) -> Values;
    fn from_spec(spec: &Values) -> Self;

    fn credentials(&self) -> Arguments;
    fn set_credentials(&mut self, credentials: Arguments);
    /// The attribute with the chart's version or the commit.
    fn resolved(&self) -> &Text;
    fn set_resolved(&mut self, resolved: Text);

    fn keep_spellings(&mut self, _prior: &Self) {}

    fn has_unknown_paths(&self) -> bool {
        false
    }

    /// The arguments that name the Helm release. Fleet would install a second one if they changed.
    fn release_keys(&self, _name: &Text) -> Vec<Key> {
        Vec::new()
    }

    fn is_same_release(_one: &Fleet<Self>, _other: &Fleet<Self>) -> bool {
        true
    }
}

attributes! {
    #[serde(bound = "S: Source")]
    pub struct Fleet<S: Source> {
        pub id: Text = computed("The id, as `WORKSPACE/NAME`."),
        pub owner_id: Text = holding::owner_id(),
        pub uid: Text = holding::uid(S::KIND.name()),
        pub name: Text = required(
            "The name of the object in Fleet. If you change it, Fleet first uninstalls from every cluster.",
        ),
        pub workspace: Text = optional(
            "The Fleet workspace. Only its clusters can be targets. The cluster `local` is in `fleet-local`.",
        )
        .with_default(DEFAULT_WORKSPACE.to_owned()),
        #[serde(flatten)]
        pub source: S = flattened(),
        pub targets: TargetList = targets::declaration(),
        pub keep_resources: Flag = optional(
            "Leave the objects on a cluster when it is no longer a target, and on destroy. You must apply this \
             argument first.",
        )
        .with_default(false),
        pub extra_spec: Text = optional(
            "YAML that is merged over the `spec` of the object in Fleet. Use it for the fields that have no argument \
             here.",
        ),
        pub wait: Flag = optional("Wait until every targeted cluster runs this configuration.").with_default(true),
        pub min_clusters: Number = optional(
            "Keep waiting while `targets` selects fewer clusters than this. Set it to `0` if there may be no \
             clusters.",
        )
        .with_default(1.0),
        pub adopt_existing: Flag = holding::adopt_existing(S::KIND.name()),
        pub deletion_policy: Text = holding::deletion_policy(),
        pub ready_clusters: Number = computed(
            "The number of clusters that run the current configuration, have all its objects and are healthy.",
        ),
        pub desired_clusters: Number = computed("The number of clusters that Fleet deploys to."),
        pub timeouts: Value<Timeouts> = timeouts::block(),
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
    /// An update was written but did not become ready. Fleet shows the new spec, so only this keeps it in the plan.
    pub unconfirmed: bool,
    /// Of the Fleet object, when it was last written or read. A later one may come from an update that was killed.
    pub generation: Option<i64>,
    pub has_credentials: bool,
    /// Every cluster had `keep_resources` before the updates that are `unconfirmed`, and none of those turned it off.
    pub has_kept_throughout: bool,
    /// `keep_resources` was turned on without a wait, and no read has shown since that every cluster has it.
    pub is_keep_on_its_way: bool,
    /// Fleet's status listed a claim, or what can have claims, when it was last read.
    pub has_claims: bool,
    /// No cluster is known to have used the present credentials, so the earlier Secret is still there.
    pub has_unproven_credentials: bool,
    pub baseline: Baseline,
    pub repairs: Repairs,
}

/// Sets a field of a spec to an argument, unless that is unset.
pub fn set_text(spec: &mut Values, path: &str, value: &Text) {
    if let Some(value) = text(value) {
        spec.set(&KeyPath::dotted(path), value.into());
    }
}

pub fn yaml_text(values: &Values) -> Text {
    if values.is_empty() { Value::Null } else { known(&yaml::to_text(values)) }
}

impl<S: Source> Fleet<S> {
    pub fn fleet_id(&self) -> FleetId {
        FleetId { kind: S::KIND, workspace: string(&self.workspace), name: string(&self.name) }
    }

    pub fn hold(&self) -> Hold<'_> {
        Hold { owner_id: &self.owner_id, adopt_existing: &self.adopt_existing, identity: &self.uid }
    }

    pub fn permissions(&self, private: &Private) -> Permissions {
        Permissions {
            policy: holding::policy(&self.deletion_policy),
            take_over_releases: is_on(&self.adopt_existing) || self.adopt_existing.is_unknown(),
            doubts_live_spec: (private.unconfirmed && !private.has_kept_throughout) || private.is_keep_on_its_way,
        }
    }

    pub fn with_unknown_results(mut self) -> Self {
        (self.ready_clusters, self.desired_clusters) = (Value::Unknown, Value::Unknown);
        self.source.set_resolved(Value::Unknown);
        self
    }

    /// `resolved` is the chart's version or the commit.
    pub fn show_results(&mut self, snapshot: &FleetSnapshot, resolved: Option<&str>) {
        let Counts { ready, desired } = snapshot.counts();
        (self.ready_clusters, self.desired_clusters) = (Value::Value(ready as f64), Value::Value(desired as f64));
        self.source.set_resolved(resolved.map(str::to_owned).into());
    }

    pub fn keep_spellings(&mut self, prior: &Self) {
        let meaning = |text: &Text| {
            let extra = yaml::parse(text.as_deref_option()?).ok()?;
            Some((canonical(&extra), spec::field(&extra, FORCE).clone()))
        };
        let is_same = meaning(&self.extra_spec) == meaning(&prior.extra_spec);
        keep_spelling(&mut self.extra_spec, &prior.extra_spec, is_same);
        self.source.keep_spellings(&prior.source);
    }

    fn spec(&self, diags: &mut Diagnostics) -> Values {
        let mut spec = self.source.to_spec(diags);
        spec.set(&KeyPath::dotted("targets"), targets::to_spec(diags, &self.targets));
        if is_on(&self.keep_resources) {
            spec.set(&KeyPath::dotted("keepResources"), true.into());
        }
        // Trimming the text would change the indentation of its first line.
        let extra =
            self.extra_spec.as_deref_option().map(yaml::parse).and_then(|extra| diags.valid("extra_spec", extra));
        let extra = extra.unwrap_or_default();
        if extra.members().contains_key("spec") {
            diags.refuse("extra_spec", "leave out the key `spec`, and write the fields that would be below it");
        }
        spec.merged(&extra)
    }

    /// The spec of a state or a plan, which was checked before.
    pub fn checked_spec(&self) -> Values {
        self.spec(&mut Diagnostics::default())
    }

    /// What these arguments ask for, with what is wrong in them reported.
    pub fn request(&self, diags: &mut Diagnostics) -> FleetRequest {
        diags.name("workspace", &self.workspace, ids::NAMESPACE);
        if diags.name("name", &self.name, ids::LABEL_VALUE).starts_with("fleet-agent") {
            diags.refuse("name", "it must not start with `fleet-agent`, because Fleet never uninstalls such a release");
        }
        let (spec, arguments) = (self.spec(diags), self.source.credentials());
        let secret = secret_field(S::KIND);
        if arguments.are_given() == Some(true) && !spec::field(&spec, secret).is_null() {
            diags.refuse("extra_spec", format!("remove `{secret}`, or remove the arguments with the credentials"));
        }
        holding::checked_policy(diags, &self.deletion_policy);
        let min_clusters = diags.whole("min_clusters", &self.min_clusters, 0);
        FleetRequest {
            spec,
            credentials: arguments.credentials(diags),
            min_clusters: min_clusters.filter(|_| is_on(&self.wait)),
            permissions: self.permissions(&Private::default()),
            ..FleetRequest::default()
        }
    }

    /// The arguments that give `spec`. What no other argument can say goes into `extra_spec`.
    pub fn from_spec(spec: &Values) -> Self {
        let spec = canonical(spec);
        let mut state = Self {
            source: S::from_spec(&spec),
            targets: targets::from_spec(spec::field(&spec, "targets")),
            keep_resources: Value::Value(spec::field(&spec, "keepResources") == true),
            ..Self::default()
        };
        let said = canonical(&state.checked_spec());
        state.extra_spec = yaml_text(&spec.filtered(|path| said.get(path) != spec.get(path)));
        state
    }

    /// Shows `live` in the arguments in which it differs. The others keep their spelling.
    pub fn showing(&self, live: &Values) -> Self {
        let (stored, live) = (canonical(&self.checked_spec()), canonical(live));
        if stored == live {
            return self.clone();
        }
        let found = Self::from_spec(&live);
        let mut shown = self.clone().with_values_of(&found, &Self::from_spec(&stored).differences(&found));
        // `extra_spec` was overriding another argument.
        if canonical(&shown.checked_spec()) != live {
            shown.extra_spec = found.extra_spec;
        }
        shown
    }
}
