//! A catalog's identity, and its part in `terraform query`.

use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::Catalog;
use crate::plugin::{Found, Identity, IdentityAttribute};
use crate::rancher::repo::BUILT_IN_CATALOGS;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::ids;
use crate::terraform::input::{Check, Flag, Text, TextMap, entries, is_on, string, text, text_map};
use crate::terraform::listable::{self, Listable};
use crate::terraform::report::Explain;
use crate::terraform::schema::{self, attributes, optional};
use crate::wait::Purpose;

attributes! {
    pub struct Filter {
        cluster_id: Text = schema::cluster_id(),
        include_system: Flag = optional("Also list the catalogs that Rancher creates itself. The default is `false`."),
    }
}

/// Leaves out the labels or annotations that Rancher, Fleet, Helm and kubectl keep.
fn set_by_users(map: &TextMap) -> TextMap {
    let is_a_tools = |key: &str| ["cattle.io/", "kubernetes.io/", "helm.sh/"].iter().any(|part| key.contains(part));
    let mut own = entries(map);
    own.retain(|key, _| !is_a_tools(key));
    if own.is_empty() { Value::Null } else { text_map(own) }
}

#[async_trait]
impl Listable for Catalog {
    type Filter = Filter;

    const LIST_DESCRIPTION: &'static str = "Lists the catalogs in a cluster, for `terraform query`.";
    const IDENTITY: &'static [IdentityAttribute] =
        &[listable::CLUSTER_ID, IdentityAttribute { name: "name", description: "The name of the catalog." }];

    fn identity(&self) -> Option<Identity> {
        Some(listable::identity::<Self>(&[text(&self.fields.cluster_id)?, text(&self.fields.name)?]))
    }

    fn import_id(diags: &mut Diagnostics, identity: &Identity) -> Option<String> {
        let cluster = listable::part(diags, identity, "cluster_id", ids::CLUSTER)?;
        Some(format!("{cluster}.{}", listable::part(diags, identity, "name", ids::OBJECT)?))
    }

    fn validate_filter(diags: &mut Diagnostics, filter: &Filter) {
        diags.word("cluster_id", &filter.cluster_id);
    }

    async fn list(provider: &ConfiguredProvider, diags: &mut Diagnostics, filter: &Filter) -> Option<Vec<Found>> {
        let cluster = string(&filter.cluster_id);
        let waiter = provider.waiter(&cluster, format!("list of catalogs in cluster {cluster}"), Purpose::Lookup);
        let names = waiter
            .ask("the list of catalogs", || waiter.api().repos())
            .await
            .explain(diags)?
            .into_iter()
            .map(|it| it.metadata.name);
        let is_wanted = |name: &String| is_on(&filter.include_system) || !BUILT_IN_CATALOGS.contains(&name.as_str());
        let found =
            |name: String| Found { identity: listable::identity::<Self>(&[&cluster, &name]), display_name: name };
        Some(names.filter(is_wanted).map(found).collect())
    }

    fn for_query(mut self) -> Self {
        self.fields.labels = set_by_users(&self.fields.labels);
        self.fields.annotations = set_by_users(&self.fields.annotations);
        self
    }
}
