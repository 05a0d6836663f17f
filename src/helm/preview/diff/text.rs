//! A diff as a plan shows it.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::{ChangedObject, Field, ObjectChange, Shown};
use crate::helm::preview::Diff;
use crate::helm::preview::effects::Effect;
use crate::redact::scrub;

const FIELDS_SHOWN: usize = 10;
const LETTERS_SHOWN: usize = 60;
/// A change of a label that so many objects have is shown once. A new chart version changes some on every object.
const SHARED_FROM: usize = 3;

impl ChangedObject {
    fn fields(&self) -> &[Field] {
        match &self.change {
            ObjectChange::Fields(fields) => fields,
            ObjectChange::Added | ObjectChange::Removed | ObjectChange::Kept => &[],
        }
    }

    fn sign(&self) -> char {
        match &self.change {
            ObjectChange::Added => '+',
            ObjectChange::Removed | ObjectChange::Kept => '-',
            ObjectChange::Fields(fields) if fields.iter().all(|field| field.shown == Shown::Unstable) => '?',
            ObjectChange::Fields(_) => '~',
        }
    }
}

impl Diff {
    /// Each line that is shown once, with the number of its objects.
    fn shared_labels(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        let fields = self.0.iter().flat_map(ChangedObject::fields);
        for field in fields.filter(|field| field.path.starts_with("metadata.labels.")) {
            *counts.entry(field.to_string()).or_default() += 1;
        }
        counts.retain(|_, count| *count >= SHARED_FROM);
        counts
    }
}

/// Lines start with a space, which keeps the CLIs from wrapping them.
impl fmt::Display for Diff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return out.write_str("No object changes.");
        }
        let count = |sign| self.0.iter().filter(|object| object.sign() == sign).count();
        writeln!(out, "Objects: {} to add, {} to change, {} to remove.", count('+'), count('~'), count('-'))?;
        let (shared, mut only_relabelled) = (self.shared_labels(), Vec::new());
        for object in &self.0 {
            let own: Vec<_> = object.fields().iter().filter(|field| !shared.contains_key(&field.to_string())).collect();
            let heading = format!("\n  {} {}", object.sign(), object.reference);
            match &object.change {
                ObjectChange::Added | ObjectChange::Removed => out.write_str(&heading)?,
                ObjectChange::Kept => write!(out, "{heading} (stays in the cluster because of its resource policy)")?,
                ObjectChange::Fields(_) if own.is_empty() => only_relabelled.push(heading),
                ObjectChange::Fields(_) => {
                    out.write_str(&heading)?;
                    write_fields(out, own)?;
                }
            }
        }
        if !shared.is_empty() {
            out.write_str("\n\nThese labels change on several objects:\n")?;
            shared.iter().try_for_each(|(line, count)| write!(out, "\n      {line} ({count} objects)"))?;
        }
        if !only_relabelled.is_empty() {
            write!(out, "\n\nThese objects have no other change:\n{}", only_relabelled.concat())?;
        }
        Ok(())
    }
}

fn write_fields(out: &mut fmt::Formatter<'_>, mut fields: Vec<&Field>) -> fmt::Result {
    let restarts = || fields.iter().filter(|field| field.effect == Some(Effect::RestartsPods));
    if restarts().any(|field| field.shown != Shown::Unstable) {
        out.write_str(" (restarts pods)")?;
    } else if restarts().next().is_some() {
        out.write_str(" (may restart pods)")?;
    }
    // What will fail comes first, and labels come last.
    fields.sort_by_key(|field| (field.effect != Some(Effect::Immutable), field.path.contains("metadata.labels.")));
    for field in fields.iter().take(FIELDS_SHOWN) {
        write!(out, "\n      {field}")?;
    }
    match fields.len().saturating_sub(FIELDS_SHOWN) {
        0 => Ok(()),
        more => write!(out, "\n      and {more} more"),
    }
}

impl fmt::Display for Field {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match (self.shown, &self.before, &self.after) {
            (Shown::Unstable, ..) => return write!(out, "? {path}: differs each time the chart is rendered"),
            (_, _, None) => write!(out, "- {path}")?,
            (Shown::NoValue, None, _) => write!(out, "+ {path}: (sensitive)")?,
            (Shown::NoValue, ..) => write!(out, "~ {path}: (sensitive)")?,
            (_, None, Some(after)) => write!(out, "+ {path}: {}", excerpt(&masked(after), 0))?,
            (Shown::NewValue, _, Some(after)) => write!(out, "~ {path}: now {}", excerpt(&masked(after), 0))?,
            (Shown::BothValues, Some(before), Some(after)) => {
                let (before, after) = (masked(before), masked(after));
                let shared = before.chars().zip(after.chars()).take_while(|(old, new)| old == new).count();
                let is_long = before.len().max(after.len()) > LETTERS_SHOWN;
                let skipped = if is_long { shared.saturating_sub(LETTERS_SHOWN / 2) } else { 0 };
                write!(out, "~ {path}: {} -> {}", excerpt(&before, skipped), excerpt(&after, skipped))?;
            }
        }
        match self.effect {
            Some(Effect::Immutable) => out.write_str(" (immutable: Kubernetes will refuse this)"),
            _ => Ok(()),
        }
    }
}

/// Masked before it is cut, since a part of a secret would no longer be recognised.
fn masked(value: &Value) -> String {
    scrub(&value.to_string())
}

fn excerpt(text: &str, skipped: usize) -> String {
    let mut letters = text.chars().skip(skipped);
    let shown: String = letters.by_ref().take(LETTERS_SHOWN).collect();
    let dots = |is_cut: bool| if is_cut { "..." } else { "" };
    format!("{}{shown}{}", dots(skipped > 0), dots(letters.next().is_some()))
}
