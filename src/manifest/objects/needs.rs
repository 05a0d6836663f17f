//! What only one object at a time can have, such as a port or a volume.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::object::items;

pub const KINDS_WITH_NEEDS: [&str; 6] = ["DaemonSet", "Deployment", "Ingress", "Pod", "Service", "StatefulSet"];

/// An older object with one of these would hold up a new one for ever.
pub fn exclusive_needs(object: &Value, namespace: &str) -> BTreeSet<String> {
    let (spec, mut needs) = (&object["spec"], BTreeSet::new());
    let mut add = |what: &str, value: &Value| {
        if !(value.is_null() || *value == 0 || *value == "" || *value == "None") {
            needs.insert(format!("{what} {value}"));
        }
    };
    match object["kind"].as_str().unwrap_or_default() {
        "Service" => {
            items(&spec["ports"]).for_each(|port| add("node port", &port["nodePort"]));
            ["clusterIP", "loadBalancerIP"].iter().for_each(|field| add("address", &spec[field]));
        }
        "Ingress" => items(&spec["rules"]).for_each(|rule| {
            items(&rule["http"]["paths"]).for_each(|path| add(&format!("host {}", rule["host"]), &path["path"]));
        }),
        kind @ ("DaemonSet" | "Deployment" | "StatefulSet" | "Pod") => {
            let pod = if kind == "Pod" { spec } else { &spec["template"]["spec"] };
            let on_host = if pod["hostNetwork"] == true { "containerPort" } else { "hostPort" };
            let ports = items(&pod["containers"]).flat_map(|container| items(&container["ports"]));
            ports.for_each(|port| add("host port", &port[on_host]));
            let claims = items(&pod["volumes"]).map(|volume| &volume["persistentVolumeClaim"]["claimName"]);
            claims.for_each(|claim| add(&format!("claim in {namespace}"), claim));
        }
        _ => {}
    }
    needs
}
