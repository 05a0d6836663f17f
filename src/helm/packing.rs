//! Writing a chart's archive.

use flate2::Compression;
use flate2::write::GzEncoder;

use super::archive::{self, ArchiveError, Files, MAX_UNPACKED_BYTES};
use super::chart::Annotations;
use super::values::KeyPath;
use super::yaml;

/// The same files always give the same bytes.
pub(super) fn pack(files: &Files) -> Result<Vec<u8>, ArchiveError> {
    let write = || {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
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

/// The archive with `annotations` in its `Chart.yaml`, as Rancher puts them there. Helm has no flag for that.
pub fn annotated(packed: &[u8], annotations: &Annotations) -> Result<Vec<u8>, ArchiveError> {
    let mut allowance = MAX_UNPACKED_BYTES;
    let mut files = archive::untar(packed, &mut allowance)?;
    let mut description = archive::parse(&files, "Chart.yaml")?;
    for (key, value) in annotations {
        description.set(&KeyPath::dotted("annotations").child(key), value.as_str().into());
    }
    files.insert("Chart.yaml".to_owned(), yaml::to_text(&description).into_bytes());
    pack(&files)
}

/// The archive with a template that makes `helm template` render this revision. By itself it always renders the first.
pub fn with_revision(packed: &[u8], revision: u32) -> Result<Vec<u8>, ArchiveError> {
    // Helm renders the deepest path first, and all charts share `.Release`.
    const DEPTH: usize = 30;
    let mut allowance = MAX_UNPACKED_BYTES;
    let mut files = archive::untar(packed, &mut allowance)?;
    let template = format!("{{{{- $_ := set .Release \"Revision\" {revision} -}}}}");
    files.insert(format!("templates/{}revision.yaml", "z/".repeat(DEPTH)), template.into_bytes());
    pack(&files)
}
