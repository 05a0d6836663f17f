//! A folder of charts with an index, and a file server for it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio_rustls::TlsAcceptor;

use crate::net::{self, Port, Response};
use crate::pki::Pki;
use crate::world::{World, lock};
use crate::{Certificate, Chart};

const DATE: &str = "2025-01-01T00:00:00Z";

/// Archives in `assets`, listed in `index.yaml`.
pub(super) struct Shelf {
    pub dir: PathBuf,
    entries: BTreeMap<String, Vec<Value>>,
}

impl Shelf {
    pub fn with_standard_charts(dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(dir.join("assets"))?;
        let mut shelf = Self { dir, entries: BTreeMap::new() };
        shelf.add(&Chart::standard())?;
        Ok(shelf)
    }

    /// Adds charts, replacing any of the same name and version.
    pub fn add(&mut self, charts: &[Chart]) -> Result<()> {
        for Chart(archive) in charts {
            let path = format!("assets/{}", archive.file_name());
            replace(&self.dir.join(&path), &archive.pack()?)?;
            let mut entry = archive.metadata.clone();
            quote_scalars(&mut entry);
            entry["urls"] = json!([path]);
            entry["created"] = json!(DATE);
            let versions = self.entries.entry(archive.name().into()).or_default();
            versions.retain(|other| other["version"] != entry["version"]);
            versions.push(entry);
        }
        self.write_index()
    }

    pub fn remove(&mut self, chart: &str, version: &str) -> Result<()> {
        self.entries.entry(chart.into()).or_default().retain(|entry| entry["version"] != version);
        self.entries.retain(|_, versions| !versions.is_empty());
        self.write_index()
    }

    pub fn clear(&mut self) -> Result<()> {
        self.entries.clear();
        self.write_index()
    }

    /// Adds about `bytes` of entries, of the size and shape of those in Rancher's own index.
    pub fn pad(&mut self, bytes: usize) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(0);
        let entry = |number: usize, digest: String| {
            let (name, version) = (format!("filler-{}", number / 50), format!("1.{}.0", number % 50));
            json!({
                "apiVersion": "v2", "name": name, "version": version, "appVersion": version, "created": DATE,
                "digest": digest, "urls": [format!("assets/{name}-{version}.tgz")],
                "description": "An entry that only makes the index bigger. ".repeat(12),
                "keywords": ["filler", "sandbox"], "maintainers": [{"name": "Nobody", "email": "nobody@example.com"}],
                "annotations": {
                    "catalog.cattle.io/display-name": name, "catalog.cattle.io/kube-version": ">= 1.16.0-0",
                },
            })
        };
        for number in 0..bytes.div_ceil(entry(0, "0".repeat(64)).to_string().len()) {
            let digest = format!("{:032x}{:032x}", random.u128(..), random.u128(..));
            self.entries.entry(format!("filler-{}", number / 50)).or_default().push(entry(number, digest));
        }
        self.write_index()
    }

    fn write_index(&self) -> Result<()> {
        let entries = serde_json::to_string(&self.entries)?;
        let index = format!(r#"{{"apiVersion":"v1","generated":"{DATE}","entries":{entries}}}"#);
        replace(&self.dir.join("index.yaml"), index.as_bytes())
    }
}

/// In an index, a number or boolean of `Chart.yaml` that should have been a string is one.
fn quote_scalars(entry: &mut Value) {
    let quote = |value: &mut Value| {
        if value.is_number() || value.is_boolean() {
            *value = json!(value.to_string());
        }
    };
    entry.get_mut("appVersion").into_iter().for_each(quote);
    let annotations = entry.get_mut("annotations").and_then(Value::as_object_mut);
    annotations.into_iter().flat_map(|annotations| annotations.values_mut()).for_each(quote);
}

/// Writes a file so that no reader sees half of it.
fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let draft = path.with_extension("draft");
    fs::write(&draft, content)?;
    Ok(fs::rename(draft, path)?)
}

#[derive(Default)]
pub(super) struct Behaviour {
    pub broken: bool,
    /// The `Authorization` header that requests must carry.
    pub authorization: Option<String>,
    pub index_requests: usize,
    pub refused_logins: usize,
}

/// Where a repository keeps its files, and listens.
pub(super) struct Host<'a> {
    pub runtime: &'a Handle,
    pub pki: &'a Pki,
    pub dir: &'a Path,
    pub port: Port,
}

impl<'a> Host<'a> {
    pub fn of(world: &'a World) -> Result<Self> {
        Ok(Self { runtime: &world.runtime, pki: &world.pki, dir: &world.dir, port: Port::reserve()? })
    }
}

/// Serves the files of a folder under one path segment.
pub(super) struct Site {
    pub url: String,
    /// The same files, behind a certificate from the sandbox's authority.
    pub https_url: String,
    pub behaviour: Mutex<Behaviour>,
    prefix: String,
    root: PathBuf,
    _port: Port,
}

impl Site {
    pub fn start(host: Host, name: &str, root: PathBuf) -> Result<Arc<Self>> {
        let Host { runtime, pki, port, .. } = host;
        let listener = std::net::TcpListener::bind(("127.0.0.1", port.number))?;
        listener.set_nonblocking(true)?;
        let _runtime = runtime.enter();
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let [url, https_url] = ["http", "https"].map(|scheme| format!("{scheme}://127.0.0.1:{}/{name}", port.number));
        let prefix = format!("/{name}/");
        let site = Arc::new(Self { url, https_url, behaviour: Mutex::default(), prefix, root, _port: port });
        let (served, acceptor) = (site.clone(), pki.acceptor(Certificate::Rancher).clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(served.clone().converse(stream, acceptor.clone()));
            }
        });
        Ok(site)
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, acceptor: TlsAcceptor) -> std::io::Result<()> {
        const TLS_HANDSHAKE: [u8; 1] = [0x16];
        stream.set_nodelay(true)?;
        let mut first_byte = [0];
        stream.peek(&mut first_byte).await?;
        let answer = |request| std::future::ready(self.answer(&request));
        match first_byte {
            TLS_HANDSHAKE => net::serve(acceptor.accept(stream).await?, answer).await,
            _ => net::serve(stream, answer).await,
        }
        Ok(())
    }

    fn answer(&self, request: &hyper::Request<Incoming>) -> Response {
        let path = request
            .uri()
            .path()
            .strip_prefix(&self.prefix)
            .filter(|path| !path.starts_with('/') && !path.contains(".."));
        let mut behaviour = lock(&self.behaviour);
        behaviour.index_requests += usize::from(matches!(path, Some("index.yaml" | "info/refs")));
        if behaviour.broken {
            return net::response(503, "text/html", "<html><body>503 Service Unavailable</body></html>");
        }
        let sent = request.headers().get("authorization");
        if behaviour.authorization.as_ref().is_some_and(|wanted| sent.is_none_or(|sent| sent != wanted)) {
            behaviour.refused_logins += usize::from(sent.is_some());
            return net::with_header(net::response(401, "text/plain", "Unauthorized"), "www-authenticate", "Basic");
        }
        match path.map(|path| fs::read(self.root.join(path))) {
            Some(Ok(content)) => net::response(200, "application/octet-stream", content),
            _ => net::response(404, "text/plain", "404 page not found"),
        }
    }
}
