//! Downloads a repository's index. Hosts other than loopback are never dialled.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use url::Url;

use super::index::{Index, Source};
use crate::kube::{name, text};
use crate::world::World;
use crate::{Version, net};

const OCI_ACCEPT: &str = "application/vnd.oci.image.manifest.v1+json, */*";

/// A repository's server, with the credentials for it.
pub(super) struct Remote {
    http: reqwest::Client,
    authorization: Option<String>,
}

impl Remote {
    /// Fails with an `ApiError` if the repository's Secret is missing.
    pub async fn of(world: &World, repo: &Value) -> Result<Self> {
        let (namespace, name) = (text(repo, "/spec/clientSecret/namespace"), text(repo, "/spec/clientSecret/name"));
        let mut authorization = None;
        if !name.is_empty() {
            let secret = world.kube.get(&format!("/api/v1/namespaces/{namespace}/secrets/{name}")).await?;
            let field = |pointer| anyhow::Ok(String::from_utf8(BASE64_STANDARD.decode(text(&secret, pointer))?)?);
            if secret["type"] == "kubernetes.io/basic-auth" {
                authorization = Some(net::basic_auth(&field("/data/username")?, &field("/data/password")?));
            }
        }
        Ok(Self { http: client(world, repo)?, authorization })
    }

    /// Clones the git repository at `url` into `dir`, at a branch, a tag or a commit.
    pub async fn check_out(&self, url: &str, reference: &str, dir: &Path) -> Result<()> {
        check_loopback(&Url::parse(url)?)?;
        let git = Git { dir, authorization: self.authorization.as_deref() };
        git.run(&["clone", "--", url, "."]).await?;
        git.run(&["checkout", reference, "--"]).await.map(drop)
    }

    /// The status and the body.
    pub async fn get(&self, url: &Url) -> Result<(reqwest::StatusCode, Vec<u8>)> {
        check_loopback(url).with_context(|| format!("Get \"{url}\""))?;
        let mut request = self.http.get(url.clone()).header("accept", OCI_ACCEPT);
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let reply = request.send().await.map_err(|error| match url.scheme() {
            "https" if format!("{error:?}").contains("InvalidCertificate") => {
                anyhow!(
                    "Get \"{url}\": tls: failed to verify certificate: x509: certificate signed by unknown authority"
                )
            }
            "https" if !format!("{error:?}").contains("ConnectionRefused") => {
                anyhow!("Get \"{url}\": http: server gave HTTP response to HTTPS client")
            }
            _ => anyhow!("Get \"{url}\": dial tcp {}: connect: connection refused", url.authority()),
        })?;
        Ok((reply.status(), reply.bytes().await?.into()))
    }
}

/// A client that trusts what the repository's spec says to trust.
fn client(world: &World, repo: &Value) -> Result<reqwest::Client> {
    let bundle = BASE64_STANDARD.decode(text(repo, "/spec/caBundle"))?;
    let builder = if repo["spec"]["insecureSkipTLSVerify"] == true {
        net::repository_client().tls_danger_accept_invalid_certs(true)
    } else if let Some(&tag) = bundle.first() {
        // The bundle must be one certificate in DER, which starts with a SEQUENCE.
        ensure!(tag == 0x30, "x509: malformed certificate");
        net::repository_client().tls_certs_only([reqwest::Certificate::from_der(&bundle)?])
    } else {
        return Ok(world.http.clone());
    };
    Ok(builder.build()?)
}

fn check_loopback(url: &Url) -> Result<()> {
    ensure!(matches!(url.scheme(), "http" | "https"), "unsupported protocol scheme \"{}\"", url.scheme());
    let host = url.host_str().unwrap_or_default();
    ensure!(matches!(host, "127.0.0.1" | "localhost"), "dial tcp: lookup {host}: no such host");
    Ok(())
}

pub(super) fn is_oci(version: Version, repo: &Value) -> bool {
    version >= Version::V2_9 && text(repo, "/spec/url").starts_with("oci://")
}

/// The URL of an HTTP repository, ready to have a relative path joined to it.
pub(super) fn base_url(url: &str) -> Result<Url> {
    Ok(Url::parse(&format!("{}/", url.trim_end_matches('/')))?)
}

pub(super) async fn http_index(remote: &Remote, repo: &Value) -> Result<Index> {
    let url = base_url(text(repo, "/spec/url"))?.join("index.yaml")?;
    // Rancher does not look at the status.
    let (_, bytes) = remote.get(&url).await?;
    tokio::task::spawn_blocking(move || Index::parse(&bytes, url.as_str(), Source::Http)).await?
}

/// The index, and the commit that it is from.
pub(super) async fn git_index(world: &World, remote: &Remote, repo: &Value) -> Result<(Index, String)> {
    let (url, branch) = (text(repo, "/spec/gitRepo"), text(repo, "/spec/gitBranch"));
    let checkout = tempfile::tempdir_in(&world.dir)?;
    let git = Git { dir: checkout.path(), authorization: remote.authorization.as_deref() };
    let download = async |args: &[&str]| {
        check_loopback(&Url::parse(url)?).with_context(|| format!("fatal: unable to access '{url}'"))?;
        git.run(args).await
    };
    // The errors quote the commands that Rancher runs, which fetches into a checkout that it already has.
    let shown_dir = format!("management-state/git-repo/{}", name(repo));
    let failed = |command: String| move |error| anyhow!("{command} error: exit status 128, detail: {error:#}");
    if url == text(repo, "/status/url") {
        git.run(&["init"]).await?;
        let fetched = download(&["fetch", url, "--", if branch.is_empty() { "HEAD" } else { branch }]).await;
        fetched.map_err(failed(format!("git -C {shown_dir} fetch origin -- {branch}")))?;
        git.run(&["reset", "--hard", "FETCH_HEAD"]).await?;
    } else {
        let choice = if branch.is_empty() { "--single-branch".to_owned() } else { format!("--branch={branch}") };
        let cloned = download(&["clone", &choice, "--", url, "."]).await;
        cloned.map_err(failed(format!("head failure: git clone --depth=1 -n {choice} -- {url} {shown_dir}")))?;
    }
    let commit = git.run(&["rev-parse", "HEAD"]).await?;
    let bytes = std::fs::read(checkout.path().join("index.yaml"))?;
    Ok((Index::parse(&bytes, url, Source::Git(checkout))?, commit))
}

struct Git<'a> {
    dir: &'a Path,
    authorization: Option<&'a str>,
}

impl Git<'_> {
    /// Returns standard output, or fails with standard error.
    async fn run(&self, args: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::from(crate::repos::git_command(self.dir));
        command.args(["-c", "http.followRedirects=false"]);
        if let Some(authorization) = self.authorization {
            command.args(["-c", &format!("http.extraHeader=Authorization: {authorization}")]);
        }
        let output =
            command.args(args).stdin(Stdio::null()).kill_on_drop(true).output().await.context("cannot run git")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }
}
