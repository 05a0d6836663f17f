//! A manifest: a ConfigMap, and perhaps a second one and a write-only Secret.

use fastrand::Rng;
use sandbox::CLUSTER;
use serde_json::{Value, json};

use crate::environment::Environment;
use crate::object::{Observed, SECRET, secret_texts};

/// It is always there, whereas the seed's own namespace is made by its first app.
const NAMESPACE: &str = "default";

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// The content of every object, and the `yaml_wo_version`.
    revision: u32,
    has_extra: bool,
    has_secret: bool,
}

/// The names of a manifest's objects, which no other seed uses.
struct Names {
    main: String,
    extra: String,
}

impl Names {
    fn new(name: &str, environment: &Environment) -> Self {
        let main = format!("{}-{name}", environment.namespace);
        Self { extra: format!("{main}-extra"), main }
    }
}

impl Manifest {
    pub fn draw(rng: &mut Rng) -> Self {
        Self { revision: 1, has_extra: rng.bool(), has_secret: rng.bool() }
    }

    pub fn change(&mut self, rng: &mut Rng) {
        self.revision += 1;
        self.has_extra ^= rng.bool();
    }

    fn config_maps(&self, name: &str, environment: &Environment) -> Vec<String> {
        let Names { main, extra } = Names::new(name, environment);
        [main].into_iter().chain(self.has_extra.then_some(extra)).collect()
    }

    pub fn import_id(&self, name: &str, environment: &Environment) -> String {
        let config_maps = self.config_maps(name, environment).into_iter().map(|name| ("ConfigMap", name));
        let secret = self.has_secret.then(|| ("Secret", Names::new(name, environment).main));
        let ids: Vec<_> =
            config_maps.chain(secret).map(|(kind, name)| format!("v1/{kind}/{NAMESPACE}/{name}")).collect();
        format!("{CLUSTER}.{}", ids.join(","))
    }

    pub fn item(&self, name: &str, environment: &Environment) -> Value {
        let data = json!({"revision": self.revision.to_string()});
        let document =
            |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        let yaml: String =
            self.config_maps(name, environment).iter().map(|name| format!("---\n{}\n", document(name))).collect();
        let main = Names::new(name, environment).main;
        json!({"yaml": yaml, "revision": self.revision, "secret": self.has_secret, "secret_name": main})
    }

    pub fn arguments(item: &str) -> String {
        let secret = format!(
            "{{apiVersion = \"v1\", kind = \"Secret\", metadata = {{name = {item}.secret_name}}, \
             stringData = {{\"password-${{{item}.revision}}\" = var.secret}}}}"
        );
        format!(
            "yaml = {item}.yaml\nyaml_wo_version = {item}.revision\nyaml_wo = {item}.secret ? yamlencode({secret}) : null"
        )
    }

    pub fn expected(&self) -> Value {
        let revision = self.revision.to_string();
        let secret = json!({format!("password-{revision}"): SECRET});
        json!([revision, self.has_extra.then_some(&revision), self.has_secret.then_some(secret)])
    }

    /// `None` only if all of its objects are gone.
    pub fn observe(name: &str, environment: &Environment) -> Option<Observed> {
        let Names { main, extra } = Names::new(name, environment);
        let get = |plural: &str, name: &str| {
            environment.sandbox.kube().get(&format!("/api/v1/namespaces/{NAMESPACE}/{plural}/{name}"))
        };
        let found = [get("configmaps", &main), get("configmaps", &extra), get("secrets", &main)];
        if found.iter().all(Option::is_none) {
            return None;
        }
        let [main, extra, secret] = found.map(Option::unwrap_or_default);
        Some(Observed {
            settings: json!([main["data"]["revision"], extra["data"]["revision"], secret_texts(&secret)]),
            uid: json!([main["metadata"]["uid"], secret["metadata"]["uid"]]),
            attributes: json!({"drifted_objects": []}),
        })
    }

    pub fn is_stored_as(name: &str, attributes: &Value) -> bool {
        attributes["objects"][0]["name"].as_str().is_some_and(|first| first.ends_with(&format!("-{name}")))
    }
}
