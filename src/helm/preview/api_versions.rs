//! The cluster's APIs that `helm template` is told about. It takes them only on its command line.

use std::collections::BTreeSet;

use crate::helm::archive::Archive;
use crate::helm::values::Values;

/// Bytes for the list. Windows allows 8,191 for a whole command that goes through a `.cmd` file, and macOS 1 MiB.
pub(super) const ROOM: usize = if cfg!(windows) { 7_000 } else { 500_000 };

/// All of `apis` if they fit into `room`. Otherwise every group version, and the kinds that the chart or `values` name.
pub(super) fn fitting<'a>(apis: &'a [String], packed: &[u8], values: &Values, room: usize) -> Vec<&'a str> {
    let mut apis: Vec<&str> = apis.iter().map(String::as_str).collect();
    if apis.iter().map(|api| api.len() + 1).sum::<usize>() <= room {
        return apis;
    }
    let mut unnamed: BTreeSet<&str> = apis.iter().filter_map(|api| kind_of(api)).collect();
    strike_out(&mut unnamed, &crate::helm::yaml::to_text(values));
    // Helm will say what is wrong with an archive that cannot be read.
    if let Ok(archive) = Archive::unpack(packed) {
        strike_out_files(&mut unnamed, &archive);
    }
    apis.retain(|api| kind_of(api).is_none_or(|kind| !unnamed.contains(kind)));
    apis
}

fn kind_of(api: &str) -> Option<&str> {
    api.rsplit('/').next().filter(|last| last.starts_with(char::is_uppercase))
}

fn strike_out(kinds: &mut BTreeSet<&str>, text: &str) {
    for word in text.split(|letter: char| !letter.is_alphanumeric()) {
        kinds.remove(word);
    }
}

fn strike_out_files(kinds: &mut BTreeSet<&str>, archive: &Archive) {
    archive.files.values().for_each(|content| strike_out(kinds, &String::from_utf8_lossy(content)));
    archive.subcharts.iter().for_each(|subchart| strike_out_files(kinds, subchart));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::archive::pack;

    #[test]
    fn a_list_that_is_too_long_keeps_the_group_versions_and_the_kinds_that_are_named() {
        let files = [
            ("Chart.yaml", "name: top"),
            ("templates/a.yaml", r#"{{ .Capabilities.APIVersions.Has "a.io/v1/InTemplate" }}"#),
            ("charts/sub/Chart.yaml", "name: sub"),
            ("charts/sub/values.yaml", "kind: InSubchart"),
        ];
        let packed = pack(&files.map(|(path, text)| (path.to_owned(), text.into())).into()).unwrap();
        let values = crate::helm::yaml::parse("kind: InValues").unwrap();
        let named = ["v1", "a.io/v1", "a.io/v1/InTemplate", "a.io/v1/InSubchart", "v1/InValues"];
        let unnamed = (0..1000).map(|number| format!("a.io/v1/Kind{number}"));
        let apis: Vec<String> = named.map(str::to_owned).into_iter().chain(unnamed).collect();
        assert_eq!(fitting(&apis, &packed, &values, 7_000), named);
        assert_eq!(fitting(&apis, &packed, &values, 500_000), apis);
    }
}
