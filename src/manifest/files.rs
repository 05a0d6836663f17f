//! Reading the objects of `files` and `kustomize`, and what the state keeps in place of their text.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;

use super::documents;
use crate::kube::drift::compare;
use crate::kube::write::outline::{self, Outline};
use crate::object::Declared;
use crate::process;

/// For all files together, and for kustomize's output.
pub const MAX_MEBIBYTES: usize = 32;
const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
const KUSTOMIZE_TIME: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0:?} cannot be read: {1}. A relative path starts at the folder in which Terraform runs, so write \
         \"${{path.module}}/NAME\" in a module. If this run creates the text, pass that in `yaml`. To destroy \
         without the files, add `-refresh=false`"
    )]
    Unreadable(PathBuf, io::Error),
    #[error("{0:?} is an address. Download the file, so that you apply what you have reviewed")]
    Address(PathBuf),
    #[error("the folder {0:?} has no file that ends with .yaml, .yml or .json. Folders inside it are not read")]
    NoFiles(PathBuf),
    #[error("{0:?} is for kustomize. Name its folder in the argument `kustomize` instead")]
    Kustomization(PathBuf),
    #[error("{0:?} is empty. Restore its text. If it is meant to have no objects, remove it or write a comment in it")]
    Blank(PathBuf),
    #[error("{0:?} is not text. Save it as UTF-8")]
    NotText(PathBuf),
    #[error("the text is larger than the limit of {MAX_MEBIBYTES} MiB. Split it among several manifests")]
    TooLarge,
    #[error("in {0:?}, {1}")]
    Text(PathBuf, documents::Error),
    #[error("it needs the program `kustomize` or `kubectl`, and neither is on the PATH. Install one of them")]
    NoKustomize,
    #[error("`{0}` has failed: {1}")]
    Kustomize(&'static str, String),
    #[error("in the output of kustomize, {0}")]
    Built(documents::Error),
}

/// Reads files, and the files directly in folders, as `kubectl apply -f` does.
pub fn read(paths: &[&str]) -> Result<Vec<Declared>, Error> {
    let (mut objects, mut room) = (Vec::new(), MAX_MEBIBYTES << 20);
    for path in paths {
        for file in files_at(Path::new(path))? {
            let mut bytes = Vec::new();
            let read = std::fs::File::open(&file).and_then(|open| open.take(room as u64 + 1).read_to_end(&mut bytes));
            room = room
                .checked_sub(read.map_err(|error| Error::Unreadable(file.clone(), error))?)
                .ok_or(Error::TooLarge)?;
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
            if is_malformed {
                return Err(Error::NotText(file));
            }
            // A download that has failed leaves such a file, and its objects would be deleted.
            if text.trim().is_empty() {
                return Err(Error::Blank(file));
            }
            objects.extend(documents::read_up_to(&text, MAX_MEBIBYTES).map_err(|error| Error::Text(file, error))?);
        }
    }
    Ok(objects)
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path.to_string_lossy().contains("://") {
        return Err(Error::Address(path.to_owned()));
    }
    let unreadable = |error| Error::Unreadable(path.to_owned(), error);
    let mut files = vec![path.to_owned()];
    let metadata = path.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        files = entries.map_err(unreadable)?;
        files.retain(|file| {
            !file.is_dir() && file.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known))
        });
        files.sort();
    } else if !metadata.is_file() {
        return Err(unreadable(io::Error::other("it is neither a file nor a folder")));
    }
    match files.iter().find(|file| file.file_stem().is_some_and(|name| name == "kustomization")) {
        Some(file) => Err(Error::Kustomization(file.clone())),
        None if files.is_empty() => Err(Error::NoFiles(path.to_owned())),
        None => Ok(files),
    }
}

pub async fn kustomize(folder: &str) -> Result<Vec<Declared>, Error> {
    // A whole path can be taken neither for a flag nor for an address.
    let unreadable = |error| Error::Unreadable(folder.into(), error);
    let folder = Path::new(folder).read_dir().and_then(|_| std::path::absolute(folder)).map_err(unreadable)?;
    let limits = process::Limits { time: KUSTOMIZE_TIME, output_bytes: MAX_MEBIBYTES << 20 };
    for (program, verb) in [("kustomize", "build"), ("kubectl", "kustomize")] {
        let mut command = Command::new(program);
        process::withhold_credentials(command.arg(verb).arg(&folder));
        let output = match process::run(&mut command, &[], limits).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            result => result.map_err(|error| Error::Kustomize(program, error.to_string()))?,
        };
        if output.stdout.len() > limits.output_bytes {
            return Err(Error::TooLarge);
        }
        if !output.status.success() {
            return Err(Error::Kustomize(program, error_in(&String::from_utf8_lossy(&output.stderr))));
        }
        return documents::read_up_to(&String::from_utf8_lossy(&output.stdout), MAX_MEBIBYTES).map_err(Error::Built);
    }
    Err(Error::NoKustomize)
}

/// Leaves out the warnings, and the rest of a message that goes on to quote an object or the literals of a Secret.
fn error_in(stderr: &str) -> String {
    let line = stderr.lines().find(|line| !line.starts_with('#')).unwrap_or("it gave no reason");
    let end = ["literal source", "map[", "{\""].iter().filter_map(|sign| line.find(sign)).min();
    end.map_or_else(
        || line.to_owned(),
        |end| format!("{}(the rest may hold a secret; run it yourself to see that)", &line[..end]),
    )
}

/// The object with a null for each value of a Secret that is not empty, since even a digest would help to guess it.
fn without_secrets(declared: &Declared) -> Value {
    let mut body = compare::normalise(declared, "");
    for field in ["/data", "/metadata/annotations"].into_iter().filter(|_| declared.reference.is("", "Secret")) {
        let values =
            body.pointer_mut(field).and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut());
        values.filter(|value| **value != "").for_each(|value| *value = Value::Null);
    }
    body
}

pub fn digest(declared: &Declared) -> String {
    outline::digest(&without_secrets(declared), 16)
}

pub fn outline(declared: &Declared) -> Outline {
    Outline::of(&without_secrets(declared))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(name: &str, value: &str) -> String {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{key: {value}}}}}\r\n")
    }

    #[test]
    fn reads_a_folder_as_kubectl_does_however_its_files_were_saved() {
        let folder = tempfile::tempdir().unwrap();
        let utf_16: Vec<_> =
            format!("\u{feff}{}", secret("b", "é")).encode_utf16().flat_map(u16::to_le_bytes).collect();
        std::fs::create_dir(folder.path().join("inner.yaml")).unwrap();
        for (name, bytes) in [("b.yml", utf_16), ("a.yaml", secret("a", "é").into()), ("notes.txt", "[".into())] {
            std::fs::write(folder.path().join(name), bytes).unwrap();
        }
        let objects = read(&[folder.path().to_str().unwrap()]).unwrap();
        assert_eq!(objects, documents::read(&format!("{}---\n{}", secret("a", "é"), secret("b", "é"))).unwrap());
        assert!(matches!(read(&[folder.path().join("inner.yaml").to_str().unwrap()]), Err(Error::NoFiles(_))));
        std::fs::write(folder.path().join("a.yaml"), "").unwrap();
        assert!(matches!(read(&[folder.path().to_str().unwrap()]), Err(Error::Blank(_))));
    }

    #[test]
    fn nothing_that_is_stored_depends_on_the_data_of_a_secret() {
        let [one, other] = ["one", "other"].map(|value| documents::read(&secret("a", value)).unwrap().remove(0));
        assert_eq!((digest(&one), outline(&one)), (digest(&other), outline(&other)));
        let emptied = documents::read(&secret("a", "''")).unwrap().remove(0);
        assert!(digest(&emptied) != digest(&one) && !outline(&one).at("/data/key").unwrap().holds(&"".into()));
    }
}
