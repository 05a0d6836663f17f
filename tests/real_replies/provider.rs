//! The recordings through the provider's classifier, log reader and chart types.

use rancherapps::helm::chart::Chart;
use rancherapps::helm::index::Index;
use rancherapps::helm::log::{self, Ending, MissingPrerequisite};
use rancherapps::{ErrorKind, classify};

use crate::recording::{self, Recording};

#[test]
fn every_error_is_classified() {
    let expected = |case: &str| match case {
        _ if case.starts_with("bad-token") => ErrorKind::TokenRefused,
        "absent-raw" | "absent-steve" | "action-absent-repo" | "uninstall-absent" | "no-chart-name" => {
            ErrorKind::NotFound
        }
        "unknown-cluster-norman" => ErrorKind::NotFound,
        "unknown-cluster-raw" => ErrorKind::UnknownCluster,
        // Steve says the same of a cluster that does not exist and of one whose agent is away.
        "unknown-cluster-steve" => ErrorKind::AgentDown,
        "unknown-type-raw" => ErrorKind::NoRoute,
        "unknown-type-steve" => ErrorKind::NoSchema,
        "action-no-chart" | "archive-missing" | "no-chart" | "no-index" | "no-version" => ErrorKind::NotStarted,
        "already-exists-steve" => ErrorKind::Conflict,
        "rollback" => ErrorKind::Forbidden,
        "body-too-large" | "latest" | "steve-patch" | "timeout-number" | "unescaped-plus" => ErrorKind::Rejected,
        // `EOF` is also what a broken connection leaves, and a log's absence is judged by its reader.
        "no-body" | "log-pod-deleted" => ErrorKind::ServerError,
        _ => panic!("error-{case} has no expected kind"),
    };
    let mut misread = Vec::new();
    for name in recording::names("error-") {
        let Recording { request, reply } = recording::load(&name);
        let accepted = reply.headers.get("x-api-cattle-auth").map(|value| value == "true");
        let error = classify(&request.path, reply.status, accepted, reply.body_text.as_bytes());
        if error.kind != expected(name.trim_start_matches("error-")) {
            misread.push(format!("{name} is taken for {:?}", error.kind));
        }
    }
    assert_eq!(misread, [""; 0]);
}

#[test]
fn every_log_shows_how_helm_ended_and_why() {
    for name in recording::names("log-") {
        let text = recording::load(&name).reply.body_text;
        let cause = match name.trim_start_matches("log-") {
            "still-empty" => {
                assert_eq!(log::ending(&text), Ending::Open);
                continue;
            }
            case if case.contains("succeeded") => {
                assert_eq!(log::ending(&text), Ending::Succeeded, "{name}");
                continue;
            }
            "apply-conflict" => ".spec.replicas",
            "force-with-server-side" => "cannot use server-side apply and force replace together",
            "foreign-object" => "cannot be imported into the current release",
            "hook-failed" => "Job Failed",
            "hook-failed-with-output" => "migration failed",
            "hook-timeout" => "Job in progress\ncontext deadline exceeded",
            "name-in-use" => "still in use",
            "oci-older-tag-no-crds" => "Required CRDs are missing",
            "slow-hook-then-wait-timeout" | "wait-timeout" => "Available: 0/1\ncontext deadline exceeded",
            "template-error" => "the template says no",
            "unknown-kind" => "no matches for kind \"Widget\"",
            _ => panic!("{name} has no expected cause"),
        };
        assert_eq!(log::ending(&text), Ending::Failed, "{name}");
        let widgets = MissingPrerequisite::Kinds(vec![("example.com/v1".into(), "Widget".into())]);
        assert_eq!(log::missing_prerequisite(&text), (name == "log-unknown-kind").then_some(widgets), "{name}");
        let shown = log::tail(&text);
        assert!(shown.contains(cause), "{name}: {shown}");
        assert!(!shown.contains("--namespace=") && !shown.contains("deprecated"), "{name}: {shown}");
    }
}

#[test]
fn every_index_and_chart_is_read() {
    for name in recording::names("link-index-") {
        let body = recording::load(&name).reply.body;
        let index: Index = serde_json::from_value(body.clone()).unwrap_or_else(|error| panic!("{name}: {error}"));
        for (chart, entries) in body["entries"].as_object().unwrap() {
            let recorded: Vec<_> =
                entries.as_array().unwrap().iter().map(|it| it["version"].as_str().unwrap()).collect();
            assert_eq!(index.versions(chart).iter().map(|it| &it.version).collect::<Vec<_>>(), recorded, "{name}");
        }
    }
    let chart = |name: &str| -> Chart {
        serde_json::from_value(recording::load(name).reply.body["chart"].take())
            .unwrap_or_else(|error| panic!("{name}: {error}"))
    };
    assert_eq!(chart("link-info").version, "1.0.0");
    assert_eq!(chart("link-info-oci-older-tag").crd_charts()[0].chart, "rancher-cis-benchmark-crd");
    assert_eq!(chart("link-info-untyped").app_version, "1.16");
    assert_eq!(chart("link-info-untyped-annotation").catalog_annotation("hidden"), Some("true"));
}
