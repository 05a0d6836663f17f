//! A manifest: a ConfigMap, and perhaps a second one, a write-only Secret, a database, a Namespace and a CRD.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use sandbox::CLUSTER;
use serde_json::{Value, json};

use crate::config::Policy;
use crate::environment::{DEFAULT_NAMESPACE, Environment, LABEL, path_of};
use crate::object::{Observed, SECRET, pick, secret_texts};

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// The content of the ConfigMaps and of the write-only Secret.
    revision: u32,
    has_extra: bool,
    has_secret: bool,
    /// A claim, a Secret with its password, and a Deployment that uses both.
    has_database: bool,
    has_namespace: bool,
    has_crd: bool,
    text: Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Text {
    Objects,
    /// The same objects, in `files`.
    File,
    /// What a template gives when it renders nothing.
    Empty(&'static str),
    Null,
}

/// `fields` with the head of an object, in the default namespace unless its kind has none.
pub fn document(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (json!(api_version), json!(kind));
    fields["metadata"] = json!({"name": name, "labels": {LABEL: "true"}});
    if !matches!(kind, "Namespace" | "CustomResourceDefinition") {
        fields["metadata"]["namespace"] = json!(DEFAULT_NAMESPACE);
    }
    fields
}

fn database(name: &str) -> [Value; 3] {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let pod = json!({
        "containers": [{
            "name": "store", "image": "sandbox/run", "envFrom": [{"secretRef": {"name": name}}],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
    });
    let labels = json!({"app": name});
    let workload =
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    [
        document("v1", "Secret", name, json!({"stringData": {"password": "opens-the-volume"}})),
        document("v1", "PersistentVolumeClaim", name, json!({"spec": claim})),
        document("apps/v1", "Deployment", name, json!({"spec": workload})),
    ]
}

fn crd(name: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({
        "group": format!("{name}.example.com"), "names": {"kind": "Note", "plural": "notes"}, "scope": "Namespaced",
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let name = format!("notes.{name}.example.com");
    document("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, json!({"spec": spec}))
}

impl Manifest {
    /// A CRD is rare, because the API server spends much CPU time on each.
    pub fn draw(rng: &mut Rng) -> Self {
        Self {
            revision: 1,
            has_extra: rng.bool(),
            has_secret: rng.bool(),
            has_database: rng.u8(..3) > 0,
            has_namespace: rng.u8(..3) == 0,
            has_crd: rng.u8(..5) == 0,
            text: pick(rng, [Text::Objects, Text::File]),
        }
    }

    /// With `abandon` the objects stay the same, since one that left the text would stay in the cluster.
    pub fn change(&mut self, rng: &mut Rng, policy: Policy) {
        self.revision += 1;
        if policy != Policy::Abandon {
            self.text = pick(rng, [self.text, self.text, Text::Objects, Text::File]);
            self.has_extra ^= rng.bool();
            self.has_database ^= rng.u8(..4) == 0;
        }
    }

    pub fn drop_data(&mut self) -> Option<()> {
        let parts = [&mut self.has_database, &mut self.has_namespace, &mut self.has_crd];
        parts.map(std::mem::take).contains(&true).then_some(())
    }

    pub fn empty(&mut self, rng: &mut Rng) {
        self.text = Text::Empty(pick(rng, ["", "# nothing\n", "---\n", "{apiVersion: v1, kind: List, items: []}"]));
    }

    pub fn nullify(&mut self) {
        (self.text, self.has_secret) = (Text::Null, false);
        self.revision += 1;
    }

    pub fn is_null(&self) -> bool {
        self.text == Text::Null
    }

    /// The objects of `yaml`.
    fn documents(&self, name: &str, environment: &Environment) -> Vec<Value> {
        let main = environment.unique(name);
        let data = json!({"data": {"revision": self.revision.to_string()}});
        let mut documents = vec![document("v1", "ConfigMap", &main, data.clone())];
        documents.extend(self.has_extra.then(|| document("v1", "ConfigMap", &format!("{main}-extra"), data)));
        documents.extend(self.has_database.then(|| database(&format!("{main}-data"))).into_iter().flatten());
        documents.extend(self.has_namespace.then(|| document("v1", "Namespace", &main, json!({}))));
        documents.extend(self.has_crd.then(|| crd(&main)));
        documents
    }

    /// The paths of the objects that hold data, or will once a stranger has moved in.
    pub fn data(&self, name: &str, environment: &Environment) -> Vec<String> {
        let is_data = |document: &&Value| document["kind"] != "ConfigMap" && document["kind"] != "Deployment";
        self.documents(name, environment).iter().filter(is_data).map(path_of).collect()
    }

    pub fn import_id(&self, name: &str, environment: &Environment) -> String {
        let secret = self.has_secret.then(|| document("v1", "Secret", &environment.unique(name), json!({})));
        let id = |document: Value| {
            let parts = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];
            parts.iter().filter_map(|part| document.pointer(part)?.as_str()).collect::<Vec<_>>().join("/")
        };
        let ids: Vec<_> = self.documents(name, environment).into_iter().chain(secret).map(id).collect();
        format!("{CLUSTER}.{}", ids.join(","))
    }

    pub fn item(&self, name: &str, environment: &Environment) -> Value {
        let objects: String = self.documents(name, environment).iter().map(|it| format!("---\n{it}\n")).collect();
        let yaml = match self.text {
            Text::Objects => Some(objects.clone()),
            Text::Empty(text) => Some(text.to_owned()),
            Text::File | Text::Null => None,
        };
        // Two workspaces can have two texts for one name, so each text gets a file of its own.
        let mut hasher = DefaultHasher::new();
        objects.hash(&mut hasher);
        let file = (self.text == Text::File).then(|| environment.folder.path().join(hasher.finish().to_string()));
        file.iter().for_each(|file| std::fs::write(file, &objects).expect("the folder is writable"));
        // A shift in `count` gives an address another Secret, which takes another version.
        let number: u32 = name.trim_start_matches(char::is_alphabetic).parse().expect("a name ends with a number");
        json!({
            "yaml": yaml, "file": file, "revision": self.revision, "secret": self.has_secret,
            "secret_name": environment.unique(name), "secret_version": number * 100 + self.revision,
        })
    }

    pub fn arguments(item: &str) -> String {
        let secret = format!(
            "{{apiVersion = \"v1\", kind = \"Secret\", metadata = {{name = {item}.secret_name}}, \
             stringData = {{\"password-${{{item}.revision}}\" = var.secret}}}}"
        );
        format!(
            "yaml = {item}.yaml\nfiles = {item}.file == null ? null : [{item}.file]\nyaml_wo_version = {item}.secret_version\n\
             yaml_wo = {item}.secret ? yamlencode({secret}) : null"
        )
    }

    pub fn expected(&self) -> Value {
        let revision = self.revision.to_string();
        let secret = json!({format!("password-{revision}"): SECRET});
        json!([revision, self.has_extra.then_some(&revision), self.has_secret.then_some(secret), self.has_database])
    }

    /// `None` only if all of its objects are gone, its data aside.
    pub fn observe(name: &str, environment: &Environment) -> Option<Observed> {
        let get = |api_version, kind, suffix| {
            let object = document(api_version, kind, &(environment.unique(name) + suffix), json!({}));
            environment.sandbox.kube().get(&path_of(&object))
        };
        let found = [
            get("v1", "ConfigMap", ""),
            get("v1", "ConfigMap", "-extra"),
            get("v1", "Secret", ""),
            get("apps/v1", "Deployment", "-data"),
        ];
        if found.iter().all(Option::is_none) {
            return None;
        }
        let [main, extra, secret, workload] = found.map(Option::unwrap_or_default);
        let (revision, extra) = (&main["data"]["revision"], &extra["data"]["revision"]);
        Some(Observed {
            settings: json!([revision, extra, secret_texts(&secret), workload.is_object()]),
            uid: json!([main["metadata"]["uid"], secret["metadata"]["uid"]]),
            attributes: json!({"drifted_objects": []}),
        })
    }

    pub fn is_stored_as(&self, name: &str, attributes: &Value) -> bool {
        let objects = attributes["objects"].as_array().map_or(&[][..], Vec::as_slice);
        let is_main = |object: &Value| object["name"].as_str().is_some_and(|it| it.ends_with(&format!("-{name}")));
        if self.is_null() { objects.is_empty() } else { objects.iter().any(is_main) }
    }
}
