//! One plan that deletes an object at one address, and creates or imports it at another.
//!
//! That is what a rename, a new `for_each` key or a shift in `count` does without a `moved` block. Terraform plans the
//! two halves in no set order, so each enters one table, and whichever comes second fails the plan.

use std::collections::HashMap;
use std::sync::Mutex;

use tf_provider::Diagnostics;

use super::holding::{self, Hold};
use super::input::{Text, is_on};
use crate::kube::guard::DeletionPolicy;
use crate::ownership::ObjectName;
use crate::plugin::{Report, headline, list};
use crate::shared::lock;

/// The object that a resource stands for.
#[derive(Clone, Debug)]
pub struct Target {
    pub subject: ObjectName,
    /// The arguments that say which object it is. The last is its name.
    keys: Vec<Key>,
    /// The chart, if it may dictate some of the keys.
    pub chart: Text,
    /// What the object is to hold. A part that is null fits anything.
    pub content: Vec<Text>,
    owner_id: Text,
    adopts: bool,
}

#[derive(Clone, Debug)]
pub struct Key {
    pub attribute: &'static str,
    pub value: Text,
    /// The chart dictates it, whatever the configuration says.
    pub is_fixed: bool,
}

impl Key {
    pub fn new(attribute: &'static str, value: &Text) -> Self {
        Self { attribute, value: value.clone(), is_fixed: false }
    }
}

#[derive(Debug, PartialEq)]
enum Overlap {
    Same,
    /// It depends on this argument, which is not known yet.
    Unknown(&'static str),
    Different,
}

impl Target {
    pub fn new(subject: ObjectName, keys: Vec<Key>, hold: Hold<'_>) -> Self {
        let (owner_id, adopts) = (hold.owner_id.clone(), is_on(hold.adopt_existing));
        Self { subject, keys, chart: Text::Null, content: Vec::new(), owner_id, adopts }
    }

    fn overlap(&self, existing: &Self) -> Overlap {
        if self.subject.kind != existing.subject.kind {
            return Overlap::Different;
        }
        let mut overlap = Overlap::Same;
        for (wanted, found) in self.keys.iter().zip(&existing.keys).rev() {
            if wanted.value == found.value || (found.is_fixed && self.chart == existing.chart) {
                continue;
            }
            if !wanted.value.is_unknown() {
                return Overlap::Different;
            }
            overlap = Overlap::Unknown(wanted.attribute);
        }
        overlap
    }

    /// `None` if it may turn out to be any name.
    fn certain_name(&self) -> Option<&str> {
        self.keys.last().filter(|name| !name.is_fixed)?.value.as_deref_option()
    }

    pub fn may_be(&self, existing: &Self) -> bool {
        self.overlap(existing) != Overlap::Different
    }

    fn is_same(&self, existing: &Self) -> bool {
        self.overlap(existing) == Overlap::Same
    }

    fn has_content_of(&self, existing: &Self) -> bool {
        self.content
            .iter()
            .zip(&existing.content)
            .all(|(wanted, found)| wanted.is_null() || (wanted == found && wanted.is_value()))
    }
}

/// What the plan of one resource does with objects.
#[derive(Clone, Default)]
pub struct Entry {
    pub gives_up: Vec<Target>,
    /// For those that it gives up.
    pub policy: DeletionPolicy,
    /// The resource that gives them up is what a failed create has left.
    pub is_tainted: bool,
    pub creates: Vec<Target>,
    pub keeps: Vec<Target>,
}

impl Entry {
    /// An update changes which objects a resource has only if it has several. `wanted` is `None` if they are not known.
    pub fn for_update(held: Vec<Target>, wanted: Option<Vec<Target>>, policy: DeletionPolicy) -> Self {
        let Some(wanted) = wanted else { return Self { keeps: held, ..Self::default() } };
        let (mut is_kept, mut is_new) = (vec![false; held.len()], vec![true; wanted.len()]);
        for (old, new) in places(&held, &wanted).into_iter().filter(|(old, new)| wanted[*new].may_be(&held[*old])) {
            (is_kept[old], is_new[new]) = (true, false);
        }
        let mut entry = Self { policy, ..Self::default() };
        for (target, is_kept) in held.into_iter().zip(is_kept) {
            if is_kept { entry.keeps.push(target) } else { entry.gives_up.push(target) }
        }
        entry.creates.extend(wanted.into_iter().zip(is_new).filter_map(|(target, is_new)| is_new.then_some(target)));
        entry
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Clash {
    Certain(ObjectName),
    /// Whether it is the same object depends on an argument that is not known yet.
    Possible(ObjectName, &'static str),
}

#[derive(Default)]
struct Table {
    in_state: Vec<Target>,
    entries: Vec<Entry>,
}

#[derive(Default)]
pub struct Renames(Mutex<Table>);

impl Renames {
    /// The CLI passes each resource's state by before it plans that resource.
    pub fn note_in_state(&self, targets: Vec<Target>) {
        lock(&self.0).in_state.extend(targets);
    }

    /// Whether a resource of this state stands for the object, and has not been planned to keep it.
    pub fn may_be_replaced(&self, wanted: &Target) -> bool {
        let table = lock(&self.0);
        let mut kept = table.entries.iter().flat_map(|entry| &entry.keeps);
        table.in_state.iter().any(|target| wanted.is_same(target)) && !kept.any(|target| wanted.is_same(target))
    }

    pub fn enter(&self, entry: Entry) -> Vec<Clash> {
        let mut table = lock(&self.0);
        // The two halves of one replacement come in order.
        let mut clashes: Vec<_> =
            pairs(&entry.gives_up, &entry.creates).filter_map(|(old, new)| possible(old, new)).collect();
        for earlier in &table.entries {
            clashes.extend(table.clashes(earlier, &entry));
            clashes.extend(table.clashes(&entry, earlier));
        }
        table.entries.push(entry);
        clashes
    }
}

/// The positions in `old` and in `new` of the targets whose names may be the same.
fn places(old: &[Target], new: &[Target]) -> Vec<(usize, usize)> {
    let mut by_name: HashMap<_, Vec<usize>> = HashMap::new();
    for (place, target) in new.iter().enumerate().filter(|_| !old.is_empty()) {
        by_name.entry(target.certain_name()).or_default().push(place);
    }
    let mut found = Vec::new();
    for (place, target) in old.iter().enumerate() {
        let candidates = match target.certain_name() {
            None => (0..new.len()).collect(),
            name => [name, None].iter().filter_map(|name| by_name.get(name)).flatten().copied().collect::<Vec<_>>(),
        };
        found.extend(candidates.into_iter().map(|other| (place, other)));
    }
    found
}

fn pairs<'a>(old: &'a [Target], new: &'a [Target]) -> impl Iterator<Item = (&'a Target, &'a Target)> {
    places(old, new).into_iter().map(|(one, other)| (&old[one], &new[other]))
}

fn possible(old: &Target, new: &Target) -> Option<Clash> {
    let Overlap::Unknown(attribute) = new.overlap(old) else { return None };
    Some(Clash::Possible(old.subject.clone(), attribute))
}

impl Table {
    fn clashes(&self, giver: &Entry, taker: &Entry) -> Vec<Clash> {
        let abandons = giver.policy == DeletionPolicy::Abandon;
        let mut clashes = Vec::new();
        if giver.gives_up.is_empty() {
            return clashes;
        }
        for (old, new) in pairs(&giver.gives_up, &taker.creates) {
            let is_passed_on = abandons && (new.adopts || new.has_content_of(old));
            if new.is_same(old) && !is_passed_on && !(giver.is_tainted && self.has_twin(old)) {
                clashes.push(Clash::Certain(old.subject.clone()));
            } else if !abandons && new.keys.last().is_some_and(|name| !name.value.is_unknown()) {
                clashes.extend(possible(old, new));
            }
        }
        // A resource whose own id is on the object keeps it, whatever the other does.
        for (old, new) in pairs(&giver.gives_up, &taker.keeps).filter(|_| !abandons) {
            if new.is_same(old) && !holding::holds_beside(&new.owner_id, &old.owner_id) {
                clashes.push(Clash::Certain(old.subject.clone()));
            }
        }
        clashes
    }

    /// Two failed creates under `create_before_destroy` leave both in the state, under one address. No other resource
    /// shares the object of a failed create, so this does not depend on which states the CLI has passed by so far.
    fn has_twin(&self, old: &Target) -> bool {
        self.in_state.iter().any(|other| other.is_same(old) && holding::holds_beside(&other.owner_id, &old.owner_id))
    }
}

pub fn report(diags: &mut Diagnostics, type_name: &str, clashes: &[Clash]) {
    let certain: Vec<_> = clashes
        .iter()
        .filter_map(|clash| if let Clash::Certain(subject) = clash { Some(subject) } else { None })
        .collect();
    if let Some(ObjectName { kind, .. }) = certain.first() {
        let way_to_move = match *kind {
            "object" => {
                "\n- To move an object between manifests, first add it to the new one unchanged, and apply. Then \
                         remove it from the old one, and apply again."
            }
            _ => "",
        };
        let detail = format!(
            "This plan deletes the following at one address, and creates or imports it at another:\n{}\n\nNothing was \
             changed. If you renamed the resource or its key, add this block, in place of any `import` block:\n\n  \
             moved {{\n    from = {type_name}.OLD\n    to   = {type_name}.NEW\n  }}\n\n\
             - Write each address as the plan shows it, with `module.NAME.` in front if the resource is in a module.\n\
             - If entries of `count` have shifted, or two resources have swapped, use `for_each` with names as keys, \
             or move each one with `state mv`.\n\
             - If the resource is tainted and the plan destroys a deposed object of it, `untaint` it.{way_to_move}",
            list(&certain)
        );
        diags.fail(headline!("Resource needs a `moved` block"), detail);
    } else if let Some(Clash::Possible(subject, attribute)) = clashes.first() {
        let detail = format!(
            "This plan destroys the {subject}, and creates a {kind} whose `{attribute}` is not known until apply. So \
             the provider cannot check first that the new {kind} can be created. If it turns out to be the same \
             {kind}, it is deleted and then created again, and its data is kept.\n\nTo avoid this, give `{attribute}` a \
             value that is known in the plan, or first apply what it depends on with `-target`.",
            kind = subject.kind
        );
        diags.warn(headline!("Object may be deleted and created again"), detail);
    }
}

#[cfg(test)]
mod tests {
    use super::super::input::{Flag, known};
    use super::*;

    fn target(name: &str, owner_id: &str) -> Target {
        let subject = ObjectName { kind: "release", id: name.to_owned() };
        let hold = Hold { owner_id: &known(owner_id), adopt_existing: &Flag::Null, identity: &Text::Null };
        let keys = vec![Key::new("cluster_id", &known("local")), Key::new("name", &known(name))];
        Target { content: vec![known("one")], ..Target::new(subject, keys, hold) }
    }

    fn destroy(old: Target, policy: DeletionPolicy) -> Entry {
        Entry { gives_up: vec![old], policy, ..Entry::default() }
    }

    fn create(new: Target) -> Entry {
        Entry { creates: vec![new], ..Entry::default() }
    }

    fn keep(target: Target) -> Entry {
        Entry { keeps: vec![target], ..Entry::default() }
    }

    fn replace(from: &str, to: &str) -> Entry {
        Entry { gives_up: vec![target(from, from)], creates: vec![target(to, "")], ..Entry::default() }
    }

    fn orders(entries: &[Entry]) -> Vec<Vec<Entry>> {
        let Some((first, rest)) = entries.split_first() else { return vec![Vec::new()] };
        let at_each_place = |order: Vec<Entry>| {
            (0..=order.len()).map(move |place| [&order[..place], std::slice::from_ref(first), &order[place..]].concat())
        };
        orders(rest).into_iter().flat_map(at_each_place).collect()
    }

    /// The clashes, which must be the same in every order of calls, and beside resources that have nothing to do with
    /// it.
    fn outcome(in_state: &[Target], entries: &[Entry]) -> Vec<String> {
        let bystanders =
            [keep(target("x", "x")), create(target("y", "")), destroy(target("z", "z"), DeletionPolicy::KeepData)];
        let mut outcomes = orders(&[entries, &bystanders].concat()).into_iter().map(|order| {
            let renames = Renames::default();
            renames.note_in_state(in_state.to_vec());
            let describe = |clash| match clash {
                Clash::Certain(subject) => subject.id,
                Clash::Possible(subject, attribute) => format!("{} if {attribute}", subject.id),
            };
            let mut clashes: Vec<_> = order.into_iter().flat_map(|entry| renames.enter(entry)).map(describe).collect();
            clashes.sort();
            clashes
        });
        let first = outcomes.next().unwrap();
        assert!(outcomes.all(|other| other == first));
        first
    }

    #[test]
    fn a_destroy_beside_a_create_passes_only_if_the_object_is_passed_on() {
        for policy in [DeletionPolicy::KeepData, DeletionPolicy::Delete, DeletionPolicy::Abandon] {
            let contents = [(known("one"), true), (Text::Null, true), (known("two"), false), (Text::Unknown, false)];
            for ((content, fits), adopts) in contents.into_iter().flat_map(|it| [(it.clone(), false), (it, true)]) {
                let (old, new) = (target("a", "old"), Target { content: vec![content], adopts, ..target("a", "") });
                let passes = policy == DeletionPolicy::Abandon && (fits || adopts);
                let clashes = outcome(std::slice::from_ref(&old), &[destroy(old.clone(), policy), create(new)]);
                assert_eq!(clashes.is_empty(), passes, "{policy:?}, {fits}, {adopts}");
            }
        }
    }

    #[test]
    fn a_destroy_beside_a_kept_object_passes_only_if_that_is_held_under_its_own_id() {
        let rows = [
            ("old", "sharer", true),
            ("old", "imported-long-ago", true),
            ("old", "old", false),
            ("old", "pending-new", false),
            ("imported-old", "imported-new", false),
        ];
        for (old, new, passes) in rows {
            let entries = |policy| [destroy(target("a", old), policy), keep(target("a", new))];
            assert_eq!(outcome(&[], &entries(DeletionPolicy::KeepData)).is_empty(), passes, "{old}, {new}");
            assert_eq!(outcome(&[], &entries(DeletionPolicy::Abandon)), [""; 0]);
        }
    }

    #[test]
    fn shifts_and_swaps_fail_and_plain_replacements_do_not() {
        let last = destroy(target("c", "c"), DeletionPolicy::KeepData);
        assert_eq!(outcome(&[], &[replace("a", "b"), replace("b", "c"), last]), ["b", "c"]);
        assert_eq!(outcome(&[], &[replace("a", "b"), replace("b", "a")]), ["a", "b"]);
        assert_eq!(outcome(&[], &[replace("a", "b"), replace("c", "c")]), [""; 0]);
    }

    #[test]
    fn a_deposed_object_is_no_rename() {
        let in_state = [target("a", "deposed"), target("a", "tainted")];
        let old = destroy(target("a", "deposed"), DeletionPolicy::KeepData);
        let entries = |is_tainted| [Entry { is_tainted, ..old.clone() }, create(target("a", ""))];
        assert_eq!(outcome(&in_state, &entries(true)), [""; 0]);
        // The other one may only share the object, and the CLI may come to it later.
        assert_eq!([outcome(&in_state, &entries(false)), outcome(&[], &entries(false))], [["a"]; 2]);
    }

    #[test]
    fn an_unknown_key_only_warns() {
        let mut entry = replace("a", "a");
        entry.creates[0].keys[0].value = Text::Unknown;
        assert_eq!(outcome(&[], std::slice::from_ref(&entry)), ["a if cluster_id"]);
        let halves = [destroy(target("a", "a"), DeletionPolicy::KeepData), create(entry.creates.remove(0))];
        assert_eq!(outcome(&[], &halves), ["a if cluster_id"]);
    }
}
