//! Kubernetes objects as plain data. Nothing here uses the network.

mod declared;
mod lists;
mod map;
mod reference;

pub use declared::{Declared, RESOURCE_POLICY, encode_string_data};
pub use lists::{DIRECTIVE, item_key, items};
pub use map::{ObjectMap, ObjectSet};
pub use reference::{CLAIM, ObjectRef, is_built_in};
