//! What the user is told about data.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::rule::KeepReason;
use super::{DeletionPolicy, Kept};
use crate::object::ObjectRef;
use crate::plugin::{Headline, Reportable, headline, list};
use crate::rancher::{ApiError, ErrorKind};
use crate::wait::{Cause, Failure, NotReady};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    WillBeKept,
    WillBeDeleted,
    WasKept,
    WasKeptForReplacement,
}

/// A warning that names objects with data. Its headline names one, since the CLIs fold equal headlines.
#[derive(Clone, Debug, PartialEq)]
pub struct DataNotice {
    fate: Fate,
    cluster: String,
    objects: Vec<Kept>,
}

impl DataNotice {
    fn new(fate: Fate, cluster: &str, objects: Vec<Kept>) -> Option<Self> {
        (!objects.is_empty()).then(|| Self { fate, cluster: cluster.to_owned(), objects })
    }

    pub fn was_kept(cluster: &str, kept: Vec<Kept>) -> Option<Self> {
        Self::new(Fate::WasKept, cluster, kept)
    }

    /// It gives no command, which could delete what the replacement uses.
    pub fn was_kept_for_replacement(cluster: &str, kept: Vec<Kept>) -> Option<Self> {
        Self::new(Fate::WasKeptForReplacement, cluster, kept)
    }

    /// For a plan. `data` is what the default policy would keep.
    pub fn forecast(cluster: &str, data: Vec<Kept>, policy: DeletionPolicy) -> Vec<Self> {
        let (kept, deleted) = data.into_iter().partition(|kept| kept.reason.holds_under(policy));
        Self::new(Fate::WillBeKept, cluster, kept)
            .into_iter()
            .chain(Self::new(Fate::WillBeDeleted, cluster, deleted))
            .collect()
    }

    /// One command for each namespace. The system's own namespaces are in none.
    fn commands(&self) -> Vec<String> {
        let mut by_namespace: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
        for Kept { object, .. } in self.objects.iter().filter(|kept| !kept.reason.holds_under(DeletionPolicy::Delete)) {
            let kind = [&object.kind.to_lowercase(), object.group()].join(".");
            let argument = format!("{}/{}", kind.trim_end_matches('.'), object.name);
            by_namespace.entry(&object.namespace).or_default().insert(argument);
        }
        let command = |(namespace, objects): (&str, BTreeSet<String>)| {
            let objects = Vec::from_iter(objects).join(" ");
            match namespace {
                "" => format!("kubectl delete {objects}"),
                _ => format!("kubectl delete --namespace {namespace} {objects}"),
            }
        };
        by_namespace.into_iter().rev().map(command).collect()
    }
}

impl fmt::Display for DataNotice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cluster, commands) = (&self.cluster, self.commands());
        let objects = list(self.objects.iter().map(|Kept { object, reason, .. }| format!("{object}: {reason}")));
        match self.fate {
            Fate::WillBeDeleted => write!(
                out,
                "`deletion_policy` is `delete`, so nothing protects these objects in the cluster {cluster}:\n{objects}\n\n\
                 To keep them, first apply `deletion_policy = \"keep_data\"`."
            ),
            Fate::WillBeKept if self.objects.iter().all(|kept| matches!(kept.reason, KeepReason::Contains(_))) => {
                write!(
                    out,
                    "The apply will leave these objects in the cluster {cluster}, unless it first deletes what they \
                 contain:\n{objects}\n\nTo have them deleted in any case, first apply `deletion_policy = \"delete\"`."
                )
            }
            Fate::WillBeKept if commands.is_empty() => {
                write!(out, "The apply will leave these objects in the cluster {cluster}:\n{objects}")
            }
            Fate::WillBeKept => write!(
                out,
                "The apply will leave these objects in the cluster {cluster}:\n{objects}\n\nTo have them deleted, first \
                 apply `deletion_policy = \"delete\"`."
            ),
            Fate::WasKeptForReplacement => write!(
                out,
                "These objects stay in the cluster {cluster}:\n{objects}\n\nThe replacement of this resource takes back \
                 those that it has under the same name and in the same namespace. It copies no data to another place."
            ),
            Fate::WasKept if commands.is_empty() => {
                write!(out, "These objects stay in the cluster {cluster}:\n{objects}")
            }
            Fate::WasKept => write!(
                out,
                "These objects stay in the cluster {cluster}:\n{objects}\n\nA resource that creates the same objects \
                 takes them back. If nothing uses them, and you want to delete them with all their data, run this on that cluster:\n{}",
                list(commands)
            ),
        }
    }
}

impl Reportable for DataNotice {
    fn headline(&self) -> Headline {
        let headline = match self.fate {
            Fate::WillBeKept => headline!("Data will be kept"),
            Fate::WillBeDeleted => headline!("Data will be deleted"),
            Fate::WasKept | Fate::WasKeptForReplacement => headline!("Data was kept"),
        };
        let claim = self.objects.iter().find(|kept| kept.object.is_claim());
        claim.or(self.objects.first()).into_iter().fold(headline, |headline, first| headline.naming(&first.object))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "This change could delete {object}, and the provider cannot protect it: {why}. Nothing was deleted.\n\nUse a token \
     that has this right. To allow the deletion, apply `deletion_policy = \"delete\"`. To remove the resource and leave \
     everything in the cluster, apply `deletion_policy = \"abandon\"`."
)]
pub struct CannotKeep {
    pub object: ObjectRef,
    pub why: String,
}

impl CannotKeep {
    /// What the error of a write that protects `object` means.
    pub fn hold(object: &ObjectRef, error: ApiError) -> NotReady {
        match error.kind {
            ErrorKind::Forbidden | ErrorKind::Rejected => {
                Failure::from(Self { object: object.clone(), why: error.message }).into()
            }
            _ => error.into(),
        }
    }
}

impl Cause for CannotKeep {}

impl Reportable for CannotKeep {
    fn headline(&self) -> Headline {
        headline!("Data cannot be protected")
    }
}
