//! The arguments of `rancherapps_fleet_repo`, which is a GitRepo.

use serde::Deserialize;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::rollout::spec;
use super::state::{Source, set_text};
use crate::helm::values::{KeyPath, Values};
use crate::plugin::unknowns::is_wholly_known;
use crate::rancher::fleet::FleetKind;
use crate::terraform::credentials::Arguments;
use crate::terraform::ids;
use crate::terraform::input::{Check, Text, Texts, non_empty, text, texts};
use crate::terraform::schema::{attributes, computed, flattened, optional, required};

attributes! {
    pub struct Repository {
        git_repo: Text = required("The HTTP or SSH address of the repository."),
        git_branch: Text = optional(
            "The branch to follow. Fleet deploys each new commit without an apply. The default is `master`.",
        ),
        git_revision: Text = optional("A tag or a commit to stay at. Set it instead of `git_branch`."),
        paths: Texts = optional(
            "The folders to deploy. They may contain wildcards. The default is the root of the repository. If you \
             remove a path, Fleet uninstalls its objects. Fleet skips a path that does not exist.",
        ),
        target_namespace: Text = optional(
            "Put every object into this namespace. Fleet then refuses cluster-scoped objects. If you have those, set \
             `defaultNamespace` in `fleet.yaml` instead.",
        ),
        commit: Text = computed("The commit that Fleet deploys. After a commit that Fleet cannot read, it is still the earlier one."),
        #[serde(flatten)]
        credentials: Arguments = flattened(),
    }
}

impl Source for Repository {
    const KIND: FleetKind = FleetKind::GitRepo;
    const DESCRIPTION: &'static str = "The manifests and charts of a git repository on many clusters, through a Fleet GitRepo. The apply waits \
         until every targeted cluster runs these paths at this commit.";

    fn to_spec(&self, diags: &mut Diagnostics) -> Values {
        diags.word("git_repo", &self.git_repo);
        self.credentials.check_address(diags, &self.git_repo);
        if text(&self.git_branch).is_some() && text(&self.git_revision).is_some() {
            diags.refuse("git_revision", "set either `git_branch` or `git_revision`, not both");
        }
        diags.name("target_namespace", &self.target_namespace, ids::NAMESPACE);
        let mut spec = Values::default();
        set_text(&mut spec, "repo", &self.git_repo);
        set_text(&mut spec, "branch", &self.git_branch);
        set_text(&mut spec, "revision", &self.git_revision);
        set_text(&mut spec, "targetNamespace", &self.target_namespace);
        if let Value::Value(paths) = &self.paths {
            if paths.is_empty() || paths.iter().any(|path| !path.is_unknown() && text(path).is_none()) {
                diags.refuse(
                    "paths",
                    "neither it nor an entry may be empty; to deploy the whole repository, leave it out",
                );
            }
            spec.set(&KeyPath::dotted("paths"), paths.iter().filter_map(text).collect());
        }
        spec
    }

    fn from_spec(spec: &Values) -> Self {
        let argument = |path| non_empty(spec::text(spec, path));
        Self {
            git_repo: argument("repo"),
            git_branch: argument("branch"),
            git_revision: argument("revision"),
            paths: Vec::<String>::deserialize(spec::field(spec, "paths")).map_or(Value::Null, texts),
            target_namespace: argument("targetNamespace"),
            ..Self::default()
        }
    }

    fn credentials(&self) -> Arguments {
        self.credentials.clone()
    }

    fn set_credentials(&mut self, credentials: Arguments) {
        self.credentials = credentials;
    }

    fn resolved(&self) -> &Text {
        &self.commit
    }

    fn set_resolved(&mut self, resolved: Text) {
        self.commit = resolved;
    }

    fn has_unknown_paths(&self) -> bool {
        !is_wholly_known(&self.paths)
    }
}
