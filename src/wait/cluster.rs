//! What the resources of one cluster share within a run.

use std::sync::atomic::AtomicBool;

use tokio::sync::OnceCell;

use super::health::ClusterHealth;
use crate::rancher::management::{ClusterInfo, Projects, Settings};

/// What an install needs to know about its cluster.
#[derive(Clone, Debug)]
pub struct Facts {
    pub cluster: ClusterInfo,
    pub projects: Projects,
    pub settings: Settings,
    /// The cluster's own registry or else the server's; `None` where the token can read neither.
    pub registry: Option<String>,
}

pub struct Cluster {
    pub id: String,
    pub health: ClusterHealth,
    pub facts: OnceCell<Facts>,
    /// Stands in for `facts` while Rancher refuses its settings to the token.
    pub facts_without_settings: OnceCell<Facts>,
    /// A plan's check got no prompt answer, so the later ones are skipped.
    pub too_slow_for_plans: AtomicBool,
}

impl Cluster {
    pub fn new(id: &str, health: ClusterHealth) -> Self {
        Self {
            id: id.to_owned(),
            health,
            facts: OnceCell::new(),
            facts_without_settings: OnceCell::new(),
            too_slow_for_plans: AtomicBool::new(false),
        }
    }
}
