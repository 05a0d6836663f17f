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
use crate::rancher::kube::Edits;
use crate::rancher::{Kind, Optional};
use crate::readiness::{Budget, Failure, Waiter, feature};
use crate::release::marks;

/// Holds [`Earlier`] on the object, where a create that was cut short and a replacement both find it.
const EARLIER: &str = "rancherapps/earlier";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Feature {
    id: Text,
    owner_id: Text,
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

impl Earlier {
    fn recorded_on(flag: &feature::Flag) -> Option<Self> {
        serde_json::from_str(flag.feature.annotations.get(EARLIER)?).ok()
    }

    /// The annotation that keeps the earlier value through a write to `flag`.
    fn keep(flag: &feature::Flag) -> (String, Option<String>) {
        let earlier =
            Self::recorded_on(flag).unwrap_or(Self { value: flag.feature.value, had_no_object: !flag.has_object });
        (EARLIER.to_owned(), Some(serde_json::json!(earlier).to_string()))
    }
}

impl Feature {
    fn waiter(&self, run: &Run, budget: Budget) -> Waiter {
        Waiter::on_server(&run.server, format!("feature {}", string(&self.name)), budget)
    }

    /// Returns the reason if the flag has to stay as it is.
    async fn restore(&self, waiter: &Waiter) -> Result<Option<&'static str>, Failure> {
        let name = string(&self.name);
        let flag = feature::read(waiter, &name).await?;
        // An imported flag that was never changed has nothing to go back to.
        let Some(earlier) = Earlier::recorded_on(&flag) else { return Ok(None) };
        let (status, owner) = (&flag.feature.status, flag.feature.annotations.get(marks::OWNER));
        if owner.is_some_and(|owner| Some(owner) != self.owner_id.as_ref_option()) {
            return Ok(Some("now belongs to another resource"));
        } else if status.locked_value.is_some_and(|locked| earlier.value.unwrap_or(status.default) != locked) {
            return Ok(Some("has been locked by Rancher"));
        }
        // Deleting the object alone would leave Rancher running with the value.
        let unmarked = Edits::from([marks::OWNER, EARLIER].map(|key| (key.to_owned(), None)));
        feature::set(waiter, &flag, earlier.value, &unmarked, is_on(&self.force)).await?;
        if earlier.had_no_object {
            let delete = || async { Ok(waiter.server.client.delete_feature(&name).await.unless(&[Kind::Forbidden])?) };
            waiter.until(format!("feature {name}"), delete).await?;
        }
        Ok(None)
    }
}

#[async_trait]
impl Managed for Feature {
    type Private = ();

    fn block() -> Block {
        let fields = [
            computed("id", STRING, "The same as `name`."),
            schema::owner_id(),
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

    fn plan(&self, prior: Option<(&Self, &())>) -> (Self, Vec<&'static str>) {
        let owner_id = prior.map_or(Value::Unknown, |(prior, ())| prior.owner_id.clone());
        let mut next = Self { id: self.name.clone(), owner_id, ..self.clone() };
        default_to(&mut next.force, false);
        (next, Vec::from_iter(prior.filter(|(prior, _)| prior.name != self.name).map(|_| "name")))
    }

    async fn read(&self, run: &Run, _: &mut Diagnostics, (): &mut ()) -> Result<Option<Self>, Failure> {
        let name = string(&self.name);
        let flag = feature::read(&Waiter::for_server_refresh(&run.server, format!("feature {name}")), &name).await?;
        Ok(flag.known_instead.is_none().then(|| Self { value: Value::Value(flag.feature.effective()), ..self.clone() }))
    }

    async fn create(self, run: &Run, diags: &mut Diagnostics, _: &Self) -> Option<(Self, ())> {
        let (name, waiter) = (string(&self.name), self.waiter(run, timeouts::budgets(diags, &self.timeouts).create));
        let flag = feature::read(&waiter, &name).await.explain(diags)?;
        if let Some(others) = &flag.known_instead {
            let near = near_names(&name, others.iter().map(String::as_str)).join(", ");
            let hint = if near.is_empty() { near } else { format!(" Near names: {near}.") };
            let detail =
                format!("Rancher lists no feature {name:?}, so its object is created and may have no effect.{hint}");
            diags.warn("name", "Unknown feature", detail);
        }
        let owner = marks::fresh_id();
        let marks = Edits::from([Earlier::keep(&flag), (marks::OWNER.to_owned(), Some(owner.clone()))]);
        feature::set(&waiter, &flag, self.value.as_option(), &marks, is_on(&self.force)).await.explain(diags)?;
        Some((Self { owner_id: known(&owner), ..self }, ()))
    }

    async fn update(self, run: &Run, diags: &mut Diagnostics, prior: &Self, _: &Self, (): &mut ()) -> Option<Self> {
        if self.value != prior.value {
            let waiter = self.waiter(run, timeouts::budgets(diags, &self.timeouts).update);
            let flag = feature::read(&waiter, &string(&self.name)).await.explain(diags)?;
            feature::set(
                &waiter,
                &flag,
                self.value.as_option(),
                &Edits::from([Earlier::keep(&flag)]),
                is_on(&self.force),
            )
            .await
            .explain(diags)?;
        }
        Some(self)
    }

    async fn destroy(&self, run: &Run, diags: &mut Diagnostics, (): &()) -> Option<()> {
        let waiter = self.waiter(run, timeouts::budgets(diags, &self.timeouts).delete);
        if let Some(reason) = self.restore(&waiter).await.explain(diags)? {
            let detail =
                format!("The feature {:?} {reason}, so it was only removed from the state.", string(&self.name));
            diags.warn("", "Feature left as it is", detail);
        }
        Some(())
    }

    async fn import(run: &Run, diags: &mut Diagnostics, id: &str) -> Option<(Self, ())> {
        diags.valid("id", ids::OBJECT.check(id))?;
        let (imported, _) = Self { name: known(id), ..Self::default() }.plan(None);
        let flag = feature::read(&imported.waiter(run, Budget::of_provider(&run.server)), id).await.explain(diags)?;
        if flag.known_instead.is_some() {
            diags.fail("", "Nothing to import", format!("Rancher has no feature {id:?}."));
            return None;
        }
        let owner_id = flag.feature.annotations.get(marks::OWNER).cloned().into();
        Some((Self { value: Value::Value(flag.feature.effective()), owner_id, ..imported }, ()))
    }
}
