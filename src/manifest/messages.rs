//! The errors and notices of a manifest as diagnostics.

use tf_provider::Diagnostics;

use super::objects::delete::Remains;
use crate::helm::manifest::ObjectRef;
use crate::kube::guard::DataNotice;
use crate::ownership::Notice;
use crate::plugin::{Report, Reportable, list};
use crate::terraform::report;

/// `wanted_again` are the objects of the manifest that replaces this one.
pub fn report_remains(diags: &mut Diagnostics, cluster: &str, remains: Remains, wanted_again: &[ObjectRef]) {
    report_notices(diags, remains.notices);
    let (passed_on, kept) =
        remains.kept.into_iter().partition(|kept| kept.made_by.as_ref().unwrap_or(&kept.object).is_among(wanted_again));
    report::warn(diags, DataNotice::was_kept_for_replacement(cluster, passed_on));
    report::warn(diags, DataNotice::was_kept(cluster, kept));
}

/// One warning for all the objects of which the same is said.
pub fn report_notices(diags: &mut Diagnostics, mut notices: Vec<Notice>) {
    let wording = |notice: &Notice| notice.to_string().replace(&notice.subject().id, "");
    while let Some(first) = notices.first().cloned() {
        let (alike, others): (Vec<_>, _) = notices.into_iter().partition(|notice| wording(notice) == wording(&first));
        notices = others;
        let mut detail = first.to_string();
        if alike.len() > 1 {
            let more = list(alike[1..].iter().map(|notice| &notice.subject().id));
            detail += &format!("\n\nThis is also true of these objects:\n{more}");
        }
        diags.warn(first.headline(), detail);
    }
}
