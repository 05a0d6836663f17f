//! What the handlers of all gRPC methods share.

use super::codec::NULL;
use super::wire::Packed;

/// Runs a handler's body with secrets of its own, turning a panic or a silent failure into an error.
macro_rules! handle {
    (|$diags:ident| $body:expr) => {
        $crate::redact::scope(async {
            let mut collected = Diagnostics::default();
            let $diags = &mut collected;
            let work = std::panic::AssertUnwindSafe(async { $body });
            let (outcome, remarks) = $crate::plugin::remarks::collect(futures::FutureExt::catch_unwind(work)).await;
            let outcome = outcome.ok().flatten();
            if let Some(remarks) = remarks {
                collected.warn($crate::plugin::Reportable::headline(&remarks), remarks);
            }
            if outcome.is_none() && collected.errors.is_empty() {
                let detail = "This is a bug in the rancherapps provider. The state is unchanged.";
                collected.fail($crate::plugin::headline!("Internal error"), detail);
            }
            (outcome, $crate::plugin::diagnostics::encode(collected))
        })
        .await
    };
}
pub(super) use handle;

pub fn bytes(packed: Option<Packed>) -> Vec<u8> {
    packed.map_or(NULL.to_vec(), |packed| packed.msgpack)
}

pub fn packed(msgpack: Vec<u8>) -> Option<Packed> {
    (!msgpack.is_empty()).then_some(Packed { msgpack })
}
