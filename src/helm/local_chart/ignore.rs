//! `.helmignore`, with the meaning that Helm gives it.

use glob::{MatchOptions, Pattern};

/// Helm's own default, and what must never get into a release from a chart that lies beside a configuration.
const ALWAYS: &str = "templates/.?*\n.git\n.DS_Store\n.terraform/\n.terraform.*\n*.tfstate\n*.tfstate.*\n*.tfvars\n\
    *.tfvars.json\n*tfplan\n/*.tf\n/*.tf.json\n/*.tofu\n/*.tofu.json\n/crash*.log\n/.env\n/.env.*\n/.envrc";

/// Whether it is a saved plan, or a plan or a state as JSON. These can have any name, and hold secrets in plain text.
pub fn is_made_by_terraform(content: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&content[..content.len().min(200)]);
    (start.starts_with("PK") && start.contains("tfplan"))
        || (start.starts_with('{') && start.contains("\"terraform_version\""))
}

#[derive(Debug, thiserror::Error)]
#[error("Helm does not accept the line {0:?} of its `.helmignore`; correct it, and do not use `**`")]
pub struct BadRule(String);

struct Rule {
    pattern: Pattern,
    /// Otherwise it is about the last part of a path.
    is_whole_path: bool,
    is_for_folders: bool,
    /// Helm then leaves out all that does not match.
    is_negated: bool,
}

pub struct Rules(Vec<Rule>);

#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    File,
    Folder,
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self, BadRule> {
        let lines = text.trim_start_matches('\u{feff}').lines().chain(ALWAYS.lines()).map(str::trim);
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(rule).collect::<Result<_, _>>().map(Self)
    }

    /// `path` starts inside the chart.
    pub fn ignore(&self, path: &str, entry: Entry) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        self.0.iter().any(|rule| {
            let subject = if rule.is_whole_path { path } else { path.rsplit('/').next().unwrap_or(path) };
            let matches =
                (entry == Entry::Folder || !rule.is_for_folders) && rule.pattern.matches_with(subject, options);
            matches != rule.is_negated
        })
    }
}

fn rule(line: &str) -> Result<Rule, BadRule> {
    let positive = line.strip_prefix('!').unwrap_or(line);
    let text = positive.strip_suffix('/').unwrap_or(positive);
    let pattern = Pattern::new(&text.strip_prefix('/').unwrap_or(text).replace("[^", "[!"));
    Ok(Rule {
        pattern: pattern.ok().filter(|_| !line.contains("**")).ok_or_else(|| BadRule(line.to_owned()))?,
        is_whole_path: text.contains('/'),
        is_for_folders: text != positive,
        is_negated: positive != line,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_about_a_name_a_path_or_a_folder() {
        let rules = Rules::parse("\u{feff}# notes\r\n*.bak\r\n/top\ndocs/*.md\nbuild/\n").unwrap();
        for path in
            ["a/b.bak", "top", "docs/a.md", "templates/.swap", "terraform.tfstate.backup", "a.auto.tfvars", "main.tf"]
        {
            assert!(rules.ignore(path, Entry::File), "{path}");
        }
        for path in ["a/top", "docs/deep/a.md", "build", "templates/a.yaml"] {
            assert!(!rules.ignore(path, Entry::File), "{path}");
        }
        assert!(rules.ignore("a/build", Entry::Folder) && Rules::parse("**/a").is_err());
    }
}
