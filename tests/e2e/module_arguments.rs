//! The example module passes on every argument of its resources.

use sandbox::{Cli, Workspace};
use serde_json::Value;

use crate::scene::PROVIDER;

const MAIN: &str = include_str!("../../examples/terraform-rancherapps-apps/main.tf");
const VARIABLES: &str = include_str!("../../examples/terraform-rancherapps-apps/variables.tf");

/// The lines of the block that starts with `header`, with single spaces. The files are formatted, as another test checks.
fn block(file: &str, header: &str) -> Vec<String> {
    let (_, rest) = file.split_once(header).unwrap_or_else(|| panic!("the module has no {header}"));
    let lines = rest.lines().take_while(|line| *line != "}");
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn arguments(attributes: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let all = attributes.as_object().into_iter().flatten();
    all.filter(|(_, it)| (it["required"] == true || it["optional"] == true) && it["deprecated"] != true)
}

/// The arguments in `schema` that a caller of the module cannot set.
fn lacking(schema: &Value, resource: &[String], variable: &[String]) -> Vec<String> {
    let is_set_from = |name: &str, source: &str| {
        resource.iter().any(|line| line.strip_prefix(&format!("{name} = ")).is_some_and(|value| value.contains(source)))
    };
    let is_declared = |name: &str| variable.iter().any(|line| line.starts_with(&format!("{name} = ")));
    let mut lacking = Vec::new();
    for (name, attribute) in arguments(&schema["attributes"]) {
        let is_passed = (is_declared(name) && is_set_from(name, &format!("each.value.{name}")))
            || is_set_from(name, &format!("var.{name}"))
            || (name == "name" && is_set_from(name, "each.key"));
        lacking.extend((!is_passed).then(|| name.clone()));
        let fields = arguments(&attribute["nested_type"]["attributes"]).filter(|(field, _)| !is_declared(field));
        lacking.extend(fields.map(|(field, _)| format!("{name}.{field}")));
    }
    for (name, nested) in schema["block_types"].as_object().into_iter().flatten() {
        let is_passed = |field: &str| is_declared(field) && is_set_from(field, &format!("{name}.value.{field}"));
        let fields = arguments(&nested["block"]["attributes"]).filter(|(field, _)| !is_passed(field));
        lacking.extend(fields.map(|(field, _)| format!("{name}.{field}")));
    }
    lacking
}

#[test]
fn the_example_module_passes_on_every_argument() {
    let tf = Workspace::new(Cli::Terraform, PROVIDER);
    let schemas: Value =
        serde_json::from_str(&tf.write("# rancherapps").run(&["providers", "schema", "-json"]).ok().text).unwrap();
    let resources = &schemas["provider_schemas"]["registry.terraform.io/rancherapps/rancherapps"]["resource_schemas"];
    for (kind, variable) in [("rancherapps_app", "apps"), ("rancherapps_catalog", "catalogs")] {
        let resource = block(MAIN, &format!("resource {kind:?}"));
        let variable = block(VARIABLES, &format!("variable {variable:?}"));
        let mut schema = resources[kind]["block"].clone();
        assert_eq!(lacking(&schema, &resource, &variable), [""; 0], "add these arguments of {kind} to the module");

        schema["attributes"]["added"] = schema["attributes"]["adopt_existing"].clone();
        assert_eq!(lacking(&schema, &resource, &variable), ["added"]);
    }
}
