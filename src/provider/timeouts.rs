//! The `timeouts` block. The CLI does not enforce it; the waiter does.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::Block;
use tf_provider::value::Value;

use super::input::{Check, Text};
use super::schema::{self, STRING, optional};
use crate::helm::duration;
use crate::readiness::Budget;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeouts {
    create: Text,
    update: Text,
    delete: Text,
}

pub struct Budgets {
    pub create: Budget,
    pub update: Budget,
    pub delete: Budget,
}

pub fn block() -> (&'static str, Block) {
    let fields = [
        optional("create", STRING, "Default `30m`."),
        optional("update", STRING, "Default `20m`."),
        optional("delete", STRING, "Default `10m`."),
    ];
    (
        "timeouts",
        schema::block(
            "How long each operation may take in all, as durations such as `90s` or `1h30m`.",
            fields,
            vec![],
        ),
    )
}

pub fn budgets(diags: &mut Diagnostics, timeouts: &Value<Timeouts>) -> Budgets {
    let Timeouts { create, update, delete } = timeouts.clone().unwrap_or_default();
    let mut budget = |setting: &'static str, value: Text, minutes: u64| {
        let given = diags.parsed(setting.trim_matches('`'), &value, duration::parse);
        Budget { length: given.unwrap_or(Duration::from_secs(minutes * 60)), setting, explicit: given.is_some() }
    };
    Budgets {
        create: budget("`timeouts.create`", create, 30),
        update: budget("`timeouts.update`", update, 20),
        delete: budget("`timeouts.delete`", delete, 10),
    }
}
