//! The address that Helm talks to. It passes each request on to Rancher's proxy, and repeats it through an outage.
//!
//! Helm itself gives up at the first error, and takes an ingress's 404 for "this object does not exist". It also never
//! gets Rancher's token this way. Its address has a key instead, which works only while this run lasts.

use std::collections::HashSet;
use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use uuid::Uuid;

use crate::kube::guard::{HOOK_CLAIM_ADVICE, is_bound, is_scratch};
use crate::object::{CLAIM, ObjectRef};
use crate::rancher::forward::Chunks;
use crate::rancher::{ApiError, Client, ErrorKind, Optional};
use crate::shared::lock;
use crate::wait::Pace;

/// A write without a reply may still be on its way. Helm's writes of its record are not conditional, so one that arrives
/// after the next would undo that.
const TIME_TO_ARRIVE: Duration = Duration::from_secs(3);

pub struct Gateway {
    client: Client,
    cluster: String,
    keeps_claims: bool,
    /// The claims that this run of Helm has created. It may delete those again, as it does with a finished hook.
    own_claims: Mutex<HashSet<ObjectRef>>,
    /// The start of every path.
    key: String,
    /// The requests that have met an outage, and have not had a clear answer since.
    unsettled: AtomicUsize,
}

impl Gateway {
    pub fn new(client: Client, cluster: String, keeps_claims: bool) -> Arc<Self> {
        Arc::new(Self {
            client,
            cluster,
            keeps_claims,
            own_claims: Mutex::default(),
            key: format!("/{}", Uuid::new_v4().simple()),
            unsettled: AtomicUsize::new(0),
        })
    }

    /// Serves until the process ends. Returns the address for Helm.
    pub async fn open(self: Arc<Self>) -> io::Result<String> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = format!("http://{}{}", listener.local_addr()?, self.key);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                _ = stream.set_nodelay(true);
                let gateway = self.clone();
                let service = service_fn(move |request| {
                    let gateway = gateway.clone();
                    async move {
                        let frames = |chunks: Chunks| chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk)));
                        gateway.answer(request).await.map(|reply| reply.map(|chunks| StreamBody::new(frames(chunks))))
                    }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(address)
    }

    /// Whether a failure of Helm may come from an outage, and not from the release.
    pub fn has_lost_connection(&self) -> bool {
        self.unsettled.load(Ordering::Relaxed) > 0
    }

    /// Helm deletes a hook without looking at its resource policy, even if it is a claim with data.
    async fn pass_on(&self, request: &Request<Bytes>, target: &str) -> Result<Response<Chunks>, ApiError> {
        let api = self.client.cluster(&self.cluster);
        let Some(claim) = claim_in(target, request.body()).filter(|_| self.keeps_claims) else {
            return api.forward(request, target).await;
        };
        if request.method() == Method::DELETE && !lock(&self.own_claims).contains(&claim) {
            let live = api.find(&claim, "").await.none_on(&[ErrorKind::Forbidden])?;
            // A claim that cannot be read counts as data.
            if live.is_none_or(|live| live.is_some_and(|live| is_bound(&live) && !is_scratch(&live))) {
                return Ok(refused_deletion(&claim));
            }
        }
        let reply = api.forward(request, target).await?;
        if reply.status() == StatusCode::CREATED && !target.contains("dryRun") {
            lock(&self.own_claims).insert(claim);
        }
        Ok(reply)
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Chunks>, hyper::Error> {
        let whole = request.uri().to_string();
        let Some(target) = whole.strip_prefix(&self.key).filter(|rest| rest.starts_with('/')) else {
            return Ok(refusal(StatusCode::FORBIDDEN, String::new()));
        };
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await?.to_bytes());
        let mut pace = Pace::default();
        let (mut has_failed, mut may_have_acted) = (false, false);
        loop {
            let error = match self.pass_on(&request, target).await {
                Ok(reply) => {
                    // After a write that may have acted, a refusal may be only because it did.
                    let is_settled = has_failed && (reply.status().is_success() || !may_have_acted);
                    self.unsettled.fetch_sub(usize::from(is_settled), Ordering::Relaxed);
                    return Ok(reply);
                }
                Err(error) if matches!(error.kind, ErrorKind::UntrustedCertificate | ErrorKind::Rejected) => {
                    return Ok(refusal(StatusCode::BAD_GATEWAY, error.message));
                }
                Err(error) => error,
            };
            self.unsettled.fetch_add(usize::from(!std::mem::replace(&mut has_failed, true)), Ordering::Relaxed);
            let is_unclear = !request.method().is_safe() && error.may_have_acted();
            may_have_acted |= is_unclear;
            tokio::time::sleep(if is_unclear { TIME_TO_ARRIVE } else { pace.next(TIME_TO_ARRIVE) }).await;
        }
    }
}

/// The claim that a request is about. A create has its name in the body.
fn claim_in(target: &str, body: &[u8]) -> Option<ObjectRef> {
    let parts: Vec<_> = target.split('?').next()?.split('/').collect();
    let ["", "api", "v1", "namespaces", namespace, "persistentvolumeclaims", rest @ ..] = &parts[..] else {
        return None;
    };
    let name = match rest {
        [name] => (*name).to_owned(),
        [] => serde_json::from_slice::<Value>(body).ok()?["metadata"]["name"].as_str()?.to_owned(),
        _ => return None,
    };
    Some(ObjectRef::new("v1", CLAIM, namespace, &name))
}

fn refused_deletion(claim: &ObjectRef) -> Response<Chunks> {
    let message = format!("{claim} has data, so the provider does not let Helm delete it. {HOOK_CLAIM_ADVICE}");
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 403, "message": message});
    let mut reply = refusal(StatusCode::FORBIDDEN, status.to_string());
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

fn refusal(status: StatusCode, why: String) -> Response<Chunks> {
    let mut reply = Response::new(stream::iter([Bytes::from(why)]).boxed());
    *reply.status_mut() = status;
    reply
}
