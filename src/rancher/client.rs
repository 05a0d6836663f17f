//! Sending one request and reading its reply, within limits.

use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{Stream, TryStreamExt};
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Method, Response, redirect};
use rustls::pki_types::CertificateDer;
use serde::Serialize;
use serde::de::DeserializeOwned;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;
use url::Url;

use super::{ApiError, ErrorKind, reply};
use crate::shared::{PerType, lock};

/// After decompression.
const MAX_REPLY_BYTES: usize = 32 << 20;
/// An index is parsed as it arrives and never held whole.
const MAX_INDEX_BYTES: usize = 256 << 20;

/// How to reach a server.
#[derive(Clone)]
pub struct Connection {
    pub url: Url,
    pub token: String,
    pub authorities: Vec<CertificateDer<'static>>,
    pub insecure: bool,
    pub user_agent: String,
    /// The provider's `timeout`, which scales how long a request may be silent.
    pub timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the token or TF_APPEND_USER_AGENT holds characters that cannot be sent in a header")]
    Header,
    #[error("cannot load certificate authorities ({0}); install the system's or set `ca_certs`")]
    Tls(#[from] rustls::Error),
    #[error("cannot set up HTTP: {0}")]
    Http(#[from] reqwest::Error),
}

pub struct Client {
    connection: Connection,
    pooled: reqwest::Client,
    /// A pooled connection that has gone stale looks like a lost reply, which is costly for a Helm action.
    unpooled: reqwest::Client,
    /// The server's clock at Rancher's latest reply.
    last_answer: Mutex<Option<(OffsetDateTime, Instant)>>,
    pub(super) shared: PerType,
}

impl Client {
    pub fn new(connection: Connection) -> Result<Self, SetupError> {
        let mut token = HeaderValue::try_from(format!("Bearer {}", connection.token)).or(Err(SetupError::Header))?;
        token.set_sensitive(true);
        let agent = HeaderValue::try_from(&connection.user_agent).or(Err(SetupError::Header))?;
        let headers = HeaderMap::from_iter([(header::AUTHORIZATION, token), (header::USER_AGENT, agent)]);
        let tls = super::trust::config(&connection.authorities, connection.insecure)?;
        let build = |idle_connections| {
            let origin = connection.url.origin();
            // Only redirects that keep the method, and never to another origin: the token goes along.
            let redirects = redirect::Policy::custom(move |attempt| {
                let same = attempt.url().origin() == origin && matches!(attempt.status().as_u16(), 307 | 308);
                if same && attempt.previous().len() < 4 { attempt.follow() } else { attempt.stop() }
            });
            // HTTP/1.1, so that a request that hangs on one cluster holds up no other.
            reqwest::Client::builder()
                .tls_backend_preconfigured(tls.clone())
                .default_headers(headers.clone())
                .redirect(redirects)
                .connect_timeout(connection.timeout.clamp(Duration::from_secs(4), Duration::from_secs(15)))
                .pool_idle_timeout(Duration::from_secs(30))
                .pool_max_idle_per_host(idle_connections)
                .build()
        };
        let (pooled, unpooled) = (build(32)?, build(0)?);
        Ok(Self { connection, pooled, unpooled, last_answer: Mutex::default(), shared: PerType::default() })
    }

    /// For another process that is to reach the server in the same way.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn url(&self) -> &str {
        self.connection.url.as_str().trim_end_matches('/')
    }

    /// The provider's `timeout`.
    pub fn timeout(&self) -> Duration {
        self.connection.timeout
    }

    /// Whether Rancher itself, rather than an ingress, has replied in this run.
    pub fn has_answered(&self) -> bool {
        lock(&self.last_answer).is_some()
    }

    /// The server's clock, up to a second behind and never ahead.
    pub fn now(&self) -> OffsetDateTime {
        lock(&self.last_answer).map_or_else(OffsetDateTime::now_utc, |(date, at)| date.saturating_add(since(at)))
    }

    pub fn cluster<'a>(&'a self, id: &'a str) -> ClusterApi<'a> {
        ClusterApi { client: self, id }
    }

    pub(super) fn http(&self) -> &reqwest::Client {
        &self.pooled
    }

    pub(super) fn get(&self, path: &[&str]) -> Call<'_> {
        let silence = self.timeout().clamp(Duration::from_secs(5), Duration::from_secs(60));
        let call =
            Call { client: self, http: &self.pooled, request: Ok(Draft::new(self.connection.url.clone())), silence };
        call.join(path)
    }
}

fn since(instant: Instant) -> time::Duration {
    instant.elapsed().try_into().unwrap_or_default()
}

/// The APIs of one cluster.
#[derive(Clone, Copy)]
pub struct ClusterApi<'a> {
    pub client: &'a Client,
    pub id: &'a str,
}

impl<'a> ClusterApi<'a> {
    /// Where Rancher's proxy serves the cluster.
    pub fn address(self) -> String {
        let mut url = self.client.connection.url.clone();
        _ = url.path_segments_mut().map(|mut path| _ = path.pop_if_empty().extend(["k8s", "clusters", self.id]));
        url.into()
    }

    /// Rancher's own API in the cluster, the only one with chart links and actions.
    pub(super) fn steve(self, path: &[&str]) -> Call<'a> {
        self.raw(&["v1"]).join(path)
    }

    pub(super) fn raw(self, path: &[&str]) -> Call<'a> {
        self.client.get(&["k8s", "clusters", self.id]).join(path)
    }

    /// Kubernetes' API for `api_version`, which is `v1` or `GROUP/VERSION`.
    pub(super) fn kube(self, api_version: &str, path: &[&str]) -> Call<'a> {
        match api_version.split_once('/') {
            Some((group, version)) => self.raw(&["apis", group, version]).join(path),
            None => self.raw(&["api", api_version]).join(path),
        }
    }
}

#[derive(Clone)]
struct Draft {
    method: Method,
    url: Url,
    accept: &'static str,
    content_type: &'static str,
    body: Option<Vec<u8>>,
}

impl Draft {
    fn new(url: Url) -> Self {
        Self { method: Method::GET, url, accept: "application/json", content_type: "application/json", body: None }
    }
}

/// A request being put together. URLs are always built here; links in replies are never followed.
#[derive(Clone)]
pub(super) struct Call<'a> {
    client: &'a Client,
    http: &'a reqwest::Client,
    request: Result<Draft, ApiError>,
    silence: Duration,
}

impl<'a> Call<'a> {
    fn edit(mut self, change: impl FnOnce(&mut Draft) -> Result<(), String>) -> Self {
        self.request = self.request.and_then(|mut draft| {
            change(&mut draft).map(|()| draft).map_err(|message| ApiError::new(ErrorKind::Rejected, message))
        });
        self
    }

    fn join(self, path: &[&str]) -> Self {
        self.edit(|draft| {
            if let Some(name) = path.iter().find(|name| matches!(**name, "" | "." | "..")) {
                return Err(format!("{name:?} cannot be a name"));
            }
            draft.url.path_segments_mut().map_err(|()| "`api_url` cannot have a path")?.pop_if_empty().extend(path);
            Ok(())
        })
    }

    pub fn with_trailing_slash(self) -> Self {
        self.edit(|draft| {
            draft.url.set_path(&format!("{}/", draft.url.path()));
            Ok(())
        })
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        if let Ok(draft) = &mut self.request {
            draft.url.query_pairs_mut().append_pair(name, value);
        }
        self
    }

    /// Asks Kubernetes to leave out all but the metadata of a list's items.
    pub fn metadata_only(mut self) -> Self {
        if let Ok(draft) = &mut self.request {
            draft.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
        }
        self
    }

    /// Makes this a write. A `PATCH` is a JSON merge patch.
    pub fn write(self, method: Method, body: &impl Serialize) -> Self {
        self.edit(|draft| {
            if method == Method::PATCH {
                draft.content_type = "application/merge-patch+json";
            }
            draft.method = method;
            draft.body = Some(serde_json::to_vec(body).map_err(|error| error.to_string())?);
            Ok(())
        })
    }

    /// Makes this a server-side apply.
    pub fn apply(self, object: &impl Serialize) -> Self {
        self.write(Method::PATCH, object).edit(|draft| {
            draft.content_type = "application/apply-patch+yaml";
            Ok(())
        })
    }

    /// Makes this a write in Kubernetes' binary format.
    pub fn write_protobuf(self, method: Method, body: Vec<u8>) -> Self {
        self.edit(|draft| {
            draft.method = method;
            draft.content_type = "application/vnd.kubernetes.protobuf";
            draft.body = Some(body);
            Ok(())
        })
    }

    /// Makes this a Helm action, which blocks while Rancher fetches the chart and makes a pod.
    pub fn action(mut self, name: &str, body: &impl Serialize) -> Self {
        self.http = &self.client.unpooled;
        self.silence = self.client.timeout().clamp(Duration::from_secs(15), Duration::from_secs(120));
        self.query("action", name).write(Method::POST, body)
    }

    /// Sends the request, and returns a successful reply with its body unread.
    pub fn send(self) -> BoxFuture<'a, Result<Body, ApiError>> {
        // Boxed, so that the compiler need not look into the HTTP client for each caller.
        Box::pin(self.exchange())
    }

    async fn exchange(self) -> Result<Body, ApiError> {
        let Draft { method, url, accept, content_type, body } = self.request?;
        let line = format!("{method} {}", &url[url::Position::BeforePath..]);
        let mut request = self.http.request(method, url).header(header::ACCEPT, accept);
        if let Some(body) = body {
            request = request.header(header::CONTENT_TYPE, content_type).body(body);
        }
        let sent = patiently(self.silence, request.send()).await;
        let response = sent.inspect_err(|error| log::debug!("{line}: {error}"))?;
        let (status, headers) = (response.status(), response.headers());
        log::debug!("{line}: {}", status.as_u16());

        let text = |name: &str| headers.get(name)?.to_str().ok();
        let date = |name| OffsetDateTime::parse(text(name)?, &Rfc2822).ok();
        let accepted = is_accepted(headers);
        let now = date("date").unwrap_or_else(OffsetDateTime::now_utc);
        if status.is_success() || accepted.is_some() {
            *lock(&self.client.last_answer) = Some((now, Instant::now()));
        }
        if status.is_redirection() {
            let target = text("location").and_then(|to| response.url().join(to).ok());
            let target = target.map_or_else(String::new, |to| format!(" to {}", to.origin().ascii_serialization()));
            let advice = "The token is not sent after it; set `api_url` to the address that Rancher answers on";
            return Err(ApiError::new(ErrorKind::Rejected, format!("the server sent a redirect{target}. {advice}")));
        }
        let seconds = text("retry-after").and_then(|seconds| seconds.trim().parse::<u32>().ok());
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        let retry_after = retry_after.or_else(|| (date("retry-after")? - now).try_into().ok());
        let body = Body { response, silence: self.silence };
        if status.is_success() {
            return Ok(body);
        }
        Err(ApiError { retry_after, ..reply::classify(&line, status.as_u16(), accepted, &body.bytes().await?) })
    }

    /// For a reply whose body does not matter.
    pub async fn done(self) -> Result<(), ApiError> {
        self.send().await?.bytes().await.map(drop)
    }

    pub async fn bytes(self) -> Result<Vec<u8>, ApiError> {
        self.send().await?.bytes().await
    }

    pub async fn text(self) -> Result<String, ApiError> {
        Ok(String::from_utf8_lossy(&self.send().await?.bytes().await?).into_owned())
    }

    pub async fn json<T: DeserializeOwned>(self) -> Result<T, ApiError> {
        self.send().await?.json().await
    }

    /// Parses a large reply as it arrives.
    pub async fn streamed_json<T: DeserializeOwned + Send + 'static>(self) -> Result<T, ApiError> {
        let chunks = Box::pin(self.send().await?.chunks(MAX_INDEX_BYTES).map_err(io::Error::other));
        let reader = tokio_util::io::SyncIoBridge::new(tokio_util::io::StreamReader::new(chunks));
        let parse = move || serde_json::from_reader(io::BufReader::new(reader)).map_err(unreadable);
        tokio::task::spawn_blocking(parse)
            .await
            .map_err(|error| ApiError::new(ErrorKind::Rejected, error.to_string()))?
    }
}

/// Parse errors can quote the reply, so only the place is kept.
fn unreadable(error: serde_json::Error) -> ApiError {
    let place = format!("line {}, column {}", error.line(), error.column());
    match error.classify() {
        serde_json::error::Category::Io => io::Error::from(error)
            .downcast()
            .unwrap_or_else(|error| ApiError::new(ErrorKind::ReplyLost, format!("the connection broke: {error}"))),
        serde_json::error::Category::Eof => ApiError::new(ErrorKind::ReplyLost, "the reply was incomplete"),
        _ => ApiError::new(ErrorKind::Garbled, format!("the reply is not what Rancher sends ({place})")),
    }
}

/// Whether Rancher has accepted the token. `None` if something else has replied.
pub(super) fn is_accepted(headers: &HeaderMap) -> Option<bool> {
    headers.get_all("x-api-cattle-auth").iter().map(|verdict| verdict == "true").reduce(|a, b| a || b)
}

pub(super) async fn patiently<T>(
    silence: Duration,
    work: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(silence, work).await {
        Ok(result) => result.map_err(|error| reply::transport(&error.without_url())),
        Err(_) => Err(ApiError::new(ErrorKind::ReplyLost, format!("no reply for {}s", silence.as_secs()))),
    }
}

pub(super) struct Body {
    pub response: Response,
    silence: Duration,
}

impl Body {
    pub fn of(response: Response, silence: Duration) -> Self {
        Self { response, silence }
    }
    pub async fn json<T: DeserializeOwned>(self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.bytes().await?).map_err(unreadable)
    }

    /// The texts of Kubernetes' `Warning` headers, which have the form `299 - "TEXT"`.
    pub fn warnings(&self) -> Vec<String> {
        let headers = self.response.headers().get_all(header::WARNING).into_iter();
        let quoted = headers.filter_map(|header| header.as_bytes().strip_prefix(b"299 - "));
        quoted.filter_map(|text| serde_json::from_slice(text).ok()).collect()
    }
    fn chunks(self, limit: usize) -> impl Stream<Item = Result<bytes::Bytes, ApiError>> {
        futures::stream::try_unfold((self, 0), move |(mut body, read)| async move {
            let Some(chunk) = patiently(body.silence, body.response.chunk()).await? else { return Ok(None) };
            let read = read + chunk.len();
            if read > limit {
                let message = format!("the reply is larger than the limit of {} MiB", limit >> 20);
                return Err(ApiError::new(ErrorKind::Rejected, message));
            }
            Ok(Some((chunk, (body, read))))
        })
    }

    pub fn bytes(self) -> BoxFuture<'static, Result<Vec<u8>, ApiError>> {
        let append = |mut all: Vec<u8>, chunk: bytes::Bytes| {
            all.extend_from_slice(&chunk);
            std::future::ready(Ok(all))
        };
        Box::pin(self.chunks(MAX_REPLY_BYTES).try_fold(Vec::new(), append))
    }
}
