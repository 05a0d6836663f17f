//! `terraform query`: resources that have an identity and can be listed.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use tf_provider::Diagnostics;
use tf_provider::schema::Block;

use super::handler::{bytes, handle, packed};
use super::wire::list_resource::{Event, Request};
use super::{Identity, IdentityAttribute, Report, headline, identity};

/// How many objects are read at the same time.
const READS_IN_FLIGHT: usize = 8;

/// One result of a list.
pub struct Found {
    pub identity: Identity,
    pub display_name: String,
}

#[async_trait]
pub trait AnyListable: Send + Sync {
    fn identity_attributes(&self) -> &'static [IdentityAttribute];
    /// `None` if the state is null, or does not name its object yet.
    fn identity_in(&self, state: &[u8]) -> Option<Identity>;
    fn import_id(&self, diags: &mut Diagnostics, identity: &Identity) -> Option<String>;

    /// Of the `config` block in a `list` block.
    fn schema(&self) -> Block;
    fn validate(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<()>;
    async fn list(&self, diags: &mut Diagnostics, config: &[u8]) -> Option<Vec<Found>>;
    /// The state to print for a result, and to generate its configuration from.
    async fn describe(&self, diags: &mut Diagnostics, identity: &Identity) -> Option<Vec<u8>>;
}

fn keep_to_limit(diags: &mut Diagnostics, found: &mut Vec<Found>, limit: i64) {
    // The CLI would drop the rest without a word.
    if let Some(limit) = usize::try_from(limit).ok().filter(|limit| (1..found.len()).contains(limit)) {
        let total = found.len();
        let detail = format!("Only {limit} of {total} results are shown. Set `limit = {total}` in the `list` block.");
        diags.warn(headline!("List is incomplete"), detail);
        found.truncate(limit);
    }
}

async fn event(listable: Arc<dyn AnyListable>, found: Found, with_state: bool) -> Event {
    let Found { identity, display_name } = found;
    let mut event = Event { identity: identity::encode(&identity), display_name, ..Event::default() };
    if with_state {
        // A scope for each object keeps one's secrets from hiding equal texts in another's values.
        let (state, diagnostics) = handle!(|diags| listable.describe(diags, &identity).await);
        event.resource_object = state.and_then(packed);
        event.diagnostic = diagnostics;
    }
    event
}

pub(super) async fn events(listable: Arc<dyn AnyListable>, request: Request) -> BoxStream<'static, Event> {
    let Request { config, include_resource_object, limit, .. } = request;
    let (found, diagnostics) = handle!(|diags| {
        let mut found = listable.list(diags, &bytes(config)).await?;
        keep_to_limit(diags, &mut found, limit);
        Some(found)
    });
    // These come first, because the CLI stops reading once it has `limit` results.
    let about_the_list = (!diagnostics.is_empty()).then(|| Event { diagnostic: diagnostics, ..Event::default() });
    let read = move |found| event(listable.clone(), found, include_resource_object);
    let results = stream::iter(found.unwrap_or_default()).map(read).buffered(READS_IN_FLIGHT);
    stream::iter(about_the_list).chain(results).boxed()
}
