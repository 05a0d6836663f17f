//! Copies of a chart's archive with what Helm has no flag for.

use super::archive::{self, ArchiveError, MAX_UNPACKED_BYTES, pack};
use super::chart::Annotations;
use super::values::KeyPath;
use super::yaml;

/// The archive with `annotations` in its `Chart.yaml`, as Rancher puts them there.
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
