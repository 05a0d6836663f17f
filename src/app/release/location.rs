//! Where a release is.

use std::fmt;

use crate::helm::chart::Chart;
use crate::ownership::ObjectName;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReleaseId {
    pub cluster: String,
    pub namespace: String,
    pub name: String,
}

impl ReleaseId {
    /// Where `chart` goes when asked for here.
    pub fn for_chart(&self, chart: &Chart) -> Self {
        Self {
            cluster: self.cluster.clone(),
            namespace: chart.fixed_namespace().unwrap_or(&self.namespace).to_owned(),
            name: chart.fixed_name().unwrap_or(&self.name).to_owned(),
        }
    }

    pub fn subject(&self) -> ObjectName {
        ObjectName { kind: "release", id: self.to_string() }
    }

    /// What a wait on the release is called.
    pub(super) fn waiting_for(&self) -> String {
        format!("release {}", self.name)
    }
}

/// As an import id.
impl fmt::Display for ReleaseId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}/{}", self.cluster, self.namespace, self.name)
    }
}
