//! Some key paths of one revision's values, recorded without their keys. A key that the user made up may be the secret.

use serde::{Deserialize, Serialize};

use super::globals::PULL_SECRETS;
use crate::helm::values::{KeyPath, KeyPaths, Values};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Positions {
    /// Among the sorted paths of the values.
    indexes: Vec<usize>,
    total: usize,
    /// Rancher may add these paths on the way to Helm, so they are not counted.
    pull_secrets: KeyPaths,
}

fn is_counted(path: &KeyPath) -> bool {
    !PULL_SECRETS.contains(&path.to_string().as_str())
}

impl Positions {
    pub fn of(paths: &KeyPaths, values: &Values) -> Self {
        let counted: Vec<_> = values.data_paths().into_iter().filter(is_counted).collect();
        Self {
            indexes: (0..counted.len()).filter(|index| counted[*index].overlaps(paths)).collect(),
            total: counted.len(),
            pull_secrets: paths.iter().filter(|path| !is_counted(path)).cloned().collect(),
        }
    }

    /// `None` if these are not the values that were counted.
    pub fn paths_in(&self, values: &Values) -> Option<KeyPaths> {
        let counted: Vec<_> = values.data_paths().into_iter().filter(is_counted).collect();
        let found = self.indexes.iter().filter_map(|index| counted.get(*index));
        (counted.len() == self.total).then(|| found.chain(&self.pull_secrets).cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::yaml::parse;

    #[test]
    fn positions_name_no_key_and_fit_only_their_own_values() {
        let (sent, paths) =
            (parse("{a: 1, tokens: {hush: b}, z: 2}").unwrap(), [KeyPath::dotted("tokens.hush")].into());
        let positions = Positions::of(&paths, &sent);
        assert!(!serde_json::json!(positions).to_string().contains("hush"));
        let with = |more| positions.paths_in(&sent.clone().merged(&parse(more).unwrap()));
        assert_eq!((with("imagePullSecrets: [a]"), with("b: 1")), (Some(paths), None));
    }
}
