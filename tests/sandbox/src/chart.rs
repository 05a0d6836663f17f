//! The test charts, and chart archives.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::kube::text;
use crate::tools;

/// A version of one of the charts in the `charts` folder.
#[derive(Clone, Debug)]
#[must_use]
pub struct Chart(pub(crate) Archive);

impl Chart {
    /// The chart in `charts/DIR` at this version. Its `appVersion` is `v` and the version without build metadata.
    pub fn new(dir: &str, version: &str) -> Self {
        let Self(mut archive) = Self::load(Path::new(env!("CARGO_MANIFEST_DIR")).join("charts").join(dir));
        archive.metadata["version"] = json!(version);
        archive.metadata["appVersion"] = json!(format!("v{}", version.split('+').next().unwrap_or(version)));
        Self(archive)
    }

    /// Any chart as it is, from its folder or its `.tgz`.
    pub fn load(path: impl AsRef<Path>) -> Self {
        let root = path.as_ref();
        let read = |path: &Path| anyhow::Ok((path.strip_prefix(root)?.display().to_string(), fs::read(path)?));
        let load = || {
            if root.is_file() {
                return Archive::unpack(&fs::read(root)?);
            }
            Archive::new(tools::files_under(root).iter().map(|path| read(path)).collect::<Result<_>>()?)
        };
        Self(load().unwrap_or_else(|error| panic!("chart {}: {error:#}", root.display())))
    }

    /// Sets a field of `Chart.yaml`, to a value of any type. Null removes it.
    pub fn field(mut self, key: &str, value: Value) -> Self {
        self.0.metadata[key] = value;
        self.0.metadata.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        self
    }

    /// Sets an annotation.
    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.0.metadata["annotations"][key] = json!(value);
        self
    }

    /// Sets `kubeVersion`.
    pub fn kube_version(mut self, constraint: &str) -> Self {
        self.0.metadata["kubeVersion"] = json!(constraint);
        self
    }

    /// Gives the chart another name.
    pub fn named(mut self, name: &str) -> Self {
        self.0.metadata["name"] = json!(name);
        self
    }

    /// Adds or replaces a file, such as `templates/extra.yaml`.
    pub fn file(mut self, path: &str, content: &str) -> Self {
        self.0.files.insert(path.into(), content.into());
        self
    }

    /// Adds a file that cannot be compressed, so that the Secret of each revision holds a little over `bytes`.
    ///
    /// From about 786,000 bytes, the Secret as JSON is over the 1 MiB that Rancher 2.15 takes in a request.
    pub fn with_record_size(mut self, bytes: usize, seed: u64) -> Self {
        // Helm stores its compressed record in base64.
        let mut noise = vec![0; bytes / 4 * 3];
        fastrand::Rng::with_seed(seed).fill(&mut noise);
        self.0.files.insert("files/noise.bin".into(), noise);
        self
    }

    /// What every HTTP and git repository starts with.
    pub(crate) fn standard() -> Vec<Self> {
        let charts: [(&str, &[&str]); 10] = [
            ("web", &["1.0.0", "1.1.0", "2.0.0+up0.3.0", "3.0.0-rc.1"]),
            ("widgets-crd", &["1.0.0", "2.0.0"]),
            ("widgets", &["1.0.0", "2.0.0"]),
            ("gadgets", &["1.0.0", "2.0.0"]),
            ("needs-widgets", &["1.0.0"]),
            ("workload", &["1.0.0", "1.1.0"]),
            ("store", &["1.0.0", "1.1.0"]),
            ("future", &["1.0.0"]),
            ("ingress", &["1.0.0"]),
            ("rancher-turtles", &["1.0.0"]),
        ];
        charts.iter().flat_map(|(dir, versions)| versions.iter().map(|version| Self::new(dir, version))).collect()
    }
}

/// The content of a chart archive.
#[derive(Clone, Debug)]
pub(crate) struct Archive {
    /// `Chart.yaml`.
    pub metadata: Value,
    /// The other files, by their path in the chart.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Archive {
    pub fn new(mut files: BTreeMap<String, Vec<u8>>) -> Result<Self> {
        let metadata = serde_norway::from_slice(&files.remove("Chart.yaml").context("Chart.yaml file is missing")?)?;
        Ok(Self { metadata, files })
    }

    pub fn unpack(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.starts_with(&[0x1f, 0x8b]), "gzip: invalid header");
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(GzDecoder::new(bytes)).entries()? {
            let (mut entry, mut content) = (entry?, Vec::new());
            entry.read_to_end(&mut content)?;
            if entry.header().entry_type().is_file()
                && let Some((_, path)) = entry.path()?.to_string_lossy().split_once('/')
            {
                files.insert(path.to_owned(), content);
            }
        }
        Self::new(files)
    }

    pub fn pack(&self) -> Result<Vec<u8>> {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        let metadata = self.metadata.to_string().into_bytes();
        for (path, content) in [(&"Chart.yaml".to_owned(), &metadata)].into_iter().chain(&self.files) {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            builder.append_data(&mut header, format!("{}/{path}", self.name()), &content[..])?;
        }
        Ok(builder.into_inner()?.finish()?)
    }

    /// `values.yaml`; null if there is none.
    pub fn default_values(&self) -> Value {
        self.files.get("values.yaml").and_then(|bytes| serde_norway::from_slice(bytes).ok()).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        text(&self.metadata, "/name")
    }

    pub fn file_name(&self) -> String {
        format!("{}-{}.tgz", self.name(), text(&self.metadata, "/version"))
    }
}
