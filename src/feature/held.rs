//! A feature flag as an object that resources hold. It always exists, and "deleting" it restores its earlier value.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::flag::{self, Flag};
use crate::ownership::held::{Found, Held};
use crate::ownership::{Holders, ObjectName};
use crate::rancher::kube::Edits;
use crate::rancher::{ErrorKind, Optional};
use crate::wait::{Failure, Waiter, Written};

/// Holds [`Earlier`] on the object, where a create that was cut short and a replacement both find it.
const EARLIER: &str = "rancherapps/earlier";

/// The flag before any resource held it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
struct Earlier {
    value: Option<bool>,
    had_no_object: bool,
    /// Version 0.1.0 could not tell an unset flag from one set to its default, and does not write this.
    is_exact: bool,
}

impl Earlier {
    fn recorded_on(flag: &Flag) -> Option<Self> {
        let earlier: Self = serde_json::from_str(flag.feature.annotations.get(EARLIER)?).ok()?;
        let value = earlier.value.filter(|value| earlier.is_exact || *value != flag.feature.status.default);
        Some(Self { value, is_exact: true, ..earlier })
    }

    fn of(flag: &Flag) -> Self {
        let present = Self { value: flag.feature.value, had_no_object: !flag.has_object, is_exact: true };
        Self::recorded_on(flag).unwrap_or(present)
    }
}

pub struct HeldFlag {
    pub name: String,
    pub value: bool,
    pub force: bool,
}

impl HeldFlag {
    /// Rancher makes every flag, and holds none of them.
    pub fn found(&self, flag: Flag) -> Found<Flag> {
        let holders = Some(Holders::from_annotations(&flag.feature.annotations)).filter(Holders::is_recorded);
        let differences = Vec::from_iter((flag.feature.effective() != self.value).then(|| "`value`".to_owned()));
        Found::new(flag, String::new(), holders.unwrap_or_else(Holders::nobody), differences)
    }
}

#[async_trait]
impl Held for HeldFlag {
    type Stored = Flag;

    fn subject(&self) -> ObjectName {
        ObjectName { kind: "feature flag", id: self.name.clone() }
    }

    async fn read(&self, waiter: &Waiter) -> Result<Option<Found<Flag>>, Failure> {
        Ok(Some(self.found(flag::read(waiter, &self.name).await?)))
    }

    async fn write(&self, waiter: &Waiter, over: Option<&Flag>, holders: &Holders) -> Result<Written, Failure> {
        let Some(flag) = over else { return Ok(Written::Outdated) };
        let mut marks = holders.to_annotations();
        marks.insert(EARLIER.to_owned(), Some(serde_json::json!(Earlier::of(flag)).to_string()));
        Ok(flag::set(waiter, flag, Some(self.value), &marks, self.force).await?.into())
    }

    async fn write_holders(&self, waiter: &Waiter, flag: &Flag, holders: &Holders) -> Result<Written, Failure> {
        Ok(flag::set(waiter, flag, flag.feature.value, &holders.to_annotations(), self.force).await?.into())
    }

    fn reason_to_stay(&self, flag: &Flag) -> Option<&'static str> {
        let (earlier, status) = (Earlier::recorded_on(flag)?, &flag.feature.status);
        (earlier.value.unwrap_or(status.default) != status.locked_value?).then_some("has been locked by Rancher")
    }

    async fn delete(&self, waiter: &Waiter, flag: &Flag) -> Result<Written, Failure> {
        // An imported flag that was never changed has nothing to go back to.
        let Some(earlier) = Earlier::recorded_on(flag) else { return Ok(Written::Done) };
        // Deleting the object alone would leave Rancher running with the value.
        let mut unmarked: Edits = Holders::default().to_annotations();
        unmarked.insert(EARLIER.to_owned(), None);
        if flag::set(waiter, flag, earlier.value, &unmarked, self.force).await?.is_none() {
            return Ok(Written::Outdated);
        }
        if earlier.had_no_object {
            let client = &waiter.server.client;
            let delete = || async { Ok(client.delete_feature(&self.name).await.none_on(&[ErrorKind::Forbidden])?) };
            waiter.until(format!("feature {}", self.name), delete).await?;
        }
        Ok(Written::Done)
    }
}
