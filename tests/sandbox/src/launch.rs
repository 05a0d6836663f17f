//! Starting a sandbox and its clusters.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::daemon::Daemon;
use crate::kube::control_plane::{ControlPlane, Profile};
use crate::kube::seed;
use crate::net::Port;
use crate::pki::Pki;
use crate::world::{Server, World, lock};
use crate::{CLUSTER, GitRepo, OciRepo, Repo, Sandbox, Version, controllers, kubelet, server, tools};

/// What a sandbox and its separate clusters own together.
pub(crate) struct Resources {
    // Dropped in this order: tasks and their Helms, then servers, then files.
    pub runtime: Runtime,
    pub repos: Mutex<HashMap<String, Repo>>,
    pub git_repos: Mutex<HashMap<String, GitRepo>>,
    pub registry: OnceLock<(OciRepo, Daemon, Port)>,
    server: Arc<Server>,
    control_planes: Mutex<Vec<ControlPlane>>,
    _port: Port,
    _dir: TempDir,
}

impl Drop for Resources {
    fn drop(&mut self) {
        // Hooks hold `Controls`, which would keep the shared state alive for ever.
        lock(&self.server.faults).0.clear();
    }
}

impl Sandbox {
    /// Starts a Rancher with `local` and the ready downstream cluster [`CLUSTER`], displayed as `staging`.
    ///
    /// It has no pods: Deployments become ready and Jobs end as their `sandbox/*` annotations say. To start quickly,
    /// its API server leaves out `autoscaling`, `storage.k8s.io` and a few other groups.
    pub fn start(version: Version) -> Self {
        Self::start_as(version, Profile::Minimal)
    }

    /// As [`Sandbox::start`], with every usual API group and admission plugin, the real kube-controller-manager and
    /// kube-scheduler, and one node. So quotas, Pod Security, scheduling, autoscalers, garbage collection and the
    /// deletion of namespaces are real. The chart `workload` can cause each state below; its `values.yaml` says how.
    ///
    /// No container runs. The name of its image, with any registry and tag, decides its status and Events:
    ///
    /// | Image | The container |
    /// |-|-|
    /// | `sandbox/run` | Runs and is ready. |
    /// | `sandbox/unready` | Runs, and is never ready. An Event `Unhealthy` names the readiness probe. |
    /// | `sandbox/missing` | Stays in `ImagePullBackOff`. |
    /// | `sandbox/exit` | Exits with 0. |
    /// | `sandbox/crash` | Exits with 1: `CrashLoopBackOff` if its pod restarts it, and a failed pod if not. |
    /// | `sandbox/oom` | The same, with `OOMKilled` and 137. |
    /// | Any other | Runs and is ready; as an init container or in a Job, exits with 0. |
    ///
    /// - The pod's annotation `sandbox/log` is what each of its containers prints. The API server serves it as the log,
    ///   with `previous`, `tailLines` and `limitBytes`. Without it, `sandbox/crash` prints two lines of its own.
    /// - A pod with a `sandbox/` image waits for the Secrets and ConfigMaps that it needs: in
    ///   `CreateContainerConfigError` for a variable, and in `ContainerCreating` with an Event `FailedMount` for a volume.
    /// - A claim of the default storage class, `standard`, is bound. Any other stays pending, and its pod unscheduled.
    /// - A LoadBalancer Service gets an address, unless it has the annotation `sandbox/ready: "false"`.
    /// - The node has 64 CPUs, 256 GiB and the label `kubernetes.io/os=linux`.
    /// - Pods have no IP address, so a Service never has endpoints, and a chart's own webhook never answers.
    ///
    /// The switches of the chart `web` work here too.
    pub fn start_with_pods(version: Version) -> Self {
        Self::start_as(version, Profile::Pods)
    }

    /// Adds a ready cluster with an API server of its own, which serves every usual group and has no pods.
    ///
    /// Returns the same Rancher, seen from that cluster: `kube`, `release`, `helm`, `create_catalog` and the like act on
    /// the new API server. Features and Fleet live on `local`, so use the first handle for them.
    pub fn add_separate_cluster(&self, id: &str, display_name: &str) -> Self {
        let start = async {
            let dir = self.world.dir.join(id);
            std::fs::create_dir(&dir)?;
            let (control_plane, world) = start_cluster(&self.world.server, &dir, id, Profile::AllApis).await?;
            lock(&self.resources.control_planes).push(control_plane);
            anyhow::Ok(world)
        };
        let world = self.block_on(start).unwrap_or_else(|error| panic!("cannot start the cluster {id}: {error:#}"));
        self.world.state().separate_clusters.insert(id.into(), Arc::downgrade(&world));
        self.add_cluster(id, display_name);
        Self { resources: self.resources.clone(), world }
    }

    fn start_as(version: Version, profile: Profile) -> Self {
        let sandbox =
            Self::launch(version, profile).unwrap_or_else(|error| panic!("cannot start the sandbox: {error:#}"));
        sandbox.add_cluster("local", "local");
        sandbox.add_cluster(CLUSTER, "staging");
        sandbox.install_feature_crd();
        sandbox.start_server();
        sandbox
    }

    fn launch(version: Version, profile: Profile) -> Result<Self> {
        // Installed now, so that no operation has to wait for it.
        tools::helm(version);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let (dir, port) = (tempfile::Builder::new().prefix("sandbox-").tempdir()?, Port::reserve()?);
        let (control_plane, world) = runtime.block_on(async {
            let server = Arc::new(Server::new(version, dir.path().into(), port.number, Pki::new()?)?);
            let (control_plane, world) = start_cluster(&server, dir.path(), CLUSTER, profile).await?;
            seed::seed_local(&world.kube).await?;
            tokio::spawn(controllers::features::restart_on_change(world.clone()));
            tokio::spawn(server::listen(world.clone()));
            anyhow::Ok((control_plane, world))
        })?;
        let resources = Resources {
            runtime,
            repos: Mutex::default(),
            git_repos: Mutex::default(),
            registry: OnceLock::new(),
            server: world.server.clone(),
            control_planes: Mutex::new(vec![control_plane]),
            _port: port,
            _dir: dir,
        };
        Ok(Self { resources: Arc::new(resources), world })
    }
}

async fn start_cluster(
    server: &Arc<Server>,
    dir: &Path,
    id: &str,
    profile: Profile,
) -> Result<(ControlPlane, Arc<World>)> {
    let (mut control_plane, kube) = ControlPlane::start(dir, &server.pki, profile).await?;
    seed::seed(&kube, server.version, id).await?;
    let world = Arc::new(World::new(server.clone(), kube));
    controllers::spawn(&world);
    if profile == Profile::Pods {
        kubelet::start(&world).await?;
        // After the CRDs, because the garbage collector looks for new kinds only twice a minute.
        control_plane.start_controllers(dir, &world.kube).await?;
    } else {
        controllers::spawn_in_place_of_kubernetes(&world);
    }
    Ok((control_plane, world))
}
