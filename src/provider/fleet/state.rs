//! The state that both resources share, and its translation to and from a Fleet spec.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::targets::{self, TargetList};
use crate::helm::values::{KeyPath, Values};
use crate::helm::yaml;
use crate::objects::fleet::held::{Request, secret_field};
use crate::objects::fleet::spec::{self, FORCE, canonical};
use crate::objects::fleet::{Counts, Snapshot};
use crate::plugin::unknowns::members_of;
use crate::provider::credentials::Arguments;
use crate::provider::input::{Check, Flag, Number, Text, default_to, is_on, keep_spelling, known, string, text};
use crate::provider::schema::*;
use crate::provider::succession::Key;
use crate::provider::timeouts::Timeouts;
use crate::provider::{holding, ids};
use crate::rancher::fleet::{ParentId, ParentKind};

const DEFAULT_WORKSPACE: &str = "fleet-default";

/// The arguments that say what is deployed.
pub trait Source: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: ParentKind;
    const DESCRIPTION: &'static str;
    const WRITE_ONLY: &'static [&'static str];

    fn fields() -> Vec<Field>;
    /// Its part of the spec, with what is wrong in the arguments reported.
    fn to_spec(&self, diags: &mut Diagnostics) -> Values;
    fn from_spec(spec: &Values) -> Self;

    fn credentials(&self) -> Arguments;
    fn set_credentials(&mut self, credentials: Arguments);
    /// The attribute with the chart's version or the commit.
    fn resolved(&self) -> &Text;
    fn set_resolved(&mut self, resolved: Text);

    fn set_defaults(&mut self) {}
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

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, bound = "S: Source")]
pub struct Fleet<S> {
    pub id: Text,
    pub owner_id: Text,
    pub name: Text,
    pub workspace: Text,
    #[serde(flatten)]
    pub source: S,
    pub targets: TargetList,
    pub keep_resources: Flag,
    pub extra_spec: Text,
    pub wait: Flag,
    pub min_clusters: Number,
    pub adopt_existing: Flag,
    pub ready_clusters: Number,
    pub desired_clusters: Number,
    pub timeouts: Value<Timeouts>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
    /// An update was written but did not become ready. Fleet shows the new spec, so only this keeps it in the plan.
    pub unconfirmed: bool,
    pub has_credentials: bool,
}

pub fn fields(kind: ParentKind) -> Vec<Field> {
    let kind = kind.name();
    vec![
        computed("id", STRING, "`WORKSPACE/NAME`."),
        owner_id(),
        required("name", STRING, &format!("The name of the {kind}. Changing it uninstalls from every cluster first.")),
        defaulted(
            "workspace",
            STRING,
            "The Fleet workspace. Only its clusters can be targets, and `local` is in `fleet-local`. Default \
             `fleet-default`.",
        ),
        targets::field(),
        defaulted(
            "keep_resources",
            BOOL,
            "Leave the objects on a cluster when it is no longer a target, and on destroy. It must be applied before \
             that. Default `false`.",
        ),
        optional(
            "extra_spec",
            STRING,
            &format!("YAML that is merged over the spec of the {kind}, for Fleet's other fields."),
        ),
        defaulted("wait", BOOL, "Wait until every targeted cluster runs this configuration. Default `true`."),
        defaulted(
            "min_clusters",
            NUMBER,
            "The wait goes on while `targets` select fewer clusters than this. Set `0` if there may be none. Default `1`.",
        ),
        holding::adopt_existing(kind),
        computed("ready_clusters", NUMBER, "How many clusters run the present spec and are healthy."),
        computed("desired_clusters", NUMBER, "How many clusters Fleet deploys to."),
    ]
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

/// Fleet's messages repeat a repository's address.
pub fn mask_password_in(address: &Text) {
    let url = text(address).and_then(|address| url::Url::parse(address).ok());
    url.as_ref().and_then(url::Url::password).into_iter().for_each(crate::redact::text);
}

impl<S: Source> Fleet<S> {
    pub fn parent_id(&self) -> ParentId {
        ParentId { kind: S::KIND, workspace: string(&self.workspace), name: string(&self.name) }
    }

    pub fn with_defaults(mut self) -> Self {
        default_to(&mut self.workspace, DEFAULT_WORKSPACE.to_owned());
        default_to(&mut self.keep_resources, false);
        default_to(&mut self.wait, true);
        default_to(&mut self.min_clusters, 1.0);
        self.source.set_defaults();
        self
    }

    pub fn with_unknown_results(mut self) -> Self {
        (self.ready_clusters, self.desired_clusters) = (Value::Unknown, Value::Unknown);
        self.source.set_resolved(Value::Unknown);
        self
    }

    pub fn show_results(&mut self, snapshot: &Snapshot) {
        let Counts { ready, desired } = snapshot.counts();
        (self.ready_clusters, self.desired_clusters) = (Value::Value(ready as f64), Value::Value(desired as f64));
        self.source.set_resolved(snapshot.resolved().map(str::to_owned).into());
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
    pub fn request(&self, diags: &mut Diagnostics) -> Request {
        diags.name("workspace", &self.workspace, ids::NAMESPACE);
        if diags.name("name", &self.name, ids::LABEL_VALUE).starts_with("fleet-agent") {
            diags.refuse("name", "it must not start with `fleet-agent`, because Fleet never uninstalls such a release");
        }
        let (spec, arguments) = (self.spec(diags), self.source.credentials());
        let secret = secret_field(S::KIND);
        if arguments.are_given() == Some(true) && !spec::field(&spec, secret).is_null() {
            diags.refuse("extra_spec", format!("remove `{secret}`, or remove the arguments with the credentials"));
        }
        let min_clusters = diags.whole("min_clusters", &self.min_clusters, 0);
        Request {
            spec,
            credentials: arguments.credentials(diags),
            min_clusters: min_clusters.filter(|_| is_on(&self.wait)),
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
        let mut shown = self.with_differences(&Self::from_spec(&stored), &found).unwrap_or_else(|| self.clone());
        // `extra_spec` was overriding another argument.
        if canonical(&shown.checked_spec()) != live {
            shown.extra_spec = found.extra_spec;
        }
        shown
    }

    fn with_differences(&self, was: &Self, is: &Self) -> Option<Self> {
        let (mut members, was) = (members_of(self)?, members_of(was)?);
        members.extend(members_of(is)?.into_iter().filter(|(name, value)| was.get(name) != Some(value)));
        rmp_serde::from_slice(&rmp_serde::to_vec_named(&members).ok()?).ok()
    }
}
