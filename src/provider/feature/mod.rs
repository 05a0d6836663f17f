//! `rancherapps_feature`.

mod held;

use async_trait::async_trait;
use held::HeldFlag;
use tf_provider::Diagnostics;
use tf_provider::schema::Block;
use tf_provider::value::Value;

use super::input::{Check, Flag, Text, is_on, known, string};
use super::managed::Managed;
use super::report::{self, Explain};
use super::run::Run;
use super::schema::{self, Attributes, attributes, computed, optional, required};
use super::succession::{Key, Target};
use super::timeouts::{self, Timeouts};
use super::{holding, ids};
use crate::helm::index::near_names;
use crate::objects::ownership::Notice;
use crate::objects::ownership::held::{self as ownership, Disposal, Held};
use crate::plugin::{Report, headline};
use crate::readiness::{Budget, Failure, Waiter, feature};

attributes! {
    pub struct Feature {
        id: Text = computed("The same as `name`."),
        owner_id: Text = holding::owner_id(),
        name: Text = required("The name of the feature flag."),
        value: Flag = required("The value that the flag should have."),
        force: Flag = optional(
            "Turn `embedded-cluster-api` off even if the Cluster API CRDs are missing. Without those CRDs, Rancher \
             2.7.3 to 2.12 does not start again.",
        )
        .with_default(false),
        adopt_existing: Flag = holding::adopt_existing("feature flag"),
        timeouts: Value<Timeouts> = timeouts::block(),
    }
}

impl Feature {
    fn waiter(&self, run: &Run, budget: Budget) -> Waiter {
        Waiter::on_server(&run.server, format!("feature {}", string(&self.name)), budget)
    }

    fn held(&self) -> HeldFlag {
        HeldFlag { name: string(&self.name), value: is_on(&self.value), force: is_on(&self.force) }
    }
}

#[async_trait]
impl Managed for Feature {
    type Private = ();

    fn block() -> Block {
        schema::block::<Self>(
            "A Rancher feature flag. If the change makes Rancher restart, the apply waits until Rancher answers \
             again. A destroy restores the earlier value.",
        )
    }

    fn validate(&self, diags: &mut Diagnostics) {
        diags.name("name", &self.name, ids::OBJECT);
        timeouts::budgets(diags, &self.timeouts);
    }

    fn target(&self, _: Option<&()>) -> Option<Target> {
        let keys = vec![Key::new("name", &self.name)];
        Some(Target { subject: self.held().subject(), keys, chart: Value::Null, owner_id: self.owner_id.clone() })
    }

    fn plan(&self, prior: Option<(&Self, &())>) -> (Self, Vec<&'static str>) {
        let owner_id = prior.map_or(Value::Unknown, |(prior, ())| prior.owner_id.clone());
        let next = Self { id: self.name.clone(), owner_id, ..self.clone().with_defaults() };
        (next, Vec::from_iter(prior.filter(|(prior, _)| prior.name != self.name).map(|_| "name")))
    }

    async fn read(&self, run: &Run, diags: &mut Diagnostics, (): &mut ()) -> Result<Option<Self>, Failure> {
        let name = string(&self.name);
        let flag = feature::read(&Waiter::for_server_refresh(&run.server, format!("feature {name}")), &name).await?;
        let (held, me) = (self.held(), holding::in_state(&self.owner_id));
        report::warn(diags, Notice::for_relation(held.subject(), held.holders(&flag, &me).relation(&me)));
        Ok(flag.known_instead.is_none().then(|| Self { value: Value::Value(flag.feature.effective()), ..self.clone() }))
    }

    async fn create(self, run: &Run, diags: &mut Diagnostics, _: &Self) -> Option<(Self, ())> {
        let (name, waiter) = (string(&self.name), self.waiter(run, timeouts::budgets(diags, &self.timeouts).create));
        let flag = feature::read(&waiter, &name).await.explain(diags)?;
        if let Some(others) = &flag.known_instead {
            let near = near_names(&name, others.iter().map(String::as_str)).join(", ");
            let hint = if near.is_empty() { near } else { format!(" Similar names: {near}.") };
            let detail =
                format!("Rancher lists no feature {name:?}, so its object is created and may have no effect.{hint}");
            diags.warn(headline!("Unknown feature").on("name"), detail);
        }
        let (held, me) = (self.held(), holding::for_create(&self.adopt_existing));
        let _turn = run.lock(&waiter, &held.subject()).await.explain(diags)?;
        // A failed create is never tainted: restoring the flag, only to set it again, could restart Rancher twice.
        let applied = ownership::create(&held, &waiter, &me).await.map_err(|failure| failure.error).explain(diags)?;
        // A flag is always there already.
        report::warn(diags, applied.notice.filter(|notice| !matches!(notice, Notice::PickedUp(_))));
        Some((Self { owner_id: known(me.id()), ..self }, ()))
    }

    async fn update(self, run: &Run, diags: &mut Diagnostics, prior: &Self, _: &Self, (): &mut ()) -> Option<Self> {
        if self.value != prior.value || holding::begins_adopting(&self.adopt_existing, &prior.adopt_existing) {
            let (held, waiter) = (self.held(), self.waiter(run, timeouts::budgets(diags, &self.timeouts).update));
            let me = holding::for_update(&prior.owner_id, &self.adopt_existing, &prior.adopt_existing);
            let _turn = run.lock(&waiter, &held.subject()).await.explain(diags)?;
            let applied = ownership::update(&held, &waiter, &me).await.explain(diags)?;
            report::warn(diags, applied.notice);
        }
        Some(self)
    }

    async fn destroy(&self, run: &Run, diags: &mut Diagnostics, (): &mut (), disposal: Disposal) -> Option<()> {
        let (held, waiter) = (self.held(), self.waiter(run, timeouts::budgets(diags, &self.timeouts).delete));
        let _turn = run.lock(&waiter, &held.subject()).await.explain(diags)?;
        let notice =
            ownership::destroy(&held, &waiter, &holding::in_state(&self.owner_id), disposal).await.explain(diags)?;
        report::warn(diags, notice);
        Some(())
    }

    async fn import(run: &Run, diags: &mut Diagnostics, id: &str) -> Option<(Self, ())> {
        diags.valid("id", ids::OBJECT.check(id))?;
        let (imported, _) = Self { name: known(id), ..Self::default() }.plan(None);
        let flag = feature::read(&imported.waiter(run, Budget::of_provider(&run.server)), id).await.explain(diags)?;
        if flag.known_instead.is_some() {
            diags.fail(headline!("Nothing to import"), format!("Rancher has no feature {id:?}."));
            return None;
        }
        let held = imported.held();
        let owner_id = held.holders(&flag, &holding::in_state(&Value::Null)).id_for_import();
        report::warn(diags, owner_id.as_ref().map(|_| Notice::ImportedFromResource(held.subject())));
        Some((Self { value: Value::Value(flag.feature.effective()), owner_id: owner_id.into(), ..imported }, ()))
    }
}
