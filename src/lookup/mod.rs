//! Reading Kubernetes objects back, once they are as the user needs them.

mod object;
mod objects;
mod secret;
mod until;
mod value;

pub use object::ObjectData;
pub use objects::ObjectsData;
pub use secret::Secret;
