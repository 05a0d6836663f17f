//! Typed errors and notices as diagnostics.

use tf_provider::Diagnostics;

use crate::plugin::{Report, Reportable};
use crate::wait::{Failure, Obstacle};

pub trait Explain<T> {
    /// Reports the error, if there is one.
    fn explain(self, diags: &mut Diagnostics) -> Option<T>;
}

impl<T, E: Reportable> Explain<T> for Result<T, E> {
    fn explain(self, diags: &mut Diagnostics) -> Option<T> {
        self.map_err(|error| fail(diags, error)).ok()
    }
}

pub fn fail(diags: &mut Diagnostics, error: impl Reportable) {
    diags.fail(error.headline(), error);
}

pub fn warn(diags: &mut Diagnostics, warnings: impl IntoIterator<Item = impl Reportable>) {
    warnings.into_iter().for_each(|warning| diags.warn(warning.headline(), warning));
}

/// Ends a destroy that met `failure`. `Some` if the cluster is proven deleted, and so has taken its objects along.
pub fn end_destroy(diags: &mut Diagnostics, failure: Failure) -> Option<()> {
    match &failure {
        Failure::UnknownCluster(_) => return Some(()),
        Failure::TimedOut(report) if report.obstacle == Obstacle::Cluster => {
            let advice = "If the cluster no longer exists, remove the resource with `state rm`.";
            diags.fail(failure.headline(), format!("{report}\n\n{advice}"));
        }
        _ => fail(diags, failure),
    }
    None
}
