//! Scripted faults, and the rules that choose the requests they hit.

use std::time::{Duration, Instant};

/// What happens to a request instead of a plain answer. Unless stated, the request is not processed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection is reset.
    Reset,
    /// No answer comes until the client leaves.
    Hang,
    /// Processed; the connection ends half way through the body.
    CutBody,
    /// Processed; then the connection is reset.
    LoseReply,
    /// The connection is reset at once, and the request is processed after the delay.
    LoseRequestInFlight(Duration),
    /// Processed and answered after the delay.
    Delay(Duration),
    /// An ingress answers with this status and an HTML page.
    IngressHtml(u16),
    /// 429.
    TooManyRequests {
        /// The `Retry-After` header, in seconds.
        retry_after: u64,
    },
    /// 500 in Steve's shape.
    ServerError,
    /// The 500 that the addressed API gives without an agent.
    AgentDisconnected,
    /// 404 with no body, as from a Steve that lacks the schema.
    EmptyNotFound,
    /// 403 in the shape of the addressed API.
    Forbidden,
    /// 500 `failed to find chartName`.
    ChartNotServed,
    /// 307 to this location.
    Redirect(String),
    /// Processed; a streamed reply is cut soon after it starts. Other replies are unharmed.
    DropWatch,
    /// Processed; a watch sends its first event, and then stays open and silent. Other replies are unharmed.
    StallWatch,
    /// Any other answer.
    Reply {
        /// The HTTP status.
        status: u16,
        /// The `Content-Type`; empty for none.
        content_type: String,
        /// The body.
        body: String,
    },
}

/// Why an operation's pod does not run Helm. [`Controls::start_stuck_pods`](crate::Controls::start_stuck_pods) ends the
/// first two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodFault {
    /// It is never scheduled.
    Unschedulable,
    /// It stays in `ImagePullBackOff`. From Rancher 2.9 that shows only on its init container.
    ImagePull,
    /// Its init container fails, so its other containers never start. Rancher 2.6 has none, and runs Helm.
    InitFails,
    /// It fails with `Timeout waiting for kubernetes`.
    NeverReachesHelm,
}

/// A request that reached the server.
#[derive(Clone, Debug)]
pub struct Request {
    /// When it arrived.
    pub at: Instant,
    /// The HTTP method.
    pub method: String,
    /// The path and query, as sent.
    pub target: String,
    /// The status of the answer; `None` while, or if, none is sent.
    pub status: Option<u16>,
    /// The request's body.
    pub body: String,
    /// The `Authorization` header; empty if absent.
    pub authorization: String,
    /// The `User-Agent` header; empty if absent.
    pub user_agent: String,
    /// The number of the connection that carried it.
    pub connection: u64,
    /// The fault that hit it.
    pub fault: Option<Fault>,
}

impl Request {
    /// Whether it has this method (`"*"` for any) and its target contains `fragment`.
    pub fn is(&self, method: &str, fragment: &str) -> bool {
        (method == "*" || method == self.method) && self.target.contains(fragment)
    }
}

/// Plays a fault on matching requests.
#[derive(Clone, Debug)]
#[must_use]
pub struct Rule {
    method: String,
    fragment: String,
    skip: usize,
    times: Option<usize>,
    duration: Option<Duration>,
    fault: Fault,
}

impl Rule {
    /// Matches as [`Request::is`] does.
    pub fn on(method: &str, fragment: &str) -> Self {
        Self {
            method: method.into(),
            fragment: fragment.into(),
            skip: 0,
            times: None,
            duration: None,
            fault: Fault::Reset,
        }
    }

    /// Lets the first `count` matches pass.
    pub fn skip(self, count: usize) -> Self {
        Self { skip: count, ..self }
    }

    /// Hits `count` requests. The default is one, or all of them under [`Rule::for_duration`].
    pub fn times(self, count: usize) -> Self {
        Self { times: Some(count), ..self }
    }

    /// Hits requests for this long, counted from the first hit.
    pub fn for_duration(self, duration: Duration) -> Self {
        Self { duration: Some(duration), ..self }
    }

    /// Sets the fault.
    pub fn then(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }

    pub(crate) fn into_hook(mut self) -> Hook {
        let mut left = self.times.unwrap_or(if self.duration.is_some() { usize::MAX } else { 1 });
        let mut first_hit = None;
        Box::new(move |request| {
            if left == 0 || !request.is(&self.method, &self.fragment) {
                return None;
            }
            if self.skip > 0 {
                self.skip -= 1;
                return None;
            }
            left -= 1;
            let active_for = request.at.saturating_duration_since(*first_hit.get_or_insert(request.at));
            self.duration.is_none_or(|limit| active_for < limit).then(|| self.fault.clone())
        })
    }
}

pub(crate) type Hook = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

/// Rules and hooks in the order they were added. The first to give a fault ends the search.
#[derive(Default)]
pub(crate) struct Faults(pub Vec<Hook>);

impl Faults {
    pub fn choose(&mut self, request: &Request) -> Option<Fault> {
        self.0.iter_mut().find_map(|hook| hook(request))
    }
}
