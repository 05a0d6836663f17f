//! A stand-in Rancher for tests.
//!
//! Only Rancher's own layer is simulated. Behind it run a real etcd and kube-apiserver, and real Helm performs the
//! operations. The clusters of one [`Sandbox`], `local` included, share that API server, so names must differ between
//! them; [`Sandbox::add_separate_cluster`] adds one that does not. [`Sandbox::start_with_pods`] gives a cluster in which
//! pods exist. Everything listens and dials on loopback.
//!
//! The API is blocking, and panics with a message where a test could not go on anyway.

#![warn(missing_docs)]

mod chart;
mod constraint;
mod controllers;
mod controls;
mod daemon;
mod duration;
mod faults;
mod kube;
mod kubelet;
mod launch;
mod local_helm;
mod net;
mod pki;
mod providers;
mod release;
mod repos;
mod sandbox;
mod scenery;
mod server;
pub mod tools;
mod truth;
mod version;
mod webhook;
mod workspace;
mod world;

pub use chart::Chart;
pub use controllers::fleet::{Fleet, FleetStep, FleetVersion, Installed};
pub use controls::Controls;
pub use faults::{Fault, PodFault, Request, Rule};
pub use kube::Kube;
pub use local_helm::{LocalHelm, LocalRun};
pub use pki::Certificate;
pub use providers::{as_rancher2, build_provider, checkout};
pub use release::Revision;
pub use repos::{ChartServer, GitRepo, OciRepo, RateLimit, Repo};
pub use sandbox::Sandbox;
pub use server::Token;
pub use truth::{HelmOutput, HelmRun, Outcome};
pub use version::Version;
pub use webhook::Webhook;
pub use workspace::{Child, Cli, Run, Workspace};
pub use world::Agent;

/// The id of the downstream cluster that every sandbox starts with.
pub const CLUSTER: &str = "c-m-sandbox1";
