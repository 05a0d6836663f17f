//! What a user can do about a Helm failure, where the provider knows more than Helm's own error says.

use super::WantedRelease;
use crate::helm::log::MissingPrerequisite;
use crate::object::is_built_in;

/// The missing kinds that no CRD can provide, so that waiting for them is useless.
pub fn missing_built_in_kinds(missing: Option<&MissingPrerequisite>) -> Vec<String> {
    let Some(MissingPrerequisite::Kinds(kinds)) = missing else { return Vec::new() };
    let built_in = kinds.iter().filter(|(api_version, _)| is_built_in(api_version));
    built_in.map(|(api_version, kind)| format!("{kind} in {api_version}")).collect()
}

/// A paragraph to follow Helm's `log`, or nothing.
pub fn for_failure(wanted: &WantedRelease, log: &str, missing: Option<&MissingPrerequisite>) -> String {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| log.contains(phrase));
    let built_in = missing_built_in_kinds(missing);
    let advice = if !built_in.is_empty() {
        format!(
            "This cluster's version of Kubernetes does not serve {}, and no CRD can add a built-in API. Choose a \
             `chart_version` that fits this version of Kubernetes, or turn that part of the chart off in `values`.",
            built_in.join(", ")
        )
    } else if wanted.inject_globals
        && says(&["dditional propert"])
        && says(&["cattle", "systemDefaultRegistry", "'global'", "property global"])
    {
        "The chart's schema refuses values under `global` that this provider added, as Rancher's UI does. Set \
         `inject_globals = false` to leave them out."
            .to_owned()
    } else if (says(&["sh.helm.release.v1"]) && says(&["Too long"])) || (says(&["too large"]) && says(&["create"])) {
        "Helm stores the chart, the values and the rendered objects in one Secret, which holds 1 MiB. Turn off parts \
         of the chart that you do not need, leave large files out with `.helmignore`, or install its CRDs as a chart of \
         their own."
            .to_owned()
    } else {
        return String::new();
    };
    format!("\n\n{advice}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_built_in_apis_from_those_of_crds() {
        for built_in in ["v1", "policy/v1beta1", "extensions/v1beta1", "networking.k8s.io/v1beta1"] {
            assert!(is_built_in(built_in), "{built_in}");
        }
        for custom in ["cert-manager.io/v1", "gateway.networking.k8s.io/v1", "snapshot.storage.k8s.io/v1"] {
            assert!(!is_built_in(custom), "{custom}");
        }
    }
}
