//! What a catalog's status says about its index, why a download fails, and when another is worth asking for.

use std::time::Duration;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::time::Instant;

use crate::rancher::BARE_STATUS;
use crate::rancher::kube::timestamp;
use crate::rancher::repo::ClusterRepo;
use crate::rancher::server_version::{self, ServerVersion};

#[derive(Debug, PartialEq)]
pub enum Indexing {
    Current,
    Disabled,
    Running,
    Failed(String),
}

/// Judges whether `repo` is indexed. `now` is the server's time.
pub fn indexing(repo: &ClusterRepo, server: &ServerVersion, now: OffsetDateTime) -> Indexing {
    let (settings, status) = (&repo.spec.settings, &repo.status);
    if !settings.enabled && server.has(server_version::REPO_SCHEDULING) {
        return Indexing::Disabled;
    }
    let by_generation = reports_generations(repo, server);
    if by_generation && status.observed_generation != repo.metadata.generation {
        return Indexing::Running;
    }
    // Older servers act on `forceUpdate` only once their clock has passed it.
    let forced = timestamp(&repo.spec.force_update).filter(|forced| *forced <= now + time::Duration::SECOND);
    let caught_up = by_generation || (serves_its_source(repo) && timestamp(&status.download_time) >= forced);
    match status.conditions.get(if settings.is_oci() { "OCIDownloaded" } else { "Downloaded" }) {
        Some(condition) if condition.status == "False" => {
            let cause = condition.message.split(". Will retry").next().unwrap_or_default();
            Indexing::Failed(cause.trim().to_owned())
        }
        Some(condition) if condition.status == "True" && caught_up && !status.index_config_map_name.is_empty() => {
            Indexing::Current
        }
        _ => Indexing::Running,
    }
}

/// A `forceUpdate` that every server version acts on: new, after the last download, and not in its future.
pub fn force_time(repo: &ClusterRepo, now: OffsetDateTime) -> Option<String> {
    let now = now.replace_nanosecond(0).ok()?;
    let used = [timestamp(&repo.status.download_time), timestamp(&repo.spec.force_update)].contains(&Some(now));
    if used { None } else { now.format(&Rfc3339).ok() }
}

/// Whether the status tells which spec its condition is about.
pub fn reports_generations(repo: &ClusterRepo, server: &ServerVersion) -> bool {
    repo.spec.settings.is_oci() || server.has(server_version::REPO_GENERATIONS)
}

/// Whether Rancher holds an index for the catalog's address and branch. It keeps one when a later download fails.
pub fn serves_its_source(repo: &ClusterRepo) -> bool {
    let (settings, status) = (&repo.spec.settings, &repo.status);
    let same_branch = settings.git_repo.is_empty() || status.branch == settings.git_branch;
    !status.index_config_map_name.is_empty() && status.url == settings.source() && same_branch
}

/// Why Rancher cannot download an index or a chart's archive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    CredentialsRefused,
    /// An error page in reply to a request with credentials. Rancher does not look at the HTTP status.
    ProbablyCredentials,
    /// An error page from an address that has never given an index. A server that is starting can send one too.
    ProbablyAddress,
    NoSuchRepository,
    NoSuchBranchOrTag,
    Misconfigured,
    RateLimited,
    /// Anything that a repository which is still starting can cause.
    Unavailable,
}

const REFUSALS: [&str; 8] = [
    "error 401",
    "error 403",
    "status code 401",
    "status code 403",
    "returned error: 403",
    "Authentication failed",
    "could not read Username",
    "Permission denied (",
];
const ERROR_PAGES: [&str; 3] = ["failed to parse response", "no API version specified", "gzip: invalid header"];
const MISSING_REVISIONS: [&str; 3] = ["not found in upstream origin", "couldn't find remote ref", "FetchReference"];
const MISTAKES: [&str; 5] = [
    "x509: malformed certificate",
    "HTTP response to HTTPS client",
    "unsupported protocol",
    "Host key verification failed",
    "invalid git URL",
];
/// What Rancher says of backoff settings that contradict each other, or its defaults.
const BACKOFF: &str = "maxWait must be greater than or equal to minWait";
const RATE_LIMITS: [&str; 3] = ["error 429", "status code 429", "returned error: 429"];

/// From Rancher 2.16, all that is said of an HTTP repository's refusal is its status.
fn bare_status(message: &str) -> Option<u16> {
    let status = message.strip_prefix("HTTP ").and_then(|rest| rest.strip_suffix(BARE_STATUS)?.strip_suffix(": "));
    status.unwrap_or(message).parse().ok()
}

impl Fault {
    /// Rancher passes on only the text of the error.
    pub fn of(message: &str, repo: &ClusterRepo) -> Self {
        let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
        let status = bare_status(message);
        if says(&RATE_LIMITS) || status == Some(429) {
            Self::RateLimited
        } else if says(&REFUSALS) || message.contains("basic credential not found") || matches!(status, Some(401 | 403))
        {
            Self::CredentialsRefused
        } else if says(&ERROR_PAGES) && repo.spec.settings.has_credentials() {
            Self::ProbablyCredentials
        } else if says(&ERROR_PAGES) && !serves_its_source(repo) {
            Self::ProbablyAddress
        } else if status == Some(404) || (message.contains("fatal: repository '") && message.contains("' not found")) {
            Self::NoSuchRepository
        } else if says(&MISSING_REVISIONS) && (message.contains("not found") || message.contains("remote ref")) {
            Self::NoSuchBranchOrTag
        } else if says(&MISTAKES) || message.contains(BACKOFF) {
            Self::Misconfigured
        } else {
            Self::Unavailable
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::CredentialsRefused => {
                "The repository refused the catalog's credentials, or needs some. Correct the Secret that \
                 `secret_name` names, or `username` and `password_wo`, or `ssh_private_key_wo`, and apply again."
            }
            Self::ProbablyCredentials => {
                "The repository answered with an error page, most likely because it refused the catalog's \
                 credentials. Correct the Secret that `secret_name` names, or `username` and `password_wo`, and apply \
                 again. If the credentials are right, check `url`."
            }
            Self::ProbablyAddress => {
                "The address does not give an index. Check `url`. If the repository is private, set `username` and \
                 `password_wo`. If it needs longer to start, increase the provider's `timeout`, of which this error gets a \
                 quarter."
            }
            Self::NoSuchRepository => {
                "Check `url` or `git_repo`. A private repository can give this answer when the credentials are missing."
            }
            Self::NoSuchBranchOrTag => "Set `git_branch`, or the tag in `url`, to one that exists.",
            Self::Misconfigured => {
                "Check `url` and `ca_bundle`, or `git_repo` and `ssh_known_hosts`. A registry that does not use TLS \
                 needs `insecure_plain_http = true`. `exponential_backoff_max_wait` must be at least the minimum."
            }
            Self::RateLimited => {
                "Rancher continues when the registry allows it. To wait longer, increase the resource's `timeouts`. If \
                 the catalog is now tainted, `untaint` it to keep what has been indexed."
            }
            Self::Unavailable => {
                "Check the catalog's address, credentials and CA, and that the cluster can reach it. If the \
                 repository needs longer to start, increase the provider's `timeout`."
            }
        }
    }

    /// The pause before one more try, after `retries` earlier ones. `None` when the answer counts as final.
    fn pause(self, retries: usize) -> Option<Duration> {
        let repeating_last = |pauses: &[u64]| pauses.get(retries).or(pauses.last()).copied();
        let seconds = match self {
            // A few refused passwords can lock an account.
            Self::CredentialsRefused => [3].get(retries).copied(),
            Self::ProbablyCredentials => [4, 26].get(retries).copied(),
            Self::NoSuchRepository | Self::NoSuchBranchOrTag | Self::Misconfigured => [2, 4, 6].get(retries).copied(),
            Self::RateLimited => repeating_last(&[15, 30, 60]),
            Self::ProbablyAddress | Self::Unavailable => repeating_last(&[0, 1, 2, 4, 8, 10]),
        };
        seconds.map(Duration::from_secs)
    }
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Retry,
    Wait,
    GiveUp,
}

/// The tries that all resources of a run have made since a download first failed with `fault`.
#[derive(Clone)]
pub struct Retries {
    pub fault: Fault,
    count: usize,
    first: Instant,
    latest: Instant,
}

impl Retries {
    pub fn new(fault: Fault) -> Self {
        Self { fault, count: 0, first: Instant::now(), latest: Instant::now() }
    }

    /// `result_delay` is how long the result of the last try may take to show.
    pub fn next(&self, result_delay: Duration) -> Next {
        match self.fault.pause(self.count) {
            Some(pause) if self.latest.elapsed() >= pause => Next::Retry,
            None if self.latest.elapsed() >= result_delay => Next::GiveUp,
            _ => Next::Wait,
        }
    }

    /// Whether a fault that is more often a mistake than a late start has had its share of the provider's `timeout`.
    pub fn is_overdue(&self, timeout: Duration) -> bool {
        self.fault == Fault::ProbablyAddress && self.first.elapsed() >= timeout / 4
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn note_retry(&mut self) {
        self.count += 1;
        self.latest = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn judged(server: &str, spec: Value, status: Value) -> Indexing {
        let mut whole = json!({
            "observedGeneration": 2, "indexConfigMapName": "index", "url": "https://a", "downloadTime": "2026-01-01T10:00:00Z",
            "conditions": [{"type": "Downloaded", "status": "True"}],
        });
        whole.as_object_mut().unwrap().extend(status.as_object().unwrap().clone());
        let repo =
            serde_json::from_value(json!({"metadata": {"generation": 2}, "spec": spec, "status": whole})).unwrap();
        indexing(&repo, &ServerVersion::parse(server), time::macros::datetime!(2026-01-01 11:00 UTC))
    }

    #[test]
    fn new_servers_are_judged_by_generation() {
        assert_eq!(judged("v2.9.3", json!({"url": "https://a"}), json!({})), Indexing::Current);
        assert_eq!(judged("v2.9.3", json!({"url": "https://a"}), json!({"observedGeneration": 1})), Indexing::Running);
        assert_eq!(judged("v2.9.0", json!({"url": "oci://a"}), json!({})), Indexing::Running);
        assert_eq!(judged("v2.10.0", json!({"url": "https://a", "enabled": false}), json!({})), Indexing::Disabled);
    }

    #[test]
    fn old_servers_are_judged_by_address_and_time() {
        let forced = |time: &str| json!({"url": "https://a", "forceUpdate": time});
        assert_eq!(judged("v2.6.11", json!({"url": "https://a"}), json!({"observedGeneration": 1})), Indexing::Current);
        assert_eq!(judged("v2.6.11", json!({"url": "https://b"}), json!({})), Indexing::Running);
        assert_eq!(judged("v2.6.11", forced("2026-01-01T10:30:00Z"), json!({})), Indexing::Running);
        assert_eq!(judged("v2.6.11", forced("2030-01-01T00:00:00Z"), json!({})), Indexing::Current);
    }

    fn repo(spec: Value, status: Value) -> ClusterRepo {
        serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn an_old_index_counts_only_for_the_same_address_and_branch() {
        let status = json!({"indexConfigMapName": "index", "url": "https://a", "branch": "main"});
        let serves = |spec| serves_its_source(&repo(spec, status.clone()));
        assert!(serves(json!({"url": "https://a"})));
        assert!(serves(json!({"gitRepo": "https://a", "gitBranch": "main"})));
        assert!(!serves(json!({"gitRepo": "https://a", "gitBranch": "dev"})));
        assert!(!serves(json!({"url": "https://b"})));
        assert!(!serves_its_source(&repo(json!({"url": "https://a"}), json!({"url": "https://a"}))));
    }

    #[test]
    fn tells_final_answers_from_a_repository_that_is_late() {
        let public = repo(json!({"url": "https://a"}), json!({}));
        let private = repo(json!({"url": "https://a", "clientSecret": {"name": "s"}}), json!({}));
        let cases = [
            (&private, "error 401: Unauthorized", Fault::CredentialsRefused),
            (&private, "fatal: Authentication failed for 'https://a/'", Fault::CredentialsRefused),
            (&private, "failed to parse response from https://a/index.yaml", Fault::ProbablyCredentials),
            (&private, "gzip: invalid header", Fault::ProbablyCredentials),
            (&public, "failed to parse response from https://a/index.yaml", Fault::ProbablyAddress),
            (&private, "401", Fault::CredentialsRefused),
            (&public, "404", Fault::NoSuchRepository),
            (&public, "503", Fault::Unavailable),
            (&private, &format!("HTTP 403: {BARE_STATUS}"), Fault::CredentialsRefused),
            (&private, "dial tcp 127.0.0.1:80: connect: connection refused", Fault::Unavailable),
            (&public, "fatal: repository 'https://a/' not found", Fault::NoSuchRepository),
            (&public, "fatal: Remote branch nope not found in upstream origin", Fault::NoSuchBranchOrTag),
            (&public, "fatal: couldn't find remote ref nope", Fault::NoSuchBranchOrTag),
            (&public, r#"failed to perform "FetchReference" on source: a/b:9: not found"#, Fault::NoSuchBranchOrTag),
            (&public, r#"failed to perform "FetchReference" on source: i/o timeout"#, Fault::Unavailable),
            (&public, "http: server gave HTTP response to HTTPS client", Fault::Misconfigured),
            (&private, "exit status 128, detail: Host key verification failed.", Fault::Misconfigured),
            (&private, "git@a: Permission denied (publickey).", Fault::CredentialsRefused),
            (&private, "error 429: Too Many Requests", Fault::RateLimited),
        ];
        for (repo, message, fault) in cases {
            assert_eq!(Fault::of(message, repo), fault, "{message}");
        }
    }

    /// The retries within two minutes, and the second at which the answer became final.
    async fn run_out(fault: Fault) -> (usize, Option<u32>) {
        let mut retries = Retries::new(fault);
        for second in 0..120 {
            match retries.next(Duration::ZERO) {
                Next::GiveUp => return (retries.count(), Some(second)),
                Next::Retry => retries.note_retry(),
                Next::Wait => {}
            }
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        (retries.count(), None)
    }

    #[tokio::test(start_paused = true)]
    async fn a_password_is_sent_seldom_and_a_late_repository_is_waited_for() {
        assert_eq!(run_out(Fault::CredentialsRefused).await, (1, Some(4)));
        assert_eq!(run_out(Fault::ProbablyCredentials).await, (2, Some(31)));
        assert_eq!(run_out(Fault::NoSuchBranchOrTag).await, (3, Some(13)));
        assert_eq!(run_out(Fault::Unavailable).await, (15, None));
    }
}
