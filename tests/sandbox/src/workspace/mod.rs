//! Drives OpenTofu or Terraform in a folder of its own, with providers from a local mirror only.

mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{env, fs, io};

pub use run::{Child, Run};
use serde_json::Value;
use tempfile::TempDir;

use crate::kube::{elements, text};
use crate::world::lock;
use crate::{Sandbox, Token, tools};

/// Which program a [`Workspace`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cli {
    /// OpenTofu.
    Tofu,
    /// Terraform.
    Terraform,
    /// The oldest Terraform that the manual promises.
    OldestTerraform,
}

impl Cli {
    /// Both programs, in their current versions.
    pub const ALL: [Self; 2] = [Self::Tofu, Self::Terraform];
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Provider {
    RancherApps,
    Rancher2,
    /// With its version.
    Helm(&'static str),
    Kubectl,
    Kubernetes,
}

impl Provider {
    /// The namespace, name and version.
    fn address(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::RancherApps => ("rancherapps", "rancherapps", env!("CARGO_PKG_VERSION")),
            Self::Rancher2 => ("rancher", "rancher2", tools::RANCHER2_VERSION),
            Self::Helm(version) => ("hashicorp", "helm", version),
            Self::Kubectl => ("alekc", "kubectl", "2.1.3"),
            Self::Kubernetes => ("hashicorp", "kubernetes", "3.1.0"),
        }
    }
}

/// A temporary root module. The CLI inherits only `PATH` from the environment.
pub struct Workspace {
    program: PathBuf,
    provider_binary: PathBuf,
    root: TempDir,
    dir: PathBuf,
    variables: Mutex<BTreeMap<String, String>>,
    providers: Mutex<BTreeSet<Provider>>,
    mirrors_binaries: bool,
}

impl Sandbox {
    /// A workspace whose environment points the providers at this sandbox, as its administrator.
    pub fn workspace(&self, cli: Cli, provider_binary: impl AsRef<Path>) -> Workspace {
        let workspace = Workspace::new(cli, provider_binary);
        workspace.env("RANCHER_URL", self.url()).env("RANCHER_TOKEN_KEY", self.token(Token::Admin));
        workspace.env("RANCHER_CA_CERTS", self.ca_pem());
        workspace
    }
}

impl Workspace {
    /// An empty workspace, where `rancherapps/rancherapps` is `provider_binary`.
    ///
    /// `RANCHERAPPS_TEST_BINARY` names another binary, to show that a test fails on an earlier release.
    pub fn new(cli: Cli, provider_binary: impl AsRef<Path>) -> Self {
        let provider_binary =
            env::var_os("RANCHERAPPS_TEST_BINARY").map_or_else(|| provider_binary.as_ref().to_owned(), PathBuf::from);
        let create = || -> io::Result<Self> {
            let root = tempfile::Builder::new().prefix("workspace-").tempdir()?;
            for folder in ["module", "home", "mirror", "tmp"] {
                fs::create_dir(root.path().join(folder))?;
            }
            let mirror = root.path().join("mirror");
            let config = format!("provider_installation {{\n  filesystem_mirror {{\n    path = {mirror:?}\n  }}\n}}\n");
            fs::write(root.path().join("cli.tfrc"), config)?;
            Ok(Self {
                program: tools::cli(cli),
                provider_binary: std::path::absolute(provider_binary)?,
                dir: root.path().join("module"),
                root,
                variables: Mutex::default(),
                providers: Mutex::default(),
                mirrors_binaries: false,
            })
        };
        let workspace = create().expect("a temporary workspace");
        workspace.mirror(Provider::RancherApps).expect("the provider is mirrored");
        workspace
    }

    /// Saves a third of each command's CPU time. The CLI then talks to the provider without TLS.
    pub fn economical(self) -> Self {
        self.env("GOGC", "off").env("GOMAXPROCS", "1").env("TF_DISABLE_PLUGIN_TLS", "1");
        self
    }

    /// Mirrors the providers' binaries themselves, as users have them. Call it before [`Workspace::write`].
    pub fn with_real_binaries(mut self) -> Self {
        self.mirrors_binaries = true;
        self.mirror(Provider::RancherApps).expect("the provider is mirrored");
        self
    }

    /// Mirrors and requires the real helm provider. Call it before [`Workspace::write`].
    pub fn with_helm_provider(self, version: &'static str) -> Self {
        self.mirror(Provider::Helm(version)).expect("the helm provider is mirrored");
        lock(&self.providers).insert(Provider::Helm(version));
        self
    }

    /// Mirrors and requires the real kubectl and kubernetes providers. Call it before [`Workspace::write`].
    pub fn with_manifest_providers(self) -> Self {
        for provider in [Provider::Kubectl, Provider::Kubernetes] {
            self.mirror(provider).expect("the provider is mirrored");
            lock(&self.providers).insert(provider);
        }
        self
    }

    /// Sets an environment variable for later commands.
    pub fn env(&self, key: &str, value: impl AsRef<str>) -> &Self {
        lock(&self.variables).insert(key.into(), value.as_ref().into());
        self
    }

    /// Undoes [`Workspace::env`].
    pub fn unset_env(&self, key: &str) -> &Self {
        lock(&self.variables).remove(key);
        self
    }

    /// The root module's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The filesystem mirror that holds the providers.
    pub fn mirror_dir(&self) -> PathBuf {
        self.root.path().join("mirror")
    }

    /// Writes `main.tf`, and runs `init` if it mentions a new provider or any module.
    ///
    /// Unless the text has `required_providers` of its own, `versions.tf` requires every provider mentioned so far.
    #[track_caller]
    pub fn write(&self, hcl: impl AsRef<str>) -> &Self {
        let hcl = hcl.as_ref();
        fs::write(self.dir.join("main.tf"), hcl).expect("main.tf is written");
        let has_new_provider = self.require(hcl).expect("the providers are mirrored");
        if has_new_provider || hcl.contains("module \"") {
            self.init().ok();
        }
        self
    }

    fn require(&self, hcl: &str) -> io::Result<bool> {
        let mut providers = lock(&self.providers);
        let known = providers.len();
        for provider in [Provider::RancherApps, Provider::Rancher2] {
            if hcl.contains(provider.address().1) && providers.insert(provider) && provider == Provider::Rancher2 {
                self.mirror(provider)?;
            }
        }
        let mut versions = String::new();
        if !hcl.contains("required_providers") {
            let line = |(namespace, name, _)| format!("    {name} = {{ source = \"{namespace}/{name}\" }}\n");
            let lines: String = providers.iter().map(|provider| line(provider.address())).collect();
            versions = format!("terraform {{\n  required_providers {{\n{lines}  }}\n}}\n");
        }
        fs::write(self.dir.join("versions.tf"), versions)?;
        Ok(providers.len() > known)
    }

    /// By default mirrors a script that `exec`s the provider, because the CLI hashes the mirrored file on every command.
    fn mirror(&self, provider: Provider) -> io::Result<()> {
        let binary = match provider {
            Provider::RancherApps => self.provider_binary.clone(),
            Provider::Rancher2 => tools::rancher2(),
            other => tools::provider(other.address().1, other.address().2),
        };
        let script = format!("#!/bin/sh\nexec '{}' \"$@\"\n", binary.display().to_string().replace('\'', r"'\''"));
        let (namespace, name, version) = provider.address();
        let os = if cfg!(target_os = "macos") { "darwin" } else { env::consts::OS };
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        for host in ["registry.terraform.io", "registry.opentofu.org"] {
            let dir = self.root.path().join(format!("mirror/{host}/{namespace}/{name}/{version}/{os}_{arch}"));
            let file = dir.join(format!("terraform-provider-{name}_v{version}"));
            fs::create_dir_all(dir)?;
            if self.mirrors_binaries { fs::copy(&binary, &file).map(drop) } else { fs::write(&file, &script) }?;
            fs::set_permissions(file, fs::Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    /// The CLI with these arguments, without colour or prompts.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).current_dir(&self.dir).stdin(Stdio::null()).env_clear();
        command.env("PATH", env::var_os("PATH").unwrap_or_default());
        for (key, path) in [("HOME", "home"), ("TMPDIR", "tmp"), ("TF_CLI_CONFIG_FILE", "cli.tfrc")] {
            command.env(key, self.root.path().join(path));
        }
        command.envs([("CHECKPOINT_DISABLE", "1"), ("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0")]);
        for subcommand in
            ["apply", "destroy", "import", "init", "output", "plan", "refresh", "show", "test", "validate"]
        {
            command.env(format!("TF_CLI_ARGS_{subcommand}"), "-no-color");
        }
        command.envs(lock(&self.variables).iter());
        command
    }

    /// Starts the CLI in a process group of its own.
    pub fn spawn(&self, args: &[&str]) -> Child {
        Child::start(self.command(args))
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", self.program.display()))
    }

    /// Runs the CLI to its end.
    pub fn run(&self, args: &[&str]) -> Run {
        self.spawn(args).wait()
    }

    /// `init`.
    pub fn init(&self) -> Run {
        self.run(&["init"])
    }

    /// `apply -auto-approve`.
    pub fn apply(&self) -> Run {
        self.run(&["apply", "-auto-approve"])
    }

    /// `destroy -auto-approve`.
    pub fn destroy(&self) -> Run {
        self.run(&["destroy", "-auto-approve"])
    }

    /// `plan -detailed-exitcode`.
    pub fn plan(&self) -> Run {
        self.run(&["plan", "-detailed-exitcode"])
    }

    /// The state file; null if there is none.
    pub fn state(&self) -> Value {
        let bytes = fs::read(self.dir.join("terraform.tfstate")).unwrap_or_default();
        if bytes.is_empty() { Value::Null } else { serde_json::from_slice(&bytes).expect("the state is JSON") }
    }

    /// The attributes in state at an address such as `type.name`, `data.type.name` or `module.m.type.name["key"]`.
    pub fn attributes(&self, address: &str) -> Option<Value> {
        self.instance(address).map(|mut instance| instance["attributes"].take())
    }

    /// Whether the resource is in state and tainted.
    pub fn is_tainted(&self, address: &str) -> bool {
        self.instance(address).is_some_and(|instance| instance["status"] == "tainted")
    }

    /// An output's value in state; null if there is none.
    pub fn output(&self, name: &str) -> Value {
        self.state()["outputs"][name]["value"].clone()
    }

    fn instance(&self, address: &str) -> Option<Value> {
        elements(&self.state()["resources"]).iter().find_map(|resource| {
            let mode = if resource["mode"] == "data" { "data" } else { "" };
            let parts = [text(resource, "/module"), mode, text(resource, "/type"), text(resource, "/name")];
            let base = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");
            let key = address.strip_prefix(&base)?;
            let is_addressed = |instance: &&Value| {
                instance.get("deposed").is_none()
                    && key == instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default()
            };
            elements(&resource["instances"]).iter().find(is_addressed).cloned()
        })
    }
}
