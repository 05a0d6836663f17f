//! Version constraints by Helm's rules, which differ from Cargo's and npm's.

use std::fmt;
use std::str::FromStr;

use super::version::{self, Version};

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0:?} is neither a version (\"1.2.3\", \"1.2\") nor a range (\">= 1.2, < 2\", \"~1.2\", \"^1\")")]
pub struct ConstraintError(pub String);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    AtLeast,
    Less,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come first.
const OPERATORS: [(&str, Operator); 11] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::NotEqual),
    ("~>", Operator::Tilde),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("=", Operator::Equal),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

#[derive(Clone, Debug)]
struct Comparison {
    operator: Operator,
    bound: Version,
    /// How many of major, minor and patch were given; the rest are wildcards.
    given: usize,
}

impl Comparison {
    fn new(operator: Operator, text: &str) -> Option<Self> {
        let (core, prerelease, build) = version::split(text)?;
        let wild = |part: &&str| matches!(*part, "x" | "X" | "*");
        if !core.iter().all(|part| wild(part) || version::number(part).is_some()) {
            return None;
        }
        let numbers: Vec<u64> = core.iter().map_while(|part| version::number(part)).collect();
        let part = |at: usize| numbers.get(at).copied().unwrap_or(0);
        let (prerelease, build) = (prerelease.to_owned(), build.to_owned());
        let bound = Version { major: part(0), minor: part(1), patch: part(2), prerelease, build };
        Some(Self { operator, bound, given: numbers.len() })
    }

    fn admits(&self, version: &Version) -> bool {
        let Self { operator, bound, given } = self;
        let (ours, theirs) = ([bound.major, bound.minor, bound.patch], [version.major, version.minor, version.patch]);
        let prefix = |length: usize| theirs[..length].cmp(&ours[..length]);
        let order = if *given == 3 { version.cmp(bound) } else { prefix(*given) };
        match operator {
            Operator::Equal => order.is_eq() && version >= bound,
            Operator::NotEqual => order.is_ne(),
            Operator::Greater => order.is_gt(),
            Operator::AtMost => order.is_le(),
            Operator::AtLeast => version >= bound,
            Operator::Less => version < bound,
            Operator::Tilde => version >= bound && ((*given == 3 && ours == [0; 3]) || prefix((*given).min(2)).is_eq()),
            Operator::Caret => {
                let significant = ours.iter().position(|part| *part > 0).map_or(3, |at| at + 1);
                version >= bound && prefix(significant.min(*given)).is_eq()
            }
        }
    }
}

/// Alternatives (`||`) of comparisons that must all hold.
#[derive(Clone, Debug)]
pub struct Constraint(Vec<Vec<Comparison>>);

impl Constraint {
    pub fn admits(&self, version: &Version) -> bool {
        self.0.iter().any(|group| {
            let prereleases = group.iter().any(|comparison| !comparison.bound.prerelease.is_empty());
            (prereleases || version.prerelease.is_empty()) && group.iter().all(|comparison| comparison.admits(version))
        })
    }

    /// The one version that this names in full, if it is not a range.
    fn pinned(&self) -> Option<&Version> {
        let [group] = self.0.as_slice() else { return None };
        let [only] = group.as_slice() else { return None };
        (only.operator == Operator::Equal && only.given == 3).then_some(&only.bound)
    }
}

fn group(text: &str) -> Option<Vec<Comparison>> {
    let mut words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()).peekable();
    let mut comparisons = Vec::new();
    while let Some(word) = words.next() {
        let operator = OPERATORS.iter().find_map(|(sign, operator)| Some((*operator, word.strip_prefix(sign)?)));
        match operator {
            Some((operator, "")) => comparisons.push(Comparison::new(operator, words.next()?)?),
            Some((operator, bound)) => comparisons.push(Comparison::new(operator, bound)?),
            None if words.next_if_eq(&"-").is_some() => {
                comparisons.push(Comparison::new(Operator::AtLeast, word)?);
                comparisons.push(Comparison::new(Operator::AtMost, words.next()?)?);
            }
            None => comparisons.push(Comparison::new(Operator::Equal, word)?),
        }
    }
    (!comparisons.is_empty()).then_some(comparisons)
}

impl FromStr for Constraint {
    type Err = ConstraintError;

    fn from_str(text: &str) -> Result<Self, ConstraintError> {
        text.split("||").map(group).collect::<Option<_>>().map(Self).ok_or_else(|| ConstraintError(text.to_owned()))
    }
}

/// The chart version that a user asks for: exact, short, a range, or nothing.
#[derive(Clone, Debug, Default)]
pub struct Requirement {
    text: String,
    constraint: Option<Constraint>,
}

impl Requirement {
    /// Exactly `version`, as an index or a release spells it.
    pub fn exactly(version: &str) -> Self {
        Self { text: version.to_owned(), constraint: Some(version.parse().unwrap_or(Constraint(Vec::new()))) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether an installed `version` may stay.
    pub fn is_met_by(&self, version: &str) -> bool {
        let Some(constraint) = &self.constraint else { return true };
        // Constraints ignore `+up...`, but a user who spells it out means it.
        let same_build =
            |parsed: &Version| constraint.pinned().is_none_or(|pin| pin.build.is_empty() || pin.build == parsed.build);
        self.text == version || version.parse().is_ok_and(|parsed| constraint.admits(&parsed) && same_build(&parsed))
    }

    /// Whether `version` may be chosen for an install. A prerelease must be asked for.
    pub fn selects(&self, version: &str) -> bool {
        match self.constraint {
            Some(_) => self.is_met_by(version),
            None => version.parse::<Version>().is_ok_and(|version| version.prerelease.is_empty()),
        }
    }
}

impl FromStr for Requirement {
    type Err = ConstraintError;

    fn from_str(text: &str) -> Result<Self, ConstraintError> {
        let text = text.trim();
        let constraint = if text.is_empty() { None } else { Some(text.parse()?) };
        Ok(Self { text: text.to_owned(), constraint })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.text.is_empty() { write!(out, "any stable version") } else { write!(out, "{:?}", self.text) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pinned_build_must_match_and_a_bare_version_takes_any() {
        let met = |wanted: &str, installed| wanted.parse::<Requirement>().unwrap().is_met_by(installed);
        assert!(met("104.0.0", "104.0.0+up1.2"));
        assert!(met(" v104.00.0+up1.2\n", "104.0.0+up1.2"));
        assert!(!met("104.0.0+up1.1", "104.0.0+up1.2"));
        assert!(met("1.29.0", "1.29.000"));
        assert!(met("", "2.0.0-rc.1"));
        assert!(!Requirement::default().selects("2.0.0-rc.1"));
    }

    #[test]
    fn refuses_what_is_no_constraint() {
        for text in ["latest", ">=", "1 ||", "1.2 -", ">> 1", "1.2.3.4", ","] {
            assert!(text.parse::<Constraint>().is_err(), "{text}");
        }
    }
}
