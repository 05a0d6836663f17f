//! The attributes of an app.

use tf_provider::value::Value;

use crate::helm::local_chart::LocalChart;
use crate::terraform::drift_ignore::{self, DriftIgnore};
use crate::terraform::holding;
use crate::terraform::input::{Flag, Number, Text, TextMap, Texts};
use crate::terraform::schema::{self, Unstored, attributes, computed, optional, optional_computed, required};
use crate::terraform::timeouts::{self, Timeouts};
use crate::terraform::wait_for::{self, WaitFor};

attributes! {
    pub struct App {
        pub cluster_id: Text = schema::cluster_id(),
        pub name: Text = required(
            "The name of the Helm release, of at most 53 characters. Some of Rancher's charts force another name. \
             `release_name` shows the name that is used.",
        ),
        pub namespace: Text = required(
            "The namespace of the release. It is created if it does not exist. Some of Rancher's charts force another \
             namespace. `release_namespace` shows the one that is used.",
        ),
        pub repo_name: Text = optional(
            "The name of the catalog that has the chart. If the same configuration creates the catalog, refer to its \
             resource. Set this and `chart_name`, or else `chart_path`.",
        ),
        pub chart_name: Text = optional_computed("The name of the chart."),
        pub chart_version: Text = optional_computed(
            "One version (`1.2.3`), or a range (`>= 1.2, < 2`). `1.2` is the range of all 1.2.x versions. An install \
             takes the newest version in the range that fits the cluster. Without this argument, it takes the newest \
             stable version. An installed version stays for as long as it is in the range.",
        ),
        pub chart_path: Text = optional(
            "A chart's folder or archive on this machine. It needs a [local Helm](../guides/local-charts.md).",
        ),
        #[serde(skip)]
        pub local_chart: Unstored<Option<Result<LocalChart, String>>> = (),
        pub patches: Value<Vec<Value<PatchInput>>> = optional(
            "Changes to the objects that the chart renders, in this order. Hooks are not patched. An entry that matches \
             no object is an error. It needs a local Helm.",
        ),
        pub post_renderer: Texts = optional(
            "A program and its arguments. It reads the objects after `patches`, and prints those to install. It needs a \
             local Helm.",
        ),
        pub skip_crds: Flag = optional(
            "Do not install the chart's `crds/` folder. It needs a local Helm. The default is `false`.",
        ),
        pub local_helm: Flag = optional(
            "Run Helm on this machine instead of in Rancher's pod, even if no other argument needs that. The default is \
             `false`.",
        ),
        pub project_id: Text = optional(
            "The Rancher project in which a new namespace is created, as `CLUSTER:PROJECT` or `PROJECT`. An existing \
             namespace is not moved.",
        ),
        pub namespace_labels: TextMap = optional(
            "Labels to set on the namespace before Helm runs, such as those for Pod Security. Other labels are left \
             as they are. A change does not run Helm, and a destroy leaves the labels in place. Apps that share a \
             namespace must not give one key different values.",
        ),
        pub namespace_annotations: TextMap = optional(
            "Annotations to set on the namespace, in the same way as `namespace_labels`.",
        ),
        pub description: Text = optional(
            "A text of up to 400 characters, such as a commit id, that `helm history` shows for the next install or \
             upgrade. The provider adds the id of its request. Changing only this argument does not run Helm.",
        ),
        pub values: Text = optional(
            "The chart's values, as YAML or JSON. A change of only the formatting or the comments is no change. Your \
             values override those that `inject_globals` adds, but an empty value of yours does not.",
        ),
        pub sensitive_values: Text = optional(
            "Values that are merged over `values`. They are hidden in plans and errors, but they are stored in the \
             state.",
        )
        .sensitive(),
        pub values_wo: Text = optional("Secret values, as a text that is merged over `values` and `sensitive_values`.")
            .sensitive()
            .write_only(),
        pub values_wo_version: Number = optional(
            "Change this number to send a new `values_wo`. Terraform cannot see that a write-only argument has \
             changed. While the number stays, upgrades keep the installed values, even if `values_wo` is null.",
        ),
        pub system_default_registry: Text = optional_computed(
            "The registry from which the chart pulls its images. Without this argument, a release keeps a registry \
             that another tool gave it. Otherwise it gets the cluster's default registry, or else Rancher's.",
        )
        .estimated(),
        pub inject_globals: Flag = optional(
            "Add the values under `global` that Rancher's UI adds, such as the registry and the id of the cluster. \
             Set it to `false` for a chart whose schema refuses them. The default is `true`.",
        ),
        pub annotations: TextMap = optional_computed(
            "Annotations that are added to the chart's metadata in the release.",
        ),
        pub labels: TextMap = optional_computed(
            "This has no effect. It exists so that a configuration for rancher2 works unchanged.",
        )
        .deprecated(),
        pub wait: Flag = optional("Let Helm wait until the objects of the release are ready.").with_default(true),
        pub cleanup_on_fail: Flag = optional("If an upgrade fails, delete the objects that it added.")
            .with_default(false),
        pub disable_hooks: Flag = optional("Skip the chart's install and upgrade hooks.").with_default(false),
        pub disable_open_api_validation: Flag = optional(
            "Have Helm skip its own check of the objects against the cluster's OpenAPI schema. From Kubernetes 1.25, Helm \
             makes no such check anyway. A field that the cluster does not know is reported either way.",
        )
        .with_default(false),
        pub skip_schema_validation: Flag = optional(
            "Do not check the values against the chart's schema. This needs Rancher 2.15.",
        )
        .with_default(false),
        pub force_upgrade: Flag = optional("In an upgrade, replace objects instead of patching them.")
            .with_default(false),
        pub adopt_existing: Flag = holding::adopt_existing("release").with_default(false),
        pub deletion_policy: Text = holding::deletion_policy(),
        pub atomic: Flag = optional(
            "If an upgrade fails, go back to the last revision that worked. If a first install fails, uninstall it. \
             The apply still fails.",
        )
        .with_default(false),
        pub fail_after: Text = optional(
            "Stop Helm and fail when a new pod has been stuck for this long, such as `1m`. See \
             [safe upgrades](../guides/safe-upgrades.md). Without it, Helm waits until its time ends.",
        ),
        pub run_tests: Flag = optional(
            "Run the chart's tests after each install and upgrade, and fail if one fails. It needs a local Helm. The \
             default is `false`.",
        ),
        pub restart_on: TextMap = optional(
            "When an entry changes, restart the release's Deployments, StatefulSets and DaemonSets, without Helm. Give it \
             a digest of what the pods read only at their start.",
        ),
        pub take_ownership: Flag = optional(
            "Let Helm take over objects of the chart that exist already. On Rancher 2.15, Helm also takes over their \
             fields, with server-side apply. This needs Rancher 2.6.",
        )
        .with_default(false),
        pub delete_crd_charts: Flag = optional(
            "On destroy, also uninstall the CRD charts that were installed for this chart. A CRD chart stays if \
             another release needs it, or if an object of one of its kinds remains.",
        )
        .with_default(false),
        pub force_destroy: Flag = optional(
            "On destroy, skip the hooks that fail. You must apply this argument before the destroy. It also lets an \
             apply restore a release that is stuck in `uninstalling`.",
        )
        .with_default(false),
        pub upgrade_crds: Flag = optional(
            "Apply the chart's `crds/` folder before each upgrade, which Helm does not do. No CRD is ever deleted, \
             and `atomic` does not undo a change to a CRD. Turning it on applies the folder at once, and restores the \
             fields that an older CRD has dropped. The default is `false`.",
        ),
        pub wait_for_objects: Flag = optional(
            "After Helm has finished, wait until every object is healthy. Unlike `wait`, this includes Jobs and \
             custom resources. The default is `false`.",
        ),
        pub repair_drift: Flag = optional(
            "Compare the objects in the cluster with the release at each refresh. An apply restores those that \
             differ, without running Helm. See [drift](../guides/drift.md). The default is `false`.",
        ),
        pub drift_ignore: DriftIgnore = drift_ignore::declaration(),
        pub max_history: Number = optional("How many revisions Helm keeps after an upgrade. Rancher's default is 5."),
        pub operation_tolerations: Value<Vec<Value<TolerationInput>>> = optional(
            "Tolerations for the pod in which Rancher runs Helm. This needs Rancher 2.10.",
        ),
        pub wait_for: Value<WaitFor> = wait_for::block(),
        pub timeouts: Value<Timeouts> = timeouts::block(),
        pub id: Text = computed(
            "The id, as `CLUSTER.NAMESPACE/NAME`. It has the namespace and the name that are used.",
        ),
        pub owner_id: Text = holding::owner_id(),
        pub first_deployed: Text = computed(
            "When the release was first installed. It tells this release from one that someone else has installed under \
             the same name.",
        )
        .estimated(),
        pub cluster_name: Text = computed(
            "The display name that the cluster had when the app was created or imported.",
        ),
        pub release_name: Text = computed(
            "The name of the release. It differs from `name` if the chart forces its own.",
        ),
        pub release_namespace: Text = computed(
            "The namespace of the release. It differs from `namespace` if the chart forces its own.",
        ),
        pub resolved_version: Text = computed(
            "The chart version of the newest revision. With the provider's `strict_plan`, it is known in the plan.",
        ),
        pub chart_digest: Text = computed("With `chart_path`, a digest of the chart's files. It changes when one of them does."),
        pub app_version: Text = computed("The `appVersion` of the chart."),
        pub revision: Number = computed("The number of the newest Helm revision."),
        pub status: Text = computed(
            "Helm's status of that revision. If it is not `deployed`, the plan shows an update that repairs the \
             release.",
        ),
        pub notes: Text = computed(
            "The chart's notes, with secret values masked. They are null if they might contain a write-only value.",
        )
        .sensitive(),
        pub deployment_values: Text = computed(
            "The values that Helm was given, as YAML. They include those from `inject_globals`, but no write-only \
             values.",
        )
        .sensitive()
        .estimated(),
        pub drifted_objects: Texts = computed(
            "With `repair_drift`, one line for each object that is missing or differs. The apply restores these \
             objects, so the plan shows the list becoming empty.",
        ),
    }
}

attributes! {
    pub struct TolerationInput {
        pub key: Text = optional("The key of the taint. Without it, every key is tolerated."),
        pub operator: Text = optional("`Equal` or `Exists`. The default is `Equal`."),
        pub value: Text = optional("The value of the taint."),
        pub effect: Text = optional(
            "`NoSchedule`, `PreferNoSchedule` or `NoExecute`. Without it, every effect is tolerated.",
        ),
        pub toleration_seconds: Number = optional("For how many seconds a `NoExecute` taint is tolerated."),
    }
}

attributes! {
    pub struct PatchInput {
        pub kind: Text = required("The kind of the objects, such as `Deployment`."),
        pub name: Text = optional("The name of the object. Without it, every object of the kind is patched."),
        pub patch: Text = required(
            "YAML or JSON. A list is a JSON Patch. A map is merged into the object: `null` removes a field, and the items \
             of a list are matched by `name`.",
        ),
    }
}
