//! The `timeouts` block. The CLI does not enforce it; the waiter does.

use std::time::Duration;

use tf_provider::Diagnostics;
use tf_provider::value::Value;

use super::input::{Check, Text};
use super::schema::{Declare, attributes, nested_block, optional};
use crate::helm::duration;
use crate::wait::{Budget, Purpose};

attributes! {
    #[derive(Debug)]
    pub struct Timeouts {
        create: Text = optional("The time for a create. The default is `30m`."),
        update: Text = optional("The time for an update. The default is `20m`."),
        delete: Text = optional("The time for a destroy. The default is `10m`."),
    }
}

#[derive(Debug)]
pub struct Budgets {
    pub create: Purpose,
    pub update: Purpose,
    pub delete: Purpose,
}

pub fn block() -> Declare<Timeouts> {
    nested_block("How long a change may take, with all of its waiting. Write durations such as `90s` or `1h30m`.")
}

pub fn budgets(diags: &mut Diagnostics, timeouts: &Value<Timeouts>) -> Budgets {
    let Timeouts { create, update, delete } = timeouts.clone().unwrap_or_default();
    let mut budget = |setting: &'static str, value: Text, minutes: u64| {
        let given = diags.parsed(setting.trim_matches('`'), &value, duration::parse);
        Budget { length: given.unwrap_or(Duration::from_secs(minutes * 60)), setting, explicit: given.is_some() }
    };
    Budgets {
        create: Purpose::Change(budget("`timeouts.create`", create, 30)),
        update: Purpose::Change(budget("`timeouts.update`", update, 20)),
        delete: Purpose::Destroy(budget("`timeouts.delete`", delete, 10)),
    }
}

/// The argument `timeout` of something that only reads.
pub fn for_reading() -> Declare<String> {
    optional("How long to wait, such as `5m`. The default is the provider's `timeout`.")
}

pub fn reading(diags: &mut Diagnostics, timeout: &Text) -> Purpose {
    let length = diags.parsed("timeout", timeout, duration::parse);
    length.map_or(Purpose::Lookup, |length| Purpose::Read(Budget { length, setting: "`timeout`", explicit: true }))
}
