//! A packaged chart: its files, its subcharts, and the definitions in their `crds/` folders.

use std::collections::BTreeMap;
use std::io::Read;

use serde::Deserialize;
use serde_json::Value;

use super::manifest::{self, ManifestError, RELEASE_LIMITS};
use super::or_default;
use super::values::Values;
use super::yaml::{self, YamlError};
use crate::object::Declared;

/// For a chart with all its subcharts. The largest charts in use unpack to about 10 MiB.
pub const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 10;
/// Aliases multiply at each level, so a small archive could stand for any number of charts.
const MAX_CHARTS: usize = 1000;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum ArchiveError {
    #[error("it unpacks to more than {} MiB", MAX_UNPACKED_BYTES >> 20)]
    TooLarge,
    #[error("its subcharts are nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("it uses more than {MAX_CHARTS} subcharts")]
    TooManySubcharts,
    #[error("it is not a gzipped tar file")]
    Damaged,
    #[error("it has no valid Chart.yaml")]
    NotAChart,
    #[error("its file {file} cannot be read: {error}")]
    Yaml { file: String, error: YamlError },
    #[error("its file {file} cannot be read: {error}")]
    Manifest { file: String, error: ManifestError },
}

/// A chart's archive, as a gzipped tar file.
pub type Packed = std::sync::Arc<[u8]>;

pub(super) type Files = BTreeMap<String, Vec<u8>>;

#[derive(Debug, Default)]
pub struct Archive {
    pub name: String,
    /// By their path inside the chart, such as `values.yaml`. Those of subcharts are in `subcharts`.
    pub files: Files,
    pub subcharts: Vec<Archive>,
    dependencies: Vec<Dependency>,
}

/// Rancher passes a repository's error page on as if it were the chart.
pub fn is_packed(reply: &[u8]) -> bool {
    reply.starts_with(&[0x1f, 0x8b])
}

/// What is needed of `Chart.yaml`, or of the `requirements.yaml` of older charts.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Description {
    name: String,
    #[serde(deserialize_with = "or_default")]
    dependencies: Vec<Dependency>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Dependency {
    name: String,
    alias: Option<String>,
    /// Paths in the values, separated by commas.
    condition: Option<String>,
    #[serde(deserialize_with = "or_default")]
    tags: Vec<String>,
    #[serde(rename = "import-values", deserialize_with = "or_default")]
    imports: Vec<Import>,
}

/// Values that a chart copies from a subchart.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum Import {
    /// A key under the subchart's `exports`.
    Exported(String),
    Mapped {
        child: String,
        parent: String,
    },
}

/// A subchart that Helm would install.
#[derive(Clone, Copy)]
pub struct Subchart<'a> {
    /// The key of its values in those of its parent: its alias, or else its name.
    pub key: &'a str,
    pub archive: &'a Archive,
    pub imports: &'a [Import],
}

impl Archive {
    /// Nothing is written to disk.
    pub fn unpack(packed: &[u8]) -> Result<Self, ArchiveError> {
        let mut allowance = MAX_UNPACKED_BYTES;
        Self::from_files(untar(packed, &mut allowance)?, &mut allowance, 0)
    }

    fn from_files(all: Files, allowance: &mut u64, depth: usize) -> Result<Self, ArchiveError> {
        if depth > MAX_DEPTH {
            return Err(ArchiveError::TooDeep);
        }
        let mut files = Files::new();
        let mut nested: BTreeMap<String, Files> = BTreeMap::new();
        for (path, content) in all {
            match path.strip_prefix("charts/").map(|rest| rest.split_once('/').unwrap_or((rest, ""))) {
                Some((name, _)) if name.starts_with(['_', '.']) => {}
                Some((name, "")) if name.ends_with(".tgz") => {
                    nested.insert(name.to_owned(), untar(&content, allowance)?);
                }
                Some((name, inner)) if !inner.is_empty() => {
                    nested.entry(name.to_owned()).or_default().insert(inner.to_owned(), content);
                }
                _ => {
                    files.insert(path, content);
                }
            }
        }
        let Description { name, mut dependencies } = describe(&files, "Chart.yaml")?;
        if name.is_empty() {
            return Err(ArchiveError::NotAChart);
        }
        dependencies.extend(describe(&files, "requirements.yaml")?.dependencies);
        let subcharts = nested.into_values().map(|files| Self::from_files(files, allowance, depth + 1));
        let archive = Self { name, files, subcharts: subcharts.collect::<Result<_, _>>()?, dependencies };
        archive.count_charts(&mut 0)?;
        Ok(archive)
    }

    fn count_charts(&self, count: &mut usize) -> Result<(), ArchiveError> {
        *count += 1;
        if *count > MAX_CHARTS {
            return Err(ArchiveError::TooManySubcharts);
        }
        self.uses().iter().try_for_each(|(subchart, _)| subchart.archive.count_charts(count))
    }

    /// The dependencies that `Chart.yaml` lists and `charts/` lacks.
    pub fn missing_dependencies(&self) -> Vec<&str> {
        let names = self.dependencies.iter().map(|dependency| dependency.name.as_str());
        names.filter(|name| self.subcharts.iter().all(|subchart| subchart.name != *name)).collect()
    }

    /// Its own `values.yaml`.
    pub fn default_values(&self) -> Result<Values, ArchiveError> {
        parse(&self.files, "values.yaml")
    }

    /// `given` over the defaults of this chart and of all its subcharts, as far as conditions need them.
    pub(super) fn switches(&self, given: &Value) -> Result<Value, ArchiveError> {
        let mut values = Value::Object(self.default_values()?.members().clone());
        overlay(&mut values, given);
        for (subchart, _) in self.uses() {
            values[subchart.key] = subchart.archive.switches(&values[subchart.key])?;
        }
        Ok(values)
    }

    /// Each subchart, once for each alias. One that is not listed as a dependency is used all the same.
    fn uses(&self) -> Vec<(Subchart<'_>, Option<&Dependency>)> {
        let mut uses = Vec::new();
        for archive in &self.subcharts {
            let mut listed = self.dependencies.iter().filter(|dependency| dependency.name == archive.name).peekable();
            if listed.peek().is_none() {
                uses.push((Subchart { key: &archive.name, archive, imports: &[] }, None));
            }
            for dependency in listed {
                let alias = dependency.alias.as_deref().filter(|alias| !alias.is_empty());
                let key = alias.unwrap_or(&archive.name);
                uses.push((Subchart { key, archive, imports: &dependency.imports }, Some(dependency)));
            }
        }
        uses
    }

    /// Each subchart, once for each alias, whether it is switched on or not.
    pub fn all_subcharts(&self) -> Vec<Subchart<'_>> {
        self.uses().into_iter().map(|(subchart, _)| subchart).collect()
    }

    /// The subcharts that are switched on by `values`, which are this chart's, and by the top chart's `tags`.
    pub fn enabled_subcharts(&self, values: &Value, tags: &Value) -> Vec<Subchart<'_>> {
        let mut uses = self.uses();
        uses.retain(|(_, dependency)| dependency.is_none_or(|dependency| dependency.is_enabled(values, tags)));
        uses.into_iter().map(|(subchart, _)| subchart).collect()
    }

    /// What `helm install` with these values would take from `crds/`, in this chart and its enabled subcharts.
    pub fn crds(&self, given: &Values) -> Result<Vec<Declared>, ArchiveError> {
        let values = self.switches(&Value::Object(given.members().clone()))?;
        let mut found = Vec::new();
        self.collect_crds(&values, &values["tags"], &mut found)?;
        Ok(found)
    }

    fn collect_crds(&self, values: &Value, tags: &Value, found: &mut Vec<Declared>) -> Result<(), ArchiveError> {
        let is_manifest = |path: &str| [".yaml", ".yml", ".json"].iter().any(|end| path.to_lowercase().ends_with(end));
        for (path, content) in self.files.iter().filter(|(path, _)| path.starts_with("crds/") && is_manifest(path)) {
            let declared = manifest::read(&String::from_utf8_lossy(content), RELEASE_LIMITS)
                .map_err(|error| ArchiveError::Manifest { file: path.clone(), error })?;
            for object in declared {
                // Helm skips an object that exists, so the first of two wins.
                if !found.iter().any(|known| known.reference == object.reference) {
                    found.push(object);
                }
            }
        }
        for Subchart { key, archive, .. } in self.enabled_subcharts(values, tags) {
            archive.collect_crds(&values[key], tags, found)?;
        }
        Ok(())
    }
}

impl Dependency {
    /// The first condition that is a boolean decides. Otherwise it is off only if some tag is false and none is true.
    fn is_enabled(&self, values: &Value, tags: &Value) -> bool {
        let look_up = |path: &str| path.trim().split('.').fold(values, |value, key| &value[key]).as_bool();
        let by_condition = self.condition.as_deref().unwrap_or_default().split(',').find_map(look_up);
        let by_tags = self.tags.iter().filter_map(|tag| tags[tag].as_bool()).max();
        by_condition.or(by_tags).unwrap_or(true)
    }
}

/// Keeps `base` a map if it is one.
fn overlay(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Object(_), _) => {}
        (base, over) => *base = over.clone(),
    }
}

/// A file that is absent is empty.
pub(super) fn parse(files: &Files, file: &str) -> Result<Values, ArchiveError> {
    let text = String::from_utf8_lossy(files.get(file).map_or(&[], Vec::as_slice));
    yaml::parse_within(&text, RELEASE_LIMITS).map_err(|error| ArchiveError::Yaml { file: file.to_owned(), error })
}

fn describe(files: &Files, file: &str) -> Result<Description, ArchiveError> {
    serde_json::from_value(Value::Object(parse(files, file)?.members().clone())).or(Err(ArchiveError::NotAChart))
}

/// The files below the archive's one top folder. What they unpack to is taken from `allowance`.
pub(super) fn untar(packed: &[u8], allowance: &mut u64) -> Result<Files, ArchiveError> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(packed).take(*allowance));
    let files = regular_files(&mut archive);
    *allowance = archive.into_inner().limit();
    if *allowance == 0 {
        return Err(ArchiveError::TooLarge);
    }
    files.or(Err(ArchiveError::Damaged))
}

/// The same files always give the same bytes.
pub(super) fn pack(files: &Files) -> Result<Vec<u8>, ArchiveError> {
    let write = || {
        let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            builder.append_data(&mut header, format!("chart/{path}"), content.as_slice())?;
        }
        builder.into_inner()?.finish()
    };
    write().or(Err(ArchiveError::Damaged))
}

fn regular_files(archive: &mut tar::Archive<impl Read>) -> std::io::Result<Files> {
    let mut files = Files::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        if let Some((_, inner)) = path.split_once('/').filter(|_| entry.header().entry_type().is_file()) {
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            files.insert(inner.to_owned(), content);
        }
    }
    Ok(files)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// The chart `top`, unless `files` has another `Chart.yaml`.
    pub fn chart(files: &[(&str, &str)]) -> Archive {
        let files = [("Chart.yaml", "name: top")].iter().chain(files).map(|(path, text)| (*path, text.as_bytes()));
        Archive::unpack(&pack(&files.collect::<Vec<_>>())).unwrap()
    }

    fn pack(files: &[(&str, &[u8])]) -> Vec<u8> {
        let files = files.iter().map(|(path, content)| (path.to_string(), content.to_vec()));
        super::pack(&files.collect()).unwrap()
    }

    fn crd(name: &str) -> Vec<u8> {
        format!("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: {name}}}\n")
            .into()
    }

    #[test]
    fn takes_crds_from_the_subcharts_that_the_values_switch_on() {
        let packed =
            pack(&[("Chart.yaml", b"name: packed"), ("values.yaml", b"use: false"), ("crds/c.yml", &crd("c"))]);
        let dependencies = "name: top\ndependencies:\n- {name: folder, tags: [extra]}\n\
                            - {name: packed, alias: other, condition: 'absent.use, other.use'}";
        let archive = Archive::unpack(&pack(&[
            ("Chart.yaml", dependencies.as_bytes()),
            ("crds/deep/a.yaml", &crd("a")),
            ("crds/README.md", b"not: [yaml"),
            ("charts/folder/Chart.yaml", b"name: folder"),
            ("charts/folder/crds/b.yaml", &[crd("a"), crd("b")].join(&b"---\n"[..])),
            ("charts/packed-1.0.0.tgz", &packed),
        ]))
        .unwrap();
        let names = |values: &str| {
            let crds = archive.crds(&yaml::parse(values).unwrap()).unwrap();
            crds.into_iter().map(|crd| crd.reference.name).collect::<Vec<_>>()
        };
        assert_eq!(names(""), ["a", "b"]);
        assert_eq!(names("other: {use: true}"), ["a", "b", "c"]);
        assert_eq!(names("tags: {extra: false}\nother: 7"), ["a"]);
    }

    #[test]
    fn refuses_what_is_not_a_chart_or_is_too_large() {
        assert_eq!(Archive::unpack(b"<html>").unwrap_err(), ArchiveError::Damaged);
        assert_eq!(Archive::unpack(&pack(&[("values.yaml", b"")])).unwrap_err(), ArchiveError::NotAChart);
        let packed = pack(&[("Chart.yaml", b"name: a"), ("large", &[0; 4096])]);
        assert_eq!(untar(&packed, &mut 4096), Err(ArchiveError::TooLarge));
        let nested =
            (0..=MAX_DEPTH).fold(packed, |inner, _| pack(&[("Chart.yaml", b"name: a"), ("charts/a.tgz", &inner)]));
        assert_eq!(Archive::unpack(&nested).unwrap_err(), ArchiveError::TooDeep);
    }
}
