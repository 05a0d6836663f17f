//! Versions as loosely as Helm reads them: `v1.2`, `1.29.000`, `104.0.0+up0.3.0`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0:?} is not a version such as 1.2.3")]
pub struct VersionError(pub String);

/// A version. Comparison follows SemVer precedence, so it ignores `build`.
#[derive(Clone, Debug, Default)]
pub struct Version {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
    pub prerelease: String,
    pub build: String,
}

impl Version {
    pub const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self { major, minor, patch, prerelease: String::new(), build: String::new() }
    }
}

/// A version's text cut into its dotted core, prerelease and build.
pub(super) fn split(text: &str) -> Option<(Vec<&str>, &str, &str)> {
    fn suffix(text: &str, mark: char) -> Option<(&str, &str)> {
        let identifier = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        match text.split_once(mark) {
            Some((head, tail)) => tail.split('.').all(identifier).then_some((head, tail)),
            None => Some((text, "")),
        }
    }
    let (rest, build) = suffix(text.strip_prefix(['v', 'V']).unwrap_or(text), '+')?;
    let (core, prerelease) = suffix(rest, '-')?;
    let core: Vec<_> = core.split('.').collect();
    (core.len() <= 3).then_some((core, prerelease, build))
}

pub(super) fn number(text: &str) -> Option<u64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

impl FromStr for Version {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        let parse = || {
            let (core, prerelease, build) = split(text)?;
            let part = |at: usize| core.get(at).map_or(Some(0), |text| number(text));
            let (prerelease, build) = (prerelease.to_owned(), build.to_owned());
            Some(Self { major: part(0)?, minor: part(1)?, patch: part(2)?, prerelease, build })
        };
        parse().ok_or_else(|| VersionError(text.to_owned()))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}.{}", self.major, self.minor, self.patch)?;
        for (mark, text) in [('-', &self.prerelease), ('+', &self.build)] {
            if !text.is_empty() {
                write!(out, "{mark}{text}")?;
            }
        }
        Ok(())
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        // `Ok` sorts before `Err`, as numeric identifiers do before textual ones.
        fn identifiers(text: &str) -> impl Iterator<Item = Result<u64, &str>> {
            text.split('.').map(|part| number(part).ok_or(part))
        }
        let rank = |version: &Self| (version.major, version.minor, version.patch, version.prerelease.is_empty());
        rank(self).cmp(&rank(other)).then_with(|| identifiers(&self.prerelease).cmp(identifiers(&other.prerelease)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_by_precedence() {
        let rising = ["0.9", "1.0.0-2", "1.0.0-10", "1.0.0-rc", "1.0.0-rc.1", "v1", "1.0.001", "1.10.0+up0.1-fix"];
        let parsed: Vec<Version> = rising.iter().map(|text| text.parse().unwrap()).collect();
        assert!(parsed.is_sorted_by(|a, b| a < b));
        assert_eq!(parsed[7].prerelease, "");
    }

    #[test]
    fn refuses_what_is_no_version() {
        for text in ["", "latest", "1.", "1.2.3.4", "1.2.3-", "1.x", "+1", "1.2.3+a..b", "99999999999999999999"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
