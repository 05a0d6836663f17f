//! A chart in a folder or an archive on this machine.

mod ignore;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use self::ignore::{BadRule, Entry, Rules};
use super::archive::{self, Archive, ArchiveError, Files, MAX_UNPACKED_BYTES, Packed};
use super::chart::Chart;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(
        "{0}. A relative path starts at the folder in which Terraform runs, so write \"${{path.module}}/NAME\" in a \
         module. For a path with `~`, use `pathexpand`"
    )]
    Unreadable(#[from] io::Error),
    #[error("{0}. If that is a link, correct it, or name it in `.helmignore`")]
    UnreadableInside(#[from] walkdir::Error),
    #[error(
        "its `.helmignore` leaves out Chart.yaml. For Helm, a line with `!` leaves out every other file, so remove that"
    )]
    DescriptionIgnored,
    #[error("it is an address. For a chart in a repository, use a `rancherapps_catalog` and `repo_name`")]
    Address,
    #[error("the folder has no Chart.yaml. Name the folder that holds that file, or an archive from `helm package`")]
    NoDescription,
    #[error("its Chart.yaml has no `version`; add one")]
    NoVersion,
    #[error(transparent)]
    Ignore(#[from] BadRule),
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    #[error("its folder `charts` lacks the dependencies {names}. Download them with `helm dependency build {path:?}`")]
    MissingDependencies { names: String, path: String },
}

#[derive(Debug, thiserror::Error)]
#[error("the chart at {path:?} cannot be used: {fault}")]
pub struct Error {
    path: String,
    fault: Fault,
}

#[derive(Clone, Debug)]
pub struct LocalChart {
    pub chart: Chart,
    pub packed: Packed,
    /// Of the names and the contents of its files.
    pub digest: String,
}

impl LocalChart {
    pub fn read(path: &str) -> Result<Self, Error> {
        Self::try_read(path).map_err(|fault| Error { path: path.to_owned(), fault })
    }

    fn try_read(path: &str) -> Result<Self, Fault> {
        if path.contains("://") {
            return Err(Fault::Address);
        }
        let mut room = MAX_UNPACKED_BYTES;
        let packed = match Path::new(path) {
            folder if folder.is_dir() => archive::pack(&files_in(folder)?)?,
            file => read_file(file, &mut room)?,
        };
        let archive = Archive::unpack(&packed)?;
        let names = archive.missing_dependencies().join(", ");
        if !names.is_empty() {
            return Err(Fault::MissingDependencies { names, path: path.to_owned() });
        }
        let description = archive::parse(&archive.files, "Chart.yaml")?;
        let chart: Chart =
            serde_json::from_value(description.members().clone().into()).or(Err(ArchiveError::NotAChart))?;
        if chart.version.is_empty() {
            return Err(Fault::NoVersion);
        }
        let mut hasher = Sha256::new();
        hash(&archive, &mut hasher);
        Ok(Self { chart, packed: packed.into(), digest: format!("sha256:{:x}", hasher.finalize()) })
    }
}

/// What it reads is taken from `room`.
fn read_file(path: &Path, room: &mut u64) -> Result<Vec<u8>, Fault> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other(format!("{path:?} is neither a file nor a folder")).into());
    }
    let mut bytes = Vec::new();
    let length = File::open(path)?.take(*room + 1).read_to_end(&mut bytes)?;
    // In an archive, even an empty file takes one block.
    *room = room.checked_sub(length.max(512) as u64).ok_or(ArchiveError::TooLarge)?;
    Ok(bytes)
}

fn files_in(folder: &Path) -> Result<Files, Fault> {
    if !folder.join("Chart.yaml").exists() {
        return Err(Fault::NoDescription);
    }
    let (mut files, mut room, listed) = (Files::new(), MAX_UNPACKED_BYTES, folder.join(".helmignore"));
    let rules = if listed.exists() { read_file(&listed, &mut room)? } else { Vec::new() };
    let rules = Rules::parse(&String::from_utf8_lossy(&rules))?;
    let name = |entry: &DirEntry| {
        let parts = entry.path().strip_prefix(folder).unwrap_or(entry.path()).iter();
        parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
    };
    let is_wanted = |entry: &DirEntry| {
        !rules.ignore(&name(entry), if entry.file_type().is_dir() { Entry::Folder } else { Entry::File })
    };
    for entry in WalkDir::new(folder).min_depth(1).follow_links(true).into_iter().filter_entry(is_wanted) {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            let content = read_file(entry.path(), &mut room)?;
            if !ignore::is_made_by_terraform(&content) {
                files.insert(name(&entry), content);
            }
        }
    }
    if files.contains_key("Chart.yaml") { Ok(files) } else { Err(Fault::DescriptionIgnored) }
}

/// Leaves out what differs between two clones: times, modes, line ends, and how a subchart was packed.
fn hash(archive: &Archive, hasher: &mut Sha256) {
    for (path, content) in archive.files.iter().filter(|(path, _)| !matches!(path.as_str(), "Chart.lock")) {
        let text = str::from_utf8(content).map(|text| text.replace("\r\n", "\n"));
        hasher.update(Sha256::digest(path));
        hasher.update(Sha256::digest(text.as_ref().map_or(content.as_slice(), |text| text.as_bytes())));
    }
    for subchart in &archive.subcharts {
        let mut inner = Sha256::new();
        hash(subchart, &mut inner);
        hasher.update(inner.finalize());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::packing;

    const DESCRIPTION: (&str, &str) = ("Chart.yaml", "name: a\nversion: 1.0.0\n");

    fn read(files: &[(&str, &str)]) -> Result<LocalChart, Error> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        LocalChart::read(folder.path().to_str().unwrap())
    }

    #[test]
    fn the_digest_follows_only_what_helm_reads() {
        let digest =
            |more: &[(&str, &str)]| read(&[&[DESCRIPTION, (".helmignore", "*.md")], more].concat()).unwrap().digest;
        let plain = digest(&[("templates/a", "a\n")]);
        assert_eq!(plain, digest(&[("templates/a", "a\r\n"), ("a.md", ""), (".git/HEAD", ""), ("Chart.lock", "")]));
        assert_ne!(plain, digest(&[("templates/a", "b\n")]));
        assert_ne!(plain, digest(&[("templates/b", "a\n")]));
        assert_ne!(plain, digest(&[("templates/a", "a\n"), ("charts/b/Chart.yaml", "name: b")]));
    }

    #[test]
    fn an_archive_is_the_same_chart_and_takes_annotations() {
        let (chart, file) = (read(&[DESCRIPTION]).unwrap(), tempfile::NamedTempFile::new().unwrap());
        let from_archive = |bytes: &[u8]| {
            std::fs::write(file.path(), bytes).unwrap();
            LocalChart::read(file.path().to_str().unwrap()).unwrap()
        };
        assert_eq!(from_archive(&chart.packed).digest, chart.digest);
        let annotations = [("a.b/c".to_owned(), "true".to_owned())].into();
        assert_eq!(
            from_archive(&packing::annotated(&chart.packed, &annotations).unwrap()).chart.annotations,
            annotations
        );
    }

    #[test]
    fn missing_dependencies_get_the_command() {
        let error = read(&[("Chart.yaml", "{name: a, version: 1.0.0, dependencies: [{name: db}]}")]).unwrap_err();
        assert!(error.to_string().contains("db. Download them with `helm dependency build"), "{error}");
    }
}
