//! The arguments of `rancherapps_fleet_repo`, which is a GitRepo.

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::state::{Source, mask_password_in, set_text};
use crate::helm::values::{KeyPath, Values};
use crate::objects::fleet::spec;
use crate::provider::credentials::{self, Arguments};
use crate::provider::ids;
use crate::provider::input::{Check, Text, Texts, non_empty, text, texts};
use crate::provider::schema::*;
use crate::rancher::fleet::ParentKind;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repository {
    git_repo: Text,
    git_branch: Text,
    git_revision: Text,
    paths: Texts,
    target_namespace: Text,
    commit: Text,
    #[serde(flatten)]
    credentials: Arguments,
}

impl Source for Repository {
    const KIND: ParentKind = ParentKind::GitRepo;
    const DESCRIPTION: &'static str = "The manifests and charts of a git repository on many clusters, through a GitRepo \
         of Fleet. It counts as applied only once every targeted cluster runs these paths at this commit.";
    const WRITE_ONLY: &'static [&'static str] = credentials::WRITE_ONLY;

    fn fields() -> Vec<Field> {
        let own = [
            required("git_repo", STRING, "The repository's address, for HTTP or SSH."),
            optional(
                "git_branch",
                STRING,
                "The branch to follow. Fleet deploys each new commit without an apply. The default is `master`.",
            ),
            optional("git_revision", STRING, "A tag or a commit to stay at, in place of `git_branch`."),
            optional(
                "paths",
                list_of(STRING),
                "The folders to deploy; globs work. The default is the root. Fleet uninstalls what a removed path \
                 held, and skips a path that does not exist.",
            ),
            optional(
                "target_namespace",
                STRING,
                "Puts every object into this namespace. Fleet then refuses cluster-scoped objects; for those, set \
                 `defaultNamespace` in `fleet.yaml` instead.",
            ),
            computed("commit", STRING, "The commit that Fleet has read."),
        ];
        own.into_iter().chain(credentials::login_fields()).chain(credentials::ssh_fields()).collect()
    }

    fn to_spec(&self, diags: &mut Diagnostics) -> Values {
        mask_password_in(&self.git_repo);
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
        self.paths.is_unknown() || self.paths.iter().flatten().any(Value::is_unknown)
    }
}
