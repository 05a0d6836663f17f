//! Releases that a controller installs and upgrades. A resource that managed one would work against that controller.

use crate::ownership::OWNER;
use crate::rancher::fleet::BUNDLE_ANNOTATION;
use crate::rancher::installed::ReleaseSummary;

/// Namespaces that Rancher makes for one of its own parts.
const RANCHER_NAMESPACES: [&str; 6] = [
    "cattle-fleet-local-system",
    "cattle-fleet-system",
    "cattle-provisioning-capi-system",
    "cattle-turtles-system",
    "fleet-system",
    "rancher-operator-system",
];

/// Users install into `cattle-system` too, so there the chart decides.
const CATTLE_SYSTEM_CHARTS: [&str; 4] =
    ["rancher", "rancher-webhook", "remotedialer-proxy", "system-upgrade-controller"];
const HOSTED_CLUSTER_OPERATORS: [&str; 4] =
    ["rancher-aks-operator", "rancher-ali-operator", "rancher-eks-operator", "rancher-gke-operator"];

/// The starts of the names of the charts that RKE2 brings along.
const RKE2_CHARTS: [&str; 3] = ["rke2-", "rancher-vsphere-", "harvester-"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    /// Rancher itself, or the RKE2 or K3s that the cluster runs.
    Rancher,
    Fleet,
}

impl Manager {
    pub fn of(release: &ReleaseSummary) -> Option<Self> {
        let annotations = &release.chart.annotations;
        if annotations.contains_key(BUNDLE_ANNOTATION) {
            return Some(Self::Fleet);
        }
        let chart = release.chart.name.strip_suffix("-crd").unwrap_or(&release.chart.name);
        let is_ranchers = match release.namespace.as_str() {
            _ if release.has_helm_chart => true,
            "cattle-system" => CATTLE_SYSTEM_CHARTS.contains(&chart) || HOSTED_CLUSTER_OPERATORS.contains(&chart),
            "kube-system" => {
                // K3s repackages Traefik's chart, and marks the version as Rancher does.
                let is_k3s_traefik = chart == "traefik" && release.chart.version.contains("+up");
                let is_rke2_chart = RKE2_CHARTS.iter().any(|start| chart.starts_with(start));
                release.repo.is_none() && (is_k3s_traefik || is_rke2_chart)
            }
            namespace => RANCHER_NAMESPACES.contains(&namespace),
        };
        (is_ranchers && !annotations.contains_key(OWNER)).then_some(Self::Rancher)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rancher => "rancher",
            Self::Fleet => "fleet",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::chart::Chart;

    fn release(namespace: &str, chart: &str, version: &str) -> ReleaseSummary {
        let chart = Chart { name: chart.to_owned(), version: version.to_owned(), ..Chart::default() };
        ReleaseSummary { namespace: namespace.to_owned(), chart, ..ReleaseSummary::default() }
    }

    #[test]
    fn ranchers_releases_are_told_from_a_users_beside_them() {
        for (namespace, chart, version, expected) in [
            ("cattle-system", "rancher-webhook", "108.0.0+up0.9.0", Some(Manager::Rancher)),
            ("cattle-system", "rancher-eks-operator-crd", "108.0.0", Some(Manager::Rancher)),
            ("cattle-fleet-system", "fleet-crd", "108.0.0", Some(Manager::Rancher)),
            ("kube-system", "rke2-coredns", "1.42.302", Some(Manager::Rancher)),
            ("kube-system", "traefik-crd", "34.2.1+up34.2.0", Some(Manager::Rancher)),
            ("kube-system", "traefik", "34.2.0", None),
            ("cattle-system", "reloader", "1.0.0", None),
            ("cattle-monitoring-system", "rancher-monitoring", "104.0.0+up45.31.1", None),
            ("upgrades", "system-upgrade-controller", "1.0.0", None),
        ] {
            assert_eq!(Manager::of(&release(namespace, chart, version)), expected, "{namespace}/{chart}");
        }
    }

    #[test]
    fn a_record_of_who_installed_it_counts_more_than_its_name() {
        let annotated = |key: &str| {
            let mut release = release("cattle-system", "system-upgrade-controller", "1.0.0");
            release.chart.annotations.insert(key.to_owned(), "x".to_owned());
            Manager::of(&release)
        };
        assert_eq!(annotated(BUNDLE_ANNOTATION), Some(Manager::Fleet));
        assert_eq!(annotated(OWNER), None);
        let repo = Some("rancher-charts".to_owned());
        assert_eq!(Manager::of(&ReleaseSummary { repo, ..release("kube-system", "rancher-vsphere-csi", "1") }), None);
    }
}
