//! Rancher's replies, in each of its shapes.

use hyper::StatusCode;
use serde_json::{Value, json};

use super::call::{Api, Call};
use crate::kube::client::ApiError;
use crate::net::{Response, response, with_header};

pub(super) const BODY_TOO_LARGE: &str = "http: request body too large";

/// An error that Norman or Steve reports.
pub(super) struct Failure {
    status: u16,
    code: String,
    message: String,
}

impl Failure {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.into(), message: message.into() }
    }

    /// What nearly every error inside a link or an action becomes.
    pub fn server(error: impl std::fmt::Display) -> Self {
        Self::new(500, "ServerError", format!("{error:#}"))
    }

    pub fn not_found(resource: &str, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{resource} \"{name}\" not found"))
    }

    pub fn method(call: &Call) -> Self {
        Self::new(403, "PermissionDenied", format!("Method {} not supported", call.method()))
    }

    pub fn norman(self) -> Response {
        let Self { status, code, message } = self;
        json(status, &json!({"baseType": "error", "type": "error", "status": status, "code": code, "message": message}))
    }

    /// Steve writes the key `type` twice.
    pub fn steve(self) -> Response {
        let (status, code, message) = (self.status, json!(self.code), json!(self.message));
        let body = format!(
            r#"{{"type":"error","links":{{}},"code":{code},"message":{message},"status":{status},"type":"error"}}"#
        );
        response(status, "application/json", body + "\n")
    }

    /// The raw API's router.
    pub fn router(self) -> Response {
        let code = json!({"Code": self.code, "Status": self.status});
        text(
            self.status,
            json!({"Code": code, "Message": self.message, "Cause": null, "FieldName": ""}).to_string() + "\n",
        )
    }

    pub fn kubernetes(self) -> Response {
        let status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "reason": self.code, "message": self.message, "code": self.status,
        });
        json(self.status, &status)
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self { status: error.code, code: error.reason, message: error.message }
    }
}

pub(super) fn json(status: u16, body: &Value) -> Response {
    response(status, "application/json", body.to_string())
}

pub(super) fn text(status: u16, body: impl Into<String>) -> Response {
    response(status, "text/plain; charset=utf-8", body.into())
}

pub(super) fn empty(status: u16) -> Response {
    response(status, "", "")
}

pub(super) fn redirect(location: &str) -> Response {
    let body = format!("<a href=\"{location}\">Temporary Redirect</a>.\n\n");
    with_header(response(307, "text/html; charset=utf-8", body), "location", location)
}

pub(super) fn collection(resource_type: &str, data: Vec<Value>) -> Response {
    json(200, &json!({"type": "collection", "resourceType": resource_type, "data": data}))
}

pub(super) fn unauthenticated() -> Response {
    json(401, &json!({"type": "error", "status": "401", "message": "Unauthorized 401: must authenticate"}))
}

pub(super) fn page_not_found() -> Response {
    text(404, "404 page not found\n")
}

pub(super) fn cluster_forbidden(id: &str, user: &str) -> String {
    format!(
        "clusters.management.cattle.io \"{id}\" is forbidden: User \"{user}\" cannot get resource \"clusters\" \
         in API group \"management.cattle.io\" at the cluster scope"
    )
}

pub(super) fn agent_disconnected(call: &Call) -> Response {
    if call.api() == Api::Raw {
        return text(500, "error trying to reach service: cluster agent disconnected");
    }
    text(500, format!("lost connection to cluster: failed to find Session for client stv-cluster-{}", call.cluster()))
}

pub(super) fn ingress_page(status: u16) -> Response {
    let reason = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason()).unwrap_or_default();
    let page = format!(
        "<html>\r\n<head><title>{status} {reason}</title></head>\r\n<body>\r\n\
         <center><h1>{status} {reason}</h1></center>\r\n<hr><center>nginx</center>\r\n</body>\r\n</html>\r\n"
    );
    response(status, "text/html", page)
}
