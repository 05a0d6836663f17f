//! A seeded property test of every resource's `plan`: make some arguments unknown, plan, fill them in, plan again, and
//! compare the two plans as the CLIs do. Cases are drawn from the schema, so a new argument is covered at once.

mod compare;
mod draw;
pub mod edits;

use fastrand::Rng;
use serde::de::DeserializeOwned;
use tf_provider::Diagnostics;
use tf_provider::value::Value;

use crate::cluster::sync;
use crate::plugin::unknowns::Members;
use crate::terraform::resource::Resource;
use crate::{app, catalog, feature, fleet, manifest};

const CASES: u64 = 1500;

fn typed<M: DeserializeOwned>(members: &Members) -> M {
    rmp_serde::from_slice(&rmp_serde::to_vec_named(members).unwrap()).unwrap()
}

fn members_of(object: &impl serde::Serialize) -> Option<Members> {
    rmp_serde::from_slice(&rmp_serde::to_vec_named(object).ok()?).ok()
}

struct Prior<M: Resource> {
    state: M,
    private: M::Private,
}

struct Plan {
    state: Members,
    replaces: bool,
}

fn plan<M: Resource>(config: &Members, prior: Option<&Prior<M>>) -> Plan {
    let (planned, replace) = typed::<M>(config).plan(prior.map(|prior| (&prior.state, &prior.private)));
    Plan { state: members_of(&planned.without_write_only()).unwrap(), replaces: !replace.is_empty() }
}

fn is_accepted<M: Resource>(config: &Members) -> bool {
    let mut diags = Diagnostics::default();
    typed::<M>(config).validate(&mut diags);
    diags.errors.is_empty()
}

/// Draws until the resource accepts the configuration.
fn accepted<M: Resource>(mut draw: impl FnMut() -> Members) -> Members {
    (0..1000).map(|_| draw()).find(is_accepted::<M>).expect("an argument needs valid samples in draw.rs")
}

/// The state that `config` left, or the one that an import or a move of the same object gives.
fn prior<M: Resource>(rng: &mut Rng, config: &Members) -> Prior<M> {
    let block = M::block();
    let mut state = draw::filled(rng, &block, plan::<M>(config, None).state);
    let private = draw::private(rng);
    match rng.u8(..3) {
        0 => Prior { state: typed(&state), private },
        1 => Prior { state: typed(&draw::as_found(rng, &block, state)), private },
        _ => {
            state.iter_mut().filter(|(name, _)| !config[*name].is_value() && rng.bool()).for_each(|(_, value)| {
                *value = Value::Null;
            });
            let json = serde_json::to_vec(&typed::<M>(&draw::as_found(rng, &block, state))).unwrap();
            // Only the types of rancher2 have our attributes.
            let (state, private) = match M::MOVES_FROM.iter().find(|source| source.starts_with("rancher2_")) {
                Some(source) => M::from_other_type(&mut Diagnostics::default(), source, &json).unwrap(),
                None => (serde_json::from_slice(&json).unwrap(), M::Private::default()),
            };
            Prior { state, private }
        }
    }
}

/// Tells whether the case was an update in place, which is the kind that can go wrong.
fn check<M: Resource>(seed: u64) -> Result<bool, String> {
    let (rng, block) = (&mut Rng::with_seed(seed), M::block());
    let earlier = accepted::<M>(|| draw::config(rng, &block));
    let prior = (rng.u8(..10) > 0).then(|| prior::<M>(rng, &earlier));
    let config = accepted::<M>(|| draw::edited(rng, &block, earlier.clone()));
    let partial = draw::partly_unknown(rng, &block, config.clone());

    // A replacement is planned again as a create, in both plans.
    let prior = prior.filter(|prior| !plan(&partial, Some(prior)).replaces);
    let before = prior.as_ref().and_then(|prior| members_of(&prior.state)).unwrap_or_default();
    let (first, second) = (plan(&partial, prior.as_ref()), plan(&config, prior.as_ref()));
    let write_only = Vec::from_iter(M::names_where(|declaration| declaration.is_write_only));
    let verdict = || {
        compare::is_valid(&block, &write_only, &before, &partial, &first.state)?;
        compare::is_valid(&block, &write_only, &before, &config, &second.state)?;
        if first.state == before {
            // There is nothing to apply, so there is no second plan.
            return Ok(false);
        }
        if second.replaces {
            return Err("the update became a replacement".to_owned());
        }
        compare::is_compatible(&first.state, &second.state)?;
        Ok(prior.is_some())
    };
    verdict().map_err(|fault| format!("seed {seed}: {fault}\nprior: {before:?}\nconfiguration: {partial:?}"))
}

fn plans_are_consistent<M: Resource>() {
    let updates = (0..CASES).filter(|seed| check::<M>(*seed).unwrap_or_else(|fault| panic!("{fault}"))).count();
    assert!(updates as u64 > CASES / 10, "{updates} updates: the cases test too little");
}

#[test]
fn apps() {
    plans_are_consistent::<app::App>();
}

#[test]
fn catalogs() {
    plans_are_consistent::<catalog::Catalog>();
}

#[test]
fn cluster_syncs() {
    plans_are_consistent::<sync::ClusterSync>();
}

#[test]
fn features() {
    plans_are_consistent::<feature::Feature>();
}

#[test]
fn fleet_apps() {
    plans_are_consistent::<fleet::FleetApp>();
}

#[test]
fn fleet_repos() {
    plans_are_consistent::<fleet::FleetRepo>();
}

#[test]
fn manifests() {
    plans_are_consistent::<manifest::Manifest>();
}

#[test]
fn patches() {
    plans_are_consistent::<crate::patch::Patch>();
}
