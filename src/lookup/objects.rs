//! The data source `rancherapps_objects`.

use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::until::{self, Until};
use super::value::{JsonValue, shown};
use crate::object::ObjectRef;
use crate::rancher::objects::AnyObject;
use crate::rancher::{ApiError, ErrorKind};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::data_source::DataSource;
use crate::terraform::ids;
use crate::terraform::input::{Check, Number, Text, TextMap, Texts, entries, unless_errors};
use crate::terraform::report::Explain;
use crate::terraform::schema::{self, attributes, computed, optional};
use crate::terraform::timeouts;
use crate::wait::{Pending, Probe, Purpose, Waiter};

/// The CLI keeps the result in the state, and needs many times its size in memory.
const MAX_OBJECTS: usize = 1000;
const MAX_MEBIBYTES: usize = 8;

attributes! {
    pub struct ObjectsData {
        cluster_id: Text = schema::cluster_id(),
        api_version: Text = until::api_version(),
        kind: Text = until::kind(),
        namespace: Text = optional("The namespace. Without it, the objects of all namespaces are listed."),
        labels: TextMap = optional("List only the objects that have all of these labels."),
        min_count: Number = optional("Wait until there are at least this many. The default is `0`, so an empty list is a result at once."),
        until_fields: Texts = until::fields().usage("Every object must have them."),
        until_conditions: TextMap = until::conditions().usage("Every object must have them."),
        timeout: Text = timeouts::for_reading(),
        objects: Value<JsonValue> = computed(
            "A list of the objects, in the order of their namespaces and names. Those that are being deleted are left out. \
             The limit is 1,000 objects and 8 MiB.",
        ),
    }
}

struct Query {
    cluster: String,
    kind: ObjectRef,
    selector: String,
    min_count: usize,
    until: Until,
    purpose: Purpose,
}

impl ObjectsData {
    fn query(&self, diags: &mut Diagnostics) -> Option<Query> {
        // A null would select more than was meant, and a comma would be another selector.
        for (key, value) in self.labels.iter().flatten().filter(|(_, value)| !value.is_unknown()) {
            if !ids::is_label_key(key) || !value.as_deref_option().is_some_and(ids::is_label_value) {
                diags.refuse(
                    "labels",
                    format!("the key {key:?} or its value is not that of a label: {}", ids::LABEL_RULE),
                );
            }
        }
        let selectors: Vec<_> = entries(&self.labels).iter().map(|(key, value)| format!("{key}={value}")).collect();
        let query = Query {
            cluster: diags.word("cluster_id", &self.cluster_id),
            kind: until::checked_reference(diags, &self.api_version, &self.kind, &self.namespace, &Value::Null),
            selector: selectors.join(","),
            min_count: diags.whole("min_count", &self.min_count, 0).unwrap_or(0) as usize,
            until: Until::checked(diags, &self.until_fields, &self.until_conditions),
            purpose: timeouts::reading(diags, &self.timeout),
        };
        if query.min_count > MAX_OBJECTS {
            diags.refuse("min_count", format!("a list has at most {MAX_OBJECTS} objects; give a smaller number"));
        }
        unless_errors(diags, query)
    }
}

impl Query {
    async fn observe(&self, waiter: &Waiter) -> Probe<Vec<serde_json::Value>> {
        let (count, bytes) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let keep = |object: AnyObject| {
            if object.metadata.deletion_timestamp.is_some() {
                return Ok(None);
            }
            let (reference, lack, shown) = (object.reference(), self.until.lack(&object), shown(object));
            let size = shown.to_string().len();
            if count.fetch_add(1, Ordering::Relaxed) >= MAX_OBJECTS
                || bytes.fetch_add(size, Ordering::Relaxed) + size > MAX_MEBIBYTES << 20
            {
                let limit = format!("the list has more than {MAX_OBJECTS} objects or {MAX_MEBIBYTES} MiB");
                return Err(ApiError::new(
                    ErrorKind::Rejected,
                    format!("{limit}. Narrow it with `namespace` or `labels`"),
                ));
            }
            Ok(Some((reference, lack, shown)))
        };
        let collection = until::collection(waiter, &self.kind).await?;
        let mut found: Vec<_> =
            waiter.api().try_objects(&collection, &self.selector, keep).await?.into_iter().flatten().collect();
        found.sort_by(|(one, ..), (other, ..)| (&one.namespace, &one.name).cmp(&(&other.namespace, &other.name)));
        if let Some(why) = found.iter().find_map(|(object, lack, _)| Some(format!("{object}: {}", lack.as_ref()?))) {
            return Pending::expected(why).not_ready();
        }
        if found.len() < self.min_count {
            return Pending::expected(format!("there are {}, and `min_count` is {}", found.len(), self.min_count))
                .not_ready();
        }
        Ok(found.into_iter().map(|(.., shown)| shown).collect())
    }
}

#[async_trait]
impl DataSource for ObjectsData {
    const TYPE_NAME: &'static str = "rancherapps_objects";
    const DESCRIPTION: &'static str = "The Kubernetes objects of one kind. The data source waits until there are enough, and they \
         show what you need. See [reading back](../guides/reading-back.md).";

    fn validate(&self, diags: &mut Diagnostics) {
        self.query(diags);
    }

    async fn read(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Option<Self> {
        let query = self.query(diags)?;
        let waiter = provider.waiter(&query.cluster, format!("lookup in cluster {}", query.cluster), query.purpose);
        let waiting_for = format!("the objects of the kind {}", query.kind.kind);
        let objects = waiter.until(waiting_for, || query.observe(&waiter)).await.explain(diags)?;
        Some(Self { objects: Value::Value(JsonValue(objects.into())), ..self })
    }
}
