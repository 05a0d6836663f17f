//! A patch of a stranger's ConfigMap and Secret. Without the patch, both must be as the stranger made them.

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::environment::{Environment, path_of};
use crate::manifest::document;
use crate::object::{Observed, SECRET, secret_texts};
use crate::stranger;

#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    revision: u32,
    /// It also adds a key to the ConfigMap, and removes one.
    has_more_keys: bool,
}

fn originals(name: &str, environment: &Environment) -> [Value; 2] {
    let name = environment.unique(name);
    [
        document("v1", "ConfigMap", &name, json!({"data": original_data()})),
        document("v1", "Secret", &name, json!({"data": {"password": BASE64_STANDARD.encode("theirs")}})),
    ]
}

fn original_data() -> Value {
    json!({"changed": "theirs", "removed": "theirs"})
}

impl Patch {
    pub fn draw(rng: &mut Rng) -> Self {
        Self { revision: 1, has_more_keys: rng.bool() }
    }

    pub fn change(&mut self, rng: &mut Rng) {
        (self.revision, self.has_more_keys) = (self.revision + 1, rng.bool());
    }

    /// The stranger makes its objects when a configuration first names them, and never again.
    pub fn item(&self, name: &str, environment: &Environment) -> Value {
        if environment.patched.borrow_mut().insert(environment.unique(name)) {
            for object in originals(name, environment) {
                stranger::create(object, environment);
            }
        }
        let mut data = json!({"changed": self.revision.to_string()});
        if self.has_more_keys {
            (data["added"], data["removed"]) = (json!("ours"), Value::Null);
        }
        let name = environment.unique(name);
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        json!({"yaml": object.to_string(), "name": name, "revision": self.revision})
    }

    pub fn arguments(item: &str) -> String {
        let secret = format!(
            "{{apiVersion = \"v1\", kind = \"Secret\", metadata = {{name = {item}.name}}, \
             stringData = {{password = \"${{var.secret}}-${{{item}.revision}}\"}}}}"
        );
        format!("yaml = {item}.yaml\nyaml_wo = yamlencode({secret})\nyaml_wo_version = {item}.revision")
    }

    pub fn expected(&self) -> Value {
        let (key, value) = if self.has_more_keys { ("added", "ours") } else { ("removed", "theirs") };
        json!([{"changed": self.revision.to_string(), key: value}, {"password": format!("{SECRET}-{}", self.revision)}])
    }

    /// `None` only if both objects are there, and nothing of a patch is left on them.
    pub fn observe(name: &str, environment: &Environment) -> Option<Observed> {
        let get = |object| environment.sandbox.kube().get(&path_of(&object)).unwrap_or_default();
        let [map, secret] = originals(name, environment).map(get);
        let settings = json!([map["data"], secret_texts(&secret)]);
        let has_record = [&map, &secret].iter().any(|object| object["metadata"]["annotations"].is_object());
        let is_original = settings == json!([original_data(), {"password": "theirs"}]) && !has_record;
        let uid = json!([map["metadata"]["uid"], secret["metadata"]["uid"]]);
        (!is_original).then(|| Observed { settings, uid, attributes: json!({"drifted_objects": []}) })
    }
}
