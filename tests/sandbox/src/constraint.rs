//! Versions and constraints, by the rules of the Masterminds library that Helm and Rancher use.

use std::cmp::Ordering;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Text(String),
}

/// A version without its build metadata.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SemVer {
    numbers: [u64; 3],
    /// Orders a release after its prereleases.
    is_release: bool,
    prerelease: Vec<Identifier>,
}

impl SemVer {
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_pattern(text).map(|(version, _)| version)
    }

    /// Also returns how many numbers come before the end or a wildcard.
    fn parse_pattern(text: &str) -> Option<(Self, usize)> {
        let text = text.strip_prefix('v').unwrap_or(text).split('+').next()?;
        let (core, prerelease) = text.split_once('-').unwrap_or((text, ""));
        let (mut numbers, mut given) = ([0; 3], 0);
        for part in core.split('.').take_while(|part| !matches!(*part, "x" | "X" | "*")) {
            *numbers.get_mut(given)? = part.parse().ok()?;
            given += 1;
        }
        let identifier = |part: &str| part.parse().map_or_else(|_| Identifier::Text(part.into()), Identifier::Number);
        let prerelease: Vec<_> = prerelease.split_terminator('.').map(identifier).collect();
        Some((Self { numbers, is_release: prerelease.is_empty(), prerelease }, given))
    }

    pub fn is_release(&self) -> bool {
        self.is_release
    }
}

#[derive(Debug)]
struct Comparison {
    operator: &'static str,
    bound: SemVer,
    given: usize,
}

impl Comparison {
    fn allows(&self, version: &SemVer) -> bool {
        if !version.is_release && self.bound.is_release {
            return false;
        }
        let shares = |count: usize| version.numbers[..count] == self.bound.numbers[..count];
        let order = match self.given {
            3 => version.cmp(&self.bound),
            given => version.numbers[..given].cmp(&self.bound.numbers[..given]),
        };
        let at_least = *version >= self.bound;
        match self.operator {
            "!=" => order != Ordering::Equal,
            ">" => order == Ordering::Greater,
            "<" => !at_least,
            ">=" | "=>" => at_least,
            "<=" | "=<" => order != Ordering::Greater,
            "~" | "~>" => at_least && shares(self.given.min(2)),
            "^" => {
                let significant = self.bound.numbers.iter().position(|&number| number > 0).unwrap_or(2) + 1;
                at_least && shares(significant.min(self.given))
            }
            _ => at_least && order == Ordering::Equal,
        }
    }
}

/// Alternatives, each a list of comparisons that must all hold.
#[derive(Debug)]
pub(crate) struct Constraint(Vec<Vec<Comparison>>);

impl Constraint {
    pub fn parse(text: &str) -> Option<Self> {
        text.split("||").map(comparisons).collect::<Option<_>>().map(Self)
    }

    pub fn allows(&self, version: &SemVer) -> bool {
        self.0.iter().any(|all| all.iter().all(|comparison| comparison.allows(version)))
    }
}

fn comparisons(text: &str) -> Option<Vec<Comparison>> {
    const OPERATORS: [&str; 12] = ["!=", ">=", "=>", "<=", "=<", "~>", ">", "<", "~", "^", "=", ""];
    let text = text.split_once(" - ").map_or_else(|| text.to_owned(), |(low, high)| format!(">={low} <={high}"));
    let mut words = text.split([' ', ',']).filter(|word| !word.is_empty());
    let mut all = Vec::new();
    while let Some(word) = words.next() {
        let operator = OPERATORS.into_iter().find(|operator| word.starts_with(operator))?;
        let pattern = if word == operator { words.next()? } else { &word[operator.len()..] };
        let (bound, given) = SemVer::parse_pattern(pattern)?;
        all.push(Comparison { operator, bound, given });
    }
    (!all.is_empty()).then_some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_masterminds() {
        for (constraint, version, allowed) in [
            (">= 1.23.0", "v1.28.5-eks-1", false),
            (">= 1.23.0-0", "v1.28.5-eks-1", true),
            (">= 2.6.0-0 < 2.7.0-0", "v2.9.3", false),
            ("1.2", "1.2.7", true),
            ("104.0.0+upX", "104.0.0+up0.3.0", true),
            ("^0.2.1 || 1.x", "0.3.0", false),
            ("1.0 - 1.4", "1.4.9", true),
        ] {
            let verdict = Constraint::parse(constraint).unwrap().allows(&SemVer::parse(version).unwrap());
            assert_eq!(verdict, allowed, "{version} against {constraint}");
        }
        assert!(Constraint::parse("latest").is_none());
        assert!(Constraint::parse("2.0.0 up0.3.0").is_none());
    }
}
