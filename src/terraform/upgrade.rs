//! Bringing a stored state up to its resource's present version.

use std::borrow::Cow;

use serde_json::{Map, Value};
use tf_provider::Diagnostics;

use crate::plugin::{Report, codec, headline};

/// Rewrites the attributes of a state into those of the next version.
pub type Upgrade = fn(&mut Map<String, Value>);

/// A resource's state version is the number of its upgrades, so neither can change without the other.
pub fn version(upgrades: &[Upgrade]) -> i64 {
    upgrades.len() as i64
}

/// The JSON of a state of `stored_version`, after all the upgrades that it has not had yet.
pub fn apply<'a>(
    diags: &mut Diagnostics,
    upgrades: &[Upgrade],
    stored_version: i64,
    json: &'a [u8],
) -> Option<Cow<'a, [u8]>> {
    let Some(pending) = usize::try_from(stored_version).ok().and_then(|done| upgrades.get(done..)) else {
        diags.fail(
            headline!("State is from a newer provider"),
            "This version of the rancherapps provider cannot read it. Upgrade the provider.",
        );
        return None;
    };
    if pending.is_empty() {
        return Some(Cow::Borrowed(json));
    }
    let mut attributes = codec::from_json(diags, json)?;
    pending.iter().for_each(|upgrade| upgrade(&mut attributes));
    Some(Cow::Owned(Value::Object(attributes).to_string().into_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const UPGRADES: [Upgrade; 2] = [
        |state| state["seconds"] = (state["seconds"].as_i64().unwrap() / 1000).into(),
        |state| state["seconds"] = format!("{}s", state["seconds"]).into(),
    ];

    #[test]
    fn a_state_gets_the_upgrades_after_its_version_in_order() {
        for (stored, json) in [(0, r#"{"seconds":5000}"#), (1, r#"{"seconds":5}"#), (2, r#"{"seconds":"5s"}"#)] {
            let upgraded = apply(&mut Diagnostics::default(), &UPGRADES, stored, json.as_bytes()).unwrap();
            assert_eq!(upgraded.as_ref(), br#"{"seconds":"5s"}"#, "from version {stored}");
        }
    }

    #[test]
    fn a_state_of_a_later_version_is_refused() {
        let mut diags = Diagnostics::default();
        assert_eq!(apply(&mut diags, &UPGRADES, version(&UPGRADES) + 1, b"{}"), None);
        assert_eq!(diags.errors[0].summary, "State is from a newer provider");
    }
}
