//! `rancherapps_feature`.

mod flag;
mod held;

use async_trait::async_trait;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use self::held::HeldFlag;
use crate::helm::index::near_names;
use crate::ownership::held::{Found, Held, Work, give_up};
use crate::ownership::lock::lock_object;
use crate::ownership::{Intent, Notice};
use crate::plugin::{Report, headline};
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::holding::{self, Hold};
use crate::terraform::ids;
use crate::terraform::input::{Check, Flag, Text, is_on, known, string};
use crate::terraform::renames::{Key, Target};
use crate::terraform::report::{self, Explain};
use crate::terraform::resource::{Call, Resource};
use crate::terraform::schema::{Attributes, attributes, computed, optional, required};
use crate::terraform::timeouts::{self, Timeouts};
use crate::wait::{Failure, Purpose, Scope, Waiter};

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
    fn waiter(&self, provider: &ConfiguredProvider, purpose: Purpose) -> Waiter {
        provider.waiter(Scope::Rancher, format!("feature {}", string(&self.name)), purpose)
    }

    fn hold(&self) -> Hold<'_> {
        Hold { owner_id: &self.owner_id, adopt_existing: &self.adopt_existing, identity: &Text::Null }
    }

    fn held(&self) -> HeldFlag {
        HeldFlag { name: string(&self.name), value: is_on(&self.value), force: is_on(&self.force) }
    }
}

#[async_trait]
impl Resource for Feature {
    type Private = ();

    const TYPE_NAME: &'static str = "rancherapps_feature";
    const DESCRIPTION: &'static str = "A Rancher feature flag. If the change makes Rancher restart, the apply waits until Rancher answers \
         again. A destroy restores the earlier value.";

    fn validate(&self, diags: &mut Diagnostics) {
        diags.name("name", &self.name, ids::OBJECT);
        timeouts::budgets(diags, &self.timeouts);
    }

    fn targets(&self, _: Option<&()>) -> Option<Vec<Target>> {
        Some(vec![Target::new(self.held().subject(), vec![Key::new("name", &self.name)], self.hold())])
    }

    fn plan(&self, prior: Option<(&Self, &())>) -> (Self, Vec<&'static str>) {
        let owner_id = prior.map_or(Value::Unknown, |(prior, ())| holding::planned_id(&prior.owner_id));
        let next = Self { id: self.name.clone(), owner_id, ..self.clone().with_defaults() };
        (next, Vec::from_iter(prior.filter(|(prior, _)| prior.name != self.name).map(|_| "name")))
    }

    async fn read(&self, Call { provider, diags, .. }: Call<'_, Self>) -> Result<Option<Self>, Failure> {
        let name = string(&self.name);
        let flag = flag::read(&self.waiter(provider, Purpose::Refresh), &name).await?;
        let Found { stored: flag, live, .. } = self.held().found(flag);
        self.hold().refresh(diags, self.held().subject(), &live);
        Ok(flag.known_instead.is_none().then(|| Self { value: Value::Value(flag.feature.effective()), ..self.clone() }))
    }

    async fn create(self, _: &Self, Call { provider, diags, .. }: Call<'_, Self>) -> Option<Self> {
        let (name, waiter) =
            (string(&self.name), self.waiter(provider, timeouts::budgets(diags, &self.timeouts).create));
        let flag = flag::read(&waiter, &name).await.explain(diags)?;
        if let Some(others) = &flag.known_instead {
            let near = near_names(&name, others.iter().map(String::as_str)).join(", ");
            let hint = if near.is_empty() { near } else { format!(" Similar names: {near}.") };
            let detail =
                format!("Rancher lists no feature {name:?}, so its object is created and may have no effect.{hint}");
            diags.warn(headline!("Unknown feature").on("name"), detail);
        }
        let (held, me) = (self.held(), self.hold().for_create());
        let _turn = lock_object(&waiter, &held.subject()).await.explain(diags)?;
        // A failed create is never tainted: restoring the flag, only to set it again, could restart Rancher twice.
        let mut work = Work::new(&held, &me, Intent::Create);
        let Some(applied) = work.finish(&waiter).await.explain(diags) else {
            work.withdraw(&waiter.for_cleanup()).await;
            return None;
        };
        // A flag is always there already.
        report::warn(diags, applied.notice.filter(|notice| !matches!(notice, Notice::PickedUp(_))));
        Some(Self { owner_id: known(me.id()), ..self })
    }

    async fn update(self, prior: &Self, _: &Self, Call { provider, diags, .. }: Call<'_, Self>) -> Option<Self> {
        if self.value != prior.value || self.hold().takes_over(prior.hold()) {
            let (held, waiter) = (self.held(), self.waiter(provider, timeouts::budgets(diags, &self.timeouts).update));
            let me = self.hold().for_update(prior.hold());
            let _turn = lock_object(&waiter, &held.subject()).await.explain(diags)?;
            let applied = Work::new(&held, &me, Intent::Update).finish(&waiter).await.explain(diags)?;
            report::warn(diags, applied.notice);
        }
        Some(self)
    }

    async fn check_replacement(&self, prior: &Self, Call { provider, diags, .. }: Call<'_, Self>) -> Option<()> {
        if self.name == prior.name || self.name.is_unknown() || self.value.is_unknown() {
            return Some(());
        }
        let waiter = self.waiter(provider, timeouts::budgets(diags, &self.timeouts).create);
        Work::new(&self.held(), &self.hold().for_create(), Intent::Create).check(&waiter).await.explain(diags)
    }

    async fn destroy(&self, _: Option<&Self>, Call { provider, diags, .. }: Call<'_, Self>) -> Option<()> {
        let (held, waiter) = (self.held(), self.waiter(provider, timeouts::budgets(diags, &self.timeouts).delete));
        let _turn = lock_object(&waiter, &held.subject()).await.explain(diags)?;
        let notice = give_up(&held, &waiter, &self.hold().in_state(), Intent::Destroy).await.explain(diags)?;
        report::warn(diags, notice);
        Some(())
    }

    async fn import(provider: &ConfiguredProvider, diags: &mut Diagnostics, id: &str) -> Option<(Self, ())> {
        diags.valid("id", ids::OBJECT.check(id))?;
        let (imported, _) = Self { name: known(id), ..Self::default() }.plan(None);
        let flag = flag::read(&imported.waiter(provider, Purpose::Import), id).await.explain(diags)?;
        if flag.known_instead.is_some() {
            diags.fail(headline!("Nothing to import"), format!("Rancher has no feature {id:?}."));
            return None;
        }
        let Found { stored: flag, live, .. } = imported.held().found(flag);
        let owner_id = holding::imported_id(diags, [(imported.held().subject(), live.holders)]);
        Some((Self { value: Value::Value(flag.feature.effective()), owner_id, ..imported }, ()))
    }
}
