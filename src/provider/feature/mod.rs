//! `rancherapps_feature`.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tf_provider::Diagnostics;
use tf_provider::schema::Block;
use tf_provider::value::Value;

use super::ids;
use super::input::{Check, Flag, Text, default_to, is_on, known, string};
use super::managed::Managed;
use super::report::Explain;
use super::run::Run;
use super::schema::{self, BOOL, STRING, computed, defaulted, required};
use super::timeouts::{self, Timeouts};
use crate::helm::index::near_names;
use crate::plugin::Report;
use crate::rancher::repo::Edits;
use crate::rancher::{Kind, Optional};
use crate::readiness::{Budget, Failure, Waiter, feature};
use crate::release::marks;

/// Holds [`Earlier`] on the object, so that a create that was cut short does not take its own value for the old one.
const EARLIER: &str = "rancherapps/earlier";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Feature {
    id: Text,
    name: Text,
    value: Flag,
    force: Flag,
    timeouts: Value<Timeouts>,
}

/// The flag before this resource.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
struct Earlier {
    value: Option<bool>,
    had_no_object: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
    owner: Option<String>,
    earlier: Earlier,
}

impl Private {
    fn found_on(flag: &feature::Flag) -> Self {
        let annotations = &flag.feature.annotations;
        let recorded = annotations.get(EARLIER).and_then(|json| serde_json::from_str(json).ok());
        let earlier = recorded.unwrap_or(Earlier { value: flag.feature.value, had_no_object: !flag.has_object });
        Self { owner: annotations.get(marks::OWNER).cloned(), earlier }
    }
}

fn edits(owner: Option<String>, earlier: Option<Earlier>) -> Edits {
    let earlier = earlier.map(|earlier| serde_json::json!(earlier).to_string());
    Edits::from([(marks::OWNER.to_owned(), owner), (EARLIER.to_owned(), earlier)])
}

impl Feature {
    fn waiter(&self, run: &Run, budget: Budget) -> Waiter {
        Waiter::on_server(&run.server, format!("feature {}", string(&self.name)), budget)
    }

    async fn restore(&self, waiter: &Waiter, private: &Private) -> Result<Option<&'static str>, Failure> {
        let name = string(&self.name);
        let flag = feature::read(waiter, &name).await?;
        let locked = flag.feature.status.locked_value;
        if !flag.has_object {
            return Ok(None);
        } else if Private::found_on(&flag).owner.is_some_and(|owner| Some(owner) != private.owner) {
            return Ok(Some("now belongs to another resource"));
        } else if locked.is_some_and(|locked| private.earlier.value.unwrap_or(flag.feature.status.default) != locked) {
            return Ok(Some("has been locked by Rancher"));
        }
        // Deleting the object alone would leave Rancher running with the value.
        feature::set(waiter, &flag, private.earlier.value, &edits(None, None), is_on(&self.force)).await?;
        if private.earlier.had_no_object {
            let delete = || async { Ok(waiter.server.client.delete_feature(&name).await.unless(&[Kind::Forbidden])?) };
            waiter.until(format!("feature {name}"), delete).await?;
        }
        Ok(None)
    }
}

#[async_trait]
impl Managed for Feature {
    type Private = Private;

    fn block() -> Block {
        let fields = [
            computed("id", STRING, "The same as `name`."),
            required("name", STRING, "The flag's name."),
            required("value", BOOL, "The value that the flag should have."),
            defaulted(
                "force",
                BOOL,
                "Turn `embedded-cluster-api` off even though the Cluster API CRDs are absent, with which Rancher 2.7.3 \
                 to 2.12 does not start again. Default `false`.",
            ),
        ];
        let text = "A Rancher feature flag. If changing it restarts Rancher, the apply goes on only once Rancher \
             serves again. Destroy restores the earlier value.";
        schema::block(text, fields, vec![timeouts::block()])
    }

    fn validate(&self, diags: &mut Diagnostics) {
        diags.name("name", &self.name, ids::OBJECT);
        timeouts::budgets(diags, &self.timeouts);
    }

    fn plan(&self, prior: Option<(&Self, &Private)>) -> (Self, Vec<&'static str>) {
        let mut next = Self { id: self.name.clone(), ..self.clone() };
        default_to(&mut next.force, false);
        (next, Vec::from_iter(prior.filter(|(prior, _)| prior.name != self.name).map(|_| "name")))
    }

    async fn read(&self, run: &Run, _: &mut Diagnostics, _: &mut Private) -> Result<Option<Self>, Failure> {
        let name = string(&self.name);
        let flag = feature::read(&Waiter::for_server_refresh(&run.server, format!("feature {name}")), &name).await?;
        Ok(flag.known_instead.is_none().then(|| Self { value: Value::Value(flag.feature.effective()), ..self.clone() }))
    }

    async fn create(self, run: &Run, diags: &mut Diagnostics, _: &Self) -> Option<(Self, Private)> {
        let (name, waiter) = (string(&self.name), self.waiter(run, timeouts::budgets(diags, &self.timeouts).create));
        let flag = feature::read(&waiter, &name).await.explain(diags)?;
        if let Some(others) = &flag.known_instead {
            let near = near_names(&name, others.iter().map(String::as_str)).join(", ");
            let hint = if near.is_empty() { near } else { format!(" Near names: {near}.") };
            let detail =
                format!("Rancher lists no feature {name:?}, so its object is created and may have no effect.{hint}");
            diags.warn("name", "Unknown feature", detail);
        }
        let private = Private { owner: Some(marks::fresh_id()), ..Private::found_on(&flag) };
        let marks = edits(private.owner.clone(), Some(private.earlier));
        feature::set(&waiter, &flag, self.value.as_option(), &marks, is_on(&self.force)).await.explain(diags)?;
        Some((self, private))
    }

    async fn update(self, run: &Run, diags: &mut Diagnostics, prior: &Self, _: &Self, _: &mut Private) -> Option<Self> {
        if self.value != prior.value {
            let waiter = self.waiter(run, timeouts::budgets(diags, &self.timeouts).update);
            let flag = feature::read(&waiter, &string(&self.name)).await.explain(diags)?;
            feature::set(&waiter, &flag, self.value.as_option(), &Edits::new(), is_on(&self.force))
                .await
                .explain(diags)?;
        }
        Some(self)
    }

    async fn destroy(&self, run: &Run, diags: &mut Diagnostics, private: &Private) -> Option<()> {
        let waiter = self.waiter(run, timeouts::budgets(diags, &self.timeouts).delete);
        if let Some(reason) = self.restore(&waiter, private).await.explain(diags)? {
            let detail =
                format!("The feature {:?} {reason}, so it was only removed from the state.", string(&self.name));
            diags.warn("", "Feature left as it is", detail);
        }
        Some(())
    }

    async fn import(run: &Run, diags: &mut Diagnostics, id: &str) -> Option<(Self, Private)> {
        diags.valid("id", ids::OBJECT.check(id))?;
        let (imported, _) = Self { name: known(id), ..Self::default() }.plan(None);
        let flag = feature::read(&imported.waiter(run, Budget::of_provider(&run.server)), id).await.explain(diags)?;
        if flag.known_instead.is_some() {
            diags.fail("", "Nothing to import", format!("Rancher has no feature {id:?}."));
            return None;
        }
        Some((Self { value: Value::Value(flag.feature.effective()), ..imported }, Private::found_on(&flag)))
    }
}
