//! What differs between Rancher versions.

use crate::helm::version::Version;
use crate::plugin::{Headline, Reportable, headline};

/// The first release with a feature: minor and patch of 2.x.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Since(pub u64, pub u64);

pub const FORCE_ADOPT: Since = Since(6, 0);
pub const UNFILTERED_INDEX: Since = Since(8, 0);
pub const OCI: Since = Since(9, 0);
pub const TAKE_OWNERSHIP: Since = Since(9, 0);
/// Helm 3.14.4 and later install over an `uninstalled` record.
pub const UPGRADE_AFTER_UNINSTALL: Since = Since(9, 0);
pub const REPO_GENERATIONS: Since = Since(9, 2);
pub const REPO_SCHEDULING: Since = Since(10, 0);
pub const TOLERATIONS: Since = Since(10, 0);
pub const HELM_4: Since = Since(15, 0);
/// It reads only the first 5 MiB of an index from an HTTP repository.
pub const INDEX_LIMIT: Since = Since(16, 0);

impl std::fmt::Display for Since {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "2.{}.{}", self.0, self.1)
    }
}

#[derive(Clone, Debug)]
pub struct ServerVersion {
    /// As the server reports it; empty where the token cannot find out.
    pub text: String,
    release: Since,
}

impl ServerVersion {
    /// A development build counts as the newest release of its line, or of all.
    pub fn parse(text: &str) -> Self {
        let release = match text.parse::<Version>() {
            Ok(Version { major: 2, minor, .. }) if text.ends_with("head") => Since(minor, u64::MAX),
            Ok(Version { major: 2, minor, patch, .. }) => Since(minor, patch),
            _ => Since(u64::MAX, 0),
        };
        Self { text: text.to_owned(), release }
    }

    /// A server that hides its version from a cluster-scoped token, as only those before 2.7 do.
    pub fn hidden() -> Self {
        Self { text: String::new(), release: Since(6, 0) }
    }

    /// Development builds hide no chart from an index.
    pub fn filters_charts(&self) -> bool {
        self.release.0 != u64::MAX && self.release.1 != u64::MAX
    }

    pub fn has(&self, feature: Since) -> bool {
        self.release >= feature
    }

    /// `Some` if this server is older than the first release that knows `argument`.
    pub fn ignores(&self, argument: &'static str, since: Since) -> Option<IgnoredOption> {
        (!self.has(since)).then(|| IgnoredOption { argument, since, server: self.to_string() })
    }
}

/// An argument that a server drops without an error.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{argument}` needs Rancher {since} or later. This server runs {server} and ignores it.")]
pub struct IgnoredOption {
    pub argument: &'static str,
    since: Since,
    server: String,
}

impl Reportable for IgnoredOption {
    fn headline(&self) -> Headline {
        headline!("Option is ignored").on(self.argument)
    }
}

impl std::fmt::Display for ServerVersion {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(if self.text.is_empty() { "2.6 or earlier" } else { &self.text })
    }
}

pub const EMBEDDED_CLUSTER_API: &str = "embedded-cluster-api";

/// The default of a feature flag for which Rancher creates no object. None of them is dynamic.
pub fn default_without_object(name: &str, server: &ServerVersion) -> Option<bool> {
    let between = |first, end| server.has(first) && !server.has(end);
    match name {
        EMBEDDED_CLUSTER_API if between(Since(6, 0), Since(14, 0)) => Some(!server.has(Since(13, 0))),
        "monitoringv1" if between(Since(6, 0), Since(9, 0)) => Some(true),
        "auth" | "provisioningv2" if server.has(Since(6, 0)) => Some(true),
        "multi-cluster-management-agent" if server.has(Since(6, 0)) => Some(false),
        "managed-system-upgrade-controller" if server.has(Since(10, 0)) => Some(true),
        "turtles" if server.has(Since(13, 0)) => Some(true),
        _ => None,
    }
}
