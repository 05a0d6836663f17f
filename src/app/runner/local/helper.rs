//! The copy of the provider that runs beside Helm. It outlives a provider that is killed, so that Helm can still record
//! that it was stopped.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::gateway::Gateway;
use crate::process::supervisor::{self, Ended, Job};
use crate::rancher::{Client, Connection};

/// A [`Connection`], as it goes through the pipe.
#[derive(Serialize, Deserialize)]
pub struct Access {
    url: String,
    token: String,
    authorities: Vec<Vec<u8>>,
    insecure: bool,
    user_agent: String,
    timeout: Duration,
}

impl Access {
    pub fn of(client: &Client) -> Self {
        let Connection { url, token, authorities, insecure, user_agent, timeout } = client.connection();
        Self {
            url: url.to_string(),
            token: token.clone(),
            authorities: authorities.iter().map(|certificate| certificate.to_vec()).collect(),
            insecure: *insecure,
            user_agent: user_agent.clone(),
            timeout: *timeout,
        }
    }

    fn client(self) -> io::Result<Client> {
        let Self { url, token, authorities, insecure, user_agent, timeout } = self;
        let (url, authorities) =
            (url.parse().map_err(io::Error::other)?, authorities.into_iter().map(Into::into).collect());
        Client::new(Connection { url, token, authorities, insecure, user_agent, timeout }).map_err(io::Error::other)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub job: Job,
    pub access: Access,
    pub cluster: String,
    pub keeps_claims: bool,
    /// It is deleted at the end.
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub ended: Ended,
    pub has_lost_connection: bool,
}

/// The whole life of that process.
pub fn supervise_helm() -> io::Result<()> {
    supervisor::serve(async |Order { job, access, cluster, keeps_claims, folder }| {
        let gateway = Gateway::new(access.client()?, cluster, keeps_claims);
        let mut command = job.command()?;
        command.env("HELM_KUBEAPISERVER", gateway.clone().open().await?);
        let ended = job.run(command).await;
        _ = std::fs::remove_dir_all(folder);
        Ok(Report { ended: ended?, has_lost_connection: gateway.has_lost_connection() })
    })
}
