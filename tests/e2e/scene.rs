//! A sandbox with a workspace, and short ways to write configurations.

use std::cell::Cell;
use std::ops::Deref;
use std::time::Duration;

use sandbox::{CLUSTER, Child, Cli, LocalHelm, Run, Sandbox, Version, Workspace};
use serde_json::{Value, json};

pub const PROVIDER: &str = env!("CARGO_BIN_EXE_terraform-provider-rancherapps");
pub const WEB: &str = "rancherapps_app.web";
pub const REPOS: &str = "/apis/catalog.cattle.io/v1/clusterrepos";

thread_local! {
    /// While it is set, every app of this test runs this version's Helm on this machine.
    static LOCAL_HELM: Cell<Option<Version>> = const { Cell::new(None) };
}

pub fn with_local_helm(version: Version, test: fn()) {
    LOCAL_HELM.set(Some(version));
    test();
    LOCAL_HELM.set(None);
}

pub fn is_local() -> bool {
    LOCAL_HELM.get().is_some()
}

/// Runs these functions of the module as tests with a local Helm 3, and again with a local Helm 4.
macro_rules! on_local_helms {
    ($($test:ident),+ $(,)?) => {
        on_local_helms!(@ local_helm_3, V2_9, $($test),+);
        on_local_helms!(@ local_helm_4, V2_15, $($test),+);
    };
    (@ $module:ident, $version:ident, $($test:ident),+) => {
        mod $module {
            $(#[test]
            fn $test() {
                crate::scene::with_local_helm(sandbox::Version::$version, super::$test);
            })+
        }
    };
}
pub(crate) use on_local_helms;

pub struct Scene {
    pub tf: Workspace,
    pub local_helm: Option<LocalHelm>,
    sandbox: Sandbox,
}

impl Deref for Scene {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Scene {
    /// With no catalog.
    pub fn bare(version: Version, cli: Cli) -> Self {
        Self::of(Sandbox::start(version), cli)
    }

    fn of(sandbox: Sandbox, cli: Cli) -> Self {
        let (tf, local_helm) = (sandbox.workspace(cli, PROVIDER).economical(), LOCAL_HELM.get().map(LocalHelm::new));
        local_helm.iter().for_each(|helm| helm.offer_to(&tf));
        Self { tf, local_helm, sandbox }
    }

    /// Another state, with the same Helm.
    pub fn workspace(&self, cli: Cli, provider: impl AsRef<std::path::Path>) -> Workspace {
        let workspace = self.sandbox.workspace(cli, provider);
        self.local_helm.iter().for_each(|helm| helm.offer_to(&workspace));
        workspace
    }

    /// With the catalog `stable`, made outside Terraform.
    pub fn on(version: Version, cli: Cli) -> Self {
        let scene = Self::bare(version, cli);
        scene.create_catalog("stable", &scene.repo("stable").url());
        scene
    }

    /// With the catalog `stable`, in a cluster where pods exist.
    pub fn with_pods(version: Version) -> Self {
        let sandbox = Sandbox::start_with_pods(version);
        sandbox.create_catalog("stable", &sandbox.repo("stable").url());
        Self::of(sandbox, Cli::Tofu)
    }

    pub fn new() -> Self {
        Self::on(Version::V2_15, Cli::Tofu)
    }

    /// With the catalog `stable`, whose charts Helm installs as an account in `namespace`, and the namespace `shop`.
    pub fn with_service_account(namespace: &str) -> Self {
        let scene = Self::bare(Version::V2_15, Cli::Tofu);
        let project = json!({"field.cattle.io/projectId": "c-m-sandbox1:p-default"});
        scene.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "shop", "annotations": project}}));
        scene.add_service_account(namespace, "installer");
        let spec = json!({"url": scene.repo("stable").url(), "serviceAccount": "installer", "serviceAccountNamespace": namespace});
        scene.create_catalog_with("stable", spec);
        scene
    }

    pub fn apply(&self, hcl: impl AsRef<str>) -> Run {
        self.tf.write(hcl).apply()
    }

    /// Applies, and checks that nothing is left to do.
    #[track_caller]
    pub fn converge(&self, hcl: impl AsRef<str>) -> Run {
        let run = self.apply(hcl).ok();
        self.tf.plan().unchanged();
        run
    }

    pub fn plan(&self, hcl: impl AsRef<str>) -> Run {
        self.tf.write(hcl).plan()
    }

    /// Starts an apply that logs what it waits for.
    pub fn begin(&self, hcl: impl AsRef<str>) -> Child {
        self.tf.write(hcl);
        self.logged(&["apply", "-auto-approve"])
    }

    pub fn logged(&self, arguments: &[&str]) -> Child {
        let child = self.tf.env("TF_LOG_PROVIDER", "INFO").spawn(arguments);
        self.tf.unset_env("TF_LOG_PROVIDER");
        child
    }

    #[track_caller]
    pub fn until_it_says(&self, child: &Child, phrase: &str) {
        let started = std::time::Instant::now();
        self.wait_until(phrase, || {
            let (running, text) = (child.is_running(), child.text());
            let in_time = running && started.elapsed() < seconds(90);
            assert!(in_time || text.contains(phrase), "did not say {phrase:?}:\n{text}");
            text.contains(phrase)
        });
    }

    /// The statuses of the revisions of `shop/NAME`.
    pub fn statuses(&self, name: &str) -> Vec<String> {
        self.revisions("shop", name).into_iter().map(|revision| revision.status).collect()
    }

    pub fn until_status(&self, name: &str, status: &str) {
        self.wait_until(status, || self.statuses(name).last().is_some_and(|last| last == status));
    }

    pub fn values(&self, name: &str) -> Value {
        self.release("shop", name).expect("a release").values
    }

    /// Each Helm run, as `ACTION RELEASE`.
    pub fn runs(&self) -> Vec<String> {
        let in_pods = self.helm_runs().into_iter().map(|run| format!("{} {}", run.action, run.release));
        let local = self.local_helm.iter().flat_map(LocalHelm::runs);
        local.map(|run| format!("{} {}", run.command, run.release)).chain(in_pods).collect()
    }

    /// The uid of the ConfigMap that stands for the workload of `shop/NAME`.
    pub fn workload(&self, name: &str) -> Option<Value> {
        Some(self.kube().get(&format!("/api/v1/namespaces/shop/configmaps/{name}"))?["metadata"]["uid"].clone())
    }

    /// The uid of the object at `path` below the namespace `shop`, such as `secrets/db`.
    pub fn uid(&self, path: &str) -> Option<Value> {
        Some(self.kube().get(&format!("/api/v1/namespaces/shop/{path}"))?["metadata"]["uid"].clone())
    }

    pub fn create_shop(&self) {
        self.kube().create("/api/v1/namespaces", json!({"metadata": {"name": "shop"}}));
    }

    pub fn count(&self, method: &str, fragment: &str) -> usize {
        self.requests().iter().filter(|request| request.is(method, fragment)).count()
    }

    pub fn state(&self, address: &str) -> Value {
        self.tf.attributes(address).unwrap_or_else(|| panic!("{address} is not in the state"))
    }

    /// Runs `helm upgrade --install` on `shop/NAME` outside Terraform, and tells whether it succeeded.
    pub fn by_hand(&self, name: &str, version: &str, flags: &[&str]) -> bool {
        let archive = self.repo("stable").archive("web", version);
        let command = ["upgrade", "--install", "--create-namespace", "-n", "shop", name, archive.to_str().unwrap()];
        self.helm(&[&command, flags].concat()).success
    }
}

/// A block with `body`, and each of `defaults` that `body` does not set. `;` separates lines.
pub fn block(kind: &str, label: &str, defaults: &[(&str, &str)], body: &str) -> String {
    let body = body.replace("; ", "\n");
    let unset =
        defaults.iter().filter(|(key, _)| !body.lines().any(|line| line.trim().starts_with(&format!("{key} "))));
    let defaults: String = unset.map(|(key, value)| format!("{key} = {value:?}\n")).collect();
    format!("resource \"rancherapps_{kind}\" \"{label}\" {{\n{defaults}{body}\n}}\n")
}

/// The chart `web` from `stable`, as `shop/LABEL`.
pub fn app(label: &str, body: &str) -> String {
    let defaults = [
        ("cluster_id", CLUSTER),
        ("name", label),
        ("namespace", "shop"),
        ("repo_name", "stable"),
        ("chart_name", "web"),
    ];
    let runner = if is_local() && !body.contains("local_helm") { "local_helm = true; " } else { "" };
    block("app", label, &defaults, &format!("{runner}{body}"))
}

/// The app `web` at 1.0.0 with these values, given as the members of an HCL object.
pub fn web(values: &str, body: &str) -> String {
    app("web", &format!("chart_version = \"1.0.0\"; values = yamlencode({{{values}}}); {body}"))
}

/// The chart `workload` with these values, given as the members of an HCL object.
pub fn workload(label: &str, values: &str, body: &str) -> String {
    app(label, &format!("chart_name = \"workload\"; values = yamlencode({{{values}}}); {body}"))
}

pub fn catalog(label: &str, body: &str) -> String {
    block("catalog", label, &[("cluster_id", CLUSTER), ("name", label)], body)
}

pub fn catalog_at(label: &str, url: &str, body: &str) -> String {
    catalog(label, &format!("url = {url:?}; {body}"))
}

pub fn feature(name: &str, body: &str) -> String {
    block("feature", "flag", &[("name", name)], body)
}

pub fn sync(body: &str) -> String {
    block("cluster_sync", "gate", &[("cluster_id", CLUSTER)], body)
}

pub fn provider(body: &str) -> String {
    format!("provider \"rancherapps\" {{\n{}\n}}\n", body.replace("; ", "\n"))
}

/// An `import` block.
pub fn import(address: &str, id: &str) -> String {
    format!("import {{\nto = {address}\nid = {id:?}\n}}\n")
}

/// A value that is not known in the plan whenever `generation` changes. It is `terraform_data.late.output`.
pub fn late(value: &str, generation: u8) -> String {
    format!("resource \"terraform_data\" \"late\" {{\ninput = {value:?}\ntriggers_replace = {generation}\n}}\n")
}

pub fn impatient() -> String {
    provider(r#"timeout = "2s""#)
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
