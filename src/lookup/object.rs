//! The data source `rancherapps_object`.

use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::until::{self, Until};
use super::value::{JsonValue, shown};
use crate::object::ObjectRef;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::data_source::DataSource;
use crate::terraform::input::{Check, Text, TextMap, Texts, unless_errors};
use crate::terraform::report::Explain;
use crate::terraform::schema::{self, attributes, computed, optional, required};
use crate::terraform::timeouts;
use crate::wait::{Pending, Purpose};

const ABSENT_ADVICE: &str =
    "Check its name and its namespace. If the same apply creates it, name that resource in `depends_on`.";

attributes! {
    pub struct ObjectData {
        cluster_id: Text = schema::cluster_id(),
        api_version: Text = until::api_version(),
        kind: Text = until::kind(),
        namespace: Text = optional("The namespace. For a kind that has namespaces, the default is `default`."),
        name: Text = required("The name of the object."),
        until_fields: Texts = until::fields(),
        until_conditions: TextMap = until::conditions(),
        timeout: Text = timeouts::for_reading(),
        object: Value<JsonValue> = computed("The object, without `managedFields` and the copy of its text that kubectl keeps. The login of an address shows as `kept-as-installed@`."),
    }
}

struct Query {
    cluster: String,
    object: ObjectRef,
    until: Until,
    purpose: Purpose,
}

impl ObjectData {
    fn query(&self, diags: &mut Diagnostics) -> Option<Query> {
        let query = Query {
            cluster: diags.word("cluster_id", &self.cluster_id),
            object: until::checked_reference(diags, &self.api_version, &self.kind, &self.namespace, &self.name),
            until: Until::checked(diags, &self.until_fields, &self.until_conditions),
            purpose: timeouts::reading(diags, &self.timeout),
        };
        unless_errors(diags, query)
    }
}

#[async_trait]
impl DataSource for ObjectData {
    const TYPE_NAME: &'static str = "rancherapps_object";
    const DESCRIPTION: &'static str = "One Kubernetes object. The data source waits until it exists and shows what you need. See \
         [reading back](../guides/reading-back.md).";

    fn validate(&self, diags: &mut Diagnostics) {
        self.query(diags);
    }

    async fn read(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Option<Self> {
        let Query { cluster, object, until, purpose } = self.query(diags)?;
        let waiter = provider.waiter(&cluster, format!("lookup in cluster {cluster}"), purpose);
        let observe = || async {
            let at = until::collection(&waiter, &object.or_in("default")).await?.member(&object.name);
            let Some(found) = waiter.api().object(&at).await? else {
                return Pending::expected("it does not exist").advising(ABSENT_ADVICE).not_ready();
            };
            until.lack(&found).map_or(Ok(found), |lack| Pending::expected(lack).not_ready())
        };
        let found = waiter.until(object.to_string(), observe).await.explain(diags)?;
        Some(Self { object: Value::Value(JsonValue(shown(found))), ..self })
    }
}
