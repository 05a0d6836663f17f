//! Whether a chart's `values.schema.json` forbids a key, by `additionalProperties: false`.

use serde_json::Value;

use super::archive::Archive;
use super::values::KeyPath;

/// References may form a cycle.
const MAX_REFERENCES: usize = 32;

/// Whether the schema of `chart` or of a subchart forbids `path`, which is under `global` and so reaches them all.
pub fn forbids_global(chart: &Archive, path: &KeyPath) -> bool {
    let schema = chart.files.get(super::schema::FILE).and_then(|json| serde_json::from_slice::<Value>(json).ok());
    schema.is_some_and(|root| forbids(&root, &root, &path.0, MAX_REFERENCES))
        || chart.subcharts.iter().any(|subchart| forbids_global(subchart, path))
}

fn forbids(root: &Value, schema: &Value, keys: &[String], references: usize) -> bool {
    let Some((key, rest)) = keys.split_first() else { return false };
    let target = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    if target.is_some_and(|target| references > 0 && forbids(root, target, keys, references - 1)) {
        return true;
    }
    match schema["properties"].get(key) {
        Some(inner) => forbids(root, inner, rest, references),
        None => schema["additionalProperties"] == false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn follows_properties_and_references() {
        let closed = json!({"properties": {"zone": {}}, "additionalProperties": false});
        let cases = [
            (json!({"properties": {"global": closed}}), true),
            (json!({"$ref": "#/$defs/all", "$defs": {"all": {"properties": {"global": closed}}}}), true),
            (json!({"additionalProperties": false}), true),
            (json!({"properties": {"global": {}}, "additionalProperties": false}), false),
            (json!({"$ref": "#"}), false),
        ];
        for (schema, expected) in cases {
            assert_eq!(forbids(&schema, &schema, &KeyPath::dotted("global.cattle.url").0, MAX_REFERENCES), expected);
        }
    }
}
