//! The ephemeral resource `rancherapps_secret`.

use std::collections::BTreeMap;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use tf_provider::Diagnostics;

use crate::plugin::{Report, headline};
use crate::rancher::objects::Collection;
use crate::redact;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::ephemeral::{self, Ephemeral, Opened};
use crate::terraform::input::{Check, Text, TextMap, Texts, string, text_map};
use crate::terraform::schema::{self, attributes, computed, optional, required};
use crate::terraform::{ids, timeouts};
use crate::wait::{Failure, Pending};

attributes! {
    pub struct Secret {
        cluster_id: Text = schema::cluster_id(),
        namespace: Text = required("The namespace of the Secret."),
        name: Text = required("The name of the Secret."),
        until_keys: Texts = optional("Wait until the Secret has these keys, and they are not empty."),
        after: Text = ephemeral::after(),
        timeout: Text = timeouts::for_reading(),
        data: TextMap = computed("The values that are text, decoded.").sensitive(),
        base64_data: TextMap = computed("All values in base64. Only this has the values that are not text.").sensitive(),
    }
}

fn decoded(base64: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok()
}

#[async_trait]
impl Ephemeral for Secret {
    const TYPE_NAME: &'static str = "rancherapps_secret";
    const DESCRIPTION: &'static str = "The values of a Secret, which reach neither the plan nor the state. It waits until the Secret \
         has them. It needs Terraform 1.10 or OpenTofu 1.11. See [reading back](../guides/reading-back.md).";

    fn validate(&self, diags: &mut Diagnostics) {
        diags.word("cluster_id", &self.cluster_id);
        diags.name("namespace", &self.namespace, ids::NAMESPACE);
        diags.name("name", &self.name, ids::OBJECT);
        self.until_keys.iter().flatten().for_each(|key| _ = diags.word("until_keys", key));
        timeouts::reading(diags, &self.timeout);
    }

    async fn open(self, provider: &ConfiguredProvider, diags: &mut Diagnostics) -> Result<Opened<Self>, Failure> {
        let (cluster, wanted) = (string(&self.cluster_id), Vec::from_iter(self.until_keys.iter().flatten().flatten()));
        let at = Collection::core("Secret", "secrets", &string(&self.namespace)).member(&string(&self.name));
        let waiter =
            provider.waiter(&cluster, format!("lookup in cluster {cluster}"), timeouts::reading(diags, &self.timeout));
        let observe = || async {
            let Some(mut found) = waiter.api().object(&at).await?.filter(|it| it.metadata.deletion_timestamp.is_none())
            else {
                return Pending::expected("it does not exist").not_ready();
            };
            let data: BTreeMap<String, String> = serde_json::from_value(found.json["data"].take()).unwrap_or_default();
            let Some(missing) = wanted.iter().find(|key| data.get(**key).is_none_or(String::is_empty)) else {
                return Ok(data);
            };
            let present = Vec::from_iter(data.keys().map(String::as_str)).join(", ");
            Pending::expected(format!("its key {missing} is missing or empty, and its keys are [{present}]"))
                .not_ready()
        };
        let data = waiter.until(at.reference().to_string(), observe).await?;
        let texts: BTreeMap<_, _> =
            data.iter().filter_map(|(key, value)| Some((key.clone(), decoded(value)?))).collect();
        texts.values().chain(data.values()).for_each(|secret| redact::read_back(secret));
        for key in wanted.iter().filter(|key| !texts.contains_key(**key)) {
            let detail =
                format!("The value of {key} is not text, so `data` does not have it. Use `base64_data[{key:?}]`.");
            diags.warn(headline!("Secret has a binary value").on("until_keys"), detail);
        }
        Ok(Opened { result: Self { data: text_map(texts), base64_data: text_map(data), ..self }, handle: None })
    }
}
