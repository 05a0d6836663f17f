//! Reading the log of a Helm operation's pod.

/// What a log says about how far Helm got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Open,
    Succeeded,
    Failed,
    NeverRan,
}

pub fn ending(log: &str) -> Ending {
    let mut ending = Ending::Open;
    for line in log.lines() {
        ending = match line {
            _ if line.starts_with("Timeout waiting for kubernetes") => Ending::NeverRan,
            _ if line.starts_with("SUCCESS: helm") => Ending::Succeeded,
            // A chart's notes, printed on success, may hold any line.
            _ if line.starts_with("Error:") && ending == Ending::Open => Ending::Failed,
            _ if is_command(line) => Ending::Open,
            _ => ending,
        };
    }
    ending
}

fn is_command(line: &str) -> bool {
    ["install", "upgrade", "uninstall"].iter().any(|verb| line.starts_with(&format!("helm {verb} --")))
}

fn is_routine(line: &str) -> bool {
    line.is_empty()
        || is_command(line)
        || line.starts_with("Waiting for Kubernetes API")
        || (line.starts_with("level=WARN") && line.contains("is deprecated"))
        || repeats_the_error(line)
}

/// Helm 4 logs the error of a failed upgrade before it prints it.
fn repeats_the_error(line: &str) -> bool {
    line.starts_with("level=WARN msg=\"upgrade failed\"")
}

/// The last lines, which hold Helm's verdict, without the command that ran.
pub fn tail(log: &str) -> String {
    const LINES: usize = 30;
    const WIDTH: usize = 4000;
    let lines: Vec<_> = log.lines().map(str::trim_end).filter(|line| !is_routine(line)).collect();
    let verdict = lines.iter().position(|line| line.starts_with("Error:")).unwrap_or(lines.len());
    let kept = lines.iter().skip(verdict.min(lines.len().saturating_sub(LINES))).take(2 * LINES);
    kept.map(|line| line.chars().take(WIDTH).collect()).collect::<Vec<String>>().join("\n")
}

/// Helm's own verdict: the last `Error:` line and all that follows. A hook's output, which may say anything, comes
/// before.
fn verdict(log: &str) -> &str {
    log.rfind("\nError:").map_or(log, |start| &log[start..])
}

/// For a chart that has Helm copy the logs of its hooks. Nothing marks those, so all before the verdict is left out.
pub fn without_hook_output(log: &str) -> String {
    let (before, last) = log.split_at(log.rfind("\nError:").or(log.trim_end().rfind('\n')).unwrap_or(0));
    if tail(before).is_empty() {
        return last.to_owned();
    }
    format!("(Helm's earlier output is left out, because it can hold the log of a hook.){last}")
}

/// Something that Helm needed and that may still come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MissingPrerequisite {
    /// API versions and kinds.
    Kinds(Vec<(String, String)>),
    /// An admission webhook, with the namespace and name of its Service if it has one.
    Webhook { name: String, service: Option<(String, String)> },
}

fn between<'a>(text: &'a str, opening: &str, closing: &str) -> Option<&'a str> {
    Some(text.split_once(opening)?.1.split_once(closing)?.0)
}

pub fn missing_prerequisite(log: &str) -> Option<MissingPrerequisite> {
    // What follows this is the text of a chart's `fail` or `required`.
    let error = verdict(log).split("execution error at").next()?;
    let kind =
        |rest: &str| Some((between(rest, "in version \"", "\"")?.to_owned(), rest.split_once('"')?.0.to_owned()));
    let mut kinds: Vec<_> = error.split("no matches for kind \"").skip(1).filter_map(kind).collect();
    kinds.sort();
    kinds.dedup();
    if !kinds.is_empty() {
        return Some(MissingPrerequisite::Kinds(kinds));
    }
    let (name, rest) = error.split_once("failed calling webhook \"")?.1.split_once('"')?;
    let service = between(rest, "https://", ".svc").and_then(|host| host.split_once('.'));
    let service = service.filter(|(_, namespace)| !namespace.contains(['.', '/', ':']));
    let service = service.map(|(name, namespace)| (namespace.to_owned(), name.to_owned()));
    Some(MissingPrerequisite::Webhook { name: name.to_owned(), service })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_how_a_log_ends() {
        assert_eq!(ending("helm install --wait x\r\n"), Ending::Open);
        assert_eq!(ending("helm install --wait x\r\nError: no\r\n"), Ending::Failed);
        assert_eq!(ending("Error: in the notes\r\nSUCCESS: helm install\r\n"), Ending::Succeeded);
        assert_eq!(ending("SUCCESS: helm upgrade --a\r\nhelm upgrade --b\r\n"), Ending::Open);
        assert_eq!(ending("Timeout waiting for kubernetes\r\n"), Ending::NeverRan);
    }

    #[test]
    fn finds_what_helm_missed() {
        let kinds =
            missing_prerequisite(r#"Error: no matches for kind "Feature" in version "management.cattle.io/v3""#);
        assert_eq!(kinds, Some(MissingPrerequisite::Kinds(vec![("management.cattle.io/v3".into(), "Feature".into())])));
        let webhook =
            missing_prerequisite(r#"failed calling webhook "w.io": Post "https://hook.certs.svc:443/x": no endpoints"#);
        assert_eq!(
            webhook,
            Some(MissingPrerequisite::Webhook { name: "w.io".into(), service: Some(("certs".into(), "hook".into())) })
        );
        assert_eq!(missing_prerequisite(r#"admission webhook "w.io" denied the request"#), None);
    }

    #[test]
    fn takes_no_phrase_of_a_hook_or_a_template_for_helms() {
        let phrase = r#"no matches for kind "A" in version "a.example/v1""#;
        let hook = format!("helm install --wait x\r\nError: {phrase}\r\nError: INSTALLATION FAILED: job failed\r\n");
        assert_eq!(missing_prerequisite(&hook), None);
        assert_eq!(missing_prerequisite(&format!("Error: execution error at (a.yaml:1:4): {phrase}")), None);
    }
}
