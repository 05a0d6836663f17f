//! What the checks and the preview of a plan cost when one chart changes everywhere.

use std::fmt::Write;

use sandbox::{Chart, Sandbox, Version, tools};
use serde_json::{Map, json};

use crate::meter::measure;
use crate::scale::{CLUSTERS, seed_releases, seed_state, spread};
use crate::{Provider, Target, row};

const COMPONENTS: usize = 100;
const SETTINGS: usize = 20;

/// `web`, grown to 100 more objects, 2,000 values and a schema for each.
fn large_chart(version: &str) -> Chart {
    let mut values = "replicas: 1\ncomponents:\n".to_owned();
    let mut schemas = Map::new();
    for component in 0..COMPONENTS {
        writeln!(values, "  part{component}:").unwrap();
        (0..SETTINGS).for_each(|setting| writeln!(values, "    setting{setting}: a default value").unwrap());
        let settings: Map<_, _> = (0..SETTINGS).map(|n| (format!("setting{n}"), json!({"type": "string"}))).collect();
        schemas.insert(format!("part{component}"), json!({"properties": settings}));
    }
    let template = "{{- range $name, $data := .Values.components }}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  \
                    name: {{ $.Release.Name }}-{{ $name }}\n  labels: {version: {{ $.Chart.Version | quote }}}\n\
                    data: {{ toJson $data }}\n{{- end }}\n";
    Chart::new("web", version)
        .file("values.yaml", &values)
        .file("values.schema.json", &json!({"properties": {"components": {"properties": schemas}}}).to_string())
        .file("templates/components.yaml", template)
}

pub fn one_chart_everywhere() {
    let sandbox = Sandbox::start(Version::V2_15);
    (0..CLUSTERS).for_each(|n| sandbox.add_cluster(&format!("c-bench{n}"), &format!("bench{n}")));
    ["1.5.0", "1.6.0"].into_iter().for_each(|version| sandbox.repo("stable").publish(large_chart(version)));
    sandbox.create_catalog("stable", &sandbox.repo("stable").url());
    let workspace = Provider::Ours.workspace(&sandbox, &spread(1, "1.5.0"));
    workspace.apply().ok();
    seed_releases(&sandbox, CLUSTERS);
    seed_state(&workspace, CLUSTERS);
    let helm = tools::helm(Version::V2_15);
    for (preview, name) in
        [(false, "Strict plan of a new chart version on 50 clusters"), (true, "The same with `preview`")]
    {
        let provider = format!(
            "provider \"rancherapps\" {{\nstrict_plan = true\npreview = {preview}\nhelm_binary = {helm:?}\n}}\n"
        );
        let run = measure(workspace.write(provider + &spread(CLUSTERS, "1.6.0")), &["plan"]);
        let count = |phrase| run.lines.iter().filter(|(_, line)| line.contains(phrase)).count();
        assert_eq!(count("Warning"), if preview { CLUSTERS } else { 0 }, "{:#?}", run.lines);
        assert_eq!(count("Warning"), count("Warning: Preview"));
        row(name, [run.seconds], 2, "s", Target::None);
        row("Peak memory in it, without Helm's", [run.peak_mib], 1, "MiB", Target::AtMost(64.0));
    }
}
