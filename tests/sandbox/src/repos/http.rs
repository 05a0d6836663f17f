//! A Helm HTTP repository.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::site::{Host, Shelf, Site};
use crate::world::lock;
use crate::{Chart, net};

/// A Helm repository on a loopback port. Catalogs see a change at their next download.
#[derive(Clone)]
pub struct Repo {
    site: Arc<Site>,
    shelf: Arc<Mutex<Shelf>>,
}

impl Repo {
    pub(super) fn start(host: Host, name: &str) -> Result<Self> {
        let shelf = Shelf::with_standard_charts(host.dir.join("repos").join(name))?;
        Ok(Self { site: Site::start(host, name, shelf.dir.clone())?, shelf: Arc::new(Mutex::new(shelf)) })
    }

    /// The URL for a catalog.
    pub fn url(&self) -> String {
        self.site.url.clone()
    }

    /// The URL with `https`. [`Sandbox::ca_pem`](crate::Sandbox::ca_pem) signed its certificate.
    pub fn https_url(&self) -> String {
        self.site.https_url.clone()
    }

    /// How many requests came with a wrong password.
    pub fn refused_logins(&self) -> usize {
        lock(&self.site.behaviour).refused_logins
    }

    /// Serves this text as `index.yaml`, until the next change of the charts.
    pub fn replace_index(&self, text: &str) {
        std::fs::write(lock(&self.shelf).dir.join("index.yaml"), text).expect("the index is written");
    }

    /// Adds a chart, replacing any of the same name and version.
    pub fn publish(&self, chart: Chart) {
        lock(&self.shelf).add(&[chart]).expect("the chart is published");
    }

    /// Takes every chart out of the index.
    pub fn clear(&self) {
        lock(&self.shelf).clear().expect("the index is written");
    }

    /// Takes a version out of the index.
    pub fn withdraw(&self, chart: &str, version: &str) {
        lock(&self.shelf).remove(chart, version).expect("the index is written");
    }

    /// Makes every request answer 503, or undoes that.
    pub fn set_broken(&self, broken: bool) {
        lock(&self.site.behaviour).broken = broken;
    }

    /// Demands basic authentication from now on.
    pub fn require_auth(&self, username: &str, password: &str) {
        lock(&self.site.behaviour).authorization = Some(net::basic_auth(username, password));
    }

    /// How often the index has been requested, successfully or not.
    pub fn downloads(&self) -> usize {
        lock(&self.site.behaviour).index_requests
    }

    /// The file of a published chart, as for [`Sandbox::helm`](crate::Sandbox::helm).
    pub fn archive(&self, chart: &str, version: &str) -> PathBuf {
        let path = lock(&self.shelf).dir.join(format!("assets/{chart}-{version}.tgz"));
        assert!(path.exists(), "{chart} {version} is not published");
        path
    }

    /// Grows the index by about this many bytes of `filler-N` charts, which have no archives.
    pub fn pad_index(&self, bytes: usize) {
        lock(&self.shelf).pad(bytes).expect("the index is written");
    }
}
