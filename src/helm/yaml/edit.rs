//! Changes a YAML text in place, so that a drift diff shows the changed lines and nothing else.

use std::collections::BTreeMap;
use std::ops::Range;

use granit_parser::{Event, Parser};

use super::write::{block, inline};
use super::{parse, to_text};
use crate::helm::values::{KeyPath, Values};

/// A text that means `target` and keeps as much of `text` (comments, order, quoting) as it can.
pub fn rewrite(text: &str, target: &Values) -> String {
    // Flow style, aliases and block scalars can defeat the edits, so the result is checked by reading it.
    edited(text, target)
        .filter(|edited| parse(edited).is_ok_and(|read| read == *target))
        .unwrap_or_else(|| to_text(target))
}

/// Where the parts of a text are, outside lists.
#[derive(Default)]
struct Layout {
    /// The start of each key and the bytes of its scalar value.
    scalars: BTreeMap<KeyPath, (usize, Range<usize>)>,
    /// The start of each map's first key.
    maps: BTreeMap<KeyPath, usize>,
}

fn layout(text: &str) -> Option<Layout> {
    let mut layout = Layout::default();
    let mut path = KeyPath::default();
    let (mut key_start, mut list_depth) = (None, 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.ok()?;
        match event {
            Event::SequenceStart { .. } => list_depth += 1,
            Event::SequenceEnd { .. } if list_depth > 1 => list_depth -= 1,
            Event::SequenceEnd { .. } => (list_depth, key_start, _) = (0, None, path.0.pop()),
            _ if list_depth > 0 => {}
            Event::MappingStart { .. } => key_start = None,
            Event::MappingEnd { .. } | Event::Alias { .. } => (key_start, _) = (None, path.0.pop()),
            Event::Scalar { value, .. } => {
                let bytes = span.byte_range()?;
                if let Some(start) = key_start.take() {
                    layout.scalars.insert(path.clone(), (start, bytes));
                    path.0.pop();
                } else {
                    layout.maps.entry(path.clone()).or_insert(bytes.start);
                    path.0.push(value.into_owned());
                    key_start = Some(bytes.start);
                }
            }
            _ => {}
        }
    }
    Some(layout)
}

fn edited(text: &str, target: &Values) -> Option<String> {
    let (current, layout) = (parse(text).ok()?, layout(text)?);
    let line_start = |at: usize| Some(text.get(..at)?.rfind('\n').map_or(0, |newline| newline + 1));
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    for (path, _) in current.leaves().into_iter().filter(|(path, _)| target.get(path).is_none()) {
        let (key, value) = layout.scalars.get(&path)?;
        let line_end = text.get(value.end..)?.find('\n').map_or(text.len(), |at| value.end + at + 1);
        edits.push((line_start(*key)?..line_end, String::new()));
    }
    let mut added: BTreeMap<usize, Values> = BTreeMap::new();
    for (path, value) in target.leaves().into_iter().filter(|(path, value)| current.get(path) != Some(value)) {
        if current.get(&path).is_some() {
            edits.push((layout.scalars.get(&path)?.1.clone(), inline(value)));
        } else {
            let holder = |length: usize| Some((length, *layout.maps.get(&KeyPath(path.0[..length].to_vec()))?));
            let (length, first_key) = (0..path.0.len()).rev().find_map(holder)?;
            added.entry(first_key).or_default().set(&KeyPath(path.0[length..].to_vec()), value.clone());
        }
    }
    for (first_key, members) in added {
        let start = line_start(first_key)?;
        edits.push((start..start, block(members.members(), first_key - start)));
    }
    edits.sort_by_key(|(bytes, _)| (bytes.start, bytes.end));
    let (mut result, mut copied) = (String::new(), 0);
    for (bytes, replacement) in edits {
        result.extend([text.get(copied..bytes.start)?, &replacement]);
        copied = bytes.end;
    }
    Some(result + text.get(copied..)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_comments_and_order() {
        let text = "# sizing\nzone: 'é'\nimage:\n  tag: old # pinned\n  gone: 1\nlist: [1]\n";
        let target = parse("{zone: é, image: {tag: new, added: 2}, list: [1]}").unwrap();
        assert_eq!(rewrite(text, &target), "# sizing\nzone: 'é'\nimage:\n  added: 2\n  tag: new # pinned\nlist: [1]\n");
    }

    #[test]
    fn writes_afresh_what_it_cannot_edit() {
        assert_eq!(rewrite("{a: [1]}", &parse("a: [2]").unwrap()), "a:\n  - 2\n");
    }
}
