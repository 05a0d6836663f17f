//! Builds values from parser events, within limits.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use base64::Engine;
use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, Tag};
use serde_json::{Map, Value};

use super::error::MAX_JSON_KEY;
use super::scalar::{self, Plain};
use super::{Problem, YamlError};
use crate::helm::values::Values;

/// Rancher passes the values, with the chart's archive, in one Kubernetes Secret of at most this size.
pub const MAX_VALUES_BYTES: usize = 1 << 20;

const VALUES_LIMITS: Limits = Limits { bytes: MAX_VALUES_BYTES, depth: 64 };
/// Each costs one more pass over the text.
const MAX_UNSPACED_COMMENTS: usize = 64;
/// How many nodes aliases may add for each one that is written. Helm and Kubernetes allow as many.
const COPIES_PER_NODE: usize = 100;

#[derive(Clone, Copy)]
pub struct Limits {
    /// Of the text, and of the data once aliases are expanded.
    pub bytes: usize,
    pub depth: usize,
}

/// Reads a user's values.
pub fn parse(text: &str) -> Result<Values, YamlError> {
    parse_within(text, VALUES_LIMITS)
}

/// As [`parse`], but refuses what would not reach Helm as it is. Rancher writes values as JSON, and Helm reads that as
/// YAML.
pub fn parse_for_sending(text: &str) -> Result<Values, YamlError> {
    read(text, VALUES_LIMITS, Destination::Rancher).map(Values::from)
}

/// Reads one document whose top level is a map, or nothing.
pub fn parse_within(text: &str, limits: Limits) -> Result<Values, YamlError> {
    read(text, limits, Destination::Memory).map(Values::from)
}

/// As [`parse_within`], for a Kubernetes object. Its integers are exact, where Helm's values pass through a float.
pub fn parse_object(text: &str, limits: Limits, repeated: RepeatedKeys) -> Result<Map<String, Value>, YamlError> {
    read(text, limits, Destination::Kubernetes(repeated))
}

/// What a key means that stands twice at the top level of an object.
#[derive(Clone, Copy, PartialEq)]
pub enum RepeatedKeys {
    LastWins,
    Refused,
}

#[derive(Clone, Copy, PartialEq)]
enum Destination {
    Memory,
    Rancher,
    Kubernetes(RepeatedKeys),
}

/// Why one pass over a text ended early.
struct Stop {
    error: YamlError,
    /// The offset of a `#` that has no space before it, as in `"text"# note`. Helm takes it for a comment.
    unspaced_comment: Option<usize>,
}

impl From<YamlError> for Stop {
    fn from(error: YamlError) -> Self {
        Self { error, unspaced_comment: None }
    }
}

fn read(text: &str, limits: Limits, destination: Destination) -> Result<Map<String, Value>, YamlError> {
    let mut text = Cow::from(text.strip_prefix('\u{feff}').unwrap_or(text));
    if text.len() > limits.bytes {
        return Err(YamlError { line: 1, column: 1, problem: Problem::TooLarge(limits.bytes) });
    }
    let mut spaces_added = 0;
    loop {
        match read_once(&text, Builder::new(limits, destination)) {
            Err(Stop { unspaced_comment: Some(offset), .. }) if spaces_added < MAX_UNSPACED_COMMENTS => {
                text.to_mut().insert(offset, ' ');
                spaces_added += 1;
            }
            result => return result.map_err(|stop| stop.error),
        }
    }
}

fn read_once(text: &str, mut builder: Builder) -> Result<Map<String, Value>, Stop> {
    let at = |mark: &Marker, problem| YamlError { line: mark.line(), column: mark.col() + 1, problem };
    let options = granit_parser::options! { block_scalar_eof_without_line_feed: true };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| {
            let mark = error.marker();
            let problem = match error.kind() {
                ErrorKind::RecursionLimitExceeded => Problem::TooDeep(builder.limits.depth),
                _ => Problem::Syntax(error.info()),
            };
            let is_comment = |offset: &usize| text.as_bytes().get(*offset) == Some(&b'#');
            let unspaced_comment = mark.byte_offset().filter(is_comment);
            Stop {
                error: tab_at(text, mark.line()).unwrap_or_else(|| at(mark, problem)),
                unspaced_comment: unspaced_comment.filter(|_| matches!(error.kind(), ErrorKind::CommentNotSeparated)),
            }
        })?;
        if event.is_node() && builder.open.is_empty() {
            // A document that is empty, or has only comments, is harmless wherever it stands.
            if matches!(&event, Event::Scalar { value, .. } if scalar::resolve(value) == Plain::Null) {
                continue;
            }
            if builder.root.is_some() {
                return Err(at(&span.start, Problem::SeveralDocuments).into());
            }
            tab_at(text, span.start.line()).map_or(Ok(()), Err)?;
            if !matches!(event, Event::MappingStart { .. }) {
                let line = text.lines().nth(span.start.line().saturating_sub(1)).unwrap_or_default();
                let problem = if line.contains('\u{a0}') { Problem::NoBreakSpace } else { Problem::NotAMap };
                return Err(at(&span.start, problem).into());
            }
        }
        builder.take(event).map_err(|problem| at(&span.start, problem))?;
    }
    Ok(match builder.root {
        Some(Value::Object(members)) => members,
        _ => Map::new(),
    })
}

fn tab_at(text: &str, line: usize) -> Option<YamlError> {
    let content = text.lines().nth(line.checked_sub(1)?)?.trim_end();
    let column = content.chars().take_while(|c| c.is_whitespace()).position(|c| c == '\t')? + 1;
    // Helm reads tab-indented JSON.
    (!content.trim_start().starts_with('{')).then_some(YamlError { line, column, problem: Problem::Tab })
}

#[derive(Clone)]
struct Node {
    value: Value,
    /// Close to its size as JSON.
    weight: usize,
    depth: usize,
    /// Itself and all below it. A small node takes far more memory than its weight.
    nodes: usize,
}

enum Key {
    Named(String),
    Merge,
}

struct Open {
    node: Node,
    anchor: usize,
    key: Option<Key>,
}

struct Builder {
    limits: Limits,
    destination: Destination,
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    /// Weight of the document so far.
    spent: usize,
    /// Weight of the copies held for anchors, which nest.
    kept: usize,
    written_nodes: usize,
    copied_nodes: usize,
    root: Option<Value>,
    /// Without those that `<<` brings in, which may be overridden.
    top_level_keys: HashSet<String>,
}

impl Builder {
    fn new(limits: Limits, destination: Destination) -> Self {
        Self {
            limits,
            destination,
            open: Vec::new(),
            anchors: HashMap::new(),
            spent: 0,
            kept: 0,
            written_nodes: 0,
            copied_nodes: 0,
            root: None,
            top_level_keys: HashSet::new(),
        }
    }

    fn check_sendable(&self, scalar: &str) -> Result<(), Problem> {
        let is_key = self.open.last().is_some_and(|parent| parent.node.value.is_object() && parent.key.is_none());
        if self.destination != Destination::Rancher {
            Ok(())
        } else if scalar.contains(|character| matches!(character, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}')) {
            Err(Problem::UnsendableCharacter)
        } else if is_key && Value::from(scalar).to_string().chars().count() > MAX_JSON_KEY {
            Err(Problem::UnsendableKey)
        } else {
            Ok(())
        }
    }

    fn take(&mut self, event: Event<'_>) -> Result<(), Problem> {
        self.written_nodes += usize::from(event.is_node());
        match event {
            Event::MappingStart { anchor_id, .. } => self.begin(Value::Object(Map::new()), anchor_id),
            Event::SequenceStart { anchor_id, .. } => self.begin(Value::Array(Vec::new()), anchor_id),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => match self.open.pop() {
                Some(Open { node, anchor, .. }) => {
                    self.remember(anchor, &node)?;
                    self.attach(node)
                }
                None => Ok(()),
            },
            Event::Alias { anchor_id, .. } => {
                let Node { weight, depth, nodes, .. } = *self.anchors.get(&anchor_id).ok_or(Problem::Cycle)?;
                self.copied_nodes += nodes;
                if self.copied_nodes > COPIES_PER_NODE * self.written_nodes {
                    return Err(Problem::TooManyAliases);
                }
                self.spend(weight, depth)?;
                self.attach(self.anchors.get(&anchor_id).cloned().ok_or(Problem::Cycle)?)
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                self.scalar(&value, matches!(style, ScalarStyle::Plain { .. }), tag.as_deref(), anchor_id)
            }
            _ => Ok(()),
        }
    }

    fn spend(&mut self, weight: usize, depth: usize) -> Result<(), Problem> {
        self.spent += weight;
        if self.open.len() + depth > self.limits.depth {
            Err(Problem::TooDeep(self.limits.depth))
        } else if self.spent > self.limits.bytes {
            Err(Problem::TooLarge(self.limits.bytes))
        } else {
            Ok(())
        }
    }

    fn remember(&mut self, anchor: usize, node: &Node) -> Result<(), Problem> {
        if anchor != 0 {
            self.kept += node.weight;
            if self.kept > 4 * self.limits.bytes {
                return Err(Problem::TooLarge(self.limits.bytes));
            }
            self.anchors.insert(anchor, node.clone());
        }
        Ok(())
    }

    fn begin(&mut self, value: Value, anchor: usize) -> Result<(), Problem> {
        self.spend(2, 1)?;
        self.open.push(Open { node: Node { value, weight: 2, depth: 1, nodes: 1 }, anchor, key: None });
        Ok(())
    }

    fn scalar(&mut self, text: &str, plain: bool, tag: Option<&Tag>, anchor: usize) -> Result<(), Problem> {
        let weight = text.len() + 2;
        self.spend(weight, 0)?;
        let core_tag = tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
        let decoded;
        if plain && tag.is_some() && core_tag.is_none() && text.is_empty() {
            return Err(Problem::OnlyATag);
        }
        let (meaning, text) = match (core_tag.as_deref(), scalar::resolve(text)) {
            (None, meaning) if plain && tag.is_none() => (meaning, text),
            (Some("null"), meaning @ Plain::Null)
            | (Some("bool"), meaning @ Plain::Bool(_))
            | (Some("int" | "float"), meaning @ Plain::Integer(_))
            | (Some("float"), meaning @ Plain::Float(_)) => (meaning, text),
            (Some("null" | "bool" | "int" | "float"), _) => return Err(Problem::BadTag),
            (Some("binary"), _) => {
                let packed: String = text.split_whitespace().collect();
                let bytes = base64::engine::general_purpose::STANDARD.decode(packed).map_err(|_| Problem::BadTag)?;
                decoded = String::from_utf8_lossy(&bytes).into_owned();
                (Plain::Text, decoded.as_str())
            }
            _ => (Plain::Text, text),
        };
        self.check_sendable(text)?;
        let exact = match meaning {
            Plain::Integer(integer) if matches!(self.destination, Destination::Kubernetes(_)) => {
                i64::try_from(integer).ok()
            }
            _ => None,
        };
        let value = exact.map_or_else(|| meaning.into_value(text), |integer| Ok(integer.into()))?;
        let node = Node { value, weight, depth: 0, nodes: 1 };
        self.remember(anchor, &node)?;
        let must_be_new = self.open.len() == 1 && self.destination == Destination::Kubernetes(RepeatedKeys::Refused);
        match self.open.last_mut() {
            Some(parent) if parent.node.value.is_object() && parent.key.is_none() => {
                if must_be_new && text != "<<" && !self.top_level_keys.insert(text.to_owned()) {
                    return Err(Problem::RepeatedKey);
                }
                parent.node.weight += weight;
                parent.key = Some(if plain && text == "<<" { Key::Merge } else { Key::Named(meaning.into_key(text)?) });
                Ok(())
            }
            _ => self.attach(node),
        }
    }

    fn attach(&mut self, child: Node) -> Result<(), Problem> {
        let Some(Open { node, key, .. }) = self.open.last_mut() else {
            self.root = Some(child.value);
            return Ok(());
        };
        node.weight += child.weight;
        node.nodes += child.nodes;
        node.depth = node.depth.max(child.depth + 1);
        match (&mut node.value, key.take(), child.value) {
            (Value::Array(items), _, value) => items.push(value),
            (Value::Object(members), Some(Key::Named(name)), value) => drop(members.insert(name, value)),
            (Value::Object(members), Some(Key::Merge), Value::Object(merged)) => members.extend(merged),
            (Value::Object(members), Some(Key::Merge), Value::Array(sources)) => {
                for source in sources.into_iter().rev() {
                    let Value::Object(merged) = source else { return Err(Problem::BadMerge) };
                    members.extend(merged);
                }
            }
            (_, Some(Key::Merge), _) => return Err(Problem::BadMerge),
            (_, _, Value::String(name)) => *key = Some(Key::Named(name)),
            (_, _, name @ (Value::Bool(_) | Value::Number(_))) => *key = Some(Key::Named(name.to_string())),
            _ => return Err(Problem::BadKey),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> (usize, usize, Problem) {
        let YamlError { line, column, problem } = parse(text).unwrap_err();
        (line, column, problem)
    }

    #[test]
    fn refusals_give_the_place() {
        assert_eq!(refusal("a:\n\tb: 1\n"), (2, 1, Problem::Tab));
        assert_eq!(refusal("\ta: 1\n"), (1, 1, Problem::Tab));
        assert_eq!(refusal("a: 1\n---\nb: 2\n"), (3, 1, Problem::SeveralDocuments));
        assert_eq!(refusal("# list\n- a\n"), (2, 1, Problem::NotAMap));
        assert_eq!(refusal("a:\u{a0}1\n"), (1, 1, Problem::NoBreakSpace));
        assert_eq!(refusal("a: .inf\n"), (1, 4, Problem::NotFinite));
        assert_eq!(refusal("~: 1\n"), (1, 1, Problem::BadKey));
        assert_eq!(refusal("a: &a\n  b: *a\n").2, Problem::Cycle);
    }

    #[test]
    fn limits_hold() {
        assert_eq!(refusal(&format!("a: {}{}", "[".repeat(64), "]".repeat(64))).2, Problem::TooDeep(64));
        assert_eq!(refusal("password: !Xy7pass").2, Problem::OnlyATag);
        assert_eq!(refusal(&format!("a: {}", "[".repeat(100_000))).2, Problem::TooDeep(64));
        assert_eq!(refusal(&format!("a: {}", "x".repeat(MAX_VALUES_BYTES))).2, Problem::TooLarge(MAX_VALUES_BYTES));
        let bomb: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
        assert_eq!(refusal(&format!("a0: &a0 x\n{bomb}")), (5, 30, Problem::TooManyAliases));
        let shared = format!("a: &a [{}]\nb: [{}]", "x, ".repeat(50), "*a, ".repeat(2000));
        assert!(parse(&shared).is_ok());
    }
}
