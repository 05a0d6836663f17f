//! The reference pages are made from the schema that the CLI reports. `UPDATE_DOCS=1` rewrites them.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use sandbox::{Cli, Workspace};
use serde_json::Value;

use crate::scene::PROVIDER;

const GUIDES: &str = "\
Keep the rancher2 provider for clusters, projects and users. Start with [installing](guides/installing.md), or with
[moving from rancher2 or helm_release](guides/migrating.md). The [troubleshooting guide](guides/troubleshooting.md) explains
every error and warning, and the [glossary](guides/terms-and-limits.md#glossary) explains the terms.

The provider follows the environment variables `HTTPS_PROXY` and `NO_PROXY`. An empty string is the same as an argument that
is not set, here and in the resources.

";

const BY_IDENTITY: &str = "
From Terraform 1.12, an `import` block can have an `identity` with these attributes instead of an `id`.
[`terraform query`](../guides/importing.md) writes such blocks.

";

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn described<'a>(name: &str, item: &'a Value) -> &'a str {
    item["description"].as_str().filter(|text| !text.is_empty()).unwrap_or_else(|| panic!("{name} has no description"))
}

fn type_name(attribute: &Value) -> String {
    match (&attribute["type"], attribute["nested_type"]["nesting_mode"].as_str()) {
        (Value::Array(collection), _) => {
            format!("{} of {}", collection[0].as_str().unwrap(), collection[1].as_str().unwrap())
        }
        (_, Some("single")) => "object".to_owned(),
        (_, Some(mode)) => format!("{mode} of objects"),
        (plain, None) => plain.as_str().unwrap().to_owned(),
    }
}

fn list<'a>(page: &mut String, attributes: impl Iterator<Item = (&'a String, &'a Value)>) {
    for (name, attribute) in attributes {
        let marks = ["sensitive", "write_only", "deprecated"].into_iter().filter(|mark| attribute[mark] == true);
        let marks: String = marks.map(|mark| format!(", {}", mark.replace('_', "-"))).collect();
        writeln!(page, "- `{name}` ({}{marks}) {}", type_name(attribute), described(name, attribute)).unwrap();
    }
}

fn page(title: &str, block: &Value, folder: &Path, example: &str, preface: &str) -> String {
    let about = described(title, block);
    let example = fs::read_to_string(folder.join(example)).unwrap();
    let mut page = format!(
        "---\npage_title: \"{title}\"\ndescription: |-\n  {about}\n---\n\n<!-- Generated from the schema and examples/; see \
         CONTRIBUTING.md. -->\n\n# {title}\n\n{about}\n\n{preface}## Example\n\n```terraform\n{example}```\n"
    );
    let group = |attribute: &Value| {
        [("required", "Required"), ("optional", "Optional")]
            .into_iter()
            .find(|(key, _)| attribute[key] == true)
            .map_or("Read-only", |(_, heading)| heading)
    };
    for heading in ["Required", "Optional", "Read-only"] {
        let mut attributes =
            members(&block["attributes"]).filter(|(_, attribute)| group(attribute) == heading).peekable();
        if attributes.peek().is_some() {
            write!(page, "\n## {heading}\n\n").unwrap();
            list(&mut page, attributes);
        }
    }
    for (name, attribute) in members(&block["attributes"]).filter(|(_, attribute)| attribute["nested_type"].is_object())
    {
        write!(page, "\n## Fields of `{name}`\n\n").unwrap();
        list(&mut page, members(&attribute["nested_type"]["attributes"]));
    }
    for (name, nested) in members(&block["block_types"]) {
        write!(page, "\n## The `{name}` block\n\n{}\n\n", described(name, &nested["block"])).unwrap();
        list(&mut page, members(&nested["block"]["attributes"]));
    }
    if let Ok(import) = fs::read_to_string(folder.join("import-by-string-id.tf")) {
        write!(page, "\n## Import\n\n```terraform\n{import}```\n").unwrap();
    }
    page
}

fn function_page(name: &str, function: &Value, examples: &Path) -> String {
    let (summary, about) = (function["summary"].as_str().unwrap(), described(name, function));
    let example = fs::read_to_string(examples.join("functions").join(name).join("function.tf")).unwrap();
    let (parameter, returned) = (&function["variadic_parameter"], function["return_type"].as_str().unwrap());
    let (parameter_name, kind) = (parameter["name"].as_str().unwrap(), type_name(parameter));
    format!(
        "---\npage_title: \"{name} (function)\"\ndescription: |-\n  {summary}\n---\n\n<!-- Generated from the schema and \
         examples/; see CONTRIBUTING.md. -->\n\n# {name} (function)\n\n{about}\n\nIt needs Terraform 1.8 or OpenTofu \
         1.7, and the provider in the `required_providers` of the module that calls it.\n\n## Example\n\n\
         ```terraform\n{example}```\n\n## Signature\n\n```text\n{name}({parameter_name} ...{kind}) {returned}\n```\n\n\
         - `{parameter_name}` ({kind}, any number of times) {}\n",
        described(parameter_name, parameter)
    )
}

#[test]
fn the_reference_pages_are_current_and_every_attribute_is_described() {
    let tf = Workspace::new(Cli::Terraform, PROVIDER);
    let schemas: Value =
        serde_json::from_str(&tf.write("# rancherapps").run(&["providers", "schema", "-json"]).ok().text).unwrap();
    let schemas = &schemas["provider_schemas"]["registry.terraform.io/rancherapps/rancherapps"];
    let (examples, docs) = ["examples", "docs"].map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).into();
    let index =
        page("rancherapps provider", &schemas["provider"]["block"], &examples.join("provider"), "provider.tf", GUIDES);
    let mut pages = vec![(docs.join("index.md"), index)];
    let kinds = [
        ("resource_schemas", "resources", "resource.tf"),
        ("data_source_schemas", "data-sources", "data-source.tf"),
        ("ephemeral_resource_schemas", "ephemeral-resources", "ephemeral-resource.tf"),
        ("list_resource_schemas", "list-resources", "list-resource.tfquery.hcl"),
    ];
    for (key, folder, example) in kinds {
        for (name, schema) in members(&schemas[key]) {
            let title = format!("{name} ({})", folder.trim_end_matches('s').replace('-', " "));
            let mut text = page(&title, &schema["block"], &examples.join(folder).join(name), example, "");
            if let Some(identity) = schemas["resource_identity_schemas"].get(name).filter(|_| folder == "resources") {
                text.push_str(BY_IDENTITY);
                list(&mut text, members(&identity["attributes"]));
            }
            pages.push((docs.join(folder).join(name.replace("rancherapps_", "") + ".md"), text));
        }
    }
    for (name, function) in members(&schemas["functions"]) {
        pages.push((docs.join("functions").join(format!("{name}.md")), function_page(name, function, &examples)));
    }
    for (path, text) in &pages {
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        }
        assert!(
            fs::read_to_string(path).is_ok_and(|stored| stored == *text),
            "{path:?} is stale: run this test with UPDATE_DOCS=1"
        );
    }
    let folders = kinds.iter().map(|(_, folder, _)| *folder).chain(["functions"]);
    let stored: usize = folders.map(|folder| fs::read_dir(docs.join(folder)).unwrap().count()).sum();
    assert_eq!(stored + 1, pages.len(), "a page is left for a type that is gone");
}
