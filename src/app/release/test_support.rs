//! Releases without a cluster, for the tests of the layer above.

use serde_json::json;

use super::wanted::Source;
use super::{ReleaseHistory, WantedRelease, marks};
use crate::helm::chart::Chart;
use crate::helm::record::{Info, Status};
use crate::rancher::management::Settings;
use crate::rancher::releases::Revision;
use crate::rancher::server_version::ServerVersion;
use crate::wait::Facts;

pub fn facts() -> Facts {
    Facts {
        cluster: serde_json::from_value(json!({"id": "c-one", "name": "one"})).unwrap(),
        projects: Default::default(),
        settings: Settings { version: ServerVersion::parse("v2.15.0"), url: String::new(), registry: None },
        registry: Some(String::new()),
    }
}

/// The release after Helm has deployed `wanted` over `history`, from a catalog with the versions 1.0.0 and 2.0.0.
pub fn deployed(wanted: &WantedRelease, history: &ReleaseHistory) -> ReleaseHistory {
    let query = wanted.query_for(history);
    let version = ["2.0.0", "1.0.0"].into_iter().find(|version| query.version.selects(version)).unwrap();
    let chart = Chart { name: query.chart, version: version.to_owned(), ..Chart::default() };
    let source = Source { chart, foreign_account: false, keeps_nulls: false, revision: None };
    let mut content = wanted.content(&source, history, &facts(), None);
    content.annotations.insert(marks::REQUEST.to_owned(), "request".to_owned());
    let revision = Revision {
        number: history.newest().map_or(1, |newest| newest.number + 1),
        info: Info { status: Status::Deployed, ..Info::default() },
        chart: Chart { annotations: content.annotations, ..source.chart },
        values: Some(content.values),
        ..Revision::default()
    };
    ReleaseHistory { revisions: vec![revision], ..ReleaseHistory::default() }
}
