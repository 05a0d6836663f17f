use tf_provider::schema::{AttributeType, Block};

use crate::provider::schema::*;
use crate::provider::{drift_ignore, holding, timeouts, wait_for};

pub fn block() -> Block {
    let flag = |name, text: &str| defaulted(name, BOOL, &format!("{text} Default `false`."));
    let toleration = members([
        optional("key", STRING, "The taint's key; unset for all keys."),
        optional("operator", STRING, "`Equal` (the default) or `Exists`."),
        optional("value", STRING, "The taint's value."),
        optional("effect", STRING, "`NoSchedule`, `PreferNoSchedule` or `NoExecute`; unset for all."),
        optional("toleration_seconds", NUMBER, "How long a `NoExecute` taint is tolerated."),
    ]);
    let fields = [
        cluster_id(),
        required("name", STRING, "The release's name, unless the chart fixes it. At most 53 characters."),
        required("namespace", STRING, "The release's namespace, unless the chart fixes it. Created if absent."),
        required("repo_name", STRING, "The catalog. If this run creates it, refer to its resource."),
        required("chart_name", STRING, "The chart."),
        defaulted(
            "chart_version",
            STRING,
            "Exact (`1.2.3`), short (`1.2`) or a range (`>= 1.2, < 2`); unset for the newest stable version that fits \
             the cluster. An installed version that satisfies it stays.",
        ),
        optional(
            "project_id",
            STRING,
            "The project for a namespace that does not exist yet: `CLUSTER:PROJECT` or `PROJECT`.",
        ),
        optional(
            "namespace_labels",
            map_of(STRING),
            "Labels to set on the release's namespace before Helm runs, such as those for Pod Security. Other labels \
             are left alone. A change runs no Helm, and a destroy leaves the labels in place. Apps that share a \
             namespace must not give one key different values.",
        ),
        optional(
            "namespace_annotations",
            map_of(STRING),
            "Annotations to set on the release's namespace, in the same way as `namespace_labels`.",
        ),
        optional(
            "description",
            STRING,
            "A text of up to 400 characters that `helm history` shows for the next install or upgrade, such as a \
             commit id. The provider adds the id of its request. Changing only this runs no Helm.",
        ),
        optional(
            "values",
            STRING,
            "Chart values as YAML or JSON, compared by meaning. They override the injected `global.*` values, unless they are empty.",
        ),
        sensitive(optional(
            "sensitive_values",
            STRING,
            "Values merged over `values`. Hidden in plans and errors, but stored in the state.",
        )),
        sensitive(optional(
            "values_wo",
            STRING,
            "Values merged last, and stored in neither plan nor state. Needs a CLI of 1.11 or later.",
        )),
        optional("values_wo_version", NUMBER, "Change this to send a changed `values_wo`."),
        defaulted(
            "system_default_registry",
            STRING,
            "The registry for the chart's images. Default: the one that the release got outside this provider, or else \
             the cluster's, or else Rancher's.",
        ),
        optional(
            "inject_globals",
            BOOL,
            "Add the values under `global` that Rancher's interface adds, such as the registry and the cluster's id. Set \
             it to `false` for a chart whose schema refuses them. Default `true`.",
        ),
        defaulted("annotations", map_of(STRING), "Annotations added to the chart's metadata in the release."),
        deprecated(defaulted("labels", map_of(STRING), "Has no effect; accepted because rancher2 accepts it.")),
        defaulted("wait", BOOL, "Have Helm wait until the release's objects are ready. Default `true`."),
        flag("cleanup_on_fail", "Delete the objects that a failed upgrade added."),
        flag("disable_hooks", "Skip the chart's install and upgrade hooks."),
        flag("disable_open_api_validation", "Do not check the manifests against the cluster's OpenAPI schema."),
        flag("skip_schema_validation", "Do not check the values against the chart's schema. Needs Rancher 2.15."),
        flag("force_upgrade", "Replace objects on upgrade rather than patch them."),
        flag("adopt_existing", &holding::adopt_existing_text("release")),
        flag(
            "atomic",
            "Undo a failure: go back to the last good revision, or remove a failed first install. The apply still fails.",
        ),
        flag(
            "take_ownership",
            "Let Helm take over existing objects that the chart declares. On Rancher 2.15 it also takes over their fields \
             with server-side apply. Needs Rancher 2.6.",
        ),
        flag(
            "delete_crd_charts",
            "On destroy, also uninstall the chart's CRD charts, if no release needs them and no object of their kinds remains.",
        ),
        flag("force_destroy", "On destroy, skip hooks that fail. It must have been applied before the destroy."),
        optional(
            "upgrade_crds",
            BOOL,
            "Apply the chart's `crds/` folder before each upgrade, which Helm does not do. No CRD is ever deleted, and \
             `atomic` does not take a change to one back. Default `false`.",
        ),
        optional(
            "wait_for_objects",
            BOOL,
            "After Helm, wait until every object is healthy, Jobs and custom resources included. Default `false`.",
        ),
        optional(
            "repair_drift",
            BOOL,
            "Compare the live objects with the release at each refresh, and restore them at apply without running Helm. \
             See [Drift](../guides/drift.md). Default `false`.",
        ),
        drift_ignore::field(),
        optional("max_history", NUMBER, "Revisions that an upgrade keeps. Rancher's default is 5."),
        optional(
            "operation_tolerations",
            AttributeType::AttributeList(toleration),
            "Tolerations for the pod that runs Helm. Needs Rancher 2.10.",
        ),
        computed("id", STRING, "`CLUSTER.NAMESPACE/NAME`, with the release's real names."),
        owner_id(),
        computed("cluster_name", STRING, "The cluster's display name when the app was created or imported."),
        computed("release_name", STRING, "The release's real name."),
        computed("release_namespace", STRING, "The release's real namespace."),
        computed(
            "resolved_version",
            STRING,
            "The chart version of the newest revision. With the provider's `strict_plan`, it is known in the plan.",
        ),
        computed("app_version", STRING, "The chart's `appVersion`."),
        computed(
            "drifted_objects",
            list_of(STRING),
            "With `repair_drift`, one line for each object that is missing or differs. The plan shows it becoming empty.",
        ),
        computed("revision", NUMBER, "Helm's newest revision."),
        computed("status", STRING, "Helm's status of that revision. Anything but `deployed` plans a repair."),
        sensitive(computed(
            "notes",
            STRING,
            "The chart's rendered notes; null when they might hold a write-only value.",
        )),
        sensitive(computed(
            "deployment_values",
            STRING,
            "The values with the injected globals, as YAML, without the write-only ones.",
        )),
    ];
    let text = "A Helm release installed through Rancher. It waits for the cluster, the catalog and the chart's \
         prerequisites, shows drift, and repairs a stuck release.";
    crate::provider::schema::block(text, fields, vec![timeouts::block(), wait_for::block()])
}
