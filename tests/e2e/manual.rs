//! The manual is true to the provider: its snippets are valid, its links resolve, and it explains every headline.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use sandbox::tools::HELM_PROVIDER_VERSIONS;
use sandbox::{Cli, Workspace};

use crate::examples::{copy, examples};
use crate::scene::PROVIDER;

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}

fn files_under(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !path.ends_with(".terraform") {
            found.extend(files_under(&path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found
}

fn pages() -> Vec<PathBuf> {
    let at_the_top = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(|name| project().join(name));
    [at_the_top.to_vec(), files_under(&project().join("docs"), "md"), files_under(&examples(), "md")].concat()
}

/// The first group of each match.
fn captured(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

struct Snippet {
    page: PathBuf,
    text: String,
}

fn snippets() -> Vec<Snippet> {
    let fence = Regex::new(r"(?ms)^( *)```(?:hcl|terraform|tf)\b[^\n]*\n(.*?)^ *```").unwrap();
    let mut snippets = Vec::new();
    for page in pages() {
        for found in fence.captures_iter(&read(&page)) {
            let lines = found[2].lines().map(|line| line.strip_prefix(&found[1]).unwrap_or(line).to_owned() + "\n");
            snippets.push(Snippet { page: page.clone(), text: lines.collect() });
        }
    }
    snippets
}

/// The snippet as a module of its own, with the variables that it uses but does not declare.
fn validate(text: &str) {
    let mut tf = Workspace::new(Cli::Terraform, PROVIDER).economical();
    if text.contains("helm_release") {
        tf = tf.with_helm_provider(HELM_PROVIDER_VERSIONS[1]);
    }
    if text.starts_with("provider_installation") {
        let file = tf.dir().join("cli.tfrc");
        fs::write(&file, text).unwrap();
        tf.env("TF_CLI_CONFIG_FILE", file.to_str().unwrap()).run(&["version"]).ok().never_says(&["Error", "problems"]);
        return;
    }
    let undeclared = &captured(r"\bvar\.(\w+)", text) - &captured(r#"variable "(\w+)""#, text);
    let variables: String = undeclared.iter().map(|name| format!("variable \"{name}\" {{}}\n")).collect();
    fs::write(tf.dir().join("variables.tf"), variables).unwrap();
    for module in captured(r#"source += "\./([\w-]+)""#, text) {
        copy(&examples().join(&module), &tf.dir().join(&module));
    }
    if captured(r#"(?m)^(list) ""#, text).is_empty() {
        tf.write(format!("# For rancherapps.\n{text}")).run(&["validate"]).ok().never_says(&["Warning"]);
    } else {
        fs::write(tf.dir().join("main.tfquery.hcl"), text).unwrap();
        tf.write("provider \"rancherapps\" {}\n").run(&["validate", "-query"]).ok().never_says(&["Warning"]);
    }
    fs::remove_file(tf.dir().join("versions.tf")).unwrap();
    tf.run(&["fmt", "-check", "-diff"]).ok();
}

#[test]
fn every_terraform_snippet_is_formatted_and_valid() {
    // The reference pages show these, and `examples` validates them with the files beside them.
    let example_files: Vec<_> = files_under(&examples(), "tf").iter().map(|file| read(file)).collect();
    let mut snippets = snippets();
    snippets.retain(|snippet| !example_files.contains(&snippet.text));
    assert!(snippets.len() >= 15, "only {} snippets were found", snippets.len());
    for Snippet { page, text } in snippets {
        println!("From {}:\n{text}", page.display());
        validate(&text);
    }
}

/// The anchors that GitHub and the registries give the headings.
fn anchors(page: &str) -> BTreeSet<String> {
    let anchor = |heading: String| {
        let kept =
            heading.to_lowercase().replace(|letter: char| !letter.is_alphanumeric() && !" -_".contains(letter), "");
        kept.replace(' ', "-")
    };
    captured(r"(?m)^#+ (.*)$", page).into_iter().map(anchor).collect()
}

#[test]
fn every_link_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in captured(r"\]\(([^):]+)\)", &read(&page)) {
            let (path, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            if !target.exists() || !(anchor.is_empty() || anchors(&read(&target)).contains(anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}

/// Whether `shown` is `headline`, with any text in place of each `{name}`.
fn is_form_of(shown: &str, headline: &str) -> bool {
    let fixed_parts: Vec<_> = Regex::new(r"\{\w+\}").unwrap().split(headline).map(regex_lite::escape).collect();
    Regex::new(&format!("^{}$", fixed_parts.join(".+"))).unwrap().is_match(shown)
}

#[test]
fn the_troubleshooting_guide_has_the_headline_of_every_error_and_warning_and_no_other() {
    let source: String = files_under(&project().join("src"), "rs").iter().map(|file| read(file)).collect();
    assert_eq!(source.matches("::unlisted(").count(), 1, "only the macro may make a headline");
    let headlines = captured(r#"headline!\(\s*"([^"]+)""#, &source);
    assert!(headlines.len() > 100, "only {} headlines were found", headlines.len());
    let in_guide = captured(r"\*\*([^*]+)\*\*", &read(&project().join("docs/guides/troubleshooting.md")));

    let missing: Vec<_> =
        headlines.iter().filter(|line| !in_guide.iter().any(|shown| is_form_of(shown, line))).collect();
    assert!(missing.is_empty(), "Write these in bold in the troubleshooting guide: {missing:#?}");
    let stale: Vec<_> = in_guide.iter().filter(|shown| !headlines.iter().any(|line| is_form_of(shown, line))).collect();
    assert!(stale.is_empty(), "These are bold in the troubleshooting guide, but are no headlines: {stale:#?}");
}
