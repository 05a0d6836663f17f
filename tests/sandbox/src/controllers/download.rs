//! Downloads a repository's index. Hosts other than loopback are never dialled.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use url::Url;

use super::index::{Index, Source};
use super::oci;
use crate::kube::text;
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
        let bundle = BASE64_STANDARD.decode(text(repo, "/spec/caBundle"))?;
        ensure!(bundle.first().is_none_or(|&tag| tag == 0x30), "x509: malformed certificate");
        let (namespace, name) = (text(repo, "/spec/clientSecret/namespace"), text(repo, "/spec/clientSecret/name"));
        let mut authorization = None;
        if !name.is_empty() {
            let secret = world.kube.get(&format!("/api/v1/namespaces/{namespace}/secrets/{name}")).await?;
            let field = |pointer| anyhow::Ok(String::from_utf8(BASE64_STANDARD.decode(text(&secret, pointer))?)?);
            if secret["type"] == "kubernetes.io/basic-auth" {
                authorization = Some(net::basic_auth(&field("/data/username")?, &field("/data/password")?));
            }
        }
        Ok(Self { http: world.http.clone(), authorization })
    }

    /// The status and the body.
    pub async fn get(&self, url: &Url) -> Result<(reqwest::StatusCode, Vec<u8>)> {
        check_loopback(url).with_context(|| format!("Get \"{url}\""))?;
        let mut request = self.http.get(url.clone()).header("accept", OCI_ACCEPT);
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let reply = request.send().await.map_err(|error| match url.scheme() {
            "https" if !format!("{error:?}").contains("ConnectionRefused") => {
                anyhow!("Get \"{url}\": http: server gave HTTP response to HTTPS client")
            }
            _ => anyhow!("Get \"{url}\": dial tcp {}: connect: connection refused", url.authority()),
        })?;
        Ok((reply.status(), reply.bytes().await?.into()))
    }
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

pub(super) async fn download(world: &World, repo: &Value) -> Result<Index> {
    let remote = Remote::of(world, repo).await?;
    if !text(repo, "/spec/gitRepo").is_empty() {
        return clone(world, &remote, repo).await;
    }
    if is_oci(world.version, repo) {
        return oci::index(&remote, repo).await;
    }
    let base = Url::parse(&format!("{}/", text(repo, "/spec/url").trim_end_matches('/')))?;
    let url = base.join("index.yaml")?;
    // Rancher does not look at the status.
    let (_, bytes) = remote.get(&url).await?;
    tokio::task::spawn_blocking(move || Index::parse(&bytes, url.as_str(), Source::Http(base))).await?
}

async fn clone(world: &World, remote: &Remote, repo: &Value) -> Result<Index> {
    let url = Url::parse(text(repo, "/spec/gitRepo"))?;
    check_loopback(&url)
        .with_context(|| format!("git clone error: exit status 128, detail: unable to access '{url}'"))?;
    let checkout = tempfile::tempdir_in(&world.dir)?;
    let mut args = vec!["clone".to_owned(), "--quiet".into(), "--config=http.followRedirects=false".into()];
    args.extend(remote.authorization.iter().map(|value| format!("--config=http.extraHeader=Authorization: {value}")));
    args.extend(repo["spec"]["gitBranch"].as_str().filter(|it| !it.is_empty()).map(|it| format!("--branch={it}")));
    args.extend([url.to_string(), ".".into()]);
    git(checkout.path(), &args).await?;
    let commit = git(checkout.path(), &["rev-parse".into(), "HEAD".into()]).await?;
    let bytes = std::fs::read(checkout.path().join("index.yaml"))?;
    Index::parse(&bytes, url.as_str(), Source::Git { checkout, commit })
}

async fn git(dir: &Path, args: &[String]) -> Result<String> {
    let mut command = tokio::process::Command::from(crate::repos::git_command(dir));
    let output = command.args(args).stdin(Stdio::null()).kill_on_drop(true).output().await.context("cannot run git")?;
    if !output.status.success() {
        bail!("git {} error: exit status 128, detail: {}", args[0], String::from_utf8_lossy(&output.stderr));
    }
    Ok(String::from_utf8(output.stdout)?.trim().into())
}
