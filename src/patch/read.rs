//! Refreshing a patch: which objects no longer have its values, and who has changed them.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use tf_provider::Diagnostics;

use super::record::{FIELD_MANAGER, Record};
use super::work::{PatchWork, Seen};
use super::{Patch, write};
use crate::kube::drift::first_fields;
use crate::manifest::Entry;
use crate::object::ObjectMap;
use crate::terraform::configured::ConfiguredProvider;
use crate::terraform::input::{string, texts};
use crate::wait::{Failure, Purpose};

pub async fn refresh(state: &Patch, provider: &ConfiguredProvider) -> Result<Patch, Failure> {
    let (waiter, id) = (&write::waiter(provider, state, Purpose::Refresh), &string(&state.owner_id));
    let items = state.items(&mut Diagnostics::default()).into_iter().flatten();
    let digests: &ObjectMap<_> = &items.filter_map(|item| Some((item.object, item.settings?.digest))).collect();
    let line = |entry| async move {
        let object = state.object_of(entry);
        let work = PatchWork::new(id, &object, None);
        let Some(seen) = waiter.ask(object.to_string(), || work.look(waiter.api())).await? else {
            return Ok(Some(format!("{object} is missing")));
        };
        let drift = drift(state, entry, digests.get(&object), &seen);
        Ok::<_, Failure>(drift.map(|drift| format!("{} {drift}", seen.live.reference())))
    };
    let lines = try_join_all(state.entries().iter().map(line).collect::<Vec<_>>()).await?;
    Ok(Patch { drifted_objects: texts(lines.into_iter().flatten()), ..state.clone() })
}

/// `digest` is that of the state's text, which it has only for `yaml`.
fn drift(state: &Patch, entry: &Entry, digest: Option<&String>, Seen { live, own, .. }: &Seen) -> Option<String> {
    let Some(Record { version, changes: Some(changes), .. }) = own else {
        return Some("has no record of this patch, so it was probably replaced".to_owned());
    };
    if *version != state.version_of(entry) || digest.is_some_and(|digest| *digest != changes.digest) {
        return Some("has another version of this patch".to_owned());
    }
    let lost = changes.lost(&live.json);
    let writers = lost.iter().flat_map(|path| path.writers(&live.json)).filter(|writer| writer != FIELD_MANAGER);
    let writers = Vec::from_iter(writers.collect::<BTreeSet<_>>()).join(" and ");
    let by = if writers.is_empty() { "removed by someone".to_owned() } else { format!("overwritten by {writers}") };
    let fields = first_fields(&lost.iter().map(ToString::to_string).collect::<Vec<_>>());
    (!lost.is_empty()).then(|| format!("differs in {}, {by}", fields.join(", ")))
}
